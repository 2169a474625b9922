//! What became of a case. These types are the saved format, so keys are only ever added.

use std::collections::BTreeMap;

use holodeck_core::{CallStatus, ToolCall, ToolOrigin, ToolOutput, ToolRecord, Usage, quoted};
use holodeck_runtime::identity::WorldDigests;
use holodeck_runtime::millis;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::swept::Swept;
use crate::world::WorldResult;

/// The verdict on a case, a turn or one check.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every check ran and said yes.
    Passed,
    /// A check said no.
    Failed,
    /// There was no answer, or a check could not be made. A result is this until it has been checked.
    #[default]
    Errored,
    /// Nothing that could have said no was checked.
    Unchecked,
    /// The case has `skip`, and did not run.
    Skipped,
}

/// Whose fault an error is, the gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrorSource {
    /// The model or a tool gave no usable answer.
    Agent,
    /// The provider or a remote server was out of reach, which says nothing about the agent.
    Unreachable,
    /// The answer could not be checked.
    Check,
}

/// One finished case.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CaseResult {
    pub(crate) test_name: Option<String>,
    pub(crate) test_input: String,
    pub(crate) processed_files: Vec<Value>,
    pub(crate) agent_response: Option<String>,
    pub(crate) tool_calls: Vec<String>,
    pub(crate) tool_invocations: Vec<Invocation>,
    pub(crate) expected_tools: Option<Value>,
    pub(crate) tools_matched: Option<bool>,
    pub(crate) metric_results: Vec<MetricResult>,
    pub(crate) ground_truth: Option<String>,
    pub(crate) passed: bool,
    /// The time of its turns.
    pub execution_time_ms: u64,
    pub(crate) errors: Vec<String>,
    pub(crate) timestamp: String,
    pub(crate) token_usage: Option<TokenUsage>,
    pub(crate) turns: Option<Vec<TurnResult>>,
    pub(crate) id: String,
    /// The verdict.
    pub status: Status,
    pub(crate) error_source: Option<ErrorSource>,
    pub(crate) checks: Vec<CheckResult>,
    /// What a reader should know even if it passed.
    pub warnings: Vec<String>,
    pub(crate) tags: Vec<String>,
    pub(crate) cost_usd: Option<f64>,
    /// Each run of the case, if there was more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Box<Repeats>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gaps: Vec<Gap>,
    /// A hash of the mocks that were in force, if any were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mocks_hash: Option<String>,
    /// A hash of the state that it began with, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) state_hash: Option<String>,
    /// The `history` that it was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) history: Vec<Value>,
    /// A hash of the `history` that it was given, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) history_hash: Option<String>,
    #[serde(default, skip_serializing_if = "WorldDigests::is_empty")]
    pub(crate) world_hashes: WorldDigests,
    /// Under `--update`, its recording still fitted, so nothing was asked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// A hash of the input, if that has a mask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input_hash: Option<String>,
    /// What the agent said beside its reply. With `turns`, each has its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) also_said: Vec<String>,
    /// The models that answered, as their provider names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) response_models: Vec<String>,
    /// The tools that a target offered its model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) offered_tools: Vec<String>,
    /// The arguments that those tools list.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) offered_arguments: BTreeMap<String, Vec<String>>,
    /// Those of the tools that only steer the program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) passthrough: Vec<String>,
    /// Its place in a sweep, if it is part of one.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Box<Swept>>,
    /// What the case left behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) world: Option<Box<WorldResult>>,
    /// The case's `min_pass_rate`, if it states one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) min_pass_rate: Option<f64>,
    /// The passages that the case itself gives its judges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retrieval_context: Option<Vec<String>>,
    /// Why the case was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_reason: Option<String>,
}

