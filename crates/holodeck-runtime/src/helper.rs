use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::ModelConfig;
use holodeck_core::{
    AgentBackend, BackendError, BackendSelector, ConversationOptions, ErrorKind, Notices, Project, TurnContext,
    TurnOutcome,
};
use tokio::sync::Semaphore;

use crate::recording::{Absent, Asked, Recordings, Take};

/// A model that works for the agent or its tests, such as a judge. It has no tools, and
/// each question is a conversation of its own.
pub struct HelperModel {
    backend: Arc<dyn AgentBackend>,
    slots: Semaphore,
    asked: Asked,
}

impl HelperModel {
    /// Builds it on any backend, or on none if its answers are replayed.
    pub async fn start(
        model: &ModelConfig,
        instructions: &str,
        project: &Project,
        selector: &BackendSelector,
        notices: &Notices,
        recordings: &Recordings,
    ) -> Result<Self, BackendError> {
        let backend = match recordings.replays_models() {
            true => Absent::backend(recordings),
            false => selector.create(&project.helper_config(model, instructions, notices.clone())).await?,
        };
        let slots = backend.capabilities().max_concurrent_turns.unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS);
        Ok(Self { backend, slots: Semaphore::new(slots), asked: Asked::new(model, instructions) })
    }

    /// Its answer to `question`. Waiting for a busy backend does not count against `limit`.
    pub async fn ask(&self, question: &str, limit: Duration, take: &Take) -> Result<TurnOutcome, BackendError> {
        take.ask(&self.asked, question, self.ask_live(question, limit)).await
    }

    async fn ask_live(&self, question: &str, limit: Duration) -> Result<TurnOutcome, BackendError> {
        let _slot = self.slots.acquire().await;
        let mut conversation = self.backend.open(ConversationOptions::default()).await?;
        let context = TurnContext::default().with_time_limit(limit);
        let answer = tokio::select! {
            biased;
            answer = conversation.turn(question.into(), &context) => answer,
            () = context.time_is_up() => {
                Err(BackendError::new(ErrorKind::Timeout, format!("no answer came in {} s", limit.as_secs_f64())))
            }
        };
        conversation.close().await;
        answer
    }

    /// Releases what its backend holds.
    pub async fn shutdown(&self) {
        self.backend.shutdown().await;
    }
}
