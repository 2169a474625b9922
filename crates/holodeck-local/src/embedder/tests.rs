use std::collections::HashMap;
use std::sync::Mutex;

use holodeck_core::agent::ModelConfig;
use holodeck_core::{BackendConfig, BackendFactory, EmbedderConfig};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::LocalFactory;

/// A model of one layer that knows three words and reads six tokens.
fn model(mut weight: impl FnMut() -> f32) -> TempDir {
    let folder = TempDir::new().unwrap();
    let words = json!({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "b": 4, "c": 5});
    let config = json!({
        "model_type": "bert", "hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 1, "num_hidden_layers": 1,
        "max_position_embeddings": 8, "vocab_size": 6, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "[UNK]"},
    });
    fs::create_dir(folder.path().join("1_Pooling")).unwrap();
    for (file, json) in [
        (CONFIG, config),
        (TOKENIZER, tokenizer),
        ("tokenizer_config.json", json!({})),
        (
            "modules.json",
            json!([{"type": "m.Transformer"}, {"type": "m.Pooling"}, {"type": "m.Normalize"}]),
        ),
        ("sentence_bert_config.json", json!({"max_seq_length": 6})),
        (
            "1_Pooling/config.json",
            json!({"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false}),
        ),
    ] {
        write(&folder, file, json);
    }
    let mut shapes = Vec::new();
    for (table, rows) in [("word", 6), ("position", 8), ("token_type", 2)] {
        shapes.push((
            format!("embeddings.{table}_embeddings.weight"),
            vec![rows, 64],
        ));
    }
    let square = ["self.query", "self.key", "self.value", "output.dense"]
        .map(|name| (format!("attention.{name}"), vec![64, 64]));
    let rest = [
        ("intermediate.dense", &[32, 64][..]),
        ("output.dense", &[64, 32]),
        ("output.LayerNorm", &[64]),
        ("attention.output.LayerNorm", &[64]),
    ];
    let layer = square
        .into_iter()
        .chain(rest.map(|(name, shape)| (name.to_owned(), shape.to_vec())));
    let layer = layer.map(|(name, shape)| (format!("encoder.layer.0.{name}"), shape));
    for (name, shape) in layer.chain([("embeddings.LayerNorm".to_owned(), vec![64])]) {
        shapes.extend([
            (format!("{name}.bias"), vec![shape[0]]),
            (format!("{name}.weight"), shape),
        ]);
    }
    let data: Vec<Vec<f32>> = shapes
        .iter()
        .map(|(_, shape)| {
            (0..shape.iter().product())
                .map(|_: usize| weight())
                .collect()
        })
        .collect();
    let views = shapes.into_iter().zip(&data).map(|((name, shape), data)| {
        (
            name,
            TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(data)).unwrap(),
        )
    });
    fs::write(
        folder.path().join(WEIGHTS),
        safetensors::serialize(views.collect::<HashMap<_, _>>(), None).unwrap(),
    )
    .unwrap();
    folder
}

fn random_model(seed: u64) -> TempDir {
    let mut random = fastrand::Rng::with_seed(seed);
    model(|| random.f32() - 0.5)
}

fn write(folder: &TempDir, file: &str, json: Value) {
    fs::write(folder.path().join(file), json.to_string()).unwrap();
}

/// The chat model does not exist, so loading it would fail.
fn config(folder: &TempDir) -> EmbedderConfig {
    let mut config = EmbedderConfig::new(BackendConfig::new(
        ModelConfig::new("local", "./no-chat-model"),
        "",
    ));
    (config.connection.base_dir, config.model) = (folder.path().to_owned(), Some(".".into()));
    config
}

async fn embedder(config: &EmbedderConfig) -> Arc<dyn Embedder> {
    LocalFactory.create_embedder(config).await.unwrap()
}

#[tokio::test]
async fn a_vector_does_not_depend_on_the_other_texts() {
    let embedder = embedder(&config(&random_model(1))).await;
    let texts = ["a b", "b a", "", "c unknown c"].repeat(80);
    let vectors = embedder.embed(&texts).await.unwrap();
    assert!(
        vectors.len() == 320
            && vectors[0] != vectors[1]
            && embedder.embed(&[]).await.unwrap().is_empty()
    );
    for (index, text) in texts[..4].iter().enumerate() {
        let alone = embedder.embed(&[text]).await.unwrap().remove(0);
        assert!(
            vectors[index..]
                .iter()
                .step_by(4)
                .all(|vector| *vector == alone)
        );
        assert!((alone.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-5);
    }
}

#[tokio::test]
async fn a_long_text_is_cut_with_one_warning() {
    let (folder, heard) = (random_model(1), Arc::new(Mutex::new(Vec::new())));
    let (mut config, sink) = (config(&folder), heard.clone());
    config.connection.notices =
        Notices::new(move |notice| sink.lock().unwrap().push(format!("{notice:?}")));
    let embedder = embedder(&config).await;
    let whole = embedder.embed(&["a b c a"]).await.unwrap().remove(0);
    assert!(heard.lock().unwrap().is_empty());
    assert_eq!(
        embedder
            .embed(&["a b c a b", &"a b c a é ".repeat(100_000)])
            .await
            .unwrap(),
        [whole.clone(), whole]
    );
    assert!(matches!(&heard.lock().unwrap()[..], [warning] if warning.contains("first 6 tokens")));
}

#[tokio::test]
async fn the_identity_follows_the_files() {
    let pooled = random_model(1);
    write(
        &pooled,
        "1_Pooling/config.json",
        json!({"pooling_mode": "cls"}),
    );
    let mut seen = Vec::new();
    for folder in [random_model(1), random_model(1), random_model(2), pooled] {
        let embedder = embedder(&config(&folder)).await;
        seen.push((
            embedder.identity().to_owned(),
            embedder.embed(&["a b"]).await.unwrap(),
        ));
    }
    assert!(
        seen[0] == seen[1]
            && seen[2..]
                .iter()
                .all(|other| other.0 != seen[0].0 && other.1 != seen[0].1)
    );
}

#[tokio::test]
async fn what_cannot_be_run_is_refused_with_the_reason() {
    let refusal = async |config: &EmbedderConfig| {
        LocalFactory
            .create_embedder(config)
            .await
            .err()
            .unwrap()
            .to_string()
    };
    for (file, json, cause) in [
        (CONFIG, json!({"model_type": "mpnet"}), "\"mpnet\""),
        (
            "modules.json",
            json!([{"type": "m.Transformer"}, {"type": "m.Pooling"}, {"type": "m.Dense"}]),
            "Dense",
        ),
        (
            "1_Pooling/config.json",
            json!({"pooling_mode_max_tokens": true}),
            "pools only",
        ),
        (WEIGHTS, json!({}), "not a whole safetensors file"),
    ] {
        let folder = random_model(1);
        write(&folder, file, json);
        let error = refusal(&config(&folder)).await;
        assert!(error.contains(file) && error.contains(cause), "{error}");
    }
    let folder = model(|| f32::NAN);
    let mut config = config(&folder);
    assert!(
        embedder(&config)
            .await
            .embed(&["a"])
            .await
            .unwrap_err()
            .to_string()
            .contains("not finite")
    );
    config.dimensions = Some(1536);
    assert!(refusal(&config).await.contains("64 dimensions, not 1536"));
    for (name, cause) in [
        ("text-embedding-3-small", "owner/name"),
        ("./gone", "no such folder"),
    ] {
        config.model = Some(name.into());
        assert!(refusal(&config).await.contains(cause));
    }
}
