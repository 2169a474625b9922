//! Keeps apart the calls that make a shared server ask its client something.
//!
//! On a single channel such a question names no call. If two clients' calls were about to ask
//! at once, neither question could be told from the other.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};
use tokio::time::{error::Elapsed, sleep, timeout};

use super::inbox::Call;
use crate::caller::Identity;
use crate::sync::Lock;
use crate::{Caller, Request};

/// How long a call waits for its turn while its tool is not yet known to ask.
const UNKNOWN_WAIT: Duration = Duration::from_secs(1);
const ASKING_WAIT: Duration = Duration::from_secs(120);
/// How long after its first question a call has the server to itself for any further ones.
const SETTLE: Duration = Duration::from_millis(200);
const MAX_REMEMBERED: usize = 4096;
const LONGEST_NAME: usize = 512;

#[derive(Default)]
pub(super) struct Turns {
    /// Whether each tool, prompt or resource has ever asked. A new one is absent.
    asks: Lock<HashMap<String, bool>>,
    /// Held for as long as any call of one identity may ask.
    floor: Arc<Mutex<()>>,
    holder: Lock<Weak<Floor>>,
    /// Held by one of those calls until it has asked.
    word: Mutex<()>,
}

struct Floor {
    identity: Identity,
    _held: OwnedMutexGuard<()>,
}

pub(super) struct Turn<'a> {
    turns: &'a Turns,
    target: String,
    /// What was known of the target when the call was sent.
    pub(super) asks: Option<bool>,
    _floor: Option<Arc<Floor>>,
    word: Option<MutexGuard<'a, ()>>,
}

impl Turns {
    /// `None` for a request that need not take turns.
    pub(super) async fn wait(&self, request: &Request, caller: &Caller) -> Result<Option<Turn<'_>>, Elapsed> {
        let Some(target) = request.target().filter(|target| caller.shared && target.len() <= LONGEST_NAME) else {
            return Ok(None);
        };
        let can_answer = ["sampling", "elicitation"].iter().any(|name| caller.capabilities.get(name).is_some());
        let asks = || self.asks.lock().get(target).copied();
        let mut held = None;
        if asks() == Some(true) || (can_answer && asks().is_none()) {
            let mut queued = pin!(async { (self.take_floor(caller.identity()).await, self.word.lock().await) });
            held = timeout(UNKNOWN_WAIT, &mut queued).await.ok();
            if held.is_none() && asks() == Some(true) {
                held = Some(timeout(ASKING_WAIT, queued).await?);
            }
        }
        let (floor, word) = held.filter(|_| asks() != Some(false)).unzip();
        Ok(Some(Turn { turns: self, target: target.to_owned(), asks: asks(), _floor: floor, word }))
    }

    async fn take_floor(&self, identity: Identity) -> Arc<Floor> {
        if let Some(floor) = self.holder.lock().upgrade().filter(|floor| floor.identity == identity) {
            return floor;
        }
        let floor = Arc::new(Floor { identity, _held: self.floor.clone().lock_owned().await });
        *self.holder.lock() = Arc::downgrade(&floor);
        floor
    }
}

impl Turn<'_> {
    /// Lets the next call in once `call` has asked, and never returns.
    pub(super) async fn pass_on<T>(&mut self, call: &Call) -> T {
        call.asked.wait().await;
        self.learn(true);
        sleep(SETTLE).await;
        self.word.take();
        std::future::pending().await
    }

    pub(super) fn learn(&self, asked: bool) {
        let mut asks = self.turns.asks.lock();
        if let Some(known) = asks.get_mut(&self.target) {
            *known |= asked;
        } else if asks.len() < MAX_REMEMBERED {
            asks.insert(self.target.clone(), asked);
        }
    }
}
