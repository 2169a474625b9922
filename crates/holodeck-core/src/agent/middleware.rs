use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Checker;

/// One step in front of an MCP server.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Middleware {
    /// Offers only these tools.
    Allow(Vec<String>),
    /// Hides these tools.
    Deny(Vec<String>),
    /// Reuses results.
    Cache(Value),
}

impl Middleware {
    pub(crate) fn check(&self, _check: &mut Checker) {}
}
