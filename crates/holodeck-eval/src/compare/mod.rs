//! Two runs, case by case.

mod gate;
mod notes;
mod render;
mod snapshot;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::render::{ComparisonFile, ComparisonFormat};
pub use self::snapshot::Snapshot;
use self::snapshot::{Record, Source};
use crate::stats::{Evidence, LEVEL, Pair, Passes, could_show_a_drop, wilson};

/// What a comparison comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The cases together, or one of them, got worse by more than chance explains.
    Regression,
    /// The same for the better, with no regression.
    Improvement,
    /// Chance explains whatever changed.
    NoSignificantChange,
    /// What changed could not have been told from chance with so few runs.
    TooFewRuns,
    /// The new run is not whole, or the two share no case that was judged in both.
    NotComparable,
}

/// How a new run differs from a base run. Serialised, it is a stored format.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// What it comes to.
    pub verdict: Verdict,
    reason: String,
    base: Source,
    new: Source,
    /// The cases that are in both runs, and have a check in both.
    paired: usize,
    pass_rate: Option<Change<Rate>>,
    /// Of a drop in the paired cases together.
    p_value: f64,
    tokens: Option<Change<f64>>,
    cost_usd: Option<Change<f64>>,
    time_ms: Option<Change<f64>>,
    worse: Vec<ChangedCase>,
    better: Vec<ChangedCase>,
    added: Vec<LoneCase>,
    dropped: Vec<LoneCase>,
    /// In both runs, with no check in one of them or in either.
    unchecked: Vec<LoneCase>,
    notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Serialize)]
struct Change<T> {
    base: T,
    new: T,
}

#[derive(Debug, Clone, Copy, Serialize)]
struct Rate {
    rate: f64,
    interval: [f64; 2],
}

#[derive(Debug, Serialize)]
struct ChangedCase {
    id: String,
    label: String,
    #[serde(flatten)]
    pair: Pair,
    /// Of a change this large in this direction, adjusted for the other cases.
    p_value: f64,
    significant: bool,
    /// The first thing that went wrong in the new run.
    problem: Option<String>,
}

#[derive(Debug, Serialize)]
struct LoneCase {
    id: String,
    label: String,
    status: crate::result::Status,
    #[serde(flatten)]
    passes: Passes,
}

/// A case's record in each run.
type Both<'a> = Change<&'a Record>;

impl Both<'_> {
    fn pair(self) -> Pair {
        Pair { base: self.base.passes, new: self.new.passes }
    }
}

impl Comparison {
    /// Pairs the cases by id, and tests what changed.
    pub fn new(base: &Snapshot, new: &Snapshot) -> Self {
        let common: Vec<_> =
            new.cases.iter().filter_map(|(key, new)| Some(Both { base: base.cases.get(key)?, new })).collect();
        let (paired, unchecked): (Vec<Both>, Vec<Both>) =
            common.iter().partition(|both| both.base.is_checked() && both.new.is_checked());
        let pairs: Vec<_> = paired.iter().map(|both| both.pair()).collect();
        let fall = Evidence::of_a_drop(&pairs);
        let rise = Evidence::of_a_drop(&pairs.iter().map(|pair| pair.reversed()).collect::<Vec<_>>());
        let only_in = |one: &Snapshot, other: &Snapshot| {
            one.cases.iter().filter(|(key, _)| !other.cases.contains_key(*key)).map(|(_, case)| case.into()).collect()
        };
        let mut comparison = Self {
            verdict: Verdict::NotComparable,
            reason: String::new(),
            base: base.source.clone(),
            new: new.source.clone(),
            paired: paired.len(),
            pass_rate: (!pairs.is_empty())
                .then(|| Change { base: rate(&pairs, |pair| pair.base), new: rate(&pairs, |pair| pair.new) }),
            p_value: fall.overall,
            tokens: total(&common, |case| case.tokens),
            cost_usd: total(&common, |case| case.cost_usd),
            time_ms: total(&common, |case| case.time_ms),
            worse: changed(&paired, &fall, -1.0),
            better: changed(&paired, &rise, 1.0),
            added: only_in(new, base),
            dropped: only_in(base, new),
            unchecked: unchecked.iter().map(|both| both.new.into()).collect(),
            notes: Vec::new(),
        };
        (comparison.verdict, comparison.reason) = comparison.judge(&paired, &rise);
        comparison.notes = notes::notes(&comparison, &common);
        comparison
    }

