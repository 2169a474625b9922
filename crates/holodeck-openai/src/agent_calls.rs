//! `agent_tool_calls`: the calls that an endpoint has run itself, as `holodeck serve` lists them.

use holodeck_core::{BackendError, ModelRequest, ToolCall, ToolOutput, TurnContext};
use serde_json::Value;

use crate::failure::unusable;
use crate::json::non_empty;

/// Records the calls of one answer on its turn as they come, so that they count even if the answer fails.
pub(crate) struct AgentCalls<'a> {
    request: ModelRequest<'a>,
    context: &'a TurnContext,
    recorded: Vec<Value>,
}

impl<'a> AgentCalls<'a> {
    pub(crate) fn new(request: ModelRequest<'a>, context: &'a TurnContext) -> Self {
        Self { request, context, recorded: Vec::new() }
    }

    /// Takes a completion, a chunk or a response.
    pub(crate) fn record(&mut self, answer: &Value) -> Result<(), BackendError> {
        let malformed = |cause: &str| unusable(format!("its `agent_tool_calls` cannot be read: {cause}"));
        let calls = match &answer["agent_tool_calls"] {
            Value::Null => return Ok(()),
            Value::Array(calls) => calls,
            _ => return Err(malformed("it is not a list")),
        };
        // A later chunk may repeat the list.
        for written in calls.strip_prefix(&*self.recorded).unwrap_or(calls) {
            let name = non_empty(&written["name"]).ok_or_else(|| malformed("a call has no `name`"))?;
            let arguments = written.get("arguments").filter(|arguments| arguments.is_object());
            let arguments = arguments.ok_or_else(|| malformed("a call's `arguments` are not an object"))?;
            let output = match written["status"].as_str() {
                Some("success") => ToolOutput::ok(""),
                Some("error") => ToolOutput::error("the endpoint reports that the call failed"),
                _ => return Err(malformed("a call's `status` is neither `success` nor `error`")),
            };
            let origin = self.request.tools.iter().find(|tool| tool.name == name).and_then(|tool| tool.origin.clone());
            let id = format!("agent_call_{}_{}", self.request.messages.len(), self.recorded.len());
            let call = ToolCall::new(id, name, arguments.to_string());
            self.context.tool_started(&call, origin);
            self.context.tool_finished(&call.id, output);
            self.recorded.push(written.clone());
        }
        Ok(())
    }
}
