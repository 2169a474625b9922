use holodeck_core::{
    AgentBackend, BackendError, Capabilities, Conversation, ConversationOptions, ErrorKind,
    TurnContext, TurnOutcome, UserMessage, async_trait,
};

/// A backend that asks no model, for a run in which a layer has every answer.
#[derive(Clone, Default)]
pub(crate) struct Offline(pub(crate) Capabilities);

#[async_trait]
impl AgentBackend for Offline {
    fn capabilities(&self) -> Capabilities {
        self.0.clone()
    }

    async fn open(&self, _: ConversationOptions) -> Result<Box<dyn Conversation>, BackendError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Conversation for Offline {
    async fn turn(&mut self, _: UserMessage, _: &TurnContext) -> Result<TurnOutcome, BackendError> {
        let message = "no model may be asked in this run";
        Err(BackendError::new(ErrorKind::Rejected, message))
    }
}
