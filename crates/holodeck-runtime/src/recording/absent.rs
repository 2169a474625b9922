use std::sync::Arc;

use holodeck_core::{
    AgentBackend, BackendError, Capabilities, Conversation, ConversationOptions, TurnContext, TurnOutcome, UserMessage,
    async_trait,
};

use super::Recordings;
use super::take::left_the_recording;

/// Stands where a backend would under replay, so that there is no live one to fall back on.
#[derive(Clone)]
pub(crate) struct Absent(Capabilities);

impl Absent {
    pub(crate) fn backend(recordings: &Recordings) -> Arc<dyn AgentBackend> {
        let mut can = Capabilities::tools_and_structured_output();
        can.images = recordings.fitting().all(|agent| agent.takes_images);
        Arc::new(Self(can))
    }
}

#[async_trait]
impl AgentBackend for Absent {
    fn capabilities(&self) -> Capabilities {
        self.0.clone()
    }

    async fn open(&self, _: ConversationOptions) -> Result<Box<dyn Conversation>, BackendError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Conversation for Absent {
    async fn turn(&mut self, _: UserMessage, _: &TurnContext) -> Result<TurnOutcome, BackendError> {
        Err(left_the_recording())
    }
}
