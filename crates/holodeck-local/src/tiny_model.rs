//! A seeded random model, small enough to make afresh in each test.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const HIDDEN: usize = 64;
pub(crate) const HEADS: usize = 4;
pub(crate) const KV_HEADS: usize = 2;
pub(crate) const HEAD_SIZE: usize = 64;
pub(crate) const LAYERS: usize = 2;
pub(crate) const CONTEXT: usize = 2048;
/// A token for each byte, whose id is the byte, and the two markers.
pub(crate) const VOCABULARY: usize = 258;
const FEED_FORWARD: usize = 96;

pub(crate) struct TinyModel {
    root: TempDir,
    /// Shapes and values. Each value is exact in 8 bits, so quantising loses nothing.
    pub(crate) tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl TinyModel {
    pub(crate) fn new(seed: u64) -> Self {
        let model = Self {
            root: TempDir::new().unwrap(),
            tensors: random_tensors(seed),
        };
        fs::create_dir(model.folder()).unwrap();
        model.write(
            "config.json",
            &json!({
                "model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": CONTEXT,
                "num_hidden_layers": LAYERS, "hidden_size": HIDDEN, "intermediate_size": FEED_FORWARD,
                "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": HEAD_SIZE,
                "rms_norm_eps": 1e-5, "rope_theta": 500,
            }),
        );
        let template = "{% for m in messages %}{% if loop.first and m.role != 'system' %}\
            {{ '<|im_start|>system\nBe tiny<|im_end|>\n' }}{% endif %}\
            {{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}{{ '<|im_start|>assistant\n' }}";
        model.write("tokenizer_config.json", &json!({"chat_template": template}));
        model.write("tokenizer.json", &tokenizer());
        model.save("model.safetensors", |_| true);
        model
    }

    pub(crate) fn root(&self) -> &Path {
        self.root.path()
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.root().join("model")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.root().join("cache")
    }

    pub(crate) fn write(&self, file: &str, json: &Value) {
        fs::write(self.folder().join(file), json.to_string()).unwrap();
    }

    /// Sets one key of one of the JSON files.
    pub(crate) fn set(&self, file: &str, key: &str, value: Value) {
        let mut json: Value = crate::files::read_json(&self.folder().join(file)).unwrap();
        json[key] = value;
        self.write(file, &json);
    }

    pub(crate) fn save(&self, file: &str, wanted: impl Fn(&str) -> bool) {
        let views =
            self.tensors
                .iter()
                .filter(|(name, _)| wanted(name))
                .map(|(name, (shape, values))| {
                    (
                        name,
                        TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))
                            .unwrap(),
                    )
                });
        fs::write(
            self.folder().join(file),
            safetensors::serialize(views, None).unwrap(),
        )
        .unwrap();
    }

    /// Replaces the one file of weights with two and an index.
    pub(crate) fn shard(&self) {
        fs::remove_file(self.folder().join("model.safetensors")).unwrap();
        let shard = |name: &str| {
            if name.contains("mlp") {
                "a.safetensors"
            } else {
                "b.safetensors"
            }
        };
        for file in ["a.safetensors", "b.safetensors"] {
            self.save(file, |name| shard(name) == file);
        }
        let map: BTreeMap<_, _> = self
            .tensors
            .keys()
            .map(|name| (name, shard(name)))
            .collect();
        self.write("model.safetensors.index.json", &json!({"weight_map": map}));
    }
}

fn random_tensors(seed: u64) -> BTreeMap<String, (Vec<usize>, Vec<f32>)> {
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), vec![VOCABULARY, HIDDEN]),
        ("lm_head".to_owned(), vec![VOCABULARY, HIDDEN]),
        ("model.norm".to_owned(), vec![HIDDEN]),
    ];
    for layer in 0..LAYERS {
        let parts = [
            ("input_layernorm", vec![HIDDEN]),
            ("self_attn.q_proj", vec![HEADS * HEAD_SIZE, HIDDEN]),
            ("self_attn.k_proj", vec![KV_HEADS * HEAD_SIZE, HIDDEN]),
            ("self_attn.v_proj", vec![KV_HEADS * HEAD_SIZE, HIDDEN]),
            ("self_attn.o_proj", vec![HIDDEN, HEADS * HEAD_SIZE]),
            ("post_attention_layernorm", vec![HIDDEN]),
            ("mlp.gate_proj", vec![FEED_FORWARD, HIDDEN]),
            ("mlp.up_proj", vec![FEED_FORWARD, HIDDEN]),
            ("mlp.down_proj", vec![HIDDEN, FEED_FORWARD]),
        ];
        shapes.extend(parts.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape)));
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    let tensor = |(name, shape): (String, Vec<usize>)| {
        let value = |index| match (shape.len(), index % 32) {
            (1, _) => 0.5 + rng.f32(),
            (_, 0) => {
                if rng.bool() {
                    127.0 / 512.0
                } else {
                    -127.0 / 512.0
                }
            }
            _ => f32::from(rng.i8(-127..=127)) / 512.0,
        };
        let values = (0..shape.iter().product::<usize>()).map(value).collect();
        (format!("{name}.weight"), (shape, values))
    };
    shapes.into_iter().map(tensor).collect()
}

fn tokenizer() -> Value {
    let mut stand_ins = '\u{100}'..;
    let mut spell = |byte: u8| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff => char::from(byte),
        _ => stand_ins.next().unwrap(),
    };
    let vocab: BTreeMap<_, _> = (0..=255).map(|byte| (spell(byte), byte)).collect();
    let marker = |id: u32, content: &str, special: bool| {
        json!({
            "id": id, "content": content, "special": special,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    json!({
        // Some fine-tuned models leave a marker ordinary.
        "added_tokens": [marker(256, "<|im_start|>", false), marker(257, "<|im_end|>", true)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    })
}
