//! The one mock engine, behind both an agent's `mocks` and the `mock` middleware.

mod matching;
mod rules;
mod text;

pub use matching::{ArgsMatcher, NamePattern, ToolPattern, bare_tool_name, compile_regex};
pub use rules::{ActiveMocks, Rule, Rules};
pub use text::{Amount, python_repr, python_str, spaced_json};
