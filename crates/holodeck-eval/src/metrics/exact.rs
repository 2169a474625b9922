//! The `equality` and `numeric` metrics.

use caseless::default_case_fold_str;
use holodeck_core::agent::StandardMetric;
use holodeck_core::matcher::Amount;
use holodeck_core::notation::one_line;
use holodeck_core::typography::{composed, hidden_difference, plain};

use super::punctuation::without_punctuation;
use super::{Score, ScoreError, Scored};

const DEFAULT_ABSOLUTE_TOLERANCE: f64 = 1e-6;

pub(super) fn equality(options: &StandardMetric, reply: &str, truth: &str) -> Score {
    // With nothing left of it, a ground truth such as `+` would equal any other sign, or no reply.
    let strips_punctuation =
        options.strip_punctuation && !without_punctuation(&plain(truth)).trim().is_empty();
    let [reply, truth] = [reply, truth].map(|text| {
        let mut text = composed(text);
        if options.case_insensitive {
            text = default_case_fold_str(&text).into();
        }
        if strips_punctuation {
            text = without_punctuation(&plain(&text)).into();
        }
        if options.strip_whitespace {
            text = one_line(&text).into();
        }
        text
    });
    if reply == truth {
        Score::new(1.0, "the reply equals the ground truth")
    } else if let Some(difference) = hidden_difference(&reply, &truth) {
        Score::new(0.0, difference)
    } else if reply.split_whitespace().eq(truth.split_whitespace()) {
        Score::new(
            0.0,
            "they differ only in white space; `strip_whitespace: true` ignores that",
        )
    } else {
        Score::new(0.0, "the reply differs from the ground truth")
    }
}

pub(super) fn numeric(options: &StandardMetric, reply: &str, truth: &str) -> Scored {
    let amount = |text: &str| match options.accept_thousands_separators {
        true => Amount::parse_grouped(text, options.accept_percent),
        false => Amount::parse(text, options.accept_percent),
    };
    let expected = amount(truth).ok_or_else(|| ScoreError::NotANumber(truth.to_owned()))?;
    let Some(actual) = amount(reply) else {
        return Ok(Score::new(
            0.0,
            "the reply is not a number; it must be one number and nothing else",
        ));
    };
    // Fifteen digits hide the noise of binary fractions: 0.29 × 100 is 29.
    let tidy = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    let relative = tidy(options.relative_tolerance.unwrap_or(0.0) * expected.value.abs());
    // Beside a relative tolerance the default would swallow any small number.
    let absolute = options.absolute_tolerance.unwrap_or(if relative > 0.0 {
        0.0
    } else {
        DEFAULT_ABSOLUTE_TOLERANCE
    });
    let allowed = absolute.max(relative);
    let distance = actual.distance(expected);
    Ok(Score::new(
        f64::from(distance <= allowed),
        format!("it is off by {}, and {allowed} is allowed", tidy(distance)),
    ))
}

#[cfg(test)]
mod tests {
    use holodeck_core::{Environment, from_yaml};

    use super::*;
    use crate::result::Status::{Errored, Failed, Passed};

    #[test]
    fn scores_follow_the_options() {
        for (options, reply, truth, expected) in [
            ("equality", "Paris", "Paris", Passed),
            ("equality", "paris", "Paris", Failed),
            ("equality", "Paris\n", "Paris", Failed),
            ("equality", "", "Paris", Failed),
            (
                "equality, case_insensitive: true",
                "STRASSE",
                "Straße",
                Passed,
            ),
            ("equality, strip_punctuation: true", "Yes.", "Yes", Passed),
            (
                "equality, strip_punctuation: true, strip_whitespace: true",
                " a - b ",
                "a b",
                Passed,
            ),
            ("equality, strip_punctuation: true", "314", "3.14", Failed),
            ("equality, strip_punctuation: true", "5", "-5", Failed),
            ("equality, strip_punctuation: true", "12", "1/2", Failed),
            (
                "equality, strip_punctuation: true",
                "東京。",
                "東京",
                Passed,
            ),
            (
                "equality, strip_punctuation: true",
                "“It’s −5”",
                "Its -5",
                Passed,
            ),
            ("equality, strip_punctuation: true", "-", "+", Failed),
            ("equality, strip_punctuation: true", "", "?", Failed),
            ("equality, strip_punctuation: true", "+", "+", Passed),
            ("equality", "can’t", "can't", Failed),
            ("equality", "e\u{301}", "é", Passed),
            (
                "numeric, absolute_tolerance: 0.01",
                "19.99",
                "20.00",
                Passed,
            ),
            (
                "numeric, absolute_tolerance: 0.01",
                "19.989999999999",
                "20.00",
                Failed,
            ),
            (
                "numeric, absolute_tolerance: 0",
                "0.10000000000000001",
                "0.1",
                Failed,
            ),
            (
                "numeric, absolute_tolerance: 0, accept_percent: true",
                "0.7%",
                "0.007",
                Passed,
            ),
            ("numeric, relative_tolerance: 0.29", "129", "100", Passed),
            ("numeric, relative_tolerance: 0.1", "1.1", "1", Passed),
            (
                "numeric, relative_tolerance: 0.1",
                "1.1000000001",
                "1",
                Failed,
            ),
            ("numeric", "\u{2212}5\u{200b}", "-5", Passed),
            ("numeric", "\u{2212}5", "5", Failed),
            ("numeric", "1e\u{2212}3", "0.001", Passed),
            ("numeric", "10⁶", "106", Failed),
            (
                "numeric, accept_thousands_separators: true",
                "\u{2212}1\u{2009}200",
                "-1200",
                Passed,
            ),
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
            (
                "numeric, relative_tolerance: 0.01",
                "0.0000009",
                "0.0000001",
                Failed,
            ),
            (
                "numeric, accept_thousands_separators: true",
                &format!("1{}", ",%".repeat(30_000)),
                "1",
                Failed,
            ),
            ("numeric, absolute_tolerance: 1", "11", "10", Passed),
            ("numeric, accept_percent: true", "25%", "0.25", Passed),
            (
                "numeric, accept_thousands_separators: true",
                "1,200",
                "1_200",
                Passed,
            ),
            (
                "numeric, accept_thousands_separators: true",
                "-12,34,567.5",
                "-1234567.5",
                Passed,
            ),
            (
                "numeric, accept_thousands_separators: true",
                "18,5",
                "185",
                Failed,
            ),
            (
                "numeric, accept_thousands_separators: true",
                "0,500",
                "500",
                Failed,
            ),
            (
                "numeric, accept_thousands_separators: true",
                "1.200,500",
                "1.2005",
                Failed,
            ),
            (
                "numeric, accept_thousands_separators: true, accept_percent: true",
                "1,200\u{a0}%",
                "12",
                Passed,
            ),
        ] {
            let metric: StandardMetric =
                from_yaml(&format!("{{metric: {options}}}"), &Environment::default()).unwrap();
            let scored = if options.starts_with("numeric") {
                numeric(&metric, reply, truth)
            } else {
                Ok(equality(&metric, reply, truth))
            };
            let status = scored.map_or(
                Errored,
                |score| if score.value == 1.0 { Passed } else { Failed },
            );
            assert_eq!(status, expected, "{options}: {reply:?} against {truth:?}");
        }
    }
}
