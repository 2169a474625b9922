use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// A stopped clock is looked at again no sooner than this.
const LEAST_SLEEP: Duration = Duration::from_millis(1);

/// The time that a turn has used. It stands still while the turn is held back.
pub(super) struct TurnClock {
    started: Instant,
    stops: Mutex<Stops>,
}

#[derive(Default)]
struct Stops {
    past: Duration,
    since: Option<Instant>,
}

impl Default for TurnClock {
    fn default() -> Self {
        Self { started: Instant::now(), stops: Mutex::default() }
    }
}

impl TurnClock {
    pub(super) fn elapsed(&self) -> Duration {
        let stopped = self.stopped_for();
        self.started.elapsed().saturating_sub(stopped)
    }

    fn stopped_for(&self) -> Duration {
        let stops = self.stops();
        stops.past + stops.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub(super) async fn reaches(&self, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.elapsed()).filter(|left| !left.is_zero()) {
            sleep(left.max(LEAST_SLEEP)).await;
        }
    }

    /// Takes `time` off the clock.
    pub(super) fn give_back(&self, time: Duration) {
        self.stops().past += time;
    }

    /// Stops the clock until the guard is dropped.
    pub(super) fn stop(&self) -> Stopped<'_> {
        self.stops().since.get_or_insert_with(Instant::now);
        Stopped(self)
    }

    fn stops(&self) -> MutexGuard<'_, Stops> {
        self.stops.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Stopped<'a>(&'a TurnClock);

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        let mut stops = self.0.stops();
        let stopped = stops.since.take().map(|since| since.elapsed());
        stops.past += stopped.unwrap_or_default();
    }
}
