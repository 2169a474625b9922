use std::collections::HashMap;

use holodeck_core::{BackendError, FinishReason, ModelReply, ToolCall};
use serde_json::{Value, json};

use super::ECHO;
use crate::failure::{self, filtered, transient, unusable};
use crate::frames::Frame;
use crate::json::{arguments_text, items, non_empty, text, text_of_part, whole_number};
use crate::reader::{Assembler, Progress};
use crate::reply_builder::ReplyBuilder;

/// Builds an answer from events, or from one whole response.
///
/// The finished items decide what the answer is. Deltas are passed to the listener, and
/// count only where a server leaves the finished items out.
pub(crate) struct ResponsesAnswer<'a> {
    builder: ReplyBuilder<'a>,
    model: &'a str,
    output: Vec<Value>,
    /// Where each item is in `output`, by its index and by its id.
    positions: HashMap<String, usize>,
    has_streamed_text: bool,
}

impl<'a> ResponsesAnswer<'a> {
    pub(crate) fn new(builder: ReplyBuilder<'a>, model: &'a str) -> Self {
        Self {
            builder,
            model,
            output: Vec::new(),
            positions: HashMap::new(),
            has_streamed_text: false,
        }
    }

    fn position(&self, event: &Value, id: &Value) -> Option<usize> {
        item_keys(event, id).find_map(|key| self.positions.get(&key).copied())
    }

    fn put_item(&mut self, mut event: Value, is_new: bool) -> Result<(), BackendError> {
        if !event["item"].is_object() {
            return Ok(());
        }
        let item = event["item"].take();
        let position = self.position(&event, &item["id"]);
        match position.filter(|position| !is_new && is_same_item(&self.output[*position], &item)) {
            Some(position) => self.output[position] = item,
            None => {
                self.builder.grow(item.to_string().len())?;
                let keys = item_keys(&event, &item["id"]).map(|key| (key, self.output.len()));
                self.positions.extend(keys);
                self.output.push(item);
            }
        }
        Ok(())
    }

    fn arguments(&mut self, event: &Value) -> Result<(), BackendError> {
        let last = self.output.len().checked_sub(1);
        let position = self.position(event, &event["item_id"]).or(last);
        let item = position.and_then(|position| self.output.get_mut(position));
        let kept =
            &mut item.ok_or_else(|| unusable("it holds arguments of no tool call"))?["arguments"];
        match (kept, event["delta"].as_str()) {
            (Value::String(kept), Some(more)) => kept.push_str(more),
            (kept, Some(first)) => *kept = first.into(),
            (kept, None) if !event["arguments"].is_null() => *kept = event["arguments"].clone(),
            _ => {}
        }
        self.builder.grow(text(&event["delta"]).len())
    }

    fn end(&mut self, response: &Value, default_status: &str) -> Result<Progress, BackendError> {
        self.builder.record_agent_calls(response)?;
        self.builder.describe(response);
        let reason = text(&response["incomplete_details"]["reason"]);
        let status = non_empty(&response["status"]).unwrap_or(default_status);
        match (status, reason) {
            _ if !response.is_object() => return Err(unusable("its last event holds no response")),
            _ if response["error"].is_object() => return Err(failure::inside_answer(response)),
            (_, "content_filter") => return Err(filtered()),
            (_, "max_output_tokens" | "max_tokens") => {
                self.builder.reply.finish_reason = FinishReason::Length
            }
            ("completed", _) if default_status == "completed" => {}
            ("incomplete", _) => {
                return Err(unusable(format!("it is incomplete (reason `{reason}`)")));
            }
            _ => {
                let cause = format!("the server did not complete the answer (status `{status}`)");
                return Err(transient(cause));
            }
        }
        // Ollama calls an answer that ran into the limit "completed".
        let limit = whole_number(&response["max_output_tokens"]).filter(|limit| *limit > 0);
        let usage = self.builder.reply.usage;
        if usage.is_some_and(|usage| Some(usage.completion_tokens) == limit) {
            self.builder.reply.finish_reason = FinishReason::Length;
        }
        if let output @ [_, ..] = items(&response["output"]) {
            self.output = output.to_vec();
        }
        Ok(Progress::Over)
    }

