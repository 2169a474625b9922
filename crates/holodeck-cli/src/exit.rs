use std::fmt::Display;

use holodeck_core::LoadError;
use holodeck_eval::Outcome;

/// The exit codes, which scripts rely on. Each command's help says what they mean there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Aborted = 3,
    Inconclusive = 4,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Success,
            Outcome::Failed => Self::Failed,
            Outcome::Inconclusive => Self::Inconclusive,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::OverBudget | Outcome::Unreachable => Self::Aborted,
        }
    }
}

/// Why a command ended early.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) messages: Vec<String>,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        let messages = vec![message.to_string()];
        Self { exit, messages }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub(crate) fn aborted(message: impl Display) -> Self {
        Self::new(Exit::Aborted, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Exit::Interrupted, "interrupted")
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self {
            exit: Exit::Usage,
            messages: error
                .diagnostics()
                .iter()
                .map(ToString::to_string)
                .collect(),
        }
    }
}
