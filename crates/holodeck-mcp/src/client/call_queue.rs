//! Keeps apart the calls that make a shared server ask its client something.
//!
//! On a single channel such a question names no call. If two clients' calls were about to ask
//! at once, neither question could be told from the other.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, OwnedMutexGuard};
use tokio::time::{error::Elapsed, sleep, timeout};

use super::inbox::Call;
use crate::caller::Identity;
use crate::{Caller, Request};

/// How long a call waits for its turn while its tool is not yet known to ask.
const UNKNOWN_WAIT: Duration = Duration::from_secs(1);
const ASKING_WAIT: Duration = Duration::from_secs(120);
/// How long after its first question a call has the server to itself for any further ones.
const SETTLE: Duration = Duration::from_millis(200);
const MAX_REMEMBERED: usize = 4096;
const LONGEST_NAME: usize = 512;

#[derive(Default)]
pub(super) struct CallQueue {
    /// Whether each tool, prompt or resource has ever asked. A new one is absent.
    asks: Mutex<HashMap<String, bool>>,
    /// Held for as long as any call of one identity may ask.
    identity_lock: Arc<tokio::sync::Mutex<()>>,
    holder: Mutex<Weak<IdentityGuard>>,
    /// Held by one of those calls until it has asked.
    call_lock: tokio::sync::Mutex<()>,
}

struct IdentityGuard {
    identity: Identity,
    _held: OwnedMutexGuard<()>,
}

pub(super) struct Turn<'a> {
    call_queue: &'a CallQueue,
    target: String,
    /// What was known of the target when the call was sent.
    pub(super) asks: Option<bool>,
    _identity_lock: Option<Arc<IdentityGuard>>,
    call_lock: Option<MutexGuard<'a, ()>>,
}

impl CallQueue {
    /// `None` for a request that need not take turns.
    pub(super) async fn wait(
        &self,
        request: &Request,
        caller: &Caller,
    ) -> Result<Option<Turn<'_>>, Elapsed> {
        let target = match request.target() {
            Some(target) if caller.shared && target.len() <= LONGEST_NAME => target,
            _ => return Ok(None),
        };
        let declares = |name| caller.capabilities.get(name).is_some();
        let can_answer = declares("sampling") || declares("elicitation");
        let asks = || self.asks.lock().get(target).copied();
        let mut held = None;
        if asks() == Some(true) || (can_answer && asks().is_none()) {
            let mut queued = pin!(async {
                let identity_lock = self.lock_identity(caller.identity()).await;
                (identity_lock, self.call_lock.lock().await)
            });
            held = timeout(UNKNOWN_WAIT, &mut queued).await.ok();
            if held.is_none() && asks() == Some(true) {
                held = Some(timeout(ASKING_WAIT, queued).await?);
            }
        }
        let (identity_lock, call_lock) = held.filter(|_| asks() != Some(false)).unzip();
        Ok(Some(Turn {
            call_queue: self,
            target: target.to_owned(),
            asks: asks(),
            _identity_lock: identity_lock,
            call_lock,
        }))
    }

    async fn lock_identity(&self, identity: Identity) -> Arc<IdentityGuard> {
        let holder = self.holder.lock().upgrade();
        if let Some(guard) = holder.filter(|guard| guard.identity == identity) {
            return guard;
        }
        let _held = self.identity_lock.clone().lock_owned().await;
        let guard = Arc::new(IdentityGuard { identity, _held });
        *self.holder.lock() = Arc::downgrade(&guard);
        guard
    }
}

impl Turn<'_> {
    /// Lets the next call in once `call` has asked, and never returns.
    pub(super) async fn pass_on<T>(&mut self, call: &Call) -> T {
        call.asked.wait().await;
        self.learn(true);
        sleep(SETTLE).await;
        self.call_lock.take();
        std::future::pending().await
    }

    pub(super) fn learn(&self, asked: bool) {
        let mut asks = self.call_queue.asks.lock();
        if let Some(known) = asks.get_mut(&self.target) {
            *known |= asked;
        } else if asks.len() < MAX_REMEMBERED {
            asks.insert(self.target.clone(), asked);
        }
    }
}
