//! The shape of a model, from its `config.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::files::read_json;
use crate::kernels::BLOCK;

/// No real model has a larger dimension; the bound keeps products of sizes from overflowing.
const MAX_SIZE: usize = 1 << 20;
const MAX_LAYERS_OR_HEADS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(super) layers: usize,
    pub(super) hidden: usize,
    pub(super) feed_forward: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_size: usize,
    pub(super) norm_epsilon: f32,
    pub(super) rope_theta: f64,
    pub(super) tied_embeddings: bool,
}

#[derive(Deserialize)]
struct Written {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let json: Value = read_json(&path)?;
        refuse_variants(&json, &path)?;
        let written = Written::deserialize(&json).map_err(Error::in_file(&path))?;
        let heads = written.num_attention_heads;
        let theta = json["rope_theta"]
            .as_f64()
            .or(json["rope_parameters"]["rope_theta"].as_f64());
        let config = Self {
            vocabulary: written.vocab_size,
            context: written.max_position_embeddings,
            layers: written.num_hidden_layers,
            hidden: written.hidden_size,
            feed_forward: written.intermediate_size,
            heads,
            kv_heads: written.num_key_value_heads.unwrap_or(heads),
            head_size: written
                .head_dim
                .unwrap_or(written.hidden_size / heads.max(1)),
            norm_epsilon: written.rms_norm_eps,
            rope_theta: theta.unwrap_or(10_000.0),
            tied_embeddings: written.tie_word_embeddings,
        };
        let (most, kv_heads) = (MAX_LAYERS_OR_HEADS, config.kv_heads);
        for (key, size, step, limit) in [
            ("vocab_size", config.vocabulary, 1, MAX_SIZE),
            ("max_position_embeddings", config.context, 1, MAX_SIZE),
            ("num_hidden_layers", config.layers, 1, most),
            ("hidden_size", config.hidden, BLOCK, MAX_SIZE),
            ("intermediate_size", config.feed_forward, BLOCK, MAX_SIZE),
            ("num_key_value_heads", kv_heads, 1, most),
            ("num_attention_heads", heads, kv_heads, most),
            ("head_dim", config.head_size, BLOCK, MAX_SIZE),
        ] {
            if !(1..=limit).contains(&size) || !size.is_multiple_of(step) {
                let problem = format!(
                    "`{key}` is {size}; it must be a multiple of {step}, from {step} to {limit}"
                );
                return Err(Error::model(&path, problem));
            }
        }
        Ok(config)
    }
}

/// Refuses whatever would load and then compute the wrong thing.
fn refuse_variants(json: &Value, path: &Path) -> Result<()> {
    const FIX: &str = "Serve this model with Ollama or llama.cpp, and point `model.endpoint` at it";
    let refuse = |problem: String| Err(Error::model(path, format!("{problem}. {FIX}")));
    if json["model_type"] != "llama" {
        let kind = &json["model_type"];
        return refuse(format!(
            "the architecture is {kind}, and `provider: local` runs only \"llama\""
        ));
    }
    for (pointer, plain) in [
        ("/hidden_act", Value::from("silu")),
        ("/attention_bias", false.into()),
        ("/mlp_bias", false.into()),
        ("/rope_interleaved", false.into()),
        ("/rope_scaling", Value::Null),
        ("/rope_parameters/rope_type", "default".into()),
        ("/quantization_config", Value::Null),
    ] {
        let (key, value) = (&pointer[1..], json.pointer(pointer));
        if let Some(value) = value.filter(|value| !value.is_null() && **value != plain) {
            return refuse(format!("`provider: local` cannot run `{key}: {value}`"));
        }
    }
    Ok(())
}
