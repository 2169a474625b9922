//! The command of one subprocess.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::{fs, io};

use holodeck_core::agent::{AuthProvider, McpTool};
use holodeck_core::notation::is_variable_name;
use holodeck_core::{BackendError, Message, Secret, process};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::Launch;
use crate::bridge::mcp::{StdioServerConfig, build_claude_mcp_configs};
use crate::error::unreachable;
use crate::tools::Tools;
use crate::{error_log, history_file};

const PROTOCOL: [&str; 7] = [
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--strict-mcp-config",
    "--no-session-persistence",
];

/// What one subprocess starts with.
pub(crate) struct SessionOptions<'a> {
    pub(crate) history: &'a [Message],
    pub(crate) trace_parent: Option<&'a str>,
    pub(crate) servers: &'a [McpTool],
    pub(crate) tools: Tools,
    pub(crate) budget_left_usd: Option<f64>,
}

impl SessionOptions<'_> {
    /// Seconds for the slowest server to connect.
    pub(crate) fn connect_limit(&self) -> f64 {
        let limits = self.servers.iter().map(|server| server.request_timeout);
        limits.fold(0.0, f64::max)
    }
}

impl Launch {
    /// The command, and the private folder that holds all that it reads and writes.
    pub(crate) fn command(
        &self,
        start: &SessionOptions<'_>,
    ) -> Result<(Command, TempDir), BackendError> {
        let mut variables = self.variables.clone();
        let servers = self.servers(start, &mut variables)?;
        let sampling = self.sampling();
        let mut set = |name: &str, value: String| variables.insert(name.to_owned(), value);
        if !sampling.is_empty() {
            set("CLAUDE_CODE_EXTRA_BODY", Value::from(sampling).to_string());
        }
        if !start.servers.is_empty() {
            let limit = milliseconds(start.connect_limit());
            set("MCP_TIMEOUT", limit.to_string());
        }
        if let Some(parent) = start.trace_parent {
            set("TRACEPARENT", parent.to_owned());
        }

        let mut command = Command::new(&self.program);
        command.args(PROTOCOL).args(self.arguments(start));
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(&variables);
        let unwritable = |error| format!("cannot write Claude Code's temporary files: {error}");
        let scratch = self.add_files(&mut command, start, servers, &variables);
        let scratch = scratch.map_err(unwritable).map_err(unreachable)?;
        command.envs(&self.own_variables);
        Ok((command, scratch))
    }

    /// The request that opens the protocol. What is in it has no size limit, unlike an argument.
    pub(crate) fn initialize(&self, start: &SessionOptions<'_>) -> Value {
        let mut request = json!({"subtype": "initialize"});
        if !self.agents.is_empty() {
            request["agents"] = self.agents.clone().into();
        }
        if let Some(output) = &self.output {
            request["jsonSchema"] = output.schema.clone();
        }
        if self.needs_hook(start) {
            request["hooks"] = json!({"PostToolUse": [{"hookCallbackIds": ["mask"]}]});
        }
        request
    }

    /// Only a hook can mask the output of the tools that the CLI runs itself.
    fn needs_hook(&self, start: &SessionOptions<'_>) -> bool {
        !self.settings.disable_default_hooks
            && (self.permissions.offers_any() || !start.servers.is_empty())
    }

    fn arguments(&self, start: &SessionOptions<'_>) -> Vec<String> {
        let (settings, sources) = (&self.settings, self.setting_sources());
        // It starts sooner, but has no hooks, settings, OAuth or servers' instructions, and few tools.
        let is_bare = !self.needs_hook(start)
            && start.servers.is_empty()
            && !start.tools.have_instructions()
            && sources.is_empty()
            && self.auth.provider != AuthProvider::OauthToken
            && self.permissions.fit_bare_mode();
        let (model, thinking) = (&self.config.model, &settings.extended_thinking);
        let mut arguments = vec![
            format!("--model={}", self.auth.model_id(&model.name)),
            format!("--max-turns={}", self.max_turns()),
            format!("--setting-sources={}", sources.join(",")),
        ];
        if thinking.enabled {
            arguments.push(format!("--max-thinking-tokens={}", thinking.budget_tokens));
        } else if !self.effort_needs_thinking() {
            arguments.push("--thinking=disabled".into());
        }
        arguments.extend(is_bare.then(|| "--bare".into()));
        if sources.is_empty() {
            arguments.push("--disable-slash-commands".into());
        }
        arguments.extend(self.effort().map(|effort| format!("--effort={effort}")));
        if let Some(model) = &settings.fallback_model {
            arguments.push(format!("--fallback-model={}", self.auth.model_id(model)));
        }
        // The CLI counts by its own prices.
        if let (Some(usd), None) = (start.budget_left_usd, model.pricing) {
            arguments.push(format!("--max-budget-usd={usd}"));
        }
        let bridged = start.servers.iter().map(|server| server.name.as_str());
        let servers = start.tools.hosted_servers().chain(bridged);
        arguments.extend(self.permissions.arguments(servers));
        arguments
    }

