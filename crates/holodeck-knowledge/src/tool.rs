//! A search tool that is ready to answer.

use std::fmt;
use std::sync::Arc;

use holodeck_core::agent::{HierarchicalDocumentTool, SearchMode, Tool};
use holodeck_core::{BackendSelector, Embedder, Notices, Project, Redactor, ToolOrigin, ToolSpec};
use serde_json::json;

use crate::corpus::{self, Chunk};
use crate::error::{KnowledgeError, Result};
use crate::rank::{self, Ingestion, Keywords, OpenStore, Ranking, Semantic};
use crate::settings::{self, IngestOptions};

/// How far down each list hybrid search looks, if twice `top_k` is less.
const MIN_FUSED_DEPTH: usize = 50;
/// Scores are worked out in single precision, so a perfect match can fall just short of 1.
const ROUNDING: f64 = 1e-6;

/// A `vectorstore` or `hierarchical_document` tool, with its source ingested.
pub struct SearchTool {
    tool: Tool,
    chunks: Vec<Chunk>,
    semantic: Option<Semantic>,
    keywords: Keywords,
    redactor: Redactor,
}

const NO_HIT_FOR: &str = "No relevant results found for query: ";
const NO_HIT: &str = "No results found.";

/// Whether `result` is a search tool's way of saying that it has no hit.
pub fn found_nothing(result: &str) -> bool {
    result.starts_with(NO_HIT_FOR) || result == NO_HIT
}

/// `tool` with chunks that the embedder reads whole, or their ends could never be found.
fn fit_chunks(tool: &Tool, embedder: Option<&dyn Embedder>, notices: &Notices) -> Tool {
    let mut fitted = tool.clone();
    let (key, size, default) = match &mut fitted {
        Tool::Vectorstore(tool) if tool.vector_field.is_empty() => ("chunk_size", &mut tool.chunk_size, 512),
        Tool::HierarchicalDocument(tool) => ("max_chunk_tokens", &mut tool.max_chunk_tokens, 800),
        _ => return fitted,
    };
    // A quarter is kept for headings, and for text with more tokens than its length suggests.
    if let Some(most) =
        embedder.and_then(Embedder::max_tokens).map(|tokens| tokens - tokens / 4).filter(|most| most < size)
    {
        if *size != default {
            notices.warn(format!("the search tool `{}`: `{key}` is lowered to {most}, for its embedder", tool.name()));
        }
        *size = most;
    }
    fitted
}

/// The answer to a query.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// What the model sees.
    pub text: String,
    /// Each hit's own text, best first.
    pub hits: Vec<String>,
}

impl SearchTool {
    /// Reads the tool's source and embeds what its store lacks. If the future is dropped,
    /// what was embedded is kept for the next time.
    pub async fn open(
        tool: &Tool,
        project: &Project,
        selector: &BackendSelector,
        embedder: Option<Arc<dyn Embedder>>,
        options: &IngestOptions,
        notices: &Notices,
    ) -> Result<Self> {
        let redactor = project.redactor().clone();
        let mut this =
            Self { tool: tool.clone(), chunks: Vec::new(), semantic: None, keywords: Keywords::default(), redactor };
        let ingested = this.ingest(&Ingestion { tool, project, selector, options, notices }, embedder).await;
        ingested.map_err(|error| this.own(error))?;
        Ok(this)
    }

