//! A case's conversation with the running agent.

use std::sync::Arc;

use holodeck_core::agent::Assertion;
use holodeck_core::{
    CancellationToken, Change, Observed, Project, Reading, State, Turn, World, has_mask,
};
use holodeck_runtime::{ActiveMocks, HelperModel, Layer, Look, MockState, Mocks, Rules, Session};
use serde_json::{Value, json};

use super::grading::Grading;
use super::{files, probes};
use crate::plan::TurnPlan;
use crate::result::CaseResult;
use crate::world;

/// Each method gives `None` if the run is stopped first.
pub(in crate::run) struct Conversation<'a> {
    pub(in crate::run) project: &'a Project,
    pub(in crate::run) session: Session<'a>,
    pub(in crate::run) layer: &'a dyn Layer,
    pub(in crate::run) user_model: Option<&'a HelperModel>,
    pub(in crate::run) stop: &'a CancellationToken,
    pub(in crate::run) grading: Grading<'a>,
}

impl Conversation<'_> {
    /// Runs and checks every turn, and ends the conversation.
    pub(in crate::run) async fn run(mut self) -> Option<CaseResult> {
        let plan = self.grading.plan;
        let of_case = plan.whole.mocks.activate();
        let of_turns: Arc<[Rules]> = plan
            .turns
            .iter()
            .map(|turn| turn.scope.mocks.clone())
            .collect();
        let start = plan.state.as_ref().map(|state| state.start.clone());
        let mocks = Mocks {
            in_force: vec![of_case.clone()],
            of_other_turns: of_turns,
            state: start.clone().map(MockState::new),
            forbidden: Vec::new(),
        };
        self.grading.result.state_hash = world::state_hash(self.project, plan.state.as_ref());
        let finished = match plan.simulated_user {
            Some(user) => self.simulate(user, &mocks).await,
            None => self.follow(&mocks).await,
        };
        // A case with one input has been checked with its turn.
        let case = self.grading.case;
        let is_one_turn = case.turns.is_none() && case.simulated_user.is_none();
        let own = if is_one_turn || finished.is_none() {
            &[]
        } else {
            &case.assertions[..]
        };
        let turns = self.grading.transcript.turns.len();
        let finished = finished.and(self.observe(own, (turns, true), start, &mocks).await);
        self.note_idle(&of_case);
        self.session.close().await;
        finished?;
        self.stop.run_until_cancelled(self.grading.finish()).await
    }

    async fn follow(&mut self, mocks: &Mocks) -> Option<()> {
        for turn in &self.grading.plan.turns {
            match self.grading.reason_to_skip {
                Some(reason) => self.grading.skip_turn(turn, reason),
                None => self.turn(turn, mocks).await?,
            }
        }
        Some(())
    }

    pub(super) async fn turn(&mut self, plan: &TurnPlan<'_>, of_case: &Mocks) -> Option<()> {
        let (result, takes_images) = (&mut self.grading.result, self.session.takes_images());
        let earlier_files = result.processed_files.len();
        let composing = files::compose(plan, self.project, self.layer, takes_images, result);
        let (own, mut mocks) = (plan.scope.mocks.activate(), of_case.clone());
        mocks.in_force.insert(0, own.clone());
        if self.project.agent.target.is_some() {
            mocks.forbidden = [&*plan.scope.forbidden, &self.grading.plan.whole.forbidden].concat();
        }
        let start = mocks.state.as_ref().map(MockState::snapshot);
        let mut turn = Turn::new("");
        match self.stop.run_until_cancelled(composing).await? {
            Ok(message) => {
                turn = self.session.turn(message, &mocks, self.stop).await;
                let attached = &self.grading.result.processed_files[earlier_files..];
                turn.attachments = Observed::Complete(files::texts(attached));
            }
            Err(error) => turn.error = Some(error),
        }
        if turn.error.is_some() && self.stop.is_cancelled() {
            return None;
        }
        // The message that the model got also has the attachments in it.
        turn.input = plan.input.to_owned();
        self.note_idle(&own);
        let (case, index) = (self.grading.case, self.grading.transcript.turns.len());
        let assertions = match &case.turns {
            _ if turn.error.is_some() || case.simulated_user.is_some() => &[],
            Some(turns) => turns.get(index).map_or(&[][..], |turn| &turn.assertions),
            None => &case.assertions,
        };
        self.observe(assertions, (index + 1, false), start, &mocks)
            .await?;
        self.doubt_state_if_masked(&turn);
        self.stop
            .run_until_cancelled(self.grading.add_turn(plan, turn))
            .await
    }

    /// Gathers the world that `assertions` are about to check, after this many `turns`.
    async fn observe(
        &mut self,
        assertions: &[Assertion],
        (turns, is_of_case): (usize, bool),
        start: Option<Arc<Value>>,
        mocks: &Mocks,
    ) -> Option<()> {
        let mut seen = World::default();
        if let (Some(planned), Some(start), Some(now)) =
            (&self.grading.plan.state, start, &mocks.state)
        {
            let state = State {
                start,
                end: now.snapshot(),
                scripts: planned.scripts.clone(),
            };
            let is_in_doubt = matches!(self.grading.transcript.world.state, Observed::Partial(_));
            seen.state = Observed::new(state, !is_in_doubt);
        }
        for probe in world::probes(assertions) {
            let look = Look {
                probe: &probe,
                after_turn: turns,
                is_of_case,
                needs_setup: self.grading.case.setup.is_some(),
            };
            let looking = Box::pin(probes::look(&probe, self.grading.workspace, self.project));
            let found = self
                .stop
                .run_until_cancelled(self.layer.probe(look, looking))
                .await?;
            seen.readings.push(Reading { probe, found });
        }
        self.grading.transcript.world = seen;
        Some(())
    }

    /// In a replay, a script may have stored a mask in place of what the agent sent.
    fn doubt_state_if_masked(&mut self, turn: &Turn) {
        let state = &mut self.grading.transcript.world.state;
        let has_a_mask =
            |state: &State| has_mask(&json!(Change::between(&state.start, &state.end)).to_string());
        if turn.calls().iter().any(|it| it.is_masked) && state.seen().is_some_and(has_a_mask) {
            state.make_partial();
        }
    }

    fn note_idle(&mut self, mocks: &ActiveMocks) {
        self.grading.result.warnings.extend(
            mocks
                .idle()
                .map(|tool| format!("a mock of `{tool}` answered no call")),
        );
    }
}
