//! Serves an agent over REST, AG-UI, Chat Completions and MCP. Each protocol translates for
//! one service, which runs the turns and keeps the conversations.
//!
//! This crate serves the `holodeck` command, and is not a stable API.

mod http;
mod indexes;
mod problem;
mod protocols;
mod server;
mod service;
mod settings;
mod store;
mod tokens;
mod upload;

#[doc(hidden)]
pub use {
    server::Server,
    settings::{Limits, Protocol, ServeError, Settings},
};

const MIB: usize = 1024 * 1024;

/// An id that sorts by time and cannot be guessed.
fn new_id() -> String {
    ulid::Ulid::generate().to_string()
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// `name` as one step of a path.
fn path_segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}
