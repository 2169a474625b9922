//! Ways to order chunks for a query.

mod keyword;
mod notes;
mod semantic;

use std::collections::HashMap;

pub(crate) use keyword::Keywords;
pub(crate) use semantic::Semantic;

/// Chunks by index with their scores from 0 to 1, best first.
pub(crate) type Ranking = Vec<(usize, f64)>;

/// The best `count` of `scores`. Of two that tie, the earlier chunk wins.
fn top(scores: impl IntoIterator<Item = (usize, f64)>, count: usize) -> Ranking {
    let mut ranking: Ranking = scores.into_iter().collect();
    let order = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if ranking.len() > count {
        ranking.select_nth_unstable_by(count, order);
        ranking.truncate(count);
    }
    ranking.sort_unstable_by(order);
    ranking
}

/// Weighted reciprocal rank fusion, scaled so that first place in every list scores 1.
pub(crate) fn fuse(lists: &[(f64, Ranking)], k: u32, count: usize) -> Ranking {
    let k = f64::from(k);
    let total: f64 = lists.iter().map(|(weight, _)| weight).sum();
    let mut scores = HashMap::<usize, f64>::new();
    for (weight, ranking) in lists.iter().filter(|(weight, _)| *weight > 0.0) {
        for (place, (chunk, _)) in ranking.iter().enumerate() {
            *scores.entry(*chunk).or_default() += weight * ((k + 1.0) / (k + 1.0 + place as f64));
        }
    }
    scores.values_mut().for_each(|score| *score /= total);
    top(scores, count)
}

#[cfg(test)]
mod tests {
    #[test]
    fn fuses_by_rank_and_weight() {
        let fused = super::fuse(
            &[
                (0.5, vec![(7, 0.9), (3, 0.1)]),
                (0.3, vec![(7, 1.0), (4, 0.5)]),
            ],
            60,
            5,
        );
        assert_eq!(fused.iter().map(|hit| hit.0).collect::<Vec<_>>(), [7, 3, 4]);
        assert_eq!(fused[0].1, 1.0);
        assert!((fused[1].1 - 0.625 * 61.0 / 62.0).abs() < 1e-12);
    }
}
