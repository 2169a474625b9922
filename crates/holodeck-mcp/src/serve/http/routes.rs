//! What each HTTP method does at the MCP endpoint.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{self};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use holodeck_core::MAX_MESSAGE_BYTES;
use serde_json::Value;
use tokio::time::timeout;

use super::reply::{self, KEEP_ALIVE, ResponseStream};
use super::{HttpRoute, guard};
use crate::caller::fingerprint;
use crate::serve::host::stopping;
use crate::serve::outbox::{Backlog, Outbox};
use crate::serve::session::Session;
use crate::serve::{handshake, modern};
use crate::wire::headers::{self, EVENT_STREAM, JSON, text};
use crate::wire::message::{Malformed, Message, Payload};
use crate::wire::protocol::{HANDSHAKE, INITIALIZE, META_CAPABILITIES, META_CLIENT, MODERN};
use crate::wire::skim::Outline;
use crate::{Caller, Request, RpcError, Share};

/// How long a client may pause while it sends a body.
const READ_STALL: Duration = Duration::from_secs(60);

/// A request that is turned away before it reaches the server.
pub(super) struct Rejection(StatusCode, Value, RpcError);

pub(super) fn refuse(status: StatusCode, message: impl Into<String>) -> Rejection {
    Rejection(status, Value::Null, RpcError::invalid_request(message))
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Self(status, id, error) = self;
        reply::json(status, Message::response(id, Err(error)).to_json())
    }
}

struct HttpRequest<'a> {
    route: &'a HttpRoute,
    headers: &'a HeaderMap,
    address: IpAddr,
}

impl HttpRoute {
    /// Answers one request.
    pub async fn handle(&self, address: IpAddr, request: extract::Request) -> Response {
        let (parts, body) = request.into_parts();
        let request = HttpRequest {
            route: self,
            headers: &parts.headers,
            address,
        };
        let in_session = parts.headers.contains_key(headers::SESSION);
        match parts.method {
            Method::POST => request.post(body).await.into_response(),
            Method::GET if in_session => request.get().await.into_response(),
            Method::DELETE if in_session => request.delete().await.into_response(),
            _ => {
                let problem = "Without a session only POST is allowed";
                let refusal = refuse(StatusCode::METHOD_NOT_ALLOWED, problem);
                ([(header::ALLOW, "POST")], refusal).into_response()
            }
        }
    }
}

