//! Answers in the form of Chat Completions.

use serde_json::{Value, json};

use super::reply::{Said, halves};

pub(super) fn whole(said: &Said, request: &Value) -> Value {
    let mut message = json!({"role": "assistant", "content": said.text});
    if said.calls().next().is_some() {
        message["tool_calls"] = said
            .calls()
            .map(|(id, name, arguments)| call(&id, name, &arguments.to_string()))
            .collect();
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(said)});
    envelope(
        said,
        request,
        "chat.completion",
        json!([choice]),
        usage(said),
    )
}

pub(super) fn stream(said: &Said, request: &Value) -> String {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(halves(&said.text).map(|half| json!({"content": half})));
    for (index, (id, name, arguments)) in said.calls().enumerate() {
        let mut opening = call(&id, name, "");
        opening["index"] = index.into();
        deltas.push(json!({"tool_calls": [opening]}));
        let more =
            |half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]});
        deltas.extend(halves(&arguments.to_string()).map(more));
    }
    let chunk = |choices, usage| {
        format!(
            "data: {}\n\n",
            envelope(said, request, "chat.completion.chunk", choices, usage)
        )
    };
    let step = |delta, reason: Option<&str>| {
        chunk(
            json!([{"index": 0, "delta": delta, "finish_reason": reason}]),
            Value::Null,
        )
    };
    let mut text: String = deltas.into_iter().map(|delta| step(delta, None)).collect();
    text += &step(json!({}), Some(finish_reason(said)));
    if request["stream_options"]["include_usage"] == true {
        text += &chunk(json!([]), usage(said));
    }
    text + "data: [DONE]\n\n"
}

fn envelope(said: &Said, request: &Value, object: &str, choices: Value, usage: Value) -> Value {
    let id = format!("chatcmpl-{}", said.number);
    json!({"id": id, "object": object, "created": 0, "model": request["model"], "choices": choices, "usage": usage})
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn usage(said: &Said) -> Value {
    said.usage("prompt_tokens", "completion_tokens")
}

fn finish_reason(said: &Said) -> &'static str {
    match said.calls().next() {
        _ if said.truncated => "length",
        Some(_) => "tool_calls",
        None => "stop",
    }
}
