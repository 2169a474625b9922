//! What a bridged server printed, which the CLI puts in a log and nowhere else.

use std::fs;
use std::path::{Path, PathBuf};

use holodeck_core::agent::McpTool;
use holodeck_core::{BackendConfig, Redactor, is_masked_variable};
use serde_json::Value;

use crate::error::STDERR_LINES;

/// The values of the servers' own variables, which one may print as it fails.
pub(crate) fn secrets(servers: &[McpTool], config: &BackendConfig) -> Redactor {
    let variables = |server: &McpTool| server.launch_env(&config.base_dir, &config.env).ok();
    let variables = servers.iter().filter_map(variables).flatten();
    let masked = variables.filter(|(name, value)| is_masked_variable(name, value.expose()));
    Redactor::new(masked.map(|(_, value)| value.expose().to_owned()))
}

/// The last that the server `name` wrote to stderr, if its log is under `cache`.
pub(crate) fn stderr(cache: &Path, name: &str, secrets: &Redactor) -> Option<String> {
    let inside = |folder: PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let logs = |project: PathBuf| inside(project.join(format!("mcp-logs-{name}")));
    let file = inside(cache.join("claude-cli-nodejs")).flat_map(logs).max();
    let log = fs::read_to_string(file?).ok()?;
    log.lines().rev().find_map(|line| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let message = entry["error"].as_str().or(entry["debug"].as_str())?;
        let (label, said) = message.split_once(": ")?;
        let text = secrets.text(said);
        let lines: Vec<_> = text.trim_end().lines().collect();
        let last = &lines[lines.len().saturating_sub(STDERR_LINES)..];
        label.contains("stderr").then(|| last.join("\n"))
    })
}
