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
use crate::wire::Object;
use crate::wire::headers::HeaderParam;
use crate::wire::message::Message;
use crate::wire::protocol::{
    self, DISCOVER, HANDSHAKE, INITIALIZE, LIST_CHANGES, LISTEN, META_SUBSCRIPTION, MODERN, READ_RESOURCE, SUBSCRIBE,
};
use crate::{Caller, Context, Notification, Request, RpcError, Server};

const OLD_RESOURCE_NOT_FOUND: i64 = -32002;

/// Whether a request presents itself as one of this era.
pub(super) fn claims(request: &Request) -> bool {
    let is_ours = |version: &Value| !HANDSHAKE.iter().any(|old| version == old);
    request.method != INITIALIZE && request.meta(protocol::META_VERSION).is_some_and(is_ours)
}

/// Moves what the request says about its client into a context.
pub(super) fn context(session: &Session, request: &mut Request, outbox: &Outbox) -> Result<Context, RpcError> {
    let version = request.take_meta(protocol::META_VERSION).unwrap_or_default();
    if version != MODERN {
        return Err(unsupported_version(&version));
    }
    let capabilities = request.take_meta(protocol::META_CAPABILITIES).filter(Value::is_object);
    let caller = Arc::new(Caller {
        capabilities: capabilities
            .ok_or_else(|| RpcError::invalid_params(format!("`_meta` lacks `{}`", protocol::META_CAPABILITIES)))?,
        info: request.take_meta(protocol::META_CLIENT).unwrap_or_default(),
        log_level: request.take_meta(protocol::META_LOG_LEVEL).and_then(|level| level.as_str().map(str::to_owned)),
        handshake: None,
        ..Caller::clone(&session.caller())
    });
    let (outbox, level) = (outbox.clone(), caller.log_level.clone());
    Ok(Context::new(
        caller,
        Arc::new(move |notification: Notification| {
            let is_log = notification.method == protocol::LOG_MESSAGE;
            if !is_log || level.as_ref().is_some_and(|level| protocol::is_logged(&notification, level)) {
                outbox.offer(&Message::Notification(notification));
            }
        }),
    ))
}

pub(super) fn unsupported_version(requested: &Value) -> RpcError {
    RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version")
        .with_data(json!({"supported": supported(), "requested": requested}))
}

fn supported() -> Vec<&'static str> {
    [&[MODERN][..], &HANDSHAKE].concat()
}

pub(super) async fn answer(exchange: &Exchange, request: Request) -> Result<Value, RpcError> {
    let Exchange { host, cx, .. } = exchange;
    let list = List::of_method(&request.method);
    let is_cacheable = list.is_some() || [DISCOVER, READ_RESOURCE].contains(&request.method.as_str());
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
        let tools = result["tools"].as_array().into_iter().flatten();
        host.header_params.lock().extend(
            tools.map(|tool| (name_of(tool).to_owned(), HeaderParam::all(&tool["inputSchema"]).unwrap_or_default())),
        );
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
    let mut result = greeting.extra;
    let mut meta = result.get("_meta").and_then(Value::as_object).cloned().unwrap_or_default();
    meta.insert(protocol::META_SERVER.to_owned(), greeting.info.into());
    result.insert("supportedVersions".to_owned(), supported().into());
    result.insert("capabilities".to_owned(), greeting.capabilities.into());
    result.insert("_meta".to_owned(), meta.into());
    result.extend(greeting.instructions.map(|text| ("instructions".to_owned(), text.into())));
    Ok(result.into())
}

/// Sends the notifications that `filter` asks for, until the client cancels or leaves.
async fn listen(Exchange { host, session, outbox, id, cx }: &Exchange, filter: &Value) -> Result<Value, RpcError> {
    let capabilities = Value::from(host.greeting(cx).await?.capabilities);
    let is_granted = |change: &&protocol::ListChange| {
        filter[change.filter] == true && capabilities[change.capability]["listChanged"] == true
    };
    let mut granted: Object =
        LIST_CHANGES.iter().filter(is_granted).map(|change| (change.filter.to_owned(), true.into())).collect();

    // Each stream subscribes for itself, so that ending one leaves the client's others.
    let mut cx = cx.clone();
    Arc::make_mut(&mut cx.caller).id = Caller::local().id;
    let subscribed = Mutex::<Vec<String>>::default();
    defer!(host.unsubscribe(subscribed.lock().clone(), &cx));
    for uri in filter["resourceSubscriptions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .take(MAX_SUBSCRIPTIONS)
    {
        if host.server.handle_request(Request::new(SUBSCRIBE, json!({"uri": uri})), &cx).await.is_ok() {
            subscribed.lock().push(uri.to_owned());
        }
    }
    let uris = subscribed.lock().clone();
    granted.extend((!uris.is_empty()).then(|| ("resourceSubscriptions".to_owned(), json!(uris))));

    let (outbox, subscription) = (outbox.clone(), id.clone());
    let send = move |mut notification: Notification| {
        notification.set_meta(META_SUBSCRIPTION, subscription.clone());
        outbox.offer(&Message::Notification(notification));
    };
    send(Notification::new(protocol::ACKNOWLEDGED, json!({"notifications": granted})));
    let relay = move |notification: Notification| {
        let is_update = notification.method == protocol::RESOURCE_UPDATED
            && uris.iter().any(|uri| protocol::concerns(&notification, uri));
        if is_update
            || protocol::list_change(&notification.method).is_some_and(|change| granted.contains_key(change.filter))
        {
            send(notification);
        }
    };
    let _membership = host.broadcast.join(Arc::new(relay), false);
    session.silent.cancelled().await;
    Ok(json!({"_meta": {META_SUBSCRIPTION: id}}))
}
