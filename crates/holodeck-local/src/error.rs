//! What can go wrong in loading or running a model.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use holodeck_core::{BackendError, ErrorKind};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// A file of the model is missing, damaged or of a kind that cannot be run.
    #[error("{}: {problem}", path.display())]
    Model { path: PathBuf, problem: String },
    #[error(
        "cannot write to the model cache at {}: {source}. Free some space, or set HF_HOME to another folder",
        path.display()
    )]
    Cache {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("cannot download {0}")]
    Download(String),
    #[error(
        "the prompt has {tokens} tokens and the model's context holds {context}, reply included. Shorten the instructions, the input or the tool results"
    )]
    PromptTooLong { tokens: String, context: usize },
    #[error("the local model failed: {0}")]
    Engine(String),
    #[error("the call was cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn model(path: &Path, problem: impl Display) -> Self {
        Self::Model {
            path: path.to_owned(),
            problem: problem.to_string(),
        }
    }

    /// [`Self::model`], for `map_err`.
    pub(crate) fn in_file<C: Display>(path: &Path) -> impl Fn(C) -> Self {
        move |cause| Self::model(path, cause)
    }

    pub(crate) fn not_safetensors(path: &Path, cause: impl Display) -> Self {
        let problem = format!("not a whole safetensors file ({cause}). Download it again");
        Self::model(path, problem)
    }

    pub(crate) fn engine(cause: impl Display) -> Self {
        Self::Engine(cause.to_string())
    }
}

impl From<Error> for BackendError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Model { .. } => ErrorKind::Config,
            Error::Cache { .. } | Error::Download(_) => ErrorKind::Unreachable,
            Error::PromptTooLong { .. } => ErrorKind::Rejected,
            Error::Engine(_) => ErrorKind::InvalidReply,
            Error::Cancelled => ErrorKind::Cancelled,
        };
        Self::new(kind, error.to_string())
    }
}
