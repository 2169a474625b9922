//! The route for embeddings.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Reply, Request};
use crate::loopback::lock;

/// Enough that few words of a test share a place.
const DIMENSIONS: u64 = 512;

type Script = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

#[derive(Default)]
pub(super) struct Embeddings {
    pub(super) requests: Mutex<Vec<Request>>,
    pub(super) script: Mutex<Option<Script>>,
}

impl Embeddings {
    pub(super) fn answer(&self, request: &Request, records: bool) -> Reply {
        if records {
            lock(&self.requests).push(request.clone());
        }
        let script = lock(&self.script).clone();
        script.and_then(|script| script(request)).unwrap_or_else(|| {
            let dimensions = request.body["dimensions"].as_u64().unwrap_or(DIMENSIONS).max(1);
            let item = |(index, text)| json!({"object": "embedding", "index": index, "embedding": bag_of_words(text, dimensions)});
            let data: Value = texts(request).enumerate().map(item).collect();
            Reply::status(200, json!({"object": "list", "model": request.body["model"], "data": data}))
        })
    }
}

impl fmt::Debug for Embeddings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embeddings")
            .field("requests", &self.requests)
            .finish_non_exhaustive()
    }
}

pub(super) fn texts(request: &Request) -> impl Iterator<Item = &str> {
    let input = &request.body["input"];
    input
        .as_array()
        .map_or(std::slice::from_ref(input), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

/// Of length 1. FNV-1a gives each word its place, the same on every run.
fn bag_of_words(text: &str, dimensions: u64) -> Vec<f64> {
    let text = text.to_lowercase();
    let words: Vec<&str> = text
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut counts = vec![0.0; dimensions as usize];
    for word in if words.is_empty() { &[""] } else { &words[..] } {
        let hash = word.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        counts[((hash ^ (hash >> 32)) % dimensions) as usize] += 1.0;
    }
    let length = counts.iter().map(|count| count * count).sum::<f64>().sqrt();
    counts.iter().map(|count| count / length).collect()
}
