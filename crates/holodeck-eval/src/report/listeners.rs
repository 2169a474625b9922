use super::{Listener, RunEvent};
use crate::error::RunError;

/// The listeners of a run. One that fails is dropped, and the others still hear everything.
#[derive(Default)]
pub(crate) struct Listeners {
    pub(crate) all: Vec<Box<dyn Listener>>,
    /// The first thing that went wrong, which stops the run.
    pub(crate) failure: Option<RunError>,
}

impl Listeners {
    pub(crate) fn tell(&mut self, event: &RunEvent<'_>) {
        let failure = &mut self.failure;
        self.all.retain_mut(|listener| {
            listener
                .on(event)
                .map_err(|error| failure.get_or_insert(error.into()))
                .is_ok()
        });
    }

    pub(crate) fn note<T>(&mut self, result: Result<T, impl Into<RunError>>) -> Option<T> {
        result
            .map_err(|error| self.failure.get_or_insert(error.into()))
            .ok()
    }
}
