use std::io;
use std::path::Path;

use holodeck_core::{BackendError, ErrorKind};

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
        Self { is_config: true, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self { is_config: false, message: message.to_string() }
    }

    pub(crate) fn disk(path: &Path, error: &io::Error) -> Self {
        Self::failed(format!("the index {} cannot be used: {error}", path.display()))
    }

    pub(crate) fn backend(doing: &str, error: &BackendError) -> Self {
        Self { is_config: error.kind() == ErrorKind::Config, message: format!("{doing} failed: {error}") }
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self }
    }
}
