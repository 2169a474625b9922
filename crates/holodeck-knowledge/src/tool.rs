//! A search tool that is ready to answer.

use std::sync::Arc;

use holodeck_core::agent::{HierarchicalDocumentTool, SearchMode, Tool};
use holodeck_core::{BackendSelector, Embedder, Notices, Project, Redactor, ToolOrigin, ToolSpec};
use serde_json::json;

use crate::corpus::{self, Chunk};
use crate::error::{KnowledgeError, Result};
use crate::found::Found;
use crate::rank::{self, Keywords, Ranking, Semantic};
use crate::settings::{self, IngestOptions};

/// How far down each list hybrid search looks, if twice `top_k` is less.
const MIN_FUSED_DEPTH: usize = 50;
/// Scores are worked out in single precision, so a perfect match can fall just short of 1.
const ROUNDING: f64 = 1e-6;

/// Whether the tool could start, found out without embedding anything: reads its source, and
/// opens its store if there is an `embedder`. Returns the number of chunks.
pub async fn probe(
    tool: &Tool,
    project: &Project,
    embedder: Option<Arc<dyn Embedder>>,
    notices: &Notices,
) -> Result<usize> {
    let options = &IngestOptions::default();
    settings::require_supported(tool, options)?;
    let fitted = settings::fit_chunks(tool, embedder.as_deref(), notices);
    let chunks = corpus::of_tool(&fitted, project, notices).await?;
    if let Some(embedder) = embedder {
        Semantic::open(tool, project, options, embedder, notices).await?;
    }
    Ok(chunks.len())
}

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
        let ingest = async {
            settings::require_supported(tool, options)?;
            let fitted = settings::fit_chunks(tool, embedder.as_deref(), notices);
            let read = corpus::of_tool(&fitted, project, notices);
            if !settings::needs_embedder(tool) {
                return Ok((read.await?, None));
            }
            let missing = || KnowledgeError::config("it needs an `embedding_provider`");
            let embedder = embedder.ok_or_else(missing)?;
            let open = Semantic::open(tool, project, options, embedder, notices);
            let (chunks, semantic) = tokio::join!(read, open);
            let (chunks, mut semantic) = (chunks?, semantic?);
            if chunks.is_empty() {
                return Ok((chunks, None));
            }
            semantic
                .ingest(tool, project, selector, &chunks, notices)
                .await?;
            Ok((chunks, Some(semantic)))
        };
        let redactor = project.redactor().clone();
        let (chunks, semantic) = ingest
            .await
            .map_err(|error| named(error, tool, &redactor))?;
        let mut keywords = Keywords::default();
        if matches!(tool, Tool::HierarchicalDocument(tool) if tool.search_mode != SearchMode::Semantic)
        {
            for batch in chunks.chunks(256) {
                batch.iter().for_each(|chunk| keywords.add(chunk));
                tokio::task::yield_now().await;
            }
        }
        Ok(Self {
            tool: tool.clone(),
            chunks,
            semantic,
            keywords,
            redactor,
        })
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
        let parameters =
            json!({"type": "object", "properties": {"query": query}, "required": ["query"]});
        let description = format!("Search {name}: {description}");
        let mut spec = ToolSpec::new(format!("{name}_search"), description, parameters);
        spec.origin = Some(ToolOrigin::entry(name));
        spec
    }

    pub async fn search(&self, query: &str) -> Result<Found<'_>> {
        let (ranking, lowest) = match &self.tool {
            Tool::Vectorstore(tool) => (
                self.by_meaning(query, tool.top_k as usize).await,
                tool.min_similarity_score,
            ),
            Tool::HierarchicalDocument(tool) => (self.by_mode(query, tool).await, tool.min_score),
            _ => (Ok(Vec::new()), None),
        };
        let mut ranking = ranking.map_err(|error| named(error, &self.tool, &self.redactor))?;
        ranking.retain(|(_, score)| score + ROUNDING >= lowest.unwrap_or_default());
        let hit = |(index, score): (usize, f64)| (&self.chunks[index], score);
        let hits: Vec<_> = ranking.into_iter().map(hit).collect();
        Ok(Found::new(&self.tool, query, &hits))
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
}

fn named(error: KnowledgeError, tool: &Tool, redactor: &Redactor) -> KnowledgeError {
    let name = tool.name();
    error.reworded(|cause| format!("the search tool `{name}`: {}", redactor.text(cause)))
}
