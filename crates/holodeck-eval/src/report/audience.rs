use std::io;

use super::{Listener, RunEvent};

/// The listeners. One that fails is dropped, and the others still hear everything.
pub(crate) struct Audience {
    listeners: Vec<Box<dyn Listener>>,
    pub(crate) failure: Option<io::Error>,
}

impl Audience {
    pub(crate) fn new(listeners: Vec<Box<dyn Listener>>) -> Self {
        Self { listeners, failure: None }
    }

    pub(crate) fn tell(&mut self, event: &RunEvent<'_>) {
        let failure = &mut self.failure;
        self.listeners.retain_mut(|listener| listener.on(event).map_err(|error| failure.get_or_insert(error)).is_ok());
    }

    pub(crate) fn note<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.get_or_insert(error)).ok()
    }
}
