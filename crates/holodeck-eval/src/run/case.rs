//! One case, turn by turn.

use futures::future::join_all;
use holodeck_core::agent::{Agent, TestCase, Tool};
use holodeck_core::{Checker, ToolRecord, TurnOutcome, Usage};
use holodeck_knowledge::found_nothing;
use holodeck_runtime::{Session, SessionTrace, Take, TurnReport};
use serde_json::Map;

use super::verdict::{self, Conversation, Tally};
use super::{Shared, files};
use crate::checks::{Evidence, ExpectedCalls};
use crate::metrics::Graded;
use crate::plan::{CasePlan, Guards, Planner, TurnPlan};
use crate::result::{CaseResult, CheckResult, Invocation, Status, TurnResult, millis};

/// After this many turns in a row with no answer, the rest are skipped.
const MAX_FAILURES_IN_A_ROW: u32 = 2;

/// Runs `case` in a conversation of its own. It has no result if the run is stopped first.
pub(super) async fn run(
    case: &TestCase,
    id: &str,
    shared: &Shared,
    trace: &SessionTrace,
    take: &Take,
) -> Option<CaseResult> {
    let Shared { suite, runtime, stop, .. } = shared;
    let mut check = Checker::default();
    let plan = Planner { suite, catalog: runtime.catalog() }.plan(case, &mut check);
    if let Some(error) = check.errors().pop() {
        return Some(verdict::unstarted(case, id, error));
    }
    let session = match stop.run_until_cancelled(runtime.open_case(&plan.mocks, trace, take)).await? {
        Ok(session) => session,
        Err(error) => return Some(verdict::unstarted(case, id, error.to_string())),
    };
    let mut run = CaseRun {
        case,
        shared,
        session,
        take,
        conversation: Conversation::default(),
        reports: Vec::new(),
        retrieved: Vec::new(),
    };
    let finished = run.turns(&plan).await;
    let CaseRun { session, mut conversation, reports, .. } = run;
    let idle_mocks = reports.iter().flat_map(|report| report.idle_mocks.clone()).chain(session.idle_mocks());
    conversation.warnings.extend(idle_mocks.map(|tool| format!("a mock of `{tool}` answered no call")));
    session.close().await;
    finished?;
    judge_conversation(&plan, &reports, &mut conversation);
    Some(verdict::assemble(case, id, conversation))
}

struct CaseRun<'a> {
    case: &'a TestCase,
    shared: &'a Shared,
    session: Session<'a>,
    take: &'a Take,
    conversation: Conversation,
    reports: Vec<TurnReport>,
    /// What search tools have returned so far.
    retrieved: Vec<String>,
}

