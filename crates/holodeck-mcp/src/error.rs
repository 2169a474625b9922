use holodeck_core::LoadError;

use crate::RpcError;

/// Why a server or a chain could not be set up or served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// A file could not be loaded.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A setting is wrong.
    #[error("{0}")]
    Config(String),
    /// The settings are sound, but a server did not start or an address could not be used.
    #[error("{0}")]
    Unavailable(String),
}

impl McpError {
    /// Whether the fix lies in the configuration.
    pub fn is_config(&self) -> bool {
        !matches!(self, Self::Unavailable(_))
    }
}

impl From<RpcError> for McpError {
    fn from(error: RpcError) -> Self {
        Self::Unavailable(error.message)
    }
}
