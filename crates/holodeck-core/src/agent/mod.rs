//! The typed form of `agent.yaml`. [`Project`](crate::Project) loads and checks it.

mod case;
mod claude;
mod deployment;
mod execution;
mod expectation;
mod history;
mod matcher;
mod mcp;
mod metric;
mod middleware;
mod mock;
mod model;
mod oauth;
mod observability;
mod openai;
mod optimizer;
mod replay;
mod search;
pub(crate) mod shape;
mod state;
mod target;
mod tool;
mod workspace;

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

pub use case::*;
pub use claude::*;
pub use execution::*;
pub use expectation::*;
pub use history::*;
pub use matcher::*;
pub use mcp::*;
pub use metric::*;
pub use middleware::*;
pub use mock::*;
pub use model::*;
pub use oauth::*;
pub use observability::*;
pub use openai::*;
pub use replay::*;
pub use search::*;
pub use state::*;
pub use target::*;
pub use tool::*;
#[doc(hidden)]
pub use workspace::*;
#[doc(hidden)]
pub use {deployment::*, optimizer::*};

use crate::Checker;
pub use crate::checks::{Assertion, FileCheck};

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
    /// A program or a service that is the agent, in place of `instructions` and `tools`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    /// The model that answers. With a `target` it may be left out, or have no `name`.
    pub model: ModelConfig,
    /// The model that embeds text, for search tools and the `similarity` metric. The default is the
    /// provider of `model`.
    pub embedding_provider: Option<ModelConfig>,
    /// The system prompt. With a `target`, leave it out.
    pub instructions: Instructions,
    /// The JSON Schema that every reply must meet, or the path of a JSON file that holds it. A
    /// `$ref` cannot leave the schema. A reply that does not meet it is an error. One that does is
    /// rewritten as `{"a": 1, "b": 2}` before it is checked.
    pub response_format: Option<SchemaSource>,
    /// The tools that the model may call: at most 50, each named with letters, digits and `_`.
    #[serde(default)]
    pub tools: Vec<Tool>,
    /// Stand-in answers for tools, in every test case.
    #[serde(default)]
    pub mocks: Vec<Mock>,
    /// The judge, the metrics of cases that list none of their own, and the optimiser's settings.
    pub evaluations: Option<Evaluations>,
    /// The test cases.
    #[serde(default)]
    pub test_cases: Vec<TestCase>,
    /// A file of test cases, in place of `test_cases`: YAML, JSON, JSON Lines, CSV, TSV or Excel.
    pub test_cases_file: Option<PathBuf>,
    /// The case that each row of `test_cases_file` stands for, with `{{Title}}` for a column's cell.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case_template: Option<Box<TestCase>>,
    /// Keys that every case gets. A list is added to the case's own; for any other key the case's
    /// value wins.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Box<TestCase>>,
    /// Changes to the agent, by name, for `holodeck test --variant`. Each may have `instructions`,
    /// `model`, `tools`, `response_format`, `target`, `embedding_provider`, `openai`, `claude`,
    /// `execution` and `description`.
    #[serde(default, skip_serializing, deserialize_with = "keys_of")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub variants: Vec<String>,
    /// How recordings are read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// Time limits, retries and parallelism.
    #[serde(default)]
    pub execution: Execution,
    /// OpenTelemetry settings.
    pub observability: Option<Observability>,
    /// Settings of the Claude backend.
    pub claude: Option<ClaudeSettings>,
    /// Settings of the OpenAI-compatible backend.
    pub openai: Option<OpenAiSettings>,
    /// Settings of the image that `holodeck deploy build` describes.
    #[doc(hidden)]
    pub deployment: Option<Deployment>,
}

fn keys_of<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let map = IndexMap::<String, IgnoredAny>::deserialize(deserializer)?;
    Ok(map.into_keys().collect())
}

/// The system prompt: exactly one of `file` and `inline`.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Instructions {
    /// A text file. It may open with YAML front matter (`version`, `author`, `description`,
    /// `tags`), which is saved with each run and is also sent to the model.
    pub file: Option<PathBuf>,
    /// The prompt's text.
    pub inline: Option<String>,
}

