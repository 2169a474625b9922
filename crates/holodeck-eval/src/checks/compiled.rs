use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Past this many, the entries are dropped, so a suite of all different patterns stays small.
const MAX_ENTRIES: usize = 256;

/// Patterns or schemas that many cases share, each compiled once.
#[derive(Debug)]
pub(crate) struct Compiled<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Compiled<T> {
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
