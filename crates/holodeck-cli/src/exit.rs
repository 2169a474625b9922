use std::fmt::Display;

use holodeck_core::LoadError;
use holodeck_eval::Outcome;

/// The exit codes, which scripts rely on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Every chosen case had a check, and passed.
    Success = 0,
    /// A case failed, or the agent errored in one.
    Failed = 1,
    /// Bad configuration or usage, or no case selected.
    Usage = 2,
    /// The run could not start or finish, or a provider or remote server was out of reach.
    Aborted = 3,
    /// Nothing failed, but the evidence is lacking.
    Inconclusive = 4,
    /// A signal stopped it.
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
        Self { exit, messages: vec![message.to_string()] }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self { exit: Exit::Usage, messages: error.diagnostics().iter().map(ToString::to_string).collect() }
    }
}
