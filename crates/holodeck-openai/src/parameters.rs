//! What goes in a request beside the conversation, and how it bends to a server's refusals.

use holodeck_core::agent::{Effort, ModelConfig};
use holodeck_core::{ToolCall, ToolOutput, ToolSpec};
use serde_json::{Map, Value, json};

use crate::endpoint::{Api, Endpoint, Service};
use crate::failure::ErrorResponse;
use crate::options::Options;
use crate::schema;

/// Words that fault a field's value, where leaving the field out would hide a mistake.
const ABOUT_THE_VALUE: [&str; 11] = [
    "too large",
    "too high",
    "at most",
    "at least",
    "exceed",
    "maximum",
    "minimum",
    "greater",
    "less than",
    "range",
    "between",
];

/// A field that some servers refuse, and that a request can do without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quirk {
    NoStreamOptions,
    OtherTokenField,
    NoTemperature,
    NoTopP,
    NoEncryptedReasoning,
    NoStream,
}

/// A set of [`Quirk`]s.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Quirks(pub(crate) u8);

impl Quirks {
    pub(crate) fn has(self, quirk: Quirk) -> bool {
        self.0 & 1 << quirk as u8 != 0
    }

    fn with(self, quirk: Quirk) -> Self {
        Self(self.0 | 1 << quirk as u8)
    }
}

pub(crate) struct Parameters {
    pub(crate) model: String,
    api: Api,
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_tokens: u32,
    prefers_max_completion_tokens: bool,
    effort: Option<Effort>,
    reasons: bool,
    stream: bool,
    extra_body: Map<String, Value>,
}

impl Parameters {
    pub(crate) fn new(model: &ModelConfig, endpoint: &Endpoint, effort: Option<Effort>, options: &Options) -> Self {
        let reasons = is_reasoning_model(&model.name);
        Self {
            model: model.name.clone(),
            api: endpoint.api,
            temperature: Some(model.temperature_or_default()).filter(|_| !reasons),
            top_p: model.top_p.filter(|_| !reasons),
            max_tokens: model.max_tokens_or_default(),
            // Ollama, for one, silently ignores the newer field.
            prefers_max_completion_tokens: match endpoint.service {
                Service::OpenAi | Service::Azure => true,
                Service::Compatible => reasons,
                Service::Ollama => false,
            },
            effort,
            reasons,
            stream: options.stream,
            extra_body: options.extra_body.clone(),
        }
    }

    /// Adds the parameters to a body that holds the conversation.
    pub(crate) fn add_to(&self, body: &mut Map<String, Value>, quirks: Quirks) {
        let stream = self.stream && !quirks.has(Quirk::NoStream);
        let effort = self.effort.map(effort_name);
        let is_chat = self.api == Api::Chat;
        // A deployment's name says nothing of its model, but refusing a temperature does.
        let reasons = self.reasons || effort.is_some() || quirks.has(Quirk::NoTemperature);
        let unless = |quirk, value: Option<Value>| value.filter(|_| !quirks.has(quirk));
        let fields = [
            ("model", Some(self.model.as_str().into())),
            (self.token_field(quirks), Some(self.max_tokens.into())),
            ("temperature", unless(Quirk::NoTemperature, self.temperature.map(Value::from))),
            ("top_p", unless(Quirk::NoTopP, self.top_p.map(Value::from))),
            ("reasoning_effort", effort.filter(|_| is_chat).map(Value::from)),
            ("reasoning", effort.filter(|_| !is_chat).map(|effort| json!({"effort": effort}))),
            (
                "include",
                unless(
                    Quirk::NoEncryptedReasoning,
                    (reasons && !is_chat).then(|| json!(["reasoning.encrypted_content"])),
                ),
            ),
            ("stream", Some(stream.into())),
            (
                "stream_options",
                unless(Quirk::NoStreamOptions, (stream && is_chat).then(|| json!({"include_usage": true}))),
            ),
        ];
        let has_own_limit = ["max_tokens", "max_completion_tokens"]
            .iter()
            .any(|field| self.extra_body.get(*field).is_some_and(Value::is_number));
        body.extend(fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        if has_own_limit && is_chat {
            body.shift_remove(self.token_field(quirks));
        }
        merge(body, &self.extra_body);
    }

    fn token_field(&self, quirks: Quirks) -> &'static str {
        match self.api {
            Api::Responses => "max_output_tokens",
            Api::Chat if self.prefers_max_completion_tokens != quirks.has(Quirk::OtherTokenField) => {
                "max_completion_tokens"
            }
            Api::Chat => "max_tokens",
        }
    }

