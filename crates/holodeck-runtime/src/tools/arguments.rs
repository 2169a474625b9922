//! Calls that a tool would not take, which must not satisfy `expected_tools`.

use holodeck_core::tool_arguments::validate;
use holodeck_core::{CallStatus, ToolOutput, ToolSpec};
use serde_json::Value;

/// Why `tool` does not take `arguments`, if it does not.
pub(crate) fn refusal(tool: &ToolSpec, arguments: &Value) -> Option<String> {
    validate(&tool.parameters, arguments).err().map(|error| error.to_string())
}

/// A server decides what it takes, and many word a refusal like any other error.
pub(crate) fn mark_refusal(output: ToolOutput, tool: &ToolSpec, arguments: &Value) -> ToolOutput {
    if output.status == CallStatus::Error && refusal(tool, arguments).is_some() {
        return ToolOutput::rejected(output.text);
    }
    output
}
