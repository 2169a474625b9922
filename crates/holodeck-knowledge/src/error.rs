use std::io;
use std::path::Path;

use holodeck_core::{BackendError, ErrorKind};

use crate::convert::ConvertError;

/// Why a search tool could not start or answer, or a file could not be attached.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct KnowledgeError {
    is_config: bool,
    message: String,
}

pub(crate) type Result<T, E = KnowledgeError> = std::result::Result<T, E>;

impl KnowledgeError {
    /// Whether a setting or a source is at fault, rather than a server or the disk.
    pub fn is_config(&self) -> bool {
        self.is_config
    }

    pub(crate) fn config(message: impl ToString) -> Self {
        Self {
            is_config: true,
            message: message.to_string(),
        }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self {
            is_config: false,
            message: message.to_string(),
        }
    }

    pub(crate) fn disk(path: &Path, error: &io::Error) -> Self {
        let path = path.display();
        Self::failed(format!("the index {path} cannot be used: {error}"))
    }

    pub(crate) fn backend(doing: &str, error: &BackendError) -> Self {
        Self {
            is_config: error.kind() == ErrorKind::Config,
            message: format!("{doing} failed: {error}"),
        }
    }

    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.message = reword(&self.message);
        self
    }
}

impl From<ConvertError> for KnowledgeError {
    fn from(error: ConvertError) -> Self {
        Self::config(error)
    }
}
