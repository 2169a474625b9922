//! The exit code of a comparison. `compare`, `test --baseline` and `merge --baseline` all get it here.

use serde::Serialize;

use super::notes::runs_that_would_tell;
use super::snapshot::Record;
use super::{Comparison, Snapshot, Verdict};
use crate::result::{ErrorSource, Status};
use crate::stats::{Pair, could_show_a_drop, largest_plausible_drop, passes_needed};
use crate::summary::Outcome;
use crate::text::counted;

/// Rates that are equal may differ by this much once they are summed.
const ROUNDING: f64 = 1e-9;

/// What a comparison lets through.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Gate {
    /// A net drop passes only if a drop of this many percentage points is ruled out.
    pub margin: f64,
    /// Accept a drop that there are too few runs to judge.
    pub allow_inconclusive: bool,
    /// Accept that cases or checks of the base are gone.
    pub allow_dropped: bool,
    /// Accept cases that have no check.
    pub allow_unchecked: bool,
    /// Excuse no failure while any one case got worse with too few runs to test it.
    pub strict: bool,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            margin: 15.0,
            allow_inconclusive: false,
            allow_dropped: false,
            allow_unchecked: false,
            strict: false,
        }
    }
}

/// One reason why a comparison does not pass.
#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) kind: Kind,
    pub(super) reason: String,
    /// The labels of the cases that it is about, unless another list shows them.
    pub(super) cases: Vec<String>,
}

/// In the order in which they decide the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    OverBudget,
    Regression,
    BrokenGuard,
    BelowMinPassRate,
    NewFailure,
    AgentError,
    Unreachable,
    CheckError,
    NotComparable,
    TooFewRuns,
    DropNotRuledOut,
    Dropped,
    Unchecked,
}

impl Kind {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::OverBudget => "Over budget",
            Self::Regression => "Regression",
            Self::BrokenGuard => "Broken guard",
            Self::BelowMinPassRate => "Below min_pass_rate",
            Self::NewFailure => "New failure",
            Self::AgentError => "Agent error",
            Self::Unreachable => "Out of reach",
            Self::CheckError => "Check error",
            Self::NotComparable => "Not comparable",
            Self::TooFewRuns => "Too few runs to tell",
            Self::DropNotRuledOut => "Drop not ruled out",
            Self::Dropped => "Tests dropped",
            Self::Unchecked => "Unchecked",
        }
    }

    pub(super) fn outcome(self) -> Outcome {
        match self {
            Self::OverBudget => Outcome::OverBudget,
            Self::Regression
            | Self::BrokenGuard
            | Self::BelowMinPassRate
            | Self::NewFailure
            | Self::AgentError => Outcome::Failed,
            Self::Unreachable => Outcome::Unreachable,
            Self::CheckError
            | Self::NotComparable
            | Self::TooFewRuns
            | Self::DropNotRuledOut
            | Self::Dropped
            | Self::Unchecked => Outcome::Inconclusive,
        }
    }

    /// The flag that accepts it, and whether that was given.
    fn flag(self, gate: Gate) -> Option<(&'static str, bool)> {
        match self {
            Self::TooFewRuns | Self::DropNotRuledOut => {
                Some(("--allow-inconclusive", gate.allow_inconclusive))
            }
            Self::Dropped => Some(("--allow-dropped", gate.allow_dropped)),
            Self::Unchecked => Some(("--allow-unchecked", gate.allow_unchecked)),
            _ => None,
        }
    }
}

/// What keeps a baseline from excusing a case, as the end of a sentence that counts such cases.
const CASE_FINDINGS: [(Kind, &str); 7] = [
    (
        Kind::BrokenGuard,
        "broke a guard that the base run never broke.",
    ),
    (
        Kind::BelowMinPassRate,
        "fell below a `min_pass_rate` that the base run met.",
    ),
    (
        Kind::NewFailure,
        "failed with no earlier verdict in the base run.",
    ),
    (
        Kind::AgentError,
        "did not pass, with an error of the agent.",
    ),
    (
        Kind::Unreachable,
        "could not reach the provider or a remote server.",
    ),
    (Kind::CheckError, "had a check that could not be made."),
    (Kind::Unchecked, "had no check that can fail."),
];

impl Comparison {
    /// What the comparison comes to, for the exit code.
    pub fn outcome(&self) -> Outcome {
        self.findings
            .first()
            .map_or(Outcome::Passed, |finding| finding.kind.outcome())
    }

