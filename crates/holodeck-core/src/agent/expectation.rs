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
    /// How the call must have ended. By default it succeeded, or a mock gave it an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ExpectedStatus>,
}

/// How an expected call must have ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExpectedStatus {
    /// With a result.
    Ok,
    /// With an error, from the real tool or from a mock.
    Error,
    /// With either.
    Any,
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
    /// How the call must have ended. By default it succeeded, or a mock gave it an error.
    status: Option<ExpectedStatus>,
}

impl<'de> Deserialize<'de> for ExpectedTool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match TextOr::deserialize(deserializer)? {
            TextOr::Text(name) => Self {
                name,
                args: IndexMap::new(),
                count: 1,
                status: None,
            },
            TextOr::Other(ExpectedCall {
                name,
                args,
                count,
                status,
            }) => Self {
                name,
                args,
                count,
                status,
            },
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
