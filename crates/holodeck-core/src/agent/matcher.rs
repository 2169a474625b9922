use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// What one argument of a call must be.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArgMatcher {
    /// The same text or number, whatever its letter case, spacing and separators.
    Fuzzy(String),
    /// Text that this regular expression matches whole.
    Regex(String),
    /// This very value.
    #[serde(untagged)]
    Literal(Value),
}

impl<'de> Deserialize<'de> for ArgMatcher {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let (matcher, text): (fn(String) -> Self, _) = match (value.get("fuzzy"), value.get("regex")) {
            (None, None) => return Ok(Self::Literal(value)),
            (Some(text), _) => (Self::Fuzzy, text),
            (_, Some(text)) => (Self::Regex, text),
        };
        match (text.as_str(), value.as_object().map(Map::len)) {
            (Some(text), Some(1)) => Ok(matcher(text.to_owned())),
            (None, _) => Err(Error::custom("needs text after `fuzzy` or `regex`")),
            _ => Err(Error::custom("has another key beside `fuzzy` or `regex`; a matcher stands alone")),
        }
    }
}

impl JsonSchema for ArgMatcher {
    fn schema_name() -> Cow<'static, str> {
        "ArgMatcher".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "The value itself, `{fuzzy: TEXT}` or `{regex: PATTERN}`."})
    }
}
