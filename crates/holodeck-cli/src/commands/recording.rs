use clap::Args;
use holodeck_runtime::RecordingMode;

#[derive(Args)]
pub(crate) struct RecordingFlags {}

impl RecordingFlags {
    pub(crate) fn mode(&self) -> RecordingMode {
        RecordingMode::Off
    }
}
