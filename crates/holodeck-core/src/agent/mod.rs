//! The typed form of `agent.yaml`. [`Project`](crate::Project) loads and checks it.

mod case;
mod claude;
mod deployment;
mod execution;
mod expectation;
mod matcher;
mod mcp;
mod metric;
mod middleware;
mod mock;
mod model;
mod observability;
mod openai;
mod optimizer;
mod search;
pub(crate) mod shape;
mod tool;

use std::collections::HashSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use case::{FileInput, FileKind, SimulatedUser, TestCase, Turn};
pub use claude::{
    BashSettings, ClaudeSettings, ExtendedThinking, FileSystemSettings, PermissionMode, SettingSource, Subagent,
    SubagentModel,
};
#[doc(hidden)]
pub use deployment::Deployment;
pub use execution::Execution;
pub use expectation::{ExpectedStatus, ExpectedTool, SchemaSource, ToolOrder};
pub use matcher::ArgMatcher;
#[doc(hidden)]
pub use matcher::MapKind;
pub use mcp::{McpTool, McpTransport};
pub use metric::{
    CodeMetric, CommandMetric, Evaluations, GevalMetric, GevalParam, Metric, RagKind, RagMetric, StandardKind,
    StandardMetric,
};
pub use middleware::{
    AuthCaller, CacheMiddleware, LogMiddleware, Middleware, Period, RateLimitMiddleware, RedactMiddleware,
    RewriteMiddleware, ScriptMiddleware, ToolRewrite,
};
pub use mock::Mock;
pub use model::{ApiStyle, AuthProvider, Effort, ModelConfig, Pricing};
pub use observability::{
    AzureMonitorExporter, ConsoleExporter, Exporters, LogLevel, LogSettings, MetricSettings, Observability,
    OtlpExporter, OtlpProtocol, PrometheusExporter, TraceSettings,
};
pub use openai::{OpenAiPermissions, OpenAiSettings};
#[doc(hidden)]
pub use optimizer::{Axes, AxisKind, NumericAxis, Optimizer, Phase, TextualAxis};
pub use search::{
    ChunkingStrategy, Database, DatabaseProvider, DatabaseRef, DocumentDomain, HierarchicalDocumentTool, KeywordIndex,
    KeywordProvider, SearchMode, VectorstoreTool,
};
#[doc(hidden)]
pub use tool::input_schema;
pub use tool::{CommandTool, FunctionTool, MockTool, PromptTool, Tool};

use crate::Checker;
pub use crate::checks::Assertion;

/// The most entries under `tools`.
#[doc(hidden)]
pub const MAX_TOOLS: usize = 50;

/// An agent and its tests.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Agent {
    /// The agent's name, in reports and in the folder of its saved runs.
    pub name: String,
    /// What the agent is for.
    pub description: Option<String>,
    /// Who wrote it.
    pub author: Option<String>,
    /// The model that answers.
    pub model: ModelConfig,
    /// The model that embeds text for search tools.
    pub embedding_provider: Option<ModelConfig>,
    /// The system prompt.
    pub instructions: Instructions,
    /// The JSON Schema that every reply must meet.
    pub response_format: Option<SchemaSource>,
    /// What the model may call.
    #[serde(default)]
    pub tools: Vec<Tool>,
    /// Stand-in answers for tools, in every test case.
    #[serde(default)]
    pub mocks: Vec<Mock>,
    /// The metrics of cases that list none of their own.
    pub evaluations: Option<Evaluations>,
    /// The test cases. Once loaded, those of `test_cases_file` are here too.
    #[serde(default)]
    pub test_cases: Vec<TestCase>,
    /// A YAML, JSON, JSON Lines or CSV file of test cases.
    pub test_cases_file: Option<PathBuf>,
    /// Time limits, retries and parallelism.
    #[serde(default)]
    pub execution: Execution,
    /// OpenTelemetry settings.
    pub observability: Option<Observability>,
    /// Settings of the Claude backend.
    pub claude: Option<ClaudeSettings>,
    /// Settings of the OpenAI-compatible backend.
    pub openai: Option<OpenAiSettings>,
    /// Container and cloud settings.
    #[doc(hidden)]
    pub deployment: Option<Deployment>,
}

