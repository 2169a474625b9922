//! What turns in flight use up, and each caller's share of it.

use std::time::Duration;

use holodeck_mcp::{Share, Shares};
use tokio::time::timeout;

use crate::problem::{Kind, Problem};
use crate::{Limits, MIB};

const DEFAULT_TURNS: usize = 1024;
/// By default, how many turns are admitted for each that the backend can run.
const TURNS_PER_BACKEND_SLOT: usize = 4;
const MAX_CONVERSIONS: usize = 4;
/// A refusal that came at once would let a client that ignores `Retry-After` keep the server busy.
const TURN_WAIT: Duration = Duration::from_secs(1);
/// Some clients give up on a connection that takes none of their data for 30 seconds.
const BODY_WAIT: Duration = Duration::from_secs(15);
/// No body counts for more than this part of the limit, so that one slow upload holds up no other.
const LARGEST_BODIES_AT_ONCE: usize = 4;
/// A body up to this size takes no share, so that uploads cannot crowd out plain messages.
pub(crate) const FREE_BODY_BYTES: usize = 64 * 1024;

pub(crate) struct Capacity {
    pub(super) max_turns: usize,
    turns: Shares,
    /// Held until a conversation has closed, so that it also bounds subprocesses.
    pub(super) backend: Shares,
    /// Bounds the work on large files and whole conversations.
    pub(crate) conversions: Shares,
    bodies: Shares,
    largest_body: usize,
}

impl Capacity {
    /// `backend_slots` is how many turns the backend can run at once, if it has a limit.
    pub(crate) fn new(limits: &Limits, backend_slots: Option<usize>) -> Self {
        let slots = backend_slots.unwrap_or(usize::MAX);
        let by_backend = DEFAULT_TURNS.min(slots.saturating_mul(TURNS_PER_BACKEND_SLOT));
        let max_turns = limits.max_concurrent_turns.unwrap_or(by_backend);
        let body_bytes = limits.max_in_flight_mib.saturating_mul(MIB);
        Self {
            max_turns,
            turns: Shares::new(max_turns),
            backend: Shares::strict(slots),
            conversions: Shares::new(MAX_CONVERSIONS),
            bodies: Shares::new(body_bytes),
            largest_body: body_bytes / LARGEST_BODIES_AT_ONCE,
        }
    }

    pub(super) async fn turn(&self, owner: &str) -> Result<Share, Problem> {
        let (taken, limit) = (self.turns.take(owner, 1), self.max_turns);
        timeout(TURN_WAIT, taken).await.map_err(|_| {
            let message =
                format!("the limit of {limit} turns at once is reached; try again shortly");
            Problem::new(Kind::Capacity(limit), message)
        })
    }

    /// Waits for the memory of a body that is about to be read.
    pub(crate) async fn body(&self, owner: &str, bytes: usize) -> Result<Share, Problem> {
        let taken = self.bodies.take(owner, self.counted(bytes));
        timeout(BODY_WAIT, taken).await.map_err(|_| {
            let message = "too many large requests are in flight; try again shortly";
            Problem::new(Kind::Capacity(LARGEST_BODIES_AT_ONCE), message)
        })
    }

    /// Counts files that are in memory already.
    pub(super) fn files(&self, owner: &str, bytes: usize) -> Option<Share> {
        (bytes > FREE_BODY_BYTES).then(|| self.bodies.charge(owner, self.counted(bytes)))
    }

    pub(crate) fn counted(&self, body_bytes: usize) -> usize {
        body_bytes.min(self.largest_body)
    }
}
