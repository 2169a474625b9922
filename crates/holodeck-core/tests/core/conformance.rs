use std::sync::Arc;

use holodeck_core::testing::{ScriptedModel, check_backend};
use holodeck_core::{
    AgentBackend, BackendError, Capabilities, ChatModel, Message, ModelReply, ModelRequest,
    ToolLoop, TurnContext, async_trait,
};

#[tokio::test]
async fn the_tool_loop_conforms() {
    let left_out = check_backend(|script, config| async move {
        Arc::new(ToolLoop::new(ScriptedModel::new(script), &config)) as Arc<dyn AgentBackend>
    });
    assert_eq!(left_out.await.unwrap(), [""; 0]);
}

/// Sends only the last message, and hides errors in a reply.
struct Careless(ScriptedModel);

#[async_trait]
impl ChatModel for Careless {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn complete(
        &self,
        mut request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        request.messages = request
            .messages
            .last_chunk::<1>()
            .map_or(&[] as &[Message], |last| last);
        Ok(self
            .0
            .complete(request, context)
            .await
            .unwrap_or_else(|error| ModelReply::new(error.to_string(), Vec::new())))
    }
}

#[tokio::test]
async fn the_suite_catches_a_backend_that_does_not() {
    let result = check_backend(|script, config| async move {
        Arc::new(ToolLoop::new(Careless(ScriptedModel::new(script)), &config))
            as Arc<dyn AgentBackend>
    });
    let failures = result.await.unwrap_err().to_string();
    crate::assert_has(
        &failures,
        &[
            "remembers_earlier_turns",
            "opens_with_history",
            "a_failed_turn_is_an_error",
        ],
    );
    assert!(!failures.contains("keeps_conversations_apart"));
}
