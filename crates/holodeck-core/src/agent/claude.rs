use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Effort;
use crate::Checker;

/// OpenAI has these, and Claude does not.
const REFUSED_EFFORTS: [Effort; 2] = [Effort::None, Effort::Minimal];

fn effort_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Effort::json_schema(generator);
    if let Some(Value::Array(levels)) = schema.get_mut("oneOf") {
        let refused = REFUSED_EFFORTS.map(|it| json!(it));
        levels.retain(|level| !refused.contains(&level["const"]));
        levels.push(json!({"type": "null"}));
    }
    schema
}

/// Settings of the Claude backend.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct ClaudeSettings {
    /// Which tool calls are approved.
    pub permission_mode: PermissionMode,
    /// Must be true for `permission_mode: acceptAll`.
    pub i_understand_this_is_unsafe: bool,
    /// The most model calls in one turn. The default is 100.
    #[schemars(range(min = 1))]
    pub max_turns: Option<u32>,
    /// The folder in which the CLI and its servers run. The default is the agent's folder.
    pub working_directory: Option<PathBuf>,
    /// Thinking before the answer. The newest models always think, and ignore this.
    pub extended_thinking: ExtendedThinking,
    /// How hard the model thinks. The CLI lowers or drops a level that the model lacks, with a
    /// warning. Above `high` the model may think, since some models need that.
    #[schemars(schema_with = "effort_schema")]
    pub effort: Option<Effort>,
    /// The most that one conversation may cost, in US dollars. A higher or unknown cost is an
    /// error.
    pub max_budget_usd: Option<f64>,
    /// The model to ask when the first stays overloaded or is not found.
    pub fallback_model: Option<String>,
    /// Allow the `WebSearch` tool.
    pub web_search: bool,
    /// The `Bash` tool.
    pub bash: BashSettings,
    /// The file tools.
    pub file_system: FileSystemSettings,
    /// Built-in tools to offer and approve, by name or by a rule such as `Bash(git *)`.
    pub allowed_tools: Vec<String>,
    /// Tools to block, by full name. This wins over every setting that allows one.
    pub disallowed_tools: Vec<String>,
    /// Subagents, by name. Their tool calls and tokens count as the turn's.
    pub agents: IndexMap<String, Subagent>,
    /// Which of Claude's own settings files are read. The default is none.
    pub setting_sources: Vec<SettingSource>,
    /// The most turns that a served agent runs at once. The default is the cgroup's memory limit
    /// divided by `session_memory_estimate_mib`, or else 50.
    #[schemars(range(min = 1, max = 500))]
    pub max_concurrent_sessions: Option<u32>,
    /// The memory that one conversation is expected to take, in MiB. The default is 500.
    #[schemars(range(min = 50, max = 2000))]
    pub session_memory_estimate_mib: Option<u32>,
    /// Stop masking well-known token formats in tool output as `[REDACTED]`. The errors of tools
    /// that the CLI runs are never masked.
    pub disable_default_hooks: bool,
    /// Let tool servers and the shell inherit the CLI's credentials.
    pub disable_subprocess_env_scrub: bool,
}

/// Which tool calls are approved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PermissionMode {
    /// Only the declared tools.
    #[default]
    Manual,
    /// File edits too.
    AcceptEdits,
    /// Everything, given `i_understand_this_is_unsafe`.
    AcceptAll,
}

/// Thinking before the answer.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct ExtendedThinking {
    /// Whether the model thinks first.
    pub enabled: bool,
    /// The most tokens that the model spends on thinking.
    #[schemars(range(min = 1000, max = 100_000))]
    pub budget_tokens: u32,
}

impl Default for ExtendedThinking {
    fn default() -> Self {
        Self {
            enabled: false,
            budget_tokens: 10_000,
        }
    }
}

/// The `Bash` tool.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct BashSettings {
    /// Offer the `Bash` tool. It does not run in a sandbox.
    pub enabled: bool,
    /// Commands that it may not run.
    pub excluded_commands: Vec<String>,
    /// Has no effect.
    pub allow_unsafe: bool,
}

/// The file tools.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct FileSystemSettings {
    /// Allow reading files.
    pub read: bool,
    /// Allow writing files.
    pub write: bool,
    /// Allow editing files.
    pub edit: bool,
}

/// An agent that Claude can hand work to.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Subagent {
    /// When Claude should hand work to this subagent.
    pub description: String,
    /// Its instructions.
    pub prompt: Option<String>,
    /// A file with its instructions.
    pub prompt_file: Option<PathBuf>,
    /// Its tools. The default is all of the parent's.
    pub tools: Option<Vec<String>>,
    /// Its model.
    pub model: Option<SubagentModel>,
}

/// A subagent's model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SubagentModel {
    /// The current Sonnet.
    Sonnet,
    /// The current Opus.
    Opus,
    /// The current Haiku.
    Haiku,
    /// The parent's model.
    Inherit,
}

/// One of Claude's own settings files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SettingSource {
    /// The user's.
    User,
    /// The project's shared one.
    Project,
    /// The project's private one.
    Local,
    /// All three.
    All,
}

impl ClaudeSettings {
    pub(crate) fn check(&self, check: &mut Checker) {
        check.at_least("max_turns", self.max_turns, 1);
        check.range(
            "extended_thinking.budget_tokens",
            self.extended_thinking.budget_tokens,
            1000..=100_000,
        );
        check.positive("max_budget_usd", self.max_budget_usd);
        check.not_blank("fallback_model", &self.fallback_model);
        if let Some(name) = &self.fallback_model {
            crate::models::warn_if_retired("anthropic", "fallback_model", name, check);
        }
        if self.effort.is_some_and(|it| REFUSED_EFFORTS.contains(&it)) {
            check.error("effort", "is not one of Claude's; the lowest is `low`");
        }
        check.range(
            "max_concurrent_sessions",
            self.max_concurrent_sessions,
            1..=500,
        );
        check.range(
            "session_memory_estimate_mib",
            self.session_memory_estimate_mib,
            50..=2000,
        );
        if self.setting_sources.contains(&SettingSource::All) && self.setting_sources.len() > 1 {
            check.error("setting_sources", "lists `all`, which must stand alone");
        }
        if self.permission_mode == PermissionMode::AcceptAll && !self.i_understand_this_is_unsafe {
            let message = "approves only the declared tools: `acceptAll` needs `i_understand_this_is_unsafe: true`";
            check.warn("permission_mode", message);
        }
        let is_needless =
            self.i_understand_this_is_unsafe && self.permission_mode != PermissionMode::AcceptAll;
        check.no_effect(
            "i_understand_this_is_unsafe",
            is_needless,
            "`permission_mode` is not `acceptAll`",
        );
        for (name, agent) in &self.agents {
            check.at(&format!("agents.{name}"), |check| {
                check.not_blank("description", &agent.description);
                check.exactly_one(
                    ("prompt", &agent.prompt),
                    ("prompt_file", &agent.prompt_file),
                );
            });
        }
    }
}
