//! A server that has been greeted, in whichever era of the protocol it belongs to.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Upstream;
use super::inbox::Call;
use super::peer::Peer;
use crate::wire::protocol::{
    self, DISCOVER, HANDSHAKE, INITIALIZE, INITIALIZED, LISTEN, MODERN, SUBSCRIBE,
    handshake_revision,
};
use crate::wire::{into_members, items_of};
use crate::{Caller, Context, Metadata, Notification, Request, RpcError};

/// How long silence after `server/discover` lasts before `initialize` is tried as well.
const PROBE_WAIT: Duration = Duration::from_secs(3);
const LISTEN_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    pub(super) peer: Arc<Peer>,
    pub(super) modern: bool,
    /// What the server said about itself, with no lists.
    pub(super) greeting: Metadata,
    /// Open `subscriptions/listen` requests: by resource, and under `None` for the lists.
    pub(super) streams: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
}

impl Connection {
    pub(super) async fn open(upstream: &Arc<Upstream>, caller: &Caller) -> Result<Self, RpcError> {
        let mut peer = Peer::open(upstream).await?;
        let mut greeted = greet(&peer, caller, upstream.may_be_modern()).await;
        // Some older servers exit on any request before `initialize`.
        let has_exited = peer.inbox.closed().is_some() && !peer.inbox.is_cut_off();
        if greeted.is_err() && upstream.may_be_modern() && has_exited {
            peer = Peer::open(upstream).await?;
            greeted = greet(&peer, caller, false).await;
        }
        let (modern, greeting) = greeted.map_err(|mut error| {
            if upstream.endpoint.is_process() && peer.inbox.closed().is_some() {
                error.message.push_str("\nCheck its `command`, `args` and `env`: of your own variables it gets only the likes of PATH and HOME");
            }
            error
        })?;
        upstream.remember_era(modern);
        let connection = Self {
            peer: Arc::new(peer),
            modern,
            greeting,
            streams: Mutex::default(),
        };

        let filter =
            protocol::filter_of(|change| connection.declares(change.capability, "listChanged"));
        if modern && !filter.is_empty() {
            connection.listen(None, filter.into()).await;
        }
        Ok(connection)
    }

    fn declares(&self, capability: &str, feature: &str) -> bool {
        let capability = self.greeting.capabilities.get(capability);
        capability.is_some_and(|capability| capability[feature] == true)
    }

    /// Keeps a `subscriptions/listen` open, and waits a moment for it to take effect.
    async fn listen(&self, key: Option<String>, filter: Value) {
        let mut request = Request::new(LISTEN, json!({"notifications": filter}));
        stamp(&mut request, &Caller::default());
        let acknowledged = self.peer.inbox.upstream.acknowledged.notified();
        let peer = self.peer.clone();
        let stream = tokio::spawn(async move {
            let upstream = &peer.inbox.upstream;
            loop {
                match peer.request(request.clone(), None, None).await {
                    Err(error) if !error.is_fault() => {
                        upstream.warn(format!("refused to announce its changes: {error}"));
                        return upstream.acknowledged.notify_waiters();
                    }
                    _ if peer.inbox.closed().is_some() => return,
                    _ => tokio::time::sleep(LISTEN_RETRY).await,
                }
            }
        });
        let stream = AbortOnDropHandle::new(stream);
        self.streams.lock().insert(key, stream);
        let _ = timeout(PROBE_WAIT, acknowledged).await;
    }

    /// Handles `resources/subscribe` or `resources/unsubscribe`.
    pub(super) async fn change_subscription(
        &self,
        request: Request,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let Some(uri) = request.params["uri"].as_str().map(str::to_owned) else {
            return Err(RpcError::invalid_params("`uri` must be a string"));
        };
        let upstream = &self.peer.inbox.upstream;
        if request.method == SUBSCRIBE {
            let result = self.subscribe(request, Some(cx)).await?;
            let mut subscribers = upstream.subscribers.lock();
            subscribers.entry(uri).or_default().insert(cx.caller.id);
            return Ok(result);
        }
        if upstream.unsubscribe(&uri, cx.caller.id) {
            if !self.modern {
                return self.forward(request, Some(cx)).await;
            }
            self.streams.lock().remove(&Some(uri));
        }
        Ok(json!({}))
    }

    pub(super) async fn restore_subscriptions(&self) {
        let upstream = &self.peer.inbox.upstream;
        let uris: Vec<String> = upstream.subscribers.lock().keys().cloned().collect();
        for uri in uris {
            let request = Request::new(SUBSCRIBE, json!({"uri": uri}));
            if let Err(error) = self.subscribe(request, None).await {
                upstream.warn(format!("lost a subscription when it restarted: {error}"));
            }
        }
    }

    async fn subscribe(&self, request: Request, cx: Option<&Context>) -> Result<Value, RpcError> {
        if !self.modern {
            return self.forward(request, cx).await;
        }
        if !self.declares("resources", "subscribe") {
            return Err(RpcError::method_not_found(SUBSCRIBE));
        }
        let key = request.params["uri"].as_str().map(str::to_owned);
        if !self.streams.lock().contains_key(&key) {
            let filter = json!({"resourceSubscriptions": [key]});
            self.listen(key, filter).await;
        }
        Ok(json!({}))
    }

