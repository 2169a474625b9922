use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holodeck_core::{CancellationToken, async_trait};
use holodeck_runtime::KeptChat;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::{Claim, Key, MAX_QUEUED_TURNS, Store, lost, queue_is_full, too_many_conversations};
use crate::problem::{Kind, Problem};
use crate::{Limits, lock};

const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// Its lock is fair, so turns get it in the order that they came.
type Queue = Arc<tokio::sync::Mutex<KeptChat>>;

pub(super) struct Memory {
    limits: Limits,
    conversations: Mutex<Conversations>,
}

#[derive(Default)]
struct Conversations {
    entries: HashMap<Key, Entry>,
    bytes: usize,
}

struct Entry {
    queue: Queue,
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
        Arc::strong_count(&self.queue) - 1
    }

    fn is_over(&self, idle: Duration) -> bool {
        self.turns() == 0 && (self.bytes == 0 || self.used.elapsed() >= idle)
    }
}

impl Conversations {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.remove(key).map_or(0, |entry| entry.bytes);
    }

    fn remove_if_over(&mut self, key: &Key, idle: Duration) {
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
        Self { limits, conversations: Mutex::default() }
    }

    fn enqueue(&self, key: &Key) -> Result<Queue, Problem> {
        let (mut conversations, limits) = (lock(&self.conversations), &self.limits);
        conversations.remove_if_over(key, limits.idle);
        if conversations.refusal(key, limits).is_some() {
            conversations.sweep(limits.idle);
            conversations.refusal(key, limits).map_or(Ok(()), Err)?;
        }
        let entry = conversations.entries.entry(key.clone()).or_insert_with(|| Entry {
            queue: Arc::new(KeptChat::new(limits.messages).into()),
            bytes: 0,
            used: Instant::now(),
        });
        entry.used = Instant::now();
        if entry.turns() < MAX_QUEUED_TURNS { Ok(entry.queue.clone()) } else { Err(queue_is_full()) }
    }
}

#[async_trait]
impl Store for Memory {
    async fn claim<'a>(
        &'a self,
        key: &Key,
        cancel: &CancellationToken,
    ) -> Result<(Box<dyn Claim + 'a>, KeptChat), Problem> {
        let queue = self.enqueue(key)?;
        let chat = cancel.run_until_cancelled(queue.lock_owned()).await.ok_or_else(Problem::cancelled)?;
        // It may have been deleted while this turn waited.
        let is_ours = |entry: &Entry| Arc::ptr_eq(&entry.queue, OwnedMutexGuard::mutex(&chat));
        if !lock(&self.conversations).entries.get(key).is_some_and(is_ours) {
            return Err(lost());
        }
        let copy = chat.clone();
        Ok((Box::new(Held { store: self, key: key.clone(), chat }), copy))
    }

    async fn delete(&self, key: &Key) -> Result<(), Problem> {
        lock(&self.conversations).remove(key);
        Ok(())
    }

    async fn count(&self) -> Result<usize, Problem> {
        Ok(lock(&self.conversations).entries.values().filter(|entry| !entry.is_over(self.limits.idle)).count())
    }

    async fn maintain(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            lock(&self.conversations).sweep(self.limits.idle);
        }
    }
}

#[async_trait]
impl Claim for Held<'_> {
    async fn commit(mut self: Box<Self>, chat: KeptChat) -> Result<(), Problem> {
        let bytes = chat.history.bytes().max(1);
        let mut conversations = lock(&self.store.conversations);
        let is_ours = |entry: &&mut Entry| Arc::ptr_eq(&entry.queue, OwnedMutexGuard::mutex(&self.chat));
        let entry = conversations.entries.get_mut(&self.key).filter(is_ours).ok_or_else(lost)?;
        entry.used = Instant::now();
        let before = std::mem::replace(&mut entry.bytes, bytes);
        conversations.bytes = conversations.bytes - before + bytes;
        *self.chat = chat;
        Ok(())
    }

    async fn release(self: Box<Self>) {
        let Self { store, key, chat } = *self;
        drop(chat);
        lock(&store.conversations).remove_if_over(&key, store.limits.idle);
    }
}
