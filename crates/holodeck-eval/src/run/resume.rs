//! A run that was killed or stopped, found again by its journal.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use holodeck_core::{BASE_VARIANT, Notices, Project};
use holodeck_runtime::identity::v1;
use serde_json::Value;

use super::journal::{Header, Journal};
use crate::report::{FORMAT_VERSION, RunInfo, results_folder};
use crate::selection::Selection;
use crate::stored::StoredRun;
use crate::suite::Suite;

/// Why a run cannot be resumed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ResumeError {
    #[error("there is no unfinished run to resume in {}; leave out --resume to start one", .0.display())]
    NoneFound(PathBuf),
    #[error("cannot resume {}: that run is still going; wait for it, or stop it", .0.display())]
    StillGoing(PathBuf),
    #[error("{} has format version {version}, and this HoloDeck reads up to {FORMAT_VERSION}; upgrade HoloDeck", path.display())]
    Newer { path: PathBuf, version: u64 },
    #[error(
        "{}:{line}: this journal cannot be read: {cause}; remove the file, or leave out --resume to start anew",
        path.display()
    )]
    Damaged {
        path: PathBuf,
        line: usize,
        cause: io::Error,
    },
    #[error(
        "cannot resume {}: {} changed since `holodeck {command}` began it; undo that, give the same flags, or leave out \
         --resume to start anew",
        path.display(), changes.join(" and ")
    )]
    Changed {
        path: PathBuf,
        changes: Vec<String>,
        command: String,
    },
    #[error(
        "cannot resume {}: its cases have all been run since, the last in {}; leave out --resume to start anew, or \
         move the newer run away",
        path.display(), newer.display()
    )]
    Superseded { path: PathBuf, newer: PathBuf },
}

/// A run that can be continued. No other process can take it meanwhile.
pub struct Unfinished {
    pub(super) journal: Journal,
    pub(super) header: Header,
    path: PathBuf,
}

impl Unfinished {
    /// The agent's latest one, or its latest of `shard`.
    pub fn latest(project: &Project, shard: Option<(usize, usize)>) -> Result<Self, ResumeError> {
        Self::latest_in(results_folder(project), project, shard)
    }

    pub(super) fn latest_in(
        folder: PathBuf,
        project: &Project,
        shard: Option<(usize, usize)>,
    ) -> Result<Self, ResumeError> {
        let name = project.redactor().text(&project.agent.name);
        let paths = oldest_first(&folder, "jsonl");
        let (found, running) = last_unfinished(paths, folder, |mut journal, path| {
            // Without a header, the run was killed before its first case.
            let header = read_header(&mut journal, &path)?.filter(|it| {
                it.agent_name == name && (shard.is_none() || shard == it.selection.shard)
            });
            Ok(header.map(|header| Self {
                journal,
                header,
                path,
            }))
        })?;
        match running.filter(|_| shard.is_none()) {
            None => Ok(found),
            Some(running) => Err(ResumeError::StillGoing(running)),
        }
    }

    /// The cases that it chose.
    pub fn selection(&self) -> &Selection {
        &self.header.selection
    }

    pub(super) fn warn_of_lost_flags(&self, today: &Header, notices: &Notices) {
        warn_of_lost_flags("run", &self.header.cli_args, &today.cli_args, notices);
    }

    /// Makes `infos` those of this run, unless that would mix the results of two agents, or pass old ones for new.
    pub(super) fn continue_as(
        &self,
        suites: &[Suite],
        today: &Header,
        infos: &mut [RunInfo],
    ) -> Result<(), ResumeError> {
        let Self {
            journal,
            header,
            path,
        } = self;
        let outputs = journal
            .read_progress()
            .map_err(|cause| damaged(journal, cause))?
            .output_files;
        for identity in infos.iter_mut().map(|info| &mut info.identity) {
            *identity = identity
                .take()
                .map(|it| it.with_output_files(outputs.clone()));
        }
        let (suite, mut changes) = (&suites[0], Vec::new());
        let names = |header: &Header| Vec::from_iter(header.variants.iter().map(|it| it.0.clone()));
        let identities = infos.iter().flat_map(|info| &info.identity);
        match &header.identity {
            _ if names(header) != names(today) => changes.push("--variant or --model".to_owned()),
            Some(first) => {
                let others = header.variants.iter().skip(1).map(|(_, it)| it);
                let pairs = [first].into_iter().chain(others).zip(identities);
                let changed = pairs.flat_map(|(earlier, today)| earlier.changes(today));
                changes.extend(changed.collect::<BTreeSet<_>>());
            }
            None => changes.extend(v1::changes(
                &suite.project,
                &Vec::from_iter(suite.chosen.iter().map(|index| suite.cases.get(*index))),
                &header.fingerprint,
            )),
        }
        let share = |Header { selection, .. }: &Header| (selection.repeats(), selection.shard);
        changes.extend((share(header) != share(today)).then(|| "--repeat or --shard".to_owned()));
        let is_same_mode = header.calls == today.calls && header.recordings == today.recordings;
        changes.extend((!is_same_mode).then(|| "--record or --replay".to_owned()));
        let is_same_sweep = header.selection.sweep == today.selection.sweep;
        changes.extend((!is_same_sweep).then(|| "the flags of the sweep".to_owned()));
        if !changes.is_empty() {
            return Err(ResumeError::Changed {
                path: path.clone(),
                changes,
                command: header.cli_args.join(" "),
            });
        }
        if let Some(newer) = self.superseded_by(suite, infos) {
            return Err(ResumeError::Superseded {
                path: path.clone(),
                newer,
            });
        }
        // It has to merge with the other shards of its run.
        if let Some(shard) = infos[0]
            .shard
            .as_mut()
            .filter(|_| header.identity.is_none())
        {
            let cases = suite
                .options
                .selection
                .apply(&suite.cases, &suite.ids)
                .into_iter()
                .map(|index| suite.cases.get(index));
            shard.suite = v1::shard_digest(
                &suite.project,
                &Vec::from_iter(cases),
                suite.options.selection.repeats(),
            );
        }
        Ok(())
    }

