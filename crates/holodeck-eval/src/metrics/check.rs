//! A metric as a check: its score, held against its threshold.

use std::time::Instant;

use holodeck_core::agent::{GevalParam, HistoryMessage, Metric, RagKind, StandardKind};
use holodeck_core::{
    Check, Checker, Counterexamples, Decision, Observed, Score, Transcript, Verdict, async_trait,
    judge_text, quoted,
};
use holodeck_runtime::{Layer, millis};
use serde_json::{Map, Value};

use super::graded::Material;
use super::judged::listed_params;
use super::response_path::ResponsePath;
use super::{
    Graded, ScoreError, Scorers, is_judged, is_rated, is_similarity, judge_of, reads_ground_truth,
    standard,
};
use crate::result::{MetricResult, Status};

const DEFAULT_THRESHOLD: f64 = 0.5;
/// A score that equals its threshold meets it, whichever way each was rounded.
const ROUNDING: f64 = 1e-12;

pub(crate) fn meets(score: f64, threshold: f64) -> bool {
    score + ROUNDING >= threshold
}

/// What a case or a turn gives its metrics, beside the transcript.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reference<'a> {
    pub(crate) case_name: Option<&'a str>,
    pub(crate) history: &'a [HistoryMessage],
    pub(crate) ground_truth: Option<&'a str>,
    pub(crate) retrieval_context: Option<&'a [String]>,
    pub(crate) turn_config: Option<&'a Map<String, Value>>,
}

/// The judges and graders of a run, and the layer that this case reaches them through.
#[derive(Clone, Copy)]
pub(crate) struct Scoring<'a> {
    pub(crate) scorers: &'a Scorers,
    pub(crate) layer: &'a dyn Layer,
    /// The process of the case's own Python tools, if it has any. Its graders run there too.
    pub(crate) python: Option<&'a holodeck_runtime::Python>,
}

/// One compiled metric, with its own options whatever other cases set.
pub(crate) struct MetricCheck<'a> {
    metric: &'a Metric,
    reference: Reference<'a>,
    scoring: Option<Scoring<'a>>,
    path: Option<ResponsePath<'a>>,
    kind: &'static str,
    /// The lowest passing score, on the scale of scores.
    threshold: Option<f64>,
    pub(crate) stops_on_error: bool,
}

impl<'a> MetricCheck<'a> {
    pub(crate) fn compile(
        metric: &'a Metric,
        reference: Reference<'a>,
        scoring: Option<Scoring<'a>>,
        check: &mut Checker,
    ) -> Self {
        let or_default = |threshold: Option<f64>| threshold.or(Some(DEFAULT_THRESHOLD));
        let (kind, threshold, stops_on_error) = match metric {
            Metric::Standard(m) if is_rated(metric) => (
                "standard",
                m.threshold.map(|rating| {
                    if rating > 1.0 {
                        (rating - 1.0) / 4.0
                    } else {
                        rating
                    }
                }),
                m.fail_on_error,
            ),
            Metric::Standard(m) => ("standard", m.threshold, m.fail_on_error),
            Metric::Geval(m) => (
                "geval",
                if m.strict_mode {
                    Some(1.0)
                } else {
                    or_default(m.threshold)
                },
                m.fail_on_error,
            ),
            // One claim that is made up is one too many.
            Metric::Rag(m) if m.metric_type == RagKind::Faithfulness => {
                ("rag", m.threshold.or(Some(1.0)), m.fail_on_error)
            }
            Metric::Rag(m) => ("rag", or_default(m.threshold), m.fail_on_error),
            Metric::Code(m) => ("code", or_default(m.threshold), m.fail_on_error),
            Metric::Command(m) => ("code", or_default(m.threshold), m.fail_on_error),
            _ => ("standard", Some(1.0), false),
        };
        let mut compiled = Self {
            metric,
            reference,
            scoring,
            path: None,
            kind,
            threshold,
            stops_on_error,
        };
        if let Some(text) = standard(metric).and_then(|options| options.response_path.as_deref()) {
            compiled.path = ResponsePath::parse(text);
            if compiled.path.is_none() {
                check.error(
                    "response_path",
                    "must be keys and indexes, such as `rows[0].qty`",
                );
            }
        }
        match compiled.bar() {
            None => check.warn("", "has no `threshold`, so it is scored and checks nothing"),
            Some(bar) if bar <= 0.0 => check.weak("threshold", "is met by every score"),
            Some(bar) if bar > 1.0 && !compiled.is_grader() => {
                let scale = if is_rated(metric) {
                    "ratings run from 1 to 5"
                } else {
                    "scores run from 0 to 1"
                };
                check.error("threshold", format!("can never be met; {scale}"));
            }
            Some(_)
                if is_rated(metric)
                    && standard(metric).is_some_and(|options| options.threshold == Some(1.0)) =>
            {
                check.warn(
                    "threshold",
                    "is read as a score of 1, which takes a rating of 5; write 5 if that is meant",
                );
            }
            Some(_) => {}
        }
        compiled
    }