    /// Replaces the streamed text with that of the finished messages, if they differ.
    fn settle_text(&mut self) -> Result<(), BackendError> {
        let messages = || self.output.iter().filter(|item| item["type"] == "message");
        let has_final = messages().any(|message| message["phase"] != "commentary");
        let (mut parts, mut commentary) = (Vec::new(), Vec::new());
        for message in messages() {
            if has_final && message["phase"] == "commentary" {
                commentary.extend(parts_of(message).iter().map(text_of_part));
            } else {
                parts.extend(parts_of(message));
            }
        }
        self.builder.reply.message.commentary = commentary.join("\n");
        if self.has_streamed_text && !parts.is_empty() {
            self.builder.restart_silently();
        }
        for part in parts {
            match non_empty(&part["refusal"]) {
                Some(refusal) => self.builder.refusal(refusal)?,
                None => self.builder.text(text_of_part(part))?,
            }
        }
        Ok(())
    }
}

fn parts_of(message: &Value) -> &[Value] {
    match &message["content"] {
        content @ Value::String(_) => std::slice::from_ref(content),
        content => items(content),
    }
}

fn item_keys(event: &Value, id: &Value) -> impl Iterator<Item = String> + use<> {
    // As JSON text, an id cannot be taken for an index.
    let key = |value: &Value| (!value.is_null()).then(|| value.to_string());
    [key(id), key(&event["output_index"])].into_iter().flatten()
}

fn is_same_item(begun: &Value, done: &Value) -> bool {
    begun["type"] == done["type"]
        && (begun["call_id"] == done["call_id"] || non_empty(&begun["call_id"]).is_none())
}

/// Whether the items hold something that the model needs back, and nothing that only a
/// stored response could resolve.
fn is_worth_echoing(output: &[Value]) -> bool {
    let is_encrypted = |item: &Value| non_empty(&item["encrypted_content"]).is_some();
    let is_needed = |item: &Value| is_encrypted(item) || item["phase"].is_string();
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    let is_stored = |item: &Value| is_reasoning(item) && !is_encrypted(item);
    output.iter().any(is_needed)
        && !output.iter().any(is_stored)
        && !output.last().is_some_and(is_reasoning)
}

impl Assembler for ResponsesAnswer<'_> {
    fn accept(&mut self, frame: Frame) -> Result<Progress, BackendError> {
        let (Frame::Event(event) | Frame::Bare(event)) = frame else {
            return Err(transient("the stream ended before the answer was complete"));
        };
        let delta = text(&event["delta"]);
        match text(&event["type"]).strip_prefix("response.") {
            Some(kind @ ("output_text.delta" | "refusal.delta")) => {
                self.has_streamed_text |= !delta.is_empty();
                match kind {
                    "refusal.delta" => self.builder.refusal(delta)?,
                    _ => self.builder.text(delta)?,
                }
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => {
                self.builder.reasoning(delta)?
            }
            Some("function_call_arguments.delta" | "function_call_arguments.done") => {
                self.arguments(&event)?
            }
            Some("output_item.added") => self.put_item(event, true)?,
            Some("output_item.done") => self.put_item(event, false)?,
            Some("completed" | "done") => return self.end(&event["response"], "completed"),
            Some(status @ ("incomplete" | "failed" | "cancelled")) => {
                return self.end(&event["response"], status);
            }
            None if event["output"].is_array() => return self.end(&event, "completed"),
            None if event.get("choices").is_some() => {
                return Err(unusable("it is a chat completion; set `model.api: chat`"));
            }
            _ => {}
        }
        Ok(Progress::Partial)
    }

    fn finish(mut self) -> Result<ModelReply, BackendError> {
        self.settle_text()?;
        let of_type =
            |kind: &'static str| self.output.iter().filter(move |item| item["type"] == kind);
        if let Some(item) = of_type("custom_tool_call").next() {
            let name = text(&item["name"]);
            let cause = format!("it calls `{name}` as a custom tool, which was not offered");
            return Err(unusable(cause));
        }
        let calls = of_type("function_call").map(|item| {
            let arguments = arguments_text(&item["arguments"]);
            ToolCall::new(text(&item["call_id"]), text(&item["name"]), arguments)
        });
        let mut reply = self.builder.finish(calls.collect())?;
        let mut pairs = of_type("function_call").zip(&reply.message.tool_calls);
        let kept_ids = pairs.all(|(item, call)| item["call_id"] == call.id);
        if kept_ids && is_worth_echoing(&self.output) {
            reply.message.provider_data =
                Some(json!({ECHO: {"model": self.model, "output": self.output}}));
        }
        Ok(reply)
    }
}
