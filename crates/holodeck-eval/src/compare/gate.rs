//! What a run comes to when it is held against a baseline.

use super::snapshot::Record;
use super::{Comparison, Snapshot, Verdict};
use crate::result::{ErrorSource, Status};
use crate::summary::{Outcome, Summary};
use crate::text::counted;

impl Comparison {
    /// Compares a run that has just finished. A significant regression takes the place of
    /// "a case failed" for the cases that the baseline judged; all else counts as ever.
    pub fn against_baseline(baseline: &Snapshot, run: &Snapshot, summary: &Summary) -> (Self, Outcome) {
        let mut comparison = Self::new(baseline, run);
        let is_regression = comparison.verdict == Verdict::Regression;
        let (mut excused, mut outcomes, mut is_the_checks_fault) = (0, Vec::new(), true);
        for (key, case) in &run.cases {
            let base = baseline.cases.get(key);
            let is_known = base.is_some_and(|base| matches!(base.status, Status::Passed | Status::Failed));
            let has_fallen = base.is_some_and(|base| case.passes.rate() < base.passes.rate());
            is_the_checks_fault &= !has_fallen || lacks_only_checks(case);
            match outcome(case, is_known) {
                Outcome::Passed => excused += usize::from(case.status == Status::Failed),
                other => outcomes.push(other),
            }
        }
        let is_excusable = !is_regression && comparison.verdict != Verdict::NotComparable;
        if is_excusable && excused > 0 {
            let note =
                format!("The baseline excuses {}, as no regression is significant.", counted(excused, "failed case"));
            comparison.notes.push(note);
        }
        if !outcomes.is_empty() {
            let cases = counted(outcomes.len(), "case");
            comparison.notes.push(format!("The baseline does not excuse {cases} with an error or no earlier verdict."));
        }
        let outcome = match summary.outcome() {
            stopped @ (Outcome::Interrupted | Outcome::OverBudget) => stopped,
            _ if is_regression && !is_the_checks_fault || outcomes.contains(&Outcome::Failed) => Outcome::Failed,
            _ if is_regression || !outcomes.is_empty() || summary.not_run > 0 => Outcome::Inconclusive,
            _ if excused > 0 && is_excusable => Outcome::Passed,
            _ if excused > 0 => Outcome::Inconclusive,
            usual => usual,
        };
        (comparison, outcome)
    }
}

/// Each run that did not pass had a check that could not be made, as in a judge's outage.
fn lacks_only_checks(case: &Record) -> bool {
    case.error == Some(ErrorSource::Check) && case.passes.passed + case.errored_runs == case.passes.runs
}

fn outcome(case: &Record, is_known: bool) -> Outcome {
    match (case.status, case.error) {
        (Status::Passed | Status::Unchecked, _) => Outcome::Passed,
        (Status::Failed, _) if !is_known => Outcome::Failed,
        (_, Some(ErrorSource::Agent)) => Outcome::Failed,
        (Status::Errored, _) | (_, Some(ErrorSource::Check)) => Outcome::Inconclusive,
        (Status::Failed, None) => Outcome::Passed,
    }
}
