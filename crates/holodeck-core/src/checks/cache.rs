use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use fancy_regex::Regex;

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
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = entries().get(source) {
            return Some(known.clone());
        }
        let compiled = Arc::new(compile()?);
        let mut entries = entries();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(source.to_owned(), compiled.clone());
        Some(compiled)
    }
}
