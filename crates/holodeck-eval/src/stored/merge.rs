//! The shards of a run, as the run that one machine would have made.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::{StoredError, StoredRun};
use crate::report::{Audience, Listener, RunEvent, RunInfo};
use crate::shard::Shard;
use crate::summary::Summary;

const MAX_MISSING_NAMED: usize = 10;

/// Why shards were not merged.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// A file is not a run.
    #[error(transparent)]
    Stored(#[from] StoredError),
    /// The runs are not the shards of one run, each once and whole.
    #[error("{0}")]
    Refused(String),
    /// A report could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Every shard of one run, in order.
pub struct Shards(Vec<StoredRun>);

impl Shards {
    /// Opens the files, which may be in any order.
    pub fn open(paths: &[PathBuf]) -> Result<Self, MergeError> {
        let mut runs = BTreeMap::new();
        for path in paths {
            let run = StoredRun::open(path)?;
            let index =
                admit(&run, &runs).map_err(|cause| MergeError::Refused(format!("{}: {cause}", path.display())))?;
            runs.insert(index, run);
        }
        let count = runs.values().find_map(|run| run.info.shard.as_ref()).map_or(1, |shard| shard.count);
        let missing = (1..=count).filter(|index| !runs.contains_key(index)).take(MAX_MISSING_NAMED);
        let mut missing: Vec<_> = missing.map(|index| format!("{index}/{count}")).collect();
        if missing.is_empty() {
            return Ok(Self(runs.into_values().collect()));
        }
        let more = count - runs.len() - missing.len();
        missing.extend((more > 0).then(|| format!("{more} more")));
        let (noun, verb) = if missing.len() == 1 { ("shard", "is") } else { ("shards", "are") };
        Err(MergeError::Refused(format!(
            "{noun} {} {verb} missing; name the report of every shard",
            missing.join(", ")
        )))
    }

    /// Tells the listeners of the whole run. One that fails keeps nothing from the others.
    pub fn replay(&self, listeners: Vec<Box<dyn Listener>>) -> Result<Summary, MergeError> {
        let Self(runs) = self;
        let mut audience = Audience::new(listeners);
        let earliest = runs.iter().map(|run| &run.info).min_by_key(|info| &info.timestamp).cloned().unwrap_or_default();
        let total = runs.iter().map(|run| run.info.total).sum();
        audience.tell(&RunEvent::Started(&RunInfo { total, shard: None, ..earliest }));

        let mut summary = Summary::default();
        for position in 0..total {
            let Some(result) = runs[position % runs.len()].result(position / runs.len()).transpose()? else { continue };
            summary.add(&result);
            audience.tell(&RunEvent::Progress(&summary));
            audience.tell(&RunEvent::Case { position, result: &result });
        }
        summary.elapsed = runs.iter().map(|run| run.summary.elapsed).max().unwrap_or_default();
        summary.over_budget = runs.iter().find_map(|run| run.summary.over_budget.clone());
        audience.tell(&RunEvent::Finished(&summary));
        audience.failure.map_or(Ok(summary), |error| Err(error.into()))
    }
}

/// The number of the shard that `run` is, if it belongs with the `others`.
fn admit(run: &StoredRun, others: &BTreeMap<usize, StoredRun>) -> Result<usize, String> {
    let Some(Shard { index, count, total_cases, suite }) = &run.info.shard else {
        return Err("this run is not a shard; make each with `holodeck test --shard I/N`".to_owned());
    };
    if let Some((first, shard)) = others.values().find_map(|other| Some((other, other.info.shard.as_ref()?))) {
        let differences = [
            (run.info.agent_name != first.info.agent_name, "is of another agent"),
            (run.info.model != first.info.model, "ran on another model"),
            (run.info.calls != first.info.calls, "differs in --record or --replay"),
            (*count != shard.count, "is one of another number of shards"),
            (run.info.repeats != first.info.repeats, "has another number of repeats"),
            (*total_cases != shard.total_cases || *suite != shard.suite, "has other settings or cases"),
        ];
        if let Some((_, difference)) = differences.iter().find(|(differs, _)| *differs) {
            let first = first.path().display();
            return Err(format!(
                "this shard does not belong with {first}, as it {difference}; run every shard with the same files and flags"
            ));
        }
    }
    if let Some(twin) = others.get(index) {
        return Err(format!("shard {index}/{count} is given twice, also as {}; name each once", twin.path().display()));
    }
    if run.summary.not_run > 0 || run.summary.interrupted {
        let missing = run.summary.not_run;
        return Err(format!("shard {index}/{count} stopped before {missing} of its cases; run it to its end"));
    }
    if !(1..=*count).contains(index) || run.info.total != (index - 1..*total_cases).step_by(*count).len() {
        return Err(format!("this run does not hold the cases of shard {index}/{count}; run that shard again"));
    }
    Ok(*index)
}
