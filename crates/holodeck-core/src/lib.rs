//! The parts of HoloDeck that every other crate builds on.
//!
//! - [`agent`] holds the typed form of `agent.yaml`, and [`Project`] loads one with its
//!   config layers, `.env` files and test cases.
//! - [`AgentBackend`] is what runs an agent. A provider that makes one model call at a time
//!   implements the smaller [`ChatModel`] and gets the rest from [`ToolLoop`].
//! - A [`Transcript`] says what happened in a conversation, and a [`Check`] gives its [`Verdict`] on one.
//! - [`BackendSelector`] maps `model.provider` to a [`BackendFactory`].
//! - With the `testing` feature, `testing` holds the conformance suite for backends.

pub mod agent;
#[cfg(feature = "testing")]
pub mod testing;

mod address;
mod backend;
mod checker;
mod checks;
mod diagnostic;
mod environment;
mod launch_path;
mod load;
mod notice;
mod python_regex;
mod redact;
mod secret;
mod suggest;
mod text_file;
mod transcript;

#[doc(hidden)]
pub mod api_items;
#[doc(hidden)]
mod atomic_file;
#[doc(hidden)]
pub mod csv_table;
#[doc(hidden)]
pub mod error_text;
#[doc(hidden)]
pub mod exact_json;
#[doc(hidden)]
pub mod http_body;
#[cfg(feature = "http-client")]
#[doc(hidden)]
pub mod http_client;
#[doc(hidden)]
pub mod http_failure;
#[doc(hidden)]
pub mod json_depth;
#[doc(hidden)]
mod json_schema;
#[doc(hidden)]
pub mod loose_json;
#[doc(hidden)]
pub mod matcher;
#[doc(hidden)]
pub mod mcp_error;
#[doc(hidden)]
pub mod models;
#[doc(hidden)]
pub mod notation;
#[doc(hidden)]
pub mod office;
#[cfg(feature = "process")]
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod python_text;
#[doc(hidden)]
pub mod tool_arguments;
#[doc(hidden)]
pub mod typography;

pub use async_trait::async_trait;
pub use indexmap::IndexMap;
pub use tokio_util::sync::CancellationToken;

pub use backend::*;
pub use checker::Checker;
pub use checks::{Check, Counterexamples, Decision, Score, Verdict};
pub use diagnostic::{Diagnostic, LoadError, Location};
pub use environment::Environment;
#[doc(hidden)]
pub use load::ConfigFile;
pub use load::{Overlay, Project, Prompt, agent_schema, from_yaml};
pub use notice::{Notice, Notices};
pub use redact::{Redactor, contains_unescaped};
pub use secret::Secret;
pub use transcript::{Change, Found, Observed, Probe, Reading, State, Transcript, Turn, World};
#[doc(hidden)]
pub use {
    address::is_loopback,
    atomic_file::{AtomicFile, real_path, remove_abandoned_drafts, replace_file},
    checks::{CheckCache, judge_text, quoted},
    environment::NotSet,
    json_schema::{Schema, SchemaError},
    load::{
        ALL_VARIANTS, AgentText, BASE_VARIANT, Cases, Document, Label, Labels, UnsetVariable,
        VARIANT_KEYS, Variables, foreign_data,
    },
    python_regex::compile_regex,
    redact::{
        Masking, RedactedStream, credentials_in, is_masked_variable, is_plain_setting,
        is_secret_name, map_texts,
    },
    suggest::{is_slip_for, nearest},
    text_file::{NotText, decode_text, read_text, utf8_reader},
    transcript::has_mask,
};

/// The largest model reply or MCP message that is read, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 32 * 1024 * 1024;
#[doc(hidden)]
pub const MAX_CASES: usize = 1_000_000;
