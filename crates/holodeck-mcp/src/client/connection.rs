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
use super::endpoint::Address;
use super::peer::Peer;
use crate::wire::Object;
use crate::wire::protocol::{self, DISCOVER, HANDSHAKE, INITIALIZE, INITIALIZED, LIST_CHANGES, LISTEN, MODERN};
use crate::{Caller, Metadata, Notification, Request, RpcError};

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
        if greeted.is_err() && upstream.may_be_modern() && peer.inbox.closed().is_some() && !peer.inbox.is_cut_off() {
            peer = Peer::open(upstream).await?;
            greeted = greet(&peer, caller, false).await;
        }
        let (modern, greeting) = greeted.map_err(|mut error| {
            if matches!(upstream.endpoint.address, Address::Stdio(_)) && peer.inbox.closed().is_some() {
                error.message.push_str("\nCheck its `command`, `args` and `env`: of your own variables it gets only the likes of PATH and HOME");
            }
            error
        })?;
        upstream.remember_era(modern);
        let connection = Self { peer: Arc::new(peer), modern, greeting, streams: Mutex::default() };

        let announced = |change: &&protocol::ListChange| connection.declares(change.capability, "listChanged");
        let filter: Object =
            LIST_CHANGES.iter().filter(announced).map(|change| (change.filter.to_owned(), true.into())).collect();
        if modern && !filter.is_empty() {
            connection.listen(None, filter.into()).await;
        }
        Ok(connection)
    }

    pub(super) fn declares(&self, capability: &str, feature: &str) -> bool {
        self.greeting.capabilities.get(capability).is_some_and(|capability| capability[feature] == true)
    }

    /// Keeps a `subscriptions/listen` open, and waits a moment for it to take effect.
    pub(super) async fn listen(&self, key: Option<String>, filter: Value) {
        let mut request = Request::new(LISTEN, json!({"notifications": filter}));
        stamp(&mut request, &Caller::local());
        let acknowledged = self.peer.inbox.upstream.acknowledged.notified();
        let peer = self.peer.clone();
        let stream = tokio::spawn(async move {
            loop {
                match peer.request(request.clone(), None, None).await {
                    Err(error) if !error.is_fault() => {
                        peer.inbox.upstream.warn(format!("refused to announce its changes: {error}"));
                        return peer.inbox.upstream.acknowledged.notify_waiters();
                    }
                    _ if peer.inbox.closed().is_some() => return,
                    _ => tokio::time::sleep(LISTEN_RETRY).await,
                }
            }
        });
        self.streams.lock().insert(key, AbortOnDropHandle::new(stream));
        let _ = timeout(PROBE_WAIT, acknowledged).await;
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
    let (versions, result) = match peer.request(request, None, None).await {
        Ok(result) => (result["supportedVersions"].as_array()?.clone(), Some(result)),
        Err(error) if error.code == RpcError::UNSUPPORTED_VERSION => {
            (error.data?["supported"].as_array()?.clone(), None)
        }
        Err(_) => return None,
    };
    if let Some(result) = result.filter(|_| versions.iter().any(|version| version == MODERN)) {
        peer.transport.agreed(MODERN);
        return Some(Ok(read_greeting(result)));
    }
    let has_handshake = versions.iter().any(|version| HANDSHAKE.iter().any(|known| version == known));
    (!has_handshake).then(|| Err(unknown_revision(peer, &versions.into())))
}

async fn initialize(peer: &Peer, caller: &Caller) -> Result<Metadata, RpcError> {
    let ours = protocol::implementation("holodeck");
    // One handshake may stand for many clients, or for requests that each say something else.
    // Then roots are left out: a server would keep one
    // client's and apply them to all.
    let mut capabilities = json!({"sampling": {}, "elicitation": {"form": {}, "url": {}}});
    if !caller.shared && caller.handshake.is_some() {
        capabilities = caller.capabilities.clone();
    }
    let params = json!({
        "protocolVersion": caller.handshake.filter(|_| !caller.shared).unwrap_or(HANDSHAKE[0]),
        "capabilities": capabilities,
        "clientInfo": if caller.shared || !caller.info.is_object() { &ours } else { &caller.info },
    });
    let result = peer.request(Request::new(INITIALIZE, params), None, None).await.map_err(|error| {
        if error.is_fault() { error } else { peer.inbox.upstream.fault(format!("refused the handshake: {error}")) }
    })?;
    let Some(version) = HANDSHAKE.into_iter().find(|known| result["protocolVersion"] == *known) else {
        return Err(unknown_revision(peer, &result["protocolVersion"]));
    };
    peer.transport.agreed(version);
    peer.notify(Notification::new(INITIALIZED, Value::Null)).await?;
    Ok(read_greeting(result))
}

fn unknown_revision(peer: &Peer, theirs: &Value) -> RpcError {
    let oldest = HANDSHAKE[HANDSHAKE.len() - 1];
    peer.inbox.upstream.fault(format!(
        "speaks MCP {theirs}, and HoloDeck speaks {oldest} to {MODERN}. Use another version of the server"
    ))
}

fn read_greeting(result: Value) -> Metadata {
    let object = |value: Option<Value>| match value {
        Some(Value::Object(members)) => members,
        _ => Object::new(),
    };
    let mut extra = object(Some(result));
    for key in ["protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"] {
        extra.shift_remove(key);
    }
    let in_meta = extra.get_mut("_meta").and_then(|meta| meta.as_object_mut()?.shift_remove(protocol::META_SERVER));
    Metadata {
        info: object(extra.shift_remove("serverInfo").or(in_meta)),
        instructions: extra.shift_remove("instructions").and_then(|text| text.as_str().map(str::to_owned)),
        capabilities: object(extra.shift_remove("capabilities")),
        extra,
        ..Metadata::default()
    }
}
