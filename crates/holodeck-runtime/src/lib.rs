//! A running agent: its backend, its tools and its conversations.
//!
//! [`InputPipeline`] checks what people send to an agent, and takes rules of your own. The
//! rest of this crate serves the other HoloDeck crates, and is not a stable API.

#![allow(missing_docs, reason = "only `input` is stable API")]

mod code;
mod digest;
mod error;
mod helper;
mod history;
#[doc(hidden)]
pub mod identity;
#[warn(missing_docs)]
mod input;
mod kept_chat;
mod layer;
mod offline;
mod recording;
mod runtime;
mod saved_chat;
mod spans;
mod stored_image;
mod text;
mod time_limit;
mod tools;
mod validate;
mod workspace;

pub use input::{InputPipeline, Refusal, Validator};
#[doc(hidden)]
pub use {
    code::{CodeError, Program, Python},
    digest::{digest_of, sha256_hex},
    error::{StartError, without_content},
    helper::HelperModel,
    history::History,
    holodeck_knowledge::IngestOptions,
    holodeck_mcp::mocking::{
        ActiveMocks, MockState, NamePattern, Rules, ToolPattern, bare_tool_name,
    },
    kept_chat::{ChatFormatError, KeptChat},
    layer::{Direct, Layer, Look, Question},
    recording::{
        CaseRecording, Ending, MIN_SHARED_BYTES, RecordingError, RecordingMode, Recordings, Stale,
    },
    runtime::{AgentRuntime, Session, StartOptions, ToolSource},
    saved_chat::{SavedChat, SavedChatError},
    spans::{McpSpans, SessionTrace, traced},
    text::{cut, millis, python_repr, python_str},
    tools::{
        Ban, CaseTools, Catalog, Isolation, KnownTool, Mocks, Writer, compile_mocks, may_mean,
        prompt_model,
    },
    validate::{check_capabilities, is_needed_to_run, unsupported, validate, validate_embedder},
    workspace::{CopyError, Workspace},
};
