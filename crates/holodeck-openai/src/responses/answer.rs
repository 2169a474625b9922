use std::collections::HashMap;

use holodeck_core::{BackendError, FinishReason, ModelReply, ToolCall};
use serde_json::{Value, json};

use super::ECHO;
use crate::failure::{self, filtered, transient, unusable};
use crate::frames::Frame;
use crate::json::{arguments_text, items, non_empty, text, whole_number};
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
        Self { builder, model, output: Vec::new(), positions: HashMap::new(), has_streamed_text: false }
    }

    fn position(&self, event: &Value, id: &Value) -> Option<usize> {
        item_keys(event, id).find_map(|key| self.positions.get(&key)).copied()
    }

    fn put_item(&mut self, mut event: Value, is_new: bool) -> Result<(), BackendError> {
        let Some(item) = event.get_mut("item").filter(|item| item.is_object()).map(Value::take) else { return Ok(()) };
        match self
            .position(&event, &item["id"])
            .filter(|position| !is_new && is_same_item(&self.output[*position], &item))
        {
            Some(position) => self.output[position] = item,
            None => {
                self.builder.grow(item.to_string().len())?;
                self.positions.extend(item_keys(&event, &item["id"]).map(|key| (key, self.output.len())));
                self.output.push(item);
            }
        }
        Ok(())
    }

    fn arguments(&mut self, event: &Value) -> Result<(), BackendError> {
        let position = self.position(event, &event["item_id"]).or(self.output.len().checked_sub(1));
        let item = position.and_then(|position| self.output.get_mut(position));
        let kept = &mut item.ok_or_else(|| unusable("it holds arguments of no tool call"))?["arguments"];
        match (kept, event["delta"].as_str()) {
            (Value::String(kept), Some(more)) => kept.push_str(more),
            (kept, Some(first)) => *kept = first.into(),
            (kept, None) if !event["arguments"].is_null() => *kept = event["arguments"].clone(),
            _ => {}
        }
        self.builder.grow(text(&event["delta"]).len())
    }

    fn end(&mut self, response: &Value, default_status: &str) -> Result<Progress, BackendError> {
        self.builder.agent_calls.record(response)?;
        self.builder.describe(response);
        let reason = text(&response["incomplete_details"]["reason"]);
        match (non_empty(&response["status"]).unwrap_or(default_status), reason) {
            _ if !response.is_object() => return Err(unusable("its last event holds no response")),
            _ if response["error"].is_object() => return Err(failure::inside_answer(response)),
            (_, "content_filter") => return Err(filtered()),
            (_, "max_output_tokens" | "max_tokens") => self.builder.reply.finish_reason = FinishReason::Length,
            ("completed", _) if default_status == "completed" => {}
            ("incomplete", _) => return Err(unusable(format!("it is incomplete (reason `{reason}`)"))),
            (status, _) => {
                return Err(transient(format!("the server did not complete the answer (status `{status}`)")));
            }
        }
        // Ollama calls an answer that ran into the limit "completed".
        let limit = whole_number(&response["max_output_tokens"]).filter(|limit| *limit > 0);
        if limit.zip(self.builder.reply.usage).is_some_and(|(limit, usage)| usage.completion_tokens == limit) {
            self.builder.reply.finish_reason = FinishReason::Length;
        }
        if let output @ [_, ..] = items(&response["output"]) {
            self.output = output.to_vec();
        }
        Ok(Progress::Over)
    }

    /// Replaces the streamed text with that of the finished messages, if they differ.
    fn settle_text(&mut self) -> Result<(), BackendError> {
        let messages: Vec<_> = self.output.iter().filter(|item| item["type"] == "message").collect();
        let has_final = messages.iter().any(|message| message["phase"] != "commentary");
        let (said, commentary): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| !has_final || message["phase"] != "commentary");
        let commentary: Vec<_> = commentary.into_iter().flat_map(parts_of).map(text_of).collect();
        self.builder.reply.message.commentary = commentary.join("\n");
        let parts: Vec<_> = said.into_iter().flat_map(parts_of).collect();
        if parts.is_empty() {
            return Ok(());
        }
        if self.has_streamed_text {
            self.builder.restart_silently();
        }
        parts.into_iter().try_for_each(|part| match non_empty(&part["refusal"]) {
            Some(refusal) => self.builder.refusal(refusal),
            None => self.builder.text(text_of(part)),
        })
    }
}

fn parts_of(message: &Value) -> &[Value] {
    match &message["content"] {
        content @ Value::String(_) => std::slice::from_ref(content),
        content => items(content),
    }
}

fn text_of(part: &Value) -> &str {
    part.as_str().unwrap_or(text(&part["text"]))
}

fn item_keys(event: &Value, id: &Value) -> impl Iterator<Item = String> + use<> {
    // As JSON text, an id cannot be taken for an index.
    let key = |value: &Value| (!value.is_null()).then(|| value.to_string());
    [key(id), key(&event["output_index"])].into_iter().flatten()
}

fn is_same_item(begun: &Value, done: &Value) -> bool {
    begun["type"] == done["type"] && (begun["call_id"] == done["call_id"] || non_empty(&begun["call_id"]).is_none())
}

/// Whether the items hold something that the model needs back, and nothing that only a
/// stored response could resolve.
fn is_worth_echoing(output: &[Value]) -> bool {
    let is_encrypted = |item: &Value| non_empty(&item["encrypted_content"]).is_some();
    output.iter().any(|item| is_encrypted(item) || item["phase"].is_string())
        && output.iter().all(|item| item["type"] != "reasoning" || is_encrypted(item))
        && output.last().is_some_and(|item| item["type"] != "reasoning")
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
                if kind == "refusal.delta" { self.builder.refusal(delta)? } else { self.builder.text(delta)? }
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => self.builder.reasoning(delta)?,
            Some("function_call_arguments.delta" | "function_call_arguments.done") => self.arguments(&event)?,
            Some("output_item.added") => self.put_item(event, true)?,
            Some("output_item.done") => self.put_item(event, false)?,
            Some("completed" | "done") => return self.end(&event["response"], "completed"),
            Some(status @ ("incomplete" | "failed" | "cancelled")) => return self.end(&event["response"], status),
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
        if let Some(item) = self.output.iter().find(|item| item["type"] == "custom_tool_call") {
            return Err(unusable(format!(
                "it calls `{}` as a custom tool, which was not offered",
                text(&item["name"])
            )));
        }
        let called: Vec<_> = self.output.iter().filter(|item| item["type"] == "function_call").collect();
        let calls = called
            .iter()
            .map(|item| ToolCall::new(text(&item["call_id"]), text(&item["name"]), arguments_text(&item["arguments"])));
        let mut reply = self.builder.finish(calls.collect())?;
        let kept_ids = reply.message.tool_calls.iter().zip(called).all(|(call, item)| item["call_id"] == call.id);
        if kept_ids && is_worth_echoing(&self.output) {
            reply.message.provider_data = Some(json!({ECHO: {"model": self.model, "output": self.output}}));
        }
        Ok(reply)
    }
}