impl CaseRun<'_> {
    /// `None` if the run is stopped.
    async fn turns(&mut self, plan: &CasePlan<'_>) -> Option<()> {
        let mut failures_in_a_row = 0;
        let mut skip_reason = None;
        for (index, turn) in plan.turns.iter().enumerate() {
            let mut result = unanswered(index, turn);
            if let Some(reason) = skip_reason {
                let errors = vec![format!("skipped: {reason}")];
                self.conversation.turns.push(TurnResult { skipped: true, errors, ..result });
                continue;
            }
            let mut tally = self.turn(turn, &mut result).await?;
            tally.count(&result.checks, &result.metric_results, &mut result.errors);
            result.status = tally.status();
            // A turn that only leads up to a later one has nothing wrong with it.
            result.passed = matches!(result.status, Status::Passed | Status::Unchecked);

            failures_in_a_row = if tally.unanswered { failures_in_a_row + 1 } else { 0 };
            let mut metrics = turn.metrics.iter().zip(&result.metric_results);
            if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
                skip_reason = Some("two turns in a row got no answer");
            } else if metrics.any(|(metric, result)| metric.stops_on_error && result.status == Status::Errored) {
                skip_reason = Some("a metric with `fail_on_error` could not be scored");
            }
            self.conversation.tally.merge(tally);
            self.conversation.turns.push(result);
        }
        Some(())
    }

    async fn turn(&mut self, turn: &TurnPlan<'_>, result: &mut TurnResult) -> Option<Tally> {
        let Shared { suite, runtime, stop, .. } = self.shared;
        let mut tally = Tally::default();
        let composing = files::compose(turn, &suite.project, runtime.takes_images(), &mut self.conversation.files);
        let (message, file_texts) = match stop.run_until_cancelled(composing).await? {
            Ok(composed) => composed,
            Err(error) => {
                tally.unanswered = true;
                result.errors.push(error);
                return Some(tally);
            }
        };
        let report = self.session.turn(message, &turn.mocks, stop).await;
        result.tool_calls = report.calls.iter().map(|record| record.call.name.clone()).collect();
        result.tool_invocations = report.calls.iter().map(Invocation::from).collect();
        result.execution_time_ms = millis(report.duration);
        let retrievals = report.calls.iter().filter(|record| is_retrieval(record, &suite.project.agent));
        self.retrieved.extend(retrievals.map(|record| record.output.text.clone()));
        match &report.outcome {
            Err(_) if stop.is_cancelled() => return None,
            Err(error) => {
                tally.unanswered = true;
                result.response = report.refused_reply.clone();
                result.errors.push(error.to_string());
                result.checks = judge_guards(&turn.guards, None, &report.calls);
            }
            Ok(outcome) => {
                for fault in report.faults() {
                    tally.tool_fault = true;
                    result
                        .errors
                        .push(format!("the tool `{}` could not answer: {}", fault.call.name, fault.output.text));
                }
                if outcome.truncated {
                    self.conversation
                        .warnings
                        .push("a reply was cut at `model.max_tokens`, and graded as it stands".to_owned());
                }
                judge_answer(turn, outcome, &report, result);
                stop.run_until_cancelled(self.score(turn, &outcome.text, &file_texts, result)).await?;
            }
        }
        self.reports.push(report);
        Some(tally)
    }

    async fn score(&mut self, turn: &TurnPlan<'_>, reply: &str, file_texts: &[String], result: &mut TurnResult) {
        let graded = Graded {
            input: turn.input,
            reply,
            ground_truth: turn.ground_truth,
            calls: &result.tool_invocations,
            file_texts,
            retrieval_context: turn.retrieval_context.unwrap_or(&self.retrieved),
            turn_index: result.turn_index,
            case_name: self.case.name.as_deref(),
            turn_config: turn.config,
            take: self.take,
        };
        let Shared { suite, scorers, .. } = self.shared;
        let scoring: Vec<_> =
            turn.metrics.iter().map(|metric| metric.judge(&graded, scorers, &suite.project)).collect();
        result.metric_results = join_all(scoring).await;
        let details = result
            .metric_results
            .iter()
            .filter_map(|metric| Some((metric.metric_name.clone(), metric.details.clone()?)));
        result.grader_details =
            Some(details.collect::<Map<_, _>>()).filter(|details| !details.is_empty()).map(Into::into);
    }
}

fn is_retrieval(record: &ToolRecord, agent: &Agent) -> bool {
    let entry = record.origin.as_ref().and_then(|origin| agent.tools.iter().find(|tool| tool.name() == origin.entry));
    let retrieves = |tool: &Tool| match tool {
        Tool::Mcp(server) => server.is_retrieval,
        _ => matches!(tool, Tool::Vectorstore(_) | Tool::HierarchicalDocument(_)),
    };
    // Nothing contradicts "no results", so as context it would pass any answer.
    !record.output.is_error() && !found_nothing(&record.output.text) && entry.is_some_and(retrieves)
}

fn judge_answer(turn: &TurnPlan<'_>, outcome: &TurnOutcome, report: &TurnReport, result: &mut TurnResult) {
    if let Some((checks, details)) = turn.expected.as_ref().map(|expected| expected.judge(&report.calls)) {
        result.tools_matched = Some(checks.iter().all(|check| check.status == Status::Passed));
        (result.checks, result.arg_match_details) = (checks, Some(details));
    }
    let (usage, cost_usd) = (outcome.usage, outcome.cost_usd);
    let evidence =
        Evidence { replies: &[&outcome.text], calls: &report.calls, usage, cost_usd, duration: report.duration };
    result.checks.extend(judge_guards(&turn.guards, Some(&evidence), &report.calls));
    result.response = Some(outcome.text.clone());
    result.token_usage = usage.map(Into::into);
    result.cost_usd = cost_usd;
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
