//! Requests and responses over one open transport.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use scopeguard::defer;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::Upstream;
use super::inbox::{Call, Inbox};
use super::transport::{self, Transport};
use crate::wire::message::Message;
use crate::wire::protocol::{DISCOVER, INITIALIZE, META_PROGRESS};
use crate::{Notification, Request, RpcError};

pub(super) struct Peer {
    pub(super) inbox: Arc<Inbox>,
    pub(super) transport: Arc<dyn Transport>,
    next_id: AtomicU64,
    _poster: AbortOnDropHandle<()>,
}

impl Peer {
    pub(super) async fn open(upstream: &Arc<Upstream>) -> Result<Self, RpcError> {
        let (inbox, mut queue) = Inbox::new(upstream.clone());
        let transport = transport::open(&inbox).await?;
        let sender = transport.clone();
        let poster = tokio::spawn(async move {
            // Nobody waits for these, and a broken transport shows in the next request.
            let send = |message| {
                let sender = &sender;
                async move { drop(sender.send(&message).await) }
            };
            let messages = futures::stream::poll_fn(|task| queue.poll_recv(task));
            messages.for_each_concurrent(64, send).await;
        });
        Ok(Self {
            inbox,
            transport,
            next_id: AtomicU64::new(1),
            _poster: AbortOnDropHandle::new(poster),
        })
    }

    /// Sends `request` once and waits for its response. Dropping the future cancels it.
    pub(super) async fn request(
        &self,
        mut request: Request,
        call: Option<&Arc<Call>>,
        limit: Option<Duration>,
    ) -> Result<Value, RpcError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        // Two clients may choose the same token.
        if request.meta(META_PROGRESS).is_some() {
            request.set_meta(META_PROGRESS, id.into());
        }
        let opening = matches!(request.method.as_str(), INITIALIZE | DISCOVER);
        let cancel = !opening && !self.transport.cancels_by_closing();
        let mut reply = self.inbox.expect(id, call.cloned())?;
        defer!(self.inbox.abandon(id, cancel));

        let message = Message::Request(id.into(), request);
        let exchange = async {
            // A request with a stream of its own must also end when the connection is closed.
            let sent = tokio::select! {
                biased;
                sent = self.transport.send(&message) => sent,
                response = &mut reply => return response.map_err(|_| self.stopped()),
            };
            drop(message);
            match sent {
                Ok(()) => (&mut reply).await.map_err(|_| self.stopped()),
                Err(error) => reply.try_recv().map_err(|_| error),
            }
        };
        let cancelled = OptionFuture::from(call.map(|call| call.cx.cancel.cancelled()));
        let late = OptionFuture::from(limit.map(|limit| self.give_up(call, limit)));
        let response = tokio::select! {
            biased;
            response = exchange => response?,
            Some(()) = cancelled => return Err(RpcError::fault("the call was cancelled")),
            Some(error) = late => return Err(error),
        };
        if let Some(call) = call.filter(|_| !response.extra.is_empty()) {
            *call.cx.response_extra.lock() = response.extra;
        }
        response.outcome
    }

    async fn give_up(&self, call: Option<&Arc<Call>>, limit: Duration) -> RpcError {
        let waits_for_client = || call.is_some_and(|call| call.open.load(Ordering::Relaxed) > 0);
        loop {
            // Time that the server spends waiting for the client is not held against it.
            let waited = waits_for_client();
            tokio::time::sleep(limit).await;
            if !waited && !waits_for_client() {
                let seconds = limit.as_secs_f64();
                return self.inbox.upstream.fault(format!(
                    "did not answer within {seconds} s. If it needs longer, raise `request_timeout`"
                ));
            }
        }
    }

    fn stopped(&self) -> RpcError {
        self.inbox.upstream.fault("was stopped")
    }

    pub(super) async fn close(&self) {
        self.inbox.close(self.stopped());
        self.transport.close().await;
    }

    pub(super) async fn notify(&self, notification: Notification) -> Result<(), RpcError> {
        self.transport
            .send(&Message::Notification(notification))
            .await
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.inbox.close(self.stopped());
        self.transport.abort();
    }
}
