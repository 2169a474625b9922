//! The parts of [`HttpService`](super::HttpService), for a server that has routes of its own.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{self, ConnectInfo};
use axum::http::{HeaderMap, header};
use axum::response::Response;
use holodeck_core::Secret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;

use super::guard::{self, Guard};
use super::listener::{Listener, Peer};
use super::sessions::Sessions;
use super::{MAX_OPEN, State, routes};
use crate::serve::host::Host;
use crate::{McpError, Service};

/// A port for many clients at once, which hangs up on one that stops reading.
pub struct HttpListener(Listener);

impl HttpListener {
    /// Listens on `address`.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        Listener::bind(address).map(Self)
    }

    /// The address, with the port that was picked.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// The next connection, and where it is from.
    pub async fn accept(&mut self) -> (impl AsyncRead + AsyncWrite + Unpin + Send + use<>, SocketAddr) {
        axum::serve::Listener::accept(&mut self.0).await
    }
}

/// Keeps web pages from using a visitor's browser to reach a server.
pub struct OriginGuard(Guard);

impl OriginGuard {
    /// For a server on `address` that admits the pages of `origins`.
    pub fn new<'a>(address: SocketAddr, origins: impl IntoIterator<Item = &'a str>) -> Result<Self, McpError> {
        let mut guard = Guard::new(address);
        origins.into_iter().try_for_each(|origin| guard.allow(origin))?;
        Ok(Self(guard))
    }

    /// The header that is refused, if one is.
    pub fn refuses(&self, headers: &HeaderMap) -> Option<&'static str> {
        self.0.refuses(headers)
    }
}

/// The bearer token of a request.
pub fn bearer_token(headers: &HeaderMap) -> Option<Secret> {
    guard::bearer(headers)
}

/// Streamable HTTP as one route. Its owner checks `Origin` and `Host`, and answers CORS.
#[derive(Clone)]
pub struct HttpRoute(Arc<State>);

impl HttpRoute {
    /// Serves `service` within a server that listens on `address`.
    pub fn new(service: Service, address: SocketAddr) -> Self {
        Self(Arc::new(State {
            host: Host::new(service.server, service.name),
            guard: Guard::new(address),
            sessions: Sessions::default(),
            slots: Arc::new(Semaphore::new(MAX_OPEN)),
            stop: service.stop,
        }))
    }

    /// Answers one request.
    pub async fn handle(&self, from: IpAddr, request: extract::Request) -> Response {
        let (mut parts, body) = request.into_parts();
        parts.headers.remove(header::ORIGIN);
        parts.headers.remove(header::HOST);
        routes::handle(extract::State(self.0.clone()), ConnectInfo(Peer(from)), parts.method, parts.headers, body).await
    }

    /// Ends idle sessions, for as long as it is polled.
    pub async fn expire_sessions(&self) {
        self.0.sessions.expire(&self.0.host).await;
    }
}
