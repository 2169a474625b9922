//! The checks that need no model, on one turn or on all of them.

use std::time::Duration;

use holodeck_core::{ToolRecord, TurnOutcome, Usage};
use holodeck_runtime::TurnReport;
use serde_json::Map;

use crate::checks::{Evidence, ExpectedCalls};
use crate::plan::{Guards, TurnPlan};
use crate::result::{CheckResult, MetricResult, Status, TurnResult};
use crate::run::verdict::Conversation;

/// All the turns of a conversation together.
pub(super) struct Whole<'a> {
    pub(super) replies: Vec<&'a str>,
    also_said: Vec<String>,
    pub(super) calls: Vec<ToolRecord>,
    usage: Option<Usage>,
    cost_usd: Option<f64>,
    duration: Duration,
}

impl<'a> Whole<'a> {
    pub(super) fn of(reports: &'a [TurnReport]) -> Self {
        let outcomes = || reports.iter().filter_map(|report| report.outcome.as_ref().ok());
        Self {
            replies: outcomes().map(|outcome| outcome.text.as_str()).collect(),
            also_said: reports.iter().flat_map(|report| report.also_said.clone()).collect(),
            calls: reports.iter().flat_map(|report| report.calls.clone()).collect(),
            usage: outcomes().try_fold(Usage::default(), |sum, outcome| Some(sum + outcome.usage?)),
            cost_usd: outcomes().map(|outcome| outcome.cost_usd).sum(),
            duration: reports.iter().map(|report| report.duration).sum(),
        }
    }

    pub(super) fn note_spending(&self, conversation: &mut Conversation) {
        if !self.replies.is_empty() {
            (conversation.usage, conversation.cost_usd) = (self.usage, self.cost_usd);
        }
    }

    pub(super) fn judge(&self, checks: &Guards<'_>, is_complete: bool, is_open_ended: bool) -> Vec<CheckResult> {
        let Self { replies, also_said, calls, usage, cost_usd, duration } = self;
        let evidence = Evidence {
            replies,
            also_said,
            is_open_ended,
            calls,
            usage: *usage,
            cost_usd: *cost_usd,
            duration: *duration,
        };
        guards(checks, is_complete.then_some(&evidence), calls)
    }
}

pub(super) fn answer(turn: &TurnPlan<'_>, outcome: &TurnOutcome, report: &TurnReport, result: &mut TurnResult) {
    let TurnReport { also_said, calls, duration, .. } = report;
    if let Some((checks, details)) = turn.expected.as_ref().map(|expected| expected.judge(calls)) {
        result.tools_matched = Some(checks.iter().all(|check| check.status == Status::Passed));
        (result.checks, result.arg_match_details) = (checks, Some(details));
    }
    let (usage, cost_usd) = (outcome.usage, outcome.cost_usd);
    let evidence = Evidence {
        replies: &[&outcome.text],
        also_said,
        is_open_ended: false,
        calls,
        usage,
        cost_usd,
        duration: *duration,
    };
    result.checks.extend(guards(&turn.guards, Some(&evidence), calls));
    (result.response, result.also_said) = (Some(outcome.text.clone()), also_said.clone());
    result.token_usage = usage.map(Into::into);
    result.cost_usd = cost_usd;
}

pub(super) fn note_scores(scores: Vec<MetricResult>, result: &mut TurnResult) {
    let details = scores.iter().filter_map(|metric| Some((metric.metric_name.clone(), metric.details.clone()?)));
    result.grader_details = Some(details.collect::<Map<_, _>>()).filter(|details| !details.is_empty()).map(Into::into);
    result.metric_results = scores;
}

/// Without an answer nothing can pass, but a forbidden call that was made is still shown.
pub(super) fn guards(guards: &Guards<'_>, evidence: Option<&Evidence<'_>>, calls: &[ToolRecord]) -> Vec<CheckResult> {
    let forbidden = guards.forbidden.judge(calls);
    match evidence {
        Some(evidence) => {
            forbidden.chain(guards.assertions.iter().map(|assertion| assertion.judge(evidence))).collect()
        }
        None => forbidden.filter(|result| result.status == Status::Failed).collect(),
    }
}

pub(super) fn unanswered(turn_index: usize, turn: &TurnPlan<'_>) -> TurnResult {
    TurnResult {
        turn_index,
        input: turn.input.to_owned(),
        response: None,
        ground_truth: turn.ground_truth.map(str::to_owned),
        expected_tools: turn.expected.as_ref().map(ExpectedCalls::to_json),
        tool_calls: Vec::new(),
        tool_invocations: Vec::new(),
        tools_matched: turn.expected.as_ref().map(|_| false),
        arg_match_details: None,
        metric_results: Vec::new(),
        passed: false,
        execution_time_ms: 0,
        token_usage: None,
        errors: Vec::new(),
        skipped: false,
        grader_details: None,
        status: Status::Errored,
        checks: Vec::new(),
        cost_usd: None,
        also_said: Vec::new(),
    }
}
