//! Turns a tool's `source` into chunks. This happens at every start, so the source alone
//! decides what can be found; a store only remembers vectors.

mod delimited;
mod folder;
mod numbering;
mod outline;

mod records;
mod source;
mod split;

use std::ops::Range;
use std::sync::Arc;

use holodeck_core::agent::{ChunkingStrategy, HierarchicalDocumentTool, Tool, VectorstoreTool};
use holodeck_core::{Notices, Project};

pub(crate) use delimited::delimiter_of;
pub(crate) use source::scheme_of;

use crate::error::{KnowledgeError, Result};
use crate::threads::{blocking, read_in_time};
use source::Source;
use split::Splitter;

/// A document, or one record.
pub(crate) struct Document {
    /// Its path or URL as a hit shows it, or the record's id.
    pub(crate) name: String,
    pub(crate) text: String,
    /// A record's `meta_fields`, as a hit shows them.
    pub(crate) metadata: String,
}

/// Where in a document's outline a chunk is.
#[derive(Debug, Default)]
pub(crate) struct Place {
    /// The headings above it, joined by ` > `.
    pub(crate) path: String,
    /// The number of the nearest numbered heading.
    pub(crate) number: Option<String>,
}

/// What one hit holds.
pub(crate) struct Chunk {
    pub(crate) document: Arc<Document>,
    pub(crate) range: Range<usize>,
    pub(crate) place: Option<Arc<Place>>,
}

impl Chunk {
    pub(crate) fn text(&self) -> &str {
        &self.document.text[self.range.clone()]
    }

    pub(crate) fn path(&self) -> &str {
        self.place.as_ref().map_or("", |place| &place.path)
    }
}

pub(crate) async fn of_tool(tool: &Tool, project: &Project, notices: &Notices) -> Result<Vec<Chunk>> {
    match tool {
        Tool::Vectorstore(tool) => of_vectorstore(tool, project, notices).await,
        Tool::HierarchicalDocument(tool) => of_hierarchy(tool, project, notices).await,
        other => Err(KnowledgeError::config(format!("a `{}` tool searches nothing", other.kind()))),
    }
}

async fn of_vectorstore(tool: &VectorstoreTool, project: &Project, notices: &Notices) -> Result<Vec<Chunk>> {
    if !tool.vector_field.is_empty() {
        let source = Source::single(&tool.source, project).await?;
        let (tool, notices) = (tool.clone(), notices.clone());
        let records = blocking(move || records::read(source, &tool, &notices)).await?;
        let whole = |record: Document| Chunk { range: 0..record.text.len(), document: Arc::new(record), place: None };
        return Ok(records.into_iter().map(whole).collect());
    }
    let splitter = Splitter::new(tool.chunk_size_or_default(), tool.chunk_overlap_or_default());
    of_documents(&tool.source, project, notices, move |document| {
        let ranges = splitter.split(&document.text, 0..document.text.len());
        ranges.into_iter().map(|range| Chunk { document: document.clone(), range, place: None }).collect()
    })
    .await
}

async fn of_hierarchy(tool: &HierarchicalDocumentTool, project: &Project, notices: &Notices) -> Result<Vec<Chunk>> {
    let splitter = Splitter::new(tool.max_chunk_tokens_or_default(), tool.chunk_overlap_or_default());
    let numbering = Arc::new(numbering::Numbering::new(tool.document_domain, tool.max_subsection_depth)?);
    let strategy = tool.chunking_strategy;
    of_documents(&tool.source, project, notices, move |document| {
        let text = &document.text;
        let sections = outline::sections(text, &numbering);
        let chunk = |range, section: &outline::Section| Chunk {
            document: document.clone(),
            range,
            place: Some(section.place.clone()),
        };
        let mut chunks = Vec::new();
        if strategy == ChunkingStrategy::Token {
            for range in splitter.split(text, 0..text.len()) {
                let index = sections.partition_point(|section| section.body.end <= range.start);
                chunks.extend(sections.get(index).map(|section| chunk(range, section)));
            }
        } else {
            for section in &sections {
                chunks
                    .extend(splitter.split(text, section.body.clone()).into_iter().map(|range| chunk(range, section)));
            }
        }
        chunks
    })
    .await
}

async fn of_documents(
    source: &str,
    project: &Project,
    notices: &Notices,
    split: impl Fn(Arc<Document>) -> Vec<Chunk> + Clone + Send + 'static,
) -> Result<Vec<Chunk>> {
    let execution = &project.agent.execution;
    let cache = execution.cache_enabled.then(|| project.base_dir.join(&execution.cache_dir).join("documents"));
    let mut chunks = Vec::new();
    for source in Source::all(source, project, notices).await? {
        let (name, cache, told) = (source.name.clone(), cache.clone(), notices.clone());
        let text = read_in_time(project, move || source.document_text(cache.as_deref(), &told)).await;
        let text = text.map_err(|cause| KnowledgeError::config(format!("{name}: {cause}")))??;
        let (split, notices) = (split.clone(), notices.clone());
        // One task for each file, so that an interrupted run waits for one file at most.
        let found = blocking(move || {
            let has_text = !text.is_empty();
            let document = Arc::new(Document { name, text, metadata: String::new() });
            let found = split(document.clone());
            if has_text && found.is_empty() {
                notices.warn(format!("{} is not searched: it holds only headings", document.name));
            }
            Ok(found)
        })
        .await?;
        chunks.extend(found);
    }
    Ok(chunks)
}
