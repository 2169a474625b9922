//! JSON-RPC messages as JSON values, so that nothing unknown is lost.

pub(crate) mod headers;
pub(crate) mod lines;
pub(crate) mod long_integers;
#[allow(clippy::large_enum_variant, clippy::result_large_err, reason = "a message is larger than its error")]
pub(crate) mod message;
pub(crate) mod protocol;
mod request;
mod rpc_error;
pub(crate) mod skim;

pub use request::{Notification, Request};
pub use rpc_error::RpcError;

pub(crate) type Object = serde_json::Map<String, serde_json::Value>;
