//! How often each exit code comes up, in suites of 50 cases whose true rates are known.

use super::*;
use crate::sample::sample;
use crate::stats::percent;
use crate::summary::Outcome;

const TRIALS: usize = 1000;

/// Groups of cases: how many, their chance of passing in the base, and in the new run.
type Suite = [(usize, f64, f64)];

/// Each passes 80% of its runs, and then 65%.
const SUITES: [(&str, &Suite); 4] = [
    ("alike", &[(50, 0.8, 0.65)]),
    (
        "mixed",
        &[
            (20, 1.0, 0.85),
            (15, 0.9, 0.75),
            (10, 0.55, 0.4),
            (5, 0.2, 0.05),
        ],
    ),
    ("all or nothing", &[(40, 1.0, 0.8125), (10, 0.0, 0.0)]),
    ("a few break", &[(10, 0.8, 0.05), (40, 0.8, 0.8)]),
];

/// The shares of comparisons that exit 1, and that exit 0. The rest exit 4.
fn exits(name: &str, suite: &Suite, (base_runs, new_runs): (usize, usize)) -> (f64, f64) {
    let mut random = fastrand::Rng::with_seed(2026);
    let records = |runs: usize| -> Vec<_> {
        let record = |passed| {
            Record::new(&sample(
                "",
                &format!("{}{}", "P".repeat(passed), "F".repeat(runs - passed)),
                1.0,
            ))
        };
        (0..=runs).map(record).collect()
    };
    let by_passes = [records(base_runs), records(new_runs)];
    let trial = |_| {
        let mut runs = [Snapshot::default(), Snapshot::default()];
        let cases = suite
            .iter()
            .flat_map(|(count, base, new)| std::iter::repeat_n([*base, *new], *count));
        for (index, chances) in cases.enumerate() {
            for ((run, records), chance) in runs.iter_mut().zip(&by_passes).zip(chances) {
                let mut record =
                    records[(1..records.len()).filter(|_| random.f64() < chance).count()].clone();
                record.id = index.to_string();
                run.add(record);
            }
        }
        Comparison::new(&runs[0], &runs[1], Gate::default()).outcome()
    };
    let outcomes: Vec<_> = (0..TRIALS).map(trial).collect();
    let shares = [Outcome::Passed, Outcome::Failed, Outcome::Inconclusive].map(|wanted| {
        outcomes
            .iter()
            .filter(|outcome| **outcome == wanted)
            .count() as f64
            / TRIALS as f64
    });
    println!(
        "{name}, {base_runs} runs against {new_runs}: exits 0, 1 and 4 in {:?}",
        shares.map(percent)
    );
    (shares[1], shares[0])
}

#[test]
fn an_unchanged_agent_is_stopped_at_most_8_percent_of_the_time() {
    for (name, suite) in SUITES {
        let unchanged: Vec<_> = suite
            .iter()
            .map(|(count, base, _)| (*count, *base, *base))
            .collect();
        let (regressions, passes) = exits(&format!("{name}, unchanged"), &unchanged, (5, 5));
        assert!(
            regressions <= 0.05 && passes >= 0.92,
            "{name}: {regressions}, {passes}"
        );
    }
}

#[test]
fn a_drop_of_15_points_passes_at_most_2_percent_of_the_time() {
    for (name, suite) in SUITES {
        let (regressions, passes) = exits(name, suite, (5, 5));
        assert!(
            regressions >= 0.9 && passes <= 0.02,
            "{name}: {regressions}, {passes}"
        );
    }
}

#[test]
fn other_repeat_counts_raise_no_more_false_alarms() {
    for (chance, runs) in [
        (0.98, (1, 10)),
        (0.02, (10, 1)),
        (0.8, (3, 5)),
        (0.8, (1, 1)),
        (0.8, (20, 20)),
    ] {
        assert!(
            exits(
                &format!("unchanged at {chance}"),
                &[(50, chance, chance)],
                runs
            )
            .0 <= 0.05
        );
    }
}
