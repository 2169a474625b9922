//! The distribution of a sum of independent counts.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc;

/// An exact sum may take this many steps. One that needs more has so many terms, or such
/// wide ones, that it is close to normal.
const MAX_STEPS: usize = 10_000_000;

/// The values that a count can take, in rising order, each with its chance.
pub(super) type Term = Vec<(usize, f64)>;

/// The chance that the terms add up to `observed` or less.
pub(super) fn at_most(terms: &[&Term], observed: usize) -> f64 {
    exactly(terms, observed)
        .unwrap_or_else(|| approximately(terms, observed))
        .min(1.0)
}

fn exactly(terms: &[&Term], observed: usize) -> Option<f64> {
    // `chances[i]` is that of the sum `least + i`.
    let (mut least, mut chances, mut steps) = (0, vec![1.0], 0);
    for term in terms {
        let (low, high) = (term.first()?.0, term.last()?.0);
        steps += term.len() * chances.len();
        if steps > MAX_STEPS {
            return None;
        }
        let mut next = vec![0.0; chances.len() + high - low];
        for (value, chance) in *term {
            next[value - low..]
                .iter_mut()
                .zip(&chances)
                .for_each(|(sum, before)| *sum += before * chance);
        }
        (least, chances) = (least + low, next);
    }
    Some(
        chances
            .iter()
            .take((observed + 1).saturating_sub(least))
            .sum(),
    )
}

fn approximately(terms: &[&Term], observed: usize) -> f64 {
    let (mut mean, mut variance) = (0.0, 0.0);
    for term in terms {
        let centre: f64 = term
            .iter()
            .map(|(value, chance)| *value as f64 * chance)
            .sum();
        mean += centre;
        variance += term
            .iter()
            .map(|(value, chance)| (*value as f64 - centre).powi(2) * chance)
            .sum::<f64>();
    }
    erfc((mean - observed as f64 - 0.5) / variance.sqrt() / SQRT_2) / 2.0
}
