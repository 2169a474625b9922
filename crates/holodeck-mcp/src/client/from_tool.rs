//! From the keys of an `mcp` tool to an [`Endpoint`].

use std::path::Path;
use std::time::Duration;

use encoding_rs::Encoding;
use holodeck_core::agent::{McpTool, McpTransport};
use holodeck_core::process::Program;
use holodeck_core::{Checker, Environment, Redactor, is_masked_variable};

use super::endpoint::{Address, Endpoint};
use crate::McpError;

impl Endpoint {
    /// Checks what the agent file's own rules cannot know.
    pub(crate) fn check(tool: &McpTool, check: &mut Checker) {
        if let Some(label) = tool.encoding.as_deref().filter(|label| encoding(label).is_none()) {
            let fix = "must be utf-8 or another encoding that extends ASCII, such as latin-1";
            check.error("encoding", format!("is `{label}`, but {fix}"));
        }
        let scheme =
            tool.url.as_deref().and_then(|url| url.split_once("://")).map(|(scheme, _)| scheme.to_ascii_lowercase());
        match (tool.transport, scheme.as_deref()) {
            (McpTransport::Http | McpTransport::Sse, Some("ws" | "wss")) => {
                check.error("url", "is a WebSocket address; set `transport: websocket`")
            }
            (McpTransport::Websocket, Some("http" | "https")) => {
                check.error("url", "must start with ws:// or wss://, or else `transport` must be `http`")
            }
            _ => {}
        }
        let only_filters = tool.config.iter().flatten().all(|(key, _)| key == "allowed_tools");
        if tool.transport != McpTransport::Stdio && !only_filters {
            check.warn("config", "reaches only a server that HoloDeck starts; here just its `allowed_tools` counts");
        }
        if allowed_tools(tool).is_none()
            && tool.config.as_ref().and_then(|config| config.get("allowed_tools")).is_some_and(|value| !value.is_null())
        {
            check.error("config.allowed_tools", "must be a list of tool names");
        }
    }

    pub(crate) fn from_tool(tool: &McpTool, base_dir: &Path, env: &Environment) -> Result<Self, McpError> {
        let url = tool.url.as_deref().unwrap_or_default();
        let mut endpoint = match tool.transport {
            McpTransport::Stdio => {
                let variables = tool.launch_env(base_dir, env)?;
                let masked = variables.iter().filter(|(name, value)| is_masked_variable(name, value.expose()));
                let secrets = Redactor::new(masked.map(|(_, value)| value.expose()));
                let command = tool.command.as_deref().unwrap_or_default();
                let program = Program::new(command, tool.launch_args(base_dir), env).in_folder(base_dir, &variables);
                Self { secrets, ..Self::new(String::new(), Address::Stdio(program)) }
            }
            McpTransport::Sse => Self::sse(url)?,
            _ => Self::url(url)?,
        };
        for (name, value) in &tool.headers {
            endpoint = endpoint
                .header(name, value.expose())
                .map_err(|error| McpError::Config(format!("MCP server `{}`: {error}", tool.name)))?;
        }
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).ok();
        Ok(Self {
            name: tool.name.clone(),
            encoding: tool.encoding.as_deref().and_then(encoding).filter(|encoding| *encoding != encoding_rs::UTF_8),
            request_timeout: seconds(tool.request_timeout),
            connect_timeout: tool.timeout.and_then(seconds).unwrap_or(endpoint.connect_timeout),
            idle_timeout: tool.sse_read_timeout.and_then(seconds),
            terminate_on_close: tool.terminate_on_close.unwrap_or(true),
            ..endpoint
        })
    }
}

/// The names in `config.allowed_tools`, if it is a list of names.
pub(crate) fn allowed_tools(tool: &McpTool) -> Option<Vec<String>> {
    serde_json::from_value(tool.config.as_ref()?.get("allowed_tools")?.clone()).ok()
}

fn encoding(label: &str) -> Option<&'static Encoding> {
    // Python also writes `latin-1` and `utf_8`.
    let spellings = [label.to_owned(), label.replace('_', "-"), label.replace(['_', '-'], "")];
    let found = spellings.iter().find_map(|label| Encoding::for_label(label.as_bytes()));
    found.filter(|encoding| encoding.is_ascii_compatible())
}