impl HttpRequest<'_> {
    fn new_session(&self, info: Option<&Value>) -> Arc<Session> {
        let caller = Caller {
            info: info.cloned().unwrap_or_default(),
            token: guard::bearer_token(self.headers),
            address: Some(self.address),
            shared: true,
            ..Caller::default()
        };
        let backlog = Backlog::within(&self.route.unread, &caller.share_key());
        Session::new(caller, backlog)
    }

    fn slot(&self, session: &Session) -> Option<Share> {
        self.route.slots.try_take(&session.caller().share_key(), 1)
    }

    fn session_id(&self) -> &str {
        text(self.headers, headers::SESSION).unwrap_or_default()
    }

    async fn session(&self) -> Result<Arc<Session>, Rejection> {
        let version = text(self.headers, headers::VERSION);
        if let Some(version) = version.filter(|version| !HANDSHAKE.contains(version)) {
            let error = modern::unsupported_version(&version.into());
            return Err(Rejection(StatusCode::BAD_REQUEST, Value::Null, error));
        }
        // A session is its opener's: knowing the id is not enough.
        let token = guard::bearer_token(self.headers).as_ref().map(fingerprint);
        let is_theirs = |session: &Arc<Session>| session.caller().token().map(fingerprint) == token;
        if let Some(session) = self.route.sessions.get(self.session_id()).filter(is_theirs) {
            return Ok(session);
        }
        let cx = handshake::context(&self.new_session(None), None);
        Err(match self.route.host.greeting(&cx).await {
            Err(error) if error.code == RpcError::UNAUTHORIZED => {
                Rejection(StatusCode::UNAUTHORIZED, Value::Null, error)
            }
            _ if self.session_id().is_empty() => refuse(
                StatusCode::BAD_REQUEST,
                format!(
                    "Send `initialize` and then its `Mcp-Session-Id`, or use revision {MODERN}"
                ),
            ),
            _ => refuse(
                StatusCode::NOT_FOUND,
                "This session has ended; send `initialize` again",
            ),
        })
    }

    async fn get(&self) -> Result<Response, Rejection> {
        let session = self.session().await?;
        let (outbox, queue) = Outbox::new(&session.backlog);
        *session.standalone.lock() = Some(outbox);
        Ok(ResponseStream::new(queue, &session.ended).stream(None))
    }

    async fn delete(&self) -> Result<(), Rejection> {
        self.session().await?;
        self.route.sessions.end(&self.route.host, self.session_id());
        Ok(())
    }

    async fn post(&self, body: Body) -> Result<Response, Rejection> {
        if !headers::has_content_type(self.headers, JSON) {
            let problem = format!("`Content-Type` must be {JSON}");
            return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem));
        }
        let payload = Payload::parse(&read(body).await?);
        let says_modern = text(self.headers, headers::VERSION) == Some(MODERN);
        let bad = |id: &Value, error| Rejection(StatusCode::BAD_REQUEST, id.clone(), error);
        let session = match &payload {
            Payload::One(Err(Malformed { outline, error })) => {
                return Err(bad(&outline.id, error.clone()));
            }
            Payload::One(Ok(Message::Request(id, request)))
                if self.route.host.turns_away(request) =>
            {
                return Err(Rejection(
                    StatusCode::SERVICE_UNAVAILABLE,
                    id.clone(),
                    stopping(),
                ));
            }
            Payload::One(Ok(Message::Request(_, request))) if request.method == INITIALIZE => {
                let session = self.new_session(request.params.get("clientInfo"));
                return self.initialize(session, payload).await;
            }
            Payload::One(Ok(Message::Request(id, request)))
                if says_modern || modern::claims(request) =>
            {
                self.check_modern(request).map_err(|error| bad(id, error))?;
                self.new_session(request.meta(META_CLIENT))
            }
            Payload::One(Ok(Message::Notification(_))) if says_modern => self.new_session(None),
            _ => {
                let session = self.session().await?;
                return Ok(self.exchange(&session, payload, false).await);
            }
        };
        Ok(self.exchange(&session, payload, true).await)
    }

    fn check_modern(&self, request: &Request) -> Result<(), RpcError> {
        let capabilities = request.meta(META_CAPABILITIES);
        if !modern::claims(request) || !capabilities.is_some_and(Value::is_object) {
            let problem = "`_meta` must give the protocol version and the client's capabilities";
            return Err(RpcError::invalid_params(problem));
        }
        guard::check_headers(self.headers, request, &self.route.host.header_params.lock())
    }

    async fn initialize(
        &self,
        session: Arc<Session>,
        payload: Payload,
    ) -> Result<Response, Rejection> {
        let unfinished = scopeguard::guard((), |()| session.end());
        let route = self.route;
        let (outbox, queue) = Outbox::new(&session.backlog);
        let slot = self.slot(&session);
        route.host.receive(&session, payload, &outbox, slot);
        let outgoing = ResponseStream::new(queue, &route.closed).last().await;
        let unavailable = |error| Rejection(StatusCode::SERVICE_UNAVAILABLE, Value::Null, error);
        let outgoing = outgoing.ok_or_else(|| unavailable(stopping()))?;
        if outgoing.ending.flatten().is_some() {
            return Ok(reply::whole(outgoing, false));
        }
        let id = route.sessions.add(&route.host, session.clone());
        let header = [(headers::SESSION, id.map_err(unavailable)?)];
        scopeguard::ScopeGuard::into_inner(unfinished);
        Ok((header, reply::whole(outgoing, false)).into_response())
    }

    async fn exchange(&self, session: &Arc<Session>, payload: Payload, modern: bool) -> Response {
        let (outbox, queue) = Outbox::new(&session.backlog);
        let slot = self.slot(session);
        if !self.route.host.receive(session, payload, &outbox, slot) {
            return StatusCode::ACCEPTED.into_response();
        }
        drop(outbox);
        let mut queued = ResponseStream::new(queue, &self.route.closed);
        queued.hang_up = modern.then(|| session.ended.clone().drop_guard());
        if !text(self.headers, header::ACCEPT).is_some_and(|kinds| kinds.contains(EVENT_STREAM)) {
            return match queued.last().await {
                Some(outgoing) => reply::whole(outgoing, modern),
                None => StatusCode::ACCEPTED.into_response(),
            };
        }
        // The status depends on the outcome, so it waits for the first message.
        let is_whole = |code| modern || reply::status_of(code, modern) != StatusCode::OK;
        match timeout(KEEP_ALIVE, queued.next()).await.ok().flatten() {
            Some(first) if first.ending.is_some_and(is_whole) => reply::whole(first, modern),
            first => queued.stream(first),
        }
    }
}

async fn read(body: Body) -> Result<Vec<u8>, Rejection> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let broken = || refuse(StatusCode::BAD_REQUEST, "The body did not arrive");
    // A client that is still sending would see a reset and not the error, so some excess is read.
    while length <= 2 * MAX_MESSAGE_BYTES
        && let Some(chunk) = timeout(READ_STALL, chunks.next())
            .await
            .map_err(|_| broken())?
    {
        let chunk = chunk.map_err(|_| broken())?;
        length += chunk.len();
        if length <= MAX_MESSAGE_BYTES {
            bytes.extend_from_slice(&chunk);
        }
    }
    if length > MAX_MESSAGE_BYTES {
        let start = &bytes[..bytes.len().min(4096)];
        let Malformed { outline, error } = Malformed::oversized(Outline::of(start));
        return Err(Rejection(StatusCode::PAYLOAD_TOO_LARGE, outline.id, error));
    }
    Ok(bytes)
}
