//! The transcript in a saved result, put to today's checks.

use std::time::Duration;

use holodeck_core::agent::{FileInput, Mock, TestCase, Tool};
use holodeck_core::matcher::ArgsMatcher;
use holodeck_core::{
    Checker, Masking, Observed, Project, Responder, Schema, State, ToolOrigin, ToolRecord, Turn,
    World, has_mask,
};
use holodeck_runtime::ToolPattern;
use holodeck_runtime::identity::{MockDigests, WorldDigests, history_digest, input_digest};
use serde_json::Value;

use super::files::content_digest;
use super::finding::Finding;
use super::grading::Grading;
use crate::checks::all_mocks;
use crate::plan::TurnPlan;
use crate::result::{CaseResult, Gap, Invocation};
use crate::world::{WorldResult, state_hash};

/// All that version 1 says of a cut reply. It does not say which one that was.
const VERSION_1_CUT: &str = "a reply was cut at `model.max_tokens`, and graded as it stands";

/// One run of a case, as it was saved, and the case as it is today.
pub(in crate::run) struct SavedCase<'a> {
    pub(in crate::run) project: &'a Project,
    pub(in crate::run) case: &'a TestCase,
    pub(in crate::run) saved: &'a CaseResult,
    pub(in crate::run) mock_digests: &'a MockDigests,
    pub(in crate::run) format: Option<&'a Schema>,
    /// Version 1 rounded times down.
    pub(in crate::run) rounds_down: bool,
}

