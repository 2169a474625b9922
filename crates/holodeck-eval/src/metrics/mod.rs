//! Metrics: a score from 0 to 1 with its reason, and the verdict that follows from it.

mod exact;
mod grader;
mod judged;
mod overlap;
mod response_path;
mod scorers;

use std::time::Instant;

use holodeck_core::agent::{GevalParam, Metric, RagKind, StandardKind, StandardMetric};
use holodeck_core::{Checker, Project};
use serde_json::{Map, Value};

pub(crate) use self::judged::judge_of;
use self::response_path::ResponsePath;
pub(crate) use self::scorers::Scorers;
use crate::result::{Invocation, MetricResult, Status, quoted};
use holodeck_runtime::millis;

const DEFAULT_THRESHOLD: f64 = 0.5;
/// A score that equals its threshold meets it, whichever way each was rounded.
const ROUNDING: f64 = 1e-12;

/// One answered turn, as a metric sees it.
#[derive(Clone, Copy)]
pub(crate) struct Graded<'a> {
    pub(crate) input: &'a str,
    pub(crate) reply: &'a str,
    pub(crate) ground_truth: Option<&'a str>,
    pub(crate) calls: &'a [Invocation],
    pub(crate) file_texts: &'a [String],
    pub(crate) retrieval_context: &'a [String],
    pub(crate) turn_index: usize,
    pub(crate) case_name: Option<&'a str>,
    pub(crate) turn_config: Option<&'a Map<String, Value>>,
    pub(crate) take: &'a holodeck_runtime::Take,
}

impl<'a> Graded<'a> {
    fn truth(&self) -> Result<&'a str, String> {
        self.ground_truth.ok_or_else(|| "it needs a `ground_truth`, and the case has none".to_owned())
    }
}

#[derive(Debug)]
struct Score {
    value: f64,
    reason: String,
    /// A grader's own yes or no, which overrides the threshold.
    verdict: Option<bool>,
    details: Option<Value>,
    retry_count: u32,
}

impl Score {
    fn new(value: f64, reason: impl Into<String>) -> Self {
        Self { value, reason: reason.into(), verdict: None, details: None, retry_count: 0 }
    }
}

/// A score, or why there is none.
type Scored = Result<Score, String>;

fn standard(metric: &Metric) -> Option<&StandardMetric> {
    if let Metric::Standard(options) = metric { Some(options) } else { None }
}

/// Whether a judge rates it from 1 to 5.
fn is_rated(metric: &Metric) -> bool {
    use StandardKind::{Coherence, Fluency, Groundedness, Relevance};
    standard(metric).is_some_and(|options| matches!(options.metric, Groundedness | Relevance | Coherence | Fluency))
}

pub(crate) fn is_judged(metric: &Metric) -> bool {
    matches!(metric, Metric::Geval(_) | Metric::Rag(_)) || is_rated(metric)
}

/// Whether `metric` needs an embedder.
pub fn is_similarity(metric: &Metric) -> bool {
    standard(metric).is_some_and(|options| options.metric == StandardKind::Similarity)
}

/// Whether `metric` is given the `ground_truth`.
pub fn reads_ground_truth(metric: &Metric) -> bool {
    match metric {
        Metric::Standard(_) => !is_rated(metric),
        Metric::Geval(m) => m.evaluation_params.iter().flatten().any(|param| *param == GevalParam::ExpectedOutput),
        Metric::Rag(m) => matches!(m.metric_type, RagKind::ContextualPrecision | RagKind::ContextualRecall),
        Metric::Code(_) | Metric::Command(_) => true,
        _ => false,
    }
}

/// One compiled metric, with its own options whatever other cases set.
pub(crate) struct MetricCheck<'a> {
    metric: &'a Metric,
    path: Option<ResponsePath<'a>>,
    kind: &'static str,
    /// The lowest passing score, on the scale of scores.
    threshold: Option<f64>,
    pub(crate) stops_on_error: bool,
}

impl<'a> MetricCheck<'a> {
    pub(crate) fn compile(metric: &'a Metric, check: &mut Checker) -> Self {
        let or_default = |threshold: Option<f64>| threshold.or(Some(DEFAULT_THRESHOLD));
        let (kind, threshold, stops_on_error) = match metric {
            Metric::Standard(m) if is_rated(metric) => (
                "standard",
                m.threshold.map(|rating| if rating > 1.0 { (rating - 1.0) / 4.0 } else { rating }),
                m.fail_on_error,
            ),
            Metric::Standard(m) => ("standard", m.threshold, m.fail_on_error),
            Metric::Geval(m) => {
                ("geval", if m.strict_mode { Some(1.0) } else { or_default(m.threshold) }, m.fail_on_error)
            }
            Metric::Rag(m) => ("rag", Some(m.threshold), m.fail_on_error),
            Metric::Code(m) => ("code", or_default(m.threshold), m.fail_on_error),
            Metric::Command(m) => ("code", or_default(m.threshold), m.fail_on_error),
            _ => ("standard", Some(1.0), false),
        };
        let mut compiled = Self { metric, path: None, kind, threshold, stops_on_error };
        if let Some(text) = standard(metric).and_then(|options| options.response_path.as_deref()) {
            compiled.path = ResponsePath::parse(text);
            if compiled.path.is_none() {
                check.error("response_path", "must be keys and indexes, such as `rows[0].qty`");
            }
        }
        match compiled.bar() {
            None => check.warn("", "has no `threshold`, so it is scored and checks nothing"),
            Some(bar) if bar <= 0.0 => check.weak("threshold", "is met by every score"),
            Some(bar) if bar > 1.0 && !compiled.is_grader() => {
                let scale = if is_rated(metric) { "ratings run from 1 to 5" } else { "scores run from 0 to 1" };
                check.error("threshold", format!("can never be met; {scale}"));
            }
            Some(_) if is_rated(metric) && standard(metric).is_some_and(|options| options.threshold == Some(1.0)) => {
                check.warn("threshold", "is read as a score of 1, which takes a rating of 5; write 5 if that is meant");
            }
            Some(_) => {}
        }
        compiled
    }

