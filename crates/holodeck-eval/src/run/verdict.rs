//! From the results of checks to the verdict on a case.

use std::borrow::Cow;

use holodeck_core::agent::TestCase;
use holodeck_core::{Redactor, Usage};
use indexmap::IndexMap;
use serde_json::Value;

use crate::report::now;
use crate::result::{CaseResult, CheckResult, ErrorSource, Gap, MetricResult, Status, TurnResult};
use crate::selection::inputs;

/// Everything that bears on a verdict. Only a check that ran and said yes makes a pass.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) unanswered: bool,
    pub(super) tool_fault: bool,
    failed: bool,
    check_error: bool,
    passed: bool,
}

impl Tally {
    /// Counts the results, and adds those that could not be made to `errors`.
    pub(super) fn count(&mut self, checks: &[CheckResult], metrics: &[MetricResult], errors: &mut Vec<String>) {
        let of_checks = checks.iter().map(|check| (&check.name, check.status, &check.reason));
        let of_metrics = metrics.iter().map(|metric| (&metric.metric_name, metric.status, &metric.error));
        for (name, status, cause) in of_checks.chain(of_metrics) {
            self.add(status);
            if status == Status::Errored {
                errors.push(format!("`{name}` could not be checked: {}", cause.as_deref().unwrap_or_default()));
            }
        }
    }

    fn add(&mut self, status: Status) {
        self.failed |= status == Status::Failed;
        self.check_error |= status == Status::Errored;
        self.passed |= status == Status::Passed;
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.unanswered |= other.unanswered;
        self.tool_fault |= other.tool_fault;
        self.failed |= other.failed;
        self.check_error |= other.check_error;
        self.passed |= other.passed;
    }

    pub(super) fn status(self) -> Status {
        match self {
            Self { unanswered: true, .. } => Status::Errored,
            Self { failed: true, .. } => Status::Failed,
            Self { tool_fault: true, .. } | Self { check_error: true, .. } => Status::Errored,
            Self { passed: true, .. } => Status::Passed,
            _ => Status::Unchecked,
        }
    }

    fn error_source(self) -> Option<ErrorSource> {
        let source = if self.unanswered || self.tool_fault { ErrorSource::Agent } else { ErrorSource::Check };
        (self.status() == Status::Errored).then_some(source)
    }
}

/// The judged turns of a case, and what was found about them as a whole.
#[derive(Default)]
pub(super) struct Conversation {
    pub(super) turns: Vec<TurnResult>,
    pub(super) tally: Tally,
    checks: Vec<CheckResult>,
    metrics: Vec<MetricResult>,
    pub(super) expected_tools: Option<Value>,
    pub(super) tools_matched: Option<bool>,
    errors: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) files: Vec<Value>,
    pub(super) gaps: Vec<Gap>,
    pub(super) usage: Option<Usage>,
    pub(super) cost_usd: Option<f64>,
}

impl Conversation {
    /// Adds what was found about all the turns together.
    pub(super) fn add_checks(&mut self, checks: Vec<CheckResult>, metrics: Vec<MetricResult>) {
        self.tally.count(&checks, &metrics, &mut self.errors);
        (self.checks, self.metrics) = (checks, metrics);
    }

    pub(super) fn add_check_error(&mut self, error: String) {
        self.tally.add(Status::Errored);
        self.errors.push(error);
    }
}

/// The result of a case that got no turn.
pub(super) fn unstarted(case: &TestCase, id: &str, error: String) -> CaseResult {
    let tally = Tally { unanswered: true, ..Tally::default() };
    assemble(case, id, Conversation { tally, errors: vec![error], ..Conversation::default() })
}

/// Removes secrets. The checks saw them, so the result says if its evidence has changed.
pub(super) fn redact(result: &mut CaseResult, redactor: &Redactor) {
    let redactor = &redactor.with_arguments(result.tool_invocations.iter().map(|call| call.args.clone()));
    let has_secret = |text: &str| matches!(redactor.text(text), Cow::Owned(_));
    let of_turns = result.turns.iter().flatten().flat_map(|turn| turn.response.iter().chain(&turn.also_said));
    let mut replies = of_turns.chain(&result.agent_response).chain(&result.also_said);
    let mut calls = result.tool_invocations.iter();
    if replies.any(|reply| has_secret(reply)) || calls.any(|call| has_secret(&call.args.to_string())) {
        result.warnings.push("the agent said a secret, or sent one to a tool; it is masked here".to_owned());
        result.gaps.push(Gap::SecretMasked);
    }
    result.redact(redactor);
}

