//! Results from the transcripts of an earlier run, and today's checks.

use std::collections::HashMap;
use std::sync::Arc;

use holodeck_core::agent::TestCase;
use holodeck_core::{BackendSelector, CancellationToken, Checker, Notices, Schema, async_trait};
use holodeck_runtime::{Catalog, Direct, SessionTrace, traced};
use holodeck_telemetry::Telemetry;

use super::case::{Finding, Grading, SavedCase};
use super::dispatch::Dispatcher;
use super::meter::Meter;
use super::metered::metered;
use super::offered::OfferedTools;
use super::{RunError, RunOptions, Runner, Source, trace};
use crate::metrics::{Scorers, Scoring};
use crate::repeats::fold;
use crate::report::RunInfo;
use crate::result::{CaseResult, ErrorSource, Status};
use crate::shard::Shard;
use crate::stored::StoredRun;
use crate::suite::Suite;
use crate::summary::Summary;
use crate::text::counted;

struct Rescoring {
    suite: Suite,
    run: StoredRun,
    /// The position in the suite of each case that can have a result, and its place in the run.
    pairs: Vec<(usize, Option<usize>)>,
    /// The positions of the chosen cases that the run has no answer to.
    lacking: Vec<usize>,
    catalog: Catalog,
    scorers: Scorers,
    format: Option<Schema>,
    offered: OfferedTools,
    width: usize,
    telemetry: Telemetry,
}

pub(super) async fn run(
    runner: Runner,
    runs: Vec<(Suite, StoredRun)>,
    selector: &BackendSelector,
) -> Result<Vec<Summary>, RunError> {
    let mut started = Vec::new();
    let running = async {
        let mut sources = Vec::new();
        for (suite, run) in runs {
            let (source, info) = start(suite, run, selector, &runner.options).await?;
            started.push(source.clone());
            sources.push((source as Arc<dyn Source>, info));
        }
        Dispatcher::of_variants(runner, sources, None)
            .run_all()
            .await
    };
    let summaries = running.await;
    futures::future::join_all(started.iter().map(|it| it.scorers.shutdown())).await;
    summaries
}

async fn start(
    suite: Suite,
    run: StoredRun,
    selector: &BackendSelector,
    options: &RunOptions,
) -> Result<(Arc<Rescoring>, RunInfo), RunError> {
    let RunOptions {
        interrupt,
        notices,
        budget,
        telemetry,
        ..
    } = options;
    if run.info.is_sweep() {
        let path = run.path().display();
        return Err(RunError::NoCases(format!(
            "{path} is a sweep, which cannot be rescored; sweep again"
        )));
    }
    let (pairs, lacking) = pair(&suite, &run, notices)?;
    let changes = Vec::from_iter(run.agent_changes(&suite.project, &suite.identity)).join(" and ");
    if !changes.is_empty() {
        notices.warn(format!(
            "{changes} changed since this run, so its answers are not those of today's agent"
        ));
    }
    let declared = Catalog::declared(&suite.project.agent, selector);
    let catalog = declared.clone().with_known(run.info.tools.as_deref());
    if declared.is_partial() {
        suite.review_again(&catalog, notices)?;
    }
    let (selector, metrics) = (
        traced(
            &metered(selector, &Arc::new(Meter::new(*budget))),
            telemetry,
            &suite.project,
        ),
        suite.metrics(),
    );
    let starting = Scorers::start(&metrics, &suite.project, None, Some(&selector), notices);
    let scorers = interrupt
        .run_until_cancelled(starting)
        .await
        .ok_or(RunError::Interrupted)??;

    // It merges only with shards that were rescored by the same checks.
    let rescored = |shard: Shard| {
        let checks = suite.identity.shard_digest();
        Shard {
            suite: format!(
                "{}+{checks}",
                shard.suite.split('+').next().unwrap_or_default()
            ),
            ..shard
        }
    };
    let info = RunInfo {
        total: pairs.len() + lacking.len(),
        shard: run
            .info
            .shard
            .clone()
            .filter(|_| pairs.len() == run.ids().len())
            .map(rescored),
        selection: suite
            .options
            .selection
            .redacted(suite.project.redactor())
            .or(&run.info.selection),
        identity: run
            .info
            .identity
            .clone()
            .map(|identity| identity.with_checks_of(&suite.identity)),
        ..run.info.clone()
    };
    let format = suite
        .project
        .response_format
        .as_ref()
        .and_then(|schema| Schema::compile(schema).ok());
    let offered = OfferedTools::default();
    if suite.project.agent.target.is_some() {
        for result in (0..).map_while(|place| run.result(place)) {
            offered.add(&result?);
        }
    }
    let source = Arc::new(Rescoring {
        width: super::width::of_rescore(&suite, &selector),
        telemetry: telemetry.of_variant(suite.project.variant.as_deref()),
        suite,
        run,
        pairs,
        lacking,
        catalog,
        scorers,
        format,
        offered,
    });
    Ok((source, info))
}

type Pairs = (Vec<(usize, Option<usize>)>, Vec<usize>);

