//! Unit vectors in memory, and the search for the nearest.

use std::collections::HashSet;

use super::Key;
use super::sketch::Sketch;

/// Up to this many rows, every one is compared in full.
const MAX_EXACT_ROWS: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Matrix {
    pub(super) dimensions: usize,
    pub(super) keys: Vec<Key>,
    values: Vec<f32>,
    sketch: Option<Sketch>,
}

impl Matrix {
    pub(super) fn with_capacity(dimensions: usize, rows: usize) -> Self {
        Self {
            dimensions,
            keys: Vec::with_capacity(rows),
            values: Vec::with_capacity(rows * dimensions),
            sketch: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    #[inline(always)]
    pub(super) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimensions..][..self.dimensions]
    }

    /// Adds a row, which is as long as the others.
    pub(super) fn push(&mut self, key: Key, vector: impl ExactSizeIterator<Item = f32>) {
        self.dimensions = vector.len();
        self.keys.push(key);
        self.values.extend(vector);
    }

    pub(super) fn remove(&mut self, stale: &HashSet<Key>) {
        if stale.is_empty() {
            return;
        }
        let width = self.dimensions;
        let kept = (0..self.len()).filter(|row| !stale.contains(&self.keys[*row]));
        for (to, from) in kept.enumerate() {
            let row = from * width..(from + 1) * width;
            self.values.copy_within(row, to * width);
        }
        self.keys.retain(|key| !stale.contains(key));
        self.values.truncate(self.keys.len() * width);
    }

    /// Makes a large matrix quick to search, once it has all its rows.
    pub(super) fn prepare(&mut self) {
        self.sketch = (self.len() > MAX_EXACT_ROWS).then(|| self.sketched());
    }

    fn sketched(&self) -> Sketch {
        vectorised(
            #[inline(always)]
            || Sketch::new(&self.values, self.dimensions),
        )
    }

    pub(super) fn nearest(&self, query: &[f32], count: usize) -> Vec<(Key, f32)> {
        let best = vectorised(
            #[inline(always)]
            || self.search(query, count),
        );
        let hit = |(score, index): (f32, usize)| (self.keys[index], score);
        best.rows.into_iter().map(hit).collect()
    }

    #[inline(always)]
    fn search(&self, query: &[f32], count: usize) -> Best {
        let mut best = Best::new(count);
        let Some(sketch) = &self.sketch else {
            for index in 0..self.len() {
                best.offer(dot(self.row(index), query), index);
            }
            return best;
        };
        // The most promising rows go first. They set a floor that few other ceilings reach.
        let mut ceilings = sketch.ceilings(query);
        let mut promising = Best::new(2 * count);
        promising.consider(&ceilings, |index| ceilings[index]);
        for (_, index) in promising.rows {
            best.offer(dot(self.row(index), query), index);
            ceilings[index] = f32::NEG_INFINITY;
        }
        best.consider(&ceilings, |index| dot(self.row(index), query));
        best
    }
}

/// The highest scores so far with their rows, best first.
struct Best {
    rows: Vec<(f32, usize)>,
    count: usize,
    /// The score to beat.
    floor: f32,
}

impl Best {
    fn new(count: usize) -> Self {
        Self {
            rows: Vec::with_capacity(count + 1),
            count,
            floor: f32::NEG_INFINITY,
        }
    }

    /// Offers the `score` of each row whose ceiling is above the floor.
    #[inline(always)]
    fn consider(&mut self, ceilings: &[f32], score: impl Fn(usize) -> f32) {
        const GROUP: usize = 32;
        for (group, ceilings) in ceilings.chunks(GROUP).enumerate() {
            // Most groups have no such row, which a test without branches finds at once.
            if ceilings
                .iter()
                .fold(false, |any, ceiling| any | (*ceiling > self.floor))
            {
                for (index, ceiling) in (group * GROUP..).zip(ceilings) {
                    if *ceiling > self.floor {
                        self.offer(score(index), index);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn offer(&mut self, score: f32, index: usize) {
        if score > self.floor {
            let place = self.rows.partition_point(|(other, _)| *other >= score);
            self.rows.insert(place, (score, index));
            self.rows.truncate(self.count);
            if let Some((last, _)) = self.rows.last().filter(|_| self.rows.len() == self.count) {
                self.floor = *last;
            }
        }
    }
}

/// Sums in lanes, which the compiler can vectorise and which round alike on every processor.
#[inline(always)]
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// Runs `work`, and what is inlined into it, with the wider instructions of this processor.
fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both features.
        #[allow(unsafe_code)]
        return unsafe { with_avx2(work) };
    }
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(random: &mut fastrand::Rng, dimensions: usize, lean: f32) -> Vec<f32> {
        // Real embeddings lean one way, and some of their dimensions dwarf the others.
        let value = |index| (random.f32() - 0.5) * if index % 16 == 0 { 4.0 } else { 1.0 } + lean;
        let vector: Vec<f32> = (0..dimensions).map(value).collect();
        let length = dot(&vector, &vector).sqrt();
        vector.into_iter().map(|value| value / length).collect()
    }

    #[test]
    fn the_sketch_finds_what_exact_search_finds() {
        let mut random = fastrand::Rng::with_seed(3);
        for (dimensions, lean) in [(3, 0.0), (64, 0.0), (100, 1.0), (192, 0.3)] {
            let mut exact = Matrix::default();
            for index in 0..1100 {
                exact.push(Key(index), unit(&mut random, dimensions, lean).into_iter());
            }
            let sketched = Matrix {
                sketch: Some(exact.sketched()),
                ..exact.clone()
            };
            let mut found = 0;
            for _ in 0..20 {
                let query = unit(&mut random, dimensions, lean);
                let (expected, got) = (exact.nearest(&query, 10), sketched.nearest(&query, 10));
                found += expected.iter().filter(|hit| got.contains(hit)).count();
            }
            assert!(found >= 198, "{found} of 200 at {dimensions} dimensions");
        }
    }

    #[test]
    fn rows_that_are_all_alike_are_still_found() {
        let mut matrix = Matrix::default();
        (0..8).for_each(|index| matrix.push(Key(index), [1.0, 0.0].into_iter()));
        matrix.sketch = Some(matrix.sketched());
        assert_eq!(
            matrix.nearest(&[1.0, 0.0], 2),
            [(Key(0), 1.0), (Key(1), 1.0)]
        );
    }
}
