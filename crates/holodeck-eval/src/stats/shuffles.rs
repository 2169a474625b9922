//! How each case's passes would fall if its runs were dealt to the two sides at random.

use std::collections::BTreeMap;

use statrs::function::factorial::ln_binomial;

use super::sums::{Term, at_most};
use super::{LEVEL, Pair};

/// Chances that are equal may differ by this factor when they are worked out in two ways.
const ROUNDING: f64 = 1.0 + 1e-9;

/// A pair's runs in the base, its runs in the new run, and its passes in both.
type Margins = (usize, usize, usize);

fn margins(pair: &Pair) -> Margins {
    (
        pair.base.runs,
        pair.new.runs,
        pair.base.passed + pair.new.passed,
    )
}

pub(super) struct Shuffles<'a> {
    pairs: &'a [Pair],
    by_margins: BTreeMap<Margins, Shuffle>,
}

struct Shuffle {
    new_passes: Term,
    /// Fisher's exact test of each of those, short of those that are a clear rise.
    p_values: Vec<f64>,
    /// The cases with these margins that did not clearly rise.
    cases: usize,
}

impl Shuffle {
    fn new((base_runs, new_runs, passes): Margins) -> Self {
        let ways = |n: usize, k: usize| ln_binomial(n as u64, k as u64);
        let chance = |k| {
            (ways(new_runs, k) + ways(base_runs, passes - k) - ways(base_runs + new_runs, passes))
                .exp()
        };
        let new_passes: Term = (passes.saturating_sub(base_runs)..=passes.min(new_runs))
            .map(|k| (k, chance(k)))
            .collect();
        let mut p_values = running_sums(new_passes.iter().map(|(_, chance)| *chance));
        p_values.truncate(1 + p_values.partition_point(|p_value| 1.0 - p_value > LEVEL * ROUNDING));
        Self {
            new_passes,
            p_values,
            cases: 0,
        }
    }

    fn p_value(&self, pair: &Pair) -> Option<f64> {
        self.p_values
            .get(pair.new.passed - self.new_passes.first()?.0)
            .copied()
    }

    /// Each p-value, and how many of the cases chance would give it.
    fn expected(&self) -> impl Iterator<Item = (f64, f64)> {
        let weight = self.cases as f64 / self.p_values.last().unwrap_or(&1.0);
        self.p_values
            .iter()
            .zip(&self.new_passes)
            .map(move |(p_value, (_, chance))| (*p_value, chance * weight))
    }
}

impl<'a> Shuffles<'a> {
    pub(super) fn new(pairs: &'a [Pair]) -> Self {
        let mut by_margins = BTreeMap::new();
        for pair in pairs {
            let shuffle = by_margins
                .entry(margins(pair))
                .or_insert_with(|| Shuffle::new(margins(pair)));
            shuffle.cases += usize::from(shuffle.p_value(pair).is_some());
        }
        Self { pairs, by_margins }
    }

    /// The exact Cochran-Mantel-Haenszel test: the chance of so few new passes in all.
    pub(super) fn together(&self) -> f64 {
        let terms: Vec<_> = self
            .pairs
            .iter()
            .map(|pair| &self.by_margins[&margins(pair)].new_passes)
            .collect();
        at_most(&terms, self.pairs.iter().map(|pair| pair.new.passed).sum())
    }

    /// Fisher's test of each case, adjusted after Benjamini and Hochberg: how many cases
    /// chance would make as extreme, over how many are. A case that always passes cannot be
    /// extreme, and one that clearly rose is left out, so neither hides one that broke.
    pub(super) fn each_case(&self) -> Vec<f64> {
        let mut outcomes: Vec<_> = self
            .by_margins
            .values()
            .flat_map(Shuffle::expected)
            .collect();
        outcomes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let expected = running_sums(outcomes.iter().map(|(_, expected)| *expected));

        let own = |(index, pair)| Some((self.by_margins[&margins(pair)].p_value(pair)?, index));
        let mut ranked: Vec<(f64, usize)> = self.pairs.iter().enumerate().filter_map(own).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut adjusted, mut least) = (vec![1.0; self.pairs.len()], 1.0_f64);
        for (rank, (own, index)) in ranked.into_iter().enumerate().rev() {
            let as_extreme = outcomes.partition_point(|(p_value, _)| *p_value <= own * ROUNDING);
            least = least.min(expected[as_extreme - 1] / (rank + 1) as f64);
            adjusted[index] = least;
        }
        adjusted
    }
}

fn running_sums(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, value| {
        *sum += value;
        Some(*sum)
    };
    values.scan(0.0, add).collect()
}
