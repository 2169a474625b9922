//! What the program reads and prints.
//!
//! It reads `model`, `temperature`, `top_p`, `max_tokens`, `instructions`, `messages`,
//! `tools` and `response_format`. It prints one of these:
//!
//! ```json
//! {"text": "It is rising.", "usage": {"input": 31, "output": 4}}
//! {"tool_calls": [{"name": "tide", "arguments": {"port": "Brest"}}]}
//! ```

use holodeck_core::agent::ModelConfig;
use holodeck_core::{Message, ModelReply, ModelRequest, ToolCall, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) fn request(model: &ModelConfig, request: ModelRequest<'_>) -> Value {
    let tools = request
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters}));
    json!({
        "model": model.name,
        "temperature": model.temperature_or_default(),
        "top_p": model.top_p,
        "max_tokens": model.max_tokens_or_default(),
        "instructions": request.instructions,
        "messages": request.messages.iter().filter_map(message).collect::<Value>(),
        "tools": tools.collect::<Value>(),
        "response_format": request.response_format,
    })
}

fn message(message: &Message) -> Option<Value> {
    let call =
        |call: &ToolCall| json!({"name": call.name, "arguments": call.parsed_arguments().ok()});
    Some(match message {
        Message::User(user) => json!({"role": "user", "text": user.text}),
        Message::Assistant(said) => {
            json!({"role": "assistant", "text": said.text, "tool_calls": said.tool_calls.iter().map(call).collect::<Value>()})
        }
        Message::Tool(tool) => {
            json!({"role": "tool", "name": tool.name, "text": tool.output.text, "is_error": tool.output.is_error()})
        }
        _ => return None,
    })
}

// A misspelt key would otherwise be graded as an empty reply.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[serde(default)]
    text: String,
    #[serde(default)]
    tool_calls: Vec<Call>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
struct Tokens {
    input: u64,
    output: u64,
}

/// `place` is the answer's place in the conversation, which makes its call ids unique.
pub(crate) fn reply(output: &[u8], place: usize) -> serde_json::Result<ModelReply> {
    let answer: Answer = serde_json::from_slice(output)?;
    let calls = answer.tool_calls.into_iter().enumerate();
    let calls = calls.map(|(index, call)| {
        ToolCall::new(
            format!("call_{place}_{index}"),
            call.name,
            call.arguments.to_string(),
        )
    });
    let mut reply = ModelReply::new(answer.text, calls.collect());
    reply.usage = answer
        .usage
        .map(|tokens| Usage::new(tokens.input, tokens.output));
    Ok(reply)
}
