//! What the world said to an agent under test, kept so that it can be said again.
//!
//! A whole turn is the unit, not a model call, since that is all that every backend shows.

mod absent;
mod agent;
mod calls;
mod diff;
mod downloads;
mod folder;
mod format;
mod hide;
mod questions;
mod take;
mod timing;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use holodeck_core::{Declaration, Notices, Project, ToolSpec};

pub(crate) use self::absent::Absent;
use self::agent::CurrentAgent;
pub(crate) use self::calls::HostedCall;
use self::folder::Folder;
use self::format::CaseFile;
use self::hide::Hider;
pub(crate) use self::questions::Asked;
use self::take::Tape;
pub use self::take::{Take, TakeError};
use crate::error::StartError;

const RECORD_AGAIN: &str = "record it again with --record in place of --replay";

/// Whether a run records, replays or does neither.
#[derive(Debug, Clone, Default)]
pub enum RecordingMode {
    /// Every call is live, and none is kept.
    #[default]
    Off,
    /// Every call is live, and is kept in this folder.
    Record(PathBuf),
    /// Every call is answered from this folder.
    Replay(PathBuf),
    /// Models are live, and tools are answered from this folder.
    ReplayTools(PathBuf),
}

impl RecordingMode {
    /// Its name in journals and reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Off => "live",
            Self::Record(_) => "recorded",
            Self::Replay(_) => "replayed",
            Self::ReplayTools(_) => "tools replayed",
        }
    }

    /// The folder of the recordings.
    pub fn folder(&self) -> Option<&PathBuf> {
        match self {
            Self::Off => None,
            Self::Record(folder) | Self::Replay(folder) | Self::ReplayTools(folder) => Some(folder),
        }
    }

    /// Whether a run in this mode reads the key at `path` of the agent file, if a live run does.
    pub fn needs(&self, path: &str, backend: &Declaration) -> bool {
        let keys: Vec<_> = path.split('.').filter_map(|step| step.split('[').next()).collect();
        match self {
            Self::Off | Self::Record(_) => true,
            Self::Replay(_) => !agent::only_runs_a_tool(&keys) && !agent::only_reaches_a_model(&keys, backend),
            Self::ReplayTools(_) => !agent::only_runs_a_tool(&keys),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Record,
    Replay,
    ReplayTools,
}

/// The recordings of one run.
#[derive(Clone, Default)]
pub struct Recordings(Option<Arc<Shelf>>);

/// What the takes of one run share.
struct Shelf {
    mode: Mode,
    folder: Folder,
    hider: Hider,
    notices: Notices,
    /// Today's agent, without the tools that only a running one can list.
    agent: CurrentAgent,
    /// Under replay, each agent of the folder by its name, or why its cases cannot be used.
    recorded: BTreeMap<String, Result<Recorded, String>>,
    /// Under `--record`, the agents that were in the folder and that no take has named.
    unclaimed: Mutex<BTreeSet<String>>,
    /// Recorded cases and their first inputs, read when a case turns out to have no recording.
    openings: OnceLock<Vec<(String, String)>>,
}

struct Recorded {
    offered: Arc<[ToolSpec]>,
    takes_images: bool,
}

impl Recordings {
    /// Opens the folder that `mode` names.
    pub fn open(
        mode: &RecordingMode,
        project: &Project,
        backend: &Declaration,
        notices: &Notices,
    ) -> Result<Self, StartError> {
        let (mode, folder) = match mode {
            RecordingMode::Off => return Ok(Self::default()),
            RecordingMode::Record(path) => (Mode::Record, Folder::create(path)?),
            RecordingMode::Replay(path) => (Mode::Replay, Folder::open(path)?),
            RecordingMode::ReplayTools(path) => (Mode::ReplayTools, Folder::open(path)?),
        };
        let hider = Hider::new(project);
        let agent = agent::describe(project, backend, folder.path());
        let read = |name: &String| {
            let old = folder.read_agent(name)?;
            if let Some(difference) = agent::difference(&old, &agent, mode == Mode::Replay, &hider) {
                return Err(difference);
            }
            let offered = old.offered.iter().map(|tool| tool.spec(&hider)).collect();
            Ok(Recorded { offered, takes_images: old.takes_images })
        };
        let names = folder.agents();
        let (recorded, unclaimed) = match mode {
            Mode::Record => (BTreeMap::new(), names),
            _ => (names.iter().map(|name| (name.clone(), read(name))).collect(), BTreeSet::new()),
        };
        let (notices, unclaimed, openings) = (notices.clone(), Mutex::new(unclaimed), OnceLock::new());
        Ok(Self(Some(Arc::new(Shelf { mode, folder, hider, notices, agent, recorded, unclaimed, openings }))))
    }

    /// The recording of one repeat, counted from 1, of the case `id`.
    pub fn take(&self, id: &str, repeat: u32) -> Result<Take, TakeError> {
        let Some(shelf) = &self.0 else { return Ok(Take::default()) };
        let Shelf { mode, folder, hider, .. } = &**shelf;
        let shown = hider.text(id);
        if *mode == Mode::Record {
            let path = folder.case_path(id, repeat, shown == id);
            return Ok(Tape::new(shelf.clone(), path, CaseFile::new(shown, repeat), Arc::default()).into());
        }
        // Any number of tries by a live model can share the tools of the first.
        let found = folder
            .find_case(id, repeat)
            .or_else(|| (*mode == Mode::ReplayTools).then(|| folder.find_case(id, 1)).flatten());
        let Some(path) = found else {
            if *mode == Mode::Replay && repeat == 1 {
                // Its first input may yet show which case it once was.
                return Ok(Tape::missing(shelf.clone()).into());
            }
            return Err(TakeError::Unusable(folder.lacks(repeat)));
        };
        let unusable = |cause: &str| TakeError::about(&path, cause);
        let case = folder::read::<CaseFile>(&path).map_err(|cause| unusable(&cause))?;
        if case.repeat != repeat && *mode == Mode::Replay || !hider.same(&case.case, id) {
            return Err(unusable(&format!("it is of repeat {} of `{}`", case.repeat, case.case)));
        }
        let offered = match shelf.recorded.get(&case.agent) {
            Some(Ok(agent)) => agent.offered.clone(),
            Some(Err(cause)) => return Err(unusable(cause)),
            None => return Err(unusable(&format!("{} is missing", folder.agent_path(&case.agent).display()))),
        };
        Ok(Tape::new(shelf.clone(), path, case, offered).into())
    }

    /// Under `--record`, removes an earlier recording's repeats of the case `id` beyond `last`,
    /// which a replay would take for today's.
    pub fn drop_repeats_after(&self, id: &str, last: u32) -> std::io::Result<()> {
        let Some(shelf) = self.0.as_ref().filter(|shelf| shelf.mode == Mode::Record) else { return Ok(()) };
        (last + 1..).map_while(|repeat| shelf.folder.find_case(id, repeat)).try_for_each(|path| {
            let named = |error| std::io::Error::other(format!("cannot remove {}: {error}", path.display()));
            std::fs::remove_file(&path).map_err(named)
        })
    }

    fn mode(&self) -> Option<Mode> {
        self.0.as_ref().map(|shelf| shelf.mode)
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Whether no model is asked, so that none needs starting.
    pub fn replays_models(&self) -> bool {
        self.mode() == Some(Mode::Replay)
    }

    pub(crate) fn replays_tools(&self) -> bool {
        matches!(self.mode(), Some(Mode::Replay | Mode::ReplayTools))
    }

    fn fitting(&self) -> impl Iterator<Item = &Recorded> {
        self.0.iter().flat_map(|shelf| shelf.recorded.values()).flatten()
    }

    /// The tools that today's agent was offered when it was recorded, if it was.
    pub(crate) fn tools(&self) -> Option<Vec<ToolSpec>> {
        self.fitting().next()?;
        Some(self.fitting().flat_map(|agent| agent.offered.iter().cloned()).collect())
    }

    /// Removes the earlier agents that no case of the folder names any more.
    pub(crate) fn tidy(&self) {
        if let Some(shelf) = &self.0 {
            let unclaimed = std::mem::take(&mut *shelf.unclaimed.lock().unwrap_or_else(PoisonError::into_inner));
            shelf.folder.remove_unused_agents(unclaimed);
        }
    }
}

impl std::fmt::Debug for Recordings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Recordings").field(&self.0.as_ref().map(|shelf| shelf.folder.path())).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_needs_what_it_compares_and_what_it_runs() {
        let modes = [RecordingMode::Replay(PathBuf::new()), RecordingMode::ReplayTools(PathBuf::new())];
        for (path, needed) in [
            ("model.api_key", [false, true]),
            ("model.options.headers.X-Team", [false, true]),
            ("evaluations.model.endpoint", [false, true]),
            ("test_cases[0].turns[1].evaluations[0].model.api_key", [false, true]),
            ("tools[0].args[1]", [false, false]),
            ("tools[0].model.api_key", [false, false]),
            ("embedding_provider.api_key", [false, false]),
            ("model.name", [true, true]),
            ("tools[0].description", [true, true]),
            ("tools[0].parameters.url.description", [true, true]),
            ("evaluations.metrics[0].env.TOKEN", [true, true]),
            ("test_cases[0].mocks[0].returns.model.endpoint", [true, true]),
        ] {
            assert_eq!(modes.each_ref().map(|mode| mode.needs(path, &Declaration::default())), needed, "{path}");
        }
    }
}
