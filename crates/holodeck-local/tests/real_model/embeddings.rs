//! Against vectors that `embeddings.py` took from sentence-transformers.
//! `HOLODECK_TEST_EMBEDDINGS` names another file that it wrote.

use holodeck_core::{BackendFactory, EmbedderConfig};
use holodeck_local::LocalFactory;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    model: String,
    vectors: Vec<(String, Vec<f32>)>,
}

#[tokio::test]
#[ignore = "needs the model from the hub; .ci/run runs it"]
async fn vectors_agree_with_sentence_transformers() {
    let other = std::env::var("HOLODECK_TEST_EMBEDDINGS")
        .ok()
        .map(|path| std::fs::read_to_string(path).unwrap());
    let reference: Reference =
        serde_json::from_str(other.as_deref().unwrap_or(include_str!("embeddings.json"))).unwrap();
    let mut config = EmbedderConfig::new(crate::config("", 1));
    config.model = other.map(|_| reference.model);
    let texts: Vec<&str> = reference
        .vectors
        .iter()
        .map(|(text, _)| text.as_str())
        .collect();
    let vectors = LocalFactory::default()
        .create_embedder(&config)
        .await
        .unwrap()
        .embed(&texts)
        .await
        .unwrap();
    assert!(vectors.len() == texts.len() && !texts.is_empty());
    for ((text, expected), found) in reference.vectors.iter().zip(vectors) {
        let difference = expected
            .iter()
            .zip(&found)
            .map(|(a, b)| (a - b).abs())
            .fold(0.0, f32::max);
        println!("{difference:.1e} at most for {:.30}", text.trim());
        assert!(
            found.len() == expected.len() && difference < 1e-5,
            "{difference} for {text:?}"
        );
    }
}
