//! Estimates from the runs of one case.

use serde::Serialize;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;

/// How often a case passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Passes {
    pub(crate) passed: usize,
    pub(crate) runs: usize,
}

impl Passes {
    pub(crate) fn rate(self) -> f64 {
        self.passed as f64 / self.runs.max(1) as f64
    }
}

/// The passes that a case needs of so many `runs`: never none, whatever `min_pass_rate` is.
pub(crate) fn passes_needed(min_pass_rate: f64, runs: usize) -> usize {
    /// Keeps 0.28 of 25, which is 7.000000000000001, from asking for 8 passes.
    const ROUNDING: f64 = 1e-9;
    ((min_pass_rate * runs as f64 - ROUNDING).ceil() as usize).max(1)
}

/// The 95% Wilson score interval of a rate seen in `trials` independent trials.
pub(crate) fn wilson(rate: f64, trials: usize) -> [f64; 2] {
    let n = trials.max(1) as f64;
    let centre = (n * rate + Z * Z / 2.0) / (n + Z * Z);
    let margin = Z / (n + Z * Z) * (n * rate * (1.0 - rate) + Z * Z / 4.0).sqrt();
    [
        if rate > 0.0 { centre - margin } else { 0.0 },
        if rate < 1.0 { centre + margin } else { 1.0 },
    ]
}

/// For each k from 1, the chance that at least one of k runs passes.
pub(crate) fn pass_at_k(Passes { passed, runs }: Passes) -> impl Iterator<Item = f64> {
    pass_hat_k(Passes {
        passed: runs - passed,
        runs,
    })
    .map(|none_passes| 1.0 - none_passes)
}

/// For each k from 1, the chance that all of k runs pass: C(passed, k) / C(runs, k), which
/// unlike the k-th power of the rate is unbiased.
pub(crate) fn pass_hat_k(Passes { passed, runs }: Passes) -> impl Iterator<Item = f64> {
    (0..runs).scan(1.0, move |chance, drawn| {
        *chance *= passed.saturating_sub(drawn) as f64 / (runs - drawn) as f64;
        Some(*chance)
    })
}

/// A rate for people. It is 100.0% only if it is 1.
pub(crate) fn percent(rate: f64) -> String {
    format!(
        "{:.1}%",
        if rate < 1.0 {
            (100.0 * rate).min(99.9)
        } else {
            100.0
        }
    )
}
