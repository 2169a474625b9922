//! Accepts connections. `axum::serve` would wait for ever for a request's headers.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use holodeck_core::CancellationToken;
use holodeck_mcp::HttpListener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

/// It also ends idle connections, so it is longer than the minute that load balancers keep theirs.
const HEADER_LIMIT: Duration = Duration::from_secs(75);
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// Beyond those of turns: idle ones, probes, and clients that are about to be told 429.
const SPARE_CONNECTIONS: usize = 8192;

#[derive(Default)]
pub(crate) struct Connections {
    open: TaskTracker,
    /// Cancelled when connections are asked to end.
    pub(crate) closing: CancellationToken,
}

impl Connections {
    pub(crate) async fn accept(&self, mut listener: HttpListener, router: Router, turns: usize) {
        let slots = Arc::new(Semaphore::new(turns + SPARE_CONNECTIONS));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).max_buf_size(MAX_BUFFER_BYTES);
        http.header_read_timeout(HEADER_LIMIT);
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let (socket, from) = listener.accept().await;
            let routes = TowerToHyperService::new(router.clone());
            let answer = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
                request.extensions_mut().insert(ConnectInfo(from));
                routes.call(request)
            });
            let connection = http.serve_connection(TokioIo::new(socket), answer);
            let closing = self.closing.clone();
            self.open.spawn(async move {
                let mut connection = std::pin::pin!(connection);
                // A connection's error is its client's to report.
                let ended = closing.run_until_cancelled(connection.as_mut()).await;
                if ended.is_none() {
                    connection.as_mut().graceful_shutdown();
                    drop(connection.await);
                }
                drop(slot);
            });
        }
    }

    /// Lets each connection finish its response, within `limit`.
    pub(crate) async fn close(&self, limit: Duration) {
        self.closing.cancel();
        self.open.close();
        let _ = tokio::time::timeout(limit, self.open.wait()).await;
    }
}
