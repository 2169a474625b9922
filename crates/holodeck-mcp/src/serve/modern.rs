//! Requests of the era without a handshake, each of which says who sends it.

use std::sync::Arc;

use parking_lot::Mutex;
use scopeguard::defer;
use serde_json::{Value, json};

use super::handshake::MAX_SUBSCRIPTIONS;
use super::host::Exchange;
use super::outbox::Outbox;
use super::session::Session;
use super::suspend;
use crate::metadata::{List, name_of};
use crate::wire::headers::HeaderParam;
use crate::wire::message::Message;
use crate::wire::protocol::{
    self, DISCOVER, HANDSHAKE, INITIALIZE, LISTEN, META_CAPABILITIES, META_SUBSCRIPTION, MODERN,
    READ_RESOURCE, SUBSCRIBE, handshake_revision,
};
use crate::wire::{into_members, items_of};
use crate::{Caller, Context, Notification, Request, RpcError, Server};

const OLD_RESOURCE_NOT_FOUND: i64 = -32002;

/// Whether a request presents itself as one of this era.
pub(super) fn claims(request: &Request) -> bool {
    let version = request.meta(protocol::META_VERSION);
    request.method != INITIALIZE && version.is_some_and(|named| handshake_revision(named).is_none())
}

/// Moves what the request says about its client into a context.
pub(super) fn context(
    session: &Session,
    request: &mut Request,
    outbox: &Outbox,
) -> Result<Context, RpcError> {
    let mut take = |key| request.take_meta(key).unwrap_or_default();
    let version = take(protocol::META_VERSION);
    if version != MODERN {
        return Err(unsupported_version(&version));
    }
    let caller = Arc::new(Caller {
        capabilities: take(META_CAPABILITIES),
        info: take(protocol::META_CLIENT),
        log_level: take(protocol::META_LOG_LEVEL).as_str().map(str::to_owned),
        handshake: None,
        ..Caller::clone(&session.caller())
    });
    if !caller.capabilities.is_object() {
        let problem = format!("`_meta` lacks `{META_CAPABILITIES}`");
        return Err(RpcError::invalid_params(problem));
    }
    let (outbox, level) = (outbox.clone(), caller.log_level.clone());
    let client = move |notification: Notification| {
        let is_wanted = |level: &str| protocol::is_logged(&notification, level);
        if notification.method != protocol::LOG_MESSAGE || level.as_deref().is_some_and(is_wanted) {
            outbox.offer(&Message::Notification(notification));
        }
    };
    Ok(Context::new(caller, Arc::new(client)))
}

pub(super) fn unsupported_version(requested: &Value) -> RpcError {
    let message = "Unsupported protocol version";
    let data = json!({"supported": supported(), "requested": requested});
    RpcError::new(RpcError::UNSUPPORTED_VERSION, message).with_data(data)
}

fn supported() -> Vec<&'static str> {
    [&[MODERN][..], &HANDSHAKE].concat()
}

pub(super) async fn answer(exchange: &Exchange, request: Request) -> Result<Value, RpcError> {
    let Exchange { host, cx, .. } = exchange;
    let list = List::of_method(&request.method);
    let is_cacheable =
        list.is_some() || [DISCOVER, READ_RESOURCE].contains(&request.method.as_str());
    let outcome = match request.method.as_str() {
        DISCOVER => discover(exchange).await,
        LISTEN => listen(exchange, &request.params["notifications"]).await,
        "ping" | SUBSCRIBE | protocol::UNSUBSCRIBE | protocol::SET_LOG_LEVEL => {
            Err(RpcError::method_not_found(&request.method))
        }
        _ if request.target().is_some() => suspend::run(exchange, request).await,
        _ => host.server.handle_request(request, cx).await,
    };
    let mut result = outcome.map_err(|mut error| {
        if error.code == OLD_RESOURCE_NOT_FOUND {
            error.code = RpcError::INVALID_PARAMS;
        }
        error
    })?;
    if list == Some(List::Tools) {
        let mut known = host.header_params.lock();
        for tool in items_of(&result["tools"]) {
            let params = HeaderParam::all(&tool["inputSchema"]).unwrap_or_default();
            known.insert(name_of(tool).to_owned(), params);
        }
    }
    if let Some(members) = result.as_object_mut()
        && members.entry("resultType").or_insert("complete".into()) == "complete"
        && is_cacheable
    {
        members.entry("ttlMs").or_insert(0.into());
        members.entry("cacheScope").or_insert("private".into());
    }
    Ok(result)
}

async fn discover(Exchange { host, cx, .. }: &Exchange) -> Result<Value, RpcError> {
    let greeting = host.greeting(cx).await?;
    let mut result = Value::from(greeting.extra);
    let mut meta = into_members(result["_meta"].clone());
    meta.insert(protocol::META_SERVER.to_owned(), greeting.info.into());
    result["supportedVersions"] = supported().into();
    result["capabilities"] = greeting.capabilities.into();
    result["_meta"] = meta.into();
    if let Some(text) = greeting.instructions {
        result["instructions"] = text.into();
    }
    Ok(result)
}

/// Sends the notifications that `filter` asks for, until the client cancels or leaves.
async fn listen(exchange: &Exchange, filter: &Value) -> Result<Value, RpcError> {
    let Exchange { host, id, cx, .. } = exchange;
    let capabilities = Value::from(host.greeting(cx).await?.capabilities);
    let mut granted = protocol::filter_of(|change| {
        filter[change.filter] == true && capabilities[change.capability]["listChanged"] == true
    });

    // Each stream subscribes for itself, so that ending one leaves the client's others.
    let mut cx = cx.clone();
    Arc::make_mut(&mut cx.caller).id = Caller::default().id;
    let subscribed = Mutex::<Vec<String>>::default();
    defer!(host.unsubscribe(subscribed.lock().clone(), &cx));
    let wanted = items_of(&filter["resourceSubscriptions"]).iter();
    for uri in wanted.filter_map(Value::as_str).take(MAX_SUBSCRIPTIONS) {
        let request = Request::new(SUBSCRIBE, json!({"uri": uri}));
        if host.server.handle_request(request, &cx).await.is_ok() {
            subscribed.lock().push(uri.to_owned());
        }
    }
    let uris = subscribed.lock().clone();
    granted.extend((!uris.is_empty()).then(|| ("resourceSubscriptions".to_owned(), json!(uris))));

    let (outbox, subscription) = (exchange.outbox.clone(), id.clone());
    let send = move |mut notification: Notification| {
        notification.set_meta(META_SUBSCRIPTION, subscription.clone());
        outbox.offer(&Message::Notification(notification));
    };
    let acknowledgement = json!({"notifications": granted});
    send(Notification::new(protocol::ACKNOWLEDGED, acknowledgement));
    let relay = move |notification: Notification| {
        let is_update = notification.method == protocol::RESOURCE_UPDATED
            && uris
                .iter()
                .any(|uri| protocol::concerns(&notification, uri));
        let change = protocol::list_change(&notification.method);
        if is_update || change.is_some_and(|change| granted.contains_key(change.filter)) {
            send(notification);
        }
    };
    let _membership = host.broadcast.join(relay, false);
    exchange.session.silent.cancelled().await;
    Ok(json!({"_meta": {META_SUBSCRIPTION: id}}))
}
