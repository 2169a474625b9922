use std::io;

use crate::report::{Listener, RunEvent};

/// The listeners. One that fails is dropped, and the others still hear everything.
pub(super) struct Audience {
    listeners: Vec<Box<dyn Listener>>,
    pub(super) failure: Option<io::Error>,
}

impl Audience {
    pub(super) fn new(listeners: Vec<Box<dyn Listener>>) -> Self {
        Self { listeners, failure: None }
    }

    pub(super) fn tell(&mut self, event: &RunEvent<'_>) {
        let failure = &mut self.failure;
        self.listeners.retain_mut(|listener| listener.on(event).map_err(|error| failure.get_or_insert(error)).is_ok());
    }

    pub(super) fn note<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.get_or_insert(error)).ok()
    }
}
