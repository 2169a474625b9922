//! Whether a search tool could start, found out without embedding anything.

use std::sync::Arc;

use holodeck_core::agent::Tool;
use holodeck_core::{BackendSelector, Embedder, Notices, Project};

use crate::corpus;
use crate::error::Result;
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
    settings::require_supported(tool, options)?;
    let chunks = corpus::of_tool(&settings::fit_chunks(tool, embedder.as_deref(), notices), project, notices).await?;
    if let Some(embedder) = embedder {
        OpenStore::new(&Ingestion { tool, project, selector, options, notices }, embedder).await?;
    }
    Ok(chunks.len())
}
