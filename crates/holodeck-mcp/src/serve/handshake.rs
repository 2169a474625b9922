//! Requests of clients that open with `initialize`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::host::Exchange;
use super::outbox::Outbox;
use super::session::{Session, SessionClient};
use crate::metadata::List;
use crate::wire::protocol::{
    CALL_TOOL, DISCOVER, HANDSHAKE, INITIALIZE, LISTEN, LOG_LEVELS, SET_LOG_LEVEL, SUBSCRIBE, UNSUBSCRIBE,
};
use crate::{Context, Request, RpcError, Server};

pub(super) const MAX_SUBSCRIPTIONS: usize = 1024;

pub(super) fn context(session: &Arc<Session>, outbox: Option<&Outbox>) -> Context {
    Context::new(session.caller(), Arc::new(SessionClient { session: session.clone(), outbox: outbox.cloned() }))
}

pub(super) fn remember(session: &Session, initialize: &Request) {
    let params = &initialize.params;
    session.update(|caller| {
        caller.handshake =
            Some(HANDSHAKE.into_iter().find(|known| params["protocolVersion"] == *known).unwrap_or(HANDSHAKE[0]));
        caller.info = params["clientInfo"].clone();
        caller.capabilities = params["capabilities"].as_object().cloned().unwrap_or_default().into();
    });
}

pub(super) async fn answer(exchange: &Exchange, request: Request) -> Result<Value, RpcError> {
    let Exchange { host, session, cx, .. } = exchange;
    match request.method.as_str() {
        INITIALIZE => initialize(exchange).await,
        "ping" => Ok(json!({})),
        DISCOVER | LISTEN => Err(RpcError::method_not_found(&request.method)),
        SET_LOG_LEVEL => {
            let level = LOG_LEVELS.into_iter().find(|level| request.params["level"] == *level);
            let level = level.ok_or_else(|| {
                RpcError::invalid_params(format!("`level` must be one of: {}", LOG_LEVELS.join(", ")))
            })?;
            let result = host.server.handle_request(request, cx).await?;
            session.update(|caller| caller.log_level = Some(level.to_owned()));
            Ok(result)
        }
        SUBSCRIBE | UNSUBSCRIBE => {
            let uri = request.params["uri"].as_str().unwrap_or_default().to_owned();
            if request.method == UNSUBSCRIBE {
                session.subscriptions.lock().remove(&uri);
                return host.server.handle_request(request, cx).await;
            }
            if session.subscriptions.lock().len() >= MAX_SUBSCRIPTIONS {
                return Err(RpcError::invalid_params(format!("A client may have {MAX_SUBSCRIPTIONS} subscriptions")));
            }
            // A server may send its first update before its response.
            let is_new = session.subscriptions.lock().insert(uri.clone());
            let outcome = host.server.handle_request(request, cx).await;
            if is_new && outcome.is_err() {
                session.subscriptions.lock().remove(&uri);
            }
            outcome
        }
        method => {
            let (is_call, is_list) = (method == CALL_TOOL, method == List::Tools.method());
            let mut result = host.server.handle_request(request, cx).await?;
            if is_call || is_list {
                keep_structured_content_an_object(&mut result);
            }
            Ok(result)
        }
    }
}

async fn initialize(Exchange { host, session, cx, .. }: &Exchange) -> Result<Value, RpcError> {
    let client = Arc::new(SessionClient { session: session.clone(), outbox: None });
    // The only client must be there to be asked as soon as its server starts. Any other must
    // hear nothing before it has been admitted.
    if !cx.caller.shared {
        *session.membership.lock() = Some(host.broadcast.join(client.clone(), true));
    }
    let greeting = host.greeting(cx).await.inspect_err(|_| drop(session.membership.lock().take()))?;
    if cx.caller.shared {
        *session.membership.lock() = Some(host.broadcast.join(client, false));
    }
    let mut result = greeting.extra;
    result.insert("protocolVersion".to_owned(), json!(cx.caller.handshake));
    result.insert("capabilities".to_owned(), greeting.capabilities.into());
    result.insert("serverInfo".to_owned(), greeting.info.into());
    result.extend(greeting.instructions.map(|text| ("instructions".to_owned(), text.into())));
    Ok(result.into())
}

/// Since 2026-07-28 structured content may be any value, which an older client would refuse
/// along with the whole result or list.
fn keep_structured_content_an_object(result: &mut Value) {
    if let Some(content) = result.get_mut("structuredContent").filter(|content| !content.is_object()) {
        *content = json!({"result": content.take()});
    }
    let tools = result.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
    for tool in tools.filter_map(Value::as_object_mut) {
        if tool.get("outputSchema").is_some_and(|schema| schema["type"] != "object") {
            tool.shift_remove("outputSchema");
        }
    }
}
