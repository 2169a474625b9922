use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct CompareArgs {}

pub(crate) fn run(_: &CompareArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("compare")
}

#[derive(Args)]
pub(crate) struct BaselineFlags {}

/// The run that a new one is held against, if there is one.
pub(crate) struct Baseline {}

impl BaselineFlags {
    /// The file, which no report may overwrite unread.
    pub(crate) fn path(&self) -> Option<&std::path::Path> {
        None
    }

    /// Reads the baseline, and has it follow the run.
    pub(crate) fn follow(
        &self,
        _listeners: &mut Vec<Box<dyn holodeck_eval::Listener>>,
        _: &Terminal,
    ) -> Result<Baseline, Failure> {
        Ok(Baseline {})
    }
}

impl Baseline {
    /// What the finished run comes to.
    pub(crate) fn outcome(&self, summary: &holodeck_eval::Summary) -> holodeck_eval::Outcome {
        summary.outcome()
    }
}
