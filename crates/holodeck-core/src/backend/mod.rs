//! What runs an agent.

mod agent_calls;
mod answering_model;
mod around;
mod chat_model;
mod clock;
mod config;
mod context;
mod declaration;
mod embedder;
mod error;
mod event;
mod image;
mod message;
#[doc(hidden)]
mod rate_limiter;
mod retry;
mod selector;
mod target;
mod tool;
mod tool_content;
mod tool_loop;
mod usage;

use async_trait::async_trait;

pub use agent_calls::read_agent_call;
#[doc(hidden)]
pub use answering_model::*;
#[doc(hidden)]
pub use around::AroundTurn;
pub use chat_model::*;
#[doc(hidden)]
pub use clock::TurnClock;
pub use config::*;
pub use context::*;
pub use declaration::*;
pub use embedder::*;
pub use error::*;
pub use event::*;
pub use image::*;
pub use message::*;
#[doc(hidden)]
pub use rate_limiter::*;
pub use retry::*;
pub use selector::*;
#[doc(hidden)]
pub use target::*;
pub use tool::*;
pub use tool_content::*;
pub use tool_loop::*;
pub use usage::*;

use crate::agent::McpTool;

/// A configured model that holds conversations. One backend serves a whole run.
#[async_trait]
pub trait AgentBackend: Send + Sync {
    /// What this backend can do. An agent that needs more is refused before any call.
    fn capabilities(&self) -> Capabilities;

    /// Starts a conversation that shares nothing with the others.
    async fn open(
        &self,
        options: ConversationOptions,
    ) -> Result<Box<dyn Conversation>, BackendError>;

    /// Releases what the backend holds, at the end of the run.
    async fn shutdown(&self) {}
}

/// One exchange after another with the same history.
#[async_trait]
pub trait Conversation: Send {
    /// Answers `input`, calling tools and sending events through `context`.
    ///
    /// It returns promptly once the context is cancelled. A turn that fails or is
    /// cancelled leaves the history as it was, and the conversation stays usable.
    async fn turn(
        &mut self,
        input: UserMessage,
        context: &TurnContext,
    ) -> Result<TurnOutcome, BackendError>;

    /// Ends the conversation in good order. Dropping it must also leave nothing running.
    async fn close(self: Box<Self>) {}
}

/// What a backend can do. The default claims nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The model can call tools.
    pub tools: bool,
    /// The model can be held to a `response_format`.
    pub structured_output: bool,
    /// The backend sends [`UserMessage::images`] and [`ToolOutput::images`] to the model.
    pub images: bool,
    /// The backend starts plain stdio MCP servers itself, from
    /// [`ConversationOptions::stdio_servers`].
    pub starts_stdio_servers: bool,
    /// How many turns can run at once. Others wait, and their time limit waits with them.
    pub max_concurrent_turns: Option<usize>,
    /// How much of a turn the backend can observe.
    pub visibility: Visibility,
    /// A turn ends once a call [awaits the client](TurnContext::awaits_client), and can be
    /// [resumed](TurnContext::is_resumed).
    #[doc(hidden)]
    pub client_tools: bool,
}

/// What a backend can miss of a turn. A check that needs it is then an error, never a pass.
///
/// The default is that of a backend which runs every tool through its [`TurnContext`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Visibility {
    /// The agent may call tools that the backend does not see.
    pub misses_tool_calls: bool,
    /// The agent may say more than [`TurnOutcome::messages`] holds.
    pub misses_commentary: bool,
}

impl Capabilities {
    /// Tools and structured output.
    pub fn tools_and_structured_output() -> Self {
        Self {
            tools: true,
            structured_output: true,
            ..Self::default()
        }
    }
}

/// How a conversation starts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ConversationOptions {
    /// Earlier messages, oldest first.
    pub history: Vec<Message>,
    /// The W3C `traceparent` that the backend's own spans belong under.
    pub trace_parent: Option<String>,
    /// The folder that is this conversation's own, if its test case has a workspace.
    pub workspace: Option<std::path::PathBuf>,
    /// The servers to start, for a backend with [`Capabilities::starts_stdio_servers`].
    pub stdio_servers: Vec<McpTool>,
    /// A JSON Schema for the replies, where the provider can hold the model to one. Unlike a
    /// `response_format`, it may be ignored. Judges are asked with it.
    pub preferred_format: Option<serde_json::Value>,
}

/// The result of a turn that got an answer. Its tool calls are in the [`TurnContext`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct TurnOutcome {
    /// The reply, which may be empty.
    pub text: String,
    /// The reply stopped at the token limit.
    pub truncated: bool,
    /// The tokens of this turn alone; `None` unless every model call reported them.
    pub usage: Option<Usage>,
    /// The price of this turn alone; `None` unless it is known for every model call.
    pub cost_usd: Option<f64>,
    /// What the turn added to the history, starting with the input.
    pub messages: Vec<Message>,
}

impl TurnOutcome {
    /// An outcome with this reply and nothing else known.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}
