//! One bit for each dimension of each vector, from which a ceiling on its score follows.
//!
//! The method is RaBitQ's (Gao and Long, 2024). Vectors are centred and turned by a fixed
//! pseudo-random rotation, and only their signs are kept. That gives an unbiased estimate
//! of a dot product with a known spread, and the ceiling is some spreads above the estimate.

use xxhash_rust::xxh3::xxh3_64;

use super::matrix::dot;

/// A score lies above its ceiling about once in 700 times, and is lost only if the ceiling
/// is also below every hit.
const SPREADS: f32 = 3.0;
/// The bits of each dimension of a query.
const QUERY_BITS: usize = 4;
/// Rows that are rotated together.
const BLOCK: usize = 8;
/// Rows whose bits are counted together.
const TILE: usize = 1024;
const MEAN_SAMPLE: usize = 4096;

/// Each fact about the rows is a column, so that the compiler vectorises across rows.
#[derive(Clone, Default)]
pub(super) struct Sketch {
    mean: Vec<f32>,
    /// The signs to apply before each half of the rotation. Their length is a multiple of 64.
    flips: [Vec<f32>; 2],
    /// For each 64 dimensions, the signs of each row.
    signs: Vec<Vec<u64>>,
    /// How many of the row's signs are positive.
    positive: Vec<f32>,
    /// The dot product of the mean with the centred row.
    offset: Vec<f32>,
    /// What a dot product with the row's signs is multiplied by.
    scale: Vec<f32>,
    /// The margin for a centred query of length 1.
    margin: Vec<f32>,
}

