//! One case, turn by turn.

mod checks;
mod files;
mod retrieval;
mod saved;
mod simulated;
mod speaker;

use futures::future::join_all;
use holodeck_core::agent::TestCase;
use holodeck_core::{CancellationToken, Checker, ToolRecord};
use holodeck_runtime::{Catalog, Take, TurnReport, millis};

pub(super) use self::saved::SavedAnswers;
pub(super) use self::simulated::start_user_model;
pub(super) use self::speaker::{Live, Speaker};
use super::verdict::{self, Conversation, Tally};
use crate::metrics::{Graded, MetricCheck, Scorers};
use crate::plan::{CasePlan, TurnPlan};
use crate::result::{CaseResult, Invocation, MetricResult, Status, TurnResult};
use crate::suite::Suite;

/// After this many turns in a row with no answer, the rest are skipped.
const MAX_FAILURES_IN_A_ROW: u32 = 2;

/// What a case is judged with.
#[derive(Clone, Copy)]
pub(super) struct Examiner<'a> {
    pub(super) suite: &'a Suite,
    pub(super) catalog: &'a Catalog,
    pub(super) scorers: &'a Scorers,
    pub(super) take: &'a Take,
    pub(super) stop: &'a CancellationToken,
}

impl Examiner<'_> {
    async fn score(self, metrics: Vec<(&MetricCheck<'_>, Graded<'_>)>) -> Option<Vec<MetricResult>> {
        let Self { suite, scorers, stop, .. } = self;
        let scoring: Vec<_> =
            metrics.iter().map(|(metric, graded)| metric.judge(graded, scorers, &suite.project)).collect();
        stop.run_until_cancelled(join_all(scoring)).await
    }

    /// Has `speaker` answer the case at `index`. There is no result if the run is stopped first.
    pub(super) async fn examine(self, index: usize, mut speaker: impl Speaker) -> Option<CaseResult> {
        let (case, id) = (&self.suite.cases[index], &self.suite.ids[index]);
        let mut check = Checker::default();
        let plan = self.suite.planner(self.catalog).plan(case, &mut check);
        let opened = match check.errors().pop() {
            Some(error) => Err(error),
            None => self.stop.run_until_cancelled(speaker.open(&plan)).await?,
        };
        if let Err(error) = opened {
            return Some(verdict::unstarted(case, id, error));
        }
        let mut run = CaseRun {
            case,
            examiner: self,
            speaker,
            conversation: Conversation::default(),
            reports: Vec::new(),
            retrieved: Vec::new(),
            file_texts: Vec::new(),
        };
        let finished = match (plan.simulated_user, &*plan.turns) {
            (Some(user), [checks]) => run.simulate(user, checks).await,
            _ => run.follow(&plan).await,
        };
        let CaseRun { speaker, mut conversation, reports, .. } = run;
        let idle_mocks = reports.into_iter().flat_map(|report| report.idle_mocks).chain(speaker.close().await);
        conversation.warnings.extend(idle_mocks.map(|tool| format!("a mock of `{tool}` answered no call")));
        let mocks_hash = holodeck_runtime::identity::mocks_digest(&self.suite.project, case);
        finished.map(|()| CaseResult { mocks_hash, ..verdict::assemble(case, id, conversation) })
    }
}

struct CaseRun<'a, S> {
    case: &'a TestCase,
    examiner: Examiner<'a>,
    speaker: S,
    conversation: Conversation,
    reports: Vec<TurnReport>,
    /// What search tools have returned so far.
    retrieved: Vec<String>,
    /// The text of the files that were attached to the latest turn that had any.
    file_texts: Vec<String>,
}

