//! How the subprocess is started: its arguments, its variables and its files.

mod auth;
mod command;
mod config_cache;
mod options;
mod permissions;
mod program;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use holodeck_core::agent::{ClaudeSettings, ExtendedThinking, SettingSource};
use holodeck_core::{BackendConfig, BackendError, Checker, Redactor, process};
use serde_json::{Map, Value, json};

pub(crate) use command::SessionOptions;
pub(crate) use options::Options;
pub(crate) use permissions::{Permissions, built_in_of};

use crate::bridge::otel;
use crate::capacity::memory_limit;
use crate::error::config;
use crate::structured::OutputSchema;
use auth::Auth;
use config_cache::ConfigCache;

/// In a test run the turn counts failed tries itself, so that those after a 429 need not count.
const RETRIES_IN_A_RUN: u32 = 100;
const DEFAULT_MAX_TURNS: u32 = 20;

/// What makes a conversation depend on the agent file alone, and end with its turn.
const HERMETIC: [(&str, &str); 11] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_CURRENT_DATE", "1"),
    ("CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS", "1"),
    ("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
    ("CLAUDE_CODE_TOTAL_TOKENS_REMINDER", "off"),
    ("ENABLE_TOOL_SEARCH", "false"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    // Without this the CLI ignores `--fallback-model` for all but its largest models.
    ("FALLBACK_FOR_ALL_PRIMARY_MODELS", "1"),
];

/// What all the conversations of one backend share.
pub(crate) struct Launch {
    pub(crate) config: BackendConfig,
    pub(crate) settings: ClaudeSettings,
    pub(crate) auth: Auth,
    pub(crate) permissions: Permissions,
    pub(crate) output: Option<OutputSchema>,
    pub(crate) redactor: Redactor,
    pub(crate) warnings: Vec<String>,
    program: PathBuf,
    folder: PathBuf,
    agents: Map<String, Value>,
    variables: BTreeMap<String, String>,
    /// `model.options.env`, which overrides everything.
    own_variables: BTreeMap<String, String>,
    sends_sampling: AtomicBool,
    pub(crate) config_cache: ConfigCache,
}

impl Launch {
    pub(crate) fn new(given: &BackendConfig) -> Result<Self, BackendError> {
        let mut check = Checker::default();
        let options = check.at("model", |check| Options::read(&given.model, check));
        if let Some(error) = check.errors().pop() {
            return Err(config(error));
        }
        let settings = given.claude.clone().unwrap_or_default();
        let auth = Auth::new(given, &options.env)?;
        let permissions = Permissions::new(&settings);
        let folder = given.base_dir.join(settings.working_directory.as_deref().unwrap_or(".".as_ref()));
        let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
            config(format!("`claude.working_directory` is {}, which is not a folder", folder.display()))
        })?;

        let mut variables = process::inherited_variables(&given.env);
        variables.extend(HERMETIC.map(|(name, value)| (name.into(), value.into())));
        variables.extend(auth.variables.clone());
        variables.extend(given.observability.iter().flat_map(otel::all_variables));
        let retries = if given.rate_limiter.is_some() { RETRIES_IN_A_RUN } else { given.retry.max_retries };
        let tuning = [
            ("CLAUDE_CODE_MAX_RETRIES", Some(retries.to_string())),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", given.model.max_tokens.map(|tokens| tokens.to_string())),
            ("CLAUDE_CODE_MCP_ALLOWLIST_ENV", Some(u8::from(!settings.disable_subprocess_env_scrub).to_string())),
            // A model with a shell or file tools needs to know where it is.
            ("CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO", (!permissions.uses_files()).then(|| "1".into())),
        ];
        variables.extend(tuning.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        keep_loopback_off_proxies(&mut variables);

        let sends_sampling = !settings.extended_thinking.enabled;
        Ok(Self {
            redactor: Redactor::new(auth.secrets()),
            program: program::find(options.cli_path.as_deref(), given)?,
            agents: agents(&settings, given)?,
            warnings: warnings(&settings, given)?,
            output: given.response_format.as_ref().map(OutputSchema::new),
            config: given.clone(),
            own_variables: options.env,
            sends_sampling: AtomicBool::new(sends_sampling),
            config_cache: ConfigCache::default(),
            settings,
            auth,
            permissions,
            folder,
            variables,
        })
    }

    pub(crate) async fn check_version(&self) -> Result<(), BackendError> {
        program::check_version(&self.program, &self.config.env).await
    }

    pub(crate) fn max_turns(&self) -> u32 {
        self.settings.max_turns.unwrap_or(DEFAULT_MAX_TURNS)
    }

    /// The sampling settings to send: those that the user wrote, unless the model takes none.
    pub(crate) fn sampling(&self) -> Map<String, Value> {
        let written = [("temperature", self.config.model.temperature), ("top_p", self.config.model.top_p)];
        let sent = written.into_iter().filter(|_| self.sends_sampling.load(Ordering::Relaxed));
        sent.filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
    }

    pub(crate) fn stop_sending_sampling(&self) {
        let names: Vec<_> = self.sampling().keys().map(|name| format!("`model.{name}`")).collect();
        if self.sends_sampling.swap(false, Ordering::Relaxed) {
            self.config.notices.warn(format!(
                "{} has no effect: the model `{}` refuses it",
                names.join(" with "),
                self.config.model.name
            ));
        }
    }

    fn setting_sources(&self) -> Vec<&'static str> {
        let named =
            [(SettingSource::User, "user"), (SettingSource::Project, "project"), (SettingSource::Local, "local")];
        let is_read =
            |source| [source, SettingSource::All].iter().any(|source| self.settings.setting_sources.contains(source));
        named.into_iter().filter_map(|(source, name)| is_read(source).then_some(name)).collect()
    }
}

