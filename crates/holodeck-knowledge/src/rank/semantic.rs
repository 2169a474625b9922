//! Search by meaning: brings a store up to date with the chunks, then asks it.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use holodeck_core::agent::{DatabaseProvider, Tool};
use holodeck_core::{BackendSelector, Embedder, Notices, Project};

use super::notes::{NoteModel, Notes};
use super::{Ranking, top};
use crate::corpus::Chunk;
use crate::error::{KnowledgeError, Result};
use crate::settings::{self, IngestOptions};
use crate::store::{self, Chroma, Collection, Contents, Embedded, Entry, Key, Postgres, Store};

/// Chunks that are embedded and saved together. A kill loses one batch at most.
const BATCH: usize = 128;
/// The same for chunks with notes, in rounds of concurrent model calls.
const NOTE_ROUNDS: usize = 4;

/// What a tool is opened with.
pub(crate) struct Ingestion<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) project: &'a Project,
    pub(crate) selector: &'a BackendSelector,
    pub(crate) options: &'a IngestOptions,
    pub(crate) notices: &'a Notices,
}

pub(crate) struct Semantic {
    embedder: Arc<dyn Embedder>,
    store: Box<dyn Store>,
    dimensions: Option<usize>,
    /// Each chunk's key and index, sorted. Chunks with the same text share a key.
    keys: Vec<(Key, usize)>,
}

/// A tool's store as it was found, and held against other runs.
pub(crate) struct OpenStore {
    embedder: Arc<dyn Embedder>,
    store: Box<dyn Store>,
    contents: Contents,
    /// The embedded index, if that is the store and it cannot be written.
    read_only: Option<PathBuf>,
    _lock: Option<Arc<File>>,
}

impl OpenStore {
    pub(crate) async fn new(with: &Ingestion<'_>, embedder: Arc<dyn Embedder>) -> Result<Self> {
        let Ingestion { tool, project, options, notices, .. } = with;
        let agent_file = project.path.file_stem().unwrap_or_default();
        let path = project.base_dir.join(".holodeck/index").join(agent_file).join(format!("{}.vectors", tool.name()));
        let lock = store::lock(&path, notices).await?;
        let identity = Key::of(&[embedder.identity()]).to_string();
        let force = options.force || options.forced_tool.as_deref() == Some(tool.name());
        let collection = Collection { name: collection_name(tool, project), embedder: identity, force };
        let server = settings::server(tool, options);
        let (store, contents) = match server {
            None => boxed(Embedded::open(path.clone(), collection, lock.clone()).await?),
            Some(server) if server.provider == DatabaseProvider::Chromadb => {
                boxed(Chroma::open(server, collection).await?)
            }
            Some(server) => boxed(Postgres::open(server, collection).await?),
        };
        let read_only = (lock.is_none() && server.is_none()).then_some(path);
        Ok(Self { embedder, store, contents, read_only, _lock: lock })
    }
}

impl Semantic {
    /// Embeds those of `chunks` that the store lacks. There is at least one chunk.
    pub(crate) async fn ingest(with: &Ingestion<'_>, store: OpenStore, chunks: &[Chunk]) -> Result<Self> {
        let Ingestion { tool, project, notices, .. } = with;
        let OpenStore { embedder, store, contents, read_only, _lock } = store;
        let note_model = NoteModel::of(tool, project, notices);
        let recipe =
            format!("{}\n{}", embedder.identity(), note_model.as_ref().map(NoteModel::identity).unwrap_or_default());
        let key = |chunk: &Chunk| {
            // A note speaks of the chunk's document, so it is not shared with a copy elsewhere.
            let document = if note_model.is_some() { chunk.document.name.as_str() } else { "" };
            Key::of(&[&recipe, document, chunk.path(), chunk.text()])
        };
        let mut keys: Vec<_> = chunks.iter().map(key).zip(0..).collect();
        let Contents { keys: mut stale, dimensions } = contents;
        let mut seen = HashSet::with_capacity(keys.len());
        let missing = keys.iter().filter(|(key, _)| seen.insert(*key) && !stale.remove(key));
        let missing: Vec<_> = missing.map(|&(key, index)| (key, &chunks[index])).collect();
        keys.sort_unstable();

        let mut semantic = Self { embedder, store, dimensions, keys };
        if !missing.is_empty() {
            if let Some(path) = read_only {
                notices.warn(format!("{} cannot be written, so what is embedded now is not kept", path.display()));
            }
            let notes = match &note_model {
                Some(model) => Some(model.start(project, with.selector, notices).await?),
                None => None,
            };
            let added = semantic.add(&missing, notes.as_ref(), with).await;
            if let Some(notes) = notes {
                notes.shutdown().await;
            }
            added?;
        }
        semantic.store.finish(stale).await?;
        Ok(semantic)
    }