impl Agent {
    /// The keys of the backends' blocks that it has.
    #[doc(hidden)]
    pub fn settings_blocks(&self) -> impl Iterator<Item = &'static str> {
        let claude = self.claude.iter().map(|_| "claude");
        claude.chain(self.openai.iter().map(|_| "openai"))
    }

    /// Every enabled metric, with its key.
    #[doc(hidden)]
    pub fn enabled_metrics(&self) -> Vec<(String, &Metric)> {
        let mut lists = Vec::new();
        if let Some(block) = &self.evaluations {
            lists.push(("evaluations.metrics".to_owned(), &block.metrics));
        }
        for (index, case) in self.test_cases.iter().enumerate() {
            let turns = case.turns.iter().flatten().enumerate();
            let of_turns = turns.map(|(n, turn)| (format!(".turns[{n}]"), &turn.evaluations));
            let own = [(String::new(), &case.evaluations)]
                .into_iter()
                .chain(of_turns);
            let own = own.filter(|(_, list)| !list.is_empty());
            lists.extend(
                own.map(|(turn, list)| (format!("test_cases[{index}]{turn}.evaluations"), list)),
            );
        }
        let mut enabled = Vec::new();
        for (key, list) in lists {
            let metrics = (0..).zip(list).filter(|(_, metric)| metric.is_enabled());
            enabled.extend(metrics.map(|(index, metric)| (format!("{key}[{index}]"), metric)));
        }
        enabled
    }

    /// What answers, such as `openai/gpt-5` or `python app.py:graph`.
    #[doc(hidden)]
    pub fn label(&self) -> String {
        let ModelConfig { provider, name, .. } = &self.model;
        let model = format!("{provider}/{name}");
        match &self.target {
            Some(target) if name.is_empty() => target.label(),
            Some(target) => format!("{} on {}", target.label(), model.trim_start_matches('/')),
            None => model,
        }
    }

    #[doc(hidden)]
    pub fn mcp_servers(&self) -> impl Iterator<Item = &McpTool> + Clone {
        self.tools.iter().filter_map(|tool| match tool {
            Tool::Mcp(server) => Some(server),
            _ => None,
        })
    }

    /// The rules that types alone cannot state.
    pub(crate) fn check(&self, check: &mut Checker) {
        check.not_blank("name", &self.name);
        check.not_blank("description", &self.description);
        match &self.target {
            Some(target) => self.check_target(target, check),
            None => {
                check.at("model", |check| self.model.check(check));
                check.at("instructions", |check| {
                    let Instructions { file, inline } = &self.instructions;
                    check.exactly_one(("file", file), ("inline", inline));
                    check.not_blank("inline", inline);
                });
            }
        }
        if let Some(embedder) = &self.embedding_provider {
            check.at("embedding_provider", |check| {
                self.check_embedder(embedder, check)
            });
        }
        self.check_tools(check);
        check.each("mocks", &self.mocks, Mock::check);
        check.block("evaluations", &self.evaluations, Evaluations::check);
        check.each("test_cases", &self.test_cases, |case, check| {
            self.check_case(case, check)
        });
        check.at("execution", |check| self.execution.check(check));
        check.block("observability", &self.observability, Observability::check);
        check.block("claude", &self.claude, ClaudeSettings::check);
        check.block("openai", &self.openai, OpenAiSettings::check);
        check.block("deployment", &self.deployment, Deployment::check);
    }

    pub(crate) fn check_case(&self, case: &TestCase, check: &mut Checker) {
        case.check(check);
        case.check_history(self.target.as_ref(), check);
    }

    fn check_target(&self, target: &Target, check: &mut Checker) {
        check.at("target", |check| target.check(check));
        let Instructions { file, inline } = &self.instructions;
        for (key, is_set) in [
            ("instructions", file.is_some() || inline.is_some()),
            ("tools", !self.tools.is_empty()),
            ("claude", self.claude.is_some()),
            ("openai", self.openai.is_some()),
        ] {
            if is_set {
                check.error(key, "cannot stand beside `target`, which brings its own");
            }
        }
        let model = &self.model;
        if !target.has_gateway() && *model != ModelConfig::default() {
            let fix = "set `target.gateway_port`, or leave it out";
            check.error("model", format!("cannot reach a service's model; {fix}"));
        }
        check.at("model", |check| {
            model.check_settings(check);
            let has_connection =
                model.endpoint.is_some() || model.api_key.is_some() || !model.options.is_empty();
            if has_connection && model.provider.is_empty() {
                check.error("", "needs a `provider`");
            }
            let of_requests = [
                ("temperature", model.temperature.is_some()),
                ("top_p", model.top_p.is_some()),
                ("max_tokens", model.max_tokens.is_some()),
                ("api", model.api.is_some()),
            ];
            let reason = "a target's requests are passed on as they are";
            check.without_effect(&of_requests, reason);
            let is_sent = |key: &str| key == "headers" && model.provider != "anthropic";
            for key in model.options.keys().filter(|key| !is_sent(key)) {
                check.no_effect(&format!("options.{key}"), true, reason);
            }
        });
    }

    fn check_embedder(&self, embedder: &ModelConfig, check: &mut Checker) {
        embedder.check(check);
        let has_option = |key| embedder.options.contains_key(key);
        let of_text = [
            ("temperature", embedder.temperature.is_some()),
            ("top_p", embedder.top_p.is_some()),
            ("max_tokens", embedder.max_tokens.is_some()),
            ("options.stream", has_option("stream")),
            ("options.seed", has_option("seed")),
        ];
        check.without_effect(&of_text, "an embedder writes no text");
        let reason = "the cost of embedding is not counted";
        check.no_effect("pricing", embedder.pricing.is_some(), reason);
        check.no_effect("api", embedder.api.is_some(), "embeddings have one API");
        let reason = "it is not sent with texts to embed";
        check.no_effect("options.extra_body", has_option("extra_body"), reason);
        let of_tools = self.tools.iter().find_map(Tool::embedding_model);
        let is_overruled = of_tools.is_some_and(|name| name != embedder.name.as_str())
            && !embedder.name.eq_ignore_ascii_case("default");
        let reason = "a tool's `embedding_model` names another model";
        check.no_effect("name", is_overruled, reason);
    }

    fn check_tools(&self, check: &mut Checker) {
        let count = self.tools.len();
        if count > MAX_TOOLS {
            let message = format!("has {count} entries, but at most {MAX_TOOLS} are allowed");
            check.error("tools", message);
        }
        let mut names = HashSet::new();
        let first_model = self.tools.iter().find_map(Tool::embedding_model);
        let first_dimensions = self.tools.iter().find_map(Tool::embedding_dimensions);
        check.each("tools", &self.tools, |tool, check| {
            tool.check(check);
            if !names.insert(tool.name().to_owned()) {
                let message = format!("repeats `{}`; give each tool its own name", tool.name());
                check.error("name", message);
            }
            if let Some((first, own)) = first_model.zip(tool.embedding_model())
                && first != own
            {
                let message = format!("differs from `{first}`; an agent has one embedder");
                check.error("embedding_model", message);
            }
            if let Some((first, own)) = first_dimensions.zip(tool.embedding_dimensions())
                && first != own
            {
                let message = format!("differs from {first}; an agent has one embedder");
                check.error("embedding_dimensions", message);
            }
        });
    }
}
