//! The statistics beside SciPy's, which `reference.py` works out.

use std::io::{Seek, Write};
use std::process::Command;

use serde::Deserialize;
use serde_json::json;

use super::*;

#[derive(Deserialize)]
struct Table {
    rows: Vec<[usize; 4]>,
    overall: f64,
    cases: Vec<f64>,
    largest_drop: f64,
    interval: Vec<f64>,
    pass_at_k: Vec<f64>,
    pass_hat_k: Vec<f64>,
}

fn pair([base_passed, base_runs, passed, runs]: [usize; 4]) -> Pair {
    Pair {
        base: Passes {
            passed: base_passed,
            runs: base_runs,
        },
        new: Passes { passed, runs },
    }
}

fn assert_agrees(tables: &[u8], count: usize) {
    let tables: Vec<Table> = serde_json::from_slice(tables).unwrap();
    assert_eq!(tables.len(), count);
    for table in tables {
        let pairs: Vec<_> = table.rows.iter().copied().map(pair).collect();
        let (evidence, first) = (Evidence::of_a_drop(&pairs), pairs[0].new);
        for (name, ours, theirs) in [
            ("overall", vec![evidence.overall], vec![table.overall]),
            ("cases", evidence.cases, table.cases),
            // Shifted, as the tolerance is relative and this may be 0 or less.
            (
                "largest drop",
                vec![2.0 + largest_plausible_drop(&pairs)],
                vec![2.0 + table.largest_drop],
            ),
            (
                "interval",
                wilson(first.rate(), first.runs).into(),
                table.interval,
            ),
            ("pass@k", pass_at_k(first).collect(), table.pass_at_k),
            ("pass^k", pass_hat_k(first).collect(), table.pass_hat_k),
        ] {
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b + 1e-15;
            let agrees = ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close);
            assert!(
                agrees,
                "{name} of {:?}: {ours:?}, but SciPy has {theirs:?}",
                table.rows
            );
        }
    }
}

#[test]
fn fixed_tables_agree() {
    assert_agrees(include_bytes!("reference.json"), 8);
}

#[test]
fn a_suite_too_large_for_the_exact_sum_stays_close_to_it() {
    let pairs = [
        vec![pair([1, 1, 0, 1]); 5100],
        vec![pair([0, 1, 1, 1]); 4900],
    ]
    .concat();
    // scipy.stats.binomtest(4900, 10000, alternative="less")
    assert!((Evidence::of_a_drop(&pairs).overall - 0.023_293).abs() < 1e-5);
}

#[test]
#[ignore = "needs SciPy; .ci/run runs it"]
fn random_tables_agree() {
    let mut random = fastrand::Rng::with_seed(7);
    let table = |_| {
        let base_runs = random.usize(1..=20);
        let runs = if random.bool() {
            base_runs
        } else {
            random.usize(1..=20)
        };
        let rows = (0..random.usize(1..=10)).map(|_| {
            [
                random.usize(..=base_runs),
                base_runs,
                random.usize(..=runs),
                runs,
            ]
        });
        json!({"rows": rows.collect::<Vec<_>>()})
    };
    let mut input = tempfile::tempfile().unwrap();
    write!(input, "{}", json!((0..200).map(table).collect::<Vec<_>>())).unwrap();
    input.rewind().unwrap();
    let python = std::env::var_os("HOLODECK_TEST_SCIPY_PYTHON").expect("source .ci/peers/scipy.sh");
    let output = Command::new(python)
        .args(["-c", include_str!("reference.py")])
        .stdin(input)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_agrees(&output.stdout, 200);
}
