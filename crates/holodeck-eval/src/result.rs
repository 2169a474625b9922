//! What became of a case. These types are the saved format, so keys are only ever added.

use holodeck_core::{CallStatus, Redactor, ToolRecord, Usage, quoted};
use holodeck_runtime::{cut, millis};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The longest `actual` or `reason` that is kept. The reply itself is kept whole.
const MAX_EXCERPT_CHARS: usize = 1000;

/// The verdict on a case, a turn or one check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every check ran and said yes.
    Passed,
    /// A check said no.
    Failed,
    /// There was no answer, or a check could not be made.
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Box<Repeats>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gaps: Vec<Gap>,
    /// A hash of the mocks that were in force, if any were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mocks_hash: Option<String>,
    /// What the agent said beside its reply. With `turns`, each has its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) also_said: Vec<String>,
    /// The models that answered, as their provider names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) response_models: Vec<String>,
    /// The case's `min_pass_rate`, if it states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) min_pass_rate: Option<f64>,
    /// Why the case was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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

#[derive(Debug, Clone, Serialize, Deserialize)]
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
}

/// One `assert` entry, or one check of the tool calls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CheckResult {
    pub(crate) name: String,
    pub(crate) status: Status,
    pub(crate) expected: String,
    pub(crate) actual: Option<String>,
    pub(crate) reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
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
    #[serde(default)]
    pub(crate) started_ms: Option<u64>,
    /// The entry under `tools` that it belongs to, and its own name on that MCP server.
    #[serde(default)]
    pub(crate) entry: Option<String>,
    #[serde(default)]
    pub(crate) server_tool: Option<String>,
    #[serde(default)]
    pub(crate) status: Option<CallStatus>,
    /// Whether a mock answered.
    #[serde(default)]
    pub(crate) mocked: Option<bool>,
}

impl From<&ToolRecord> for Invocation {
    fn from(record: &ToolRecord) -> Self {
        let text = record.output.text.clone();
        let (result, error) = if record.output.is_error() { (None, Some(text)) } else { (Some(text), None) };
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
            server_tool: record.origin.as_ref().and_then(|origin| origin.server_tool.clone()),
            status: Some(record.output.status),
            mocked: Some(record.output.is_mocked()),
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

impl TokenUsage {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            prompt_tokens: self.prompt_tokens.saturating_add(other.prompt_tokens),
            completion_tokens: self.completion_tokens.saturating_add(other.completion_tokens),
            total_tokens: self.total_tokens.saturating_add(other.total_tokens),
            cache_creation_tokens: self.cache_creation_tokens.saturating_add(other.cache_creation_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
        }
    }
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        let Usage { prompt_tokens, completion_tokens, cache_creation_tokens, cache_read_tokens, .. } = usage;
        Self {
            prompt_tokens,
            completion_tokens,
            total_tokens: usage.total_tokens(),
            cache_creation_tokens,
            cache_read_tokens,
        }
    }
}

impl From<TokenUsage> for Usage {
    fn from(tokens: TokenUsage) -> Self {
        let mut usage = Self::new(tokens.prompt_tokens, tokens.completion_tokens);
        (usage.cache_read_tokens, usage.cache_creation_tokens) =
            (tokens.cache_read_tokens, tokens.cache_creation_tokens);
        usage
    }
}

impl CaseResult {
    /// The case's name in reports. One with no name shows the start of its input.
    pub fn label(&self) -> String {
        label(&self.id, self.test_name.is_some(), &self.test_input)
    }

    /// Removes secrets, and only then shortens excerpts, so that no half of one is left.
    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        self.id = crate::selection::redacted_id(&self.id, redactor);
        let redactor = &redactor.with_arguments(self.tool_invocations.iter().map(|call| call.args.clone()));
        let sends_a_secret = |call: &Invocation| {
            let mut masked = call.args.clone();
            redactor.json(&mut masked);
            masked != call.args
        };
        let has_secret = |text: &str| redactor.text(text) != text;
        let of_turns = self.turns.iter().flatten().flat_map(|turn| turn.response.iter().chain(&turn.also_said));
        let mut said = of_turns.chain(&self.agent_response).chain(&self.also_said);
        let has_said = said.any(|text| has_secret(text)) || self.tool_invocations.iter().any(sends_a_secret);
        let results = self.tool_invocations.iter().filter_map(|call| call.result.as_deref().or(call.error.as_deref()));
        let mut shown = results.chain(self.processed_files.iter().filter_map(|file| file["markdown_content"].as_str()));
        // The checks saw the secrets, so the result says that its evidence has changed.
        if (has_said || shown.any(has_secret)) && !self.gaps.contains(&Gap::SecretMasked) {
            self.gaps.push(Gap::SecretMasked);
        }
        self.warnings
            .extend(has_said.then(|| "the agent said a secret, or sent one to a tool; it is masked here".to_owned()));

