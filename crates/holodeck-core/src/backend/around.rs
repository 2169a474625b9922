//! A backend with one hook around each turn of its conversations.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    AgentBackend, BackendError, Capabilities, Conversation, ConversationOptions, TurnContext,
    TurnOutcome, UserMessage,
};

/// What is done around a turn.
#[doc(hidden)]
pub trait AroundTurn: Send + Sync + 'static {
    /// Takes the turn, by asking `inner`.
    fn turn(
        &self,
        inner: &mut dyn Conversation,
        input: UserMessage,
        context: &TurnContext,
    ) -> impl Future<Output = Result<TurnOutcome, BackendError>> + Send;

    /// `inner`, with this around each of its turns.
    fn around(self, inner: Arc<dyn AgentBackend>) -> Arc<dyn AgentBackend>
    where
        Self: Sized,
    {
        let hook = Arc::new(self);
        Arc::new(Wrapped { inner, hook })
    }
}

struct Wrapped<T, H> {
    inner: T,
    hook: Arc<H>,
}

#[async_trait]
impl<H: AroundTurn> AgentBackend for Wrapped<Arc<dyn AgentBackend>, H> {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    async fn open(
        &self,
        options: ConversationOptions,
    ) -> Result<Box<dyn Conversation>, BackendError> {
        let (inner, hook) = (self.inner.open(options).await?, self.hook.clone());
        Ok(Box::new(Wrapped { inner, hook }))
    }

    async fn shutdown(&self) {
        self.inner.shutdown().await;
    }
}

#[async_trait]
impl<H: AroundTurn> Conversation for Wrapped<Box<dyn Conversation>, H> {
    async fn turn(
        &mut self,
        input: UserMessage,
        context: &TurnContext,
    ) -> Result<TurnOutcome, BackendError> {
        self.hook.turn(&mut *self.inner, input, context).await
    }

    async fn close(self: Box<Self>) {
        self.inner.close().await;
    }
}
