//! The real binary, run in a scratch folder against servers on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all test code")]

mod support;
mod agent_file;
mod reports;
mod running;
mod secrets;
mod tool_checks;
mod tool_servers;
mod turns;
mod verdicts;
mod first_run;
#[cfg(unix)]
mod terminal;
