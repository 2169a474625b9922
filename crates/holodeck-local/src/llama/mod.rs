//! The forward pass of the Llama architecture.

mod attention;
mod config;
mod convert;
mod sequence;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;

pub(crate) use config::Config;
pub(crate) use convert::{WEIGHTS, WEIGHTS_INDEX, checked_decoder, shard_names};
pub(crate) use sequence::{PrefixCache, Sequence};

use crate::error::{Error, Result};
use crate::kernels::{Workers, float};
use attention::Attention;
use weights::Weights;

/// Tokens that share one pass over the weights.
const BATCH: usize = 64;

pub(crate) struct Llama {
    pub(crate) config: Config,
    weights: Weights,
    workers: Workers,
}

impl Llama {
    /// `progress` hears of the conversion, if `cache` has no quantised copy yet.
    pub(crate) fn load(
        folder: &Path,
        config: Config,
        cache: &Path,
        workers: Workers,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        let weights = Weights::open(folder, &config, cache, &workers, progress)?;
        Ok(Self {
            config,
            weights,
            workers,
        })
    }

    /// Appends `tokens`, at least one, to `sequence` and returns the logits of the next token.
    /// If `cancelled` says so, the sequence keeps the batches that were finished.
    pub(crate) fn extend(
        &self,
        sequence: &mut Sequence,
        tokens: &[u32],
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<f32>> {
        self.workers.enter(|| {
            let mut states = Vec::new();
            for batch in tokens.chunks(BATCH) {
                states = self.run_layers(sequence, batch, cancelled)?;
            }
            let last = &states[states.len() - self.config.hidden..];
            let last = self.normalise(last, self.weights.final_norm());
            Ok(self.weights.output().multiply(&last, &self.workers))
        })
    }

    fn run_layers(
        &self,
        sequence: &mut Sequence,
        tokens: &[u32],
        cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<f32>> {
        let workers = &self.workers;
        let positions = sequence.len()..sequence.len() + tokens.len();
        let attention = Attention::new(&self.config, positions, &mut sequence.pages);
        let embeddings = self.weights.embeddings();
        let mut states: Vec<_> = tokens
            .iter()
            .flat_map(|t| embeddings.row(*t as usize))
            .collect();
        for index in 0..self.config.layers {
            if cancelled() {
                return Err(Error::Cancelled);
            }
            let layer = self.weights.layer(index);

            let input = self.normalise(&states, layer.attention_norm);
            let projected = layer.query_key_value.multiply(&input, workers);
            let attended = attention.run(index, projected, &mut sequence.pages, workers);
            add(
                &mut states,
                &layer.attention_out.multiply(&attended, workers),
            );

            let input = self.normalise(&states, layer.feed_forward_norm);
            let gated = self.gate(&layer.gate_up.multiply(&input, workers));
            add(&mut states, &layer.down.multiply(&gated, workers));
        }
        sequence.tokens.extend(tokens);
        Ok(states)
    }

    fn normalise(&self, states: &[f32], weights: &[f32]) -> Vec<f32> {
        let mut states = states.to_vec();
        for state in states.chunks_mut(self.config.hidden) {
            float::rms_norm(state, weights, self.config.norm_epsilon);
        }
        states
    }

    fn gate(&self, gate_up: &[f32]) -> Vec<f32> {
        let size = self.config.feed_forward;
        let mut out = vec![0.0; gate_up.len() / 2];
        self.workers.for_each(
            out.chunks_mut(size).zip(gate_up.chunks(2 * size)),
            |(out, both)| {
                self.workers.simd.run(
                    #[inline(always)]
                    || float::swiglu(out, &both[..size], &both[size..]),
                );
            },
        );
        out
    }
}

fn add(states: &mut [f32], change: &[f32]) {
    states
        .iter_mut()
        .zip(change)
        .for_each(|(state, change)| *state += change);
}
