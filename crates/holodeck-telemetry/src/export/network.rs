//! Sends exports on a thread of their own, so that a collector can delay nothing else.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use holodeck_core::error_text::root_cause;
use holodeck_core::{CancellationToken, Notices};
use reqwest::{RequestBuilder, Response};
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

use crate::scrub::Scrubber;

pub(crate) const NETWORK_THREAD: &str = "telemetry-export";
/// How long a silent collector may hold up the end of the process.
const LAST_CHANCE: Duration = Duration::from_millis(800);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// What the exports of this process share.
pub(crate) struct Network {
    pub(super) handle: Handle,
    pub(super) scrubber: Arc<Scrubber>,
    /// Once it is cancelled nothing is retried, and nothing waits for long.
    pub(crate) closing: CancellationToken,
    pub(crate) has_overflowed: AtomicBool,
    has_warned: AtomicBool,
    notices: Notices,
}

impl Network {
    pub(crate) fn start(
        notices: &Notices,
        scrubber: &Arc<Scrubber>,
    ) -> io::Result<(Self, Runtime)> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name(NETWORK_THREAD);
        let runtime = builder.enable_all().build()?;
        let network = Self {
            handle: runtime.handle().clone(),
            scrubber: scrubber.clone(),
            closing: CancellationToken::new(),
            has_overflowed: false.into(),
            has_warned: false.into(),
            notices: notices.clone(),
        };
        Ok((network, runtime))
    }

    pub(crate) fn warn_of_overflow(&self) {
        // Behind a dead collector a full queue is no news.
        if self.has_overflowed.load(Ordering::Relaxed) && !self.has_warned.load(Ordering::Relaxed) {
            self.notices.warn(
                "some telemetry was dropped, as it came faster than it could be sent; \
                 raise `observability.traces.max_queue_size` or lower `sample_rate`",
            );
        }
    }
}

/// Why an export did not arrive, and whether the same request could succeed later.
pub(super) struct Undelivered {
    pub(super) cause: String,
    pub(super) is_retryable: bool,
}

pub(super) type Delivery = Result<(), Undelivered>;

impl Undelivered {
    pub(super) fn new(cause: impl Into<String>, is_retryable: bool) -> Self {
        Self {
            cause: cause.into(),
            is_retryable,
        }
    }

    pub(super) fn of_status(status: reqwest::StatusCode) -> Self {
        let is_retryable = matches!(status.as_u16(), 408 | 429 | 439 | 500 | 502..=504);
        Self::new(format!("it answered {status}"), is_retryable)
    }
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        Self::new(root_cause(&error.without_url()), true)
    }
}

/// The way to one collector.
pub(super) struct Link {
    network: Arc<Network>,
    given_up: CancellationToken,
    has_warned: AtomicBool,
}

impl Link {
    pub(super) fn new(network: &Arc<Network>) -> Arc<Self> {
        Arc::new(Self {
            network: network.clone(),
            given_up: CancellationToken::new(),
            has_warned: false.into(),
        })
    }

    /// Sends `request` until `read` accepts the response, or it fails for good or is out of time.
    /// It may be awaited on any executor.
    pub(super) async fn deliver<F: Future<Output = Delivery> + Send>(
        &self,
        request: RequestBuilder,
        read: impl Fn(Response) -> F + Send + Sync + 'static,
    ) -> Delivery {
        let (closing, given_up) = (self.network.closing.clone(), self.given_up.clone());
        let task = self.network.handle.spawn(async move {
            let read = &read;
            let attempt = |copy: RequestBuilder| async move { read(copy.send().await?).await };
            let retrying = async {
                // A request whose body is in memory can always be cloned.
                for delay in RETRY_DELAYS {
                    let Some(copy) = request.try_clone() else {
                        break;
                    };
                    match attempt(copy).await {
                        Err(failure) if failure.is_retryable && !closing.is_cancelled() => {}
                        settled => return settled,
                    }
                    closing.run_until_cancelled(tokio::time::sleep(delay)).await;
                }
                attempt(request).await
            };
            let out_of_time = async {
                closing.cancelled().await;
                tokio::time::sleep(LAST_CHANCE).await;
                given_up.cancel();
            };
            tokio::select! {
                biased;
                () = given_up.cancelled() => None,
                outcome = retrying => Some(outcome),
                () = out_of_time => None,
            }
        });
        let silent = || Err(Undelivered::new("it did not answer in time", true));
        task.await.ok().flatten().unwrap_or_else(silent)
    }

    /// Only the first failure is shown.
    pub(super) fn warn(&self, message: String) {
        let network = &self.network;
        network.has_warned.store(true, Ordering::Relaxed);
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            network.notices.warn(network.scrubber.text(message));
        }
    }
}

/// A client for `url` alone: it follows no redirect, which would take the headers elsewhere.
pub(super) fn client_for(url: &Url, timeout: Duration) -> reqwest::ClientBuilder {
    let mut client = reqwest::Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("holodeck/", env!("CARGO_PKG_VERSION")));
    if holodeck_core::is_loopback(url) {
        client = client.no_proxy();
    }
    // Reading the system's certificates is slow, and fails where there are none.
    match url.scheme() {
        "http" => client.tls_certs_only([]),
        _ => client,
    }
}
