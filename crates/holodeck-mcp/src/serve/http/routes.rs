//! What each HTTP method does at the MCP endpoint.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{self, ConnectInfo};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use holodeck_core::MAX_MESSAGE_BYTES;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::guard::{self, text};
use super::listener::Peer;
use super::reply::{self, KEEP_ALIVE, ResponseStream};
use super::sessions::Entry;
use super::{PATH, State};
use crate::caller::fingerprint;
use crate::serve::outbox::Outbox;
use crate::serve::session::Session;
use crate::serve::{handshake, modern};
use crate::wire::headers::{self, EVENT_STREAM, JSON};
use crate::wire::message::{Malformed, Message, Payload};
use crate::wire::protocol::{HANDSHAKE, INITIALIZE, META_CAPABILITIES, MODERN};
use crate::{Caller, Request, RpcError};

/// How long a client may pause while it sends a body.
const READ_STALL: Duration = Duration::from_secs(60);

/// A request that is turned away before it reaches the server.
struct Rejection(Box<Response>);

impl Rejection {
    fn new(status: StatusCode, id: &Value, error: RpcError) -> Self {
        Self(reply::json(status, Message::response(id.clone(), Err(error)).to_json()).into())
    }
}

fn refuse(status: StatusCode, message: impl Into<String>) -> Rejection {
    Rejection::new(status, &Value::Null, RpcError::new(RpcError::INVALID_REQUEST, message))
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        *self.0
    }
}

struct HttpRequest<'a> {
    state: &'a State,
    headers: &'a HeaderMap,
    address: IpAddr,
}

pub(super) async fn elsewhere() -> Response {
    refuse(StatusCode::NOT_FOUND, format!("The MCP endpoint is {PATH}")).into_response()
}

