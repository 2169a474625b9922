use std::time::Duration;

use holodeck_core::Secret;
use holodeck_runtime::StartError;

/// How an agent is served.
#[derive(Debug, Clone)]
pub struct Settings {
    /// What clients speak.
    pub protocol: Protocol,
    /// The name or address to listen on.
    pub host: String,
    /// The port; 0 picks a free one.
    pub port: u16,
    /// Listen beyond loopback even with no token.
    pub no_auth: bool,
    /// The origins whose pages may call, or `*`.
    pub cors_origins: Vec<String>,
    /// The store as the command line names it. Without one, the environment decides.
    pub store: Option<Secret>,
    /// The bounds.
    pub limits: Limits,
}

/// What clients speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// AG-UI.
    AgUi,
    /// HoloDeck's own JSON and server-sent events.
    Rest,
    /// Chat Completions.
    OpenAi,
    /// The agent as an MCP tool.
    Mcp,
}

/// The bounds that can be set.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Turns at once, waiting ones included. The default depends on the backend.
    pub turns: Option<usize>,
    /// Conversations that are kept.
    pub conversations: usize,
    /// Messages of one conversation that the model sees.
    pub messages: usize,
    /// How long a conversation outlasts its last turn.
    pub idle: Duration,
    /// The files of one request together.
    pub upload_bytes: usize,
    /// All conversations in memory together.
    pub history_bytes: usize,
}

impl Limits {
    /// The default of `conversations`.
    pub const CONVERSATIONS: u32 = 10_000;
    /// The default of `idle`.
    pub const IDLE_SECONDS: u32 = 1800;
    /// The default of `history_bytes`.
    pub const HISTORY_MIB: u32 = 1024;
}

/// Why an agent could not be served.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// A flag or a variable is wrong.
    #[error("{0}")]
    Config(String),
    /// The port or the store could not be had.
    #[error("{0}")]
    Unavailable(String),
    /// The agent did not start.
    #[error(transparent)]
    Agent(#[from] StartError),
}

impl ServeError {
    /// Whether the user's settings are at fault, rather than the machine or a service.
    pub fn is_config(&self) -> bool {
        match self {
            Self::Config(_) => true,
            Self::Unavailable(_) => false,
            Self::Agent(error) => error.is_config(),
        }
    }
}
