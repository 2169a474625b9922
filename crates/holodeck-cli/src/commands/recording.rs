use std::path::PathBuf;

use clap::{Args, ValueEnum};
use holodeck_runtime::RecordingMode;

#[derive(Args)]
pub(crate) struct RecordingFlags {
    /// Keep the answers of models, judges and tools in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["replay", "live"])]
    record: Option<PathBuf>,
    /// Answer from this folder, with no key, network or tool server
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// With --replay: ask the real model and judges, and replay only the tools
    #[arg(long, value_name = "WHAT", requires = "replay")]
    live: Option<Live>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Live {
    Model,
}

impl RecordingFlags {
    pub(crate) fn mode(&self) -> RecordingMode {
        match (self.record.clone(), self.replay.clone(), self.live) {
            (Some(folder), ..) => RecordingMode::Record(folder),
            (_, Some(folder), None) => RecordingMode::Replay(folder),
            (_, Some(folder), Some(Live::Model)) => RecordingMode::ReplayTools(folder),
            (None, None, _) => RecordingMode::Off,
        }
    }
}
