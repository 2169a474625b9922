//! The `equality` and `numeric` metrics.

use std::borrow::Cow;

use caseless::default_case_fold_str;
use holodeck_core::Checker;
use holodeck_core::agent::{Metric, StandardKind, StandardMetric};
use holodeck_runtime::Amount;

use super::response_path::ResponsePath;
use crate::result::{MetricResult, Status, quoted};

const DEFAULT_ABSOLUTE_TOLERANCE: f64 = 1e-6;

/// Whether this version can score `metric`.
pub(crate) fn is_built(metric: &Metric) -> bool {
    matches!(metric, Metric::Standard(StandardMetric { metric: StandardKind::Equality | StandardKind::Numeric, .. }))
}

/// One compiled metric, with its own options whatever other cases set.
pub(crate) struct MetricCheck<'a> {
    metric: &'a Metric,
    path: Option<ResponsePath<'a>>,
}

/// A score and the reason for it, or why there is none.
type Scored = Result<(f64, String), String>;

impl<'a> MetricCheck<'a> {
    pub(crate) fn compile(metric: &'a Metric, check: &mut Checker) -> Self {
        let mut compiled = Self { metric, path: None };
        if let Some(text) = compiled.options().and_then(|options| options.response_path.as_deref()) {
            compiled.path = ResponsePath::parse(text);
            if compiled.path.is_none() {
                check.error("response_path", "must be keys and indexes, such as `rows[0].qty`");
            }
        }
        if is_built(metric) && !compiled.can_fail() {
            check.warn("threshold", "is met by every score, so this metric checks nothing");
        } else if is_built(metric) && compiled.threshold().is_some_and(|threshold| threshold > 1.0) {
            check.error("threshold", "can never be met; scores run from 0 to 1");
        }
        compiled
    }

    fn options(&self) -> Option<&'a StandardMetric> {
        if let Metric::Standard(options) = self.metric { Some(options) } else { None }
    }

    fn threshold(&self) -> Option<f64> {
        self.options()?.threshold
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.threshold().is_none_or(|threshold| threshold > 0.0)
    }

    pub(crate) fn needs_ground_truth(&self) -> bool {
        is_built(self.metric)
    }

    pub(crate) fn stops_on_error(&self) -> bool {
        self.options().is_some_and(|options| options.fail_on_error)
    }

    pub(crate) fn judge(&self, reply: &str, ground_truth: Option<&str>) -> MetricResult {
        let graded = self.path.as_ref().map_or(Ok(Cow::from(reply)), |path| path.extract(reply).map(Cow::from));
        let scored = match (self.options().filter(|_| is_built(self.metric)), ground_truth, &graded) {
            (None, ..) => Err("this version cannot score it".to_owned()),
            (_, None, _) => Err("it needs a `ground_truth`, and the case has none".to_owned()),
            (_, _, Err(cause)) => Ok((0.0, cause.clone())),
            (Some(options), Some(truth), Ok(text)) if options.metric == StandardKind::Numeric => {
                numeric(options, text, truth)
            }
            (Some(options), Some(truth), Ok(text)) => Ok(equality(options, text, truth)),
        };
        let status = match &scored {
            Err(_) => Status::Errored,
            Ok(_) if !self.can_fail() => Status::Unchecked,
            Ok((score, _)) if *score >= self.threshold().unwrap_or(1.0) => Status::Passed,
            Ok(_) => Status::Failed,
        };
        let (score, reasoning) = scored.as_ref().ok().cloned().unzip();
        MetricResult {
            metric_name: self.metric.name(),
            kind: "standard".to_owned(),
            score,
            threshold: self.threshold(),
            passed: status == Status::Passed,
            scale: "0-1".to_owned(),
            error: scored.err(),
            retry_count: 0,
            evaluation_time_ms: 0,
            model_used: None,
            reasoning,
            status,
            actual: (status == Status::Failed).then(|| quoted(graded.as_deref().unwrap_or(reply))),
        }
    }
}

