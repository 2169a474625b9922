use std::sync::Arc;

use holodeck_core::{
    BackendError, CancellationToken, Conversation, ErrorKind, Event, Message, Observed, Schema,
    ToolHost, ToolOutput, ToolSpec, Turn, TurnContext, UserMessage, async_trait, exact_json,
};
use holodeck_mcp::mocking::ActiveMocks;
use serde_json::Value;

use super::AgentRuntime;
use crate::spans::{SessionTrace, TurnTrace};
use crate::tools::{MockedTools, Mocks, Toolbox};

/// One conversation with a running agent.
pub struct Session<'a> {
    pub(super) runtime: &'a AgentRuntime,
    pub(super) conversation: Box<dyn Conversation>,
    pub(super) tools: Arc<dyn ToolHost>,
    /// What is behind those.
    pub(super) toolbox: Arc<Toolbox>,
    /// The agent's own.
    pub(super) mocks: Arc<ActiveMocks>,
    pub(super) trace: SessionTrace,
    /// The history, only if spans hold content.
    pub(super) history: Vec<Message>,
}

impl Session<'_> {
    /// Runs one turn within the agent's time limit. `mocks` answer ahead of the agent's.
    /// The caller fills in [`Turn::input`], so that no second copy of an attachment is held.
    pub async fn turn(
        &mut self,
        input: UserMessage,
        mocks: &Mocks,
        cancel: &CancellationToken,
    ) -> Turn {
        let run = self.run_turn(input, mocks, None, cancel, |context| context);
        run.await
    }

    /// Runs one turn, and tells `listener` of each event as it happens. Events are not redacted.
    pub async fn streamed_turn(
        &mut self,
        input: impl Into<UserMessage>,
        cancel: &CancellationToken,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Turn {
        self.client_turn(Some(input.into()), None, cancel, listener)
            .await
    }

    /// A streamed turn that also offers a client's `tools`, which no mock answers. With no
    /// `input` it goes on from the tools' results that end the history.
    pub async fn client_turn(
        &mut self,
        input: Option<UserMessage>,
        tools: Option<Arc<dyn ToolHost>>,
        cancel: &CancellationToken,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Turn {
        let (is_resumed, input) = (input.is_none(), input.unwrap_or_default());
        let (text, mocks) = (input.text.clone(), Mocks::default());
        let run = self.run_turn(input, &mocks, tools, cancel, |context| {
            context.with_listener(listener).resumed(is_resumed)
        });
        let mut turn = run.await;
        turn.input = text;
        turn
    }

    async fn run_turn(
        &mut self,
        input: UserMessage,
        mocks: &Mocks,
        client_tools: Option<Arc<dyn ToolHost>>,
        cancel: &CancellationToken,
        listen: impl FnOnce(TurnContext) -> TurnContext,
    ) -> Turn {
        let runtime = self.runtime;
        let _slot = match &runtime.turn_slots {
            Some(slots) => cancel.run_until_cancelled(slots.acquire()).await,
            None => None,
        };
        let trace = TurnTrace::start(&self.trace, &runtime.subject, &self.history, &input.text);
        let span = trace.as_ref().map(|it| it.span.clone()).unwrap_or_default();
        let mut mocks = mocks.clone();
        mocks.in_force.push(self.mocks.clone());
        let tools = MockedTools {
            inner: self.tools.clone(),
            toolbox: runtime.toolbox.clone(),
            catalog: runtime.catalog.clone(),
            mocks,
            trace: trace.clone(),
        };
        let tools: Arc<dyn ToolHost> = match client_tools {
            Some(client) => Arc::new(WithClient { own: tools, client }),
            None => Arc::new(tools),
        };
        let mut context = listen(TurnContext::default())
            .with_cancellation(cancel.child_token())
            .with_tools(tools)
            .with_time_limit(runtime.turn_limit)
            .with_visibility(runtime.capabilities.visibility);
        if let Some(trace) = trace.clone() {
            context = context.with_listener(move |event| trace.on(event));
        }

        if let Some(clock) = &self.toolbox.clock {
            *clock.lock() = context.clock();
        }

        let outcome = span.around(self.conversation.turn(input, &context)).await;
        let mut turn = context.transcribe("", outcome);
        if span.takes_content() {
            self.history.extend_from_slice(&turn.messages);
        }
        if let Some(schema) = &runtime.response_format
            && !context.awaits_client()
        {
            hold_to_format(&mut turn, schema);
        }
        trace.iter().for_each(|trace| trace.finish(&turn));
        turn
    }

    pub fn takes_images(&self) -> bool {
        self.runtime.takes_images()
    }

    pub async fn close(self) {
        self.runtime.close(self.conversation).await;
        // A server may write its files only as it ends, and checks come next.
        self.toolbox.stop_own_servers().await;
    }
}

/// The agent's tools, and after them a client's, whose names are others.
struct WithClient {
    own: MockedTools,
    client: Arc<dyn ToolHost>,
}

#[async_trait]
impl ToolHost for WithClient {
    fn specs(&self) -> Arc<[ToolSpec]> {
        let (own, client) = (self.own.specs(), self.client.specs());
        own.iter().chain(client.iter()).cloned().collect()
    }

    async fn call(
        &self,
        tool: &ToolSpec,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        if self.client.specs().contains(tool) {
            self.client.call(tool, arguments, cancel).await
        } else {
            self.own.call(tool, arguments, cancel).await
        }
    }
}

/// Spells a JSON reply in one way, or makes it the turn's error if it does not meet `schema`.
fn hold_to_format(turn: &mut Turn, schema: &Schema) {
    let (Observed::Complete(reply) | Observed::Partial(reply)) = &mut turn.reply else {
        return;
    };
    match schema.parse(reply) {
        Ok(json) => {
            let as_written = std::mem::take(reply);
            *reply = exact_json::spaced(&json, &as_written);
            // `not_contains` must still find what the model wrote.
            if let (true, Observed::Complete(said) | Observed::Partial(said)) =
                (as_written != *reply, &mut turn.commentary)
            {
                said.push(as_written);
            }
        }
        Err(cause) => {
            let mut message = format!("the reply does not meet `response_format`: {cause}");
            if turn.truncated {
                message += "; it was cut at `model.max_tokens`";
            }
            turn.error = Some(BackendError::new(ErrorKind::InvalidReply, message));
        }
    }
}
