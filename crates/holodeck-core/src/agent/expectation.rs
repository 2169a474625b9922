use std::borrow::Cow;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::ArgMatcher;
use super::case::refuse_swallowed_checks;
use super::shape::{TextOr, number};
use crate::Checker;

/// A tool call that the agent must make. In the file it may be just the name.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExpectedTool {
    /// The tool: its name, its server's name, or a glob.
    pub name: String,
    /// Arguments that the call must have. Others are ignored.
    pub args: IndexMap<String, ArgMatcher>,
    /// The fewest such calls.
    pub count: u32,
}

/// A tool call that the agent must make.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExpectedCall {
    /// The tool: its name, its server's name, or a glob.
    name: String,
    /// Arguments that the call must have. Others are ignored.
    #[serde(default)]
    args: IndexMap<String, ArgMatcher>,
    /// The fewest such calls.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1))]
    count: u32,
}

impl<'de> Deserialize<'de> for ExpectedTool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match TextOr::deserialize(deserializer)? {
            TextOr::Text(name) => Self { name, args: IndexMap::new(), count: 1 },
            TextOr::Other(ExpectedCall { name, args, count }) => Self { name, args, count },
        })
    }
}

impl JsonSchema for ExpectedTool {
    fn schema_name() -> Cow<'static, str> {
        "ExpectedTool".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<ExpectedCall>()]})
    }
}

impl ExpectedTool {
    pub(crate) fn check(&self, check: &mut Checker) {
        check.not_blank("name", &self.name);
        check.at_least("count", self.count, 1);
        refuse_swallowed_checks("args", self.args.keys(), check);
    }
}

/// How the calls must follow `expected_tools`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolOrder {
    /// In any order, among any others.
    #[default]
    Any,
    /// In the listed order, among any others.
    InOrder,
    /// In the listed order, and no others.
    Exact,
}

/// One check of a reply.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Assertion {
    /// The reply has this text.
    Contains(String),
    /// The reply has this text, in any letter case.
    Icontains(String),
    /// The reply does not have this text.
    NotContains(String),
    /// The reply is exactly this text.
    Equals(String),
    /// This regular expression matches somewhere in the reply.
    Regex(String),
    /// The reply is JSON that meets this schema.
    JsonSchema(SchemaSource),
    /// At most this many tokens were used, input and output together.
    MaxTokens(u64),
    /// The reply took at most this many milliseconds.
    MaxLatencyMs(u64),
    /// The reply cost at most this many US dollars.
    MaxCostUsd(f64),
    /// At most this many tool calls were made.
    MaxToolCalls(u64),
}

impl Assertion {
    /// The key that names this check.
    #[doc(hidden)]
    pub fn key(&self) -> &'static str {
        match self {
            Self::Contains(_) => "contains",
            Self::Icontains(_) => "icontains",
            Self::NotContains(_) => "not_contains",
            Self::Equals(_) => "equals",
            Self::Regex(_) => "regex",
            Self::JsonSchema(_) => "json_schema",
            Self::MaxTokens(_) => "max_tokens",
            Self::MaxLatencyMs(_) => "max_latency_ms",
            Self::MaxCostUsd(_) => "max_cost_usd",
            Self::MaxToolCalls(_) => "max_tool_calls",
        }
    }

    pub(crate) fn check(&self, check: &mut Checker) {
        match self {
            Self::Contains(text) | Self::Icontains(text) | Self::NotContains(text) | Self::Regex(text)
                if text.is_empty() =>
            {
                check.error(self.key(), "is empty, and so is found in every reply");
            }
            Self::NotContains(text) if text.ends_with('\n') => {
                check.weak(self.key(), "ends in a line break, so it is found only at the end of a line; write `|-`");
            }
            Self::MaxCostUsd(limit) => check.at_least(self.key(), *limit, 0.0),
            _ => {}
        }
    }
}

/// A JSON Schema, or the path of a JSON file that holds one.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum SchemaSource {
    /// A path from the agent's folder.
    File(PathBuf),
    /// The schema itself.
    Inline(Box<Map<String, Value>>),
}

impl<'de> Deserialize<'de> for SchemaSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match TextOr::deserialize(deserializer)? {
            TextOr::Text(path) => Self::File(path.into()),
            TextOr::Other(schema) => Self::Inline(schema),
        })
    }
}
