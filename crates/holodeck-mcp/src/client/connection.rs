//! A server that has been greeted, in whichever era of the protocol it belongs to.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Upstream;
use super::peer::Peer;
use crate::wire::protocol::{
    self, DISCOVER, HANDSHAKE, INITIALIZE, INITIALIZED, MODERN, TASKS_EXTENSION, handshake_revision,
};
use crate::wire::{into_members, items_of};
use crate::{Caller, Context, Metadata, Notification, Request, RpcError};

/// How long silence after `server/discover` lasts before `initialize` is tried as well.
const PROBE_WAIT: Duration = Duration::from_secs(3);
/// For this long after it was given, a greeting is not asked for again.
const JUST_GREETED: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    pub(super) peer: Arc<Peer>,
    pub(super) modern: bool,
    /// What the server said about itself, with no lists.
    pub(super) greeting: Metadata,
    opened: Instant,
    /// Open `subscriptions/listen` requests: by resource, and under `None` for the lists.
    pub(super) streams: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
}

impl Connection {
    pub(super) async fn open(upstream: &Arc<Upstream>, caller: &Caller) -> Result<Self, RpcError> {
        let mut peer = Peer::open(upstream).await?;
        // A server of both eras must serve its only client in the era that the client chose.
        let probes = upstream.may_be_modern() && (caller.shared || !caller.is_relayed);
        let mut greeted = greet(&peer, caller, probes).await;
        // Some servers exit on a first request of the other era.
        let has_exited = peer.inbox.closed().is_some() && !peer.inbox.is_cut_off();
        if greeted.is_err() && upstream.may_be_modern() {
            if has_exited {
                peer = Peer::open(upstream).await?;
            }
            if probes && has_exited {
                greeted = greet(&peer, caller, false).await;
            } else if !probes {
                // One that has just refused the handshake is up. Only on HTTP is an answer certain.
                let wait = if has_exited || !upstream.endpoint.is_single_channel() {
                    Duration::MAX
                } else {
                    PROBE_WAIT
                };
                if let Ok(Some(modern)) = timeout(wait, discover(&peer, caller)).await {
                    greeted = modern.map(|greeting| (true, greeting));
                } else if let Some(cause) = peer.transport.unread_probe() {
                    greeted = Err(cause);
                }
            }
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
            opened: Instant::now(),
            streams: Mutex::default(),
        };
        connection.watch_lists().await;
        Ok(connection)
    }

    /// The greeting as of now. Without a handshake it may change, so it is asked for again.
    pub(super) async fn current_greeting(&self, cx: &Context) -> Metadata {
        let is_wanted = self.modern && cx.lists.is_empty() && self.opened.elapsed() > JUST_GREETED;
        if is_wanted
            && let Ok(Some(Ok(greeting))) =
                timeout(PROBE_WAIT, discover(&self.peer, &cx.caller)).await
        {
            return greeting;
        }
        self.greeting.clone()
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
    let mut capabilities = caller.capabilities.clone();
    // That extension is not defined for a client with a handshake, which could not read a task.
    if caller.handshake.is_some()
        && let Some(Value::Object(extensions)) = capabilities.get_mut("extensions")
    {
        extensions.shift_remove(TASKS_EXTENSION);
    }
    request.set_meta(protocol::META_CAPABILITIES, capabilities);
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
    // One handshake may stand for many clients. Then roots are left out: a server would keep
    // one client's and apply them to all.
    let mut capabilities = json!({"sampling": {}, "elicitation": {"form": {}, "url": {}}});
    if !caller.shared {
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
    Ok(Metadata {
        revision: Some(version),
        ..read_greeting(result)
    })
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
    extra.retain(|key, _| {
        !matches!(
            key.as_str(),
            "protocolVersion" | "supportedVersions" | "resultType"
        )
    });
    let in_meta = extra
        .get_mut("_meta")
        .and_then(|meta| meta.as_object_mut()?.shift_remove(protocol::META_SERVER));
    extra.retain(|key, value| key != "_meta" || *value != json!({}));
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
