//! Runs a suite. One dispatcher starts the cases, owns cancellation and feeds the listeners.

mod case;
mod files;
mod journal;
mod trace;
mod verdict;

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use holodeck_core::{BackendSelector, CancellationToken, LoadError, Notices};
use holodeck_runtime::{AgentRuntime, Catalog, Recordings, SessionTrace, StartError, StartOptions, TakeError};
use holodeck_telemetry::Telemetry;
use tokio::task::JoinSet;

use self::journal::Journal;
use crate::metrics::Scorers;
use crate::report::{Listener, RunEvent, RunInfo, SavedRun};
use crate::result::{CaseResult, Status, label};
use crate::selection::inputs;
use crate::suite::Suite;
use crate::summary::Summary;

/// Why a run did not start or could not finish.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The agent or its cases cannot be run as written.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// There is nothing to run.
    #[error("{0}")]
    NoCases(String),
    /// The backend or a tool server did not start.
    #[error(transparent)]
    Start(#[from] StartError),
    /// A result or a report could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// The user stopped it before the first case.
    #[error("interrupted before the first case")]
    Interrupted,
}

/// How to run a suite.
#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// Stop at the first case that fails or errors.
    pub fail_fast: bool,
    /// The command line, for the saved run.
    pub cli_args: Vec<String>,
    /// Stops the run. Finished cases are kept.
    pub interrupt: CancellationToken,
    /// Where warnings and progress go.
    pub notices: Notices,
    /// Where spans, measurements and scores go.
    pub telemetry: Telemetry,
}

/// What the cases of one run share.
struct Shared {
    suite: Suite,
    runtime: AgentRuntime,
    scorers: Scorers,
    recordings: Recordings,
    stop: CancellationToken,
    telemetry: Telemetry,
}

impl Suite {
    /// Starts the agent, runs the chosen cases and stops the agent again. The run is saved
    /// under `results/` beside the agent file.
    pub async fn run(
        self,
        selector: &BackendSelector,
        options: &RunOptions,
        listeners: Vec<Box<dyn Listener>>,
    ) -> Result<Summary, RunError> {
        let mocks = self.mocks();
        let telemetry = options.telemetry.clone();
        let recordings = Recordings::open(&self.recording, &self.project, &options.notices)?;
        let how = StartOptions {
            telemetry: telemetry.clone(),
            ingest: self.ingest.clone(),
            recordings: recordings.clone(),
            ..StartOptions::default()
        };
        let RunOptions { interrupt, notices, .. } = options;
        let starting = AgentRuntime::start(&self.project, selector, &mocks, notices, &how);
        let runtime = interrupt.run_until_cancelled(starting).await.ok_or(RunError::Interrupted)??;
        let metrics = self.metrics();
        let started = interrupt
            .run_until_cancelled(Scorers::start(
                &metrics,
                &self.project,
                Some(&runtime),
                selector,
                notices,
                &recordings,
            ))
            .await;
        let Some(Ok(scorers)) = started else {
            runtime.shutdown().await;
            return Err(started.and_then(Result::err).map_or(RunError::Interrupted, RunError::Start));
        };
        let shared =
            Arc::new(Shared { suite: self, runtime, scorers, recordings, stop: interrupt.child_token(), telemetry });
        let result = dispatch(&shared, selector, options, listeners).await;
        tokio::join!(shared.runtime.shutdown(), shared.scorers.shutdown());
        result
    }

    fn label_at(&self, position: usize) -> String {
        let index = self.chosen[position];
        let case = &self.cases[index];
        let redacted = |text| self.project.redactor().text(text);
        label(&redacted(&self.ids[index]), case.name.is_some(), &redacted(inputs(case).next().unwrap_or_default()))
    }
}