    async fn forward(&self, request: Request, cx: Option<&Context>) -> Result<Value, RpcError> {
        let call = cx.map(|cx| Call::new(&request, cx, None));
        let limit = self.peer.inbox.upstream.endpoint.request_timeout;
        self.peer.request(request, call.as_ref(), limit).await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // The streams' tasks hold the peer until the runtime next runs, which may be never.
        self.peer.transport.abort();
    }
}

/// Adds what every request carries in the era without a handshake.
pub(super) fn stamp(request: &mut Request, caller: &Caller) {
    request.set_meta(protocol::META_VERSION, MODERN.into());
    request.set_meta(protocol::META_CAPABILITIES, caller.capabilities.clone());
    if caller.info.is_object() {
        request.set_meta(protocol::META_CLIENT, caller.info.clone());
    }
}

/// Whether the server is of the era without a handshake, and what it says about itself.
async fn greet(peer: &Peer, caller: &Caller, probe: bool) -> Result<(bool, Metadata), RpcError> {
    if !probe {
        return Ok((false, initialize(peer, caller).await?));
    }
    let mut discovery = pin!(discover(peer, caller));
    let early = timeout(PROBE_WAIT, &mut discovery).await.ok();
    if let Some(Some(modern)) = early {
        return Ok((true, modern?));
    }
    // Silence may also be a slow start, and a server that then refuses the handshake has
    // answered the probe first.
    match initialize(peer, caller).await {
        Ok(greeting) => Ok((false, greeting)),
        Err(error) if early.is_none() => {
            let late = timeout(PROBE_WAIT, discovery).await.ok().flatten();
            Ok((true, late.ok_or(error)??))
        }
        Err(error) => Err(error),
    }
}

/// `None` if the server needs a handshake.
async fn discover(peer: &Peer, caller: &Caller) -> Option<Result<Metadata, RpcError>> {
    let mut request = Request::new(DISCOVER, Value::Null);
    stamp(&mut request, caller);
    let versions = match peer.request(request, None, None).await {
        Ok(result) if items_of(&result["supportedVersions"]).contains(&MODERN.into()) => {
            peer.transport.agreed(MODERN);
            return Some(Ok(read_greeting(result)));
        }
        Ok(result) => result["supportedVersions"].clone(),
        Err(error) if error.code == RpcError::UNSUPPORTED_VERSION => {
            error.data?["supported"].take()
        }
        Err(_) => return None,
    };
    let is_foreign = |version| handshake_revision(version).is_none();
    let all_foreign = versions.as_array()?.iter().all(is_foreign);
    all_foreign.then(|| Err(unknown_revision(peer, &versions)))
}

async fn initialize(peer: &Peer, caller: &Caller) -> Result<Metadata, RpcError> {
    let ours = protocol::implementation();
    // One handshake may stand for many clients, or for requests that each say something else.
    // Then roots are left out: a server would keep one client's and apply them to all.
    let mut capabilities = json!({"sampling": {}, "elicitation": {"form": {}, "url": {}}});
    if !caller.shared && caller.handshake.is_some() {
        capabilities = caller.capabilities.clone();
    }
    let params = json!({
        "protocolVersion": caller.handshake.filter(|_| !caller.shared).unwrap_or(HANDSHAKE[0]),
        "capabilities": capabilities,
        "clientInfo": if caller.shared || !caller.info.is_object() { &ours } else { &caller.info },
    });
    let request = Request::new(INITIALIZE, params);
    let outcome = peer.request(request, None, None).await;
    let upstream = &peer.inbox.upstream;
    let result = match outcome {
        Err(error) if !error.is_fault() => {
            Err(upstream.fault(format!("refused the handshake: {error}")))
        }
        outcome => outcome,
    }?;
    let Some(version) = handshake_revision(&result["protocolVersion"]) else {
        return Err(unknown_revision(peer, &result["protocolVersion"]));
    };
    peer.transport.agreed(version);
    peer.notify(Notification::new(INITIALIZED, Value::Null))
        .await?;
    Ok(read_greeting(result))
}

fn unknown_revision(peer: &Peer, theirs: &Value) -> RpcError {
    let oldest = HANDSHAKE[HANDSHAKE.len() - 1];
    peer.inbox.upstream.fault(format!(
        "speaks MCP {theirs}, and HoloDeck speaks {oldest} to {MODERN}. Use another version of the server"
    ))
}

fn read_greeting(result: Value) -> Metadata {
    let object = |value: Option<Value>| value.map(into_members).unwrap_or_default();
    let mut extra = into_members(result);
    extra.retain(|key, _| !matches!(key.as_str(), "protocolVersion" | "supportedVersions"));
    extra.retain(|key, _| !matches!(key.as_str(), "resultType" | "ttlMs" | "cacheScope"));
    let in_meta = extra
        .get_mut("_meta")
        .and_then(|meta| meta.as_object_mut()?.shift_remove(protocol::META_SERVER));
    Metadata {
        info: object(extra.shift_remove("serverInfo").or(in_meta)),
        instructions: extra
            .shift_remove("instructions")
            .and_then(|text| text.as_str().map(str::to_owned)),
        capabilities: object(extra.shift_remove("capabilities")),
        extra,
        ..Metadata::default()
    }
}