    /// The `mcpServers`. Each value goes in a variable that the config refers to, so that no
    /// secret is written to disk and the CLI, which expands once, takes `${` in it as text.
    fn servers(
        &self,
        start: &SessionOptions<'_>,
        variables: &mut BTreeMap<String, String>,
    ) -> Result<Map<String, Value>, BackendError> {
        let config = &self.config;
        let mut tools = start.servers.to_vec();
        for value in tools.iter_mut().flat_map(|tool| tool.env.values_mut()) {
            // Loading the agent resolved these already.
            *value = Secret::new(value.expose().replace("${", "$${"));
        }
        let bridged =
            build_claude_mcp_configs(&tools, &config.base_dir, &config.env, &config.notices)?;
        let mut refer = |value: &str| {
            if value.is_empty() {
                return Value::from("");
            }
            let name = format!("HOLODECK_MCP_{}", variables.len());
            variables.insert(name.clone(), value.to_owned());
            format!("${{{name}}}").into()
        };
        let mut servers = Map::new();
        for tool in &tools {
            let Some(StdioServerConfig { command, args, env }) = bridged.get(&tool.name) else {
                continue;
            };
            // A server gets the same few variables as one that HoloDeck starts itself.
            let mut all = process::inherited_variables(&config.env);
            for (name, value) in env {
                all.insert(name.clone(), value.expose().to_owned());
            }
            let env: Value = all.iter().map(|(name, it)| (name, refer(it))).collect();
            let args: Value = args.iter().map(|arg| refer(arg)).collect();
            let timeout = milliseconds(tool.request_timeout);
            servers.insert(
                tool.name.clone(),
                json!({"type": "stdio", "command": refer(command), "args": args, "env": env, "timeout": timeout}),
            );
        }
        for name in start.tools.hosted_servers() {
            servers.insert(name.to_owned(), json!({"type": "sdk", "name": name}));
        }
        Ok(servers)
    }

    fn add_files(
        &self,
        command: &mut Command,
        start: &SessionOptions<'_>,
        servers: Map<String, Value>,
        variables: &BTreeMap<String, String>,
    ) -> io::Result<TempDir> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let parent = self.config.env.get("TMPDIR").filter(|it| !it.is_empty());
        let parent = std::path::absolute(parent.map_or_else(std::env::temp_dir, Into::into))?;
        let scratch = builder.prefix("holodeck-").tempdir_in(parent)?;
        let folder = scratch.path();
        let mut add = |flag: &str, name: &str, content: &str| {
            let file = folder.join(name);
            command.arg(OsString::from_iter([flag.as_ref(), file.as_os_str()]));
            fs::write(file, content)
        };
        let instructions = &self.config.instructions;
        add("--system-prompt-file=", "instructions.txt", instructions)?;
        add("--debug-file=", error_log::FILE, "")?;
        if !servers.is_empty() {
            let config = json!({"mcpServers": servers}).to_string();
            add("--mcp-config=", "mcp.json", &config)?;
        }
        if !start.history.is_empty() {
            let masks = !self.settings.disable_default_hooks;
            let history = history_file::write(start.history, &start.tools, masks);
            add("--resume=", "history.jsonl", &history)?;
        }
        command.env("TMPDIR", folder).env("XDG_CACHE_HOME", folder);
        if !self.setting_sources().contains(&"user") {
            let config_folder = self.config_cache.config_folder(folder)?;
            command.env("CLAUDE_CONFIG_DIR", config_folder);
        } else if let Some(own) = self.config.env.get("CLAUDE_CONFIG_DIR") {
            command.env("CLAUDE_CONFIG_DIR", own);
        }
        if !self.settings.disable_subprocess_env_scrub && self.permissions.offers_any() {
            fs::write(folder.join("shell.sh"), self.scrub_script(variables))?;
            command.env("CLAUDE_ENV_FILE", folder.join("shell.sh"));
        }
        Ok(scratch)
    }

    /// What the CLI's shell runs before each command: it forgets all that we added.
    fn scrub_script(&self, variables: &BTreeMap<String, String>) -> String {
        let inherited = process::inherited_variables(&self.config.env);
        let names = variables.keys().chain(self.own_variables.keys());
        let added = names.filter(|name| !inherited.contains_key(*name) && is_variable_name(name));
        added.fold("unset XDG_CACHE_HOME".to_owned(), |script, name| {
            script + " " + name
        }) + "\n"
    }
}

/// Within what the CLI's timers take.
fn milliseconds(seconds: f64) -> u32 {
    (seconds * 1000.0).clamp(1000.0, i32::MAX.into()) as u32
}
