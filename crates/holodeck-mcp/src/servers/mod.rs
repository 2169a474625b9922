//! Servers that a chain can end in, besides an external one.

mod command;
mod merged;
mod tools;

pub use command::CommandLine;
pub(crate) use merged::CLASH_SEPARATOR;
pub use merged::Merged;
pub use tools::Tools;
