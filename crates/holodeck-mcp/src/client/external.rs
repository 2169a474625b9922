use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::call_queue::CallQueue;
use super::connection::{Connection, stamp};
use super::inbox::Call;
use super::lifecycle::Lifecycle;
use super::transport::SESSION_EXPIRED;
use super::{Endpoint, Upstream};
use crate::metadata::{List, name_of};
use crate::wire::Object;
use crate::wire::headers::HeaderParam;
use crate::wire::protocol::{self, META_LOG_LEVEL, SET_LOG_LEVEL, SUBSCRIBE, UNSUBSCRIBE};
use crate::{Context, Metadata, Notification, Request, RpcError, Server};

const MAX_PAGES: usize = 10_000;
const MAX_ITEMS: usize = 200_000;
/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 64;
/// The pause before repeating a call that came back with nothing to answer.
const EMPTY_ROUND_PAUSE: Duration = Duration::from_millis(250);

/// A server in another process or at a URL.
///
/// It starts with the first request and is restarted after a crash. It stops on
/// [`shutdown`](Server::shutdown), or less gently when it is dropped.
pub struct External {
    upstream: Arc<Upstream>,
    lifecycle: Lifecycle,
    call_queue: CallQueue,
}

impl External {
    /// The server at `endpoint`.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            upstream: Arc::new(Upstream::new(endpoint)),
            lifecycle: Lifecycle::default(),
            call_queue: CallQueue::default(),
        }
    }

    async fn describe(&self, cx: &Context) -> Result<Metadata, RpcError> {
        let connection = &self.lifecycle.connection(&self.upstream, &cx.caller).await?;
        let mut metadata = connection.greeting.clone();
        let fetches = cx.scope.lists.iter().filter_map(|&list| {
            let asked = cx.scope.asked.as_deref().filter(|asked| asked.method == list.method()).cloned();
            let declared = connection.greeting.capabilities.contains_key(list.capability());
            let request = asked.or_else(|| declared.then(|| Request::new(list.method(), json!({}))))?;
            Some(async move { (list, self.list(connection, list, request, cx).await) })
        });
        for (list, outcome) in join_all(fetches).await {
            if let Some(expiry) = outcome.as_ref().err().filter(|error| is_expiry(error)) {
                return Err(expiry.clone());
            }
            let listing = outcome.map(|(mut items, rest)| {
                if list == List::Tools && connection.modern && !self.upstream.endpoint.is_single_channel() {
                    self.learn_header_params(&mut items);
                }
                *metadata.items(list) = items;
                rest
            });
            metadata.listings.insert(list, listing);
        }
        Ok(metadata)
    }

    async fn forward(&self, mut request: Request, cx: &Context) -> Result<Value, RpcError> {
        let connection = self.lifecycle.connection(&self.upstream, &cx.caller).await?;
        match request.method.as_str() {
            SUBSCRIBE | UNSUBSCRIBE => return self.upstream.subscriptions.change(&connection, request, cx).await,
            SET_LOG_LEVEL | "ping" if connection.modern => return Ok(json!({})),
            // Each client's own level is applied on the way back to it.
            SET_LOG_LEVEL if cx.caller.shared => request.set_param("level", Some("debug".into())),
            _ => {}
        }
        if connection.modern && cx.caller.handshake.is_some() {
            self.send_with_input(&connection, request, cx).await
        } else {
            self.send(&connection, request, cx).await
        }
    }

    async fn send(&self, connection: &Connection, mut request: Request, cx: &Context) -> Result<Value, RpcError> {
        let mut turn = None;
        if connection.modern {
            stamp(&mut request, &cx.caller);
            // A handshake client that has chosen no level expects to be sent everything.
            let logs = cx.caller.handshake.is_some() && connection.greeting.capabilities.contains_key("logging");
            if let Some(level) = cx.caller.log_level.as_deref().or(logs.then_some("debug")) {
                request.set_meta(META_LOG_LEVEL, level.into());
            }
        } else if self.upstream.endpoint.is_single_channel() {
            let busy = |_| self.upstream.fault("is waiting for another client's answer, so this call was not sent");
            turn = self.call_queue.wait(&request, &cx.caller).await.map_err(busy)?;
        }
        let call = Call::new(&request, cx, turn.as_ref().and_then(|turn| turn.asks));
        let exchange = connection.peer.request(request, Some(&call), self.upstream.endpoint.request_timeout);
        let Some(mut turn) = turn else { return exchange.await };
        let outcome = tokio::select! {
            biased;
            never = turn.pass_on(&call) => never,
            outcome = exchange => outcome,
        };
        if outcome.as_ref().is_ok_and(|result| result["isError"] != true) {
            turn.learn(false);
        }
        outcome
    }

    /// Puts a server's `input_required` results to a client that expects requests instead.
    async fn send_with_input(
        &self,
        connection: &Connection,
        mut request: Request,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        for _ in 0..MAX_ROUNDS {
            let result = self.send(connection, request.clone(), cx).await?;
            if !protocol::needs_input(&result) {
                return Ok(result);
            }
            let answers = result["inputRequests"].as_object().into_iter().flatten().map(|(key, question)| async move {
                let method = question["method"].as_str().unwrap_or_default();
                let answer = cx.client.request(Request::new(method, question["params"].clone())).await;
                let refused = |error: RpcError| {
                    RpcError::new(
                        error.code,
                        format!("the server needs `{method}` from the client, which failed: {error}"),
                    )
                };
                answer.map(|answer| (key.clone(), answer)).map_err(refused)
            });
            let answers: Object = try_join_all(answers).await?.into_iter().collect();
            if answers.is_empty() {
                tokio::time::sleep(EMPTY_ROUND_PAUSE).await;
            }
            request.set_param("inputResponses", (!answers.is_empty()).then(|| answers.into()));
            request.set_param("requestState", result.get("requestState").cloned());
        }
        Err(self.upstream.fault(format!("still asks for input after {MAX_ROUNDS} rounds")))
    }

    /// Notes which arguments go into headers. A tool with marks that HTTP forbids is left out.
    fn learn_header_params(&self, tools: &mut Vec<Value>) {
        let mut known = HashMap::new();
        tools.retain(|tool| {
            let header_params = HeaderParam::all(&tool["inputSchema"]);
            let name = name_of(tool);
            if let Err(reason) = header_params {
                self.upstream.warn(format!("has a tool {name:?} whose `x-mcp-header` {reason}; the tool is left out"));
            }
            header_params.map(|header_params| known.insert(name.to_owned(), header_params)).is_ok()
        });
        *self.upstream.header_params.lock() = Arc::new(known);
    }

    /// Runs `attempt`, and once more only if the server turned it away without acting on it.
    async fn retry_if_unread<T, F>(&self, cx: &Context, attempt: impl Fn() -> F) -> Result<T, RpcError>
    where
        F: Future<Output = Result<T, RpcError>>,
    {
        // Taken first, since another refused call may learn the headers while this one is out.
        let known = self.upstream.header_params.lock().clone();
        match attempt().await {
            Err(error) if is_expiry(&error) => {
                self.upstream.warn("had forgotten its session; the refused request is sent again in a new one")
            }
            Err(error) if error.code == RpcError::HEADER_MISMATCH => {
                self.describe(&cx.with_lists(List::Tools.alone())).await?;
                if *self.upstream.header_params.lock() == known {
                    return Err(error);
                }
                self.upstream.warn("wants arguments repeated in headers; the refused request is sent again with them");
            }
            outcome => return outcome,
        }
        attempt().await
    }

    /// Every page of a list, and the other members of its result.
    async fn list(
        &self,
        connection: &Connection,
        list: List,
        mut request: Request,
        cx: &Context,
    ) -> Result<(Vec<Value>, Object), RpcError> {
        let (method, key) = (list.method(), list.key());
        let (mut items, mut rest, mut seen) = (Vec::new(), Object::new(), HashSet::new());
        while seen.len() < MAX_PAGES && items.len() <= MAX_ITEMS {
            let mut page = match self.send(connection, request.clone(), cx).await? {
                Value::Object(page) => page,
                _ => Object::new(),
            };
            match page.shift_remove(key) {
                Some(Value::Array(more)) => items.extend(more),
                // Go writes an empty list as null.
                Some(Value::Null) => {}
                _ => return Err(self.upstream.fault(format!("answered `{method}` without a `{key}` list"))),
            }
            let cursor = page.shift_remove("nextCursor").filter(|cursor| !cursor.is_null());
            rest.extend(page);
            let Some(cursor) = cursor else { return Ok((items, rest)) };
            if !seen.insert(cursor.to_string()) {
                let cursor = self.upstream.excerpt(cursor.to_string().as_bytes());
                return Err(self.upstream.fault(format!("repeats the cursor {cursor} in `{method}`, so the list would never end. This is a fault of the server")));
            }
            request.set_param("cursor", Some(cursor));
        }
        Err(self.upstream.fault(format!("has more than {MAX_PAGES} pages or {MAX_ITEMS} items in `{method}`")))
    }
}

#[async_trait]
impl Server for External {
    async fn get_metadata(&self, cx: &Context) -> Result<Metadata, RpcError> {
        self.retry_if_unread(cx, || self.describe(cx)).await
    }

    async fn handle_request(&self, request: Request, cx: &Context) -> Result<Value, RpcError> {
        if self.upstream.endpoint.is_single_channel() {
            return self.forward(request, cx).await;
        }
        self.retry_if_unread(cx, || self.forward(request.clone(), cx)).await
    }

    async fn handle_notification(&self, notification: Notification, _: &Context) {
        if let Some(connection) = self.lifecycle.current() {
            let _ = connection.peer.notify(notification).await;
        }
    }

    fn attach(&self, clients: Context) {
        self.upstream.listeners.lock().push(clients);
    }

    async fn shutdown(&self) {
        self.lifecycle.stop().await;
    }
}

fn is_expiry(error: &RpcError) -> bool {
    error.is_fault() && error.code == SESSION_EXPIRED
}

impl fmt::Debug for External {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("External").field(&self.upstream.endpoint).finish()
    }
}