    /// `quirks` and one more, if `refusal` blames a field of `body` that can go.
    pub(crate) fn adapt(&self, quirks: Quirks, body: &Value, refusal: &ErrorResponse) -> Option<Quirks> {
        let message = refusal.message.to_lowercase();
        if !matches!(refusal.status.as_u16(), 400 | 422) || ABOUT_THE_VALUE.iter().any(|words| message.contains(words))
        {
            return None;
        }
        let blamed = refusal.parameter.as_deref().filter(|field| body.get(field).is_some()).unwrap_or(&message);
        let words: Vec<_> = blamed.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let candidates = [
            (Quirk::NoStreamOptions, "stream_options", "include_usage"),
            (Quirk::OtherTokenField, self.token_field(quirks), self.token_field(quirks)),
            (Quirk::NoTemperature, "temperature", "temperature"),
            (Quirk::NoTopP, "top_p", "top_p"),
            (Quirk::NoEncryptedReasoning, "include", "encrypted_content"),
            (Quirk::NoStream, "stream", "streaming"),
        ];
        let can_go = |field: &str| {
            field != "max_output_tokens"
                && body.get(field).is_some_and(|value| value != false)
                && !self.extra_body.contains_key(field)
        };
        let is_blamed = |field, alias| words.contains(&field) || words.contains(&alias);
        let found = candidates
            .into_iter()
            .find(|(quirk, field, alias)| !quirks.has(*quirk) && can_go(field) && is_blamed(*field, *alias));
        found.map(|(quirk, ..)| quirks.with(quirk))
    }
}

/// JSON Merge Patch, except that a `null` below a new key is kept.
fn merge(body: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.shift_remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

fn effort_name(effort: Effort) -> &'static str {
    match effort {
        Effort::Low => "low",
        Effort::Medium => "medium",
        Effort::High => "high",
        _ => "xhigh",
    }
}

/// Whether `name` is one of OpenAI's reasoning models, which refuse `temperature` and `top_p`.
pub(crate) fn is_reasoning_model(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_start_matches("openai/").trim_start_matches("ft:");
    let generation = |prefix| name.strip_prefix(prefix)?.split(['-', '.', ':']).next()?.parse::<u8>().ok();
    // Azure writes 3.5 as `gpt-35`.
    generation("o").is_some() || generation("gpt-").is_some_and(|generation| (5..35).contains(&generation))
}

/// A tool in the form that both APIs share.
pub(crate) fn function(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": schema::parameters(&tool.parameters)})
}

/// Servers refuse a history whose arguments are not an object, even their own model's.
pub(crate) fn arguments_for_history(call: &ToolCall) -> &str {
    let is_object = call.arguments.trim_start().starts_with('{') && call.parsed_arguments().is_ok();
    if is_object { &call.arguments } else { "{}" }
}

/// Neither API has a flag for a failed call, so the text has to say it.
pub(crate) fn result_for_history(output: &ToolOutput) -> String {
    format!("{}{}", if output.is_error() { "Error: " } else { "" }, output.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_models_are_known_by_name() {
        for name in [
            "o1",
            "o3-mini",
            "o4-mini-2025-04-16",
            "gpt-5",
            "GPT-5.4-nano",
            "gpt-6-sol",
            "openai/o3",
            "ft:o4-mini:acme",
        ] {
            assert!(is_reasoning_model(name), "{name}");
        }
        for name in ["gpt-4o", "gpt-4.1-mini", "gpt-35-turbo", "gpt-oss:20b", "olmo2", "orca-mini", "blue"] {
            assert!(!is_reasoning_model(name), "{name}");
        }
    }
}
