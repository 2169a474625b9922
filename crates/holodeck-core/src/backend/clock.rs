use std::time::Duration;

use parking_lot::Mutex;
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
        Self {
            started: Instant::now(),
            stops: Mutex::default(),
        }
    }
}

impl TurnClock {
    pub(super) fn elapsed(&self) -> Duration {
        let stopped = self.stopped_for();
        self.started.elapsed().saturating_sub(stopped)
    }

    fn stopped_for(&self) -> Duration {
        let stops = self.stops.lock();
        stops.past + stops.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub(super) async fn reaches(&self, limit: Duration) {
        while let Some(left) = limit
            .checked_sub(self.elapsed())
            .filter(|left| !left.is_zero())
        {
            sleep(left.max(LEAST_SLEEP)).await;
        }
    }

    /// Takes `time` off the clock.
    pub(super) fn give_back(&self, time: Duration) {
        self.stops.lock().past += time;
    }

    /// Runs `wait` with the clock stopped.
    pub(super) async fn stopped_during<T>(&self, wait: impl Future<Output = T>) -> T {
        self.stops.lock().since.get_or_insert_with(Instant::now);
        scopeguard::defer! {
            let mut stops = self.stops.lock();
            let stopped = stops.since.take().map(|since| since.elapsed());
            stops.past += stopped.unwrap_or_default();
        }
        wait.await
    }
}
