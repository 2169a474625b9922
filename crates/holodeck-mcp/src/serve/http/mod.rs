//! Streamable HTTP: sessions for handshake clients, single requests for the others.

mod guard;
mod listener;
mod reply;
mod routes;
mod sessions;

use std::future::ready;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::any;
use holodeck_core::CancellationToken;

use self::listener::Peer;
use self::routes::refuse;
use self::sessions::Sessions;
use super::host::{FLUSH_WAIT, Host};
use crate::{McpError, Server, Service, Shares};

pub use self::guard::{OriginGuard, bearer_token};
pub use self::listener::{HttpListener, allow_many_connections};

const PATH: &str = "/mcp";
/// How many requests may be open at once.
const MAX_OPEN: usize = 16_384;
/// How much output may wait for clients to read it.
const MAX_UNREAD_BYTES: usize = 128 << 20;

/// A [`Service`](crate::Service) that has its port.
#[must_use]
pub struct HttpService {
    route: HttpRoute,
    listener: HttpListener,
    guard: OriginGuard,
}

/// Streamable HTTP as one route. Its owner checks `Origin` and `Host`, and answers CORS.
#[derive(Clone)]
pub struct HttpRoute {
    host: Arc<Host>,
    sessions: Arc<Sessions>,
    slots: Shares,
    unread: Shares,
    /// Cuts off every response.
    closed: CancellationToken,
}

impl HttpRoute {
    /// Serves `service` within a server that has routes of its own.
    pub fn new(service: Service) -> Self {
        Self {
            host: Host::new(service.server, service.name, service.stop),
            sessions: Arc::default(),
            slots: Shares::new(MAX_OPEN),
            unread: Shares::new(MAX_UNREAD_BYTES),
            closed: CancellationToken::new(),
        }
    }

    /// Ends idle sessions, for as long as it is polled.
    pub async fn expire_sessions(&self) {
        self.sessions.expire(&self.host).await;
    }
}

impl HttpService {
    pub(super) async fn bind(route: HttpRoute, address: SocketAddr) -> Result<Self, McpError> {
        match HttpListener::bind(address) {
            Ok(listener) => Ok(Self {
                route,
                listener,
                guard: OriginGuard::closed(address),
            }),
            Err(error) => {
                route.host.server.shutdown().await;
                Err(McpError::Unavailable(format!(
                    "cannot listen on {address}: {error}. Choose another port or address"
                )))
            }
        }
    }

    /// The URL for clients.
    pub fn url(&self) -> String {
        format!("http://{}{PATH}", self.listener.address())
    }

    /// Admits the web pages of `origin`, such as `https://app.example.com`. Requests from pages
    /// anywhere else but this machine are refused.
    pub fn allow_origin(mut self, origin: &str) -> Result<Self, McpError> {
        self.guard.allow(origin)?;
        Ok(self)
    }

    /// Serves until the token given to [`until`](crate::Service::until) is cancelled, and the
    /// open requests have their responses.
    pub async fn run(self) -> Result<(), McpError> {
        let (route, guard) = (self.route, Arc::new(self.guard));
        let drained = route.closed.child_token();
        let close = route.closed.clone().drop_guard();
        let guarded = route.clone();
        let handle = |ConnectInfo(Peer(from)), request: Request| async move {
            guarded.handle(from, request).await
        };
        let cors = guard.cors();
        let check = move |request: Request| {
            let refusal = guard.refuses(request.headers()).map(|name| {
                refuse(
                    StatusCode::FORBIDDEN,
                    format!("This `{name}` is not allowed"),
                )
            });
            ready(refusal.map_or(Ok(request), Err))
        };
        let elsewhere =
            || async { refuse(StatusCode::NOT_FOUND, format!("The MCP endpoint is {PATH}")) };
        let router = Router::new()
            .route(PATH, any(handle))
            .route_layer(cors)
            .route_layer(map_request(check))
            .fallback(elsewhere);
        let serving = axum::serve(
            self.listener,
            router.into_make_service_with_connect_info::<Peer>(),
        )
        .with_graceful_shutdown(drained.clone().cancelled_owned());
        let mut serving = pin!(serving.into_future());
        // The port stays open meanwhile, since open calls may need their clients' answers.
        let failure = tokio::select! {
            outcome = &mut serving => Some(outcome),
            () = route.host.stopped() => None,
            () = route.expire_sessions() => None,
        };
        route.sessions.end_all();
        drained.cancel();
        let outcome = match failure {
            Some(outcome) => outcome,
            None => tokio::time::timeout(FLUSH_WAIT, serving)
                .await
                .unwrap_or(Ok(())),
        };
        drop(close);
        route.host.server.shutdown().await;
        outcome.map_err(|error| McpError::Unavailable(format!("serving HTTP failed: {error}")))
    }
}
