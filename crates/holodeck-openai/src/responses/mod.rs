//! The Responses API. Nothing is stored at the provider: each request holds the history.

mod answer;

use holodeck_core::{AssistantMessage, Message, ModelRequest};
use serde_json::{Map, Value, json};

pub(crate) use answer::ResponsesAnswer;

use crate::endpoint::Api;
use crate::images;
use crate::parameters::{arguments_for_history, function, result_for_history};
use crate::schema;

/// Where in `provider_data` the `model` and `output` go that this API wants back.
const ECHO: &str = "responses";

/// The fields of a request that hold the conversation.
pub(crate) fn body(request: ModelRequest<'_>, model: &str) -> Map<String, Value> {
    let mut input = Vec::new();
    for message in request.messages {
        match message {
            Message::User(user) => input.push(images::user_message(user, Api::Responses)),
            Message::Assistant(said) => push_assistant(&mut input, said, model),
            Message::Tool(tool) => {
                let output = result_for_history(&tool.output);
                input.push(json!({"type": "function_call_output", "call_id": tool.call_id, "output": output}));
            }
            _ => {}
        }
    }
    let mut body = Map::new();
    if !request.instructions.is_empty() {
        body.insert("instructions".into(), request.instructions.into());
    }
    body.insert("input".into(), input.into());
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let mut tool = function(tool);
            tool["type"] = "function".into();
            // Left to itself, this API makes every optional argument a required one.
            tool["strict"] = false.into();
            tool
        });
        body.insert("tools".into(), tools.collect());
    }
    if let Some(schema) = request.response_format {
        let mut format = schema::response_format(schema);
        format["type"] = "json_schema".into();
        body.insert("text".into(), json!({"format": format}));
    }
    body.insert("store".into(), false.into());
    body
}

fn push_assistant(input: &mut Vec<Value>, said: &AssistantMessage, model: &str) {
    // Encrypted reasoning is of use only to the model that wrote it.
    let echo = said.provider_data.as_ref().map(|data| &data[ECHO]).filter(|echo| echo["model"] == model);
    if let Some(output) = echo.and_then(|echo| echo["output"].as_array()) {
        return input.extend_from_slice(output);
    }
    if !said.text.is_empty() || said.tool_calls.is_empty() {
        input.push(json!({"role": "assistant", "content": said.text}));
    }
    input.extend(said.tool_calls.iter().map(|call| {
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_for_history(call)})
    }));
}