    /// The threshold, or else 1 for a metric that scores only 0 or 1.
    pub(crate) fn bar(&self) -> Option<f64> {
        self.threshold.or(self.is_exact().then_some(1.0))
    }

    /// Whether it compares a reply with the truth, rather than judging what was said.
    fn reads_one_reply(&self) -> bool {
        self.kind == "standard" && !is_rated(self.metric)
    }

    pub(crate) fn needs_ground_truth(&self) -> bool {
        super::needs_ground_truth(self.metric)
    }

    pub(crate) fn reads_ground_truth(&self) -> bool {
        reads_ground_truth(self.metric)
    }

    pub(crate) fn reads_retrieval_context(&self) -> bool {
        match self.metric {
            Metric::Standard(m) => m.metric == StandardKind::Groundedness,
            Metric::Geval(_) => self.sees(GevalParam::RetrievalContext),
            Metric::Rag(m) => m.metric_type != RagKind::AnswerRelevancy,
            _ => self.is_grader(),
        }
    }

    /// Whether it is a grader, or a `geval` judge that is shown `param`.
    fn sees(&self, param: GevalParam) -> bool {
        match self.metric {
            Metric::Geval(m) => m.evaluation_params.iter().flatten().any(|it| *it == param),
            _ => self.is_grader(),
        }
    }

    /// Whether it reads more of a run than what was said.
    pub(crate) fn reads_actions(&self) -> bool {
        use GevalParam::{State, ToolsCalled, Turns};
        [ToolsCalled, Turns, State]
            .into_iter()
            .any(|it| self.sees(it))
    }

    pub(crate) fn is_grader(&self) -> bool {
        super::is_grader(self.metric)
    }

    /// Its verdict on the last turn of `transcript`, in the saved format.
    pub(crate) async fn result(&self, transcript: &Transcript) -> MetricResult {
        let started = Instant::now();
        let Verdict {
            decision,
            actual,
            reason,
            score,
            ..
        } = self.check(transcript).await;
        let is_own_verdict = score.as_ref().is_some_and(|score| score.passed.is_some());
        let is_grader_verdict = is_own_verdict && self.is_grader();
        let status = match decision {
            Decision::Pass if is_grader_verdict || self.has_a_bar() => Status::Passed,
            Decision::Pass => Status::Unchecked,
            Decision::Fail => Status::Failed,
            Decision::Error => Status::Errored,
        };
        let expected = || {
            if is_grader_verdict {
                "a yes from the grader".to_owned()
            } else if is_own_verdict {
                "no claim that the context contradicts".to_owned()
            } else {
                self.expected()
            }
        };
        let judge = self
            .scoring
            .filter(|_| is_judged(self.metric))
            .map(|it| judge_of(self.metric, &it.scorers.project).name);
        MetricResult {
            metric_name: self.name(),
            kind: self.kind.to_owned(),
            score: score.as_ref().map(|score| score.value),
            threshold: self.threshold,
            passed: status == Status::Passed,
            scale: "0-1".to_owned(),
            error: reason,
            retry_count: score.as_ref().map_or(0, |score| score.retry_count),
            evaluation_time_ms: millis(started.elapsed()),
            model_used: judge,
            reasoning: score.as_ref().map(|score| score.reason.clone()),
            status,
            actual,
            expected: (status == Status::Failed).then(expected),
            details: score.and_then(|score| score.details),
        }
    }

    fn has_a_bar(&self) -> bool {
        self.bar().is_some_and(|bar| bar > 0.0)
    }

