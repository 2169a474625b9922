//! One client's state, and the way back to a client that has made the handshake.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use holodeck_core::CancellationToken;
use parking_lot::Mutex;
use scopeguard::defer;
use serde_json::{Value, json};
use tokio::sync::{SetOnce, oneshot};

use super::broadcast::Membership;
use super::outbox::{Backlog, Outbox};
use crate::wire::message::{Message, Response};
use crate::wire::protocol::{self, CANCELLED, LOG_MESSAGE, RESOURCE_UPDATED};
use crate::{Caller, Client, Notification, Request, RpcError};

/// How long a client, which may be waiting for a person, has to answer a question.
pub(super) const ANSWER_WAIT: Duration = Duration::from_secs(600);

pub(super) struct Session {
    pub(super) caller: Mutex<Arc<Caller>>,
    /// Fires when the client has gone, and cancels its requests.
    pub(super) ended: CancellationToken,
    /// Fires when nothing more can come from the client.
    pub(super) silent: CancellationToken,
    /// Set once the client is ready to be told and asked things.
    pub(super) ready: SetOnce<()>,
    pub(super) backlog: Backlog,
    /// The stream for what belongs to no request.
    pub(super) standalone: Mutex<Option<Outbox>>,
    pub(super) subscriptions: Mutex<HashSet<String>>,
    pub(super) membership: Mutex<Option<Membership>>,
    /// The open requests, by their ids as JSON.
    pub(super) running: Mutex<HashMap<String, CancellationToken>>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Result<Value, RpcError>>>>,
    next_question: AtomicU64,
}

impl Session {
    pub(super) fn new(caller: Caller) -> Arc<Self> {
        let ended = CancellationToken::new();
        Arc::new(Self {
            caller: Mutex::new(Arc::new(caller)),
            silent: ended.child_token(),
            ended,
            ready: SetOnce::new(),
            backlog: Backlog::default(),
            standalone: Mutex::default(),
            subscriptions: Mutex::default(),
            membership: Mutex::default(),
            running: Mutex::default(),
            questions: Mutex::default(),
            next_question: AtomicU64::new(1),
        })
    }

    pub(super) fn caller(&self) -> Arc<Caller> {
        self.caller.lock().clone()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Caller)) {
        change(Arc::make_mut(&mut self.caller.lock()));
    }

    pub(super) fn take_answer(&self, response: Response) {
        if let Some(asker) = response.id.as_u64().and_then(|id| self.questions.lock().remove(&id)) {
            let _ = asker.send(response.outcome);
        }
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
        self.membership.lock().take();
        self.standalone.lock().take();
    }
}

pub(super) struct SessionClient {
    pub(super) session: Arc<Session>,
    /// The stream of the request, if this is for one.
    pub(super) outbox: Option<Outbox>,
}

impl SessionClient {
    fn send(&self, message: &Message) -> bool {
        let outbox = self.outbox.clone().filter(Outbox::is_open).or_else(|| self.session.standalone.lock().clone());
        outbox.is_some_and(|outbox| outbox.offer(message))
    }

    fn wants(&self, notification: &Notification) -> bool {
        let session = &self.session;
        let caller = session.caller();
        match notification.method.as_str() {
            LOG_MESSAGE => protocol::is_logged(notification, caller.log_level.as_deref().unwrap_or("debug")),
            RESOURCE_UPDATED if caller.shared => {
                session.subscriptions.lock().iter().any(|uri| protocol::concerns(notification, uri))
            }
            _ => self.outbox.is_some() || session.ready.initialized(),
        }
    }
}

#[async_trait]
impl Client for SessionClient {
    fn notify(&self, notification: Notification) {
        if self.wants(&notification) {
            self.send(&Message::Notification(notification));
        }
    }

    async fn request(&self, request: Request) -> Result<Value, RpcError> {
        let session = &self.session;
        let caller = session.caller();
        // A shared server was told of capabilities that this client may not have.
        if caller.shared && caller.can_answer(&request.method) == Some(false) {
            return Err(RpcError::unsupported_by_client(&request.method));
        }
        let ask = async {
            session.ready.wait().await;
            let id = session.next_question.fetch_add(1, Ordering::Relaxed);
            let (asker, answer) = oneshot::channel();
            session.questions.lock().insert(id, asker);
            defer! {
                if session.questions.lock().remove(&id).is_some() {
                    self.send(&Message::Notification(Notification::new(CANCELLED, json!({"requestId": id}))));
                }
            }
            if !self.send(&Message::Request(id.into(), request)) {
                return None;
            }
            answer.await.ok()
        };
        let answer = tokio::time::timeout(ANSWER_WAIT, session.silent.run_until_cancelled(ask)).await;
        answer.ok().flatten().flatten().unwrap_or_else(|| Err(RpcError::fault("the client did not answer")))
    }
}
