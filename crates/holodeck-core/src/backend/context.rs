use std::fmt;
use std::ops::Add;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::clock::TurnClock;
use super::{
    BackendError, Event, Message, Responder, ToolCall, ToolHost, ToolOrigin, ToolOutput, ToolRecord, ToolSpec,
    TurnOutcome, Usage, Visibility,
};
use crate::{Observed, Turn};

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// What one turn runs with: its tools, its listener and its cancellation. It also keeps
/// what happens, so that the [`Turn`] is known even if it fails.
///
/// Clones share the same turn. Make a new context for each turn.
#[derive(Clone, Default)]
pub struct TurnContext {
    tools: Option<Arc<dyn ToolHost>>,
    listeners: Vec<Listener>,
    cancel: CancellationToken,
    clock: Arc<TurnClock>,
    limit: Option<Duration>,

    visibility: Visibility,
    seen: Arc<Mutex<Seen>>,
}

/// What has happened so far.
#[derive(Default)]
struct Seen {
    calls: Vec<(Instant, ToolRecord)>,
    models: Vec<String>,
    usage: Option<Usage>,
    cost_usd: Option<f64>,
    /// The whole account, where a wrapper around the backend has given it.
    turn: Option<Turn>,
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

    /// Says what the backend can miss.
    #[doc(hidden)]
    #[must_use]
    pub fn with_visibility(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
    }

    pub(super) fn clock(&self) -> &TurnClock {
        &self.clock
    }

    /// Resolves at the time limit. Waiting for the run's pace does not count towards it.
    #[doc(hidden)]
    pub async fn time_is_up(&self) {
        self.clock.reaches(self.limit.unwrap_or(Duration::MAX)).await;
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
        if let Event::ModelCallFinished(call) = event {
            let (seen, model) = (&mut *self.seen(), call.response_model.as_ref().unwrap_or(&call.model));
            if !seen.models.contains(model) {
                seen.models.push(model.clone());
            }
            seen.usage = seen.usage.into_iter().chain(call.usage).reduce(Add::add);
            seen.cost_usd = seen.cost_usd.into_iter().chain(call.cost_usd).reduce(Add::add);
        }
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
        let output = match (spec, call.parsed_arguments()) {
            (Some(spec), Ok(arguments)) => self.run_tool(spec, arguments).await,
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
        let output = self.run_tool_at_once(tool, arguments).await;
        match output.responder {
            Responder::Mock { delay } if !delay.is_zero() => {
                let waited = self.cancel.run_until_cancelled(tokio::time::sleep(delay)).await;
                if waited.is_some() { output } else { ToolOutput::cancelled().by(output.responder) }
            }
            _ => output,
        }
    }

    /// [`run_tool`](Self::run_tool), without waiting out a mock's delay.
    #[doc(hidden)]
    pub async fn run_tool_at_once(&self, tool: &ToolSpec, arguments: serde_json::Value) -> ToolOutput {
        match &self.tools {
            Some(host) => host.call(tool, arguments, &self.cancel).await,
            None => ToolOutput::rejected(format!("there is no tool named `{}`", tool.name)),
        }
    }

    /// Records the answer to a call given to [`tool_started`](Self::tool_started).
    pub fn tool_finished(&self, call_id: &str, output: ToolOutput) {
        let is_waiting = |(_, record): &(_, ToolRecord)| record.call.id == call_id && record.duration.is_none();
        let index = self.seen().calls.iter().position(is_waiting);
        if let Some(index) = index {
            self.finish(index, output);
        }
    }

    /// Every call so far, in the order that the model made them.
    pub fn tool_calls(&self) -> Vec<ToolRecord> {
        self.seen().calls.iter().map(|(_, record)| record.clone()).collect()
    }

    /// The account of the turn, which has ended in `outcome`.
    #[doc(hidden)]
    pub fn transcribe(&self, input: &str, outcome: Result<TurnOutcome, BackendError>) -> Turn {
        let seen = &mut *self.seen();
        if let Some(turn) = seen.turn.take() {
            return turn;
        }
        let calls = seen.calls.iter().map(|(_, record)| record.clone()).collect();
        let mut turn = Turn {
            tool_calls: Observed::new(calls, outcome.is_ok() && !self.visibility.misses_tool_calls),
            usage: seen.usage.map_or(Observed::Missing, Observed::Partial),
            cost_usd: seen.cost_usd.map_or(Observed::Missing, Observed::Partial),
            duration: Observed::Complete(self.clock.elapsed()),
            models: seen.models.clone(),
            ..Turn::new(input)
        };
        match outcome {
            Ok(TurnOutcome { text, truncated, usage, cost_usd, messages }) => {
                (turn.reply, turn.truncated) = (Observed::new(text, !truncated), truncated);
                turn.commentary = Observed::new(commentary(&messages), !self.visibility.misses_commentary);
                turn.usage = usage.map_or(turn.usage, Observed::Complete);
                turn.cost_usd = cost_usd.map_or(turn.cost_usd, Observed::Complete);
                turn.messages = messages;
            }
            Err(error) => turn.error = Some(error),
        }
        turn
    }

    /// Has [`transcribe`](Self::transcribe) give `turn`, for a wrapper that knows more than the context saw.
    #[doc(hidden)]
    pub fn set_turn(&self, turn: Turn) {
        self.seen().turn = Some(turn);
    }

    fn start(&self, call: &ToolCall, origin: Option<ToolOrigin>) -> usize {
        self.emit(Event::ToolCallStarted(call));
        let output = ToolOutput::fault("no result received");
        let calls = &mut self.seen().calls;
        calls.push((
            Instant::now(),
            ToolRecord { started: self.clock.elapsed(), ..ToolRecord::new(call.clone(), origin, output) },
        ));
        calls.len() - 1
    }

    fn finish(&self, index: usize, output: ToolOutput) {
        let finished = {
            let (started, record) = &mut self.seen().calls[index];
            record.output = output;
            record.duration = Some(started.elapsed());
            // The listener runs outside the lock, so it gets a copy.
            (!self.listeners.is_empty()).then(|| record.clone())
        };
        if let Some(record) = finished {
            self.emit(Event::ToolCallFinished(&record));
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the model said other than its reply.
fn commentary(messages: &[Message]) -> Vec<String> {
    let said = messages.iter().filter_map(|said| if let Message::Assistant(said) = said { Some(said) } else { None });
    let texts =
        said.flat_map(|said| [Some(&said.commentary), Some(&said.text).filter(|_| !said.tool_calls.is_empty())]);
    texts.flatten().filter(|text| !text.trim().is_empty()).cloned().collect()
}

impl fmt::Debug for TurnContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnContext").finish_non_exhaustive()
    }
}
