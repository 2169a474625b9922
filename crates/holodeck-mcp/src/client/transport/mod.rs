//! The ways to reach a server. Each delivers what it receives to an [`Inbox`].

mod http;
mod sse;
mod stdio;
mod web;
#[cfg(feature = "websocket")]
mod websocket;

use std::sync::Arc;

use async_trait::async_trait;

use super::endpoint::Address;
use super::inbox::Inbox;
use crate::RpcError;
use crate::wire::message::Message;

/// The code of a fault which proves that the server did not act on the request.
pub(super) const SESSION_EXPIRED: i64 = 404;

#[async_trait]
pub(super) trait Transport: Send + Sync {
    /// Sends a message. Where a request has a stream of its own, this also reads that stream
    /// up to the response.
    async fn send(&self, message: &Message) -> Result<(), RpcError>;

    /// Learns the revision that was agreed.
    fn agreed(&self, _version: &'static str) {}

    /// Why the version probe was turned away before the server could read it.
    fn unread_probe(&self) -> Option<RpcError> {
        None
    }

    /// Whether dropping [`Self::send`] is all it takes to cancel a request.
    fn cancels_by_closing(&self) -> bool {
        false
    }

    /// Ends the connection in good order, once its inbox has been closed.
    async fn close(&self) {
        self.abort();
    }

    /// Ends the connection at once.
    fn abort(&self);
}

pub(super) async fn open(inbox: &Arc<Inbox>) -> Result<Arc<dyn Transport>, RpcError> {
    Ok(match &inbox.upstream.endpoint.address {
        Address::Stdio(program) => Arc::new(stdio::Stdio::spawn(program, inbox)?),
        Address::Http(url) => Arc::new(http::Http::new(url, inbox)?),
        Address::Sse(url) => Arc::new(sse::Sse::connect(url, inbox).await?),
        #[cfg(feature = "websocket")]
        Address::WebSocket(url) => Arc::new(websocket::WebSocket::connect(url, inbox).await?),
        #[cfg(not(feature = "websocket"))]
        Address::WebSocket(_) => {
            let cause = holodeck_core::error_text::not_built("websocket");
            return Err(RpcError::fault(format!(
                "it is a WebSocket server, but {cause}"
            )));
        }
    })
}
