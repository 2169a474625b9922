//! Anthropic's Messages API.

use holodeck_core::notation::as_text;
use holodeck_core::{CallStatus, ToolOutput, Usage};
use serde_json::{Value, json};

use super::{Api, Layout, append, as_list, overlay, slot, tokens, typed_events};
use crate::gateway::item::{self, Call, list, text};

/// Each kind of delta, and the key that it adds to.
const DELTAS: [(&str, &str); 4] = [
    ("text_delta", "text"),
    ("thinking_delta", "thinking"),
    ("signature_delta", "signature"),
    ("input_json_delta", "partial_json"),
];

pub(crate) struct Messages;

impl Api for Messages {
    fn layout(&self) -> Layout {
        Layout {
            history: "messages",
            output: "/content",
            calls: Some("content"),
            results: Some("content"),
        }
    }

    fn entries(&self, body: &Value, _: &Value) -> Vec<Value> {
        // A request may hold no empty text.
        let blocks = list(&body["content"]).iter().filter(|it| it["text"] != "");
        vec![json!({"role": "assistant", "content": Vec::from_iter(blocks)})]
    }

    fn result(&self, part: &Value, text: &str, is_error: bool) -> Option<Value> {
        let id = &part["id"];
        Some(
            json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}),
        )
    }

    fn usage(&self, usage: &Value) -> Option<Usage> {
        let count = |key| usage[key].as_u64().unwrap_or_default();
        let mut tokens = tokens(usage, "input_tokens", "output_tokens")?;
        tokens.cache_read_tokens = count("cache_read_input_tokens");
        tokens.cache_creation_tokens = count("cache_creation_input_tokens");
        let cached = [tokens.cache_read_tokens, tokens.cache_creation_tokens];
        tokens.prompt_tokens = cached
            .into_iter()
            .fold(tokens.prompt_tokens, u64::saturating_add);
        Some(tokens)
    }

    fn is_cut(&self, body: &Value) -> Option<bool> {
        let reason = body["stop_reason"].as_str()?;
        let is_cut = matches!(reason, "max_tokens" | "model_context_window_exceeded");
        body["content"].is_array().then_some(is_cut)
    }

    fn hosted_calls(&self, body: &Value) -> Vec<(Call, ToolOutput)> {
        let blocks = list(&body["content"]);
        let with_output = |block: &Value| {
            let output = match blocks.iter().find(|it| it["tool_use_id"] == block["id"]) {
                Some(result) => {
                    let content = &result["content"];
                    let said = item::text_in(content);
                    match result["is_error"] == true || content["error_code"].is_string() {
                        true => ToolOutput::error(said),
                        false => ToolOutput::ok(said),
                    }
                }
                None => ToolOutput::new(CallStatus::Unknown, "the provider showed no result"),
            };
            (item::call(&block["id"], block), output)
        };
        let is_hosted = |block: &&Value| text(&block["type"]).ends_with("_tool_use");
        blocks.iter().filter(is_hosted).map(with_output).collect()
    }

    fn fold(&self, body: &mut Value, mut event: Value) -> bool {
        let index = event["index"].as_u64().map_or(usize::MAX, |it| it as usize);
        let blocks = as_list(slot(body, "content"));
        let delta = event["delta"].take();
        match (text(&event["type"]), blocks.get_mut(index)) {
            ("message_start", _) => *body = event["message"].take(),
            ("content_block_start", _) => blocks.push(event["content_block"].take()),
            ("content_block_delta", Some(block)) => {
                match DELTAS.iter().find(|(kind, _)| delta["type"] == *kind) {
                    Some((_, key)) => append(slot(block, key), text(&delta[key])),
                    None if delta["citation"].is_object() => {
                        as_list(slot(block, "citations")).push(delta["citation"].clone())
                    }
                    None => {}
                }
            }
            ("content_block_stop", Some(Value::Object(block))) => {
                if let Some(Value::String(json)) = block.shift_remove("partial_json")
                    && !json.is_empty()
                {
                    block.insert("input".into(), json.parse().unwrap_or(Value::String(json)));
                }
            }
            ("message_delta", _) => {
                overlay(body, &delta);
                overlay(slot(body, "usage"), &event["usage"]);
            }
            ("message_stop", _) => return true,
            _ => {}
        }
        false
    }

    fn stream(&self, body: &Value, _: &Value) -> String {
        let mut begun = body.clone();
        *slot(&mut begun, "content") = json!([]);
        let end = json!({"stop_reason": begun["stop_reason"].take(), "stop_sequence": begun["stop_sequence"].take()});
        let mut events = vec![json!({"type": "message_start", "message": begun})];
        for (index, block) in list(&body["content"]).iter().enumerate() {
            let (mut begun, mut deltas) = (block.clone(), Vec::new());
            for (kind, key) in DELTAS {
                let whole = match (block.get(key), block.get("input")) {
                    (Some(_), _) => std::mem::replace(&mut begun[key], "".into()),
                    (None, Some(input)) if key == "partial_json" => {
                        begun["input"] = json!({});
                        as_text(input).into()
                    }
                    _ => continue,
                };
                let delta = json!({"type": kind, key: whole});
                deltas.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": begun}),
            );
            events.append(&mut deltas);
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": end, "usage": body["usage"]}));
        events.push(json!({"type": "message_stop"}));
        typed_events(events)
    }
}
