//! Search by meaning: brings a store up to date with the chunks, then asks it.

use std::collections::HashSet;
use std::sync::Arc;

use holodeck_core::agent::{DatabaseProvider, Tool};
use holodeck_core::{BackendSelector, Embedder, Notices, Project};

use super::notes::{NoteModel, Notes};
use super::{Ranking, top};
use crate::corpus::Chunk;
use crate::error::{KnowledgeError, Result};
use crate::settings::{self, IngestOptions};
use crate::store::{self, Collection, Contents, Entry, Key, Store};

/// Chunks that are embedded and saved together. A kill loses one batch at most.
const BATCH: usize = 128;
/// The same for chunks with notes, in rounds of concurrent model calls.
const NOTE_ROUNDS: usize = 4;

pub(crate) struct Semantic {
    embedder: Arc<dyn Embedder>,
    store: Box<dyn Store>,
    contents: Contents,
    /// Others may be searching what the first `add` will destroy, so that waits for the last vector.
    replaces_a_shared_store: bool,
    /// Each chunk's key and index, sorted. Chunks with the same text share a key.
    keys: Vec<(Key, usize)>,
}

impl Semantic {
    /// Opens the tool's store, and holds it against other runs until the end of `ingest`.
    pub(crate) async fn open(
        tool: &Tool,
        project: &Project,
        options: &IngestOptions,
        embedder: Arc<dyn Embedder>,
        notices: &Notices,
    ) -> Result<Self> {
        let mut agent_file = project.path.file_stem().unwrap_or_default().to_owned();
        if project.variant.is_some() {
            let notes = NoteModel::of(tool, project, notices);
            agent_file.push(variant_suffix(tool, &*embedder, notes.as_ref()));
        }
        let folder = project.base_dir.join(".holodeck/index").join(&agent_file);
        let path = folder.join(format!("{}.vectors", tool.name()));
        let lock = store::lock(&path, notices).await?;
        let collection = Collection {
            name: collection_name(tool, &project.agent.name, &agent_file.to_string_lossy()),
            embedder: Key::of(&[embedder.identity()]).to_string(),
            force: options.force || options.forced_tool.as_deref() == Some(tool.name()),
        };
        let server = settings::server(tool, options);
        let replaces_a_shared_store = collection.force && server.is_some();
        let (store, mut contents) = match server {
            None => store::embedded::open(path, collection, lock.clone()).await?,
            Some(server) if server.provider == DatabaseProvider::Chromadb => {
                store::chroma::open(server, collection).await?
            }
            Some(server) if server.provider == DatabaseProvider::Qdrant => {
                store::qdrant::open(server, collection).await?
            }
            #[cfg(feature = "postgres")]
            Some(server) => store::postgres::open(server, collection, notices).await?,
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                let cause = holodeck_core::error_text::not_built("postgres");
                return Err(KnowledgeError::config(format!(
                    "`database` is `postgres`, but {cause}"
                )));
            }
        };
        contents.lock = lock;
        Ok(Self {
            embedder,
            store,
            contents,
            replaces_a_shared_store,
            keys: Vec::new(),
        })
    }

    /// Embeds those of `chunks` that the store lacks. There is at least one chunk.
    pub(crate) async fn ingest(
        &mut self,
        tool: &Tool,
        project: &Project,
        selector: &BackendSelector,
        chunks: &[Chunk],
        notices: &Notices,
    ) -> Result<()> {
        let _lock = self.contents.lock.take();
        let note_model = NoteModel::of(tool, project, notices);
        let mut recipe = format!("{}\n", self.embedder.identity());
        recipe.extend(note_model.as_ref().map(NoteModel::identity));
        let key = |chunk: &Chunk| {
            // A note speaks of the chunk's document, so it is not shared with a copy elsewhere.
            let document = note_model.as_ref().map_or("", |_| &chunk.document.name);
            Key::of(&[&recipe, document, chunk.path(), chunk.text()])
        };
        self.keys = chunks.iter().map(key).zip(0..).collect();
        let mut stale = std::mem::take(&mut self.contents.keys);
        let mut seen = HashSet::with_capacity(chunks.len());
        let mut missing = Vec::new();
        for &(key, index) in &self.keys {
            if seen.insert(key) && !stale.remove(&key) {
                missing.push((key, &chunks[index]));
            }
        }
        self.keys.sort_unstable();

        if !missing.is_empty() {
            if let Some(path) = self.contents.read_only.as_ref().map(|path| path.display()) {
                let warning =
                    format!("{path} cannot be written, so what is embedded now is not kept");
                notices.warn(warning);
            }
            let notes = match &note_model {
                Some(model) => Some(model.start(project, selector, notices).await?),
                None => None,
            };
            let added = self.add(&missing, notes.as_ref(), tool, notices).await;
            if let Some(notes) = notes {
                notes.backend.shutdown().await;
            }
            added?;
        }
        self.store.finish(stale).await
    }

    async fn add(
        &mut self,
        missing: &[(Key, &Chunk)],
        notes: Option<&Notes>,
        tool: &Tool,
        notices: &Notices,
    ) -> Result<()> {
        let bytes = |(_, chunk): &(Key, &Chunk)| chunk.range.len() as u64;
        let (mut done, total) = (0, missing.iter().map(bytes).sum());
        let label = format!("Indexing {}", tool.name());
        notices.progress(&label, done, total);
        let mut held = Vec::new();
        for batch in missing.chunks(notes.map_or(BATCH, |notes| notes.concurrency * NOTE_ROUNDS)) {
            let chunks: Vec<_> = batch.iter().map(|(_, chunk)| *chunk).collect();
            let written = match notes {
                Some(notes) => notes.write(&chunks).await?,
                None => vec![String::new(); chunks.len()],
            };
            let texts: Vec<_> = chunks.iter().zip(written).map(embedded_text).collect();
            let texts: Vec<_> = texts.iter().map(String::as_str).collect();
            let vectors = self.embed(&texts).await?;
            self.contents.dimensions = vectors.first().map(Vec::len);
            let entry = |((key, chunk), vector)| Entry { key, vector, chunk };
            let entries: Vec<_> = batch.iter().copied().zip(vectors).map(entry).collect();
            match self.replaces_a_shared_store {
                true => held.push(entries),
                false => self.store.add(&entries).await?,
            }
            done += batch.iter().map(bytes).sum::<u64>();
            notices.progress(&label, done, total);
        }
        for entries in held {
            self.store.add(&entries).await?;
        }
        Ok(())
    }

    /// Unit vectors for `texts`. Anyone can write an embedder, so its promises are checked.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let vectors = self.embedder.embed(texts).await;
        let mut vectors = vectors.map_err(|error| KnowledgeError::backend("embedding", &error))?;
        let wrong = |cause: String| {
            let message = format!("the embedding model returned {cause}");
            Err(KnowledgeError::failed(message))
        };
        let count = vectors.len();
        if count != texts.len() {
            return wrong(format!("{count} vectors for {} texts", texts.len()));
        }
        let first = vectors.first().map_or(0, Vec::len);
        let dimensions = self.contents.dimensions.unwrap_or(first);
        for vector in &mut vectors {
            if vector.len() != dimensions {
                let fix = "if the model has changed, pass `--force-ingest`";
                return wrong(format!(
                    "{} dimensions, but the index has {dimensions}; {fix}",
                    vector.len()
                ));
            }
            let squares = vector.iter().map(|value| f64::from(*value).powi(2));
            let length = squares.sum::<f64>().sqrt();
            if !length.is_normal() {
                return wrong("a vector that is zero or not finite".to_owned());
            }
            vector
                .iter_mut()
                .for_each(|value| *value = (f64::from(*value) / length) as f32);
        }
        Ok(vectors)
    }

    /// The nearest chunks, by cosine similarity from 0 to 1.
    pub(crate) async fn rank(&self, query: &str, count: usize) -> Result<Ranking> {
        let vector = self.embed(&[query]).await?.pop().unwrap_or_default();
        let changed = "another run has changed this tool's entries in the store; start again";
        let mut hits = Vec::new();
        for (key, similarity) in self.store.nearest(vector, count).await? {
            let start = self.keys.partition_point(|(other, _)| *other < key);
            let end = self.keys.partition_point(|(other, _)| *other <= key);
            if start == end {
                return Err(KnowledgeError::failed(changed));
            }
            let sharing = self.keys[start..end].iter().take(count);
            hits.extend(sharing.map(|(_, chunk)| (*chunk, f64::from(similarity))));
        }
        if hits.is_empty() {
            return Err(KnowledgeError::failed(changed));
        }
        let clamp = |(chunk, similarity): (usize, f64)| (chunk, similarity.clamp(0.0, 1.0));
        Ok(top(hits, count).into_iter().map(clamp).collect())
    }
}

