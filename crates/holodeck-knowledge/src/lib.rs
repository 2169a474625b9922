//! Documents to text, chunks, indexes and the search tools of HoloDeck.
//!
//! This crate serves the other HoloDeck crates and has no stable API of its own.

#![allow(missing_docs)]

#[doc(hidden)]
pub mod attach;
#[doc(hidden)]
pub mod convert;
mod corpus;
mod disk;
mod error;
mod fetch;
mod found;
mod rank;
mod settings;
mod store;
mod tool;

#[cfg(feature = "postgres")]
#[doc(hidden)]
pub use store::{postgres_cause, postgres_connection};
#[doc(hidden)]
pub use {
    corpus::{files_in, is_read_in_a_folder},
    error::KnowledgeError,
    found::{Found, found_nothing},
    settings::{IngestOptions, needs_embedder, unsupported, validate},
    tool::{SearchTool, probe},
};
