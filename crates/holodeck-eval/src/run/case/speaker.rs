//! Where the words of a case's conversation come from.

use holodeck_core::agent::SimulatedUser;
use holodeck_core::{CancellationToken, Project};
use holodeck_runtime::{AgentRuntime, HelperModel, Session, SessionTrace, Take, TurnReport};
use serde_json::Value;

use super::files;
use super::simulated::{self, Line};
use crate::plan::{CasePlan, TurnPlan};
use crate::result::TurnResult;

/// A running agent, or the answers that one gave earlier.
pub(in crate::run) trait Speaker {
    async fn open(&mut self, plan: &CasePlan<'_>) -> Result<(), String>;

    /// What the agent did, and the text of the turn's files, which are described in `files`.
    async fn answer(
        &mut self,
        turn: &TurnPlan<'_>,
        files: &mut Vec<Value>,
        stop: &CancellationToken,
    ) -> Result<(TurnReport, Vec<String>), String>;

    /// What a simulated user says after `turns`.
    async fn user_says(&mut self, user: &SimulatedUser, turns: &[TurnResult]) -> Result<Line, String>;

    /// Ends the conversation, and gives the tools of the case's mocks that answered no call.
    async fn close(self) -> Vec<String>;
}

pub(in crate::run) struct Live<'a> {
    pub(in crate::run) project: &'a Project,
    pub(in crate::run) runtime: &'a AgentRuntime,
    pub(in crate::run) user_model: Option<&'a HelperModel>,
    pub(in crate::run) trace: &'a SessionTrace,
    pub(in crate::run) take: &'a Take,
    pub(in crate::run) session: Option<Session<'a>>,
}

impl Speaker for Live<'_> {
    async fn open(&mut self, plan: &CasePlan<'_>) -> Result<(), String> {
        let opened = self.runtime.open_case(&plan.mocks, self.trace, self.take).await;
        self.session = Some(opened.map_err(|error| error.to_string())?);
        Ok(())
    }

    async fn answer(
        &mut self,
        turn: &TurnPlan<'_>,
        files: &mut Vec<Value>,
        stop: &CancellationToken,
    ) -> Result<(TurnReport, Vec<String>), String> {
        let composing = files::compose(turn, self.project, self.take, self.runtime.takes_images(), files);
        let (message, file_texts) = stop.run_until_cancelled(composing).await.ok_or("the run was stopped")??;
        let session = self.session.as_mut().ok_or("the conversation was not opened")?;
        Ok((session.turn(message, &turn.mocks, stop).await, file_texts))
    }

    async fn user_says(&mut self, user: &SimulatedUser, turns: &[TurnResult]) -> Result<Line, String> {
        let model = self.user_model.ok_or("its model was not started")?;
        let question = simulated::question(user, turns);
        let answer = model.ask(&question, self.project.agent.execution.turn_limit(), self.take).await;
        Line::read(&answer.map_err(|error| error.to_string())?)
    }

    async fn close(self) -> Vec<String> {
        let Some(session) = self.session else { return Vec::new() };
        let idle_mocks = session.idle_mocks();
        session.close().await;
        idle_mocks
    }
}
