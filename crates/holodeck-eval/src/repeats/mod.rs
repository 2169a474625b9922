//! Several runs of one case, as one result.

#[cfg(test)]
mod tests;
mod totals;

use std::ops::Add;

use holodeck_core::Usage;
use indexmap::IndexSet;

pub(crate) use self::totals::RepeatTotals;
use crate::result::{CaseResult, Gap, Repeats, Status};
use crate::stats::{Passes, passes_needed, percent, wilson};

/// The result of a case from its runs, in order. A single run is its own result.
pub(crate) fn fold(mut runs: Vec<CaseResult>, min_pass_rate: Option<f64>) -> Option<CaseResult> {
    // A journal of version 1 lacks it.
    runs.iter_mut()
        .for_each(|run| run.min_pass_rate = min_pass_rate);
    if runs.len() < 2 || runs[0].status == Status::Skipped {
        return runs.pop();
    }
    let repeats = Repeats::new(runs, min_pass_rate.unwrap_or(1.0));
    let (runs, status) = (&repeats.runs, repeats.status());
    // The gravest error decides the exit code.
    let telling = runs.iter().filter(|run| run.status == status);
    let telling = telling.min_by_key(|run| run.error_source)?;
    let warnings: IndexSet<_> = runs.iter().flat_map(|run| &run.warnings).collect();
    let result = CaseResult {
        execution_time_ms: runs
            .iter()
            .map(|run| run.execution_time_ms)
            .fold(0, u64::saturating_add),
        token_usage: runs
            .iter()
            .filter_map(|run| run.token_usage)
            .map(Usage::from)
            .reduce(Add::add)
            .map(Into::into),
        cost_usd: runs
            .iter()
            .filter_map(|run| run.cost_usd)
            .reduce(|sum, cost| sum + cost),
        replayed: runs.iter().all(|run| run.replayed),
        warnings: warnings.into_iter().cloned().collect(),
        ..telling.clone()
    };
    Some(CaseResult {
        repeats: Some(Box::new(repeats)),
        ..result
    })
}

impl Repeats {
    fn new(runs: Vec<CaseResult>, min_pass_rate: f64) -> Self {
        let [passed, failed, errored] = [Status::Passed, Status::Failed, Status::Errored]
            .map(|status| runs.iter().filter(|run| run.status == status).count());
        let count = runs.len();
        let pass_rate = Passes {
            passed,
            runs: count,
        }
        .rate();
        let is_of_the_agent = !runs.iter().any(CaseResult::is_unreplayable);
        let (interval, flaky) = (
            wilson(pass_rate, count),
            passed > 0 && (failed > 0 || errored > 0 && is_of_the_agent),
        );
        Self {
            count,
            passed,
            failed,
            errored,
            min_pass_rate,
            pass_rate,
            interval,
            flaky,
            runs,
        }
    }

    fn needed(&self) -> usize {
        passes_needed(self.min_pass_rate, self.count)
    }

    /// A case that is short of passes has errored if its errors could have made up for them.
    /// No share of passes makes up for a void run.
    fn status(&self) -> Status {
        if self.passed >= self.needed() && !self.runs.iter().any(CaseResult::is_void) {
            Status::Passed
        } else if self.errored > 0 && self.count - self.failed >= self.needed() {
            Status::Errored
        } else if self.failed > 0 {
            Status::Failed
        } else {
            Status::Unchecked
        }
    }
}

impl CaseResult {
    /// Each run of the case. Without repeats, that is the result itself.
    pub(crate) fn runs(&self) -> &[Self] {
        self.repeats
            .as_ref()
            .map_or(std::slice::from_ref(self), |repeats| &repeats.runs)
    }

    pub(crate) fn passes(&self) -> Passes {
        let runs = self.runs();
        Passes {
            passed: runs
                .iter()
                .filter(|run| run.status == Status::Passed)
                .count(),
            runs: runs.len(),
        }
    }

    /// Whether it cannot pass, whatever its checks and the case's other runs say.
    pub(crate) fn is_void(&self) -> bool {
        self.is_unreplayable() || self.gaps.contains(&Gap::TeardownFailed)
    }

    fn is_unreplayable(&self) -> bool {
        self.gaps.contains(&Gap::Unreplayable)
    }

    pub(crate) fn is_flaky(&self) -> bool {
        self.repeats.as_ref().is_some_and(|repeats| repeats.flaky)
    }

    /// How its repeats went, in one line, if it was repeated and checked.
    pub fn repeats_text(&self) -> Option<String> {
        let repeats = self
            .repeats
            .as_ref()
            .filter(|_| self.status != Status::Unchecked)?;
        let mut text = format!("{} of {} runs passed", repeats.passed, repeats.count);
        text.extend((repeats.errored > 0).then(|| format!(", {} errored", repeats.errored)));
        text.extend(
            (repeats.passed < repeats.count).then(|| format!(", {} needed", repeats.needed())),
        );
        let [low, high] = repeats.interval.map(percent);
        Some(format!(
            "{text} (95% interval {low} to {high}){}",
            if repeats.flaky { ", flaky" } else { "" }
        ))
    }
}
