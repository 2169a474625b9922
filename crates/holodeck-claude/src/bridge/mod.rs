//! From an agent's settings to those of the subprocess.

pub(crate) mod mcp;
pub(crate) mod otel;
