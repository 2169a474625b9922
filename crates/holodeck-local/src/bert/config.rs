//! The settings of a model in the layout of sentence-transformers.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::files::read_json;
use crate::kernels::float::LANES;
use crate::vocabulary::TOKENIZER_CONFIG;

pub(crate) const CONFIG: &str = "config.json";
const MODULES: &str = "modules.json";
const SENTENCES: &str = "sentence_bert_config.json";
const POOLING: &str = "1_Pooling/config.json";
/// What [`Recipe::read`] needs beside [`CONFIG`].
pub(crate) const RECIPE_FILES: [&str; 4] = [MODULES, SENTENCES, POOLING, TOKENIZER_CONFIG];

/// The shape of the network.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub(super) hidden_size: usize,
    pub(super) intermediate_size: usize,
    pub(super) num_attention_heads: usize,
    pub(super) num_hidden_layers: usize,
    pub(super) max_position_embeddings: usize,
    pub(crate) vocab_size: usize,
    pub(super) type_vocab_size: usize,
    pub(super) layer_norm_eps: f32,
}

impl Config {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(CONFIG);
        let json: Value = read_json(&path)?;
        let refuse = |problem: String| Err(Error::model(&path, problem));
        for (key, runs) in [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ] {
            if let Some(found) = json.get(key).filter(|found| *found != runs) {
                return refuse(format!(
                    "`{key}` is {found}, and `local` embeds only with \"{runs}\""
                ));
            }
        }
        let config: Self = serde_json::from_value(json).map_err(Error::in_file(&path))?;
        let fits = |size: usize, unit: usize| size > 0 && size.is_multiple_of(unit);
        let heads = config.num_attention_heads.saturating_mul(LANES);
        let has_lanes = fits(config.hidden_size, heads) && fits(config.intermediate_size, LANES);
        if !has_lanes || config.type_vocab_size == 0 {
            return refuse(format!(
                "the sizes of a head and of the layers must be multiples of {LANES}"
            ));
        }
        Ok(config)
    }
}

/// What is done to a text before the network, and to its tokens after it.
pub(crate) struct Recipe {
    pub(crate) max_tokens: usize,
    pub(crate) lower_case: bool,
    /// The first token stands for the text, in place of the mean of all.
    pub(super) pools_first: bool,
    pub(super) normalises: bool,
}

impl Recipe {
    pub(crate) fn read(folder: &Path, config: &Config) -> Result<Self> {
        let refuse = |file, problem: &str| Err(Error::model(&folder.join(file), problem));
        let modules: Vec<Value> = read_json(&folder.join(MODULES))?;
        let types = modules.iter().map(|it| it["type"].as_str().unwrap_or("?"));
        let steps: Vec<_> = types.filter_map(|name| name.rsplit('.').next()).collect();
        let normalises = match steps[..] {
            ["Transformer", "Pooling"] => false,
            ["Transformer", "Pooling", "Normalize"] => true,
            _ => {
                let problem = format!(
                    "it lists {steps:?}, and `local` runs only Transformer, Pooling and Normalize"
                );
                return refuse(MODULES, &problem);
            }
        };
        let pooling: serde_json::Map<String, Value> = read_json(&folder.join(POOLING))?;
        let modes =
            pooling
                .iter()
                .filter_map(|(key, value)| match key.strip_prefix("pooling_mode")? {
                    "" => Some(value.as_str().unwrap_or("?")),
                    mode => (value == true).then_some(mode),
                });
        let pools_first = match modes.collect::<Vec<_>>()[..] {
            ["mean" | "_mean_tokens"] => false,
            ["cls" | "_cls_token"] => true,
            _ => {
                return refuse(
                    POOLING,
                    "`local` pools only by the mean, or by the CLS token",
                );
            }
        };
        let sentences: Value = read_json(&folder.join(SENTENCES))?;
        let tokenizer: Value = read_json(&folder.join(TOKENIZER_CONFIG))?;
        let stated = sentences["max_seq_length"].as_u64();
        let stated = stated.or(tokenizer["model_max_length"].as_u64());
        let max_tokens = stated
            .unwrap_or(u64::MAX)
            .min(config.max_position_embeddings as u64) as usize;
        if max_tokens < 3 {
            return refuse(SENTENCES, "`max_seq_length` leaves no room for text");
        }
        Ok(Self {
            max_tokens,
            lower_case: sentences["do_lower_case"] == true,
            pools_first,
            normalises,
        })
    }
}
