//! Tests of the default model itself. They download it, so `cargo test` ignores them.
//! `HOLODECK_TEST_LOCAL_MODEL` names another model to try.
#![cfg(test)]

mod embeddings;
mod replies;
mod tool_use;

use std::sync::Arc;

use holodeck_core::agent::ModelConfig;
use holodeck_core::{
    AgentBackend, BackendConfig, BackendError, BackendFactory, ConversationOptions, Environment,
    TurnContext, TurnOutcome,
};
use holodeck_local::LocalFactory;

fn config(instructions: &str, max_tokens: u32) -> BackendConfig {
    let name = std::env::var("HOLODECK_TEST_LOCAL_MODEL").unwrap_or_else(|_| "default".into());
    let mut config = BackendConfig::new(ModelConfig::new("local", name), instructions);
    config.model.temperature = Some(0.0);
    config.model.max_tokens = Some(max_tokens);
    config.env = Environment::from_process();
    config
}

async fn backend(config: &BackendConfig) -> Arc<dyn AgentBackend> {
    LocalFactory::default().create(config).await.unwrap()
}

async fn ask(
    backend: &dyn AgentBackend,
    input: &str,
    context: &TurnContext,
) -> Result<TurnOutcome, BackendError> {
    let mut conversation = backend.open(ConversationOptions::default()).await.unwrap();
    conversation.turn(input.into(), context).await
}
