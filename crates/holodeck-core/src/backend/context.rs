use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::clock::TurnClock;
use super::{Event, ToolCall, ToolHost, ToolOrigin, ToolOutput, ToolRecord, ToolSpec};

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// What one turn runs with: its tools, its listener and its cancellation. It also keeps
/// the turn's tool calls, so that they are known even if the turn fails.
///
/// Clones share the same turn. Make a new context for each turn.
#[derive(Clone, Default)]
pub struct TurnContext {
    tools: Option<Arc<dyn ToolHost>>,
    listeners: Vec<Listener>,
    cancel: CancellationToken,
    clock: Arc<TurnClock>,
    limit: Option<Duration>,

    calls: Arc<Mutex<Vec<(Instant, ToolRecord)>>>,
}

impl TurnContext {
    /// Offers `tools` to the model.
    #[must_use]
    pub fn with_tools(mut self, tools: Arc<dyn ToolHost>) -> Self {
        self.tools = Some(tools);
        self
    }

    /// Sends the turn's events to `listener` too, which must not block.
    #[must_use]
    pub fn with_listener(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Ends the turn when `cancel` is cancelled.
    #[must_use]
    pub fn with_cancellation(mut self, cancel: CancellationToken) -> Self {
        self.cancel = cancel;
        self
    }

    /// Says that the caller will cancel the turn after `limit`.
    #[must_use]
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.limit = Some(limit);
        self
    }

    pub(super) fn clock(&self) -> &TurnClock {
        &self.clock
    }

    /// Resolves at the time limit. Waiting for the run's pace does not count towards it.
    #[doc(hidden)]
    pub async fn time_is_up(&self) {
        self.clock.reaches(self.limit.unwrap_or(Duration::MAX)).await;
    }

    /// How long the turn has waited for the run's pace.
    #[doc(hidden)]
    pub fn time_held_back(&self) -> Duration {
        self.clock.stopped_for()
    }

    /// Cancelled when the turn should stop.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// The time until the caller cancels the turn, if it has said so.
    pub fn time_left(&self) -> Option<Duration> {
        self.limit.map(|limit| limit.saturating_sub(self.clock.elapsed()))
    }

    /// Tells the listener. Tool events come from the methods below instead.
    pub fn emit(&self, event: Event<'_>) {
        self.listeners.iter().for_each(|listener| listener(event));
    }

    /// The tools on offer now.
    pub fn tools(&self) -> Arc<[ToolSpec]> {
        self.tools.as_ref().map(|tools| tools.specs()).unwrap_or_default()
    }

    /// Runs and records a call. A bad name or bad arguments come back as an output, so
    /// that the model can correct itself.
    pub async fn call_tool(&self, call: &ToolCall) -> ToolOutput {
        let specs = self.tools();
        let spec = specs.iter().find(|spec| spec.name == call.name);
        let index = self.start(call, spec.and_then(|spec| spec.origin.clone()));
        let output = match (self.tools.as_ref().zip(spec), call.parsed_arguments()) {
            (Some((host, spec)), Ok(arguments)) => host.call(spec, arguments, &self.cancel).await,
            (Some(_), Err(cause)) => ToolOutput::rejected(cause),
            (None, _) => ToolOutput::rejected(format!("there is no tool named `{}`", call.name)),
        };
        self.finish(index, output.clone());
        output
    }

    /// Records the start of a call that the backend runs itself.
    pub fn tool_started(&self, call: &ToolCall, origin: Option<ToolOrigin>) {
        self.start(call, origin);
    }

    /// Runs one of the offered tools without recording it, for a backend that has its own
    /// names for them and records with [`tool_started`](Self::tool_started).
    pub async fn run_tool(&self, tool: &ToolSpec, arguments: serde_json::Value) -> ToolOutput {
        match &self.tools {
            Some(host) => host.call(tool, arguments, &self.cancel).await,
            None => ToolOutput::rejected(format!("there is no tool named `{}`", tool.name)),
        }
    }

    /// Records the answer to a call given to [`tool_started`](Self::tool_started).
    pub fn tool_finished(&self, call_id: &str, output: ToolOutput) {
        let is_waiting = |(_, record): &(_, ToolRecord)| record.call.id == call_id && record.duration.is_none();
        let index = self.calls().iter().position(is_waiting);
        if let Some(index) = index {
            self.finish(index, output);
        }
    }

    /// Every call so far, in the order that the model made them.
    pub fn tool_calls(&self) -> Vec<ToolRecord> {
        self.calls().iter().map(|(_, record)| record.clone()).collect()
    }

    fn start(&self, call: &ToolCall, origin: Option<ToolOrigin>) -> usize {
        self.emit(Event::ToolCallStarted(call));
        let output = ToolOutput::fault("no result received");
        let mut calls = self.calls();
        calls.push((
            Instant::now(),
            ToolRecord { started: self.clock.elapsed(), ..ToolRecord::new(call.clone(), origin, output) },
        ));
        calls.len() - 1
    }

    fn finish(&self, index: usize, output: ToolOutput) {
        let finished = {
            let (started, record) = &mut self.calls()[index];
            record.output = output;
            record.duration = Some(started.elapsed());
            // The listener runs outside the lock, so it gets a copy.
            (!self.listeners.is_empty()).then(|| record.clone())
        };
        if let Some(record) = finished {
            self.emit(Event::ToolCallFinished(&record));
        }
    }

    fn calls(&self) -> MutexGuard<'_, Vec<(Instant, ToolRecord)>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for TurnContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnContext").finish_non_exhaustive()
    }
}
