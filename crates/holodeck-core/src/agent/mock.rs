use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ArgMatcher;
use super::case::refuse_swallowed_checks;
use super::shape::text_or_json;
use crate::Checker;

/// A stand-in answer for a tool.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Mock {
    /// The tool: its name, its server's name, or a glob.
    pub tool: String,
    /// Answer only calls with these arguments.
    #[serde(default)]
    pub when: IndexMap<String, ArgMatcher>,
    /// The result. A list or a map is sent as JSON.
    #[serde(default, deserialize_with = "text_or_json")]
    pub returns: Option<Value>,
    /// An error, in place of a result.
    pub error: Option<String>,
    /// Milliseconds to wait before answering.
    #[serde(default)]
    pub delay_ms: u64,
    /// Answer only this many calls in each case.
    #[schemars(range(min = 1))]
    pub times: Option<u32>,
}

impl Mock {
    pub(crate) fn check(&self, check: &mut Checker) {
        check.not_blank("tool", &self.tool);
        check.exactly_one(("returns", self.returns.is_some()), ("error", self.error.is_some()));
        check.at_least("times", self.times, 1);
        refuse_swallowed_checks("when", self.when.keys(), check);
        let returned = self.returns.iter().filter_map(Value::as_object);
        refuse_swallowed_checks("returns", returned.flat_map(|map| map.keys()), check);
    }
}
