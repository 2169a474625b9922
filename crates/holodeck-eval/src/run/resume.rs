//! A run that was killed or stopped, found again by its journal.

use std::io;
use std::path::{Component, Path, PathBuf};

use holodeck_core::Project;
use serde_json::Value;

use super::RunError;
use super::journal::{Header, Journal};
use crate::fingerprint::Fingerprint;
use crate::report::{FORMAT_VERSION, RunInfo, results_folder};
use crate::selection::Selection;
use crate::suite::Suite;

/// A run that can be continued. No other process can take it meanwhile.
pub struct Unfinished {
    pub(super) journal: Journal,
    pub(super) header: Header,
    path: PathBuf,
}

impl Unfinished {
    /// The agent's latest one, or its latest of `shard`.
    pub fn latest(project: &Project, shard: Option<(usize, usize)>) -> Result<Self, RunError> {
        let folder = results_folder(project);
        let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut journals: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect();
        journals.sort_by_key(|path| std::cmp::Reverse(path.with_extension("")));
        let name = project.redactor().text(&project.agent.name);
        let mut running = None;
        for path in journals {
            let Some(mut journal) = Journal::reopen(&path).map_err(|error| damaged(&path, 1, &error))? else {
                running = running.or(Some(path));
                continue;
            };
            // Without a header, the run was killed before its first case.
            let Some(header) = read_header(&mut journal, &path)? else { continue };
            if header.agent_name == name && (shard.is_none() || shard == header.selection.shard) {
                return match running.filter(|_| shard.is_none()) {
                    None => Ok(Self { journal, header, path }),
                    Some(running) => Err(still_going(&running)),
                };
            }
        }
        Err(running.map(|path| still_going(&path)).unwrap_or_else(|| {
            let folder = folder.display();
            RunError::Unusable(format!(
                "there is no unfinished run to resume in {folder}; leave out --resume to start one"
            ))
        }))
    }

    /// The cases that it chose.
    pub fn selection(&self) -> &Selection {
        &self.header.selection
    }

    /// The flags that it was given, that do not carry over, and that `today` lacks.
    pub(super) fn lost_flags(&self, today: &Header) -> Vec<&'static str> {
        let has = |header: &Header, flag| header.cli_args.iter().any(|word| word.split('=').next() == Some(flag));
        let flags = ["--max-cost", "--max-tokens", "--baseline", "--output", "--junit", "--strict", "--fail-fast"];
        flags.into_iter().filter(|flag| has(&self.header, *flag) && !has(today, *flag)).collect()
    }

    /// Refuses to mix its results with those of another agent.
    pub(super) fn check(&self, today: &Header) -> Result<(), RunError> {
        let Header { selection, calls, recordings, fingerprint, cli_args, .. } = &self.header;
        let mut changes: Vec<_> =
            fingerprint.changes(&today.fingerprint).iter().map(|key| format!("`{key}`")).collect();
        let is_same_share =
            selection.repeats() == today.selection.repeats() && selection.shard == today.selection.shard;
        changes.extend((!is_same_share).then(|| "--repeat or --shard".to_owned()));
        changes.extend(
            (*calls != today.calls || *recordings != today.recordings).then(|| "--record or --replay".to_owned()),
        );
        if changes.is_empty() {
            return Ok(());
        }
        Err(RunError::Unusable(format!(
            "cannot resume {}: {} changed since `holodeck {}` began it; undo that, give the same flags, or leave out --resume to start anew",
            self.path.display(),
            changes.join(" and "),
            cli_args.join(" "),
        )))
    }
}

impl Header {
    pub(super) fn of(suite: &Suite, info: &RunInfo, cli_args: &[String]) -> Self {
        let redacted = |texts: &[String]| texts.iter().map(|text| suite.project.redactor().text(text).into()).collect();
        let Selection { filters, tags, .. } = &suite.scope;
        Self {
            format_version: FORMAT_VERSION,
            agent_name: info.agent_name.clone(),
            timestamp: info.timestamp.clone(),
            total_tests: info.total,
            cli_args: redacted(cli_args),
            selection: Selection { filters: redacted(filters), tags: redacted(tags), ..suite.scope.clone() },
            calls: info.calls.clone(),
            recordings: suite.recording.folder().map(|folder| {
                folder.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>().display().to_string()
            }),
            fingerprint: Fingerprint::of(&suite.project, suite.chosen_cases()),
        }
    }
}

fn read_header(journal: &mut Journal, path: &Path) -> Result<Option<Header>, RunError> {
    let Some((_, header)) = journal.read_on::<Value>().map_err(|error| damaged(path, 1, &error))? else {
        return Ok(None);
    };
    if let Some(version) = header["format_version"].as_u64().filter(|version| *version > FORMAT_VERSION.into()) {
        let cause = format!("has format version {version}, and this HoloDeck reads up to {FORMAT_VERSION}");
        return Err(RunError::Unusable(format!("{} {cause}; upgrade HoloDeck", path.display())));
    }
    serde_json::from_value(header).map(Some).map_err(|error| damaged(path, 1, &error.into()))
}

pub(super) fn damaged(path: &Path, line: usize, error: &io::Error) -> RunError {
    let fix = "remove the file, or leave out --resume to start anew";
    RunError::Unusable(format!("{}:{line}: this journal cannot be read: {error}; {fix}", path.display()))
}

fn still_going(path: &Path) -> RunError {
    RunError::Unusable(format!("cannot resume {}: that run is still going; wait for it, or stop it", path.display()))
}
