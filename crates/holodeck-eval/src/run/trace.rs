//! A case's verdict and scores, on its span.

use holodeck_telemetry::{KeyValue, Span, Telemetry, names};

use crate::result::{CaseResult, CheckResult, MetricResult, Status};

/// `result` has been redacted, and is `None` if the run was stopped first.
pub(super) fn record(result: Option<&CaseResult>, span: &Span, telemetry: &Telemetry) {
    let Some(result) = result.filter(|_| telemetry.is_enabled()) else {
        return span.set([KeyValue::new(names::CASE_STATUS, "stopped")]);
    };
    span.set([KeyValue::new(names::CASE_STATUS, label(result.status))]);
    match result.status {
        Status::Failed => span.fail("failed", "a check said no"),
        Status::Errored => span.fail(
            "errored",
            "there was no answer, or a check could not be made",
        ),
        Status::Passed | Status::Unchecked | Status::Skipped => {}
    }
    let scores = |turn: Option<usize>, checks: &[CheckResult], metrics: &[MetricResult]| {
        let of_checks = checks.iter().map(|check| {
            let score = matches!(check.status, Status::Passed | Status::Failed)
                .then(|| f64::from(check.status == Status::Passed));
            (
                &check.name,
                check.status,
                score,
                check.reason.as_ref().unwrap_or(&check.expected).into(),
            )
        });
        let of_metrics = metrics.iter().map(|metric| {
            (
                &metric.metric_name,
                metric.status,
                metric.score,
                metric.reasoning.as_ref().or(metric.error.as_ref()),
            )
        });
        for (name, status, score, explanation) in of_checks.chain(of_metrics) {
            let attributes = [
                Some(KeyValue::new(names::EVALUATION_NAME, name.clone())),
                Some(KeyValue::new(names::EVALUATION_LABEL, label(status))),
                score.map(|score| KeyValue::new(names::EVALUATION_SCORE, score)),
                turn.and_then(|index| i64::try_from(index).ok())
                    .map(|index| KeyValue::new(names::TURN_INDEX, index)),
                // It quotes the reply.
                explanation
                    .filter(|_| telemetry.captures_evaluations())
                    .map(|text: &String| {
                        KeyValue::new(names::EVALUATION_EXPLANATION, text.clone())
                    }),
            ];
            span.event(names::EVALUATION_RESULT, attributes.into_iter().flatten());
        }
    };
    for turn in result.turns() {
        scores(Some(turn.turn_index), &turn.checks, &turn.metric_results);
    }
    scores(None, &result.checks, result.own_metrics());
}

fn label(status: Status) -> &'static str {
    match status {
        Status::Passed => "pass",
        Status::Failed => "fail",
        Status::Errored => "error",
        Status::Unchecked => "unchecked",
        Status::Skipped => "skipped",
    }
}
