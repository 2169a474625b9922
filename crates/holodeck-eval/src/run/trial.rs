//! One repeat of one case, on the running agent.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use holodeck_core::{BackendSelector, CancellationToken};
use holodeck_runtime::{AgentRuntime, HelperModel, Recordings, SessionTrace, StartError, StartOptions, TakeError};
use holodeck_telemetry::Telemetry;

use super::case::{Examiner, Live, start_user_model};
use super::meter::Meter;
use super::metered::metered;
use super::{RunError, RunOptions, trace, verdict};
use crate::metrics::Scorers;
use crate::result::{CaseResult, Gap};
use crate::suite::Suite;

/// What the cases of one run share.
pub(super) struct Stage {
    pub(super) suite: Suite,
    pub(super) runtime: AgentRuntime,
    pub(super) meter: Arc<Meter>,
    pub(super) stop: CancellationToken,
    scorers: Scorers,
    user_model: Option<HelperModel>,
    recordings: Recordings,
    telemetry: Telemetry,
}

impl Stage {
    pub(super) async fn start(
        suite: Suite,
        selector: &BackendSelector,
        options: &RunOptions,
    ) -> Result<Self, RunError> {
        let RunOptions { interrupt, notices, telemetry, .. } = options;
        let (project, meter) = (&suite.project, Arc::new(Meter::new(options.budget)));
        let selector = &metered(selector, &meter);
        let recordings = Recordings::open(&suite.recording, project, &selector.declaration(&project.agent), notices)?;
        let how = StartOptions {
            telemetry: telemetry.clone(),
            ingest: suite.ingest.clone(),
            recordings: recordings.clone(),
            hosts_all_servers: suite.needs_hosted_servers(selector),
        };
        let starting = AgentRuntime::start(project, selector, notices, &how);
        let runtime = interrupt.run_until_cancelled(starting).await.ok_or(RunError::Interrupted)??;
        let helpers = async {
            let scorers =
                Scorers::start(&suite.metrics(), project, Some(&runtime), selector, notices, &recordings).await?;
            let user_model = match suite.simulates_users() {
                true => Some(start_user_model(project, selector, notices, &recordings).await?),
                false => None,
            };
            Ok::<_, StartError>((scorers, user_model))
        };
        let started = interrupt.run_until_cancelled(helpers).await;
        let Some(Ok((scorers, user_model))) = started else {
            runtime.shutdown().await;
            return Err(started.and_then(Result::err).map_or(RunError::Interrupted, RunError::Start));
        };
        let (stop, telemetry) = (interrupt.child_token(), telemetry.clone());
        Ok(Self { suite, runtime, meter, stop, scorers, user_model, recordings, telemetry })
    }

    /// The result, unless the run was stopped first.
    pub(super) async fn run(&self, position: usize, repeat: u32) -> io::Result<Option<CaseResult>> {
        let Self { suite, telemetry, .. } = self;
        let index = suite.chosen[position];
        let (case, id) = (&suite.cases[index], &suite.ids[index]);
        let root = SessionTrace::case(telemetry, &suite.project.agent.name, id);
        let running = AssertUnwindSafe(self.play(index, repeat, &root)).catch_unwind();
        let panicked = |_| Ok(Some(verdict::unstarted(case, id, "HoloDeck or its backend panicked".into())));
        let mut result = running.await.unwrap_or_else(panicked)?;
        result.iter_mut().for_each(|result| verdict::redact(result, suite.project.redactor()));
        trace::record(result.as_ref(), &root.span(), telemetry);
        Ok(result)
    }

    async fn play(&self, index: usize, repeat: u32, trace: &SessionTrace) -> io::Result<Option<CaseResult>> {
        let Self { suite, runtime, scorers, stop, .. } = self;
        let take = &match self.recordings.take(&suite.ids[index], repeat) {
            Ok(take) => take,
            Err(TakeError::Write(error)) => return Err(error),
            Err(TakeError::Unusable(cause)) => {
                let result = verdict::unstarted(&suite.cases[index], &suite.ids[index], cause.clone());
                return Ok(Some(verdict::unreplayable(result, cause)));
            }
        };
        take.mind_checks_of(&suite.cases[index]);
        let user_model = self.user_model.as_ref();
        let speaker = Live { project: &suite.project, runtime, user_model, trace, take, session: None };
        let result = Examiner { suite, catalog: runtime.catalog(), scorers, take, stop }.examine(index, speaker).await;
        // Errors may then be the budget's doing, so the case is left for a resumed run.
        let Some(mut result) = result.filter(|result| result.errors.is_empty() || !self.meter.has_refused()) else {
            return Ok(None);
        };
        result.gaps.extend(take.is_untimed().then_some(Gap::Untimed));
        if repeat == 1 {
            self.recordings.drop_repeats_after(&suite.ids[index], suite.scope.repeats())?;
        }
        match take.finish() {
            Ok(()) => Ok(Some(result)),
            Err(TakeError::Unusable(cause)) => Ok(Some(verdict::unreplayable(result, cause))),
            Err(TakeError::Write(error)) => Err(error),
        }
    }

    pub(super) async fn shutdown(&self) {
        let user_model = futures::future::join_all(self.user_model.iter().map(HelperModel::shutdown));
        tokio::join!(self.runtime.shutdown(), self.scorers.shutdown(), user_model);
    }
}
