//! The sentences of a comparison. None holds text from the runs.

use super::{Both, ChangedCase, Comparison, Gate, Verdict};
use crate::stats::{Evidence, LEVEL, Pair, Passes, could_show_a_drop};
use crate::text::counted;

const MORE_RUNS: &str = "Use `--repeat 5` or more for both runs.";
/// The values of `--repeat` that are suggested, up to the largest that it takes.
const REPEATS: [usize; 8] = [5, 10, 20, 50, 100, 200, 500, 1000];

/// What is significant in one direction, if anything is.
pub(super) fn significance(
    verb: &str,
    overall: f64,
    adjective: &str,
    cases: &[ChangedCase],
) -> Option<String> {
    let clear = cases.iter().filter(|case| case.significant).count();
    let together = (overall <= LEVEL).then(|| {
        format!(
            "The pass rate {verb} by more than chance explains ({}).",
            p_text(overall)
        )
    });
    let alone = (clear > 0).then(|| {
        format!(
            "{} got {adjective} by more than chance explains.",
            counted(clear, "case")
        )
    });
    together
        .into_iter()
        .chain(alone)
        .reduce(|first, second| format!("{first} {second}"))
}

pub(super) fn too_few(worse: usize) -> String {
    match worse {
        0 => format!("With so few cases and runs, no drop could be told from chance. {MORE_RUNS}"),
        _ => format!(
            "{} got worse, and so few runs cannot tell that from chance.",
            counted(worse, "case")
        ),
    }
}

/// How many repeats would settle a drop one way or the other, if each case kept its pass rates.
pub(super) fn runs_that_would_tell(pairs: &[Pair], gate: Gate) -> String {
    let would_tell = |runs: usize| {
        let scale = |passes: Passes| Passes {
            passed: (passes.rate() * runs as f64).round() as usize,
            runs,
        };
        let pairs: Vec<_> = pairs
            .iter()
            .map(|pair| Pair {
                base: scale(pair.base),
                new: scale(pair.new),
            })
            .collect();
        could_show_a_drop(pairs.iter().copied()) && !gate.leaves_open(&pairs)
            || Evidence::of_a_drop(&pairs).is_significant()
    };
    let now = pairs
        .iter()
        .map(|pair| pair.base.runs.min(pair.new.runs))
        .max()
        .unwrap_or(0);
    match REPEATS
        .into_iter()
        .find(|runs| *runs > now && would_tell(*runs))
    {
        Some(runs) => format!("At these pass rates, `--repeat {runs}` for both runs would tell."),
        None => "No number of repeats would tell; add more cases.".to_owned(),
    }
}

pub(super) fn p_text(p_value: f64) -> String {
    if p_value < 0.001 {
        "p < 0.001".to_owned()
    } else {
        format!("p = {p_value:.3}")
    }
}

/// What a reader should know before trusting the verdict. The new run's flags left out
/// `left_out` cases of the base.
pub(super) fn notes(comparison: &Comparison, common: &[Both<'_>], left_out: usize) -> Vec<String> {
    let Comparison {
        base, new, verdict, ..
    } = comparison;
    let mut notes = Vec::new();
    let mut count = |noun: &str, amount: fn(&Both<'_>) -> usize, rest: &str| {
        let total = common.iter().map(amount).sum();
        notes.extend((total > 0).then(|| format!("{} {rest}", counted(total, noun))));
    };
    count(
        "run",
        |both| both.new.errored_runs,
        "errored in the new run. An error counts as not passing.",
    );
    count(
        "run",
        |both| both.base.errored_runs,
        "errored in the base run, which can hide a regression.",
    );
    count(
        "run",
        |both| both.base.outage_runs + both.new.outage_runs,
        "had an outage or a check that could not be made, and cannot show a regression.",
    );
    count(
        "case",
        |both| usize::from(both.base.input_hash != both.new.input_hash),
        "had another input in the base run, under the same id.",
    );
    for (name, source) in [("base", base), ("new", new)] {
        let missing = counted(source.not_run, "case");
        notes.extend(
            (source.not_run > 0)
                .then(|| format!("The {name} run stopped early, and lacks {missing}.")),
        );
    }
    if left_out > 0 && new.not_run == 0 {
        notes.push(format!(
            "The new run's flags leave out {} of the base run.",
            counted(left_out, "case")
        ));
    }
    if base.agent_name != new.agent_name {
        notes.push("The runs are of different agents.".to_owned());
    }
    if matches!(verdict, Verdict::NoSignificantChange | Verdict::Improvement)
        && comparison.has_too_few_runs_for_a_case()
    {
        notes.push(format!(
            "There are too few runs to tell whether any one case got worse. {MORE_RUNS}"
        ));
    }
    let suspects = comparison
        .worse
        .iter()
        .filter(|case| Evidence::of_a_drop(&[case.pair]).is_significant())
        .count();
    if *verdict != Verdict::Regression && suspects > 0 {
        notes.push(format!(
            "{} fell so far that it would be significant alone, but among so many unsteady cases it may be chance. \
             More repeats would tell.",
            counted(suspects, "case")
        ));
    }
    notes
}
