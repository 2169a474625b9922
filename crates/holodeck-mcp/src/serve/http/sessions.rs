//! The sessions of handshake clients, bounded in number and in idle time.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::RpcError;
use crate::caller::random_id;
use crate::serve::host::Host;
use crate::serve::outbox::Outbox;
use crate::serve::session::Session;

const MAX_SESSIONS: usize = 10_000;
const MAX_OPEN_PER_SESSION: usize = 1024;
const IDLE_LIMIT: Duration = Duration::from_hours(1);

/// Least recently used first.
#[derive(Default)]
pub(super) struct Sessions(Mutex<LinkedHashMap<String, Entry>>);

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) session: Arc<Session>,
    pub(super) slots: Arc<Semaphore>,
    used: Instant,
}

impl Entry {
    fn is_idle(&self) -> bool {
        let standalone = self.session.standalone.lock().clone();
        self.session.running.lock().is_empty() && !standalone.as_ref().is_some_and(Outbox::is_open)
    }
}

impl Sessions {
    /// Gives the session its id. If there is no room, the one that has been idle longest goes.
    pub(super) fn add(&self, host: &Host, session: Arc<Session>) -> Result<String, RpcError> {
        let id = random_id()?;
        let mut all = self.0.lock();
        if all.len() >= MAX_SESSIONS {
            let idle = all.iter().find(|(_, entry)| entry.is_idle());
            let idle = idle.map(|(id, _)| id.clone());
            let full = || RpcError::new(RpcError::RATE_LIMITED, "Too many sessions are open");
            let evicted = idle.and_then(|id| all.remove(&id)).ok_or_else(full)?;
            host.end(&evicted.session);
        }
        let entry = Entry {
            session,
            slots: Arc::new(Semaphore::new(MAX_OPEN_PER_SESSION)),
            used: Instant::now(),
        };
        all.insert(id.clone(), entry);
        Ok(id)
    }

    pub(super) fn get(&self, id: &str) -> Option<Entry> {
        let mut all = self.0.lock();
        let entry = all.to_back(id)?;
        entry.used = Instant::now();
        Some(entry.clone())
    }

    pub(super) fn end(&self, host: &Host, id: &str) {
        let entry = self.0.lock().remove(id);
        entry.inspect(|entry| host.end(&entry.session));
    }

    pub(super) fn end_all(&self) {
        for (_, entry) in self.0.lock().drain() {
            entry.session.end();
        }
    }

    /// Ends idle sessions, for ever.
    pub(super) async fn expire(&self, host: &Host) {
        loop {
            tokio::time::sleep(IDLE_LIMIT / 10).await;
            self.0.lock().retain(|_, entry| {
                if !entry.is_idle() {
                    entry.used = Instant::now();
                } else if entry.used.elapsed() > IDLE_LIMIT {
                    host.end(&entry.session);
                    return false;
                }
                true
            });
        }
    }
}
