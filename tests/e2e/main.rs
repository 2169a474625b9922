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
mod ci_files;
#[cfg(unix)]
mod claude;
#[cfg(unix)]
mod commands;
mod compare;
mod docs;
mod doctor;
mod examples;
mod first_run;
mod init;
mod long_runs;
mod merge;
mod metrics;
mod mocks;
mod proxy;
mod proxy_peers;
mod python;
mod recordings;
mod repeats;
mod reports;
mod rescore;
mod running;
mod search;
mod secrets;
mod serve;
mod settings;
mod simulated;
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
mod viewer;