/// `result` as an error of its recording, whatever its checks said.
pub(super) fn unreplayable(mut result: CaseResult, error: String) -> CaseResult {
    result.gaps.push(Gap::Unreplayable);
    if !result.errors.iter().any(|known| known.contains(&error)) {
        result.errors.push(error);
    }
    CaseResult { passed: false, status: Status::Errored, error_source: Some(ErrorSource::Agent), ..result }
}

pub(super) fn assemble(case: &TestCase, id: &str, conversation: Conversation) -> CaseResult {
    let Conversation {
        mut turns,
        tally,
        checks,
        metrics,
        expected_tools,
        tools_matched,
        errors,
        mut warnings,
        files,
        gaps,
        usage,
        cost_usd,
    } = conversation;
    warnings.dedup();
    let mut result = CaseResult {
        test_name: case.name.clone(),
        test_input: inputs(case).collect::<Vec<_>>().join("\n---\n"),
        processed_files: files,
        agent_response: None,
        tool_calls: turns.iter().flat_map(|turn| turn.tool_calls.clone()).collect(),
        tool_invocations: Vec::new(),
        expected_tools,
        tools_matched: turns
            .iter()
            .filter_map(|turn| turn.tools_matched)
            .reduce(|all, one| all && one)
            .or(tools_matched),
        metric_results: Vec::new(),
        ground_truth: case.ground_truth.clone(),
        passed: tally.status() == Status::Passed,
        execution_time_ms: turns.iter().map(|turn| turn.execution_time_ms).sum(),
        errors,
        timestamp: now(),
        token_usage: usage.map(Into::into),
        turns: None,
        id: id.to_owned(),
        status: tally.status(),
        error_source: tally.error_source(),
        checks,
        warnings,
        tags: case.tags.clone(),
        cost_usd,
        repeats: None,
        gaps,
        mocks_hash: None,
        also_said: Vec::new(),
        min_pass_rate: case.min_pass_rate,
        skip_reason: None,
    };
    if case.turns.is_some() || case.simulated_user.is_some() {
        let numbered =
            turns.iter().flat_map(|turn| turn.errors.iter().map(|error| format!("[turn {}] {error}", turn.turn_index)));
        result.errors.splice(0..0, numbered);
        result.agent_response = turns.iter().rev().find_map(|turn| turn.response.clone());
        result.tool_invocations = turns.iter().flat_map(|turn| turn.tool_invocations.clone()).collect();
        result.metric_results = [mean_metrics(&turns), metrics].concat();
        result.turns = Some(turns);
    } else if let Some(turn) = turns.pop() {
        result.errors = turn.errors;
        (result.agent_response, result.also_said) = (turn.response, turn.also_said);
        result.tool_invocations = turn.tool_invocations;
        result.metric_results = turn.metric_results;
        result.expected_tools = turn.expected_tools;
        result.checks = turn.checks;
    }
    result
}

/// Each metric's mean over the turns. It passes only if it did in all of them.
fn mean_metrics(turns: &[TurnResult]) -> Vec<MetricResult> {
    let mut by_name = IndexMap::<_, Vec<_>>::new();
    for metric in turns.iter().flat_map(|turn| &turn.metric_results) {
        by_name.entry(&metric.metric_name).or_default().push(metric);
    }
    let mean = |results: &Vec<&MetricResult>| {
        let mut tally = Tally::default();
        results.iter().for_each(|result| tally.add(result.status));
        let sum: Option<f64> = results.iter().map(|result| result.score).sum();
        let telling = results.iter().find(|result| result.status == tally.status())?;
        Some(MetricResult { score: sum.map(|sum| sum / results.len() as f64), ..(*telling).clone() })
    };
    by_name.values().filter_map(mean).collect()
}
