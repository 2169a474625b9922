//! Which tool calls a check or a mock speaks of. The matchers are shared with the `mock` middleware.

pub use holodeck_mcp::mocking::{ArgsMatcher, NamePattern, ToolPattern, bare_tool_name, compile_regex};
