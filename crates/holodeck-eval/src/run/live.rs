//! Results from the running agent.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use holodeck_core::agent::{Assertion, TestCase};
use holodeck_core::{BackendSelector, CancellationToken, Checker, Notices, async_trait};
use holodeck_runtime::identity::{WorldDigests, history_digest};
use holodeck_runtime::{
    AgentRuntime, CaseTools, Catalog, Direct, Ending, HelperModel, KnownTool, Layer,
    RecordingError, Recordings, SessionTrace, StartError, StartOptions, ToolSource, traced,
};
use holodeck_telemetry::Telemetry;

use super::case::{Conversation, Finding, Grading, start_user_model};
use super::meter::Meter;
use super::metered::metered;
use super::offered::OfferedTools;
use super::update::Replayed;
use super::world::{World, start_agent};
use super::{RunError, RunOptions, Source, trace, width};
use crate::metrics::{Scorers, Scoring};
use crate::result::{CaseResult, Gap, Status};
use crate::selection::inputs;
use crate::suite::Suite;

/// What the cases of one run share.
pub(super) struct LiveRun {
    pub(super) suite: Suite,
    replayed: Replayed,
    pub(super) runtime: AgentRuntime,
    meter: Arc<Meter>,
    scorers: Scorers,
    user_model: Option<HelperModel>,
    recordings: Option<Recordings>,
    pub(super) telemetry: Telemetry,
    offered: OfferedTools,
    notices: Notices,
    width: usize,
}

impl LiveRun {
    pub(super) async fn start(
        suite: Suite,
        selector: &BackendSelector,
        options: &RunOptions,
        meter: &Arc<Meter>,
    ) -> Result<Self, RunError> {
        let RunOptions {
            interrupt,
            notices,
            telemetry,
            ..
        } = options;
        let project = &suite.project;
        let selector = &traced(&metered(selector, meter), telemetry, project);
        let telemetry = telemetry.of_variant(project.variant.as_deref());
        let recordings = Recordings::open(
            &suite.options.recording,
            project,
            &suite.cases,
            &selector.declaration(&project.agent),
            notices,
        )?;
        let mut how = StartOptions {
            telemetry: telemetry.clone(),
            ingest: suite.options.ingest.clone(),
            tools: match suite.tools.clone() {
                Some(source) => source,
                None if suite.needs_hosted_servers(selector) => ToolSource::AllHosted,
                None => ToolSource::Any,
            },
            offline: None,
            isolation: None,
        };
        recordings
            .iter()
            .for_each(|recordings| recordings.prepare(&mut how));
        let runtime = Box::pin(start_agent(&suite, selector, &mut how, options)).await?;

        let helpers = async {
            let selector = how.offline.is_none().then_some(selector);
            let scorers =
                Scorers::start(&suite.metrics(), project, Some(&runtime), selector, notices)
                    .await?;
            let user_model = match suite.simulates_users() {
                true => Some(start_user_model(project, selector, notices).await?),
                false => None,
            };
            Ok::<_, StartError>((scorers, user_model))
        };
        let started = interrupt.run_until_cancelled(helpers).await;
        let Some(Ok((scorers, user_model))) = started else {
            runtime.shutdown().await;
            return Err(started
                .and_then(Result::err)
                .map_or(RunError::Interrupted, RunError::Start));
        };
        Ok(Self {
            width: width::of_live(&suite, &runtime, selector, notices),
            suite,
            replayed: Replayed::default(),
            runtime,
            meter: meter.clone(),
            scorers,
            user_model,
            recordings,
            telemetry,
            offered: OfferedTools::default(),
            notices: notices.clone(),
        })
    }

    pub(super) fn with_replayed(self, replayed: Replayed) -> Self {
        Self { replayed, ..self }
    }

    /// Holds the cases against the tools that only a running agent can list, and returns those.
    pub(super) fn review_tools(
        &self,
        selector: &BackendSelector,
    ) -> Result<Option<Vec<KnownTool>>, RunError> {
        let (project, catalog) = (&self.suite.project, self.runtime.catalog());
        if Catalog::declared(&project.agent, selector).is_partial() {
            self.suite.review_again(catalog, &self.notices)?;
        }
        Ok(catalog.known(project.redactor()))
    }

