//! Documents to text, chunks, indexes and the search tools of HoloDeck.

#[doc(hidden)]
pub mod attach;
#[doc(hidden)]
pub mod convert;
mod corpus;
mod error;
#[doc(hidden)]
pub mod fetch;
mod probe;
mod rank;
mod settings;
mod store;
mod tool;

#[doc(hidden)]
pub use error::KnowledgeError;
#[doc(hidden)]
pub use probe::probe;
#[doc(hidden)]
pub use settings::{IngestOptions, needs_embedder, unsupported, validate};
#[doc(hidden)]
pub use store::postgres_connection;
#[doc(hidden)]
pub use tool::{Found, SearchTool, found_nothing};
