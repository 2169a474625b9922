//! The real binary, run in a scratch folder against servers on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all test code")]

mod support;
mod agent_file;
#[cfg(unix)]
mod claude;
mod proxy;
mod proxy_peers;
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
mod chat;
mod chat_files;
#[cfg(unix)]
mod chat_terminal;
mod telemetry;
mod telemetry_decoded;
mod telemetry_exporters;
#[cfg(unix)]
mod commands;
mod examples;
mod metrics;
mod python;
mod search;
