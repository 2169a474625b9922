//! HoloDeck's side of `benches/index.py`: opens a `vectorstore` tool on a prepared folder,
//! asks it each query, and prints the times and the hits as JSON.

#![allow(clippy::print_stdout, reason = "the result is the output")]

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use holodeck_core::{
    BackendError, BackendSelector, Embedder, Environment, Notices, Project, async_trait,
};
use holodeck_knowledge::{IngestOptions, SearchTool};

/// Gives a text the vector whose number it starts with.
struct Table {
    bytes: Vec<u8>,
    dimensions: usize,
    embedded: AtomicUsize,
}

fn number(text: &str) -> usize {
    text.split(' ')
        .next()
        .and_then(|word| word.parse().ok())
        .unwrap_or(usize::MAX)
}

#[async_trait]
impl Embedder for Table {
    fn identity(&self) -> &str {
        "table"
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        self.embedded.fetch_add(texts.len(), Ordering::Relaxed);
        let row = |text: &&str| {
            self.bytes
                .as_chunks()
                .0
                .chunks(self.dimensions)
                .nth(number(text))
        };
        Ok(texts
            .iter()
            .filter_map(row)
            .map(|row| row.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
            .collect())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, dimensions, first_query, end] = &arguments[..] else {
        println!("run this with `.ci/full index`");
        return Ok(());
    };
    let folder = PathBuf::from(folder);
    let bytes = std::fs::read(folder.join("vectors.f32"))?;
    let table = Arc::new(Table {
        bytes,
        dimensions: dimensions.parse()?,
        embedded: AtomicUsize::new(0),
    });

    let started = Instant::now();
    let project = Project::load(&folder.join("agent.yaml"), Environment::default())?;
    let (selector, options, notices) = (
        BackendSelector::new(),
        IngestOptions::default(),
        Notices::default(),
    );
    let tool = &project.agent.tools[0];
    let tool = SearchTool::open(
        tool,
        &project,
        &selector,
        Some(table.clone()),
        &options,
        &notices,
    )
    .await?;
    let embedded = table.embedded.load(Ordering::Relaxed);
    tool.search(first_query).await?;
    let open = started.elapsed().as_secs_f64();

    let (mut seconds, mut hits) = (Vec::new(), Vec::new());
    for query in first_query.parse::<usize>()?..end.parse()? {
        let started = Instant::now();
        let found = tool.search(&query.to_string()).await?;
        seconds.push(started.elapsed().as_secs_f64());
        hits.push(found.passages.into_iter().map(number).collect::<Vec<_>>());
    }
    println!(
        "{}",
        serde_json::json!({"open": open, "embedded": embedded, "seconds": seconds, "hits": hits})
    );
    Ok(())
}