/// The [`Rescoring::pairs`] and [`Rescoring::lacking`] of `suite` and `run`.
fn pair(suite: &Suite, run: &StoredRun, notices: &Notices) -> Result<Pairs, RunError> {
    let mut saved: HashMap<_, _> = run.ids().zip(0..).collect();
    let id = |index: usize| suite.stored_id(index);
    let places = suite
        .chosen
        .iter()
        .map(|index| saved.get(&*id(*index)).copied())
        .enumerate();
    let is_skipped = |position| run.info.shard.is_none() && suite.case_at(position).skip.is_some();
    let (pairs, lacking): (Vec<_>, Vec<_>) =
        places.partition(|(position, place)| place.is_some() || is_skipped(*position));
    let mut lacking: Vec<_> = lacking.into_iter().map(|(position, _)| position).collect();
    let (path, agent) = (run.path().display(), suite.project.path.display());
    if pairs.iter().all(|(_, place)| place.is_none()) {
        let fix = "name the run's agent file";
        return Err(RunError::NoCases(format!(
            "{path} has none of the cases chosen from {agent}; {fix}"
        )));
    }
    let (own, earlier) = (&suite.options.selection, &run.info.selection);
    let both = own.clone().or(earlier);
    let chooses_alike = (&both.filters, &both.tags, both.limit)
        == (&earlier.filters, &earlier.tags, earlier.limit)
        && both.excluded_tags == earlier.excluded_tags;
    if let Some(shard) = run.info.shard.as_ref().filter(|_| chooses_alike) {
        // The other shards have the rest. Of another choice, nobody knows how much that is.
        lacking.truncate(
            lacking
                .len()
                .saturating_sub(shard.total_cases.saturating_sub(run.info.total)),
        );
    }

    (0..suite.cases.len()).for_each(|index| _ = saved.remove(&*id(index)));
    if let Some(example) = saved.keys().min() {
        let cases = counted(saved.len(), "case");
        notices.warn(format!(
            "left out: {cases} of the run that {agent} no longer has, such as `{example}`"
        ));
    }
    if !lacking.is_empty() {
        let fix = "run the tests again, or choose the run's cases with --filter, --tag, --exclude-tag or --limit";
        notices.warn(format!(
            "the run has no answer to {} of {agent}; {fix}",
            counted(lacking.len(), "case")
        ));
    }
    Ok((pairs, lacking))
}

impl Rescoring {
    async fn rescore(&self, (case, id): (&TestCase, &str), saved: &CaseResult) -> CaseResult {
        // No check can make up for an answer that never came.
        if saved
            .error_source
            .is_some_and(|source| source != ErrorSource::Check)
            || saved.is_void()
        {
            return saved.clone();
        }
        let (project, mut check) = (&self.suite.project, Checker::default());
        let scoring = Scoring {
            scorers: &self.scorers,
            layer: &Direct,
            python: None,
        };
        let plan = self
            .suite
            .planner(&self.catalog, Some(scoring))
            .plan(case, &mut check);
        let was_skipped = (saved.status == Status::Skipped)
            .then(|| "the run skipped it; run the case".to_owned());
        if let Some(error) = check.errors().pop().or(was_skipped) {
            return CaseResult::new(case, id).errored(Finding::NoEvidence, error);
        }
        let (format, rounds_down) = (self.format.as_ref(), self.run.version < 2);
        SavedCase {
            project,
            case,
            saved,
            mock_digests: &self.suite.mock_digests,
            format,
            rounds_down,
        }
        .grade(Grading::new(&project.agent, case, id, &plan))
        .await
    }
}

#[async_trait]
impl Source for Rescoring {
    async fn result(
        &self,
        position: usize,
        _: u32,
        stop: &CancellationToken,
    ) -> Result<Option<CaseResult>, RunError> {
        let Some((position, place)) = self.pairs.get(position) else {
            return Ok(None);
        };
        let (case, id) = self.suite.case_to_run(*position)?;
        let (case, id) = (&*case, &*id);
        let saved = place
            .filter(|_| case.skip.is_none())
            .and_then(|place| self.run.result(place))
            .transpose()?;
        let mut runs = Vec::from_iter(saved.is_none().then(|| CaseResult::new(case, id)));
        stop.run_until_cancelled(self.telemetry.keep_pace()).await;
        let root = SessionTrace::case(&self.telemetry, &self.suite.project.agent.name, id);
        let span = root.span();
        for earlier in saved.iter().flat_map(CaseResult::runs) {
            let Some(result) = stop
                .run_until_cancelled(span.around(self.rescore((case, id), earlier)))
                .await
            else {
                return Ok(None);
            };
            let agent = &self.suite.project.agent;
            runs.push(match self.offered.objection(agent, case, &result) {
                Some(cause) => result.errored(Finding::NoEvidence, cause),
                None => result,
            });
        }
        runs.iter_mut()
            .for_each(|result| result.redact(&self.suite.project));
        let result = fold(runs, case.min_pass_rate);
        trace::record(result.as_ref(), &span, &self.telemetry);
        Ok(result)
    }

    fn label(&self, position: usize) -> String {
        let paired = self.pairs.get(position).map(|(position, _)| *position);
        self.suite
            .label_at(paired.unwrap_or_else(|| self.lacking[position - self.pairs.len()]))
    }

    fn parallelism(&self) -> usize {
        self.width
    }
}
