//! The forward pass of a BERT sentence model.

mod config;
mod weights;

use std::path::Path;

pub(crate) use config::{CONFIG, Config, RECIPE_FILES, Recipe};
use weights::{Norm, Weights};

use crate::error::Result;
use crate::kernels::Simd;
use crate::kernels::float::{LANES, add_weighted, exponentiate, gelu, rms_norm};

pub(crate) struct Bert {
    config: Config,
    pub(crate) recipe: Recipe,
    weights: Weights,
}

impl Bert {
    /// `file` is the content of `path`, which holds the weights.
    pub(crate) fn new(config: Config, recipe: Recipe, path: &Path, file: &[u8]) -> Result<Self> {
        Ok(Self {
            weights: Weights::read(path, file, &config)?,
            config,
            recipe,
        })
    }

    pub(crate) fn dimensions(&self) -> usize {
        self.config.hidden_size
    }

    /// One vector for each text. Their tokens pass the layers end to end, with no padding.
    pub(crate) fn embed(&self, texts: &[&[u32]], simd: Simd) -> Vec<Vec<f32>> {
        let Self { weights, .. } = self;
        let hidden = self.dimensions();
        let (mut states, mut places) = (Vec::new(), Vec::new());
        for tokens in texts {
            for (token, position) in tokens.iter().zip(weights.positions.chunks_exact(hidden)) {
                let word = &weights.words[*token as usize * hidden..];
                states.extend(
                    word.iter()
                        .zip(&weights.segments)
                        .zip(position)
                        .map(|((a, b), c)| a + b + c),
                );
            }
            places.push(states.len() - tokens.len() * hidden..states.len());
        }
        self.normalise(&mut states, &[], &weights.norm, simd);
        for layer in &weights.layers {
            let projected = layer.attention.apply(&states, simd);
            let mut mixed = vec![0.0; states.len()];
            for place in &places {
                let (projected, mixed) = (
                    &projected[3 * place.start..3 * place.end],
                    &mut mixed[place.clone()],
                );
                simd.run(
                    #[inline(always)]
                    || self.attend(projected, mixed),
                );
            }
            self.normalise(
                &mut states,
                &layer.attended.apply(&mixed, simd),
                &layer.attended_norm,
                simd,
            );
            let mut wide = layer.up.apply(&states, simd);
            simd.run(
                #[inline(always)]
                || gelu(&mut wide),
            );
            self.normalise(
                &mut states,
                &layer.down.apply(&wide, simd),
                &layer.down_norm,
                simd,
            );
        }
        places
            .into_iter()
            .map(|place| self.pool(&states[place]))
            .collect()
    }

    /// Every token of one text attends to all of them.
    #[inline(always)]
    fn attend(&self, projected: &[f32], mixed: &mut [f32]) {
        let hidden = self.dimensions();
        let width = hidden / self.config.num_attention_heads;
        let tokens = mixed.len() / hidden;
        let scale = 1.0 / (width as f32).sqrt();
        let mut scores = vec![[0.0; LANES]; tokens.div_ceil(LANES)];
        let mut keys = vec![[0.0; LANES]; scores.len() * width];
        let mut values = vec![[0.0; LANES]; width / LANES * tokens];
        for head in (0..hidden).step_by(width) {
            for (token, row) in projected.chunks_exact(3 * hidden).enumerate() {
                for (at, key) in row[hidden + head..][..width].iter().enumerate() {
                    keys[token / LANES * width + at][token % LANES] = key * scale;
                }
                for (part, value) in row[2 * hidden + head..][..width]
                    .as_chunks()
                    .0
                    .iter()
                    .enumerate()
                {
                    values[part * tokens + token] = *value;
                }
            }
            for (row, out) in projected
                .chunks_exact(3 * hidden)
                .zip(mixed.chunks_exact_mut(hidden))
            {
                for (sums, keys) in scores.iter_mut().zip(keys.chunks_exact(width)) {
                    *sums = [0.0; LANES];
                    add_weighted(sums, &row[head..][..width], keys);
                }
                scores.as_flattened_mut()[tokens..].fill(f32::NEG_INFINITY);
                let total = exponentiate(&mut scores);
                for (sums, values) in out[head..][..width]
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(values.chunks_exact(tokens))
                {
                    add_weighted(sums, scores.as_flattened(), values);
                    sums.iter_mut().for_each(|sum| *sum /= total);
                }
            }
        }
    }

    /// Adds `change` to the states, then gives each a mean of zero and a learnt spread.
    fn normalise(&self, states: &mut [f32], change: &[f32], norm: &Norm, simd: Simd) {
        simd.run(
            #[inline(always)]
            || {
                states
                    .iter_mut()
                    .zip(change)
                    .for_each(|(value, change)| *value += change);
                for state in states.chunks_exact_mut(self.dimensions()) {
                    let mean = state.iter().sum::<f32>() / state.len() as f32;
                    state.iter_mut().for_each(|value| *value -= mean);
                    rms_norm(state, &norm.weight, self.config.layer_norm_eps);
                    state
                        .iter_mut()
                        .zip(&norm.bias)
                        .for_each(|(value, bias)| *value += bias);
                }
            },
        );
    }

    fn pool(&self, states: &[f32]) -> Vec<f32> {
        let count = if self.recipe.pools_first {
            1
        } else {
            states.len() / self.dimensions()
        };
        let mut vector = vec![0.0; self.dimensions()];
        for state in states.chunks_exact(vector.len()).take(count) {
            vector
                .iter_mut()
                .zip(state)
                .for_each(|(sum, value)| *sum += value);
        }
        let divisor = if self.recipe.normalises {
            vector.iter().map(|x| x * x).sum::<f32>().sqrt()
        } else {
            count as f32
        };
        vector.iter().map(|sum| sum / divisor).collect()
    }
}
