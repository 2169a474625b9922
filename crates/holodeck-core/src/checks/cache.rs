use std::collections::HashMap;
use std::sync::Arc;

use fancy_regex::Regex;
use parking_lot::Mutex;

use crate::Schema;

/// Past this many, the entries are dropped, so a suite of all different patterns stays small.
const MAX_ENTRIES: usize = 256;

/// The patterns and schemas that many cases share, each compiled once.
#[derive(Debug, Default)]
pub struct CheckCache {
    pub(super) regexes: Cache<Regex>,
    pub(super) schemas: Cache<Schema>,
}

#[derive(Debug)]
pub(super) struct Cache<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cache<T> {
    pub(super) fn get(&self, source: &str, compile: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
        if let Some(known) = self.0.lock().get(source) {
            return Some(known.clone());
        }
        let compiled = Arc::new(compile()?);
        let mut entries = self.0.lock();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(source.to_owned(), compiled.clone());
        Some(compiled)
    }
}