    fn judge(&self, paired: &[Both<'_>], rise: &Evidence) -> (Verdict, String) {
        let (is_few, changed) = (self.has_too_few_runs_for_a_case(), self.worse.iter().chain(&self.better));
        let is_unclear = is_few && !could_show_a_drop(changed.map(|case| case.pair));
        if let Some(reason) = notes::significance("fell", self.p_value, "worse", &self.worse) {
            (Verdict::Regression, reason)
        } else if let Some(reason) = self.obstacle(paired) {
            (Verdict::NotComparable, reason)
        } else if let Some(reason) = notes::significance("rose", rise.overall, "better", &self.better) {
            (Verdict::Improvement, reason)
        } else if is_unclear || !could_show_a_drop(paired.iter().map(|both| both.pair())) {
            (Verdict::TooFewRuns, notes::too_few(self.worse.len()))
        } else if self.worse.is_empty() && self.better.is_empty() {
            (Verdict::NoSignificantChange, "Each paired case passed as often as before.".to_owned())
        } else {
            (Verdict::NoSignificantChange, "Chance could explain the differences.".to_owned())
        }
    }

    /// Some case got worse that could not be significant by itself, however far it fell.
    fn has_too_few_runs_for_a_case(&self) -> bool {
        self.worse.iter().any(|case| !could_show_a_drop([case.pair].into_iter()))
    }

    /// Some case got worse, and no result of so few runs could have shown that it is no chance.
    fn has_an_untestable_drop(&self) -> bool {
        self.has_too_few_runs_for_a_case() || self.verdict == Verdict::TooFewRuns && !self.worse.is_empty()
    }

    /// Why finding no regression would say nothing.
    fn obstacle(&self, paired: &[Both<'_>]) -> Option<String> {
        let reason = match self.new.not_run {
            0 if self.new.shard.is_some() && !self.dropped.is_empty() => {
                "The new run is only one shard. Join the shards with `holodeck merge`, and compare that."
            }
            0 if paired.is_empty() && self.unchecked.is_empty() => "The runs have no case in common.",
            0 if paired.is_empty() => "No case has a check in both runs.",
            0 if !paired.iter().any(|both| both.new.is_judged) => "Every paired case errored in the new run.",
            0 if !paired.iter().any(|both| both.base.is_judged) => "Every paired case errored in the base run.",
            0 => return None,
            count => return Some(format!("The new run stopped before {count} of its cases. Finish it first.")),
        };
        Some(reason.to_owned())
    }
}

impl From<&Record> for LoneCase {
    fn from(case: &Record) -> Self {
        Self { id: case.id.clone(), label: case.label.clone(), status: case.status, passes: case.passes }
    }
}

fn rate(pairs: &[Pair], side: fn(&Pair) -> Passes) -> Rate {
    let rate = pairs.iter().map(|pair| side(pair).rate()).sum::<f64>() / pairs.len() as f64;
    Rate { rate, interval: wilson(rate, pairs.len()) }
}

/// The sum over the cases for which both runs know the amount.
fn total(common: &[Both<'_>], amount: fn(&Record) -> Option<f64>) -> Option<Change<f64>> {
    let known = common.iter().filter_map(|both| Some(Change { base: amount(both.base)?, new: amount(both.new)? }));
    known.reduce(|sum, one| Change { base: sum.base + one.base, new: sum.new + one.new })
}

/// The cases whose change has the sign of `direction`, the clearest first.
fn changed(paired: &[Both<'_>], evidence: &Evidence, direction: f64) -> Vec<ChangedCase> {
    let cases = paired.iter().zip(&evidence.cases).filter(|(both, _)| both.pair().change() * direction > 0.0);
    let mut cases: Vec<_> = cases
        .map(|(both, p_value)| ChangedCase {
            id: both.new.id.clone(),
            label: both.new.label.clone(),
            pair: both.pair(),
            p_value: *p_value,
            significant: *p_value <= LEVEL,
            problem: both.new.problem.clone(),
        })
        .collect();
    let size = |case: &ChangedCase| case.pair.change().abs();
    cases.sort_by(|a, b| b.significant.cmp(&a.significant).then(size(b).total_cmp(&size(a))));
    cases
}
