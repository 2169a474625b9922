//! Search tools, from an agent file and its sources to what the model sees.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a failed step should fail its test"
)]

mod documents;
mod embedded;
mod hierarchy;
mod records;
mod servers;
mod settings;
mod stores;
mod support;