    /// Runs the case between its `setup` and its `teardown`, unless its tools are replayed.
    pub(super) async fn run_in_world(
        &self,
        (case, id): (&TestCase, &str),
        repeat: u32,
        trace: &SessionTrace,
        stop: &CancellationToken,
    ) -> Result<Option<CaseResult>, RecordingError> {
        let errored =
            |finding, error: String| Ok(Some(CaseResult::new(case, id).errored(finding, error)));
        let world = match World::new(&self.suite, Some(case)).await {
            Ok(world) => world,
            Err(error) => return errored(Finding::NoEvidence, error.to_string()),
        };
        let tools = self.runtime.case_tools(world.workspace.clone());
        let running = async {
            match stop.run_until_cancelled(world.set_up()).await {
                Some(Ok(())) => {
                    self.run_recorded((case, id), (&world, &tools), repeat, trace, stop)
                        .await
                }
                Some(Err(error)) => errored(Finding::NoEvidence, error.to_string()),
                None => Ok(None),
            }
        };
        // The spans of judges and simulated users go under the one in scope.
        let running = trace.span().around(running);
        let outcome = AssertUnwindSafe(running).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| {
            errored(
                Finding::Unanswered,
                "HoloDeck or its backend panicked".into(),
            )
        });
        tools.stop().await;
        match (world.tear_down().await, outcome) {
            (Ok(()), outcome) => outcome,
            // The cases after it may not start as they should, so the run must not pass.
            (Err(error), Ok(Some(mut result))) => {
                result.gaps.push(Gap::TeardownFailed);
                if !matches!(result.status, Status::Failed | Status::Errored) {
                    return Ok(Some(result.errored(Finding::NoEvidence, error)));
                }
                result.errors.push(error.to_string());
                Ok(Some(result))
            }
            (Err(error), unfinished) => {
                self.notices.warn(error.to_string());
                unfinished
            }
        }
    }

    fn world_digests(&self, case: &TestCase) -> WorldDigests {
        let recordings = self.suite.options.recording.folder();
        WorldDigests::of(&self.suite.project, case, recordings.map(|it| &**it))
    }

    /// Runs the case behind its recording, if the run has any.
    async fn run_recorded(
        &self,
        (case, id): (&TestCase, &str),
        world: (&World, &CaseTools),
        repeat: u32,
        trace: &SessionTrace,
        stop: &CancellationToken,
    ) -> Result<Option<CaseResult>, RecordingError> {
        let Some(recordings) = &self.recordings else {
            return Ok(self.run_case((case, id), world, &Direct, trace, stop).await);
        };
        let history = history_digest(&self.suite.project, case);
        let recording = recordings.case(
            id,
            repeat,
            &Vec::from_iter(inputs(case)),
            history,
            self.world_digests(case),
        )?;
        let Some(result) = self
            .run_case((case, id), world, &*recording, trace, stop)
            .await
        else {
            return Ok(None);
        };
        if repeat == 1 {
            recordings.drop_repeats_after(id, self.repeats())?;
        }
        let limits = case.all_assertions().filter_map(|it| {
            if let Assertion::MaxLatencyMs(ms) = it {
                Some(*ms)
            } else {
                None
            }
        });
        let passed = matches!(result.status, Status::Passed | Status::Unchecked);
        match recording.finish(&Ending {
            passed,
            time_limits_ms: limits.collect(),
        }) {
            Err(error @ RecordingError::Write(_)) => Err(error),
            Err(stale) => Ok(Some(unreplayable(result, &stale))),
            Ok(()) => Ok(Some(result)),
        }
    }

    async fn run_case(
        &self,
        (case, id): (&TestCase, &str),
        (world, tools): (&World, &CaseTools),
        layer: &dyn Layer,
        trace: &SessionTrace,
        stop: &CancellationToken,
    ) -> Option<CaseResult> {
        let Self {
            suite,
            runtime,
            scorers,
            ..
        } = self;
        let (project, mut check) = (&suite.project, Checker::default());
        let plan = suite
            .planner(
                runtime.catalog(),
                Some(Scoring {
                    scorers,
                    layer,
                    python: tools.python(),
                }),
            )
            .plan(case, &mut check);
        if let Some(error) = check.errors().pop() {
            return Some(CaseResult::new(case, id).errored(Finding::NoEvidence, error));
        }
        let history = case.history.iter().map(Into::into).collect();
        let session = match stop
            .run_until_cancelled(runtime.open_with(tools, history, layer, trace))
            .await?
        {
            Ok(session) => session,
            Err(error) => {
                return Some(CaseResult::new(case, id).errored(Finding::of_error(&error), error));
            }
        };
        let (mut grading, user_model) = (
            Grading::new(&project.agent, case, id, &plan),
            self.user_model.as_ref(),
        );
        grading.workspace = world.path();
        let result = Conversation {
            project,
            session,
            layer,
            user_model,
            stop,
            grading,
        }
        .run()
        .await?;
        // Errors may then be the budget's doing, so the case is left for a resumed run.
        let is_cut_short = !result.errors.is_empty() && self.meter.has_refused();
        (!is_cut_short).then(|| CaseResult {
            mocks_hash: suite.mock_digests.of(case),
            history_hash: history_digest(project, case),
            world_hashes: self.world_digests(case),
            ..result
        })
    }

    pub(super) async fn shutdown(&self) {
        let user_model =
            futures::future::join_all(self.user_model.iter().map(HelperModel::shutdown));
        tokio::join!(self.runtime.shutdown(), self.scorers.shutdown(), user_model);
        self.recordings.iter().for_each(Recordings::tidy);
    }
}

