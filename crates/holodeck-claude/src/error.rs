//! The errors that several modules make.

use holodeck_core::{BackendError, ErrorKind};

pub(crate) fn config(message: impl Into<String>) -> BackendError {
    BackendError::new(ErrorKind::Config, message)
}

pub(crate) fn unreachable(message: String) -> BackendError {
    BackendError::new(ErrorKind::Unreachable, message)
}

pub(crate) fn invalid_reply(cause: impl std::fmt::Display) -> BackendError {
    let message = format!("Claude's answer cannot be used: {cause}");
    BackendError::new(ErrorKind::InvalidReply, message)
}

pub(crate) fn server_down(name: &str, cause: &str, stderr: Option<String>) -> BackendError {
    let problem = format!("the MCP server `{name}` did not connect ({cause})");
    unreachable(match stderr {
        Some(said) => format!("{problem}; it said: {said}"),
        None => format!("{problem}; check its `command` and `args`"),
    })
}

/// How much is shown of the end of a program's stderr, where it says why it stopped.
pub(crate) const STDERR_LINES: usize = 5;
