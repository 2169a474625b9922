//! The real tools' answers, from a recording.

use std::ops::Add;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::{
    BackendError, CancellationToken, Conversation, Observed, ToolHost, ToolOutput, ToolSpec,
    TurnContext, TurnOutcome, UserMessage, async_trait,
};
use serde_json::Value;

use super::format::{Answerer, StoredCall, describe_call};
use super::redact::UNNAMED;
use super::replay::Replayer;
use super::{RECORD_AGAIN, diff};

pub(super) struct ReplayedTools(pub(super) Replayer);

#[async_trait]
impl ToolHost for ReplayedTools {
    fn specs(&self) -> Arc<[ToolSpec]> {
        self.0.offered.clone()
    }

    /// Each answer is given once, since a tool need not say the same a second time.
    async fn call(&self, tool: &ToolSpec, arguments: Value, _: &CancellationToken) -> ToolOutput {
        let (redactor, progress) = (&self.0.store.redactor, &mut *self.0.progress.lock());
        let turns = &self.0.case.turns;
        let all = turns.iter().flat_map(|turn| &turn.calls).enumerate();
        let real = all.filter(|(_, call)| call.answered_by == Answerer::Tool);
        let equal = real.clone().filter(|(_, call)| {
            call.origin == tool.origin && redactor.same_json(&call.arguments, &arguments)
        });
        // Such a mark fits any password, and the tool would have refused a wrong one.
        let is_known = |call: &StoredCall| {
            !call.arguments.to_string().contains(UNNAMED)
                || redactor.restore_json(&call.arguments) == arguments
        };
        let mut known = equal.clone().filter(|(_, call)| is_known(call));
        if let Some((_, call)) = known.find(|(index, _)| progress.calls.insert(*index)) {
            progress
                .tool_times
                .push(call.took_ms.map(Duration::from_millis).into());
            return call.output(redactor);
        }

        let wanted = redactor.json(&arguments);
        let likeness = |call: &StoredCall| {
            let (old, new) = (call.arguments.to_string(), wanted.to_string());
            let values = wanted.as_object().into_iter().flatten();
            let same_values = values.filter(|(key, new)| call.arguments[key] == **new);
            let shared = diff::shared_start(&old, &new);
            (call.origin == tool.origin, same_values.count(), shared)
        };
        let hint = match (
            equal.clone().count(),
            real.max_by_key(|(_, call)| likeness(call)),
        ) {
            (0, None) => "it has no call to a real tool".to_owned(),
            (0, Some((_, nearest))) => format!("the nearest is {}", nearest.describe()),
            _ if equal.clone().any(|(_, call)| !is_known(call)) => {
                "a credential is hidden in the recorded call, so the two cannot be compared"
                    .to_owned()
            }
            (times, _) => {
                format!("it was made {times} time(s) there, and each answer has been given")
            }
        };
        let (path, call) = (self.0.path.display(), describe_call(&tool.name, &wanted));
        let cause =
            format!("{path} has no answer to {call}; {hint}. Mock the call, or {RECORD_AGAIN}");
        ToolOutput::fault(cause)
    }
}

/// A live model's conversation, whose turns also take the recorded time of their tool calls.
pub(super) struct WithToolTime(pub(super) Box<dyn Conversation>, pub(super) Replayer);

#[async_trait]
impl Conversation for WithToolTime {
    async fn turn(
        &mut self,
        input: UserMessage,
        context: &TurnContext,
    ) -> Result<TurnOutcome, BackendError> {
        let text = input.text.clone();
        let outcome = self.0.turn(input, context).await;
        let mut turn = context.transcribe(&text, outcome.clone());
        let mut times = std::mem::take(&mut self.1.progress.lock().tool_times);
        times.push(turn.duration);
        turn.duration = Observed::join(times, Add::add);
        context.set_turn(turn);
        outcome
    }

    async fn close(self: Box<Self>) {
        self.0.close().await;
    }
}
