//! Whether a search tool could start, found out without embedding anything.

use std::sync::Arc;

use holodeck_core::agent::Tool;
use holodeck_core::{BackendSelector, Embedder, Notices, Project};

use crate::corpus;
use crate::error::{KnowledgeError, Result};
use crate::rank::{Ingestion, OpenStore};
use crate::settings::{self, IngestOptions};

/// Reads the tool's source, and opens its store if there is an `embedder`. Returns the number of chunks.
pub async fn probe(
    tool: &Tool,
    project: &Project,
    selector: &BackendSelector,
    embedder: Option<Arc<dyn Embedder>>,
    notices: &Notices,
) -> Result<usize> {
    let options = &IngestOptions::default();
    if let Some((key, cause)) = settings::unsupported(tool, options).first() {
        return Err(KnowledgeError::config(format!("`{key}` {cause}")));
    }
    let chunks = match tool {
        Tool::Vectorstore(tool) => corpus::of_vectorstore(tool, project, notices).await?,
        Tool::HierarchicalDocument(tool) => corpus::of_hierarchy(tool, project, notices).await?,
        other => return Err(KnowledgeError::config(format!("a `{}` tool searches nothing", other.kind()))),
    };
    if let Some(embedder) = embedder {
        OpenStore::new(&Ingestion { tool, project, selector, options, notices }, embedder).await?;
    }
    Ok(chunks.len())
}
