//! Case ids, and which cases a run takes.

use std::collections::{HashMap, HashSet};

use holodeck_core::Checker;
use holodeck_core::agent::TestCase;
use holodeck_runtime::{NamePattern, sha256_hex};
use serde::{Deserialize, Serialize};

const HASH_DIGITS: usize = 12;

/// Which cases to run, and how often. The default is all of them, once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Globs, one of which must match the case's id, its name, or an unnamed case's input.
    pub filters: Vec<String>,
    /// Tags, one of which the case must have.
    pub tags: Vec<String>,
    /// Take only the first so many of those.
    pub limit: Option<usize>,
    /// Take only one share of those: its number from 1, and how many shares there are.
    pub shard: Option<(usize, usize)>,
    /// How often each runs.
    pub repeats: Option<u32>,
}

impl Selection {
    pub(crate) fn repeats(&self) -> u32 {
        self.repeats.unwrap_or(1)
    }

    /// This selection, with whatever it leaves open taken from `earlier`.
    #[must_use]
    pub fn or(self, earlier: &Self) -> Self {
        let or = |own: Vec<String>, earlier: &Vec<String>| if own.is_empty() { earlier.clone() } else { own };
        Self {
            filters: or(self.filters, &earlier.filters),
            tags: or(self.tags, &earlier.tags),
            limit: self.limit.or(earlier.limit),
            shard: self.shard.or(earlier.shard),
            repeats: self.repeats.or(earlier.repeats),
        }
    }

    /// The positions of the chosen cases, and each flag that by itself matches no case.
    pub(crate) fn apply(&self, cases: &[TestCase], ids: &[String]) -> (Vec<usize>, Vec<String>) {
        let filters: Vec<_> = self.filters.iter().map(|text| NamePattern::new(text)).collect();
        let is_named = |filter: &NamePattern, index: usize| {
            let text = cases[index].name.as_deref().or_else(|| inputs(&cases[index]).next());
            filter.matches(&ids[index]) || text.is_some_and(|text| filter.matches(text))
        };
        let is_chosen = |index: &usize| {
            (filters.is_empty() || filters.iter().any(|filter| is_named(filter, *index)))
                && (self.tags.is_empty() || self.tags.iter().any(|tag| cases[*index].tags.contains(tag)))
        };
        let chosen = (0..cases.len()).filter(is_chosen).take(self.limit.unwrap_or(usize::MAX)).collect();

        let idle_filters =
            self.filters.iter().zip(&filters).filter(|(_, filter)| !(0..cases.len()).any(|i| is_named(filter, i)));
        let idle_tags = self.tags.iter().filter(|tag| !cases.iter().any(|case| case.tags.contains(tag)));
        let idle = idle_filters
            .map(|(text, _)| {
                format!("--filter `{text}` matches no case; it must match a whole name, and `*` is any text")
            })
            .chain(idle_tags.map(|tag| format!("no case has the tag `{tag}`")));
        (chosen, idle.collect())
    }
}

pub(crate) fn inputs(case: &TestCase) -> impl Iterator<Item = &str> {
    let simulated = case.simulated_user.iter().flat_map(|user| [&user.goal, &user.persona]);
    case.input.iter().chain(case.turns.iter().flatten().map(|turn| &turn.input)).chain(simulated).map(String::as_str)
}

/// Each case's name, or else a hash of its inputs. A repeat gains `#2`, `#3` and so on.
pub(crate) fn case_ids(cases: &[TestCase], check: &mut Checker) -> Vec<String> {
    let natural = |case: &TestCase| {
        case.name
            .clone()
            .unwrap_or_else(|| sha256_hex(&inputs(case).collect::<Vec<_>>().join("\0"))[..HASH_DIGITS].to_owned())
    };
    let mut ids: Vec<_> = cases.iter().map(natural).collect();
    let mut taken = HashSet::with_capacity(ids.len());
    let repeats: Vec<_> = (0..ids.len()).filter(|index| !taken.insert(ids[*index].as_str())).collect();

    let mut numbers = HashMap::new();
    let renamed: Vec<_> = repeats
        .into_iter()
        .map(|index| {
            let number = numbers.entry(&ids[index]).or_insert(1);
            loop {
                *number += 1;
                let id = format!("{}#{number}", ids[index]);
                if !taken.contains(id.as_str()) {
                    break (index, id);
                }
            }
        })
        .collect();
    for (index, id) in renamed {
        let what = if cases[index].name.is_some() { "name" } else { "input" };
        let message = format!("repeats the {what} of an earlier case, so its id is `{id}`; give it a name of its own");
        check.item("test_cases", index, |check| check.warn("", message));
        ids[index] = id;
    }
    ids
}

#[cfg(test)]
mod tests {
    use holodeck_core::{Environment, from_yaml};

    use super::*;

    fn ids(yaml: &str) -> Vec<String> {
        case_ids(&from_yaml::<Vec<TestCase>>(yaml, &Environment::default()).unwrap(), &mut Checker::default())
    }

    #[test]
    fn a_suffix_never_takes_another_cases_name() {
        assert_eq!(ids("[{name: a}, {name: a}, {name: 'a#2'}, {name: a}]"), ["a", "a#3", "a#2", "a#4"]);
    }

    #[test]
    fn an_unnamed_case_keeps_its_id_when_its_checks_change() {
        assert_eq!(ids("[{input: abc}]"), ["ba7816bf8f01"]);
        assert_eq!(ids("[{input: abc, assert: [contains: x]}]"), ["ba7816bf8f01"]);
        assert_ne!(ids("[{turns: [input: a, input: bc]}]"), ids("[{turns: [input: ab, input: c]}]"));
    }
}
