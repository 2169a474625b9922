//! A running agent: its backend, its tools and its conversations.
//!
//! This crate serves the other HoloDeck crates and has no stable API of its own.

mod matching;
mod runtime;
mod schema;
mod session;
mod text;
mod tools;
mod validate;

#[doc(hidden)]
pub use {
    matching::{ArgsMatcher, NamePattern, ToolPattern, compile_regex},
    runtime::{AgentRuntime, StartError},
    schema::Schema,
    session::{Session, TurnReport},
    text::{Amount, cut, python_repr, python_str, sha256_hex},
    tools::{Catalog, MockSet},
    validate::{is_needed_to_run, unbuilt, validate},
};
