//! What an MCP server's error says about a tool call, on any backend.

use crate::ToolOutput;

/// The outcome of a call that was answered with the JSON-RPC error `code`, or else with a result
/// that has `isError`.
pub fn failed_call(code: Option<i64>, text: String) -> ToolOutput {
    // The TypeScript SDK puts its own errors into a result, and so does Claude's CLI.
    let message = text.strip_prefix("MCP error ");
    let quoted = || message?.split(':').next()?.parse().ok();
    match code.or_else(quoted) {
        // Invalid arguments, and the refusals of the `auth`, `script` and `rate_limit` middleware.
        Some(-32602 | 401 | 403 | 429) => ToolOutput::rejected(text),
        // The server cannot take this call from this client, whatever the model sends.
        Some(-32700 | -32600 | -32601 | -32022..=-32020) => ToolOutput::fault(text),
        _ => ToolOutput::error(text),
    }
}