impl Sketch {
    #[inline(always)]
    pub(super) fn new(values: &[f32], dimensions: usize) -> Self {
        let rows = values.len() / dimensions;
        let sample = values
            .chunks_exact(dimensions)
            .step_by(rows.div_ceil(MEAN_SAMPLE));
        let share = 1.0 / sample.len() as f32;
        let mut mean = vec![0.0; dimensions];
        for row in sample {
            mean.iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += value * share);
        }
        let words = dimensions.div_ceil(64);
        let sign = |index: usize| {
            if xxh3_64(&(index as u64).to_le_bytes()) & 1 == 0 {
                1.0
            } else {
                -1.0
            }
        };
        let flips = [0, 1].map(|half| {
            (0..words * 64)
                .map(|index| sign(2 * index + half))
                .collect()
        });
        let mut sketch = Self {
            mean,
            flips,
            signs: vec![Vec::new(); words],
            ..Self::default()
        };
        let mut turned = vec![[0.0; BLOCK]; words * 64];
        for block in values.chunks(dimensions * BLOCK) {
            sketch.turn(block, &mut turned);
            sketch.push(block, &turned);
        }
        sketch
    }

    /// Centres and rotates up to a block of vectors at once, each in its own lane of `turned`.
    #[inline(always)]
    fn turn(&self, vectors: &[f32], turned: &mut [[f32; BLOCK]]) {
        turned.fill([0.0; BLOCK]);
        for (lane, vector) in vectors.chunks_exact(self.mean.len()).enumerate() {
            for ((out, value), mean) in turned.iter_mut().zip(vector).zip(&self.mean) {
                out[lane] = value - mean;
            }
        }
        // Two transforms that overlap mix a length that is no power of two.
        let span = 1 << turned.len().ilog2();
        let scale = 1.0 / (span as f32).sqrt();
        for (flips, start) in self.flips.iter().zip([0, turned.len() - span]) {
            let part = &mut turned[start..start + span];
            for (lanes, flip) in part.iter_mut().zip(flips) {
                lanes.iter_mut().for_each(|value| *value *= flip * scale);
            }
            hadamard(part);
        }
    }

    #[inline(always)]
    fn push(&mut self, vectors: &[f32], turned: &[[f32; BLOCK]]) {
        let count = vectors.len() / self.mean.len();
        let (mut squares, mut sizes, mut positive) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
        for (word, column) in turned.chunks_exact(64).zip(&mut self.signs) {
            let mut signs = [0; BLOCK];
            for (bit, lanes) in word.iter().enumerate() {
                for lane in 0..BLOCK {
                    signs[lane] |= u64::from(lanes[lane] > 0.0) << bit;
                    squares[lane] += lanes[lane] * lanes[lane];
                    sizes[lane] += lanes[lane].abs();
                }
            }
            positive
                .iter_mut()
                .zip(signs)
                .for_each(|(sum, word)| *sum += word.count_ones() as f32);
            column.extend(&signs[..count]);
        }
        self.positive.extend(&positive[..count]);
        let (width, mean_square) = (turned.len() as f32, dot(&self.mean, &self.mean));
        for (lane, vector) in vectors.chunks_exact(self.mean.len()).enumerate() {
            let scale = squares[lane] / sizes[lane].max(f32::MIN_POSITIVE);
            self.offset.push(dot(vector, &self.mean) - mean_square);
            self.scale.push(scale);
            self.margin.push(
                SPREADS * ((scale * scale * width - squares[lane]).max(0.0) / (width - 1.0)).sqrt(),
            );
        }
    }

    /// For each row, a score that it is very unlikely to exceed.
    #[inline(always)]
    pub(super) fn ceilings(&self, query: &[f32]) -> Vec<f32> {
        let mut turned = vec![[0.0; BLOCK]; self.flips[0].len()];
        self.turn(query, &mut turned);
        let turned: Vec<f32> = turned.iter().map(|lanes| lanes[0]).collect();
        let (low, high) = turned.iter().fold((f32::MAX, f32::MIN), |(low, high), v| {
            (low.min(*v), high.max(*v))
        });
        let step = ((high - low) / ((1 << QUERY_BITS) - 1) as f32).max(f32::MIN_POSITIVE);
        let mut planes = vec![[0_u64; QUERY_BITS]; turned.len() / 64];
        let mut total = 0.0;
        for (index, value) in turned.iter().enumerate() {
            let level = ((value - low) / step).round();
            total += low + step * level;
            for (bit, plane) in planes[index / 64].iter_mut().enumerate() {
                *plane |= (level as u64 >> bit & 1) << (index % 64);
            }
        }
        let (base, length) = (dot(query, &self.mean), dot(&turned, &turned).sqrt());

        let mut ceilings = vec![0.0; self.scale.len()];
        for (tile, out) in ceilings.chunks_mut(TILE).enumerate() {
            let rows = tile * TILE..tile * TILE + out.len();
            let mut levels = [0_u64; TILE];
            for (column, [one, two, four, eight]) in self.signs.iter().zip(planes.iter().copied()) {
                for (level, signs) in levels.iter_mut().zip(&column[rows.clone()]) {
                    let shared = |plane: u64| u64::from((signs & plane).count_ones());
                    *level += shared(one) + 2 * shared(two) + 4 * shared(four) + 8 * shared(eight);
                }
            }
            let (positive, offset) = (&self.positive[rows.clone()], &self.offset[rows.clone()]);
            let (scale, margin) = (&self.scale[rows.clone()], &self.margin[rows]);
            for (row, (out, level)) in out.iter_mut().zip(&levels).enumerate() {
                let with_signs = 2.0 * (low * positive[row] + step * *level as i32 as f32) - total;
                *out = base + offset[row] + scale[row] * with_signs + margin[row] * length;
            }
        }
        ceilings
    }
}

/// The Walsh–Hadamard transform of each lane, unscaled.
#[inline(always)]
fn hadamard(values: &mut [[f32; BLOCK]]) {
    let mut half = 1;
    while half < values.len() {
        for pair in values.chunks_exact_mut(2 * half) {
            let (left, right) = pair.split_at_mut(half);
            for (a, b) in left.iter_mut().zip(right) {
                let (x, y) = (*a, *b);
                for lane in 0..BLOCK {
                    (a[lane], b[lane]) = (x[lane] + y[lane], x[lane] - y[lane]);
                }
            }
        }
        half *= 2;
    }
}
