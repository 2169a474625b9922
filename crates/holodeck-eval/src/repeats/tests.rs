use serde_json::json;

use super::*;
use crate::sample::sample;
use crate::summary::{Outcome, Summary};

#[test]
fn the_verdict_follows_min_pass_rate() {
    for (runs, min_pass_rate, status) in [
        ("PPPPP", 1.0, Status::Passed),
        ("PPPPF", 1.0, Status::Failed),
        ("FPPPP", 0.8, Status::Passed),
        ("APPPP", 0.8, Status::Passed),
        ("PPPFF", 0.8, Status::Failed),
        ("PPPFA", 0.8, Status::Errored),
        ("PPFFA", 0.8, Status::Failed),
        ("PPPPJ", 1.0, Status::Errored),
        ("FFFFF", 0.0, Status::Failed),
        ("AAAAA", 0.0, Status::Errored),
        ("FFFFP", 0.0, Status::Passed),
        ("UUUUU", 0.0, Status::Unchecked),
        ("UUUUA", 1.0, Status::Errored),
        ("PPPPU", 1.0, Status::Unchecked),
    ] {
        let result = sample("a", runs, min_pass_rate);
        assert_eq!(
            (result.status, result.passed),
            (status, status == Status::Passed),
            "{runs} at {min_pass_rate}"
        );
    }
}

#[test]
fn a_rate_that_is_met_exactly_is_met() {
    for count in 2..=100_usize {
        for hundredths in 1..=100 {
            let repeats = Repeats {
                count,
                ..Repeats::new(Vec::new(), hundredths as f64 / 100.0)
            };
            assert_eq!(
                repeats.needed(),
                (hundredths * count).div_ceil(100),
                "{hundredths}% of {count}"
            );
        }
    }
}

#[test]
fn the_agents_error_decides_the_exit_code() {
    for (runs, outcome) in [("JAP", Outcome::Failed), ("JJP", Outcome::Inconclusive)] {
        let mut summary = Summary::default();
        summary.add(&sample("a", runs, 1.0));
        assert_eq!(summary.outcome(), outcome);
    }
}

#[test]
fn time_tokens_and_cost_are_sums() {
    let result = sample("a", "PFPP", 1.0);
    let sums = (
        result.execution_time_ms,
        result.token_usage.unwrap().total_tokens,
        result.cost_usd,
    );
    assert_eq!(sums, (400, 40, Some(1.0)));
    assert!(sample("a", "P", 1.0).repeats.is_none());
}

#[test]
fn more_repeats_are_not_more_cases() {
    let totals = |times: usize| {
        let mut totals = RepeatTotals::default();
        for (id, runs) in [
            ("c", "PF"),
            ("b", "PP"),
            ("a", "AP"),
            ("d", "FF"),
            ("e", "UU"),
        ] {
            totals.add(&sample(id, &runs.repeat(times), 1.0));
        }
        totals.json().unwrap()
    };
    let few = totals(1);
    assert_eq!(few["interval"], totals(50)["interval"]);
    let found = ["pass_rate", "pass_at_k", "pass_hat_k", "flaky"].map(|key| few[key].clone());
    assert_eq!(
        found,
        [
            json!(0.5),
            json!([0.5, 0.75]),
            json!([0.5, 0.25]),
            json!(["a", "c"])
        ]
    );
}
