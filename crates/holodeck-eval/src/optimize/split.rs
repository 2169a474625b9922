//! Which cases the search may see, and which are kept for the one test at its end.

use std::collections::BTreeMap;

use holodeck_core::agent::TestCase;
use holodeck_core::notation::one_line;
use holodeck_core::{BackendSelector, Checker};
use holodeck_runtime::{Catalog, sha256_hex};
use serde_json::json;

use super::OptimizeError;
use super::settings::Settings;
use crate::selection::inputs;
use crate::suite::Suite;

/// With fewer, a candidate would have to mend nearly all of them to be told from chance.
const MIN_HELD_OUT: usize = 10;
const MIN_SEARCHED: usize = 4;

/// Cases by their positions in the file.
#[derive(Debug, Clone, Default)]
pub(super) struct Split {
    pub(super) search: Vec<usize>,
    /// Cases that ask the same are one group, which counts once.
    pub(super) held_out: Vec<Vec<usize>>,
}

impl Split {
    /// Of the chosen cases that run, and have a check.
    pub(super) fn of(
        suite: &Suite,
        selector: &BackendSelector,
        settings: &Settings,
    ) -> Result<Self, OptimizeError> {
        let catalog = Catalog::declared(&suite.project.agent, selector);
        let planner = suite.planner(&catalog, None);
        let counts = |case: &TestCase| {
            case.skip.is_none() && planner.plan(case, &mut Checker::default()).can_fail()
        };
        let cases = suite
            .chosen
            .iter()
            .map(|index| (*index, suite.cases.get(*index)));
        let cases = cases.filter(|(_, case)| counts(case));
        Self::new(
            cases.map(|(index, case)| (index, question(&case))),
            settings,
        )
    }

    /// `cases` come with what they ask. Adding or moving one changes the side of few others.
    pub(super) fn new(
        cases: impl Iterator<Item = (usize, String)>,
        settings: &Settings,
    ) -> Result<Self, OptimizeError> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, question) in cases {
            let rank = sha256_hex(&format!("{} {question}", settings.seed));
            groups.entry(rank).or_default().push(index);
        }
        let held_out = |count: usize| (count as f64 * settings.holdout).round() as usize;
        let is_enough = |count: &usize| {
            held_out(*count) >= MIN_HELD_OUT && count - held_out(*count) >= MIN_SEARCHED
        };
        let count = groups.len();
        if !is_enough(&count) {
            return Err(OptimizeError::TooFewCases {
                count,
                held_out: held_out(count),
                needed: (count..).find(is_enough).unwrap_or_default(),
            });
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        let mut search = groups.split_off(held_out(count)).concat();
        search.sort_unstable();
        groups.sort();
        Ok(Self {
            search,
            held_out: groups,
        })
    }

    pub(super) fn held_out_cases(&self) -> Vec<usize> {
        let mut cases = self.held_out.concat();
        cases.sort_unstable();
        cases
    }
}

/// All that the agent is given in `case`. Names, checks, capitals and spacing are no part of it.
pub(super) fn question(case: &TestCase) -> String {
    let plain = |text: &str| one_line(text).to_lowercase();
    let turns = case.turns.iter().flatten();
    json!([
        Vec::from_iter(inputs(case).map(plain)),
        Vec::from_iter(case.history.iter().flat_map(|it| it.parts())),
        Vec::from_iter(turns.map(|turn| json!([turn.files, turn.mocks]))),
        json!([
            case.files,
            case.mocks,
            case.state,
            case.workspace,
            case.setup
        ]),
    ])
    .to_string()
}
