//! The messages of Chat Completions, Responses and Anthropic's API, alone or as a logged request and its answer.

use holodeck_core::Transcript;
use holodeck_core::api_items::{Item, items_of, list, text, tool_item};
use holodeck_core::notation::as_text;
use serde_json::{Value, json};

use super::Problem;
use super::turns::Turns;

const ROLES: [&str; 6] = [
    "user",
    "assistant",
    "tool",
    "function",
    "system",
    "developer",
];
/// The keys under which logs and batch files keep a request.
const REQUEST_KEYS: [&str; 3] = ["request", "body", "params"];
const FILE_KINDS: [&str; 4] = ["image", "file", "audio", "document"];

/// Whether `value` is one message or item, and no whole conversation.
pub(super) fn is_entry(value: &Value) -> bool {
    let is_typed = value["type"].is_string() && !value["input"].is_array();
    (value["role"].is_string() || is_typed) && value.get("messages").is_none()
}

pub(super) fn transcript(document: &Value) -> Result<Transcript, Problem> {
    let mut turns = Turns::default();
    for (index, entry) in entries(document)?.iter().enumerate() {
        let is_item = entry["role"].is_null() && entry["type"].is_string();
        if !is_item && !ROLES.contains(&text(&entry["role"])) {
            return Err(Problem::Role(index + 1));
        }
        let items = items_of(entry);
        // A call with no name is given that of its type.
        let is_nameless = |item: &Item| matches!(item, Item::Call(call) if ["", "function", "tool_use"].contains(&call.name.trim()));
        if items.iter().any(is_nameless) {
            return Err(Problem::Nameless(index + 1));
        }
        add_entry(entry, items, &mut turns);
    }
    Ok(turns.finish())
}

/// The history, and then the answer if one is beside it.
fn entries(document: &Value) -> Result<Vec<Value>, Problem> {
    let request = REQUEST_KEYS
        .iter()
        .map(|key| &document[key])
        .find(|it| it.is_object());
    let request = request.unwrap_or(document);
    let mut entries = match (request, &request["messages"], &request["input"]) {
        (Value::Array(entries), ..)
        | (_, Value::Array(entries), _)
        | (.., Value::Array(entries)) => entries.clone(),
        (.., Value::String(input)) => vec![json!({"role": "user", "content": input})],
        _ => return Err(Problem::Unknown),
    };
    let response = &document["response"];
    for answer in [&response["body"], response, document] {
        entries.extend(answer.pointer("/choices/0/message").cloned());
        entries.extend_from_slice(list(&answer["output"]));
        entries.extend(
            is_entry(answer)
                .then(|| answer.clone())
                .filter(|it| it["role"] == "assistant"),
        );
        // A service lists here the calls that it ran itself.
        if !list(&answer["agent_tool_calls"]).is_empty() {
            entries.push(json!({"type": "agent_tool_call"}));
        }
    }
    Ok(entries)
}

fn add_entry(entry: &Value, mut items: Vec<Item>, turns: &mut Turns) {
    if let [Item::Result(result)] = &mut items[..]
        && let Some(data) = [&entry["content"], &entry["output"]]
            .into_iter()
            .find(|it| is_data(it))
    {
        result.text = as_text(data);
    }
    items.iter().for_each(|item| turns.add_item(item));
    let parts = list(&entry["content"]);
    let is_file = |part: &Value| FILE_KINDS.iter().any(|it| text(&part["type"]).contains(it));
    if entry["role"] == "user" && parts.iter().any(is_file) {
        turns.note_files();
    }
    let calls = list(&entry["tool_calls"]);
    if parts.iter().chain([entry]).any(is_unread_call)
        || calls.iter().any(|call| tool_item(call).is_none())
    {
        turns.note_unread_calls();
    }
}

/// A result that a log holds as the tool gave it, before it was made text.
fn is_data(content: &Value) -> bool {
    match content {
        Value::Array(items) => !items.iter().all(|it| it["type"].is_string()) || items.is_empty(),
        other => other.is_number() || other.is_boolean(),
    }
}

/// A call that the provider ran itself, or one in another library's spelling.
fn is_unread_call(part: &Value) -> bool {
    let kind = text(&part["type"]);
    let is_call = kind.ends_with("call") || kind.ends_with("tool_use");
    is_call && tool_item(part).is_none()
        || ["toolCalls", "toolUse"]
            .iter()
            .any(|key| part.get(key).is_some())
}