fn embedded_text((chunk, note): (&&Chunk, String)) -> String {
    let mut parts = vec![&note, chunk.path(), chunk.text()];
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// Variants run side by side, so they share a store only if they would fill it alike.
fn variant_suffix(tool: &Tool, embedder: &dyn Embedder, notes: Option<&NoteModel>) -> String {
    let mut keys = serde_json::json!(tool);
    keys["source"] = stable_source(tool).into();
    for of_queries in ["description", "top_k", "min_score", "min_similarity_score"] {
        keys[of_queries].take();
    }
    let notes = notes.map(NoteModel::identity).unwrap_or_default();
    let hash = Key::of(&[&keys.to_string(), embedder.identity(), &notes]).to_string();
    format!("@{}", &hash[..16])
}

/// The query of a signed URL changes from run to run.
fn stable_source(tool: &Tool) -> &str {
    let source = settings::common(tool).map_or("", |(source, _)| source);
    source
        .split_once('?')
        .map_or(source, |(address, _)| address)
}

/// A name on a server that is the same on every machine and that no other tool has.
fn collection_name(tool: &Tool, agent: &str, agent_file: &str) -> String {
    let hash = Key::of(&[agent, agent_file, tool.name(), stable_source(tool)]).to_string();
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
    let name: String = tool.name().chars().filter(is_plain).take(32).collect();
    format!("holodeck_{}_{}", name.to_ascii_lowercase(), &hash[..16])
}