        let optional = [&mut self.test_name, &mut self.skip_reason, &mut self.agent_response, &mut self.ground_truth]
            .into_iter()
            .flatten();
        let lists = [
            &mut self.tool_calls,
            &mut self.errors,
            &mut self.warnings,
            &mut self.tags,
            &mut self.also_said,
            &mut self.response_models,
        ];
        optional
            .chain(lists.into_iter().flatten())
            .chain([&mut self.test_input])
            .for_each(|text| redactor.string(text));
        self.expected_tools.iter_mut().chain(&mut self.processed_files).for_each(|json| redactor.json(json));
        redact_details(redactor, &mut self.tool_invocations, &mut self.checks, &mut self.metric_results);
        self.turns.iter_mut().flatten().for_each(|turn| turn.redact(redactor));
        self.errors.iter_mut().for_each(shorten);
    }
}

impl TurnResult {
    fn redact(&mut self, redactor: &Redactor) {
        let optional = [&mut self.response, &mut self.ground_truth].into_iter().flatten();
        let lists = [&mut self.tool_calls, &mut self.errors, &mut self.also_said, &mut self.response_models]
            .into_iter()
            .flatten();
        optional.chain(lists).chain([&mut self.input]).for_each(|text| redactor.string(text));
        self.expected_tools.iter_mut().chain(&mut self.grader_details).for_each(|json| redactor.json(json));
        for detail in self.arg_match_details.iter_mut().flatten() {
            redactor.json(&mut detail.args_asserted);
            detail
                .unmatched_reason
                .iter_mut()
                .chain([&mut detail.expected_tool])
                .for_each(|text| redactor.string(text));
        }
        redact_details(redactor, &mut self.tool_invocations, &mut self.checks, &mut self.metric_results);
        self.errors.iter_mut().for_each(shorten);
    }
}

fn redact_details(
    redactor: &Redactor,
    calls: &mut [Invocation],
    checks: &mut [CheckResult],
    metrics: &mut [MetricResult],
) {
    for call in calls {
        redactor.json(&mut call.args);
        let optional =
            [&mut call.result, &mut call.error, &mut call.unreadable_args, &mut call.entry, &mut call.server_tool]
                .into_iter()
                .flatten();
        optional.chain([&mut call.name]).for_each(|text| redactor.string(text));
    }
    metrics.iter_mut().filter_map(|metric| metric.details.as_mut()).for_each(|json| redactor.json(json));
    let of_checks =
        checks.iter_mut().flat_map(|check| [Some(&mut check.expected), check.actual.as_mut(), check.reason.as_mut()]);
    let of_metrics = metrics.iter_mut().flat_map(|metric| {
        [metric.actual.as_mut(), metric.expected.as_mut(), metric.reasoning.as_mut(), metric.error.as_mut()]
    });
    for excerpt in of_checks.chain(of_metrics).flatten() {
        redactor.string(excerpt);
        shorten(excerpt);
    }
}

fn shorten(excerpt: &mut String) {
    if excerpt.len() > MAX_EXCERPT_CHARS {
        *excerpt = cut(excerpt, MAX_EXCERPT_CHARS).into_owned();
    }
}

pub(crate) fn label(id: &str, has_name: bool, input: &str) -> String {
    if has_name {
        return id.to_owned();
    }
    let first_line = input.trim().lines().next().unwrap_or_default();
    let start: String = first_line.chars().take(50).collect();
    let mark = if start.len() < input.trim().len() { "…" } else { "" };
    format!("{start}{mark} ({id})")
}