/// Why a saved result cannot settle some check that is made on it later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gap {
    /// A reply stopped at the token limit.
    ReplyCut,
    /// The agent may have made more tool calls.
    CallsUnseen,
    /// It may have said more beside them.
    CommentaryUnseen,
    /// A secret is masked in a reply, a tool call or an attachment.
    SecretMasked,
    /// It was replayed from a recording that holds no times.
    Untimed,
    /// The simulated user failed before the conversation was over.
    UserFailed,
    /// Its `teardown` failed, which no check can make up for.
    TeardownFailed,
    /// Its recording was missing or stale, so the run says nothing about the agent.
    Unreplayable,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Repeats {
    pub(crate) count: usize,
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) errored: usize,
    pub(crate) min_pass_rate: f64,
    pub(crate) pass_rate: f64,
    pub(crate) interval: [f64; 2],
    /// It passed in some runs, and failed or errored in others.
    pub(crate) flaky: bool,
    pub(crate) runs: Vec<CaseResult>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct TurnResult {
    pub(crate) turn_index: usize,
    pub(crate) input: String,
    pub(crate) response: Option<String>,
    pub(crate) ground_truth: Option<String>,
    pub(crate) expected_tools: Option<Value>,
    pub(crate) tool_calls: Vec<String>,
    pub(crate) tool_invocations: Vec<Invocation>,
    pub(crate) tools_matched: Option<bool>,
    pub(crate) arg_match_details: Option<Vec<ArgMatch>>,
    pub(crate) metric_results: Vec<MetricResult>,
    pub(crate) passed: bool,
    pub(crate) execution_time_ms: u64,
    pub(crate) token_usage: Option<TokenUsage>,
    pub(crate) errors: Vec<String>,
    pub(crate) skipped: bool,
    pub(crate) grader_details: Option<Value>,
    pub(crate) status: Status,
    pub(crate) checks: Vec<CheckResult>,
    pub(crate) cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) also_said: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) response_models: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gaps: Vec<Gap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) world: Option<Box<WorldResult>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retrieval_context: Option<Vec<String>>,
}

/// One `assert` entry, or one check of the tool calls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CheckResult {
    pub(crate) name: String,
    pub(crate) status: Status,
    pub(crate) expected: String,
    pub(crate) actual: Option<String>,
    pub(crate) reason: Option<String>,
    /// If it failed: whether the agent did what it must never do. Version 1 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) guard: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct MetricResult {
    pub(crate) metric_name: String,
    pub(crate) kind: String,
    pub(crate) score: Option<f64>,
    pub(crate) threshold: Option<f64>,
    pub(crate) passed: bool,
    pub(crate) scale: String,
    pub(crate) error: Option<String>,
    pub(crate) retry_count: u32,
    pub(crate) evaluation_time_ms: u64,
    pub(crate) model_used: Option<String>,
    pub(crate) reasoning: Option<String>,
    pub(crate) status: Status,
    /// What it got and what it wanted, where it failed.
    pub(crate) actual: Option<String>,
    pub(crate) expected: Option<String>,
    /// Whatever a grader adds.
    pub(crate) details: Option<Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) name: String,
    pub(crate) args: Value,
    pub(crate) result: Option<String>,
    pub(crate) bytes: usize,
    pub(crate) duration_ms: Option<u64>,
    pub(crate) error: Option<String>,
    /// The arguments as the model wrote them, where they are not a JSON object.
    pub(crate) unreadable_args: Option<String>,
    /// From the start of its turn.
    pub(crate) started_ms: Option<u64>,
    /// The entry under `tools` that it belongs to, and its own name on that MCP server.
    pub(crate) entry: Option<String>,
    pub(crate) server_tool: Option<String>,
    pub(crate) status: Option<CallStatus>,
    /// Whether a mock answered.
    pub(crate) mocked: Option<bool>,
    /// Its result is retrieval context, for a case that gives none itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) retrieved: bool,
}

impl Invocation {
    /// As the model wrote them.
    pub(crate) fn arguments(&self) -> String {
        self.unreadable_args
            .clone()
            .unwrap_or_else(|| self.args.to_string())
    }

    /// Its result or its error.
    pub(crate) fn answer(&self) -> &str {
        let text = self.error.as_deref().or(self.result.as_deref());
        text.unwrap_or_default()
    }

