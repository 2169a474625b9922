//! The Chat Completions API.

mod answer;
mod calls;

use holodeck_core::{AssistantMessage, Message, ModelRequest, ToolCall};
use serde_json::{Map, Value, json};

pub(crate) use answer::ChatAnswer;

use crate::endpoint::Api;
use crate::images;
use crate::parameters::{arguments_for_history, function, result_for_history};
use crate::schema;

/// Where in `provider_data` the fields go that this API wants back.
const ECHO: &str = "chat";

/// The fields of a request that hold the conversation.
pub(crate) fn body(request: ModelRequest<'_>) -> Map<String, Value> {
    let system = (!request.instructions.is_empty()).then(|| json!({"role": "system", "content": request.instructions}));
    let mut body = Map::new();
    body.insert("messages".into(), system.into_iter().chain(request.messages.iter().filter_map(message)).collect());
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)}));
        body.insert("tools".into(), tools.collect());
    }
    if let Some(format) = request.response_format {
        body.insert(
            "response_format".into(),
            json!({"type": "json_schema", "json_schema": schema::response_format(format)}),
        );
    }
    body
}

fn message(message: &Message) -> Option<Value> {
    Some(match message {
        Message::User(user) => images::user_message(user, Api::Chat),
        Message::Assistant(said) => assistant(said),
        Message::Tool(tool) => {
            json!({"role": "tool", "tool_call_id": tool.call_id, "content": result_for_history(&tool.output)})
        }
        _ => return None,
    })
}

fn assistant(said: &AssistantMessage) -> Value {
    let mut message = json!({"role": "assistant", "content": said.text});
    if !said.tool_calls.is_empty() {
        message["tool_calls"] = said.tool_calls.iter().map(call).collect();
        if said.text.is_empty() {
            message["content"] = Value::Null;
        }
    }
    with_echo(message, said.provider_data.as_ref())
}

fn call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": arguments_for_history(call)});
    with_echo(json!({"id": call.id, "type": "function", "function": function}), call.provider_data.as_ref())
}

fn with_echo(mut object: Value, provider_data: Option<&Value>) -> Value {
    for (key, value) in provider_data.and_then(|data| data[ECHO].as_object()).into_iter().flatten() {
        object[key] = value.clone();
    }
    object
}

fn echo_data(fields: Map<String, Value>) -> Option<Value> {
    (!fields.is_empty()).then(|| json!({ECHO: fields}))
}