fn keep_loopback_off_proxies(variables: &mut BTreeMap<String, String>) {
    let given = ["no_proxy", "NO_PROXY"].iter().find_map(|name| variables.get(*name).filter(|hosts| !hosts.is_empty()));
    let hosts = match given {
        Some(all) if all == "*" => return,
        Some(hosts) => format!("{hosts},localhost,127.0.0.1,::1"),
        None => "localhost,127.0.0.1,::1".to_owned(),
    };
    variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), hosts.clone())));
}

fn agents(settings: &ClaudeSettings, given: &BackendConfig) -> Result<Map<String, Value>, BackendError> {
    let mut agents = Map::new();
    for (name, agent) in &settings.agents {
        let prompt = match &agent.prompt_file {
            Some(file) => holodeck_core::read_text(&given.base_dir.join(file))
                .map_err(|error| config(format!("`claude.agents.{name}.prompt_file`: {error}")))?,
            None => agent.prompt.clone().unwrap_or_default(),
        };
        let fields = [
            ("description", json!(agent.description)),
            ("prompt", json!(prompt)),
            ("tools", json!(agent.tools)),
            ("model", json!(agent.model)),
        ];
        agents.insert(name.clone(), fields.into_iter().filter(|(_, value)| !value.is_null()).collect());
    }
    Ok(agents)
}

/// Settings that have no effect beside the others; a pair that the API refuses is an error.
fn warnings(settings: &ClaudeSettings, given: &BackendConfig) -> Result<Vec<String>, BackendError> {
    let (model, thinking) = (&given.model, &settings.extended_thinking);
    if thinking.enabled && model.max_tokens.is_some_and(|limit| limit <= thinking.budget_tokens) {
        let budget = thinking.budget_tokens;
        return Err(config(format!(
            "`model.max_tokens` must be above `claude.extended_thinking.budget_tokens`, which is {budget}"
        )));
    }
    let idle = [
        ("model.temperature", thinking.enabled && model.temperature.is_some(), "extended thinking takes none"),
        ("model.top_p", thinking.enabled && model.top_p.is_some(), "extended thinking takes none"),
        (
            "claude.extended_thinking.budget_tokens",
            !thinking.enabled && *thinking != ExtendedThinking::default(),
            "`enabled` is not set",
        ),
        (
            "claude.session_memory_estimate_mib",
            settings.session_memory_estimate_mib.is_some()
                && (settings.max_concurrent_sessions.is_some() || memory_limit().is_none()),
            "it counts only in a cgroup with a memory limit, and without `max_concurrent_sessions`",
        ),
        (
            "claude.bash.allow_unsafe",
            settings.bash.allow_unsafe,
            "an enabled shell runs any command that is not excluded",
        ),
    ];
    Ok(idle
        .into_iter()
        .filter(|(_, is_idle, _)| *is_idle)
        .map(|(key, _, reason)| format!("`{key}` has no effect: {reason}"))
        .collect())
}
