//! Answers in the form of Anthropic's Messages API, as Claude Code asks for them.

use serde_json::{Value, json};

use super::Request;
use super::reply::{Said, halves, typed_events};

/// Claude Code takes a formatted answer through this tool, not as text.
const OUTPUT_TOOL: &str = "StructuredOutput";

pub(super) fn whole(said: &Said, request: &Request) -> Value {
    let blocks = blocks(said, request);
    let stop_reason = match blocks.last() {
        _ if said.truncated => "max_tokens",
        Some(block) if block["type"] == "tool_use" => "tool_use",
        _ => "end_turn",
    };
    let usage = Some(said.usage("input_tokens", "output_tokens")).filter(Value::is_object);
    json!({
        "id": format!("msg_{}", said.number),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"].as_str().unwrap_or_default(),
        "content": blocks,
        "stop_reason": stop_reason,
        "usage": usage.unwrap_or_else(|| json!({"input_tokens": 0, "output_tokens": 0})),
    })
}

pub(super) fn stream(said: &Said, request: &Request) -> String {
    let mut message = whole(said, request);
    let blocks = std::mem::replace(&mut message["content"], json!([]));
    let output_tokens = std::mem::replace(&mut message["usage"]["output_tokens"], 0.into());
    let end = json!({"type": "message_delta", "delta": {"stop_reason": message["stop_reason"].take()}, "usage": {"output_tokens": output_tokens}});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, mut block) in blocks.as_array().into_iter().flatten().cloned().enumerate() {
        let (kind, field, content) = match block["text"].as_str().map(str::to_owned) {
            Some(text) => {
                block["text"] = "".into();
                ("text_delta", "text", text)
            }
            None => (
                "input_json_delta",
                "partial_json",
                std::mem::replace(&mut block["input"], json!({})).to_string(),
            ),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta = |half| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: half}});
        events.extend(halves(&content).map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.extend([end, json!({"type": "message_stop"})]);
    typed_events(&events)
}

fn blocks(said: &Said, request: &Request) -> Vec<Value> {
    let offered = request.tool_names();
    let call = |id: &str, name: &str, input: &Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    if offered.iter().any(|name| name == OUTPUT_TOOL)
        && let Ok(answer @ Value::Object(_)) = serde_json::from_str(&said.text)
    {
        return vec![call(
            &format!("output_{}", said.number),
            OUTPUT_TOOL,
            &answer,
        )];
    }
    let text = (!said.text.is_empty()).then(|| json!({"type": "text", "text": said.text}));
    let calls = said.calls().map(|(id, name, input)| {
        let decorated = offered
            .iter()
            .find(|offered| offered.ends_with(&format!("__{name}")));
        call(&id, decorated.map_or(name, String::as_str), input)
    });
    text.into_iter().chain(calls).collect()
}
