//! The one mock engine, behind both an agent's `mocks` and the `mock` middleware.

mod amount;
mod arguments;
mod fuzzy;
mod names;
mod rules;

pub use amount::Amount;
pub use arguments::ArgsMatcher;
pub use names::{NamePattern, ToolPattern, bare_tool_name};
pub use rules::{ActiveMocks, Rule, Rules};
