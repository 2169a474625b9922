//! A search tool that is ready to answer.

use std::fmt;
use std::sync::Arc;

use holodeck_core::agent::{HierarchicalDocumentTool, SearchMode, Tool};
use holodeck_core::{BackendSelector, Embedder, Notices, Project, Redactor, ToolOrigin, ToolSpec};
use serde_json::json;

use crate::corpus::{self, Chunk};
use crate::error::{KnowledgeError, Result};
use crate::found::Found;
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
        settings::require_supported(with.tool, with.options)?;
        let fitted = settings::fit_chunks(with.tool, embedder.as_deref(), with.notices);
        let read = corpus::of_tool(&fitted, with.project, with.notices);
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
    pub async fn search(&self, query: &str) -> Result<Found<'_>> {
        let (ranking, lowest) = match &self.tool {
            Tool::Vectorstore(tool) => (self.by_meaning(query, tool.top_k as usize).await, tool.min_similarity_score),
            Tool::HierarchicalDocument(tool) => (self.by_mode(query, tool).await, tool.min_score),
            _ => (Ok(Vec::new()), None),
        };
        let ranking = ranking.map_err(|error| self.own(error))?;
        let kept = ranking.into_iter().filter(|(_, score)| score + ROUNDING >= lowest.unwrap_or_default());
        Ok(Found::new(&self.tool, query, kept.map(|(index, score)| (&self.chunks[index], score)).collect()))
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
