//! The real binary, run in a scratch folder against servers on loopback.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "this is all test code"
)]

mod agent_file;
mod calibrate;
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
#[cfg(unix)]
mod deploy;
#[cfg(target_os = "linux")]
mod disk;
mod docs;
mod doctor;
mod documents;
mod drafts;
mod examples;
mod first_run;
mod flag_effects;
mod forbidden_attempts;
#[cfg(unix)]
mod format_1;
mod gate;
mod gateway;
mod growth;
#[cfg(unix)]
mod identity;
mod import;
mod init;
#[cfg(unix)]
mod isolation;
mod judges;
mod junit_schema;
mod key_effects;
mod key_warnings;
mod less_typing;
#[cfg(target_os = "linux")]
mod limits;
mod listening;
mod long_runs;
mod merge;
mod metrics;
mod mocks;
mod model_input;
mod oauth;
mod optimize;
#[cfg(target_os = "linux")]
mod planted_secrets;
#[cfg(target_os = "linux")]
mod process_limits;
#[cfg(target_os = "linux")]
mod processes;
mod providers;
mod proxy;
mod proxy_peers;
mod proxy_transparency;
mod python;
#[cfg(target_os = "linux")]
mod python_load;
mod recordings;
mod refused_runs;
mod repeats;
mod replies;
mod reports;
mod rescore;
mod rows;
mod rules;
mod running;
mod safe_defaults;
mod same_verdict;
mod search;
mod secrets;
mod serve;
mod settings;
mod simulated;
#[cfg(target_os = "linux")]
mod soak;
mod stored_secrets;
#[cfg(unix)]
#[allow(dead_code, reason = "only its PostgreSQL is needed here")]
#[path = "../../crates/holodeck-knowledge/tests/search/servers.rs"]
mod stores;
mod support;
#[cfg(unix)]
mod sweep;
#[cfg(target_os = "linux")]
mod targets;
mod telemetry;
mod telemetry_decoded;
mod telemetry_delivery;
mod telemetry_exporters;
mod telemetry_models;
mod telemetry_variables;
#[cfg(unix)]
mod terminal;
mod tool_checks;
#[cfg(unix)]
mod tool_outcomes;
mod tool_servers;
mod turns;
mod untested;
mod variants;
mod verdicts;
mod viewer;
#[cfg(target_os = "linux")]
mod watch;
mod windows_checkout;
mod world;
