//! What goes in a request beside the conversation, and how it bends to a server's refusals.

use std::sync::Arc;

use holodeck_core::agent::{Effort, ModelConfig};
use serde_json::{Map, Value, json};

use crate::connection::Connection;
use crate::endpoint::{Api, Service};
use crate::failure::ErrorResponse;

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
    pub(crate) model: ModelConfig,
    pub(crate) effort: Option<Effort>,
    pub(crate) connection: Arc<Connection>,
}

impl Parameters {
    /// Adds the parameters to a body that holds the conversation.
    pub(crate) fn add_to(&self, body: &mut Value, quirks: Quirks) {
        let (model, options) = (&self.model, &self.connection.options);
        let is_chat = self.connection.endpoint.api == Api::Chat;
        let reasons = is_reasoning_model(&model.name);
        body["model"] = model.name.as_str().into();
        let is_limit = |field| options.extra_body.get(field).is_some_and(Value::is_number);
        if !(is_chat && (is_limit("max_tokens") || is_limit("max_completion_tokens"))) {
            body[self.token_field(quirks)] = model.max_tokens_or_default().into();
        }
        if !reasons && !quirks.has(Quirk::NoTemperature) {
            body["temperature"] = model.temperature_or_default().into();
        }
        if !reasons && !quirks.has(Quirk::NoTopP) && model.top_p.is_some() {
            body["top_p"] = model.top_p.into();
        }
        match self.effort.map(effort_name) {
            Some(effort) if is_chat => body["reasoning_effort"] = effort.into(),
            Some(effort) => body["reasoning"] = json!({"effort": effort}),
            None => {}
        }
        // A deployment's name says nothing of its model, but refusing a temperature does.
        let reasons = reasons || self.effort.is_some() || quirks.has(Quirk::NoTemperature);
        if reasons && !is_chat && !quirks.has(Quirk::NoEncryptedReasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        let stream = options.stream && !quirks.has(Quirk::NoStream);
        body["stream"] = stream.into();
        if stream && is_chat && !quirks.has(Quirk::NoStreamOptions) {
            body["stream_options"] = json!({"include_usage": true});
        }
        if let Value::Object(body) = body {
            merge(body, &options.extra_body);
        }
    }

    fn token_field(&self, quirks: Quirks) -> &'static str {
        // Ollama, for one, silently ignores the newer field.
        let prefers_newer = match self.connection.endpoint.service {
            Service::OpenAi | Service::Azure => true,
            Service::Compatible => is_reasoning_model(&self.model.name),
            Service::Ollama => false,
        };
        let is_newer = prefers_newer != quirks.has(Quirk::OtherTokenField);
        match self.connection.endpoint.api {
            Api::Responses => "max_output_tokens",
            Api::Chat if is_newer => "max_completion_tokens",
            Api::Chat => "max_tokens",
        }
    }

    /// `quirks` and one more, if `refusal` blames a field of `body` that can go.
    pub(crate) fn adapt(
        &self,
        quirks: Quirks,
        body: &Value,
        refusal: &ErrorResponse,
    ) -> Option<Quirks> {
        let message = refusal.message.to_lowercase();
        let faults_the_value = ABOUT_THE_VALUE.iter().any(|words| message.contains(words));
        if !matches!(refusal.status, 400 | 422) || faults_the_value {
            return None;
        }
        let named = refusal.parameter.as_deref();
        let blamed = named.filter(|field| body.get(field).is_some());
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let words: Vec<_> = blamed.unwrap_or(&message).split(is_separator).collect();
        let token_field = self.token_field(quirks);
        let candidates = [
            (Quirk::NoStreamOptions, "stream_options", "include_usage"),
            (Quirk::OtherTokenField, token_field, token_field),
            (Quirk::NoTemperature, "temperature", "temperature"),
            (Quirk::NoTopP, "top_p", "top_p"),
            (Quirk::NoEncryptedReasoning, "include", "encrypted_content"),
            (Quirk::NoStream, "stream", "streaming"),
        ];
        let can_go = |field: &str| {
            field != "max_output_tokens"
                && body.get(field).is_some_and(|value| value != false)
                && !self.connection.options.extra_body.contains_key(field)
        };
        let is_blamed = |field, alias| words.contains(&field) || words.contains(&alias);
        let found = candidates.into_iter().find(|(quirk, field, alias)| {
            !quirks.has(*quirk) && can_go(field) && is_blamed(*field, *alias)
        });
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
    let generation = |prefix| {
        let mut parts = name.strip_prefix(prefix)?.split(['-', '.', ':']);
        parts.next()?.parse::<u8>().ok()
    };
    // Azure writes 3.5 as `gpt-35`.
    generation("o").is_some()
        || generation("gpt-").is_some_and(|generation| (5..35).contains(&generation))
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
        for name in [
            "gpt-4o",
            "gpt-4.1-mini",
            "gpt-35-turbo",
            "gpt-oss:20b",
            "olmo2",
            "orca-mini",
            "blue",
        ] {
            assert!(!is_reasoning_model(name), "{name}");
        }
    }
}