    async fn add(&mut self, missing: &[(Key, &Chunk)], notes: Option<&Notes>, with: &Ingestion<'_>) -> Result<()> {
        let bytes = |chunks: &[(Key, &Chunk)]| chunks.iter().map(|(_, chunk)| chunk.range.len() as u64).sum::<u64>();
        let (label, total, mut done) = (format!("Indexing {}", with.tool.name()), bytes(missing), 0);
        with.notices.progress(&label, done, total);
        for batch in missing.chunks(notes.map_or(BATCH, |notes| notes.concurrency * NOTE_ROUNDS)) {
            let chunks: Vec<_> = batch.iter().map(|(_, chunk)| *chunk).collect();
            let written = match notes {
                Some(notes) => notes.write(&chunks).await?,
                None => vec![String::new(); chunks.len()],
            };
            let texts: Vec<_> = chunks.iter().zip(&written).map(|(chunk, note)| embedded_text(chunk, note)).collect();
            let vectors = self.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>()).await?;
            self.dimensions = vectors.first().map(Vec::len);
            let entries: Vec<_> =
                batch.iter().zip(vectors).map(|(&(key, chunk), vector)| Entry { key, vector, chunk }).collect();
            self.store.add(&entries).await?;
            done += bytes(batch);
            with.notices.progress(&label, done, total);
        }
        Ok(())
    }

    /// Unit vectors for `texts`. Anyone can write an embedder, so its promises are checked.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let vectors = self.embedder.embed(texts).await;
        let mut vectors = vectors.map_err(|error| KnowledgeError::backend("embedding", &error))?;
        let wrong = |cause: String| Err(KnowledgeError::failed(format!("the embedding model returned {cause}")));
        if vectors.len() != texts.len() {
            return wrong(format!("{} vectors for {} texts", vectors.len(), texts.len()));
        }
        let dimensions = self.dimensions.or(vectors.first().map(Vec::len)).unwrap_or_default();
        for vector in &mut vectors {
            if vector.len() != dimensions {
                let fix = "if the model has changed, pass `--force-ingest`";
                return wrong(format!("{} dimensions, but the index has {dimensions}; {fix}", vector.len()));
            }
            let length = vector.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt();
            if !length.is_normal() {
                return wrong("a vector that is zero or not finite".to_owned());
            }
            vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
        }
        Ok(vectors)
    }

    /// The nearest chunks, by cosine similarity from 0 to 1.
    pub(crate) async fn rank(&self, query: &str, count: usize) -> Result<Ranking> {
        let vector = self.embed(&[query]).await?.pop().unwrap_or_default();
        let changed =
            || KnowledgeError::failed("another run has changed this tool's entries in the store; start again");
        let mut hits = Vec::new();
        for (key, similarity) in self.store.nearest(vector, count).await? {
            let rest = &self.keys[self.keys.partition_point(|(other, _)| *other < key)..];
            let before = hits.len();
            let sharing = rest.iter().take_while(|(other, _)| *other == key).take(count);
            hits.extend(sharing.map(|(_, chunk)| (*chunk, f64::from(similarity))));
            if hits.len() == before {
                return Err(changed());
            }
        }
        if hits.is_empty() {
            return Err(changed());
        }
        Ok(top(hits, count).into_iter().map(|(chunk, similarity)| (chunk, similarity.clamp(0.0, 1.0))).collect())
    }
}

fn boxed((store, contents): (impl Store + 'static, Contents)) -> (Box<dyn Store>, Contents) {
    (Box::new(store), contents)
}

fn embedded_text(chunk: &Chunk, note: &str) -> String {
    [note, chunk.path(), chunk.text()].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A name for Chroma and PostgreSQL that is the same on every machine and that no other tool has.
fn collection_name(tool: &Tool, project: &Project) -> String {
    let source = settings::common(tool).map_or("", |(source, _)| source);
    // The query of a signed URL changes from run to run.
    let source = source.split_once('?').map_or(source, |(address, _)| address);
    let agent_file = project.path.file_stem().unwrap_or_default().to_string_lossy();
    let hash = Key::of(&[&project.agent.name, &agent_file, tool.name(), source]).to_string();
    let name: String = tool.name().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(32).collect();
    format!("holodeck_{}_{}", name.to_ascii_lowercase(), &hash[..16])
}
