//! The real binary, run in a scratch folder against servers on loopback.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "this is all test code"
)]

mod agent_file;
mod chat;
mod chat_files;
#[cfg(unix)]
mod chat_terminal;
#[cfg(unix)]
mod claude;
#[cfg(unix)]
mod commands;
mod examples;
mod first_run;
mod metrics;
mod proxy;
mod proxy_peers;
mod python;
mod reports;
mod running;
mod search;
mod secrets;
mod support;
mod telemetry;
mod telemetry_decoded;
mod telemetry_exporters;
#[cfg(unix)]
mod terminal;
mod tool_checks;
mod tool_servers;
mod turns;
mod verdicts;
