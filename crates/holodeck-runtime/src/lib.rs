//! A running agent: its backend, its tools and its conversations.
//!
//! [`InputPipeline`] checks what people send to an agent, and takes rules of your own. The
//! rest of this crate serves the other HoloDeck crates, and is not a stable API.

mod code;
mod credentials;
mod files;
mod helper;
mod history;
mod input;
mod kept_chat;
mod matching;
mod probe;
mod recording;
mod redacted_stream;
mod runtime;
mod saved_chat;
mod schema;
mod served;
mod session;
mod spans;
mod text;
mod tools;
mod validate;

pub use input::{InputPipeline, Refusal, Validator};
#[doc(hidden)]
pub use {
    code::{CodeError, Program, Python},
    credentials::Credentials,
    files::replace_file,
    helper::HelperModel,
    history::{History, calls_in},
    holodeck_knowledge::IngestOptions,
    kept_chat::KeptChat,
    matching::{ArgsMatcher, NamePattern, ToolPattern, bare_tool_name, compile_regex},
    probe::{find_program, prompt_model},
    recording::{RecordingMode, Recordings, Take, TakeError},
    redacted_stream::RedactedStream,
    runtime::{AgentRuntime, StartError, StartOptions},
    saved_chat::{SavedChat, SavedChatError},
    schema::Schema,
    session::{Session, TurnReport},
    spans::{McpSpans, SessionTrace},
    text::{Amount, cut, python_repr, python_str, sha256_hex},
    tools::{Catalog, MockSet},
    validate::{is_needed_to_run, unsupported, validate},
};
