//! `model.options`.

use holodeck_core::agent::ModelConfig;
use holodeck_core::{Checker, nearest};
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

const OPTIONS: [&str; 3] = ["extra_body", "headers", "stream"];

/// Fields that `extra_body` may not set, and where each comes from.
const OWNED_FIELDS: [(&str, &str); 9] = [
    ("model", "use `model.name`"),
    ("messages", "it holds the conversation"),
    ("input", "it holds the conversation"),
    ("instructions", "use the agent's `instructions`"),
    ("tools", "use the agent's `tools`"),
    ("stream", "use `options.stream`"),
    ("n", "one answer is graded"),
    ("previous_response_id", "each request holds the whole conversation"),
    ("background", "the answer is awaited"),
];

pub(crate) struct Options {
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) headers: Vec<(HeaderName, String)>,
    pub(crate) stream: bool,
}

impl Options {
    /// The options that are valid. The others are reported to `check`.
    pub(crate) fn read(model: &ModelConfig, check: &mut Checker) -> Self {
        let mut options = Self { extra_body: Map::new(), headers: Vec::new(), stream: true };
        for (key, value) in &model.options {
            check.at(&format!("options.{key}"), |check| match (key.as_str(), value) {
                ("extra_body", Value::Object(fields)) => options.extra_body = extra_body(fields, check),
                ("headers", Value::Object(given)) => {
                    options.headers = given.iter().filter_map(|(name, value)| header(name, value, check)).collect();
                }
                ("extra_body" | "headers", _) => check.error("", "must be a map"),
                ("stream", _) => match value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok()) {
                    Some(stream) => options.stream = stream,
                    None => check.error("", "must be true or false"),
                },
                _ => check.error("", unknown(key, &model.provider)),
            });
        }
        options
    }
}

fn unknown(key: &str, provider: &str) -> String {
    match nearest(key, &OPTIONS) {
        Some(option) => format!("is not an option of `{provider}`; did you mean `{option}`?"),
        None => {
            format!("is not an option of `{provider}`; to send it to the server, put it under `options.extra_body`")
        }
    }
}

fn extra_body(fields: &Map<String, Value>, check: &mut Checker) -> Map<String, Value> {
    for (field, reason) in OWNED_FIELDS.iter().filter(|(field, _)| fields.contains_key(*field)) {
        check.error(field, format!("cannot be set here: {reason}"));
    }
    fields.clone()
}

fn header(name: &str, value: &Value, check: &mut Checker) -> Option<(HeaderName, String)> {
    let text = match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let fault = match (HeaderName::try_from(name), text) {
        (Ok(name), Some(text)) if HeaderValue::try_from(&text).is_ok() => return Some((name, text)),
        (Ok(_), _) => "must be one line of text",
        (Err(_), _) => "is not a valid header name",
    };
    check.error(name, fault);
    None
}