async fn dispatch(
    shared: &Arc<Shared>,
    selector: &BackendSelector,
    options: &RunOptions,
    mut listeners: Vec<Box<dyn Listener>>,
) -> Result<Summary, RunError> {
    let Shared { suite, runtime, stop, .. } = &**shared;
    if Catalog::declared(&suite.project.agent, selector).is_partial() {
        let warnings = suite.project.document().check(|check| suite.review_plans(runtime.catalog(), check))?;
        suite.announce(warnings, &options.notices)?;
    }
    let total = suite.chosen.len();
    let mut info = RunInfo::new(&suite.project, total);
    let mut journal = match SavedRun::create(suite, &info, &options.cli_args) {
        Ok((saved, journal)) => {
            info.saved_as = Some(saved.path().to_owned());
            // First, so that it is on disk by the time that the terminal says so.
            listeners.insert(0, Box::new(saved));
            Journal::at(journal, &info)?
        }
        Err(error) => {
            options.notices.warn(format!("this run is not saved: {error}"));
            Journal::temporary()?
        }
    };
    let mut audience = Audience { listeners, failure: None };
    audience.tell(&RunEvent::Started(&info));

    let started = Instant::now();
    let mut summary = Summary::default();
    let mut waiting = 0..total;
    let mut running = JoinSet::new();
    loop {
        while running.len() < suite.project.agent.execution.parallel_test_cases as usize && !stop.is_cancelled() {
            let Some(position) = waiting.next() else { break };
            running.spawn(run_at(shared.clone(), position));
        }
        let Some(joined) = running.join_next().await else { break };
        if let Ok((position, Some(result))) = joined {
            if options.fail_fast && matches!(result.status, Status::Failed | Status::Errored) {
                stop.cancel();
            }
            summary.add(&result);
            audience.tell(&RunEvent::Progress(&summary));
            audience.note(journal.append(position, result));
        }
        while let Some((position, result)) = audience.note(journal.next_in_order()).flatten() {
            audience.tell(&RunEvent::Case { position, result: &result });
        }
        if audience.failure.is_some() {
            stop.cancel();
        }
    }
    summary.elapsed = started.elapsed();
    summary.not_run = total - summary.total();
    summary.interrupted = options.interrupt.is_cancelled() && summary.not_run > 0;

    let by_choice = !summary.interrupted && audience.failure.is_none();
    for position in journal.position()..total {
        match audience.note(journal.take(position)).flatten() {
            Some(result) => audience.tell(&RunEvent::Case { position, result: &result }),
            None => audience.tell(&RunEvent::NotRun { label: &suite.label_at(position), by_choice }),
        }
    }
    audience.tell(&RunEvent::Finished(&summary));
    if let Some(error) = audience.failure {
        return Err(error.into());
    }
    journal.discard();
    Ok(summary)
}

/// The result of one case, unless the run was stopped first.
async fn run_at(shared: Arc<Shared>, position: usize) -> (usize, Option<CaseResult>) {
    let Shared { suite, telemetry, .. } = &*shared;
    let index = suite.chosen[position];
    let (case, id) = (&suite.cases[index], &suite.ids[index]);
    let root = SessionTrace::case(telemetry, &suite.project.agent.name, id);
    let mut result = match shared.recordings.take(id, 1) {
        Ok(take) => {
            let running = AssertUnwindSafe(case::run(case, id, &shared, &root, &take)).catch_unwind();
            let result =
                running.await.unwrap_or_else(|_| Some(verdict::unstarted(case, id, "the backend panicked".into())));
            result.map(|result| match take.finish() {
                Ok(()) => result,
                Err(error @ (TakeError::Unusable(_) | TakeError::Write(_))) => {
                    verdict::spoilt(result, error.to_string())
                }
            })
        }
        Err(error) => Some(verdict::unstarted(case, id, error.to_string())),
    };
    result.iter_mut().for_each(|result| result.redact(suite.project.redactor()));
    trace::record(result.as_ref(), &root.span(), telemetry);
    (position, result)
}

/// The listeners. One that fails is dropped, and the others still hear everything.
struct Audience {
    listeners: Vec<Box<dyn Listener>>,
    failure: Option<io::Error>,
}

impl Audience {
    fn tell(&mut self, event: &RunEvent<'_>) {
        let failure = &mut self.failure;
        self.listeners.retain_mut(|listener| listener.on(event).map_err(|error| failure.get_or_insert(error)).is_ok());
    }

    fn note<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.get_or_insert(error)).ok()
    }
}