pub(super) async fn handle(
    extract::State(state): extract::State<Arc<State>>,
    ConnectInfo(Peer(address)): ConnectInfo<Peer>,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Response {
    if let Some(name) = state.guard.refuses(&headers) {
        return refuse(StatusCode::FORBIDDEN, format!("This `{name}` is not allowed")).into_response();
    }
    let request = HttpRequest { state: &state, headers: &headers, address };
    let in_session = headers.contains_key(headers::SESSION);
    let outcome = match method {
        Method::POST => request.post(body).await,
        Method::GET if in_session => request.get().await,
        Method::DELETE if in_session => request.delete().await,
        Method::OPTIONS => Ok(StatusCode::NO_CONTENT.into_response()),
        _ => {
            let refusal = refuse(StatusCode::METHOD_NOT_ALLOWED, "Without a session only POST is allowed");
            Ok(([(header::ALLOW, "POST")], refusal).into_response())
        }
    };
    (state.guard.cors(&headers), outcome).into_response()
}

impl HttpRequest<'_> {
    fn new_session(&self) -> Arc<Session> {
        Session::new(Caller {
            token: guard::bearer_token(self.headers),
            address: Some(self.address),
            shared: true,
            ..Caller::local()
        })
    }

    fn session_id(&self) -> &str {
        text(self.headers, headers::SESSION).unwrap_or_default()
    }

    async fn session(&self) -> Result<Entry, Rejection> {
        if let Some(version) = text(self.headers, headers::VERSION).filter(|version| !HANDSHAKE.contains(version)) {
            let error = modern::unsupported_version(&version.into());
            return Err(Rejection::new(StatusCode::BAD_REQUEST, &Value::Null, error));
        }
        // A session is its opener's: knowing the id is not enough.
        let token = guard::bearer_token(self.headers).as_ref().map(fingerprint);
        let entry = self.state.sessions.get(self.session_id());
        if let Some(entry) = entry.filter(|entry| entry.session.caller().token().map(fingerprint) == token) {
            return Ok(entry);
        }
        Err(match self.state.host.greeting(&handshake::context(&self.new_session(), None)).await {
            Err(error) if error.code == RpcError::UNAUTHORIZED => {
                Rejection::new(StatusCode::UNAUTHORIZED, &Value::Null, error)
            }
            _ if self.session_id().is_empty() => refuse(
                StatusCode::BAD_REQUEST,
                format!("Send `initialize` and then its `Mcp-Session-Id`, or use revision {MODERN}"),
            ),
            _ => refuse(StatusCode::NOT_FOUND, "This session has ended; send `initialize` again"),
        })
    }

    async fn get(&self) -> Result<Response, Rejection> {
        let session = self.session().await?.session;
        let (outbox, queue) = Outbox::new(&session.backlog);
        *session.standalone.lock() = Some(outbox);
        Ok(ResponseStream { queue, until: session.ended.clone(), _hang_up: None }.stream(None))
    }

    async fn delete(&self) -> Result<Response, Rejection> {
        self.session().await?;
        self.state.sessions.end(&self.state.host, self.session_id());
        Ok(StatusCode::OK.into_response())
    }

    async fn post(&self, body: Body) -> Result<Response, Rejection> {
        if !text(self.headers, header::CONTENT_TYPE).is_some_and(|kind| kind.to_ascii_lowercase().starts_with(JSON)) {
            return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("`Content-Type` must be {JSON}")));
        }
        let payload = Payload::parse(&read(body).await?);
        let says_modern = text(self.headers, headers::VERSION) == Some(MODERN);
        match &payload {
            Payload::One(Err(Malformed { outline, error })) => {
                Err(Rejection::new(StatusCode::BAD_REQUEST, &outline.id, error.clone()))
            }
            Payload::One(Ok(Message::Request(_, request))) if request.method == INITIALIZE => {
                self.initialize(payload).await
            }
            Payload::One(Ok(Message::Request(id, request))) if says_modern || modern::claims(request) => {
                self.check_modern(request).map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, id, error))?;
                self.exchange(&self.new_session(), &self.state.slots, payload, true).await
            }
            Payload::One(Ok(Message::Notification(_))) if says_modern => {
                self.exchange(&self.new_session(), &self.state.slots, payload, true).await
            }
            _ => {
                let entry = self.session().await?;
                self.exchange(&entry.session, &entry.slots, payload, false).await
            }
        }
    }

    fn check_modern(&self, request: &Request) -> Result<(), RpcError> {
        if !modern::claims(request) || !request.meta(META_CAPABILITIES).is_some_and(Value::is_object) {
            return Err(RpcError::invalid_params(
                "`_meta` must give the protocol version and the client's capabilities",
            ));
        }
        guard::check_headers(self.headers, request, &self.state.host.header_params.lock())
    }

    async fn initialize(&self, payload: Payload) -> Result<Response, Rejection> {
        let session = self.new_session();
        let unfinished = scopeguard::guard((), |()| session.end());
        let (outbox, queue) = Outbox::new(&session.backlog);
        self.state.host.receive(&session, payload, &outbox, self.state.slots.clone().try_acquire_owned().ok());
        let outgoing = ResponseStream { queue, until: self.state.stop.clone(), _hang_up: None }.last().await;
        let outgoing = outgoing.ok_or_else(|| refuse(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping"))?;
        let code = outgoing.ending.flatten();
        let mut response = reply::json(reply::status_of(code, false), outgoing.json);
        if code.is_none() {
            let id = self.state.sessions.add(&self.state.host, session.clone());
            let id = id.map_err(|error| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, &Value::Null, error))?;
            response.headers_mut().extend(
                HeaderValue::try_from(id).ok().map(|id| (header::HeaderName::from_static(headers::SESSION), id)),
            );
            scopeguard::ScopeGuard::into_inner(unfinished);
        }
        Ok(response)
    }

    async fn exchange(
        &self,
        session: &Arc<Session>,
        slots: &Arc<Semaphore>,
        payload: Payload,
        modern: bool,
    ) -> Result<Response, Rejection> {
        let (outbox, queue) = Outbox::new(&session.backlog);
        let slot = slots.clone().try_acquire_owned().ok();
        if !self.state.host.receive(session, payload, &outbox, slot) {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        drop(outbox);
        let mut queued = ResponseStream {
            queue,
            until: self.state.stop.clone(),
            _hang_up: modern.then(|| session.ended.clone().drop_guard()),
        };
        let takes_stream = text(self.headers, header::ACCEPT).is_some_and(|kinds| kinds.contains(EVENT_STREAM));
        if !takes_stream {
            let answer = |outgoing: crate::serve::outbox::Outgoing| {
                reply::json(reply::status_of(outgoing.ending.flatten(), modern), outgoing.json)
            };
            return Ok(queued.last().await.map_or_else(|| StatusCode::ACCEPTED.into_response(), answer));
        }
        // The status depends on the outcome, so it waits for the first message.
        let first = timeout(KEEP_ALIVE, queued.next()).await.ok().flatten();
        let status = first.as_ref().and_then(|outgoing| outgoing.ending).map(|code| reply::status_of(code, modern));
        Ok(match (first, status) {
            (Some(outgoing), Some(status)) if modern || status != StatusCode::OK => reply::json(status, outgoing.json),
            (first, _) => queued.stream(first),
        })
    }
}

async fn read(body: Body) -> Result<Vec<u8>, Rejection> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let broken = || refuse(StatusCode::BAD_REQUEST, "The body did not arrive");
    // A client that is still sending would see a reset and not the error, so some excess is read.
    while length <= 2 * MAX_MESSAGE_BYTES
        && let Some(chunk) = timeout(READ_STALL, chunks.next()).await.map_err(|_| broken())?
    {
        let chunk = chunk.map_err(|_| broken())?;
        length += chunk.len();
        if length <= MAX_MESSAGE_BYTES {
            bytes.extend_from_slice(&chunk);
        }
    }
    if length > MAX_MESSAGE_BYTES {
        let mut skimmer = crate::wire::skim::Skimmer::default();
        skimmer.feed(&bytes[..bytes.len().min(4096)]);
        let Malformed { outline, error } = Malformed::oversized(skimmer.finish());
        return Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, &outline.id, error));
    }
    Ok(bytes)
}
