use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use holodeck_core::exact_json;
use holodeck_core::{
    BackendError, CancellationToken, Conversation, ErrorKind, Event, Message, TurnContext, TurnOutcome, UserMessage,
};
use tokio::time::{Instant, timeout};

use super::AgentRuntime;
use crate::recording::Take;
use crate::spans::{SessionTrace, TurnTrace};
use crate::tools::{ActiveMocks, MockSet, TurnTools};
use crate::turn::{Played, TurnReport, asides_of};

/// How long a cancelled backend has to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

/// One conversation with a running agent.
pub struct Session<'a> {
    runtime: &'a AgentRuntime,
    conversation: Box<dyn Conversation>,
    /// Nearest first.
    mocks: [Arc<ActiveMocks>; 2],
    trace: SessionTrace,
    /// The history, only if spans hold content.
    recorded: Vec<Message>,
    take: Take,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        runtime: &'a AgentRuntime,
        conversation: Box<dyn Conversation>,
        mocks: [&MockSet; 2],
        trace: SessionTrace,
        recorded: Vec<Message>,
    ) -> Self {
        Self { runtime, conversation, mocks: mocks.map(MockSet::activate), trace, recorded, take: Take::default() }
    }

    pub(super) fn with_take(self, take: Take) -> Self {
        Self { take, ..self }
    }

    /// Runs one turn within the agent's time limit. `mocks` answer ahead of all others.
    pub async fn turn(&mut self, input: UserMessage, mocks: &MockSet, cancel: &CancellationToken) -> TurnReport {
        self.run_turn(input, mocks, cancel, None::<fn(Event<'_>)>).await
    }

    /// [`turn`](Self::turn), telling `listener` of each event as it happens. Events are not redacted.
    pub async fn streamed_turn(
        &mut self,
        input: impl Into<UserMessage>,
        mocks: &MockSet,
        cancel: &CancellationToken,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> TurnReport {
        self.run_turn(input.into(), mocks, cancel, Some(listener)).await
    }

    async fn run_turn(
        &mut self,
        input: UserMessage,
        mocks: &MockSet,
        cancel: &CancellationToken,
        listener: Option<impl Fn(Event<'_>) + Send + Sync + 'static>,
    ) -> TurnReport {
        let runtime = self.runtime;
        let _slot = match &runtime.turn_slots {
            Some(slots) => cancel.run_until_cancelled(slots.acquire()).await,
            None => None,
        };
        let own_mocks = mocks.activate();
        let layers = std::iter::once(own_mocks.clone()).chain(self.mocks.clone()).collect();
        let trace = TurnTrace::start(&self.trace, &runtime.subject, &self.recorded, &input.text);
        let span = trace.as_ref().map(|trace| trace.span.clone()).unwrap_or_default();
        let tools = Arc::new(TurnTools::new(runtime.toolbox.clone(), layers, trace.clone(), self.take.clone()));
        let mut context = TurnContext::default()
            .with_tools(tools.clone())
            .with_cancellation(cancel.child_token())
            .with_time_limit(runtime.turn_limit);
        let of_model_calls = Arc::<Mutex<f64>>::default();
        if listener.is_some() || trace.is_some() {
            let (trace, spent) = (trace.clone(), of_model_calls.clone());
            context = context.with_listener(move |event| {
                if let Event::ModelCallFinished(call) = event {
                    *spent.lock().unwrap_or_else(PoisonError::into_inner) += call.cost_usd.unwrap_or_default();
                }
                listener.iter().for_each(|listener| listener(event));
                trace.iter().for_each(|trace| trace.on(event));
            });
        }

        let Played { mut outcome, asides: mut also_said, calls, duration } =
            span.around(self.play(input, &context, &tools)).await;

        if let Some(answer) = outcome.as_ref().ok().filter(|_| span.takes_content()) {
            self.recorded.extend_from_slice(&answer.messages);
        }

        let of_turn = outcome.as_ref().ok().and_then(|answer| answer.cost_usd);
        let spent_usd = of_turn.unwrap_or(*of_model_calls.lock().unwrap_or_else(PoisonError::into_inner));
        let mut refused_reply = None;
        if let (Some(schema), Ok(answer)) = (&runtime.response_format, &mut outcome) {
            match schema.parse(&answer.text) {
                Ok(json) => {
                    let as_spelt = std::mem::take(&mut answer.text);
                    answer.text = exact_json::spaced(&json, &as_spelt);
                    also_said.extend((as_spelt != answer.text).then_some(as_spelt));
                }
                Err(cause) => {
                    let hint = if answer.truncated { "; it was cut at `model.max_tokens`" } else { "" };
                    let message = format!("the reply does not meet `response_format`: {cause}{hint}");
                    refused_reply = Some(std::mem::take(&mut answer.text));
                    outcome = Err(BackendError::new(ErrorKind::InvalidReply, message));
                }
            }
        }
        let report =
            TurnReport { outcome, refused_reply, also_said, spent_usd, calls, duration, idle_mocks: own_mocks.idle() };
        trace.iter().for_each(|trace| trace.finish(&report));
        report
    }

    async fn play(&mut self, input: UserMessage, context: &TurnContext, tools: &TurnTools) -> Played {
        if let Some(replayed) =
            self.take.replay_turn(&input, context, &|tool, arguments| tools.stand_in(tool, arguments))
        {
            return replayed;
        }
        let started = Instant::now();
        let outcome = self.within_limit(input.clone(), context).await;
        let duration = started.elapsed().saturating_sub(context.time_held_back());
        let asides = outcome.as_ref().map(asides_of).unwrap_or_default();
        let mut played = Played { outcome, asides, calls: context.tool_calls(), duration };
        self.take.note_turn(&input, &mut played, tools.hosted_calls());
        played
    }

    async fn within_limit(&mut self, input: UserMessage, context: &TurnContext) -> Result<TurnOutcome, BackendError> {
        let limit = self.runtime.turn_limit;
        let cancel = context.cancellation();
        let mut turn = pin!(self.conversation.turn(input, context));
        let error = tokio::select! {
            biased;
            outcome = &mut turn => return outcome,
            () = cancel.cancelled() => BackendError::cancelled(),
            () = context.time_is_up() => {
                let fix = "raise `execution.llm_timeout`, or pass --timeout to `test`";
                BackendError::new(ErrorKind::Timeout, format!("timed out with no answer after {} s; {fix}", limit.as_secs_f64()))
            }
        };
        cancel.cancel();
        // Whatever it returns now is too late to count.
        let _ = timeout(GRACE, turn).await;
        Err(error)
    }

    /// The tools of the conversation's own mocks that have answered no call.
    pub fn idle_mocks(&self) -> Vec<String> {
        self.mocks[0].idle()
    }

    /// Ends the conversation.
    pub async fn close(self) {
        self.runtime.close(self.conversation).await;
    }
}
