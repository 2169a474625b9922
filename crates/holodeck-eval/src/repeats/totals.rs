//! What the repeats of all cases come to.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::result::{CaseResult, Status};
use crate::stats::{Passes, pass_at_k, pass_hat_k, percent, wilson};

const MAX_FLAKY_SHOWN: usize = 20;

/// The repeated cases that have a check. The order in which they are added changes nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct RepeatTotals {
    /// How many cases have each record.
    cases: BTreeMap<Passes, usize>,
    flaky: BTreeSet<String>,
}

impl RepeatTotals {
    pub(crate) fn add(&mut self, result: &CaseResult) {
        if result.repeats.is_some() && result.status != Status::Unchecked {
            *self.cases.entry(result.passes()).or_default() += 1;
            self.flaky
                .extend(result.is_flaky().then(|| result.id.clone()));
        }
    }

    /// The runs of each case.
    fn count(&self) -> Option<usize> {
        self.cases.keys().map(|passes| passes.runs).min()
    }

    /// The mean over the cases of an estimate for each k.
    fn mean<I: Iterator<Item = f64>>(&self, estimate: fn(Passes) -> I) -> Vec<f64> {
        let mut sums = vec![0.0; self.count().unwrap_or_default()];
        for (passes, cases) in &self.cases {
            sums.iter_mut()
                .zip(estimate(*passes))
                .for_each(|(sum, value)| *sum += value * *cases as f64);
        }
        let total = self.cases.values().sum::<usize>() as f64;
        sums.into_iter().map(|sum| sum / total).collect()
    }

    /// A case counts as one trial however often it ran, since its runs tend to agree.
    fn rate_and_interval(&self) -> Option<(f64, [f64; 2])> {
        let rate = *self.mean(pass_hat_k).first()?;
        Some((rate, wilson(rate, self.cases.values().sum())))
    }

    pub(crate) fn json(&self) -> Option<Value> {
        let (rate, interval) = self.rate_and_interval()?;
        Some(json!({
            "count": self.count(),
            "pass_rate": rate,
            "interval": interval,
            "pass_at_k": self.mean(pass_at_k),
            "pass_hat_k": self.mean(pass_hat_k),
            "flaky": self.flaky,
        }))
    }

    /// Names and values for people.
    pub(crate) fn facts(&self) -> Vec<(String, String)> {
        let (Some(count), Some((rate, interval))) = (self.count(), self.rate_and_interval()) else {
            return Vec::new();
        };
        let [low, high] = interval.map(percent);
        let last = |values: Vec<f64>| percent(values.last().copied().unwrap_or_default());
        let mut facts = vec![
            (
                "Runs passed".to_owned(),
                format!("{} (95% interval {low} to {high})", percent(rate)),
            ),
            (
                format!("pass@{count}"),
                format!(
                    "{} (at least one of {count} runs passes)",
                    last(self.mean(pass_at_k))
                ),
            ),
            (
                format!("pass^{count}"),
                format!("{} (all {count} runs pass)", last(self.mean(pass_hat_k))),
            ),
        ];
        if !self.flaky.is_empty() {
            let mut names: Vec<_> = self.flaky.iter().take(MAX_FLAKY_SHOWN).cloned().collect();
            let more = self.flaky.len() - names.len();
            names.extend((more > 0).then(|| format!("and {more} more")));
            facts.push(("Flaky".to_owned(), names.join(", ")));
        }
        facts
    }
}
