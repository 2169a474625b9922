//! A BERT encoder's tensors, read into memory.

use std::path::Path;

use safetensors::SafeTensors;

use super::Config;
use crate::error::{Error, Result};
use crate::kernels::Dense;
use crate::llama::checked_decoder;

pub(super) struct Weights {
    pub(super) words: Vec<f32>,
    pub(super) positions: Vec<f32>,
    pub(super) segments: Vec<f32>,
    pub(super) norm: Norm,
    pub(super) layers: Vec<Layer>,
}

pub(super) struct Layer {
    /// Queries, keys and values, side by side.
    pub(super) attention: Dense,
    pub(super) attended: Dense,
    pub(super) attended_norm: Norm,
    pub(super) up: Dense,
    pub(super) down: Dense,
    pub(super) down_norm: Norm,
}

pub(super) struct Norm {
    pub(super) weight: Vec<f32>,
    pub(super) bias: Vec<f32>,
}

impl Weights {
    /// `file` is the content of `path`.
    pub(super) fn read(path: &Path, file: &[u8], config: &Config) -> Result<Self> {
        let tensors =
            SafeTensors::deserialize(file).map_err(|cause| Error::not_safetensors(path, cause))?;
        let tensor = |name: &str, shape: &[usize]| {
            let view = tensors
                .tensor(name)
                .or_else(|_| tensors.tensor(&format!("bert.{name}")));
            let view = view
                .map_err(|_| Error::model(path, format!("the weights have no tensor `{name}`")))?;
            checked_decoder(path, name, &view, shape).map(|decode| decode(view.data()))
        };
        let (hidden, wide) = (config.hidden_size, config.intermediate_size);
        let table = |name: &str, rows| {
            let name = format!("embeddings.{name}_embeddings.weight");
            tensor(&name, &[rows, hidden])
        };
        let norm = |name: &str| -> Result<Norm> {
            let part = |part: &str| tensor(&format!("{name}.LayerNorm.{part}"), &[hidden]);
            let (weight, bias) = (part("weight")?, part("bias")?);
            Ok(Norm { weight, bias })
        };
        let layer = |index| {
            let prefix = format!("encoder.layer.{index}");
            let dense = |names: &[&str], outputs, inputs| -> Result<Dense> {
                let (mut weights, mut bias) = (Vec::new(), Vec::new());
                for name in names {
                    let name = format!("{prefix}.{name}");
                    weights.extend(tensor(&format!("{name}.weight"), &[outputs, inputs])?);
                    bias.extend(tensor(&format!("{name}.bias"), &[outputs])?);
                }
                Ok(Dense::new(&weights, bias))
            };
            let attention = ["query", "key", "value"].map(|part| format!("attention.self.{part}"));
            Ok(Layer {
                attention: dense(&attention.each_ref().map(String::as_str), hidden, hidden)?,
                attended: dense(&["attention.output.dense"], hidden, hidden)?,
                attended_norm: norm(&format!("{prefix}.attention.output"))?,
                up: dense(&["intermediate.dense"], wide, hidden)?,
                down: dense(&["output.dense"], hidden, wide)?,
                down_norm: norm(&format!("{prefix}.output"))?,
            })
        };
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            segments: table("token_type", config.type_vocab_size)?,
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
        })
    }
}
