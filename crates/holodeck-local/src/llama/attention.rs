//! Causal, grouped-query attention with rotary positions.
//!
//! In a page, a head has `head_size` rows of keys, where a lane is a position, and then as many
//! rows of values, where a lane is a dimension. Neither product then sums across lanes.

use std::ops::Range;
use std::sync::Arc;

use super::Config;
use super::sequence::{PAGE, Page};
use crate::kernels::Workers;
use crate::kernels::float::{self, LANES};

/// Attention for a batch of consecutive positions.
pub(super) struct Attention<'a> {
    config: &'a Config,
    positions: Range<usize>,
    /// For each position, the sine and cosine of each pair of dimensions.
    rotations: Vec<Vec<(f32, f32)>>,
}

impl<'a> Attention<'a> {
    /// Also makes room in `pages` for the positions.
    pub(super) fn new(config: &'a Config, positions: Range<usize>, pages: &mut Vec<Page>) -> Self {
        let rows = config.layers * config.kv_heads * 2 * config.head_size;
        pages.resize_with(positions.end.div_ceil(PAGE), || {
            Arc::new(vec![[0.0; LANES]; rows])
        });
        let pairs = config.head_size / 2;
        let rotation = |position: usize, pair: usize| {
            let angle = position as f64 * config.rope_theta.powf(-(pair as f64) / pairs as f64);
            (angle.sin() as f32, angle.cos() as f32)
        };
        let rotations = positions
            .clone()
            .map(|at| (0..pairs).map(|pair| rotation(at, pair)).collect());
        Self {
            config,
            rotations: rotations.collect(),
            positions,
        }
    }

    /// `projected` has each position's queries, keys and values; the last two go into `pages`.
    pub(super) fn run(
        &self,
        layer: usize,
        mut projected: Vec<f32>,
        pages: &mut [Page],
        workers: &Workers,
    ) -> Vec<f32> {
        let Config {
            heads,
            kv_heads,
            head_size,
            ..
        } = *self.config;
        let width = (heads + 2 * kv_heads) * head_size;
        for (index, vectors) in projected.chunks_mut(width).enumerate() {
            for head in vectors.chunks_mut(head_size).take(heads + kv_heads) {
                rotate(head, &self.rotations[index]);
            }
            self.store(
                layer,
                self.positions.start + index,
                &vectors[heads * head_size..],
                pages,
            );
        }

        // Head by head, so that a head's keys and values stay in the cache for the whole batch.
        let mut out = vec![0.0; self.positions.len() * heads * head_size];
        let mut by_head: Vec<Vec<&mut [f32]>> = (0..heads).map(|_| Vec::new()).collect();
        for (index, out) in out.chunks_mut(head_size).enumerate() {
            by_head[index % heads].push(out);
        }
        let pages = &*pages;
        workers.for_each(by_head.into_iter().enumerate(), |(head, outs)| {
            let rows = self.rows(layer, head / (heads / kv_heads));
            let mut scores = Vec::new();
            for (index, out) in outs.into_iter().enumerate() {
                let query = &projected[index * width + head * head_size..][..head_size];
                let seen = self.positions.start + index + 1;
                workers.simd.run(
                    #[inline(always)]
                    || {
                        attend(
                            query,
                            &pages[..seen.div_ceil(PAGE)],
                            &rows,
                            seen,
                            &mut scores,
                            out,
                        )
                    },
                );
            }
        });
        out
    }

    fn rows(&self, layer: usize, kv_head: usize) -> Range<usize> {
        let rows = 2 * self.config.head_size;
        let first = (layer * self.config.kv_heads + kv_head) * rows;
        first..first + rows
    }

    fn store(&self, layer: usize, position: usize, keys_and_values: &[f32], pages: &mut [Page]) {
        let head_size = self.config.head_size;
        let (page, slot) = (Arc::make_mut(&mut pages[position / PAGE]), position % PAGE);
        let (keys, values) = keys_and_values.split_at(keys_and_values.len() / 2);
        for (head, (key, value)) in keys
            .chunks(head_size)
            .zip(values.chunks(head_size))
            .enumerate()
        {
            let (key_rows, value_rows) = page[self.rows(layer, head)].split_at_mut(head_size);
            key_rows
                .iter_mut()
                .zip(key)
                .for_each(|(row, key)| row[slot] = *key);
            for (rows, value) in value_rows.chunks_mut(PAGE).zip(value.as_chunks().0) {
                rows[slot] = *value;
            }
        }
    }
}

fn rotate(head: &mut [f32], rotations: &[(f32, f32)]) {
    let (first, second) = head.split_at_mut(rotations.len());
    for ((a, b), (sin, cos)) in first.iter_mut().zip(second).zip(rotations) {
        (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
    }
}

/// One query against the first `seen` positions. Later slots of a page may hold anything.
#[inline(always)]
fn attend(
    query: &[f32],
    pages: &[Page],
    rows: &Range<usize>,
    seen: usize,
    scores: &mut Vec<[f32; LANES]>,
    out: &mut [f32],
) {
    let scale = 1.0 / (query.len() as f32).sqrt();
    scores.clear();
    scores.resize(pages.len(), [0.0; LANES]);
    for (page, scores) in pages.iter().zip(&mut *scores) {
        float::add_weighted(scores, query, &page[rows.clone()]);
        scores.iter_mut().for_each(|score| *score *= scale);
    }
    scores.as_flattened_mut()[seen..].fill(f32::NEG_INFINITY);
    let total = float::exponentiate(scores);

    for (page, weights) in pages.iter().zip(scores.as_flattened()[..seen].chunks(PAGE)) {
        let values = page[rows.clone()][query.len()..].chunks(PAGE);
        for (sums, values) in out.as_chunks_mut().0.iter_mut().zip(values) {
            float::add_weighted(sums, weights, values);
        }
    }
    out.iter_mut().for_each(|sum| *sum /= total);
}
