//! Documents to text, chunks, indexes and the search tools of HoloDeck.
//!
//! This crate serves the other HoloDeck crates and has no stable API of its own.

#[doc(hidden)]
pub mod attach;
#[doc(hidden)]
pub mod convert;
mod corpus;
mod disk;
mod error;
mod fetch;
mod found;
mod probe;
mod rank;
mod settings;
mod store;
mod threads;
mod tool;

#[doc(hidden)]
pub use error::KnowledgeError;
#[doc(hidden)]
pub use found::{Found, found_nothing};
#[doc(hidden)]
pub use probe::probe;
#[doc(hidden)]
pub use settings::{IngestOptions, needs_embedder, unsupported, validate};
#[doc(hidden)]
pub use store::postgres_connection;
#[doc(hidden)]
pub use tool::SearchTool;
