//! The parts of HoloDeck that every other crate builds on.
//!
//! - [`agent`] holds the typed form of `agent.yaml`, and [`Project`] loads one with its
//!   config layers, `.env` files and test cases.
//! - [`AgentBackend`] is what runs an agent. A provider that makes one model call at a time
//!   implements the smaller [`ChatModel`] and gets the rest from [`ToolLoop`].
//! - A [`Transcript`] says what happened in a conversation, and a [`Check`] gives its [`Verdict`] on one.
//! - [`BackendSelector`] maps `model.provider` to a [`BackendFactory`].
//! - With the `testing` feature, `testing` holds the conformance suite for backends.

mod address;
pub mod agent;
mod atomic_file;
mod backend;
mod checker;
mod checks;
#[doc(hidden)]
pub mod csv_table;
mod diagnostic;
mod environment;
#[doc(hidden)]
pub mod error_text;
#[doc(hidden)]
pub mod exact_json;
mod json_schema;
#[doc(hidden)]
pub mod launch_path;
mod load;
#[doc(hidden)]
pub mod mcp_error;
mod notice;
#[cfg(feature = "process")]
#[doc(hidden)]
pub mod process;
mod python_regex;
#[doc(hidden)]
pub mod python_text;
mod redact;
mod secret;
mod suggest;
#[cfg(feature = "testing")]
pub mod testing;
mod text_file;
#[doc(hidden)]
pub mod tool_arguments;
mod transcript;

pub use async_trait::async_trait;
pub use indexmap::IndexMap;
pub use tokio_util::sync::CancellationToken;

#[doc(hidden)]
pub use address::is_loopback;
#[doc(hidden)]
pub use atomic_file::{AtomicFile, replace_file};
pub use backend::{
    AgentBackend, AssistantMessage, BackendConfig, BackendError, BackendFactory, BackendSelector, CallStatus,
    Capabilities, ChatModel, Conversation, ConversationOptions, Declaration, Embedder, EmbedderConfig, ErrorKind,
    Event, FinishReason, Image, Message, ModelCall, ModelReply, ModelRequest, Responder, RetryPolicy, ToolCall,
    ToolHost, ToolLoop, ToolMessage, ToolOrigin, ToolOutput, ToolRecord, ToolSpec, TurnContext, TurnOutcome, Usage,
    UserMessage, Visibility,
};
#[doc(hidden)]
pub use backend::{Pace, PaceSlot};
pub use checker::Checker;
pub use checks::{Check, Counterexamples, Decision, Score, Verdict};
#[doc(hidden)]
pub use checks::{CheckCache, judge_text, quoted};
pub use diagnostic::{Diagnostic, LoadError, Location};
pub use environment::Environment;
#[doc(hidden)]
pub use load::{Document, UnsetVariable, Variables};
pub use load::{Project, Prompt, agent_schema, from_yaml};
pub use notice::{Notice, Notices};
#[doc(hidden)]
pub use redact::{Masking, RedactedStream, credentials_in, is_masked_variable, is_secret_name, map_texts};
pub use redact::{Redactor, contains_unescaped};
pub use secret::Secret;
#[doc(hidden)]
pub use suggest::{is_slip_for, nearest};
#[doc(hidden)]
pub use text_file::{NotText, decode_text, read_text, utf8_reader};
#[doc(hidden)]
pub use transcript::has_mask;
pub use transcript::{Observed, Transcript, Turn};
#[doc(hidden)]
pub use {json_schema::Schema, python_regex::compile_regex};

/// The largest model reply or MCP message that is read, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 32 * 1024 * 1024;
/// The most cases in a suite.
#[doc(hidden)]
pub const MAX_CASES: usize = 1_000_000;