    /// Finds all that stands in the way of exit 0. `pairs` count an outage as not passing.
    pub(super) fn apply_gate(&mut self, base: &Snapshot, new: &Snapshot, pairs: &[Pair]) {
        let cases: Vec<_> = new
            .cases
            .iter()
            .map(|(key, case)| (case, case_finding(base.cases.get(key), case)))
            .collect();
        let excused = cases
            .iter()
            .filter(|(case, kind)| case.status == Status::Failed && kind.is_none())
            .count();
        for (kind, rest) in CASE_FINDINGS {
            let found = cases.iter().filter(|(_, found)| *found == Some(kind));
            let labels: Vec<_> = found.map(|(case, _)| case.label.clone()).collect();
            if !labels.is_empty() {
                self.report(
                    kind,
                    format!("{} {rest}", counted(labels.len(), "case")),
                    labels,
                );
            }
        }
        if let Some(reason) = self.dropped_reason() {
            self.report(Kind::Dropped, reason, Vec::new());
        }
        if new.over_budget.is_some() {
            self.report(
                Kind::OverBudget,
                "A budget stopped the new run.".to_owned(),
                Vec::new(),
            );
        }
        match self.verdict {
            Verdict::Regression => self.report(Kind::Regression, self.reason.clone(), Vec::new()),
            Verdict::NotComparable => {
                self.report(Kind::NotComparable, self.reason.clone(), Vec::new())
            }
            _ => {
                if let Some((kind, reason)) = self.undecided_drop(pairs, excused) {
                    self.report(
                        kind,
                        format!("{reason} {}", runs_that_would_tell(pairs, self.gate)),
                        Vec::new(),
                    );
                }
            }
        }
        self.findings.sort_by_key(|finding| finding.kind);
        if self.findings.is_empty() && excused > 0 {
            let cases = counted(excused, "failed case");
            self.notes.push(format!(
                "The baseline excuses {cases}, as no regression is significant."
            ));
        }
    }

    fn report(&mut self, kind: Kind, mut reason: String, cases: Vec<String>) {
        match kind.flag(self.gate) {
            Some((flag, true)) => {
                return self.notes.push(format!("Accepted by `{flag}`: {reason}"));
            }
            Some((flag, false)) => reason += &format!(" To accept this, pass `{flag}`."),
            None => {}
        }
        self.findings.push(Finding {
            kind,
            reason,
            cases,
        });
    }

    /// A drop that is not significant, and that the runs do not show to be harmless either.
    fn undecided_drop(&self, pairs: &[Pair], excused: usize) -> Option<(Kind, String)> {
        let is_strictly_unproven =
            self.gate.strict && excused > 0 && self.has_too_few_runs_for_a_case();
        if self.verdict == Verdict::TooFewRuns && !self.worse.is_empty() {
            Some((Kind::TooFewRuns, self.reason.clone()))
        } else if self.gate.leaves_open(pairs) {
            let [drop, bound] =
                [net_drop(pairs), largest_plausible_drop(pairs)].map(|rate| 100.0 * rate);
            let margin = self.gate.margin;
            let reason = format!(
                "The pass rate fell {drop:.1} points, and may have fallen {bound:.1}, beyond the `--margin` of {margin}."
            );
            Some((Kind::DropNotRuledOut, reason))
        } else {
            is_strictly_unproven.then(|| {
                (
                    Kind::TooFewRuns,
                    "Under `--strict`, too few runs excuse no drop.".to_owned(),
                )
            })
        }
    }

    /// Some case got worse that could not be significant by itself, however far it fell.
    pub(super) fn has_too_few_runs_for_a_case(&self) -> bool {
        self.worse
            .iter()
            .any(|case| !could_show_a_drop([case.pair].into_iter()))
    }

    fn dropped_reason(&self) -> Option<String> {
        let checks = self
            .dropped_checks
            .iter()
            .map(|case| case.checks.len())
            .sum();
        let counts = [(self.dropped.len(), "case"), (checks, "check")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let lost = counts
            .map(|(count, noun)| counted(count, noun))
            .reduce(|cases, checks| format!("{cases} and {checks}"))?;
        let mut reason = format!("The new run lacks {lost} of the base run.");
        if self.new.shard.is_some() && !self.dropped.is_empty() {
            reason +=
                " A case may only have moved to another shard; `holodeck merge --baseline` tells.";
        }
        Some(reason)
    }
}

impl Gate {
    /// Whether the pass rate fell, and a drop as large as the margin is still plausible.
    pub(super) fn leaves_open(self, pairs: &[Pair]) -> bool {
        net_drop(pairs) > ROUNDING && 100.0 * largest_plausible_drop(pairs) >= self.margin
    }
}

fn net_drop(pairs: &[Pair]) -> f64 {
    -pairs.iter().map(|pair| pair.change()).sum::<f64>() / pairs.len().max(1) as f64
}

/// Why a case stands in the way by itself. A failure for which there is no such reason is excused.
fn case_finding(base: Option<&Record>, case: &Record) -> Option<Kind> {
    let is_new = |guard| base.is_none_or(|base| !base.broken_guards.contains(guard));
    match (
        case.status,
        base.filter(|base| matches!(base.status, Status::Passed | Status::Failed)),
    ) {
        (Status::Passed | Status::Skipped, _) => None,
        (Status::Unchecked, _) => Some(Kind::Unchecked),
        (Status::Failed, None) => Some(Kind::NewFailure),
        _ if case.broken_guards.iter().any(is_new) => Some(Kind::BrokenGuard),
        (Status::Failed, Some(base))
            if case.min_pass_rate.is_some_and(|rate| meets(base, rate)) =>
        {
            Some(Kind::BelowMinPassRate)
        }
        _ => match case.error {
            Some(ErrorSource::Agent) => Some(Kind::AgentError),
            Some(ErrorSource::Unreachable) => Some(Kind::Unreachable),
            Some(ErrorSource::Check) => Some(Kind::CheckError),
            None => (case.status == Status::Errored).then_some(Kind::CheckError),
        },
    }
}

fn meets(case: &Record, min_pass_rate: f64) -> bool {
    case.passes.passed >= passes_needed(min_pass_rate, case.passes.runs)
}