/// Each method gives `None` if the run is stopped.
impl<S: Speaker> CaseRun<'_, S> {
    async fn follow(&mut self, plan: &CasePlan<'_>) -> Option<()> {
        let mut failures_in_a_row = 0;
        let mut skip_reason = None;
        for turn in &plan.turns {
            if let Some(reason) = skip_reason {
                let errors = vec![format!("skipped: {reason}")];
                let result = checks::unanswered(self.conversation.turns.len(), turn);
                self.conversation.turns.push(TurnResult { skipped: true, errors, ..result });
                continue;
            }
            failures_in_a_row = if self.turn(turn).await?.unanswered { failures_in_a_row + 1 } else { 0 };
            let mut metrics = turn.metrics.iter().zip(&self.conversation.turns.last()?.metric_results);
            if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
                skip_reason = Some("two turns in a row got no answer");
            } else if metrics.any(|(metric, result)| metric.stops_on_error && result.status == Status::Errored) {
                skip_reason = Some("a metric with `fail_on_error` could not be scored");
            }
        }
        let whole = checks::Whole::of(&self.reports);
        whole.note_spending(&mut self.conversation);
        if let Some(guards) = &plan.overall {
            let checks = whole.judge(guards, whole.replies.len() == plan.turns.len(), false);
            self.conversation.add_checks(checks, Vec::new());
        }
        Some(())
    }

    /// Runs and judges a turn, and adds it to the conversation.
    async fn turn(&mut self, turn: &TurnPlan<'_>) -> Option<Tally> {
        let mut result = checks::unanswered(self.conversation.turns.len(), turn);
        let mut tally = self.exchange(turn, &mut result).await?;
        tally.count(&result.checks, &result.metric_results, &mut result.errors);
        result.status = tally.status();
        // A turn that only leads up to a later one has nothing wrong with it.
        result.passed = matches!(result.status, Status::Passed | Status::Unchecked);
        self.conversation.tally.merge(tally);
        self.conversation.turns.push(result);
        Some(tally)
    }

    async fn exchange(&mut self, turn: &TurnPlan<'_>, result: &mut TurnResult) -> Option<Tally> {
        let Examiner { suite, stop, .. } = self.examiner;
        let mut tally = Tally::default();
        let (report, file_texts) = match self.speaker.answer(turn, &mut self.conversation.files, stop).await {
            Ok(answered) => answered,
            Err(_) if stop.is_cancelled() => return None,
            Err(error) => {
                tally.unanswered = true;
                result.errors.push(error);
                return Some(tally);
            }
        };
        result.tool_calls = report.calls.iter().map(|record| record.call.name.clone()).collect();
        result.tool_invocations = report.calls.iter().map(Invocation::from).collect();
        result.execution_time_ms = millis(report.duration);
        let retrievals = report.calls.iter().filter(|record| retrieval::is_context(record, &suite.project.agent));
        self.retrieved.extend(retrievals.map(|record| record.output.text.clone()));
        match &report.outcome {
            Err(_) if stop.is_cancelled() => return None,
            Err(error) => {
                tally.unanswered = true;
                result.response = report.refused_reply.clone();
                result.errors.push(error.to_string());
                result.checks = checks::guards(&turn.guards, None, &report.calls);
            }
            Ok(outcome) => {
                for fault in report.faults() {
                    tally.tool_fault = true;
                    let ToolRecord { call, output, .. } = fault;
                    result.errors.push(format!("the tool `{}` could not answer: {}", call.name, output.text));
                }
                if outcome.truncated {
                    let warning = "a reply was cut at `model.max_tokens`, and graded as it stands";
                    self.conversation.warnings.push(warning.to_owned());
                }
                checks::answer(turn, outcome, &report, result);
                let graded = Graded {
                    file_texts: &file_texts,
                    turn_index: result.turn_index,
                    ..self.graded(turn, &outcome.text, &result.tool_invocations)
                };
                let metrics = turn.metrics.iter().map(|metric| (metric, graded)).collect();
                let scores = self.examiner.score(metrics).await?;
                checks::note_scores(scores, result);
            }
        }
        if !turn.files.is_empty() {
            self.file_texts = file_texts;
        }
        self.reports.push(report);
        Some(tally)
    }

    fn graded<'a>(&'a self, turn: &TurnPlan<'a>, reply: &'a str, calls: &'a [Invocation]) -> Graded<'a> {
        Graded {
            input: turn.input,
            reply,
            ground_truth: turn.ground_truth,
            calls,
            file_texts: &self.file_texts,
            retrieval_context: turn.retrieval_context.unwrap_or(&self.retrieved),
            turn_index: 0,
            case_name: self.case.name.as_deref(),
            turn_config: turn.config,
            take: self.examiner.take,
        }
    }
}
