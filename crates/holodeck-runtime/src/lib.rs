//! A running agent: its backend, its tools and its conversations.
//!
//! [`InputPipeline`] checks what people send to an agent, and takes rules of your own. The
//! rest of this crate serves the other HoloDeck crates, and is not a stable API.

mod code;
mod digest;
mod error;
mod helper;
mod history;
#[doc(hidden)]
pub mod identity;
mod input;
mod kept_chat;
mod recording;
mod runtime;
mod saved_chat;
mod spans;
mod text;
mod tools;
mod turn;
mod validate;

pub use input::{InputPipeline, Refusal, Validator};
#[doc(hidden)]
pub use {
    code::{CodeError, Program, Python},
    digest::digest_of,
    error::{StartError, without_content},
    helper::HelperModel,
    history::{History, arguments_in, calls_in},
    holodeck_knowledge::IngestOptions,
    holodeck_mcp::mocking::{ArgsMatcher, NamePattern, ToolPattern, bare_tool_name},
    kept_chat::{ChatFormatError, KeptChat},
    recording::{RecordingMode, Recordings, Take, TakeError},
    runtime::{AgentRuntime, Session, StartOptions},
    saved_chat::{SavedChat, SavedChatError},
    spans::{McpSpans, SessionTrace},
    text::{Amount, cut, python_repr, python_str, sha256_hex},
    tools::{Catalog, KnownTool, MockSet, prompt_model},
    turn::{TurnReport, millis},
    validate::{check_capabilities, is_needed_to_run, unsupported, validate, validate_embedder},
};
