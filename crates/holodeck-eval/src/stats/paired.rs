//! Whether cases pass less often than they did. `docs/statistics.md` explains the tests.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::function::factorial::ln_binomial;

use super::Passes;
use super::sums::{Term, at_most};

/// The false alarms that each of the two tests may raise, so that together they raise 5%.
pub(crate) const LEVEL: f64 = 0.025;
/// Changes in a rate are measured in whole steps. Where the run counts ask for finer steps
/// than this, the changes are rounded, which keeps the test valid.
const MAX_STEPS_IN_A_RATE: usize = 1000;
/// Chances that are equal may differ by this factor when they are worked out in two ways.
const ROUNDING: f64 = 1.0 + 1e-9;

/// One case in two runs.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Pair {
    pub(crate) base: Passes,
    pub(crate) new: Passes,
}

/// A pair's runs in the base, its runs in the new run, and its passes in both.
type Margins = (usize, usize, usize);

impl Pair {
    pub(crate) fn change(self) -> f64 {
        self.new.rate() - self.base.rate()
    }

    pub(crate) fn reversed(self) -> Self {
        Self { base: self.new, new: self.base }
    }

    /// The same runs, had all passed in the base and none since.
    fn at_its_worst(self) -> Self {
        Self { base: Passes { passed: self.base.runs, ..self.base }, new: Passes { passed: 0, ..self.new } }
    }

    fn margins(self) -> Margins {
        (self.base.runs, self.new.runs, self.base.passed + self.new.passed)
    }
}

/// The one-sided p-values of a drop.
#[derive(Debug)]
pub(crate) struct Evidence {
    /// Of the cases together.
    pub(crate) overall: f64,
    /// Of each case, adjusted for there being others.
    pub(crate) cases: Vec<f64>,
}

impl Evidence {
    pub(crate) fn of_a_drop(pairs: &[Pair]) -> Self {
        let mut shuffles = BTreeMap::<_, Shuffle>::new();
        for margins in pairs.iter().map(|pair| pair.margins()) {
            shuffles.entry(margins).or_insert_with(|| Shuffle::new(margins)).cases += 1;
        }
        let mut overall = sign_flips(pairs);
        // With 1 run against 5, a case that has not changed mostly falls a little and seldom
        // rises a lot, so signs alone would raise false alarms.
        if pairs.iter().any(|pair| pair.base.runs != pair.new.runs) {
            let terms: Vec<_> = pairs.iter().map(|pair| &shuffles[&pair.margins()].new_passes).collect();
            overall = overall.max(at_most(&terms, pairs.iter().map(|pair| pair.new.passed).sum()));
        }
        Self { overall, cases: each_case(pairs, &shuffles) }
    }

    pub(crate) fn is_significant(&self) -> bool {
        self.cases.iter().chain([&self.overall]).any(|p_value| *p_value <= LEVEL)
    }
}

/// Whether so many cases and runs could show any drop at all.
pub(crate) fn could_show_a_drop(pairs: impl Iterator<Item = Pair>) -> bool {
    Evidence::of_a_drop(&pairs.map(Pair::at_its_worst).collect::<Vec<_>>()).is_significant()
}

/// The paired permutation test: each case's change is as likely to have had the other sign.
fn sign_flips(pairs: &[Pair]) -> f64 {
    let counts = pairs.iter().flat_map(|pair| [pair.base.runs, pair.new.runs]);
    let steps = counts.fold(1, |steps, runs| (steps / gcd(steps, runs) * runs.max(1)).min(MAX_STEPS_IN_A_RATE));
    let sizes = pairs.iter().map(|pair| ((pair.change().abs() * steps as f64).round() as usize, pair.change() > 0.0));
    let sizes: Vec<_> = sizes.filter(|(size, _)| *size > 0).collect();
    let unit = sizes.iter().fold(0, |unit, (size, _)| gcd(unit, *size));
    let terms: Vec<Term> = sizes.iter().map(|(size, _)| vec![(0, 0.5), (size / unit, 0.5)]).collect();
    let gains = sizes.iter().filter(|(_, is_gain)| *is_gain).map(|(size, _)| size / unit).sum();
    at_most(&terms.iter().collect::<Vec<_>>(), gains)
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// How a case's passes would fall if its runs were dealt to the two sides at random.
struct Shuffle {
    new_passes: Term,
    /// Fisher's exact test of each of those.
    p_values: Vec<f64>,
    /// The cases that have these margins.
    cases: usize,
}

impl Shuffle {
    fn new((base_runs, new_runs, passes): Margins) -> Self {
        let ways = |n: usize, k: usize| ln_binomial(n as u64, k as u64);
        let chance = |k| (ways(new_runs, k) + ways(base_runs, passes - k) - ways(base_runs + new_runs, passes)).exp();
        let new_passes: Term =
            (passes.saturating_sub(base_runs)..=passes.min(new_runs)).map(|k| (k, chance(k))).collect();
        Self { p_values: running_sums(new_passes.iter().map(|(_, chance)| *chance)), new_passes, cases: 0 }
    }
}

/// Fisher's test of each case, adjusted to the number of cases that chance alone would make
/// as extreme. Unlike in Bonferroni's correction, a case that cannot get there, such as one
/// that always passes, costs the others nothing.
fn each_case(pairs: &[Pair], shuffles: &BTreeMap<Margins, Shuffle>) -> Vec<f64> {
    let outcomes = shuffles.values().flat_map(|shuffle| {
        let expected = shuffle.new_passes.iter().map(|(_, chance)| chance * shuffle.cases as f64);
        shuffle.p_values.iter().copied().zip(expected)
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let expected = running_sums(outcomes.iter().map(|(_, expected)| *expected));
    let adjusted = |pair: &Pair| {
        let shuffle = &shuffles[&pair.margins()];
        let own = shuffle.p_values[pair.new.passed - shuffle.new_passes[0].0];
        expected[outcomes.partition_point(|(p_value, _)| *p_value <= own * ROUNDING) - 1].min(1.0)
    };
    pairs.iter().map(adjusted).collect()
}

fn running_sums(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, value| {
        *sum += value;
        Some(*sum)
    };
    values.scan(0.0, add).collect()
}
