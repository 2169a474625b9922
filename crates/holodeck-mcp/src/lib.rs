//! MCP for HoloDeck: a client for every transport, over messages that keep what they do not know.

#![allow(dead_code, reason = "the serving side, which shares the message layer, comes next")]

mod caller;
mod client;
mod context;
mod error;
mod metadata;
mod process;
mod server;
mod sync;
mod toolbox;
mod wire;

pub use caller::Caller;
pub use client::{Endpoint, External};
pub use context::{Client, Context};
pub use error::McpError;
pub use metadata::Metadata;
pub use server::{Next, Server};
#[doc(hidden)]
pub use toolbox::{McpToolbox, validate_tool};
pub use wire::{Notification, Request, RpcError};
