//! One case, turn by turn.

use holodeck_core::agent::TestCase;
use holodeck_core::{CancellationToken, Checker, Project, ToolRecord, Usage};
use holodeck_runtime::{AgentRuntime, SessionTrace, TurnReport};

use super::verdict::{self, Conversation, Tally};
use crate::checks::{Evidence, ExpectedCalls};
use crate::plan::{CasePlan, Guards, Planner, TurnPlan};
use crate::result::{CaseResult, CheckResult, Invocation, Status, TurnResult, millis};

/// After this many turns in a row with no answer, the rest are skipped.
const MAX_FAILURES_IN_A_ROW: u32 = 2;

/// Runs `case` in a conversation of its own. It has no result if `stop` ends it early.
pub(super) async fn run(
    case: &TestCase,
    id: &str,
    project: &Project,
    runtime: &AgentRuntime,
    trace: &SessionTrace,
    stop: &CancellationToken,
) -> Option<CaseResult> {
    let mut check = Checker::default();
    let plan = Planner { project, catalog: runtime.catalog() }.plan(case, &mut check);
    if let Some(error) = check.errors().pop() {
        return Some(verdict::unstarted(case, id, error));
    }
    let mut session = match stop.run_until_cancelled(runtime.resume(&plan.mocks, Vec::new(), trace)).await? {
        Ok(session) => session,
        Err(error) => return Some(verdict::unstarted(case, id, error.to_string())),
    };

    let mut conversation = Conversation::default();
    let mut reports = Vec::new();
    let mut failures_in_a_row = 0;
    let mut skip_reason = None;
    for (index, turn) in plan.turns.iter().enumerate() {
        if let Some(reason) = skip_reason {
            let errors = vec![format!("skipped: {reason}")];
            conversation.turns.push(TurnResult { skipped: true, errors, ..unanswered(index, turn) });
            continue;
        }
        let report = session.turn(turn.input, &turn.mocks, stop).await;
        if stop.is_cancelled() && report.outcome.is_err() {
            session.close().await;
            return None;
        }
        let result = judge_turn(index, turn, &report, &mut conversation);
        failures_in_a_row = if report.outcome.is_ok() { 0 } else { failures_in_a_row + 1 };
        let mut metrics = turn.metrics.iter().zip(&result.metric_results);
        if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
            skip_reason = Some("two turns in a row got no answer");
        } else if metrics.any(|(metric, result)| metric.stops_on_error() && result.status == Status::Errored) {
            skip_reason = Some("a metric with `fail_on_error` could not be scored");
        }
        conversation.turns.push(result);
        reports.push(report);
    }
    session.close().await;
    judge_conversation(&plan, &reports, &mut conversation);
    Some(verdict::assemble(case, id, conversation))
}

fn judge_turn(index: usize, turn: &TurnPlan<'_>, report: &TurnReport, conversation: &mut Conversation) -> TurnResult {
    let mut result = TurnResult {
        response: report.refused_reply.clone(),
        tool_calls: report.calls.iter().map(|record| record.call.name.clone()).collect(),
        tool_invocations: report.calls.iter().map(Invocation::from).collect(),
        execution_time_ms: millis(report.duration),
        ..unanswered(index, turn)
    };
    let mut tally = Tally::default();
    match &report.outcome {
        Err(error) => {
            tally.unanswered = true;
            result.errors.push(error.to_string());
            result.checks = judge_guards(&turn.guards, None, &report.calls);
        }
        Ok(outcome) => {
            for fault in report.faults() {
                tally.tool_fault = true;
                result.errors.push(format!("the tool `{}` could not answer: {}", fault.call.name, fault.output.text));
            }
            if outcome.truncated {
                conversation.warnings.push("a reply was cut at `model.max_tokens`, and graded as it stands".to_owned());
            }
            if let Some((checks, details)) = turn.expected.as_ref().map(|expected| expected.judge(&report.calls)) {
                result.tools_matched = Some(checks.iter().all(|check| check.status == Status::Passed));
                (result.checks, result.arg_match_details) = (checks, Some(details));
            }
            let (usage, cost_usd) = (outcome.usage, outcome.cost_usd);
            let evidence = Evidence {
                replies: &[&outcome.text],
                calls: &report.calls,
                usage,
                cost_usd,
                duration: report.duration,
            };
            result.checks.extend(judge_guards(&turn.guards, Some(&evidence), &report.calls));
            result.metric_results =
                turn.metrics.iter().map(|metric| metric.judge(&outcome.text, turn.ground_truth)).collect();
            result.response = Some(outcome.text.clone());
            result.token_usage = usage.map(Into::into);
            result.cost_usd = cost_usd;
        }
    }
    tally.count(&result.checks, &result.metric_results, &mut result.errors);
    result.status = tally.status();
    // A turn that only leads up to a later one has nothing wrong with it.
    result.passed = matches!(result.status, Status::Passed | Status::Unchecked);
    conversation.tally.merge(tally);
    result
}

fn judge_conversation(plan: &CasePlan<'_>, reports: &[TurnReport], conversation: &mut Conversation) {
    let outcomes: Vec<_> = reports.iter().filter_map(|report| report.outcome.as_ref().ok()).collect();
    let usage = outcomes.iter().try_fold(Usage::default(), |sum, outcome| Some(sum + outcome.usage?));
    let cost_usd = outcomes.iter().map(|outcome| outcome.cost_usd).sum();
    if !outcomes.is_empty() {
        (conversation.usage, conversation.cost_usd) = (usage, cost_usd);
    }
    let Some(guards) = &plan.overall else { return };
    let calls: Vec<_> = reports.iter().flat_map(|report| report.calls.clone()).collect();
    let replies: Vec<_> = outcomes.iter().map(|outcome| outcome.text.as_str()).collect();
    let duration = reports.iter().map(|report| report.duration).sum();
    let evidence = Evidence { replies: &replies, calls: &calls, usage, cost_usd, duration };
    let is_whole = outcomes.len() == plan.turns.len();
    conversation.checks = judge_guards(guards, is_whole.then_some(&evidence), &calls);
    conversation.tally.count(&conversation.checks, &[], &mut conversation.errors);
}

/// Without an answer nothing can pass, but a forbidden call that was made is still shown.
fn judge_guards(guards: &Guards<'_>, evidence: Option<&Evidence<'_>>, calls: &[ToolRecord]) -> Vec<CheckResult> {
    let forbidden = guards.forbidden.judge(calls);
    match evidence {
        Some(evidence) => {
            forbidden.chain(guards.assertions.iter().map(|assertion| assertion.judge(evidence))).collect()
        }
        None => forbidden.filter(|result| result.status == Status::Failed).collect(),
    }
}

fn unanswered(turn_index: usize, turn: &TurnPlan<'_>) -> TurnResult {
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
    }
}