    /// The later run after which each of its cases has a newer result. Other shards, and runs of
    /// some of its cases, leave it worth finishing.
    fn superseded_by(&self, suite: &Suite, infos: &[RunInfo]) -> Option<PathBuf> {
        let key = |info: &RunInfo, id: String| {
            let variant = info.variant.as_ref().map_or(BASE_VARIANT, |it| &it.name);
            (variant.to_owned(), id)
        };
        let began = self.header.timestamp.replace(':', "-");
        let is_later = |path: &PathBuf| {
            path.file_stem().is_some_and(|stem| *stem > *began)
                && !path.with_extension("jsonl").exists()
        };
        let mut later = oldest_first(self.path.parent()?, "json");
        later.retain(is_later);
        let mut open = HashSet::new();
        for info in infos.iter().filter(|_| !later.is_empty()) {
            let ids = suite.chosen.iter().map(|it| suite.stored_id(*it));
            open.extend(ids.map(|id| key(info, id)));
        }
        later
            .into_iter()
            .filter_map(|path| StoredRun::open(&path).ok())
            .find_map(|run| {
                let (info, header) = (&run.info, &self.header);
                if info.agent_name == header.agent_name && info.timestamp != header.timestamp {
                    run.ids()
                        .for_each(|id| _ = open.remove(&key(info, id.to_owned())));
                }
                open.is_empty().then(|| run.path().to_owned())
            })
    }
}

impl Header {
    /// `infos` are those of all variants, and `suite` is that of the first.
    pub(super) fn of(suite: &Suite, infos: &[RunInfo], cli_args: &[String]) -> Self {
        let info = &infos[0];
        let named = |it: &RunInfo| Some((it.variant.as_ref()?.name.clone(), it.identity.clone()?));
        let redacted = |texts: &[String]| {
            texts
                .iter()
                .map(|text| suite.project.redactor().text(text).into())
                .collect()
        };
        Self {
            format_version: FORMAT_VERSION,
            agent_name: info.agent_name.clone(),
            timestamp: info.timestamp.clone(),
            total_tests: info.total,
            cli_args: redacted(cli_args),
            selection: info.selection.clone(),
            calls: info.calls.clone(),
            recordings: suite.options.recording.folder().map(|folder| {
                folder
                    .components()
                    .filter(|part| *part != Component::CurDir)
                    .collect::<PathBuf>()
                    .display()
                    .to_string()
            }),
            identity: Some(suite.identity.clone()),
            variants: infos.iter().filter_map(named).collect(),
            fingerprint: Default::default(),
        }
    }
}

/// What `read` makes of the last journal in `folder` that it takes, and a later one that is in use.
pub(crate) fn last_unfinished<T>(
    oldest_first: Vec<PathBuf>,
    folder: PathBuf,
    read: impl Fn(Journal, PathBuf) -> Result<Option<T>, ResumeError>,
) -> Result<(T, Option<PathBuf>), ResumeError> {
    let mut running = None;
    for path in oldest_first.into_iter().rev() {
        let unreadable = |cause| ResumeError::Damaged {
            path: path.clone(),
            line: 1,
            cause,
        };
        let Some(journal) = Journal::reopen(&path).map_err(unreadable)? else {
            running = running.or(Some(path));
            continue;
        };
        if let Some(found) = read(journal, path)? {
            return Ok((found, running));
        }
    }
    Err(running.map_or(ResumeError::NoneFound(folder), ResumeError::StillGoing))
}

/// Warns of the flags that `what` began with, that do not carry over, and that `today` lacks.
pub(crate) fn warn_of_lost_flags(
    what: &str,
    began: &[String],
    today: &[String],
    notices: &Notices,
) {
    let has = |words: &[String], flag| words.iter().any(|it| it.split('=').next() == Some(flag));
    let flags = [
        "--max-cost",
        "--max-tokens",
        "--baseline",
        "--margin",
        "--output",
        "--junit",
        "--findings",
        "--strict",
        "--fail-fast",
    ];
    for flag in flags {
        if has(began, flag) && !has(today, flag) {
            notices.warn(format!(
                "the {what} began with {flag}, which is not remembered; pass it again to keep it"
            ));
        }
    }
}

/// The files of runs are named by when they began.
fn oldest_first(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let files = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|end| end == extension))
        .collect();
    files.sort_by_key(|path| path.with_extension(""));
    files
}

fn read_header(journal: &mut Journal, path: &Path) -> Result<Option<Header>, ResumeError> {
    let Some((_, header)) = journal
        .read_on::<Value>()
        .map_err(|cause| damaged(journal, cause))?
    else {
        return Ok(None);
    };
    if let Some(version) = header["format_version"]
        .as_u64()
        .filter(|version| *version > FORMAT_VERSION.into())
    {
        return Err(ResumeError::Newer {
            path: path.to_owned(),
            version,
        });
    }
    serde_json::from_value(header)
        .map(Some)
        .map_err(|cause| damaged(journal, cause.into()))
}

/// Blames the line that was read last.
pub(crate) fn damaged(journal: &Journal, cause: io::Error) -> ResumeError {
    ResumeError::Damaged {
        path: journal.path().map(Path::to_owned).unwrap_or_default(),
        line: journal.line(),
        cause,
    }
}
