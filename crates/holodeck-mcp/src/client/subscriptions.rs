//! Resource subscriptions, counted across clients and kept across restarts.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::connection::Connection;
use super::inbox::Call;
use crate::wire::protocol::SUBSCRIBE;
use crate::{Context, Request, RpcError};

#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<String, HashSet<u64>>>);

impl Subscriptions {
    /// Handles `resources/subscribe` or `resources/unsubscribe`.
    pub(super) async fn change(
        &self,
        connection: &Connection,
        request: Request,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let uri = request.params["uri"]
            .as_str()
            .ok_or_else(|| RpcError::invalid_params("`uri` must be a string"))?
            .to_owned();
        if request.method == SUBSCRIBE {
            let result = subscribe(connection, &uri, request, Some(cx)).await?;
            self.0.lock().entry(uri).or_default().insert(cx.caller.id);
            return Ok(result);
        }
        if self.leave(&uri, cx.caller.id) {
            if !connection.modern {
                return forward(connection, request, Some(cx)).await;
            }
            connection.streams.lock().remove(&Some(uri));
        }
        Ok(json!({}))
    }

    /// Whether no subscriber is left.
    fn leave(&self, uri: &str, client: u64) -> bool {
        let mut all = self.0.lock();
        let unwatched = all.get_mut(uri).is_none_or(|clients| {
            clients.remove(&client);
            clients.is_empty()
        });
        if unwatched {
            all.remove(uri);
        }
        unwatched
    }

    pub(super) async fn restore(&self, connection: &Connection) {
        let uris: Vec<String> = self.0.lock().keys().cloned().collect();
        for uri in uris {
            if let Err(error) = subscribe(connection, &uri, Request::new(SUBSCRIBE, json!({"uri": uri})), None).await {
                connection.peer.inbox.upstream.warn(format!("lost a subscription when it restarted: {error}"));
            }
        }
    }
}

async fn subscribe(
    connection: &Connection,
    uri: &str,
    request: Request,
    cx: Option<&Context>,
) -> Result<Value, RpcError> {
    if !connection.modern {
        return forward(connection, request, cx).await;
    }
    if !connection.declares("resources", "subscribe") {
        return Err(RpcError::method_not_found(SUBSCRIBE));
    }
    let key = Some(uri.to_owned());
    if !connection.streams.lock().contains_key(&key) {
        connection.listen(key, json!({"resourceSubscriptions": [uri]})).await;
    }
    Ok(json!({}))
}

async fn forward(connection: &Connection, request: Request, cx: Option<&Context>) -> Result<Value, RpcError> {
    let call = cx.map(|cx| Call::new(&request, cx, None));
    let limit = connection.peer.inbox.upstream.endpoint.request_timeout;
    connection.peer.request(request, call.as_ref(), limit).await
}