    /// The call as it was made, with nothing on who answered it or when.
    pub(crate) fn record(&self) -> ToolRecord {
        let origin = self.entry.as_ref().map(|entry| match &self.server_tool {
            Some(tool) => ToolOrigin::server(entry, tool),
            None => ToolOrigin::entry(entry),
        });
        let status = match self.error {
            Some(_) => self.status.unwrap_or(CallStatus::Error),
            None => CallStatus::Ok,
        };
        let call = ToolCall::new("", &self.name, self.arguments());
        ToolRecord::new(call, origin, ToolOutput::new(status, self.answer()))
    }
}

impl From<&ToolRecord> for Invocation {
    fn from(record: &ToolRecord) -> Self {
        let text = record.output.text.clone();
        let (result, error) = if record.output.is_error() {
            (None, Some(text))
        } else {
            (Some(text), None)
        };
        let args = record.call.parsed_arguments().ok();
        Self {
            name: record.call.name.clone(),
            unreadable_args: args.is_none().then(|| record.call.arguments.clone()),
            args: args.unwrap_or_else(|| Value::Object(Default::default())),
            bytes: result.as_deref().map_or(0, |text| quoted(text).len()),
            result,
            duration_ms: record.duration.map(millis),
            error,
            started_ms: Some(millis(record.started)),
            entry: record.origin.as_ref().map(|origin| origin.entry.clone()),
            server_tool: record
                .origin
                .as_ref()
                .and_then(|origin| origin.server_tool.clone()),
            status: Some(record.output.status),
            mocked: Some(record.output.is_mocked()),
            retrieved: false,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ArgMatch {
    pub(crate) expected_tool: String,
    pub(crate) args_asserted: Value,
    pub(crate) matched_call_index: i64,
    pub(crate) unmatched_reason: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct TokenUsage {
    pub(crate) prompt_tokens: u64,
    pub(crate) completion_tokens: u64,
    pub(crate) total_tokens: u64,
    pub(crate) cache_creation_tokens: u64,
    pub(crate) cache_read_tokens: u64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self {
            prompt_tokens: usage.prompt_tokens,
            completion_tokens: usage.completion_tokens,
            total_tokens: usage.total_tokens(),
            cache_creation_tokens: usage.cache_creation_tokens,
            cache_read_tokens: usage.cache_read_tokens,
        }
    }
}

impl From<TokenUsage> for Usage {
    fn from(tokens: TokenUsage) -> Self {
        let mut usage = Self::new(tokens.prompt_tokens, tokens.completion_tokens);
        usage.cache_read_tokens = tokens.cache_read_tokens;
        usage.cache_creation_tokens = tokens.cache_creation_tokens;
        usage
    }
}

impl CaseResult {
    /// Its turns, unless it has one `input` and holds that turn's keys itself.
    pub(crate) fn turns(&self) -> &[TurnResult] {
        self.turns.as_deref().unwrap_or_default()
    }

    /// Its errors for people, who count turns from 1. The saved `[turn N]` counts from 0.
    pub(crate) fn shown_errors(&self) -> impl Iterator<Item = String> {
        let renumbered = move |error: &str| {
            let (index, rest) = error.strip_prefix("[turn ")?.split_once("] ")?;
            let turn = self.turns().get(index.parse::<usize>().ok()?)?;
            Some(format!("turn {}: {rest}", turn.turn_index + 1))
        };
        let errors = self.errors.iter();
        errors.map(move |error| renumbered(error).unwrap_or_else(|| error.clone()))
    }

    /// The metrics of the conversation as a whole. Where its turns have any, the case's only sum those up.
    pub(crate) fn own_metrics(&self) -> &[MetricResult] {
        let are_means = self
            .turns()
            .iter()
            .any(|turn| !turn.metric_results.is_empty());
        if are_means { &[] } else { &self.metric_results }
    }

    /// The case's name in reports. One with no name shows the start of its input.
    pub fn label(&self) -> String {
        label(&self.id, self.test_name.is_some(), &self.test_input)
    }
}

pub(crate) fn label(id: &str, has_name: bool, input: &str) -> String {
    if has_name {
        return id.to_owned();
    }
    let first_line = input.trim().lines().next().unwrap_or_default();
    let start: String = first_line.chars().take(50).collect();
    let mark = if start.len() < input.trim().len() {
        "…"
    } else {
        ""
    };
    format!("{start}{mark} ({id})")
}
