//! Lets a server ask something of a client that takes no requests.
//!
//! The call is set aside, and the client gets an `input_required` result. When it repeats the
//! call with its answers, the same call goes on, so the server sees it only once.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::CancellationToken;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use super::host::Exchange;
use super::session::ANSWER_WAIT;
use crate::caller::{Identity, random_id};
use crate::wire::members_of;
use crate::wire::protocol::{META_PROGRESS, PROGRESS};
use crate::{Client, Context, Notification, Request, RpcError, Server};

const MAX_SUSPENDED: usize = 4096;

/// A call, and the task that will give up on it.
type Expiring = (Call, AbortOnDropHandle<()>);
type Asker = oneshot::Sender<Value>;
/// Whose call it is, and of what.
type Owner = (Identity, String, Option<String>);

pub(super) struct Suspended {
    /// Tells our `requestState` from a server's own, which passes through.
    prefix: String,
    calls: Arc<Mutex<HashMap<String, Expiring>>>,
}

struct Call {
    owner: Owner,
    task: AbortOnDropHandle<Result<Value, RpcError>>,
    relay: Arc<Relay>,
    questions: mpsc::UnboundedReceiver<(Request, Asker)>,
    open: HashMap<String, (Request, Asker)>,
    asked: u64,
    _cancel: DropGuard,
}

/// The way back, through whichever request of the client's is the current one.
struct Relay {
    current: Mutex<Option<Context>>,
    caller: Arc<crate::Caller>,
    questions: mpsc::UnboundedSender<(Request, Asker)>,
}

impl Default for Suspended {
    fn default() -> Self {
        Self {
            prefix: format!("holodeck-{}-", random_id().unwrap_or_default()),
            calls: Arc::default(),
        }
    }
}

pub(super) async fn run(exchange: &Exchange, request: Request) -> Result<Value, RpcError> {
    let Exchange { host, cx, .. } = exchange;
    let suspended = &host.suspended;
    let target = request.target().map(str::to_owned);
    let owner = (cx.caller.identity(), request.method.clone(), target);
    let state = request.params["requestState"].as_str();
    let mut call = match state.filter(|state| state.starts_with(&suspended.prefix)) {
        Some(state) => {
            let mut call = suspended.take(state, &owner)?;
            for (key, answer) in members_of(&request.params["inputResponses"]) {
                call.open
                    .remove(key)
                    .map(|(_, asker)| asker.send(answer.clone()));
            }
            *call.relay.current.lock() = Some(cx.clone());
            call
        }
        None => Call::start(owner, &host.server, request, cx),
    };
    call.open.retain(|_, (_, asker)| !asker.is_closed());
    if call.open.is_empty() {
        tokio::select! {
            biased;
            outcome = &mut call.task => return outcome.unwrap_or_else(|_| Err(RpcError::fault("the server failed"))),
            Some(question) = call.questions.recv() => call.add(question),
        }
    }
    while let Ok(question) = call.questions.try_recv() {
        call.add(question);
    }
    call.relay.current.lock().take();
    let mut questions = json!({});
    for (key, (question, _)) in &call.open {
        questions[key] = match &question.params {
            Value::Null => json!({"method": question.method}),
            params => json!({"method": question.method, "params": params}),
        };
    }
    Ok(
        json!({"resultType": "input_required", "inputRequests": questions, "requestState": suspended.keep(call)?}),
    )
}

impl Suspended {
    fn take(&self, state: &str, owner: &Owner) -> Result<Call, RpcError> {
        let mut calls = self.calls.lock();
        let is_theirs = matches!(calls.get(state), Some((call, _)) if call.owner == *owner);
        if is_theirs && let Some((call, _)) = calls.remove(state) {
            return Ok(call);
        }
        let problem = "`requestState` has expired, has been used, or is another request's";
        Err(RpcError::invalid_params(problem))
    }

    fn keep(&self, call: Call) -> Result<String, RpcError> {
        let state = format!("{}{}", self.prefix, random_id()?);
        let mut calls = self.calls.lock();
        if calls.len() >= MAX_SUSPENDED {
            return Err(RpcError::fault(
                "too many calls are waiting for their clients' answers",
            ));
        }
        let (all, key) = (Arc::downgrade(&self.calls), state.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(ANSWER_WAIT).await;
            all.upgrade().map(|all| all.lock().remove(&key));
        });
        calls.insert(state.clone(), (call, AbortOnDropHandle::new(expiry)));
        Ok(state)
    }
}

impl Call {
    fn start(owner: Owner, server: &crate::Next, request: Request, cx: &Context) -> Self {
        let (sender, questions) = mpsc::unbounded_channel();
        let relay = Arc::new(Relay {
            current: Mutex::new(Some(cx.clone())),
            caller: cx.caller.clone(),
            questions: sender,
        });
        let cancel = CancellationToken::new();
        let cx = cx.with(|cx| (cx.client, cx.cancel) = (relay.clone(), cancel.clone()));
        let server = server.clone();
        let task = tokio::spawn(async move { server.handle_request(request, &cx).await });
        Self {
            owner,
            task: AbortOnDropHandle::new(task),
            relay,
            questions,
            open: HashMap::new(),
            asked: 0,
            _cancel: cancel.drop_guard(),
        }
    }

    fn add(&mut self, question: (Request, Asker)) {
        self.asked += 1;
        self.open.insert(format!("input-{}", self.asked), question);
    }
}

#[async_trait]
impl Client for Relay {
    fn notify(&self, mut notification: Notification) {
        let Some(cx) = self.current.lock().clone() else {
            return;
        };
        if notification.method == PROGRESS {
            let Some(token) = cx.progress_token else {
                return;
            };
            notification.set_param(META_PROGRESS, Some(token));
        }
        cx.client.notify(notification);
    }

    async fn request(&self, request: Request) -> Result<Value, RpcError> {
        if self.caller.can_answer(&request.method) != Some(true) {
            return Err(RpcError::unsupported_by_client(&request.method));
        }
        let (asker, answer) = oneshot::channel();
        let _ = self.questions.send((request, asker));
        answer
            .await
            .map_err(|_| RpcError::fault("the client did not answer"))
    }
}
