//! All that a search has paid for, on disk as it comes. A resumed search starts over, and is
//! answered from here for as long as there are answers.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use holodeck_runtime::identity::Identity;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::Settings;
use crate::report::naming;
use crate::result::CaseResult;
use crate::run::{Journal, ResumeError, damaged, last_unfinished};
use crate::selection::Selection;

pub(super) const FILE: &str = "journal.jsonl";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    optimizer_version: u64,
    pub(super) agent_name: String,
    pub(super) started_at: String,
    pub(super) cli_args: Vec<String>,
    pub(super) settings: Settings,
    pub(super) selection: Selection,
    pub(super) identity: Identity,
}

/// A line of the journal. Candidates go by their digests, and cases by their places in the file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Result {
        candidate: String,
        case: usize,
        result: Box<CaseResult>,
    },
    /// What the reflecting model gave in a trial.
    Answer { trial_id: u32, answer: Answer },
    /// Whether the budget let a trial start. A larger one must not reopen a search whose test has begun.
    Start { trial_id: u32, is_allowed: bool },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Text(String),
    Unusable(String),
}

pub(super) struct Log {
    pub(super) folder: PathBuf,
    pub(super) journal: Journal,
    pub(super) results: HashMap<(String, usize), Box<CaseResult>>,
    pub(super) answers: HashMap<u32, Answer>,
    pub(super) starts: HashMap<u32, bool>,
}

impl Header {
    pub(super) fn new(
        agent_name: String,
        cli_args: Vec<String>,
        settings: Settings,
        selection: Selection,
        identity: Identity,
    ) -> Self {
        Self {
            optimizer_version: VERSION,
            agent_name,
            started_at: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            cli_args,
            settings,
            selection,
            identity,
        }
    }
}

impl Log {
    fn new(folder: PathBuf, journal: Journal) -> Self {
        Self {
            folder,
            journal,
            results: HashMap::new(),
            answers: HashMap::new(),
            starts: HashMap::new(),
        }
    }

    /// In a new folder under `output_dir`, which is named so that later runs sort after it.
    pub(super) fn start(output_dir: &Path, header: &Header) -> io::Result<Self> {
        let now = chrono::Utc::now();
        let name = format!(
            "{}-{:06}",
            now.format("%Y%m%d-%H%M%S"),
            now.timestamp_subsec_micros()
        );
        let folder = output_dir.join(name);
        fs::create_dir_all(&folder).map_err(naming(&folder))?;
        let path = folder.join(FILE);
        let file = File::create_new(&path).map_err(naming(&path))?;
        Ok(Self::new(folder, Journal::start((file, path), header)?))
    }

    /// The latest unfinished search of the agent.
    pub(super) fn latest(
        output_dir: &Path,
        agent_name: &str,
    ) -> Result<(Self, Header), ResumeError> {
        let folders = output_dir.read_dir().into_iter().flatten().flatten();
        let paths = folders.map(|entry| entry.path().join(FILE));
        let mut paths = Vec::from_iter(paths.filter(|path| path.is_file()));
        paths.sort();
        let ((mut log, header), _) =
            last_unfinished(paths, output_dir.to_owned(), |journal, mut folder| {
                folder.pop();
                let mut log = Self::new(folder, journal);
                let header = log.read_header()?.filter(|it| it.agent_name == agent_name);
                Ok(header.map(|header| (log, header)))
            })?;
        log.read_entries()
            .map_err(|cause| damaged(&log.journal, cause))?;
        Ok((log, header))
    }

    fn read_header(&mut self) -> Result<Option<Header>, ResumeError> {
        let read = self.journal.read_on::<Value>().and_then(|line| {
            let Some((_, header)) = line else {
                return Ok(None);
            };
            if header["optimizer_version"].as_u64() > Some(VERSION) {
                return Err(io::Error::other(
                    "it is of a newer HoloDeck, which can resume it",
                ));
            }
            Ok(serde_json::from_value(header)?)
        });
        read.map_err(|cause| damaged(&self.journal, cause))
    }

    fn read_entries(&mut self) -> io::Result<()> {
        while let Some((_, entry)) = self.journal.read_on()? {
            self.take_in(entry);
        }
        Ok(())
    }

    pub(super) fn add(&mut self, entry: Entry) -> io::Result<()> {
        self.journal.append(&entry)?;
        self.take_in(entry);
        Ok(())
    }

    fn take_in(&mut self, entry: Entry) {
        match entry {
            Entry::Result {
                candidate,
                case,
                result,
            } => _ = self.results.insert((candidate, case), result),
            Entry::Answer { trial_id, answer } => _ = self.answers.insert(trial_id, answer),
            Entry::Start {
                trial_id,
                is_allowed,
            } => _ = self.starts.insert(trial_id, is_allowed),
        }
    }
}
