//! The three APIs, as far as they differ.

mod chat;
mod messages;
mod responses;
#[cfg(test)]
mod tests;

use holodeck_core::{ToolOutput, Usage};
use serde_json::Value;

pub(super) use self::chat::Chat;
pub(super) use self::messages::Messages;
pub(super) use self::responses::Responses;
use super::item::{self, Call, Item, append, list};

/// Where an API keeps things.
pub(super) struct Layout {
    /// The request's key for the history.
    pub(super) history: &'static str,
    /// A JSON pointer to the answer's list that holds its calls.
    pub(super) output: &'static str,
    /// The list that holds calls within an entry of the history, unless they are entries themselves.
    pub(super) calls: Option<&'static str>,
    /// The same for results.
    pub(super) results: Option<&'static str>,
}

pub(super) trait Api: Sync {
    fn layout(&self) -> Layout;

    /// The answer in `body`, as entries of the history of a request like `request`.
    fn entries(&self, body: &Value, request: &Value) -> Vec<Value>;

    /// The result of the call that is `part` of an answer, if the API lets us give one.
    fn result(&self, part: &Value, text: &str, is_error: bool) -> Option<Value>;

    fn usage(&self, usage: &Value) -> Option<Usage>;

    /// Whether a token limit or a filter stopped the model. `None` if `body` is no finished answer.
    fn is_cut(&self, body: &Value) -> Option<bool>;

    /// The calls that the provider ran itself.
    fn hosted_calls(&self, _body: &Value) -> Vec<(Call, ToolOutput)> {
        Vec::new()
    }

    /// Adds an event of a stream to `body`, and says whether it was the last.
    fn fold(&self, body: &mut Value, event: Value) -> bool;

    /// `body` as the stream that `request` asks for.
    fn stream(&self, body: &Value, request: &Value) -> String;

    /// Has a stream report its usage, and says whether that changed `request`.
    fn ask_for_usage(&self, _request: &mut Value) -> bool {
        false
    }

    /// Every item of the answer in `body`.
    fn items(&self, body: &Value) -> Vec<Item> {
        item::items(&self.entries(body, &Value::Null).into())
    }
}

/// The parts of the answer in `body`, among which are its calls.
pub(super) fn output<'a>(api: &dyn Api, body: &'a Value) -> &'a [Value] {
    body.pointer(api.layout().output).map_or(&[], list)
}

/// A stream that is being put together.
#[derive(Default)]
pub(super) struct Assembly {
    pub(super) body: Value,
    /// The line whose end has not come.
    line: Vec<u8>,
    /// The data so far of an event that has several lines.
    data: Vec<u8>,
}

impl Assembly {
    /// Takes in more bytes, and says whether they held the last event.
    pub(super) fn push(&mut self, api: &dyn Api, bytes: &[u8]) -> bool {
        let mut is_done = false;
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.line.extend_from_slice(piece);
            if !matches!(piece.last(), Some(b'\n' | b'\r')) {
                break;
            }
            let line = std::mem::take(&mut self.line);
            let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else {
                continue;
            };
            is_done |= data == b"[DONE]";
            self.data.extend_from_slice(data);
            match serde_json::from_slice::<Value>(&self.data) {
                Err(error) if error.is_eof() => continue,
                Ok(event) if event["error"].is_object() || event["type"] == "error" => {
                    self.body = event;
                    is_done = true;
                }
                Ok(event) if event.is_object() => is_done |= api.fold(&mut self.body, event),
                _ => {}
            }
            self.data.clear();
        }
        is_done
    }
}

/// Server-sent events, each named after its `type`.
fn typed_events(events: impl IntoIterator<Item = Value>) -> String {
    let event = |event: Value| format!("event: {}\ndata: {event}\n\n", item::text(&event["type"]));
    events.into_iter().map(event).collect()
}

/// The value at `key`. Indexing would panic on a `value` that is no object.
fn slot<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Value::Null;
    }
    &mut value[key]
}

/// `value` as a list, which it is made if it is none.
pub(super) fn as_list(value: &mut Value) -> &mut Vec<Value> {
    match value {
        Value::Array(items) => items,
        other => {
            *other = Value::Array(Vec::new());
            as_list(other)
        }
    }
}

/// Copies each key of `from` that is not null.
fn overlay(onto: &mut Value, from: &Value) {
    let entries = from.as_object().into_iter().flatten();
    for (key, value) in entries.filter(|(_, value)| !value.is_null()) {
        *slot(onto, key) = value.clone();
    }
}

/// OpenAI's `usage`, which has these keys for its two counts.
pub(crate) fn tokens(usage: &Value, input: &str, output: &str) -> Option<Usage> {
    let mut tokens = Usage::new(usage[input].as_u64()?, usage[output].as_u64()?);
    let cached = &usage[format!("{input}_details")]["cached_tokens"];
    tokens.cache_read_tokens = cached.as_u64().unwrap_or_default();
    Some(tokens)
}