    async fn decide(&self, graded: Graded<'_>, scorers: &Scorers) -> Result<Verdict, ScoreError> {
        let leaf = self
            .path
            .as_ref()
            .map(|path| path.extract(graded.reply))
            .transpose();
        let reply = leaf
            .as_ref()
            .ok()
            .and_then(Option::as_deref)
            .unwrap_or(graded.reply);
        let score = match &leaf {
            Err(cause) => Score::new(0.0, cause.to_string()),
            Ok(_) => {
                scorers
                    .score(
                        self.metric,
                        &Graded { reply, ..graded },
                        self.scoring.and_then(|it| it.python),
                    )
                    .await?
            }
        };
        let meets_the_bar =
            !self.has_a_bar() || self.bar().is_some_and(|bar| meets(score.value, bar));
        let mut verdict = match score.passed {
            Some(true) => Verdict::pass(),
            Some(false) if self.is_grader() => Verdict::fail("false"),
            Some(false) if self.has_a_bar() => Verdict::fail("a contradicted claim"),
            _ if meets_the_bar => Verdict::pass(),
            _ if self.is_exact() => Verdict::fail(quoted(reply)),
            _ => Verdict::fail(((score.value * 1e4).floor() / 1e4).to_string()),
        };
        verdict.score = Some(score);
        Ok(verdict)
    }

    fn is_exact(&self) -> bool {
        standard(self.metric).is_some_and(|options| {
            matches!(
                options.metric,
                StandardKind::Equality | StandardKind::Numeric
            )
        })
    }
}

#[async_trait]
impl Check for MetricCheck<'_> {
    fn name(&self) -> String {
        self.metric.name()
    }

    fn expected(&self) -> String {
        match self.threshold.filter(|_| !self.is_exact()) {
            Some(threshold) => format!("a score of at least {threshold}"),
            None => quoted(self.reference.ground_truth.unwrap_or_default()),
        }
    }

    /// Grades the last turn, or all of them if a model played the user.
    async fn check(&self, transcript: &Transcript) -> Verdict {
        let Some(Scoring { scorers, layer, .. }) = self.scoring else {
            return Verdict::error(ScoreError::NotStarted);
        };
        let material = Material::of(transcript, self.reads_one_reply(), &scorers.project.agent);
        // A recorded judge saw the text before its secrets were masked.
        let sees_through_masks =
            scorers.is_offline && (is_judged(self.metric) || is_similarity(self.metric));
        let sees_calls = self.sees(GevalParam::ToolsCalled) || self.sees(GevalParam::Turns);
        let reads_calls = sees_calls
            || self.reads_retrieval_context() && self.reference.retrieval_context.is_none();
        let mut reply = material.reply.map(String::as_str);
        if sees_through_masks && !transcript.turns.iter().any(|turn| turn.truncated) {
            reply = reply.seen().copied().into();
        }

        let verdict = self
            .decide(material.graded(self.reference, layer), scorers)
            .await
            .unwrap_or_else(Verdict::error);
        let sees_earlier_turns = is_judged(self.metric) && listed_params(self.metric).is_none();
        let is_masked = reads_calls && material.is_masked(sees_calls)
            || self.sees(GevalParam::Turns) && material.is_masked_earlier(true)
            || sees_earlier_turns && material.is_masked_earlier(false)
            || is_judged(self.metric) && matches!(material.attachments, Observed::Partial(_));
        match verdict {
            // With nothing to decide, the score is only for information.
            verdict
                if verdict.decision == Decision::Error
                    || !self.has_a_bar() && !self.is_grader() =>
            {
                verdict
            }
            _ if reads_calls && !transcript.tool_calls().is_complete() => {
                Verdict::error(ScoreError::CallsUnseen)
            }
            _ if self.sees(GevalParam::State)
                && matches!(transcript.world.state, Observed::Partial(_)) =>
            {
                Verdict::error(ScoreError::StateUnseen)
            }
            _ if is_masked && !sees_through_masks => Verdict::error(ScoreError::Masked),
            verdict => judge_text(transcript, reply, verdict),
        }
    }

    /// No metric is run for this. A grader can say no whatever its threshold.
    fn counterexamples(&self) -> Option<Counterexamples<'_>> {
        if self.has_a_bar() || self.is_grader() {
            None
        } else {
            Some(Box::new(std::iter::empty()))
        }
    }
}
