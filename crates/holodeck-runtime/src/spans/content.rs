//! Messages in the JSON form of the GenAI conventions.

use holodeck_core::{Message, ToolCall};
use serde_json::{Value, json};

pub(super) fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": text})
}

pub(super) fn input(messages: &[Message]) -> Value {
    messages.iter().filter_map(one).collect()
}

pub(super) fn output(message: &Message, finish_reason: &str) -> Value {
    let with_reason = |mut message: Value| {
        message["finish_reason"] = finish_reason.into();
        message
    };
    one(message).map(with_reason).into_iter().collect()
}

/// In arguments that are not JSON a credential cannot be told from the rest, so all of them go.
pub(super) fn arguments(call: &ToolCall) -> Value {
    call.parsed_arguments().unwrap_or_else(|_| "***".into())
}

fn one(message: &Message) -> Option<Value> {
    let call = |call: &ToolCall| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments(call)});
    let (role, parts) = match message {
        Message::User(said) => ("user", vec![text_part(&said.text)]),
        Message::Assistant(said) => {
            let text = (!said.text.is_empty()).then(|| text_part(&said.text));
            let calls = said.tool_calls.iter().map(call);
            ("assistant", text.into_iter().chain(calls).collect())
        }
        Message::Tool(result) => {
            let (id, text) = (&result.call_id, &result.output.text);
            let part = json!({"type": "tool_call_response", "id": id, "response": text});
            ("tool", vec![part])
        }
        _ => return None,
    };
    Some(json!({"role": role, "parts": parts}))
}
