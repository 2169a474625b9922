//! A span of OTLP's JSON encoding, and the messages that the GenAI conventions put on it.

use std::collections::BTreeMap;

use holodeck_core::api_items::{self, CallResult, Item, list, text};
use holodeck_core::exact_json;
use holodeck_core::notation::as_text;
use holodeck_telemetry::names;
use serde_json::{Map, Value, json};

/// The event that may hold a model call's messages in its span's place.
const DETAILS: &str = "gen_ai.client.inference.operation.details";

pub(super) struct Span<'a> {
    pub(super) trace: &'a str,
    pub(super) id: &'a str,
    pub(super) parent: &'a str,
    pub(super) name: &'a str,
    pub(super) started: u64,
    /// Its status message, if it failed.
    pub(super) failure: Option<&'a str>,
    pub(super) attributes: Value,
}

/// One step of a conversation.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    Said(Item),
    /// The user's last message came with files.
    Files,
    /// The provider ran a tool of its own.
    HostedCall,
}

/// An attribute that should be JSON is not, as when a limit on its length has cut it.
pub(super) struct Cut;

impl<'a> Span<'a> {
    pub(super) fn all_in(export: &'a Value) -> impl Iterator<Item = Self> {
        let resources = list(&export["resourceSpans"]).iter();
        let scopes = resources.flat_map(|it| list(&it["scopeSpans"]));
        scopes.flat_map(|it| list(&it["spans"])).map(Self::new)
    }

    fn new(span: &'a Value) -> Self {
        let details = list(&span["events"])
            .iter()
            .filter(|it| it["name"] == DETAILS);
        let pairs = details.chain([span]).flat_map(|it| list(&it["attributes"]));
        let attributes = map_of(pairs);
        let (status, started) = (&span["status"], &span["startTimeUnixNano"]);
        let has_failed = status["code"] == 2
            || status["code"] == "STATUS_CODE_ERROR"
            || attributes[names::ERROR_TYPE].is_string();
        Self {
            trace: text(&span["traceId"]),
            id: text(&span["spanId"]),
            parent: text(&span["parentSpanId"]),
            name: text(&span["name"]),
            started: started
                .as_u64()
                .or(text(started).parse().ok())
                .unwrap_or_default(),
            failure: has_failed.then(|| text(&status["message"])),
            attributes,
        }
    }

    pub(super) fn text(&self, key: &str) -> &str {
        text(&self.attributes[key])
    }

    pub(super) fn is(&self, operation: &str) -> bool {
        self.text(names::OPERATION) == operation
    }

    pub(super) fn input(&self) -> Result<Vec<Step>, Cut> {
        self.steps(names::INPUT_MESSAGES, "gen_ai.prompt.", usize::MAX)
    }

    /// Each of its messages is a whole answer, and the first is the one that is used.
    pub(super) fn output(&self) -> Result<Vec<Step>, Cut> {
        self.steps(names::OUTPUT_MESSAGES, "gen_ai.completion.", 1)
    }

    fn steps(&self, key: &str, old_prefix: &str, choices: usize) -> Result<Vec<Step>, Cut> {
        let messages = match &self.attributes[key] {
            Value::Null => {
                let messages = self.numbered_messages(old_prefix).into_iter().take(choices);
                let items = messages.flat_map(|it| api_items::items_of(&it));
                let said = items.filter(|item| !matches!(item, Item::System(_)));
                return Ok(said.map(Step::Said).collect());
            }
            Value::String(json) => &exact_json::parse(json).map_err(|_| Cut)?,
            structured => structured,
        };
        let taken = if self.is("invoke_agent") {
            usize::MAX
        } else {
            choices
        };
        Ok(list(messages)
            .iter()
            .take(taken)
            .flat_map(steps_of)
            .collect())
    }

    /// OpenLLMetry's `PREFIX.0.role` and `PREFIX.0.tool_calls.0.name`, as Chat Completions has them.
    fn numbered_messages(&self, prefix: &str) -> Vec<Value> {
        let calls_of = |message: Value| {
            let calls = numbered(&message, "tool_calls.").into_iter();
            let calls = calls.map(|call| json!({"id": call["id"], "function": call}));
            let role = message["role"].as_str().unwrap_or("assistant");
            json!({"role": role, "content": message["content"], "tool_call_id": message["tool_call_id"], "tool_calls": Value::from_iter(calls)})
        };
        numbered(&self.attributes, prefix)
            .into_iter()
            .map(calls_of)
            .collect()
    }
}

/// The maps that keys of the form `PREFIX` `N.KEY` make, in order.
fn numbered(flat: &Value, prefix: &str) -> Vec<Value> {
    let mut maps: BTreeMap<usize, Map<_, _>> = BTreeMap::new();
    for (key, value) in flat.as_object().into_iter().flatten() {
        if let Some((number, key)) = key.strip_prefix(prefix).and_then(|it| it.split_once('.'))
            && let Ok(number) = number.parse()
        {
            maps.entry(number)
                .or_default()
                .insert(key.to_owned(), value.clone());
        }
    }
    maps.into_values().map(Value::Object).collect()
}

fn steps_of(message: &Value) -> Vec<Step> {
    let role = text(&message["role"]);
    let (mut steps, mut words, mut has_files) = (Vec::new(), Vec::new(), false);
    for part in list(&message["parts"]) {
        match text(&part["type"]) {
            kind if kind.starts_with("server_tool") || part["builtin"] == true => {
                steps.push(Step::HostedCall);
            }
            "text" => words.push(text(&part["content"])),
            "tool_call" => steps.push(Step::Said(Item::Call(api_items::call(&part["id"], part)))),
            "tool_call_response" => {
                // Pydantic AI writes `result`, as an early draft of the conventions did.
                let response = part.get("response").or(part.get("result"));
                steps.extend(response.map(|it| result(text(&part["id"]), it)));
            }
            _ => has_files |= role == "user",
        }
    }
    let said = words.join("\n");
    match role {
        _ if said.trim().is_empty() => {}
        "user" => steps.push(Step::Said(Item::User(said))),
        "assistant" | "model" => steps.insert(0, Step::Said(Item::Assistant(said))),
        _ => {}
    }
    steps.extend(has_files.then_some(Step::Files));
    steps
}

fn result(id: &str, response: &Value) -> Step {
    Step::Said(Item::Result(CallResult {
        id: id.to_owned(),
        text: as_text(response),
        is_error: false,
    }))
}

fn map_of<'a>(pairs: impl IntoIterator<Item = &'a Value>) -> Value {
    let member = |pair: &'a Value| (text(&pair["key"]), plain(&pair["value"]));
    pairs.into_iter().map(member).collect()
}

/// An `AnyValue` as JSON.
fn plain(any: &Value) -> Value {
    let member = any.as_object().and_then(|it| it.iter().next());
    match member.map(|(kind, value)| (kind.as_str(), value)) {
        Some(("arrayValue", array)) => list(&array["values"]).iter().map(plain).collect(),
        Some(("kvlistValue", map)) => map_of(list(&map["values"])),
        Some(("intValue", Value::String(digits))) => digits.parse().unwrap_or_default(),
        Some((_, value)) => value.clone(),
        None => Value::Null,
    }
}
