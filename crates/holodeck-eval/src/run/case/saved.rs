//! The answers of an earlier run, given again to today's checks.

use std::time::Duration;

use holodeck_core::agent::{Assertion, FileInput, SimulatedUser, TestCase};
use holodeck_core::{
    CallStatus, CancellationToken, Project, Schema, ToolCall, ToolOrigin, ToolOutput, ToolRecord, TurnOutcome, Usage,
};
use holodeck_runtime::TurnReport;
use serde_json::Value;

use super::Speaker;
use super::files::content_digest;
use super::simulated::Line;
use crate::plan::{CasePlan, TurnPlan};
use crate::result::{CaseResult, Gap, Invocation, TokenUsage, TurnResult};
use crate::selection::inputs;

pub(in crate::run) struct SavedAnswers<'a> {
    project: &'a Project,
    case: &'a TestCase,
    saved: &'a CaseResult,
    format: Option<&'a Schema>,
    next_turn: usize,
    next_file: usize,
}

impl<'a> SavedAnswers<'a> {
    pub(in crate::run) fn new(
        project: &'a Project,
        case: &'a TestCase,
        saved: &'a CaseResult,
        format: Option<&'a Schema>,
    ) -> Self {
        Self { project, case, saved, format, next_turn: 0, next_file: 0 }
    }

    /// Why these answers say nothing about the case as it is today.
    fn objection(&self) -> Option<&'static str> {
        let Self { project, case, saved, .. } = self;
        let turns = || case.turns.iter().flatten();
        let input = inputs(case).collect::<Vec<_>>().join("\n---\n");
        let files = case.files.iter().chain(turns().flat_map(|turn| &turn.files));
        let is_same_file = |(file, record): (&FileInput, &Value)| {
            let mut today = serde_json::to_value(file).unwrap_or_default();
            project.redactor().json(&mut today);
            ["path", "url", "pages", "sheet", "range"].iter().all(|key| today[key] == record["original"][key])
                && record["digest"].as_str().zip(content_digest(file, project)).is_none_or(|(old, new)| old == new)
        };
        let forbids = !case.forbidden_tools.is_empty() || turns().any(|turn| !turn.forbidden_tools.is_empty());
        let mut assertions = case.assertions.iter().chain(turns().flat_map(|turn| &turn.assertions));
        let mut replies = saved.turns.iter().flatten().flat_map(|turn| &turn.response).chain(&saved.agent_response);
        let is_untraced = |call: &Invocation| call.status.is_none() && self.origin(call).is_none();
        if project.redactor().text(&input) != saved.test_input {
            Some("its input has changed")
        } else if files.clone().count() != saved.processed_files.len()
            || !files.zip(&saved.processed_files).all(is_same_file)
        {
            Some("its files have changed")
        } else if !holodeck_runtime::identity::has_mocks(project, case, saved.mocks_hash.as_deref()) {
            Some("its mocks have changed")
        } else if self.format.is_some_and(|format| replies.any(|reply| format.parse(reply).is_err())) {
            Some("its reply does not meet today's `response_format`")
        } else if saved.gaps.contains(&Gap::SecretMasked) {
            Some("a secret was masked in the saved conversation")
        } else if saved.gaps.contains(&Gap::Untimed)
            && assertions.any(|check| matches!(check, Assertion::MaxLatencyMs(_)))
        {
            Some("it was replayed without times, which `max_latency_ms` needs")
        } else if saved.tool_invocations.len() < saved.tool_calls.len()
            || forbids && saved.tool_invocations.iter().any(is_untraced)
        {
            Some("the run does not say enough about its tool calls")
        } else {
            None
        }
    }

    fn origin(&self, call: &Invocation) -> Option<ToolOrigin> {
        match (&call.entry, &call.server_tool) {
            (Some(server), Some(tool)) => Some(ToolOrigin::server(server, tool)),
            (Some(entry), None) => Some(ToolOrigin::entry(entry)),
            // The Python product saved only the name.
            (None, _) => self
                .project
                .agent
                .tools
                .iter()
                .map(|tool| tool.name())
                .find(|name| *name == call.name)
                .map(ToolOrigin::entry),
        }
    }

    fn record(&self, call: &Invocation) -> ToolRecord {
        let arguments = call.unreadable_args.clone().unwrap_or_else(|| call.args.to_string());
        let output = match call.error.clone() {
            None => ToolOutput::ok(call.result.clone().unwrap_or_default()),
            Some(text) => ToolOutput::new(call.status.unwrap_or(CallStatus::Error), text),
        };
        let mut record = ToolRecord::new(ToolCall::new("", &call.name, arguments), self.origin(call), output);
        record.started = Duration::from_millis(call.started_ms.unwrap_or_default());
        record.duration = call.duration_ms.map(Duration::from_millis);
        record
    }
}

