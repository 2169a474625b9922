//! Messages in the JSON form of the GenAI conventions, without credentials.

use holodeck_core::Message;
use serde_json::{Value, json};

use crate::credentials::Credentials;

pub(super) fn text_part(text: &str, credentials: &Credentials) -> Value {
    json!({"type": "text", "content": credentials.text(text)})
}

pub(super) fn input(messages: &[Message], credentials: &Credentials) -> Value {
    messages.iter().filter_map(|message| one(message, credentials)).collect()
}

pub(super) fn output(message: &Message, finish_reason: &str, credentials: &Credentials) -> Value {
    let with_reason = |mut message: Value| {
        message["finish_reason"] = finish_reason.into();
        message
    };
    one(message, credentials).map(with_reason).into_iter().collect()
}

fn one(message: &Message, credentials: &Credentials) -> Option<Value> {
    let (role, parts) = match message {
        Message::User(said) => ("user", vec![text_part(&said.text, credentials)]),
        Message::Assistant(said) => {
            let text = (!said.text.is_empty()).then(|| text_part(&said.text, credentials));
            let calls = said.tool_calls.iter().map(|call| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": credentials.arguments(call)}));
            ("assistant", text.into_iter().chain(calls).collect())
        }
        Message::Tool(result) => (
            "tool",
            vec![
                json!({"type": "tool_call_response", "id": result.call_id, "response": credentials.text(&result.output.text)}),
            ],
        ),
        _ => return None,
    };
    Some(json!({"role": role, "parts": parts}))
}
