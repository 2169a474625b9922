//! Calls that a tool would not take, which must not satisfy `expected_tools`.

use holodeck_core::{CallStatus, ToolOutput, ToolSpec};
use serde_json::Value;

use holodeck_core::Schema;

/// Says which required argument a call lacks, if one. For tools that would take anything.
pub(super) fn refusal(tool: &ToolSpec, arguments: &Value) -> Option<String> {
    let is_missing = |name: &&str| match arguments.get(name) {
        Some(Value::Null) => is_refused(&tool.parameters["properties"][name], &Value::Null),
        given => given.is_none(),
    };
    let name = tool.parameters["required"].as_array()?.iter().filter_map(Value::as_str).find(is_missing)?;
    Some(format!("the required argument `{name}` is missing"))
}

/// A server or a function decides what it takes, and many word a refusal like any other error.
pub(super) fn mark_refusal(output: ToolOutput, tool: &ToolSpec, arguments: &Value) -> ToolOutput {
    if output.status == CallStatus::Error && is_refused(&tool.parameters, arguments) {
        return ToolOutput::rejected(output.text);
    }
    output
}

fn is_refused(schema: &Value, value: &Value) -> bool {
    Schema::compile(schema).is_ok_and(|schema| !schema.accepts(value))
}
