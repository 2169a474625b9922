//! How large a drop in the pass rate the runs leave possible.

use super::Pair;

/// A drop is ruled out when it makes the runs 20 times less likely than the observed drop does.
/// That errs at most 5% of the time without relying on large samples, and with many runs far less.
const LIKELIHOOD_RATIO: f64 = 20.0;
const BISECTIONS: usize = 60;

/// The one-sided 95% upper bound on the drop in the pass rate, from -1 to 1.
pub(crate) fn largest_plausible_drop(pairs: &[Pair]) -> f64 {
    let runs = PairedRuns::of(pairs);
    if runs.total == 0.0 {
        return 1.0;
    }
    let (mut plausible, mut ruled_out) = ((runs.worse - runs.better) / runs.total, 1.0);
    for _ in 0..BISECTIONS {
        let drop = f64::midpoint(plausible, ruled_out);
        if runs.log_likelihood_ratio(drop) < LIKELIHOOD_RATIO.ln() {
            plausible = drop;
        } else {
            ruled_out = drop;
        }
    }
    ruled_out
}

/// Each run of a case beside one of its runs on the other side. No run belongs with any
/// particular other, so the counts are the means over all ways to match them.
#[derive(Default)]
struct PairedRuns {
    worse: f64,
    better: f64,
    total: f64,
}

impl PairedRuns {
    fn of(pairs: &[Pair]) -> Self {
        let mut runs = Self::default();
        for Pair { base, new } in pairs {
            let matched = base.runs.min(new.runs) as f64;
            runs.worse += matched * base.rate() * (1.0 - new.rate());
            runs.better += matched * new.rate() * (1.0 - base.rate());
            runs.total += matched;
        }
        runs
    }

    /// The observed shares of worse, better and equal pairs against the likeliest shares that
    /// differ by `drop`, which are the root of a quadratic.
    fn log_likelihood_ratio(&self, drop: f64) -> f64 {
        let Self {
            worse,
            better,
            total,
        } = *self;
        let linear = (2.0 * total - worse + better) * drop - worse - better;
        let discriminant = linear * linear + 8.0 * total * better * drop * (1.0 - drop);
        let rises = (discriminant.max(0.0).sqrt() - linear) / (4.0 * total);
        let counts = [worse, better, total - worse - better];
        let shares = [rises + drop, rises, 1.0 - 2.0 * rises - drop];
        let seen = counts
            .into_iter()
            .zip(shares)
            .filter(|(count, _)| *count > 0.0);
        seen.map(|(count, share)| count * (count / total / share.max(0.0)).ln())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Passes;

    fn pair(base_passed: usize, base_runs: usize, passed: usize, runs: usize) -> Pair {
        Pair {
            base: Passes {
                passed: base_passed,
                runs: base_runs,
            },
            new: Passes { passed, runs },
        }
    }

    #[test]
    fn runs_that_never_differ_give_the_exact_binomial_bound() {
        let exact = 1.0 - 0.05_f64.powf(1.0 / 20.0);
        for pairs in [
            vec![pair(1, 1, 1, 1); 20],
            vec![pair(0, 5, 0, 5); 4],
            vec![pair(2, 2, 9, 9); 10],
        ] {
            assert!(
                (largest_plausible_drop(&pairs) - exact).abs() < 1e-9,
                "{pairs:?}"
            );
        }
        assert_eq!(
            [
                largest_plausible_drop(&[]),
                largest_plausible_drop(&[pair(5, 5, 0, 5)])
            ],
            [1.0, 1.0]
        );
    }

    #[test]
    fn the_bound_lies_above_the_observed_drop_and_rises_with_each_lost_pass() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let (base_runs, runs) = (random.usize(1..=8), random.usize(1..=8));
            let mut pairs: Vec<_> = (0..random.usize(1..=30))
                .map(|_| {
                    pair(
                        random.usize(..=base_runs),
                        base_runs,
                        random.usize(..=runs),
                        runs,
                    )
                })
                .collect();
            let observed =
                -pairs.iter().map(|pair| pair.change()).sum::<f64>() / pairs.len() as f64;
            let bound = largest_plausible_drop(&pairs);
            assert!((observed..=1.0).contains(&bound), "{bound} for {pairs:?}");
            pairs[0].new.passed = pairs[0].new.passed.saturating_sub(1);
            assert!(largest_plausible_drop(&pairs) >= bound - 1e-9, "{pairs:?}");
        }
    }

    #[test]
    fn the_true_drop_is_ruled_out_at_most_5_percent_of_the_time() {
        let mut random = fastrand::Rng::with_seed(4);
        for cases in [3, 10, 25, 60] {
            for (base_runs, runs) in [(1, 1), (5, 5), (1, 10), (10, 2)] {
                for (base, new) in [(1.0, 0.85), (0.95, 0.8), (0.6, 0.45), (0.15, 0.0)] {
                    let mut passes =
                        |chance, runs| (0..runs).filter(|_| random.f64() < chance).count();
                    let mut is_miss = || {
                        let draw =
                            |_| pair(passes(base, base_runs), base_runs, passes(new, runs), runs);
                        largest_plausible_drop(&(0..cases).map(draw).collect::<Vec<_>>()) < 0.15
                    };
                    let misses = (0..400).filter(|_| is_miss()).count();
                    assert!(
                        misses <= 20,
                        "{misses} of 400: {cases} cases, {base_runs} and {runs} runs, from {base}"
                    );
                }
            }
        }
    }
}
