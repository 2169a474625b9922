//! What the world said to an agent under test, kept so that it can be said again.

use std::path::PathBuf;

use holodeck_core::{Notices, Project};

use crate::runtime::StartError;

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
    /// Whether a run in this mode reads the key at `path` of the agent file, if a live run does.
    pub fn needs(&self, _path: &str) -> bool {
        true
    }
}

/// The recordings of one run.
#[derive(Debug, Clone, Default)]
pub struct Recordings {}

impl Recordings {
    /// Opens the folder that `mode` names.
    pub fn open(_mode: &RecordingMode, _project: &Project, _notices: &Notices) -> Result<Self, StartError> {
        Ok(Self {})
    }

    /// The recording of one repeat, counted from 1, of the case `id`.
    pub fn take(&self, _id: &str, _repeat: u32) -> Result<Take, TakeError> {
        Ok(Take {})
    }
}

/// The recording of one repeat of one case.
#[derive(Debug, Clone, Default)]
pub struct Take {}

impl Take {
    /// Writes it, or under replay says where the case left it.
    pub fn finish(&self) -> Result<(), TakeError> {
        Ok(())
    }
}

/// Why a case could not be recorded or replayed.
#[derive(Debug, thiserror::Error)]
pub enum TakeError {
    /// The recording is missing or differs. It errors the case.
    #[error("{0}")]
    Unusable(String),
    /// The recording could not be written. It stops the run.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}