/// `result` as an error of its recording, whatever its checks said.
fn unreplayable(mut result: CaseResult, error: &RecordingError) -> CaseResult {
    result.gaps.push(Gap::Unreplayable);
    result.errored(Finding::NoEvidence, error)
}

#[async_trait]
impl Source for LiveRun {
    async fn result(
        &self,
        position: usize,
        repeat: u32,
        stop: &CancellationToken,
    ) -> Result<Option<CaseResult>, RunError> {
        let Self {
            suite, telemetry, ..
        } = self;
        if let Some(result) = self.replayed.take(position, repeat) {
            return Ok(Some(result));
        }
        stop.run_until_cancelled(telemetry.keep_pace()).await;
        let (case, id) = suite.case_to_run(position)?;
        let (case, id) = (&*case, &*id);
        let root = SessionTrace::case(telemetry, &suite.project.agent.name, id);
        let outcome = match case.skip {
            Some(_) => Ok(Some(CaseResult::new(case, id))),
            None => self.run_in_world((case, id), repeat, &root, stop).await,
        };
        let mut result = match outcome {
            Ok(result) => result,
            Err(RecordingError::Write(error)) => return Err(error.into()),
            Err(error) => Some(unreplayable(CaseResult::new(case, id), &error)),
        };
        result
            .iter_mut()
            .for_each(|result| result.redact(&suite.project));
        trace::record(result.as_ref(), &root.span(), telemetry);
        Ok(result)
    }

    fn objection(&self, position: usize, result: &CaseResult) -> Option<String> {
        let agent = &self.suite.project.agent;
        agent.target.as_ref()?;
        self.offered.add(result);
        let cause = self
            .offered
            .objection(agent, &self.suite.case_at(position), result)?;
        Some(self.suite.project.redactor().text(&cause).into_owned())
    }

    fn label(&self, position: usize) -> String {
        self.suite.label_at(position)
    }

    fn repeats(&self) -> u32 {
        self.suite.options.selection.repeats()
    }

    fn min_pass_rate(&self, position: usize) -> Option<f64> {
        self.suite.survey().min_pass_rate?;
        self.suite.case_at(position).min_pass_rate
    }

    fn parallelism(&self) -> usize {
        self.width
    }
}
