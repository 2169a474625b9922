//! Today's checks on the answers of an earlier run.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, stream};
use holodeck_core::{BackendSelector, Schema};
use holodeck_runtime::{Catalog, Recordings, Take};

use super::case::{Examiner, SavedAnswers};
use super::meter::Meter;
use super::metered::metered;
use super::{RunError, RunOptions, verdict};
use crate::metrics::Scorers;
use crate::repeats::fold;
use crate::report::{Audience, Listener, RunEvent, RunInfo};
use crate::result::{CaseResult, ErrorSource};
use crate::shard::Shard;
use crate::stored::StoredRun;
use crate::suite::Suite;
use crate::summary::Summary;
use crate::text::counted;

impl Suite {
    /// Judges the answers in `run` by the checks of the chosen cases. Only judges and graders
    /// are started, and nothing is saved.
    pub async fn rescore(
        &self,
        run: &StoredRun,
        selector: &BackendSelector,
        options: &RunOptions,
        listeners: Vec<Box<dyn Listener>>,
    ) -> Result<Summary, RunError> {
        let RunOptions { interrupt, notices, .. } = options;
        let pairs = self.pair_with(run, options)?;
        let changes = Vec::from_iter(run.agent_changes(&self.project, &self.identity)).join(" and ");
        if !changes.is_empty() {
            notices.warn(format!("{changes} changed since this run, so its answers are not those of today's agent"));
        }
        let declared = Catalog::declared(&self.project.agent, selector);
        let catalog = declared.clone().with_known(run.info.tools.as_deref());
        if declared.is_partial() {
            self.review_again(&catalog, notices)?;
        }
        let selector = &metered(selector, &Arc::new(Meter::new(options.budget)));
        let (metrics, recordings) = (self.metrics(), Recordings::default());
        let starting = Scorers::start(&metrics, &self.project, None, selector, notices, &recordings);
        let scorers = interrupt.run_until_cancelled(starting).await.ok_or(RunError::Interrupted)??;
        let stop = interrupt.child_token();
        let examiner =
            Examiner { suite: self, catalog: &catalog, scorers: &scorers, take: &Take::default(), stop: &stop };

        let format = self.project.response_format.as_ref().and_then(|schema| Schema::compile(schema).ok());
        let format = format.as_ref();
        // What the run never finished is still unchecked. Under `--strict`, so is a case that it never had.
        let unanswered = run.summary.not_run.max(if self.strict { self.chosen.len() - pairs.len() } else { 0 });
        let mut audience = Audience::new(listeners);
        let is_whole = pairs.len() == run.ids().len();
        let info = RunInfo {
            total: pairs.len() + unanswered,
            shard: run.info.shard.clone().filter(|_| is_whole).map(|shard| self.rescored(shard)),
            identity: run.info.identity.clone().map(|identity| identity.with_checks_of(&self.identity)),
            selection: self.scope.redacted(self.project.redactor()).or(&run.info.selection),
            ..run.info.clone()
        };
        audience.tell(&RunEvent::Started(&info));
        let (started, mut summary) = (Instant::now(), Summary::default());
        let judging = stream::iter(&pairs).map(|(position, saved)| async move {
            let saved = run.result(*saved).transpose()?.filter(|_| !examiner.stop.is_cancelled());
            Ok::<_, RunError>(match saved {
                Some(saved) => examiner.examine_again(self.chosen[*position], &saved, format).await,
                None => None,
            })
        });
        let mut judged = pin!(judging.buffered(self.project.agent.execution.parallel_test_cases as usize).enumerate());
        while let Some((position, result)) = judged.next().await {
            match result? {
                Some(result) => {
                    summary.add(&result);
                    audience.tell(&RunEvent::Progress(&summary));
                    audience.tell(&RunEvent::Case { position, result: &result });
                }
                None => audience.tell(&RunEvent::NotRun { label: &self.label_at(pairs[position].0), by_choice: false }),
            }
            if audience.failure.is_some() {
                stop.cancel();
            }
        }
        scorers.shutdown().await;
        summary.elapsed = started.elapsed();
        summary.interrupted = interrupt.is_cancelled() && summary.total() < pairs.len();
        summary.allows_unchecked = options.allow_unchecked;
        summary.not_run = info.total - summary.total();
        for number in 1..=unanswered {
            audience.tell(&RunEvent::NotRun { label: &format!("unanswered case {number}"), by_choice: false });
        }
        audience.tell(&RunEvent::Finished(&summary));
        audience.failure.map_or(Ok(summary), |error| Err(error.into()))
    }

    /// It merges only with shards that were rescored by the same checks.
    fn rescored(&self, shard: Shard) -> Shard {
        let checks = self.identity.shard_digest();
        Shard { suite: format!("{}+{checks}", shard.suite.split('+').next().unwrap_or_default()), ..shard }
    }

    /// The position of each chosen case that `run` has, and its place there.
    fn pair_with(&self, run: &StoredRun, options: &RunOptions) -> Result<Vec<(usize, usize)>, RunError> {
        let mut saved: HashMap<_, _> = run.ids().zip(0..).collect();
        let id = |index: &usize| self.project.redactor().text(&self.ids[*index]);
        let pairs =
            self.chosen.iter().map(id).enumerate().filter_map(|(position, id)| Some((position, *saved.get(&*id)?)));
        let pairs: Vec<_> = pairs.collect();
        let (run, agent) = (run.path().display(), self.project.path.display());
        if pairs.is_empty() {
            return Err(RunError::NoCases(format!(
                "{run} has none of the cases chosen from {agent}; name the run's agent file"
            )));
        }
        (0..self.ids.len()).for_each(|index| _ = saved.remove(&*id(&index)));
        if let Some(example) = saved.keys().min() {
            let cases = counted(saved.len(), "case");
            options
                .notices
                .warn(format!("left out: {cases} of the run that {agent} no longer has, such as `{example}`"));
        }
        if pairs.len() < self.chosen.len() {
            let cases = counted(self.chosen.len() - pairs.len(), "case");
            options.notices.warn(format!("left out: {cases} of {agent} that the run has no answer to"));
        }
        Ok(pairs)
    }
}

impl Examiner<'_> {
    async fn examine_again(self, index: usize, saved: &CaseResult, format: Option<&Schema>) -> Option<CaseResult> {
        let (project, case) = (&self.suite.project, &self.suite.cases[index]);
        let mut runs = Vec::new();
        for earlier in saved.runs() {
            // No check can make up for an answer that never came.
            let mut result = match earlier.error_source {
                Some(ErrorSource::Agent) => earlier.clone(),
                _ => self.examine(index, SavedAnswers::new(project, case, earlier, format)).await?,
            };
            verdict::redact(&mut result, project.redactor());
            // The new result may be rescored in its turn.
            result.gaps.clone_from(&earlier.gaps);
            runs.push(result);
        }
        fold(runs, case.min_pass_rate.unwrap_or(1.0))
    }
}