fn equality(options: &StandardMetric, reply: &str, truth: &str) -> (f64, String) {
    let [reply, truth] = [reply, truth].map(|text| {
        let mut text = Cow::from(text);
        if options.case_insensitive {
            text = default_case_fold_str(&text).into();
        }
        if options.strip_punctuation {
            text = text.replace(|c: char| c.is_ascii_punctuation(), "").into();
        }
        if options.strip_whitespace {
            text = text.split_whitespace().collect::<Vec<_>>().join(" ").into();
        }
        text
    });
    if reply == truth {
        (1.0, "the reply equals the ground truth".to_owned())
    } else if reply.split_whitespace().eq(truth.split_whitespace()) {
        (0.0, "they differ only in white space; `strip_whitespace: true` ignores that".to_owned())
    } else {
        (0.0, "the reply differs from the ground truth".to_owned())
    }
}

fn numeric(options: &StandardMetric, reply: &str, truth: &str) -> Scored {
    let separators: &[char] = if options.accept_thousands_separators { &[',', '_', '\u{a0}', '\u{202f}'] } else { &[] };
    let amount = |text: &str| Amount::parse(&text.replace(separators, ""), options.accept_percent);
    let expected = amount(truth).ok_or_else(|| format!("the ground truth {} is not a number", quoted(truth)))?;
    let Some(actual) = amount(reply) else {
        return Ok((0.0, "the reply is not a number; it must be one number and nothing else".to_owned()));
    };
    let absolute = options.absolute_tolerance.unwrap_or(DEFAULT_ABSOLUTE_TOLERANCE);
    let allowed = absolute.max(options.relative_tolerance.unwrap_or(0.0) * expected.value.abs());
    let distance = actual.distance(expected);
    // Twelve digits hide the noise of binary fractions: 0.3 - 0.1 reads as 0.2.
    let tidy = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
    Ok((f64::from(distance <= allowed), format!("it is off by {}, and {} is allowed", tidy(distance), tidy(allowed))))
}

#[cfg(test)]
mod tests {
    use holodeck_core::{Environment, from_yaml};

    use super::Status::{Errored, Failed, Passed, Unchecked};
    use super::*;

    #[test]
    fn scores_follow_the_options() {
        for (options, reply, truth, expected) in [
            ("equality", "Paris", "Paris", Passed),
            ("equality", "paris", "Paris", Failed),
            ("equality", "Paris\n", "Paris", Failed),
            ("equality", "", "Paris", Failed),
            ("equality, case_insensitive: true", "STRASSE", "Straße", Passed),
            ("equality, strip_punctuation: true", "Yes.", "Yes", Passed),
            ("equality, strip_punctuation: true, strip_whitespace: true", " a - b ", "a b", Passed),
            ("equality, threshold: 0", "no", "yes", Unchecked),
            ("equality, response_path: ok", r#"{"ok": true}"#, "True", Passed),
            ("equality, response_path: ok", "True", "True", Failed),
            ("numeric", " 18.50\n", "18.5", Passed),
            ("numeric", "18.51", "18.5", Failed),
            ("numeric", "$18.5", "18.5", Failed),
            ("numeric", "It is 18.5", "18.5", Failed),
            ("numeric", "NaN", "18.5", Failed),
            ("numeric", "1,200", "1200", Failed),
            ("numeric", "9007199254740993", "9007199254740992", Failed),
            ("numeric", "5", "five", Errored),
            ("numeric, relative_tolerance: 0.5", "5", "inf", Errored),
            ("numeric, relative_tolerance: 0.02", "-101", "-100", Passed),
            ("numeric, relative_tolerance: 0.02", "103", "100", Failed),
            ("numeric, absolute_tolerance: 1", "11", "10", Passed),
            ("numeric, accept_percent: true", "25%", "0.25", Passed),
            ("numeric, accept_thousands_separators: true", "1,200", "1_200", Passed),
        ] {
            let metric = from_yaml(&format!("{{type: standard, metric: {options}}}"), &Environment::default()).unwrap();
            let result = MetricCheck::compile(&metric, &mut Checker::default()).judge(reply, Some(truth));
            assert_eq!(result.status, expected, "{options}: {reply:?} against {truth:?}");
            assert_eq!(result.score.is_none(), expected == Errored);
            assert!(result.reasoning.or(result.error).is_some());
        }
    }
}
