//! Sends exports on a thread of their own, so that a collector can delay nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use holodeck_core::error_text::root_cause;
use holodeck_core::{CancellationToken, Notices};
use tokio::runtime::{Handle, Runtime};
use url::Url;

use crate::SetupError;
use crate::scrub::Scrubber;

pub(crate) const NETWORK_THREAD: &str = "telemetry-export";
/// How long a silent collector may hold up the end of the process.
const LAST_CHANCE: Duration = Duration::from_millis(800);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

pub(crate) struct Network {
    runtime: Option<Runtime>,
    pub(super) handle: Handle,
    closing: CancellationToken,
    trouble: Arc<Trouble>,
}

/// What has gone wrong with the exports of this process.
pub(crate) struct Trouble {
    notices: Notices,
    scrubber: Arc<Scrubber>,
    has_warned: AtomicBool,
    has_overflowed: AtomicBool,
}

impl Trouble {
    pub(crate) fn note_overflow(&self) {
        self.has_overflowed.store(true, Ordering::Relaxed);
    }
}

impl Network {
    pub(crate) fn start(notices: &Notices, scrubber: &Arc<Scrubber>) -> Result<Self, SetupError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name(NETWORK_THREAD)
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| SetupError(format!("cannot start the telemetry exporters: {error}")))?;
        let trouble = Trouble {
            notices: notices.clone(),
            scrubber: scrubber.clone(),
            has_warned: false.into(),
            has_overflowed: false.into(),
        };
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            closing: CancellationToken::new(),
            trouble: Arc::new(trouble),
        })
    }

    pub(crate) fn trouble(&self) -> Arc<Trouble> {
        self.trouble.clone()
    }

    /// The way to one collector.
    pub(super) fn link(&self) -> Arc<Link> {
        let (handle, closing, trouble) = (self.handle.clone(), self.closing.clone(), self.trouble());
        Arc::new(Link { handle, closing, trouble, given_up: CancellationToken::new(), has_warned: false.into() })
    }

    /// From now on nothing is retried, and nothing waits for long.
    pub(crate) fn start_closing(&self) {
        self.closing.cancel();
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A name lookup may be blocking a thread.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
        let trouble = &self.trouble;
        // Behind a dead collector a full queue is no news.
        if trouble.has_overflowed.load(Ordering::Relaxed) && !trouble.has_warned.load(Ordering::Relaxed) {
            trouble.notices.warn(
                "some telemetry was dropped, as it came faster than it could be sent; \
                 raise `observability.traces.max_queue_size` or lower `sample_rate`",
            );
        }
    }
}

/// Why an export did not arrive.
pub(super) struct Undelivered {
    pub(super) cause: String,
    /// The same request could succeed later.
    pub(super) is_passing: bool,
}

impl Undelivered {
    pub(super) fn of_status(status: reqwest::StatusCode) -> Self {
        Self {
            cause: format!("it answered {status}"),
            is_passing: matches!(status.as_u16(), 408 | 429 | 439 | 500 | 502..=504),
        }
    }
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        Self { cause: root_cause(&error.without_url()), is_passing: true }
    }
}

pub(super) struct Link {
    handle: Handle,
    closing: CancellationToken,
    given_up: CancellationToken,
    has_warned: AtomicBool,
    trouble: Arc<Trouble>,
}

impl Link {
    /// Runs `attempt` until it succeeds, fails for good or is out of time. It may be
    /// awaited on any executor.
    pub(super) async fn deliver<F>(
        self: &Arc<Self>,
        attempt: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<(), Undelivered>
    where
        F: Future<Output = Result<(), Undelivered>> + Send,
    {
        let silent = || Undelivered { cause: "it did not answer in time".to_owned(), is_passing: true };
        let link = self.clone();
        let delivery = self.handle.spawn(async move {
            let out_of_time = async {
                link.closing.cancelled().await;
                tokio::time::sleep(LAST_CHANCE).await;
                link.given_up.cancel();
            };
            tokio::select! {
                biased;
                () = link.given_up.cancelled() => None,
                outcome = link.retrying(&attempt) => Some(outcome),
                () = out_of_time => None,
            }
        });
        delivery.await.ok().flatten().unwrap_or_else(|| Err(silent()))
    }

    async fn retrying<F: Future<Output = Result<(), Undelivered>>>(
        &self,
        attempt: &impl Fn() -> F,
    ) -> Result<(), Undelivered> {
        for delay in RETRY_DELAYS {
            match attempt().await {
                Err(failure) if failure.is_passing && !self.closing.is_cancelled() => {
                    self.closing.run_until_cancelled(tokio::time::sleep(delay)).await;
                }
                settled => return settled,
            }
        }
        attempt().await
    }

    /// Only the first failure is shown.
    pub(super) fn warn(&self, message: String) {
        self.trouble.has_warned.store(true, Ordering::Relaxed);
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            self.trouble.notices.warn(self.trouble.scrubber.text(message));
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
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    // Reading a slice into a vector cannot fail.
    let _ =
        std::io::Read::read_to_end(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut packed);
    packed
}
