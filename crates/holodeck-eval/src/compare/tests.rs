use serde_json::json;

use super::*;
use crate::report::RunEvent;
use crate::sample::sample;
use crate::summary::{Outcome, Summary};

/// A run from words such as `a:PPF`, a case and its runs, or `20*PPP`, twenty such cases.
fn run(cases: &str) -> (Snapshot, Summary) {
    let (mut snapshot, mut summary) = (Snapshot::default(), Summary::default());
    for (index, word) in cases.split_whitespace().enumerate() {
        let (name, runs) = word.split_once([':', '*']).unwrap();
        let ids = match name.parse() {
            Ok(count) => (0..count).map(|number: usize| format!("{index}.{number}")).collect(),
            Err(_) => vec![name.to_owned()],
        };
        for result in ids.iter().map(|id| sample(id, runs, 1.0)) {
            summary.add(&result);
            snapshot.hear(&RunEvent::Case { position: 0, result: &result });
        }
    }
    (snapshot, summary)
}

fn compare(base: &str, new: &str) -> Comparison {
    Comparison::new(&run(base).0, &run(new).0)
}

#[test]
fn verdicts() {
    for (base, new, verdict) in [
        ("a:PPPPP 20*PPPPP", "a:FFFFF 20*PPPPP", Verdict::Regression),
        ("a:PPPPP 20*PPPPP", "a:AAAAA 20*PPPPP", Verdict::Regression),
        ("a:PPPPP 20*FFFFF", "a:FFFFF 20*PPPPP", Verdict::Regression),
        ("a:PPPPP 20*PPPPP", "a:PPPFF 20*PPPPP", Verdict::NoSignificantChange),
        ("a:FFFFF 20*PPPPP", "a:PPPPP 20*PPPPP", Verdict::Improvement),
        ("4*PPPPP 5*PPPFF 5*PPFFF", "4*FFFFF 5*PPFFF 5*PPPFF", Verdict::Regression),
        ("6*P", "6*F", Verdict::Regression),
        ("6*P", "6*P", Verdict::NoSignificantChange),
        ("5*P", "5*F", Verdict::TooFewRuns),
        ("5*P", "5*P", Verdict::TooFewRuns),
        ("2*P 50*P", "2*F 50*P", Verdict::TooFewRuns),
        ("5*P 4*F 50*P", "5*F 4*P 50*P", Verdict::NoSignificantChange),
        ("10*P", "10*PPPPF", Verdict::NoSignificantChange),
        ("10*P", "10*PFFFF", Verdict::Regression),
        ("a:P", "b:P", Verdict::NotComparable),
        ("10*P", "10*U", Verdict::NotComparable),
        ("3*P", "3*A", Verdict::NotComparable),
        ("10*A", "10*F", Verdict::NotComparable),
        ("", "", Verdict::NotComparable),
    ] {
        assert_eq!(compare(base, new).verdict, verdict, "{base} against {new}");
    }
}

#[test]
fn one_cases_repeats_are_no_evidence_about_the_others() {
    let comparison = compare(&format!("a:{} 3*PPPPP", "P".repeat(100)), &format!("a:{} 3*PPPPP", "F".repeat(100)));
    assert_eq!((comparison.p_value, comparison.worse[0].significant), (0.5, true));
}

#[test]
fn a_case_that_only_the_noise_of_others_excuses_is_pointed_out() {
    let comparison = compare("a:PPPPP 5*PPPFF 5*PPFFF", "a:FFFFF 5*PPFFF 5*PPPFF");
    assert_eq!((comparison.verdict, comparison.worse[0].id.as_str()), (Verdict::NoSignificantChange, "a"));
    assert!(comparison.notes[0].starts_with("1 case fell so far"), "{:?}", comparison.notes);
}

#[test]
fn a_run_that_stopped_early_clears_nothing() {
    for (cases, verdict) in [("10*P", Verdict::NotComparable), ("10*F", Verdict::Regression)] {
        let (mut new, mut summary) = run(cases);
        summary.not_run = 1;
        new.hear(&RunEvent::Finished(&summary));
        assert_eq!(Comparison::new(&run("11*P").0, &new).verdict, verdict);
    }
}

#[test]
fn every_case_is_accounted_for_and_amounts_are_per_run() {
    let found = json!(compare("a:P a:F b:F c:P gone:P", "a:PP a:FF b:PF c:UU new:FF"));
    let ids = |list: &str| found[list].as_array().unwrap().iter().map(|case| case["id"].clone()).collect::<Vec<_>>();
    assert_eq!(
        json!(["worse", "better", "added", "dropped", "unchecked"].map(ids)),
        json!([[], ["b"], ["new"], ["gone"], ["c"]])
    );
    assert_eq!((&found["paired"], &found["tokens"]), (&json!(3), &json!({"base": 40.0, "new": 40.0})));
}

#[test]
fn a_baseline_excuses_only_failures_of_its_own_cases() {
    for (base, new, outcome) in [
        ("a:PPPPP b:PPPPP", "a:PPPPF b:PPPPP", Outcome::Passed),
        ("a:F", "a:F", Outcome::Passed),
        ("a:PPPPP b:PPPPP", "a:FFFFF b:PPPPP", Outcome::Failed),
        ("a:P", "a:P new:F", Outcome::Failed),
        ("a:U b:P", "a:F b:P", Outcome::Failed),
        ("a:A b:P", "a:F b:P", Outcome::Failed),
        ("a:A b:P", "a:A b:P", Outcome::Failed),
        ("a:F b:P", "a:J b:F", Outcome::Inconclusive),
        ("a:FFF", "a:FAA", Outcome::Failed),
        ("a:FFF", "a:FFJ", Outcome::Inconclusive),
        ("a:P", "a:U", Outcome::Inconclusive),
        ("a:P", "b:P", Outcome::Passed),
    ] {
        let (run_now, summary) = run(new);
        assert_eq!(
            Comparison::against_baseline(&run(base).0, &run_now, &summary, false).1,
            outcome,
            "{base} against {new}"
        );
    }
}

#[test]
fn markdown_fits_a_comment_whatever_the_runs_hold() {
    let cases = |groups: [(&str, &str); 4]| {
        let name = |group, number| format!("{group}{number}{}", "`".repeat(3000));
        let cases = groups
            .iter()
            .flat_map(|(group, runs)| (0..50).map(move |number| format!("{}:{runs} ", name(group, number))));
        cases.collect::<String>()
    };
    let base = cases([("worse", "P"), ("better", "F"), ("unchecked", "U"), ("dropped", "P")]);
    let new = cases([("worse", "F"), ("better", "P"), ("unchecked", "U"), ("added", "P")]);
    let mut comparison = compare(&base, &new);
    comparison.worse.iter_mut().for_each(|case| case.problem = Some("`".repeat(3000)));
    let markdown = comparison.render(ComparisonFormat::Markdown);
    assert!(markdown.len() < 65_536 && markdown.matches("And 30 more.").count() == 5, "{}", markdown.len());
}
