//! What a run comes to when it is held against a baseline.

use super::snapshot::Record;
use super::{Comparison, Snapshot, Verdict};
use crate::result::{ErrorSource, Status};
use crate::summary::{Outcome, Summary};
use crate::text::counted;

impl Comparison {
    /// Compares a run that has just finished. A significant regression takes the place of
    /// "a case failed" for the cases that the baseline judged; all else counts as ever.
    /// If it `is_strict`, a drop that had too few runs to be significant is not excused.
    pub fn against_baseline(
        baseline: &Snapshot,
        run: &Snapshot,
        summary: &Summary,
        is_strict: bool,
    ) -> (Self, Outcome) {
        let mut comparison = Self::new(baseline, run);
        let is_regression = comparison.verdict == Verdict::Regression;
        let (mut excused, mut outcomes) = (0, Vec::new());
        for (key, case) in &run.cases {
            let is_known =
                baseline.cases.get(key).is_some_and(|base| matches!(base.status, Status::Passed | Status::Failed));
            match outcome(case, is_known) {
                Outcome::Passed => excused += usize::from(case.status == Status::Failed),
                other => outcomes.push(other),
            }
        }
        let is_unproven = is_strict && !is_regression && comparison.has_an_untestable_drop();
        if is_unproven && excused > 0 {
            comparison.notes.push("Under --strict, too few runs excuse no drop.".to_owned());
        }
        let is_excusable = !is_regression && !is_unproven && comparison.verdict != Verdict::NotComparable;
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
            _ if is_regression && !is_the_checks_fault(baseline, run) || outcomes.contains(&Outcome::Failed) => {
                Outcome::Failed
            }
            _ if is_regression || !outcomes.is_empty() || summary.not_run > 0 => Outcome::Inconclusive,
            _ if excused > 0 && is_excusable => Outcome::Passed,
            _ if excused > 0 => Outcome::Inconclusive,
            usual => usual,
        };
        (comparison, outcome)
    }
}

/// Whether every case that fell did so only for want of a check.
fn is_the_checks_fault(baseline: &Snapshot, run: &Snapshot) -> bool {
    run.cases.iter().all(|(key, case)| {
        let has_fallen = baseline.cases.get(key).is_some_and(|base| case.passes.rate() < base.passes.rate());
        !has_fallen || lacks_only_checks(case)
    })
}

/// Each run that did not pass had a check that could not be made, as in a judge's outage.
fn lacks_only_checks(case: &Record) -> bool {
    case.error == Some(ErrorSource::Check) && case.passes.passed + case.errored_runs == case.passes.runs
}

fn outcome(case: &Record, is_known: bool) -> Outcome {
    match (case.status, case.error) {
        (Status::Passed | Status::Unchecked | Status::Skipped, _) => Outcome::Passed,
        (Status::Failed, _) if !is_known => Outcome::Failed,
        (_, Some(ErrorSource::Agent)) => Outcome::Failed,
        (_, Some(ErrorSource::Unreachable)) => Outcome::Unreachable,
        (Status::Errored, _) | (_, Some(ErrorSource::Check)) => Outcome::Inconclusive,
        (Status::Failed, None) => Outcome::Passed,
    }
}
