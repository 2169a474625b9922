//! The little that a comparison needs of a run.

use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;
use serde::Serialize;

use crate::report::{RunEvent, headline};
use crate::result::{CaseResult, ErrorSource, Gap, Status};
use crate::shard::Shard;
use crate::stats::Passes;
use crate::stored::{StoredError, StoredRun};

const MAX_PROBLEM_CHARS: usize = 160;

/// A run without its conversations.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(super) source: Source,
    /// By id and occurrence, since ids can come to be equal when secrets are removed.
    pub(super) cases: IndexMap<(String, usize), Record>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Source {
    pub(super) agent_name: String,
    pub(super) model: String,
    pub(super) timestamp: String,
    pub(super) cases: usize,
    pub(super) repeats: u32,
    pub(super) not_run: usize,
    pub(super) shard: Option<Shard>,
}

#[derive(Debug)]
pub(super) struct Record {
    pub(super) id: String,
    pub(super) label: String,
    pub(super) input_hash: u64,
    pub(super) status: Status,
    pub(super) passes: Passes,
    pub(super) errored_runs: usize,
    /// Some run passed or failed.
    pub(super) is_judged: bool,
    /// The gravest error in any run, even in one that a check failed as well.
    pub(super) error: Option<ErrorSource>,
    pub(super) problem: Option<String>,
    /// Means over its runs, so that runs with different repeats compare.
    pub(super) tokens: Option<f64>,
    pub(super) cost_usd: Option<f64>,
    pub(super) time_ms: Option<f64>,
}

impl Snapshot {
    /// Goes through a stored run.
    pub fn of(run: &StoredRun) -> Result<Self, StoredError> {
        let mut snapshot = Self::default();
        snapshot.hear(&RunEvent::Started(&run.info));
        for result in run.results() {
            snapshot.add(&result?);
        }
        snapshot.hear(&RunEvent::Finished(&run.summary));
        Ok(snapshot)
    }

    /// Follows a run that is going on.
    pub fn hear(&mut self, event: &RunEvent<'_>) {
        match event {
            RunEvent::Started(info) => {
                self.source = Source {
                    agent_name: info.agent_name.clone(),
                    model: info.model.clone(),
                    timestamp: info.timestamp.clone(),
                    cases: info.total,
                    repeats: info.repeats,
                    not_run: 0,
                    shard: info.shard.clone().filter(|shard| shard.count > 1),
                };
            }
            RunEvent::Case { result, .. } => self.add(result),
            RunEvent::Finished(summary) => self.source.not_run = summary.not_run,
            RunEvent::Progress(_) | RunEvent::NotRun { .. } => {}
        }
    }

    fn add(&mut self, result: &CaseResult) {
        let mut key = (result.id.clone(), 0);
        while self.cases.contains_key(&key) {
            key.1 += 1;
        }
        self.cases.insert(key, Record::new(result));
    }
}

impl Record {
    fn new(result: &CaseResult) -> Self {
        let runs = result.runs();
        let mean = |amount: fn(&CaseResult) -> Option<f64>| {
            let known: Vec<_> = runs.iter().filter_map(amount).collect();
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        };
        let mut input = DefaultHasher::new();
        result.test_input.hash(&mut input);
        let wrong = runs.iter().find(|run| matches!(run.status, Status::Failed | Status::Errored));
        Self {
            id: result.id.clone(),
            label: result.label(),
            input_hash: input.finish(),
            status: result.status,
            passes: result.passes(),
            errored_runs: runs.iter().filter(|run| run.status == Status::Errored).count(),
            is_judged: runs.iter().any(|run| matches!(run.status, Status::Passed | Status::Failed)),
            error: runs.iter().filter_map(error_source).min_by_key(|source| *source == ErrorSource::Check),
            problem: wrong.map(|run| shortened(&headline(run), MAX_PROBLEM_CHARS)).filter(|text| !text.is_empty()),
            tokens: mean(|run| Some(run.token_usage?.total_tokens as f64)),
            cost_usd: mean(|run| run.cost_usd),
            time_ms: mean(|run| (!run.gaps.contains(&Gap::Untimed)).then_some(run.execution_time_ms as f64)),
        }
    }

    pub(super) fn is_checked(&self) -> bool {
        self.status != Status::Unchecked
    }
}

fn error_source(run: &CaseResult) -> Option<ErrorSource> {
    let checks = run.turns.iter().flatten().flat_map(|turn| &turn.checks).chain(&run.checks).map(|check| check.status);
    let mut statuses = checks.chain(run.metric_results.iter().map(|metric| metric.status));
    let source = if statuses.any(|status| status == Status::Errored) { ErrorSource::Check } else { ErrorSource::Agent };
    run.error_source.or((!run.errors.is_empty()).then_some(source))
}

pub(super) fn shortened(text: &str, limit: usize) -> String {
    text.char_indices().nth(limit).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
