use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holodeck_core::{CancellationToken, async_trait};
use holodeck_runtime::KeptChat;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::{Claim, Key, MAX_IN_LINE, Store, line_is_full, lost, too_many_conversations};
use crate::problem::{Kind, Problem};
use crate::{Limits, lock};

const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// Its lock is fair, so turns get it in the order that they came.
type Line = Arc<tokio::sync::Mutex<KeptChat>>;

pub(super) struct Memory {
    limits: Limits,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    entries: HashMap<Key, Entry>,
    bytes: usize,
}

struct Entry {
    line: Line,
    /// 0 until a turn is kept.
    bytes: usize,
    used: Instant,
}

struct Held<'a> {
    store: &'a Memory,
    key: Key,
    chat: OwnedMutexGuard<KeptChat>,
}

impl Entry {
    fn turns(&self) -> usize {
        Arc::strong_count(&self.line) - 1
    }

    fn is_over(&self, idle: Duration) -> bool {
        self.turns() == 0 && (self.bytes == 0 || self.used.elapsed() >= idle)
    }
}

impl Shelf {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.remove(key).map_or(0, |entry| entry.bytes);
    }

    fn tidy(&mut self, key: &Key, idle: Duration) {
        if self.entries.get(key).is_some_and(|entry| entry.is_over(idle)) {
            self.remove(key);
        }
    }

    fn sweep(&mut self, idle: Duration) {
        self.bytes -=
            self.entries.extract_if(|_, entry| entry.is_over(idle)).map(|(_, entry)| entry.bytes).sum::<usize>();
    }

    fn refusal(&self, key: &Key, limits: &Limits) -> Option<Problem> {
        if self.bytes >= limits.history_bytes {
            let message = "the memory for conversations is full; try again later";
            return Some(Problem::new(Kind::Capacity(self.entries.len()), message));
        }
        let is_full = self.entries.len() >= limits.conversations && !self.entries.contains_key(key);
        is_full.then(|| too_many_conversations(limits.conversations))
    }
}

impl Memory {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, shelf: Mutex::default() }
    }

    fn join_line(&self, key: &Key) -> Result<Line, Problem> {
        let (mut shelf, limits) = (lock(&self.shelf), &self.limits);
        shelf.tidy(key, limits.idle);
        if shelf.refusal(key, limits).is_some() {
            shelf.sweep(limits.idle);
            shelf.refusal(key, limits).map_or(Ok(()), Err)?;
        }
        let entry = shelf.entries.entry(key.clone()).or_insert_with(|| Entry {
            line: Arc::new(KeptChat::new(limits.messages).into()),
            bytes: 0,
            used: Instant::now(),
        });
        entry.used = Instant::now();
        if entry.turns() < MAX_IN_LINE { Ok(entry.line.clone()) } else { Err(line_is_full()) }
    }
}

#[async_trait]
impl Store for Memory {
    async fn claim<'a>(
        &'a self,
        key: &Key,
        cancel: &CancellationToken,
    ) -> Result<(Box<dyn Claim + 'a>, KeptChat), Problem> {
        let line = self.join_line(key)?;
        let chat = cancel.run_until_cancelled(line.lock_owned()).await.ok_or_else(Problem::cancelled)?;
        // It may have been deleted while this turn waited.
        let is_ours = |entry: &Entry| Arc::ptr_eq(&entry.line, OwnedMutexGuard::mutex(&chat));
        if !lock(&self.shelf).entries.get(key).is_some_and(is_ours) {
            return Err(lost());
        }
        let copy = chat.clone();
        Ok((Box::new(Held { store: self, key: key.clone(), chat }), copy))
    }

    async fn delete(&self, key: &Key) -> Result<(), Problem> {
        lock(&self.shelf).remove(key);
        Ok(())
    }

    async fn count(&self) -> Result<usize, Problem> {
        Ok(lock(&self.shelf).entries.values().filter(|entry| !entry.is_over(self.limits.idle)).count())
    }

    async fn maintain(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            lock(&self.shelf).sweep(self.limits.idle);
        }
    }
}

#[async_trait]
impl Claim for Held<'_> {
    async fn commit(mut self: Box<Self>, chat: KeptChat) -> Result<(), Problem> {
        let bytes = chat.history.bytes().max(1);
        let mut shelf = lock(&self.store.shelf);
        let is_ours = |entry: &&mut Entry| Arc::ptr_eq(&entry.line, OwnedMutexGuard::mutex(&self.chat));
        let entry = shelf.entries.get_mut(&self.key).filter(is_ours).ok_or_else(lost)?;
        entry.used = Instant::now();
        let before = std::mem::replace(&mut entry.bytes, bytes);
        shelf.bytes = shelf.bytes - before + bytes;
        *self.chat = chat;
        Ok(())
    }

    async fn release(self: Box<Self>) {
        let Self { store, key, chat } = *self;
        drop(chat);
        lock(&store.shelf).tidy(&key, store.limits.idle);
    }
}