impl SavedCase<'_> {
    pub(in crate::run) async fn grade(&self, mut grading: Grading<'_>) -> CaseResult {
        if let Some(cause) = self.objection(&grading.result, grading.plan.state.as_ref()) {
            let error = format!("cannot be rescored: {cause}; run the case again");
            return grading.result.errored(Finding::NoEvidence, error);
        }
        let (plan, saved, unplanned) = (grading.plan, self.saved, TurnPlan::default());
        let mut files = saved.processed_files.iter();
        let count = if plan.simulated_user.is_some() {
            saved.turns.as_ref().map_or(0, Vec::len)
        } else {
            plan.turns.len()
        };
        let at_first = Observed::from(plan.state.clone());
        let mut at_turn = at_first.clone();
        for index in 0..count {
            let world = self.world(index, &at_turn);
            at_turn = world.state.map(|it| State {
                start: it.end.clone(),
                ..it.clone()
            });
            grading.transcript.world = world;
            let plan = plan.turns.get(index).unwrap_or(&unplanned);
            match (
                grading.reason_to_skip,
                self.turn(index, files.by_ref().take(plan.files.len()).collect()),
            ) {
                (None, Some(turn)) => grading.add_turn(plan, turn).await,
                (reason, _) => grading.skip_turn(
                    plan,
                    reason.unwrap_or("the run has no answer to this turn; run the case again"),
                ),
            }
        }
        if saved.gaps.contains(&Gap::UserFailed) {
            grading.lose_user("it broke off in the saved run");
        }
        grading
            .result
            .processed_files
            .clone_from(&saved.processed_files);
        grading.result.history_hash.clone_from(&saved.history_hash);
        grading.result.world_hashes.clone_from(&saved.world_hashes);
        grading.result.mocks_hash.clone_from(&saved.mocks_hash);
        grading
            .result
            .offered_tools
            .clone_from(&saved.offered_tools);
        grading
            .result
            .offered_arguments
            .clone_from(&saved.offered_arguments);
        let digest = || input_digest(self.project, &grading.result.test_input);
        grading.result.input_hash = has_mask(&saved.test_input).then(digest);
        // A credential that only the calls revealed is masked there, and nowhere else.
        grading.result.test_input.clone_from(&saved.test_input);
        // The new result may be rescored in its turn.
        grading
            .result
            .gaps
            .extend(saved.gaps.iter().filter(|gap| **gap == Gap::SecretMasked));
        grading.transcript.world = WorldResult::decode(saved.world.as_deref(), &at_first);
        grading.result.state_hash.clone_from(&saved.state_hash);
        grading.finish().await
    }

    /// Why these answers say nothing about the case as it is `today`.
    fn objection(&self, today: &CaseResult, state: Option<&State>) -> Option<&'static str> {
        let Self {
            project,
            case,
            saved,
            ..
        } = self;
        let turns = || case.turns.iter().flatten();
        let files = case
            .files
            .iter()
            .chain(turns().flat_map(|turn| &turn.files));
        let is_same_file = |(file, record): (&FileInput, &Value)| {
            let mut today = serde_json::to_value(file).unwrap_or_default();
            project.redactor().json(&mut today);
            ["path", "url", "pages", "sheet", "range"]
                .iter()
                .all(|key| today[key] == record["original"][key])
                && record["digest"]
                    .as_str()
                    .zip(content_digest(file, project))
                    .is_none_or(|(old, new)| old == new)
        };
        let forbids = case.limited_calls().next().is_some();
        let mut replies = saved
            .turns()
            .iter()
            .flat_map(|turn| &turn.response)
            .chain(&saved.agent_response);
        let is_untraced =
            |call: &Invocation| call.status.is_none() && self.record(call).origin.is_none();

        if !self.has_input(&today.test_input) {
            Some("its input has changed")
        } else if saved.history_hash != history_digest(project, case) {
            Some("its history has changed")
        } else if files.clone().count() != saved.processed_files.len()
            || !files.zip(&saved.processed_files).all(is_same_file)
        {
            Some("its files have changed")
        } else if !self
            .mock_digests
            .fit(project, case, saved.mocks_hash.as_deref())
        {
            Some("its mocks have changed")
        } else if WorldDigests::of(project, case, None)
            .change_since(&saved.world_hashes)
            .is_some()
        {
            Some("its `workspace`, its `setup` or a script that it runs has changed")
        } else if saved.state_hash != state_hash(project, state) {
            Some("its `state` has changed")
        } else if self
            .format
            .is_some_and(|format| replies.any(|reply| format.parse(reply).is_err()))
        {
            Some("its reply does not meet today's `response_format`")
        } else if saved.tool_invocations.len() < saved.tool_calls.len()
            || forbids && saved.tool_invocations.iter().any(is_untraced)
        {
            Some("the run does not say enough about its tool calls")
        } else {
            None
        }
    }

    fn has_input(&self, today: &str) -> bool {
        match &self.saved.input_hash {
            Some(digest) => *digest == input_digest(self.project, today),
            // Version 1 masked only the secrets that were known.
            None => {
                self.saved.test_input == self.project.redactor().masking(Masking::Known).text(today)
            }
        }
    }

    /// What the turn at `index` left, having begun `with` this state.
    fn world(&self, index: usize, with: &Observed<State>) -> World {
        let saved = match &self.saved.turns {
            Some(turns) => turns.get(index).and_then(|turn| turn.world.as_deref()),
            None => self.saved.world.as_deref(),
        };
        WorldResult::decode(saved, with)
    }

    /// The turn at `index`, to which `files` were attached, if it got an answer.
    fn turn(&self, index: usize, files: Vec<&Value>) -> Option<Turn> {
        // A case with one input has the same keys as a turn, but for these two.
        macro_rules! decode {
            ($stored:expr, $input:expr, $reply:expr) => {{
                let mut turn = Turn::new($input);
                turn.reply = Observed::Complete($reply.clone()?);
                turn.commentary = Observed::Complete($stored.also_said.clone());
                // The Python product wrote zeros for usage that it was not told.
                turn.usage = $stored
                    .token_usage
                    .filter(|tokens| tokens.total_tokens > 0)
                    .map(Into::into)
                    .into();
                (turn.cost_usd, turn.models) =
                    ($stored.cost_usd.into(), $stored.response_models.clone());
                (
                    turn,
                    &$stored.tool_invocations,
                    &$stored.gaps,
                    $stored.execution_time_ms,
                )
            }};
        }
        let saved = self.saved;
        let (mut turn, calls, gaps, time_ms) = match &saved.turns {
            Some(turns) => turns
                .get(index)
                .and_then(|it| Some(decode!(it, &it.input, it.response)))?,
            None if index == 0 => decode!(saved, &saved.test_input, saved.agent_response),
            None => return None,
        };
        turn.attachments = Observed::Complete(super::files::texts(files));
        let records = calls.iter().map(|call| self.record(call)).collect();
        turn.tool_calls = Observed::new(records, !gaps.contains(&Gap::CallsUnseen));
        let time = Duration::from_millis(time_ms)
            .saturating_add(Duration::from_micros(self.rounds_down.into()));
        turn.duration = Observed::new(time, !saved.gaps.contains(&Gap::Untimed));
        turn.truncated =
            gaps.contains(&Gap::ReplyCut) || saved.warnings.iter().any(|it| it == VERSION_1_CUT);
        if turn.truncated {
            turn.reply.make_partial();
        }
        // The Python product saved neither a call's status nor the words beside it.
        if gaps.contains(&Gap::CommentaryUnseen) || calls.iter().any(|call| call.status.is_none()) {
            turn.commentary.make_partial();
        }
        turn.note_masks(|text| saved.gaps.contains(&Gap::SecretMasked) && has_mask(text));
        Some(turn)
    }

    fn record(&self, call: &Invocation) -> ToolRecord {
        let mut record = call.record();
        // The Python product saved only the name.
        let mut names = self.project.agent.tools.iter().map(Tool::name);
        let by_name = || names.find(|name| *name == call.name).map(ToolOrigin::entry);
        record.origin = record.origin.or_else(by_name);
        if call
            .mocked
            .unwrap_or_else(|| self.seems_mocked(call, record.origin.as_ref()))
        {
            let delay = Duration::ZERO;
            record.output = record.output.by(Responder::Mock { delay });
        }
        record.started = Duration::from_millis(call.started_ms.unwrap_or_default());
        record.duration = call.duration_ms.map(Duration::from_millis);
        record
    }

    /// Version 1 does not say who answered, but the mocks are unchanged.
    fn seems_mocked(&self, call: &Invocation, origin: Option<&ToolOrigin>) -> bool {
        let agent = &self.project.agent;
        let is_masked = self.saved.gaps.contains(&Gap::SecretMasked);
        let answers = |mock: &Mock| {
            let when = ArgsMatcher::compile(&mock.when, "", &mut Checker::default());
            mock.error == call.error
                && ToolPattern::new(&mock.tool).matches(&call.name, origin)
                && (is_masked || when.mismatch(&call.args).is_none())
        };
        let is_mock_tool = |tool: &Tool| {
            matches!(tool, Tool::Mock(_)) && Some(tool.name()) == call.entry.as_deref()
        };
        all_mocks(agent, self.case).any(answers) || agent.tools.iter().any(is_mock_tool)
    }
}