impl Speaker for SavedAnswers<'_> {
    async fn open(&mut self, _: &CasePlan<'_>) -> Result<(), String> {
        self.objection().map_or(Ok(()), |cause| Err(format!("cannot be rescored: {cause}; run the case again")))
    }

    async fn answer(
        &mut self,
        turn: &TurnPlan<'_>,
        files: &mut Vec<Value>,
        _: &CancellationToken,
    ) -> Result<(TurnReport, Vec<String>), String> {
        const NO_ANSWER: &str = "cannot be rescored: the run has no answer to this turn; run the case again";
        let saved = self.saved;
        let index = self.next_turn;
        self.next_turn += 1;
        let (reply, calls, tokens, cost_usd, time_ms) = match saved.turns.as_ref().map(|turns| turns.get(index)) {
            Some(Some(turn)) => {
                (&turn.response, &turn.tool_invocations, turn.token_usage, turn.cost_usd, turn.execution_time_ms)
            }
            None if index == 0 => (
                &saved.agent_response,
                &saved.tool_invocations,
                saved.token_usage,
                saved.cost_usd,
                saved.execution_time_ms,
            ),
            _ => return Err(NO_ANSWER.to_owned()),
        };
        let also_said =
            saved.turns.iter().flatten().nth(index).map_or(&saved.also_said, |turn| &turn.also_said).clone();
        let mut outcome = TurnOutcome::new(reply.as_ref().ok_or(NO_ANSWER)?);
        // The Python product wrote zeros for usage that it was not told.
        (outcome.usage, outcome.cost_usd) = (tokens.filter(|tokens| tokens.total_tokens > 0).map(usage), cost_usd);

        let records = saved.processed_files.iter().skip(self.next_file).take(turn.files.len());
        self.next_file += turn.files.len();
        files.extend(records.clone().cloned());
        let texts = records.filter(|record| record["original"]["type"] != "image");
        let report = TurnReport {
            outcome: Ok(outcome),
            refused_reply: None,
            spent_usd: 0.0,
            also_said,
            calls: calls.iter().map(|call| self.record(call)).collect(),
            // Saved times are rounded down, and `max_latency_ms` rounds up.
            duration: Duration::from_millis(time_ms).saturating_add(Duration::from_micros(1)),
            idle_mocks: Vec::new(),
        };
        Ok((report, texts.filter_map(|record| record["markdown_content"].as_str().map(str::to_owned)).collect()))
    }

    async fn user_says(&mut self, _: &SimulatedUser, turns: &[TurnResult]) -> Result<Line, String> {
        let next = self.saved.turns.iter().flatten().nth(turns.len());
        match next {
            None if self.saved.gaps.contains(&Gap::UserFailed) => Err("it broke off in the saved run".to_owned()),
            _ => Ok(Line { text: next.map(|turn| turn.input.clone()).unwrap_or_default(), is_last: false }),
        }
    }

    async fn close(self) -> Vec<String> {
        Vec::new()
    }
}

fn usage(tokens: TokenUsage) -> Usage {
    let mut usage = Usage::new(tokens.prompt_tokens, tokens.completion_tokens);
    (usage.cache_read_tokens, usage.cache_creation_tokens) = (tokens.cache_read_tokens, tokens.cache_creation_tokens);
    usage
}