    /// The threshold, or else 1 for a metric that scores only 0 or 1.
    fn bar(&self) -> Option<f64> {
        self.threshold.or(self.is_exact().then_some(1.0))
    }

    /// A grader can say no whatever its threshold.
    pub(crate) fn can_fail(&self) -> bool {
        self.is_grader() || self.bar().is_some_and(|bar| bar > 0.0)
    }

    /// Whether it compares a reply with the truth, rather than judging what was said.
    pub(crate) fn reads_one_reply(&self) -> bool {
        self.kind == "standard" && !is_rated(self.metric)
    }

    pub(crate) fn needs_ground_truth(&self) -> bool {
        self.reads_ground_truth() && !self.is_grader()
    }

    pub(crate) fn reads_ground_truth(&self) -> bool {
        reads_ground_truth(self.metric)
    }

    pub(crate) fn reads_retrieval_context(&self) -> bool {
        match self.metric {
            Metric::Standard(m) => m.metric == StandardKind::Groundedness,
            Metric::Geval(m) => {
                m.evaluation_params.iter().flatten().any(|param| *param == GevalParam::RetrievalContext)
            }
            Metric::Rag(m) => m.metric_type != RagKind::AnswerRelevancy,
            _ => self.is_grader(),
        }
    }

    /// A grader of the user's own is given all that is known of a turn.
    pub(crate) fn is_grader(&self) -> bool {
        matches!(self.metric, Metric::Code(_) | Metric::Command(_))
    }

    pub(crate) async fn judge(&self, graded: &Graded<'_>, scorers: &Scorers, project: &Project) -> MetricResult {
        let started = Instant::now();
        let leaf = self.path.as_ref().map(|path| path.extract(graded.reply)).transpose();
        let reply = leaf.as_ref().ok().and_then(Option::as_deref).unwrap_or(graded.reply);
        let scored = match &leaf {
            Err(cause) => Ok(Score::new(0.0, cause)),
            Ok(_) => scorers.score(self.metric, &Graded { reply, ..*graded }, project).await,
        };
        let by_threshold = |score: &Score| self.bar().filter(|bar| *bar > 0.0).map(|bar| score.value + ROUNDING >= bar);
        let status = match scored.as_ref().map(|score| score.verdict.or_else(|| by_threshold(score))) {
            Err(_) => Status::Errored,
            Ok(None) => Status::Unchecked,
            Ok(Some(true)) => Status::Passed,
            Ok(Some(false)) => Status::Failed,
        };
        let (score, error) = (scored.as_ref().ok(), scored.as_ref().err().cloned());
        let (expected, actual) = match (score, self.threshold) {
            (Some(Score { verdict: Some(verdict), .. }), _) => {
                ("a yes from the grader".to_owned(), verdict.to_string())
            }
            (Some(score), Some(threshold)) if !self.is_exact() => {
                (format!("a score of at least {threshold}"), format!("{}", (score.value * 1e4).floor() / 1e4))
            }
            _ => (quoted(graded.ground_truth.unwrap_or_default()), quoted(reply)),
        };
        MetricResult {
            metric_name: self.metric.name(),
            kind: self.kind.to_owned(),
            score: score.map(|score| score.value),
            threshold: self.threshold,
            passed: status == Status::Passed,
            scale: "0-1".to_owned(),
            error,
            retry_count: score.map_or(0, |score| score.retry_count),
            evaluation_time_ms: millis(started.elapsed()),
            model_used: is_judged(self.metric).then(|| judge_of(self.metric, project).name),
            reasoning: score.map(|score| score.reason.clone()),
            status,
            actual: (status == Status::Failed).then_some(actual),
            expected: (status == Status::Failed).then_some(expected),
            details: scored.ok().and_then(|score| score.details),
        }
    }

    fn is_exact(&self) -> bool {
        standard(self.metric)
            .is_some_and(|options| matches!(options.metric, StandardKind::Equality | StandardKind::Numeric))
    }
}
