//! Choosing the next token.

use crate::kernels::float::exp;

/// The settings of the `model` block that shape a reply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampling {
    pub(crate) temperature: f32,
    pub(crate) top_p: f32,
    pub(crate) max_tokens: usize,
    pub(crate) seed: Option<u64>,
}

pub(crate) struct Sampler {
    settings: Sampling,
    rng: fastrand::Rng,
}

impl Sampler {
    /// With a seed, the draws depend on it and on the prompt, and not on earlier calls.
    pub(crate) fn new(settings: Sampling, prompt: &[u32]) -> Self {
        let mix =
            |seed: u64, token: &u32| fastrand::Rng::with_seed(seed ^ u64::from(*token)).u64(..);
        let seed = settings
            .seed
            .map_or_else(|| fastrand::u64(..), |seed| prompt.iter().fold(seed, mix));
        Self {
            settings,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// `None` if no token has a finite logit.
    pub(crate) fn pick(&mut self, logits: &[f32]) -> Option<u32> {
        let candidates = (0u32..)
            .zip(logits.iter().copied())
            .filter(|(_, logit)| logit.is_finite());
        let (best, largest) = candidates
            .clone()
            .reduce(|a, b| if b.1 > a.1 { b } else { a })?;
        let Sampling {
            temperature, top_p, ..
        } = self.settings;
        if temperature <= 0.0 {
            return Some(best);
        }
        let weigh =
            |(token, logit): (u32, f32)| (token, f64::from(exp((logit - largest) / temperature)));
        let mut weights: Vec<_> = candidates
            .map(weigh)
            .filter(|(_, weight)| *weight > 0.0)
            .collect();
        let total = |weights: &[(u32, f64)]| weights.iter().map(|(_, weight)| weight).sum::<f64>();
        if top_p < 1.0 {
            weights.sort_by(|a, b| b.1.total_cmp(&a.1));
            let last = reach(&weights, total(&weights) * f64::from(top_p));
            weights.truncate(last + 1);
        }
        Some(weights[reach(&weights, total(&weights) * self.rng.f64())].0)
    }
}

/// The index at which the running sum of the weights reaches `target`.
fn reach(weights: &[(u32, f64)], mut target: f64) -> usize {
    let reached = weights.iter().position(|(_, weight)| {
        target -= weight;
        target <= 0.0
    });
    reached.unwrap_or(weights.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(temperature: f32, top_p: f32) -> [f32; 4] {
        let logits = [0.1f32, 0.6, 0.0, 0.3].map(f32::ln);
        let mut sampler = Sampler::new(
            Sampling {
                temperature,
                top_p,
                max_tokens: 1,
                seed: Some(1),
            },
            &[],
        );
        let mut shares = [0.0; 4];
        (0..20_000).for_each(|_| shares[sampler.pick(&logits).unwrap() as usize] += 1.0 / 20_000.0);
        shares
    }

    #[test]
    fn temperature_and_top_p_shape_the_draws() {
        for (temperature, top_p, expected) in [
            (0.0, 1.0, [0.0, 1.0, 0.0, 0.0]),
            (1.0, 1.0, [0.1, 0.6, 0.0, 0.3]),
            (0.5, 1.0, [0.022, 0.783, 0.0, 0.196]),
            (1.0, 0.7, [0.0, 0.667, 0.0, 0.333]),
            (2.0, 0.0, [0.0, 1.0, 0.0, 0.0]),
        ] {
            let actual = shares(temperature, top_p);
            let close = actual
                .iter()
                .zip(expected)
                .all(|(a, e)| (a - e).abs() < 0.012);
            assert!(close, "{temperature} {top_p}: {actual:?}");
        }
    }
}
