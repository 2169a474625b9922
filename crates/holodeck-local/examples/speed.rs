//! Measures prompt and decode speed: `cargo run -p holodeck-local --example speed -- [MODEL]`.
#![allow(clippy::print_stdout)]

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use holodeck_core::agent::ModelConfig;
use holodeck_core::{
    BackendConfig, BackendFactory, ConversationOptions, Environment, Event, TurnContext,
};
use holodeck_local::LocalFactory;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).unwrap_or_else(|| "default".into());
    let mut config = BackendConfig::new(ModelConfig::new("local", name), "Write long stories.");
    config.model.temperature = Some(0.0);
    config.model.max_tokens = Some(33);
    config.env = Environment::from_process();
    let started = Instant::now();
    let backend = LocalFactory::default().create(&config).await?;
    println!("loaded in {:.2} s", started.elapsed().as_secs_f64());

    for run in 0..4 {
        let first_token = Arc::new(OnceLock::new());
        let heard = first_token.clone();
        let context = TurnContext::default().with_listener(move |event| {
            if let Event::Text(_) = event {
                heard.get_or_init(Instant::now);
            }
        });
        // The number keeps one run from reusing another's prompt.
        let input = format!(
            "{run}. {}Write a long story about it.",
            "The ship sailed on through the night. ".repeat(30)
        );
        let mut conversation = backend.open(ConversationOptions::default()).await?;
        let started = Instant::now();
        let usage = conversation
            .turn(input.into(), &context)
            .await?
            .usage
            .ok_or("no usage")?;
        let first_token = *first_token.get().ok_or("no reply")?;
        let (read, written) = (
            usage.prompt_tokens - usage.cache_read_tokens,
            usage.completion_tokens - 1,
        );
        println!(
            "prompt: {read} tokens, {:.1}/s; decode: {written} tokens, {:.1}/s",
            read as f64 / (first_token - started).as_secs_f64(),
            written as f64 / first_token.elapsed().as_secs_f64(),
        );
    }
    Ok(())
}
