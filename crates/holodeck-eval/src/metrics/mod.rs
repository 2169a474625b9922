//! Metrics: a score from 0 to 1 with its reason, and the verdict that follows from it.

mod check;
mod error;
mod exact;
mod graded;
mod grader;
mod judged;
mod overlap;
mod punctuation;
mod response_path;
mod retrieval;
mod scorers;

use holodeck_core::agent::{
    GevalParam, Metric, ModelConfig, RagKind, StandardKind, StandardMetric,
};
use holodeck_core::{BackendSelector, Checker, Project, Score};

pub(crate) use self::check::{MetricCheck, Reference, Scoring, meets};
use self::error::ScoreError;
use self::graded::Graded;
pub(crate) use self::judged::{judge_of, with_judge_defaults};
pub(crate) use self::retrieval::is_context;
pub(crate) use self::scorers::Scorers;

/// A score, or why there is none.
type Scored = Result<Score, ScoreError>;

fn standard(metric: &Metric) -> Option<&StandardMetric> {
    if let Metric::Standard(options) = metric {
        Some(options)
    } else {
        None
    }
}

/// Whether a judge rates it from 1 to 5.
pub(crate) fn is_rated(metric: &Metric) -> bool {
    use StandardKind::{Coherence, Fluency, Groundedness, Relevance};
    standard(metric).is_some_and(|options| {
        matches!(
            options.metric,
            Groundedness | Relevance | Coherence | Fluency
        )
    })
}

pub(crate) fn is_judged(metric: &Metric) -> bool {
    matches!(metric, Metric::Geval(_) | Metric::Rag(_)) || is_rated(metric)
}

/// Whether `metric` needs an embedder.
pub fn is_similarity(metric: &Metric) -> bool {
    standard(metric).is_some_and(|options| options.metric == StandardKind::Similarity)
}

/// Checks the judge that `metric` names, or warns that nothing names one.
pub(crate) fn review_judge(
    metric: &Metric,
    project: &Project,
    selector: &BackendSelector,
    check: &mut Checker,
) {
    let shared = project.agent.evaluations.as_ref();
    match metric.judge() {
        _ if !metric.is_enabled() || !is_judged(metric) => {}
        Some(judge) => check.at("model", |check| selector.validate(judge, check)),
        None if shared.is_some_and(|block| block.model.is_some()) => {}
        None => {
            let ModelConfig { provider, name, .. } = judge_of(metric, project);
            let message = format!("names no judge, so it is {provider}/{name}");
            check.warn("", message + "; set `evaluations.model`");
        }
    }
}

/// A grader of the user's own is given all that is known of a turn.
fn is_grader(metric: &Metric) -> bool {
    matches!(metric, Metric::Code(_) | Metric::Command(_))
}

pub(crate) fn needs_ground_truth(metric: &Metric) -> bool {
    reads_ground_truth(metric) && !is_grader(metric)
}

/// Whether `metric` is given the `ground_truth`.
fn reads_ground_truth(metric: &Metric) -> bool {
    match metric {
        Metric::Standard(_) => !is_rated(metric),
        Metric::Geval(m) => m
            .evaluation_params
            .iter()
            .flatten()
            .any(|param| *param == GevalParam::ExpectedOutput),
        Metric::Rag(m) => matches!(
            m.metric_type,
            RagKind::ContextualPrecision | RagKind::ContextualRecall
        ),
        Metric::Code(_) | Metric::Command(_) => true,
        _ => false,
    }
}