    async fn ingest(&mut self, with: &Ingestion<'_>, embedder: Option<Arc<dyn Embedder>>) -> Result<()> {
        if let Some((key, cause)) = settings::unsupported(with.tool, with.options).first() {
            return Err(KnowledgeError::config(format!("`{key}` {cause}")));
        }
        let fitted =
            fit_chunks(with.tool, embedder.as_deref().filter(|_| settings::needs_embedder(with.tool)), with.notices);
        let read = async {
            match &fitted {
                Tool::Vectorstore(tool) => corpus::of_vectorstore(tool, with.project, with.notices).await,
                Tool::HierarchicalDocument(tool) => corpus::of_hierarchy(tool, with.project, with.notices).await,
                other => Err(KnowledgeError::config(format!("a `{}` tool searches nothing", other.kind()))),
            }
        };
        if settings::needs_embedder(with.tool) {
            let embedder = embedder.ok_or_else(|| KnowledgeError::config("it needs an `embedding_provider`"))?;
            let (chunks, store) = tokio::join!(read, OpenStore::new(with, embedder));
            let (chunks, store) = (chunks?, store?);
            if !chunks.is_empty() {
                self.semantic = Some(Semantic::ingest(with, store, &chunks).await?);
            }
            self.chunks = chunks;
        } else {
            self.chunks = read.await?;
        }
        if matches!(with.tool, Tool::HierarchicalDocument(tool) if tool.search_mode != SearchMode::Semantic) {
            for batch in self.chunks.chunks(256) {
                batch.iter().for_each(|chunk| self.keywords.add(chunk));
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// The tool as it is offered to the model.
    pub fn spec(&self) -> ToolSpec {
        let description = match &self.tool {
            Tool::Vectorstore(tool) => &tool.description,
            Tool::HierarchicalDocument(tool) => &tool.description,
            _ => "",
        };
        let name = self.tool.name();
        let query = json!({"type": "string", "description": "What to search for."});
        let parameters = json!({"type": "object", "properties": {"query": query}, "required": ["query"]});
        let mut spec = ToolSpec::new(format!("{name}_search"), format!("Search {name}: {description}"), parameters);
        spec.origin = Some(ToolOrigin::entry(name));
        spec
    }

    /// The best hits for `query`.
    pub async fn search(&self, query: &str) -> Result<Found> {
        let (ranking, lowest) = match &self.tool {
            Tool::Vectorstore(tool) => (self.by_meaning(query, tool.top_k as usize).await, tool.min_similarity_score),
            Tool::HierarchicalDocument(tool) => (self.by_mode(query, tool).await, tool.min_score),
            _ => (Ok(Vec::new()), None),
        };
        let ranking = ranking.map_err(|error| self.own(error))?;
        let kept = ranking.into_iter().filter(|(_, score)| score + ROUNDING >= lowest.unwrap_or_default());
        let hits: Vec<_> = kept.map(|(index, score)| (&self.chunks[index], score)).collect();
        let text = match &self.tool {
            Tool::Vectorstore(tool) => numbered(&hits, query, !tool.vector_field.is_empty()),
            _ => located(&hits),
        };
        Ok(Found { text, hits: hits.iter().map(|(chunk, _)| chunk.text().to_owned()).collect() })
    }

    async fn by_meaning(&self, query: &str, count: usize) -> Result<Ranking> {
        match &self.semantic {
            Some(semantic) if !query.trim().is_empty() => semantic.rank(query, count).await,
            _ => Ok(Vec::new()),
        }
    }

    async fn by_mode(&self, query: &str, tool: &HierarchicalDocumentTool) -> Result<Ranking> {
        let count = tool.top_k as usize;
        match tool.search_mode {
            SearchMode::Semantic => self.by_meaning(query, count).await,
            SearchMode::Keyword => Ok(self.keywords.rank(query, count)),
            _ => {
                let depth = MIN_FUSED_DEPTH.max(2 * count);
                let mut lists = vec![
                    (tool.semantic_weight, self.by_meaning(query, depth).await?),
                    (tool.keyword_weight, self.keywords.rank(query, depth)),
                ];
                // Most questions match nothing word for word, and should not score lower for it.
                let exact = self.keywords.exact(query, depth);
                lists.extend((!exact.is_empty()).then_some((tool.exact_weight, exact)));
                Ok(rank::fuse(&lists, tool.rrf_k, count))
            }
        }
    }

    fn own(&self, error: KnowledgeError) -> KnowledgeError {
        error.reworded(|cause| format!("the search tool `{}`: {}", self.tool.name(), self.redactor.text(cause)))
    }
}

impl fmt::Debug for SearchTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SearchTool").field("name", &self.tool.name()).finish_non_exhaustive()
    }
}

fn numbered(hits: &[(&Chunk, f64)], query: &str, are_records: bool) -> String {
    if hits.is_empty() {
        return format!("{NO_HIT_FOR}{query}");
    }
    let mut shown = format!("Found {} result(s):\n", hits.len());
    for (number, (chunk, score)) in (1..).zip(hits) {
        let (name, metadata, text) = (&chunk.document.name, &chunk.document.metadata, chunk.text());
        shown += &if are_records {
            format!("\n[{number}] ID: {name} | Score: {score:.2}\nContent: {text}\n")
        } else {
            format!("\n[{number}] Score: {score:.2} | Source: {name}\n{text}\n")
        };
        if !metadata.is_empty() {
            shown += &format!("Metadata: {metadata}\n");
        }
    }
    shown
}

fn located(hits: &[(&Chunk, f64)]) -> String {
    if hits.is_empty() {
        return NO_HIT.to_owned();
    }
    let shown = |(chunk, score): &(&Chunk, f64)| {
        let path = if chunk.path().is_empty() { "Root" } else { chunk.path() };
        let number = chunk.place.as_ref().and_then(|place| place.number.as_ref());
        let section = number.map(|number| format!("Section: {number}\n")).unwrap_or_default();
        format!("Score: {score:.3} | Source: {}\nLocation: {path}\n{section}\n{}", chunk.document.name, chunk.text())
    };
    hits.iter().map(shown).collect::<Vec<_>>().join("\n---\n")
}
