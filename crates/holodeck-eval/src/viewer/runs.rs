//! An agent's folder of saved runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use chrono::DateTime;
use serde_json::{Value, json};

use super::lines::{Latencies, Line, overview};
use crate::compare::{Comparison, Gate, Snapshot};
use crate::result::CaseResult;
use crate::stored::{StoredError, StoredRun};

/// The length and the time of a file, which tell when to read it again.
type Stamp = (u64, Option<SystemTime>);

#[derive(Debug, thiserror::Error)]
pub(super) enum RunsError {
    #[error("{}: cannot be read: {cause}; check its permissions", folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error("There is no saved run named `{0}`.")]
    Unknown(String),
    #[error(transparent)]
    Run(#[from] StoredError),
}

pub(super) struct SavedRuns {
    agent_name: String,
    folder: PathBuf,
    overviews: Mutex<HashMap<(String, Stamp), Value>>,
}

impl SavedRuns {
    pub(super) fn new(agent_name: String, folder: PathBuf) -> Self {
        Self {
            agent_name,
            folder,
            overviews: Mutex::default(),
        }
    }

    /// The runs and journals in the folder, which are all that is ever read. A link is neither.
    fn files(&self) -> Result<BTreeMap<String, Stamp>, RunsError> {
        let entries = match self.folder.read_dir() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.map_err(|cause| RunsError::Folder {
                folder: self.folder.clone(),
                cause,
            })?,
        };
        let files = entries.flatten().filter_map(|entry| {
            let (name, facts) = (
                entry.file_name().into_string().ok()?,
                entry.metadata().ok()?,
            );
            let is_run = match entry.path().extension()?.to_ascii_lowercase().to_str()? {
                "json" => true,
                "jsonl" => !entry.path().with_extension("json").exists(),
                _ => false,
            };
            (is_run && facts.is_file() && !name.starts_with('.'))
                .then(|| (name, (facts.len(), facts.modified().ok())))
        });
        Ok(files.collect())
    }

    pub(super) fn open(&self, name: &str) -> Result<StoredRun, RunsError> {
        if !self.files()?.contains_key(name) {
            return Err(RunsError::Unknown(name.to_owned()));
        }
        Ok(StoredRun::open(&self.folder.join(name))?)
    }

    /// What `holodeck compare` makes of the two runs.
    pub(super) fn significance(&self, base: &str, new: &str) -> Result<Value, RunsError> {
        let [base, new] = [self.open(base)?, self.open(new)?];
        let comparison =
            Comparison::new(&Snapshot::of(&base)?, &Snapshot::of(&new)?, Gate::default());
        let found = json!(comparison);
        let (tone, headlines) = (comparison.tone(), comparison.headlines());
        Ok(
            json!({"verdict": found["verdict"], "tone": tone, "headlines": headlines, "notes": found["notes"]}),
        )
    }

    /// The overview of each run, newest first, and why each other file has none.
    pub(super) fn listing(&self) -> Result<Value, RunsError> {
        let files = self.files()?;
        let mut known = self
            .overviews
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        known.retain(|(name, stamp), _| files.get(name) == Some(stamp));
        let (mut runs, mut unreadable) = (Vec::new(), Vec::new());
        for key in files.into_iter().rev() {
            let read =
                || StoredRun::open(&self.folder.join(&key.0)).and_then(|run| walk(&run, |_| true));
            match known.get(&key).cloned().map_or_else(read, Ok) {
                Ok(overview) => {
                    runs.push(json!({"name": key.0, "overview": overview}));
                    known.insert(key, overview);
                }
                Err(error) => unreadable.push(json!({"name": key.0, "error": error.to_string()})),
            }
        }
        let started =
            |run: &Value| DateTime::parse_from_rfc3339(run["overview"]["timestamp"].as_str()?).ok();
        runs.sort_by_cached_key(|run| Reverse(started(run)));
        Ok(json!({"agent_name": self.agent_name, "runs": runs, "unreadable": unreadable}))
    }
}

/// Hands each line of `run` to `send`, for as long as that returns true.
pub(super) fn send_lines(run: &StoredRun, mut send: impl FnMut(Line<'_>) -> bool) {
    let last = match walk(run, |result| send(Line::case(result))) {
        Ok(overview) => Line::End { overview },
        Err(error) => Line::Error {
            error: error.to_string(),
        },
    };
    send(last);
}

/// Visits the results until `visit` returns false, and returns the run's overview.
fn walk(run: &StoredRun, mut visit: impl FnMut(&CaseResult) -> bool) -> Result<Value, StoredError> {
    let mut latencies = Latencies::default();
    for result in run.results() {
        let result = result?;
        latencies.add(&result);
        if !visit(&result) {
            break;
        }
    }
    Ok(overview(
        &run.info,
        &run.summary,
        run.metadata.as_ref(),
        latencies,
    ))
}
