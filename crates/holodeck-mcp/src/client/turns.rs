//! Keeps apart the calls that make a shared server ask its client something.
//!
//! On a single channel such a question names no call. If two clients' calls waited on
//! questions at once, neither could be told from the other.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{error::Elapsed, timeout};

use crate::sync::Lock;
use crate::{Caller, Request};

/// How long a call waits for its turn while its tool is not yet known to ask.
const UNKNOWN_WAIT: Duration = Duration::from_secs(1);
const ASKING_WAIT: Duration = Duration::from_secs(120);
const MAX_REMEMBERED: usize = 4096;
const LONGEST_NAME: usize = 512;

#[derive(Default)]
pub(super) struct Turns {
    /// Whether each tool, prompt or resource has ever asked. A new one is absent.
    asks: Lock<HashMap<String, bool>>,
    turn: Mutex<()>,
}

pub(super) struct Turn<'a> {
    turns: &'a Turns,
    target: String,
    _held: Option<MutexGuard<'a, ()>>,
}

impl Turns {
    pub(super) async fn wait(&self, request: &Request, caller: &Caller) -> Result<Option<Turn<'_>>, Elapsed> {
        let can_answer = ["sampling", "elicitation"].iter().any(|name| caller.capabilities.get(name).is_some());
        let Some(target) = request.target().filter(|target| caller.shared && target.len() <= LONGEST_NAME) else {
            return Ok(None);
        };
        let target = target.to_owned();
        let asks = || self.asks.lock().get(&target).copied();
        let mut held = None;
        if asks() == Some(true) || (can_answer && asks().is_none()) {
            let mut queued = std::pin::pin!(self.turn.lock());
            held = timeout(UNKNOWN_WAIT, &mut queued).await.ok();
            if held.is_none() && asks() == Some(true) {
                held = Some(timeout(ASKING_WAIT, queued).await?);
            }
        }
        let held = held.filter(|_| asks() != Some(false));
        Ok(Some(Turn { turns: self, target, _held: held }))
    }
}

impl Turn<'_> {
    pub(super) fn learn(&self, asked: bool) {
        let mut asks = self.turns.asks.lock();
        if let Some(known) = asks.get_mut(&self.target) {
            *known |= asked;
        } else if asks.len() < MAX_REMEMBERED {
            asks.insert(self.target.clone(), asked);
        }
    }
}
