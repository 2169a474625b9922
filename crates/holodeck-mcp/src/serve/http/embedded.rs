//! [`HttpService`](super::HttpService) for a server that has routes of its own.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{self, ConnectInfo};
use axum::http::header;
use axum::response::Response;

use super::guard::OriginGuard;
use super::listener::Peer;
use super::{State, routes};
use crate::Service;
use crate::serve::host::Host;

/// Streamable HTTP as one route. Its owner checks `Origin` and `Host`, and answers CORS.
#[derive(Clone)]
pub struct HttpRoute(Arc<State>);

impl HttpRoute {
    /// Serves `service` within a server that listens on `address`.
    pub fn new(service: Service, address: SocketAddr) -> Self {
        Self(State::new(Host::new(service.server, service.name), OriginGuard::closed(address), service.stop))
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
