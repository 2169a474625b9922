//! Streamable HTTP: sessions for handshake clients, single requests for the others.

mod embedded;
mod guard;
mod listener;
mod reply;
mod routes;
mod sessions;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::any;
use holodeck_core::CancellationToken;
use tokio::sync::Semaphore;

pub use self::embedded::HttpRoute;
pub use self::guard::{OriginGuard, bearer_token};
use self::listener::Peer;
pub use self::listener::{HttpListener, allow_many_connections};
use self::sessions::Sessions;
use super::host::Host;
use crate::{McpError, Server};

const PATH: &str = "/mcp";
/// How many requests without a session may be open at once.
const MAX_OPEN: usize = 16_384;

/// A [`Service`](crate::Service) that has its port.
#[must_use]
pub struct HttpService {
    host: Arc<Host>,
    listener: HttpListener,
    guard: OriginGuard,
    stop: CancellationToken,
}

struct State {
    host: Arc<Host>,
    guard: OriginGuard,
    sessions: Sessions,
    slots: Arc<Semaphore>,
    stop: CancellationToken,
}

impl State {
    fn new(host: Arc<Host>, guard: OriginGuard, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { host, guard, sessions: Sessions::default(), slots: Arc::new(Semaphore::new(MAX_OPEN)), stop })
    }
}

impl HttpService {
    pub(super) async fn bind(host: Arc<Host>, address: SocketAddr, stop: CancellationToken) -> Result<Self, McpError> {
        match HttpListener::bind(address) {
            Ok(listener) => Ok(Self { host, listener, guard: OriginGuard::closed(address), stop }),
            Err(error) => {
                host.server.shutdown().await;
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

    /// Serves until the token given to [`until`](crate::Service::until) is cancelled.
    pub async fn run(self) -> Result<(), McpError> {
        let Self { host, listener, guard, stop } = self;
        let stop = stop.child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        let state = State::new(host, guard, stop.clone());
        let router =
            Router::new().route(PATH, any(routes::handle)).fallback(routes::elsewhere).with_state(state.clone());
        let serving = axum::serve(listener, router.into_make_service_with_connect_info::<Peer>())
            .with_graceful_shutdown(stop.clone().cancelled_owned());
        let outcome = tokio::select! {
            outcome = serving.into_future() => outcome,
            () = stop.cancelled() => Ok(()),
            () = state.sessions.expire(&state.host) => Ok(()),
        };
        state.sessions.end_all();
        state.host.server.shutdown().await;
        outcome.map_err(|error| McpError::Unavailable(format!("serving HTTP failed: {error}")))
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.url()).finish()
    }
}
