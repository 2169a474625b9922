//! The queue of messages to one client. Adding to it never waits, so a slow client holds up
//! nobody, and it counts bytes, so such a client cannot fill the memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::wire::message::Message;

/// How far a client may fall behind before notifications to it are dropped.
const BACKLOG_BYTES: usize = 8 << 20;
/// What a queued message costs besides its text.
const OVERHEAD: usize = 128;

#[derive(Clone)]
pub(super) struct Outbox {
    queue: mpsc::UnboundedSender<Outgoing>,
    backlog: Backlog,
}

/// The bytes waiting for one client, over all its streams.
#[derive(Clone, Default)]
pub(super) struct Backlog(Arc<AtomicUsize>);

pub(super) struct Outgoing {
    pub(super) json: String,
    /// `Some` for the last message of a request: its error code, if any.
    pub(super) ending: Option<Option<i64>>,
    _weight: Weight,
    /// A request counts as open until its response has been taken.
    _slot: Option<OwnedSemaphorePermit>,
}

struct Weight(Backlog, usize);

impl Drop for Weight {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) > BACKLOG_BYTES
    }
}

impl Outbox {
    pub(super) fn new(backlog: &Backlog) -> (Self, mpsc::UnboundedReceiver<Outgoing>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let backlog = backlog.clone();
        (Self { queue, backlog }, queued)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.queue.is_closed()
    }

    /// Queues a message unless the client has gone or is too far behind, and says which.
    pub(super) fn offer(&self, message: &Message) -> bool {
        !self.backlog.is_full() && self.push(message.to_json(), None, None)
    }

    /// Queues a response. Their number is bounded by the slots for open requests.
    pub(super) fn respond(&self, response: &Message, slot: Option<OwnedSemaphorePermit>) {
        let code = match response {
            Message::Response(answer) => answer.outcome.as_ref().err().map(|error| error.code),
            _ => None,
        };
        self.push(response.to_json(), Some(code), slot);
    }

    pub(super) fn respond_to_batch(
        &self,
        responses: &[Message],
        slot: Option<OwnedSemaphorePermit>,
    ) {
        if !responses.is_empty() {
            let texts: Vec<_> = responses.iter().map(Message::to_json).collect();
            self.push(format!("[{}]", texts.join(",")), Some(None), slot);
        }
    }

    fn push(
        &self,
        json: String,
        ending: Option<Option<i64>>,
        slot: Option<OwnedSemaphorePermit>,
    ) -> bool {
        let bytes = json.len() + OVERHEAD;
        self.backlog.0.fetch_add(bytes, Ordering::Relaxed);
        let outgoing = Outgoing {
            json,
            ending,
            _weight: Weight(self.backlog.clone(), bytes),
            _slot: slot,
        };
        self.queue.send(outgoing).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Notification;

    #[test]
    fn notifications_stop_at_the_limit_and_resume_once_the_client_reads() {
        let (outbox, mut queued) = Outbox::new(&Backlog::default());
        let notice =
            Message::Notification(Notification::new("n", json!({"text": "x".repeat(1 << 20)})));
        assert_eq!((0..20).filter(|_| outbox.offer(&notice)).count(), 8);
        outbox.respond(&Message::response(json!(1), Ok(json!({}))), None);
        assert_eq!(std::iter::from_fn(|| queued.try_recv().ok()).count(), 9);
        assert!(outbox.offer(&notice));
    }
}
