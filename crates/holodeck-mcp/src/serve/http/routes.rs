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
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::reply::{self, KEEP_ALIVE, ResponseStream};
use super::sessions::Entry;
use super::{HttpRoute, guard};
use crate::caller::fingerprint;
use crate::serve::outbox::Outbox;
use crate::serve::session::Session;
use crate::serve::{handshake, modern};
use crate::wire::headers::{self, EVENT_STREAM, JSON, text};
use crate::wire::message::{Malformed, Message, Payload};
use crate::wire::protocol::{HANDSHAKE, INITIALIZE, META_CAPABILITIES, MODERN};
use crate::wire::skim::Outline;
use crate::{Caller, Request, RpcError};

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
            Method::OPTIONS => StatusCode::NO_CONTENT.into_response(),
            _ => {
                let problem = "Without a session only POST is allowed";
                let refusal = refuse(StatusCode::METHOD_NOT_ALLOWED, problem);
                ([(header::ALLOW, "POST")], refusal).into_response()
            }
        }
    }
}

impl HttpRequest<'_> {
    fn new_session(&self) -> Arc<Session> {
        Session::new(Caller {
            token: guard::bearer_token(self.headers),
            address: Some(self.address),
            shared: true,
            ..Caller::default()
        })
    }

    fn session_id(&self) -> &str {
        text(self.headers, headers::SESSION).unwrap_or_default()
    }

    async fn session(&self) -> Result<Entry, Rejection> {
        let version = text(self.headers, headers::VERSION);
        if let Some(version) = version.filter(|version| !HANDSHAKE.contains(version)) {
            let error = modern::unsupported_version(&version.into());
            return Err(Rejection(StatusCode::BAD_REQUEST, Value::Null, error));
        }
        // A session is its opener's: knowing the id is not enough.
        let token = guard::bearer_token(self.headers).as_ref().map(fingerprint);
        let is_theirs = |entry: &Entry| entry.session.caller().token().map(fingerprint) == token;
        if let Some(entry) = self.route.sessions.get(self.session_id()).filter(is_theirs) {
            return Ok(entry);
        }
        let cx = handshake::context(&self.new_session(), None);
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
        let session = self.session().await?.session;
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
        match &payload {
            Payload::One(Err(Malformed { outline, error })) => {
                return Err(bad(&outline.id, error.clone()));
            }
            Payload::One(Ok(Message::Request(_, request))) if request.method == INITIALIZE => {
                return self.initialize(payload).await;
            }
            Payload::One(Ok(Message::Request(id, request)))
                if says_modern || modern::claims(request) =>
            {
                self.check_modern(request).map_err(|error| bad(id, error))?
            }
            Payload::One(Ok(Message::Notification(_))) if says_modern => {}
            _ => {
                let Entry { session, slots, .. } = self.session().await?;
                return Ok(self.exchange(&session, &slots, payload, false).await);
            }
        }
        let (session, slots) = (self.new_session(), &self.route.slots);
        Ok(self.exchange(&session, slots, payload, true).await)
    }

    fn check_modern(&self, request: &Request) -> Result<(), RpcError> {
        let capabilities = request.meta(META_CAPABILITIES);
        if !modern::claims(request) || !capabilities.is_some_and(Value::is_object) {
            let problem = "`_meta` must give the protocol version and the client's capabilities";
            return Err(RpcError::invalid_params(problem));
        }
        guard::check_headers(self.headers, request, &self.route.host.header_params.lock())
    }

    async fn initialize(&self, payload: Payload) -> Result<Response, Rejection> {
        let session = self.new_session();
        let unfinished = scopeguard::guard((), |()| session.end());
        let route = self.route;
        let (outbox, queue) = Outbox::new(&session.backlog);
        let slot = route.slots.clone().try_acquire_owned().ok();
        route.host.receive(&session, payload, &outbox, slot);
        let outgoing = ResponseStream::new(queue, &route.stop).last().await;
        let unavailable = |error| Rejection(StatusCode::SERVICE_UNAVAILABLE, Value::Null, error);
        let outgoing = outgoing
            .ok_or_else(|| unavailable(RpcError::invalid_request("The server is stopping")))?;
        if outgoing.ending.flatten().is_some() {
            return Ok(reply::whole(outgoing, false));
        }
        let id = route.sessions.add(&route.host, session.clone());
        let header = [(headers::SESSION, id.map_err(unavailable)?)];
        scopeguard::ScopeGuard::into_inner(unfinished);
        Ok((header, reply::whole(outgoing, false)).into_response())
    }

    async fn exchange(
        &self,
        session: &Arc<Session>,
        slots: &Arc<Semaphore>,
        payload: Payload,
        modern: bool,
    ) -> Response {
        let (outbox, queue) = Outbox::new(&session.backlog);
        let slot = slots.clone().try_acquire_owned().ok();
        if !self.route.host.receive(session, payload, &outbox, slot) {
            return StatusCode::ACCEPTED.into_response();
        }
        drop(outbox);
        let mut queued = ResponseStream::new(queue, &self.route.stop);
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
