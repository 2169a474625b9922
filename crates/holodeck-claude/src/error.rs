//! The errors that several modules make.

use holodeck_core::{BackendError, ErrorKind};

pub(crate) fn config(message: impl Into<String>) -> BackendError {
    BackendError::new(ErrorKind::Config, message)
}

pub(crate) fn invalid_reply(cause: impl AsRef<str>) -> BackendError {
    BackendError::new(ErrorKind::InvalidReply, format!("Claude's answer cannot be used: {}", cause.as_ref()))
}

pub(crate) fn server_down(name: &str, cause: &str, stderr: Option<String>) -> BackendError {
    let detail = stderr.map_or_else(|| "check its `command` and `args`".into(), |said| format!("it said: {said}"));
    BackendError::new(ErrorKind::Unreachable, format!("the MCP server `{name}` did not connect ({cause}); {detail}"))
}

/// How much is shown of the end of a program's stderr, where it says why it stopped.
pub(crate) const STDERR_LINES: usize = 5;