/// The system prompt: exactly one of `file` and `inline`.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Instructions {
    /// A text file, which may open with YAML front matter.
    pub file: Option<PathBuf>,
    /// The text itself.
    pub inline: Option<String>,
}

impl Agent {
    /// The keys of the backends' blocks that it has.
    #[doc(hidden)]
    pub fn settings_blocks(&self) -> impl Iterator<Item = &'static str> {
        self.claude.iter().map(|_| "claude").chain(self.openai.iter().map(|_| "openai"))
    }

    /// The rules that types alone cannot state.
    pub(crate) fn check(&self, check: &mut Checker) {
        check.not_blank("name", &self.name);
        check.not_blank("description", &self.description);
        check.at("model", |check| self.model.check(check));
        check.block("embedding_provider", &self.embedding_provider, |embedder, check| {
            embedder.check(check);
            for (key, is_set) in [
                ("temperature", embedder.temperature.is_some()),
                ("top_p", embedder.top_p.is_some()),
                ("max_tokens", embedder.max_tokens.is_some()),
                ("options.stream", embedder.options.contains_key("stream")),
                ("options.seed", embedder.options.contains_key("seed")),
            ] {
                check.no_effect(key, is_set, "an embedder writes no text");
            }
            check.no_effect("pricing", embedder.pricing.is_some(), "the cost of embedding is not counted");
            check.no_effect("api", embedder.api.is_some(), "embeddings have one API");
            let has_extra_body = embedder.options.contains_key("extra_body");
            check.no_effect("options.extra_body", has_extra_body, "it is not sent with texts to embed");
            let of_tools = self.tools.iter().find_map(Tool::embedding_model);
            let is_overruled = of_tools.is_some_and(|name| name != embedder.name.as_str())
                && !embedder.name.eq_ignore_ascii_case("default");
            check.no_effect("name", is_overruled, "a tool's `embedding_model` names another model");
        });
        check.at("instructions", |check| {
            let Instructions { file, inline } = &self.instructions;
            check.exactly_one(("file", file.is_some()), ("inline", inline.is_some()));
            check.not_blank("inline", inline);
        });
        self.check_tools(check);
        check.each("mocks", &self.mocks, Mock::check);
        check.block("evaluations", &self.evaluations, Evaluations::check);
        check.each("test_cases", &self.test_cases, TestCase::check);
        check.at("execution", |check| self.execution.check(check));
        check.block("observability", &self.observability, Observability::check);
        check.block("claude", &self.claude, ClaudeSettings::check);
        check.block("openai", &self.openai, OpenAiSettings::check);
        check.block("deployment", &self.deployment, Deployment::check);
    }

    fn check_tools(&self, check: &mut Checker) {
        if self.tools.len() > MAX_TOOLS {
            check.error("tools", format!("has {} entries, but at most {MAX_TOOLS} are allowed", self.tools.len()));
        }
        let mut names = HashSet::new();
        let (mut first_embedding_model, mut first_dimensions) = (None, None);
        check.each("tools", &self.tools, |tool, check| {
            tool.check(check);
            if !names.insert(tool.name().to_owned()) {
                check.error("name", format!("repeats `{}`; give each tool its own name", tool.name()));
            }
            if let Some(model) = tool.embedding_model() {
                let first = first_embedding_model.get_or_insert_with(|| model.to_owned());
                if first != model {
                    check.error("embedding_model", format!("differs from `{first}`; an agent has one embedder"));
                }
            }
            if let Tool::Vectorstore(VectorstoreTool { embedding_dimensions: Some(dimensions), .. }) = tool {
                let first = *first_dimensions.get_or_insert(*dimensions);
                if first != *dimensions {
                    check.error("embedding_dimensions", format!("differs from {first}; an agent has one embedder"));
                }
            }
        });
    }
}
