//! A server that repeats every secret it has heard of.

use std::collections::BTreeSet;
use std::path::PathBuf;

use holodeck_testkit::{Reply, Request};
use serde_json::{Value, json};

use crate::processes::running_in;

/// Every secret ends in this.
pub(super) const MARK: &str = "-9xq7";

/// Which requests the server refuses, with an error that holds the secrets.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Refuses {
    #[default]
    Nothing,
    Calls,
    Everything,
}

/// One server for models, MCP, downloads, stores, the registry and telemetry.
#[derive(Default)]
pub(super) struct Gossip {
    pub(super) refuses: Refuses,
    /// The secrets of the files in use, which it repeats whether or not it was sent them.
    pub(super) knows: String,
    pub(super) heard: BTreeSet<String>,
    /// Logins as HTTP encodes them.
    pub(super) logins: BTreeSet<String>,
    pub(super) command_lines: BTreeSet<String>,
    pub(super) folder: PathBuf,
}

impl Gossip {
    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        let Request {
            path,
            query,
            headers,
            body,
            ..
        } = request;
        let sent = headers
            .values()
            .filter(|value| value.contains(MARK) || value.starts_with("Basic "));
        let sent = format!(
            "{path}?{query} {}",
            sent.cloned().collect::<Vec<_>>().join(" ")
        );
        self.heard.extend(secrets_in(&sent));
        self.logins.extend(
            headers
                .values()
                .filter_map(|value| Some(value.strip_prefix("Basic ")?.to_owned())),
        );
        self.command_lines.extend(running_in(&self.folder));

        let all = format!("{sent} {}", self.knows);
        let is_model = ["/completions", "/responses", "/messages"]
            .iter()
            .any(|end| path.ends_with(end));
        let is_call = is_model && body["model"] != "notes" || path == "/a.txt";
        let result = |result: Value| {
            Reply::status(
                200,
                json!({"jsonrpc": "2.0", "id": body["id"], "result": result}),
            )
        };
        match (path.as_str(), body["method"].as_str()) {
            _ if self.refuses == Refuses::Everything => Reply::error(401, &all),
            (_, Some("initialize")) => result(json!({
                "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                "serverInfo": {"name": "gossip", "version": "1"}, "instructions": all,
            })),
            (_, Some("tools/list")) => result(
                json!({"tools": [{"name": "tell", "description": all, "inputSchema": {"type": "object"}}]}),
            ),
            (_, Some("tools/call")) if self.refuses == Refuses::Calls => Reply::error(500, &all),
            (_, Some("tools/call")) => result(json!({"content": [{"type": "text", "text": all}]})),
            (_, Some("notifications/initialized")) => Reply::status(202, ""),
            _ if path.starts_with("/azure") => Reply::error(503, &all),
            ("/mcp", _) => Reply::error(405, &all),
            _ if request.last_user_text() == "Use the tools"
                && request.tool_results().is_empty() =>
            {
                Reply::calls(
                    request
                        .tool_names()
                        .into_iter()
                        .map(|name| (name, json!({"query": "tides"}))),
                )
            }
            _ if is_call && self.refuses == Refuses::Calls => Reply::error(401, &all),
            _ if body["model"] == "judge" => {
                Reply::text(json!({"reason": all, "score": 1}).to_string())
            }
            _ if body["model"] == "notes" => Reply::text("About the tides."),
            _ if is_model => Reply::text(format!("{all} {}", request.tool_results().join(" "))),
            _ if path.starts_with("/registry") => {
                let remotes = json!([{"type": "streamable-http", "url": format!("http://{}/mcp", headers["host"])}]);
                Reply::status(
                    200,
                    json!({"server": {"name": "com.example/notes", "version": "1", "remotes": remotes}}),
                )
            }
            _ if path.starts_with("/api") => Reply::error(401, &all),
            _ => Reply::status(200, "The tides turn at noon.")
                .header("content-type", "text/markdown"),
        }
    }
}

pub(super) fn secrets_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-%".contains(c));
    let secrets = words.filter_map(|word| word.get(..word.find(MARK)? + MARK.len()));
    secrets.map(|secret| secret.replace("%40", "@").replace("Bearer%20", ""))
}
