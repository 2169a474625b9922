//! How often a drop is called, in suites of 50 cases whose true rates are known.

use super::*;

const TRIALS: usize = 1000;

/// Groups of cases: how many, their chance of passing in the base, and in the new run.
type Suite = [(usize, f64, f64)];

/// Each passes 80% of its runs, and then 65%.
const SUITES: [(&str, &Suite); 4] = [
    ("alike", &[(50, 0.8, 0.65)]),
    ("mixed", &[(20, 1.0, 0.85), (15, 0.9, 0.75), (10, 0.55, 0.4), (5, 0.2, 0.05)]),
    ("all or nothing", &[(40, 1.0, 0.8125), (10, 0.0, 0.0)]),
    ("a few break", &[(10, 0.8, 0.05), (40, 0.8, 0.8)]),
];

fn alarms(name: &str, suite: &Suite, (base_runs, new_runs): (usize, usize)) -> f64 {
    let mut random = fastrand::Rng::with_seed(2026);
    let mut draw = |chance: f64, runs| Passes { passed: (0..runs).filter(|_| random.f64() < chance).count(), runs };
    let mut is_alarm = || {
        let cases = suite.iter().flat_map(|(count, base, new)| std::iter::repeat_n((*base, *new), *count));
        let pairs: Vec<_> =
            cases.map(|(base, new)| Pair { base: draw(base, base_runs), new: draw(new, new_runs) }).collect();
        Evidence::of_a_drop(&pairs).is_significant()
    };
    let share = (0..TRIALS).filter(|_| is_alarm()).count() as f64 / TRIALS as f64;
    println!("{name}, {base_runs} runs against {new_runs}: {}", percent(share));
    share
}

#[test]
fn at_most_5_percent_are_false_alarms() {
    for (name, suite) in SUITES {
        let unchanged: Vec<_> = suite.iter().map(|(count, base, _)| (*count, *base, *base)).collect();
        assert!(alarms(&format!("{name}, unchanged"), &unchanged, (5, 5)) <= 0.05);
    }
}

#[test]
fn a_drop_of_15_points_is_caught_90_percent_of_the_time() {
    for (name, suite) in SUITES {
        assert!(alarms(name, suite, (5, 5)) >= 0.9);
    }
}

#[test]
fn other_repeat_counts_raise_no_more_false_alarms() {
    for (chance, runs) in [(0.98, (1, 10)), (0.02, (10, 1)), (0.8, (3, 5)), (0.8, (1, 1)), (0.8, (20, 20))] {
        assert!(alarms(&format!("unchanged at {chance}"), &[(50, chance, chance)], runs) <= 0.05);
    }
}
