//! The dispatcher, which starts the cases, owns cancellation and feeds the listeners.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;

use super::backlog::Backlog;
use super::journal::{Entry, Journal, Span};
use super::resume::damaged;
use super::trial::Stage;
use super::{RunError, RunOptions};
use crate::report::Audience;
use crate::report::RunEvent;
use crate::result::{CaseResult, Status};
use crate::summary::Summary;

pub(super) struct Dispatcher<'a> {
    stage: &'a Arc<Stage>,
    options: &'a RunOptions,
    audience: Audience,
    backlog: Backlog<'a>,
    summary: Summary,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(stage: &'a Arc<Stage>, options: &'a RunOptions, journal: Journal, audience: Audience) -> Self {
        Self { stage, options, audience, backlog: Backlog::new(&stage.suite, journal), summary: Summary::default() }
    }

    /// Takes in what the journal of a resumed run holds, and says how many results that is.
    pub(super) fn restore(&mut self) -> Result<usize, RunError> {
        let (suite, journal, mut count) = (&self.stage.suite, self.backlog.journal.clone(), 0);
        loop {
            let damaged = |error| damaged(&journal, error);
            let Some((line, entry)) = self.backlog.journal.read_on::<Entry>().map_err(damaged)? else { break };
            let Entry { position, repeat, result } = entry;
            let id = suite.chosen.get(position).map(|index| suite.project.redactor().text(&suite.ids[*index]));
            let is_due = (1..=suite.scope.repeats()).contains(&repeat) && !self.backlog.has(position, repeat);
            if !is_due || id.is_none_or(|id| id != result.id) {
                return Err(damaged(io::Error::other("its result is doubled, or not of this run")).into());
            }
            self.accept((position, repeat), Some(line), result);
            count += 1;
        }
        Ok(count)
    }

    pub(super) async fn run(mut self) -> Result<Summary, RunError> {
        let Stage { suite, meter, stop, .. } = &**self.stage;
        meter.keep_in(&self.backlog.journal, &suite.identity);
        let started = Instant::now();
        let repeats = suite.scope.repeats();
        let mut waiting =
            (0..suite.chosen.len()).flat_map(|position| (1..=repeats).map(move |repeat| (position, repeat)));
        let mut running = JoinSet::new();
        loop {
            let at_once = suite.project.agent.execution.parallel_test_cases as usize;
            while running.len() < at_once && !stop.is_cancelled() && meter.exhausted().is_none() {
                let Some((position, repeat)) = waiting.find(|(position, repeat)| !self.backlog.has(*position, *repeat))
                else {
                    break;
                };
                let stage = self.stage.clone();
                running.spawn(async move { (position, repeat, stage.run(position, repeat).await) });
            }
            let Some(joined) = running.join_next().await else { break };
            if let Some((position, repeat, result)) = self.audience.note(joined.map_err(io::Error::other))
                && let Some(result) = self.audience.note(result).flatten()
            {
                let line = self.backlog.journal.append(&Entry { position, repeat, result: &result });
                let line = self.audience.note(line);
                self.accept((position, repeat), line, result);
            }
            if self.audience.failure.is_some() {
                stop.cancel();
            }
        }
        self.summary.elapsed = started.elapsed();
        self.finish()
    }

    fn accept(&mut self, trial: (usize, u32), line: Option<Span>, result: CaseResult) {
        let Self { stage, options, audience, backlog, summary } = self;
        let added = backlog.add(trial, line, result, |case| {
            if options.fail_fast && matches!(case.status, Status::Failed | Status::Errored) {
                stage.stop.cancel();
            }
            summary.add(case);
            audience.tell(&RunEvent::Progress(summary));
        });
        audience.note(added);
        while let Some((position, result)) = audience.note(backlog.next_in_order()).flatten() {
            audience.tell(&RunEvent::Case { position, result: &result });
        }
    }

    fn finish(self) -> Result<Summary, RunError> {
        let Self { stage, options, mut audience, mut backlog, mut summary } = self;
        let total = stage.suite.chosen.len();
        summary.not_run = total - summary.total();
        (summary.is_empty_shard, summary.allows_unchecked) = (total == 0, options.allow_unchecked);
        summary.interrupted = options.interrupt.is_cancelled() && summary.not_run > 0;
        match stage.meter.exhausted() {
            Some(reason) if summary.not_run > 0 => summary.over_budget = Some(reason),
            Some(reason) => {
                options.notices.warn(format!("the budget stopped nothing, as every case had finished: {reason}"))
            }
            None => {}
        }
        let by_choice = !summary.interrupted && summary.over_budget.is_none() && audience.failure.is_none();
        for position in backlog.position()..total {
            match audience.note(backlog.take(position)).flatten() {
                Some(result) => audience.tell(&RunEvent::Case { position, result: &result }),
                None => audience.tell(&RunEvent::NotRun { label: &stage.suite.label_at(position), by_choice }),
            }
        }
        audience.tell(&RunEvent::Finished(&summary));
        if let Some(error) = audience.failure {
            return Err(error.into());
        }
        if by_choice {
            backlog.journal.discard();
        } else if backlog.journal.path().is_some() {
            options.notices.warn("the run is unfinished; add --resume to the same command to go on with it");
        }
        Ok(summary)
    }
}
