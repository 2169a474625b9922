//! The thread that exports run on, so that a collector can delay nothing else, and what they lose.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::notation::counted;
use holodeck_core::{CancellationToken, Notices};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::scrub::Scrubber;

pub(crate) const NETWORK_THREAD: &str = "telemetry-export";
/// A longer wait at the end is explained.
const UNNOTICED: Duration = Duration::from_secs(2);

/// What the exports of this process share.
pub(crate) struct Network {
    pub(super) handle: Handle,
    pub(super) scrubber: Arc<Scrubber>,
    /// The command is over, and only what waits is still sent.
    pub(super) closing: CancellationToken,
    /// The user will not wait for that.
    pub(super) abandoned: CancellationToken,
    /// A collector has accepted something.
    #[cfg(feature = "exporters")]
    pub(super) has_delivered: std::sync::atomic::AtomicBool,
    senders: Mutex<Vec<CancellationToken>>,
    /// By the place where they happened.
    losses: Mutex<BTreeMap<String, Loss>>,
    notices: Notices,
}

struct Loss {
    first_cause: String,
    counts: BTreeMap<&'static str, usize>,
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
            abandoned: CancellationToken::new(),
            #[cfg(feature = "exporters")]
            has_delivered: false.into(),
            senders: Mutex::default(),
            losses: Mutex::default(),
            notices: notices.without_repeats(),
        };
        Ok((network, runtime))
    }

    /// [`finish`](Self::finish) waits until the token is cancelled.
    #[cfg(feature = "exporters")]
    pub(super) fn add_sender(&self) -> CancellationToken {
        let done = CancellationToken::new();
        self.senders.lock().push(done.clone());
        done
    }

    pub(super) fn warn(&self, message: String) {
        self.notices.warn(self.scrubber.text(message));
    }

    /// Counts `count` of `noun` as lost at `place`. A command may run for days, so the first loss is told at once.
    pub(crate) fn lose(&self, count: usize, noun: &'static str, place: &str, cause: &str) {
        let mut losses = self.losses.lock();
        let is_first = !losses.contains_key(place);
        let loss = losses.entry(place.to_owned()).or_insert_with(|| Loss {
            first_cause: cause.to_owned(),
            counts: BTreeMap::new(),
        });
        let total = loss.counts.entry(noun).or_default();
        *total = total.saturating_add(count);
        drop(losses);
        if is_first && !self.closing.is_cancelled() {
            self.warn(format!("telemetry is being lost: {cause}"));
        }
    }

    /// Has every queue send what it holds.
    pub(crate) fn close(&self) {
        self.closing.cancel();
        let (notices, abandoned) = (self.notices.clone(), self.abandoned.clone());
        self.handle.spawn(async move {
            tokio::time::sleep(UNNOTICED).await;
            notices.note("waiting for the collector to take the telemetry; Ctrl-C gives up");
        });
        self.handle.spawn(async move {
            if stop_signal().await.is_ok() {
                abandoned.cancel();
            }
        });
    }

    /// Blocks until everything is sent or given up, and says what was lost.
    pub(crate) fn finish(&self) {
        let senders = std::mem::take(&mut *self.senders.lock());
        for done in senders {
            futures::executor::block_on(done.cancelled());
        }
        let losses = std::mem::take(&mut *self.losses.lock());
        for loss in losses.into_values() {
            let counted = |(noun, count): (&str, usize)| counted(count, noun);
            let counts = Vec::from_iter(loss.counts.into_iter().rev().map(counted)).join(", ");
            self.warn(format!(
                "telemetry was lost ({counts}): {}",
                loss.first_cause
            ));
        }
    }
}

/// The command's own handlers outlive it, so a signal would otherwise do nothing.
async fn stop_signal() -> io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            heard = tokio::signal::ctrl_c() => heard,
            _ = terminate.recv() => Ok(()),
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}
