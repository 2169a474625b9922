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

use holodeck_core::agent::{ChunkingStrategy, Tool};
use holodeck_core::{Notices, Project};

pub(crate) use delimited::delimiter_of;
pub use folder::files_in;
pub use source::is_read_in_a_folder;
pub(crate) use source::scheme_of;

use crate::convert::Unread;
use crate::disk::{self, blocking};
use crate::error::{KnowledgeError, Result};
use numbering::Numbering;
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
    pub(crate) place: Arc<Place>,
}

impl Chunk {
    pub(crate) fn text(&self) -> &str {
        &self.document.text[self.range.clone()]
    }

    pub(crate) fn path(&self) -> &str {
        &self.place.path
    }
}

pub(crate) async fn of_tool(
    tool: &Tool,
    project: &Project,
    notices: &Notices,
) -> Result<Vec<Chunk>> {
    let (source, tokens, overlap, outline);
    match tool {
        Tool::Vectorstore(tool) if !tool.vector_field.is_empty() => {
            let source = Source::single(&tool.source, project).await?;
            let (tool, notices) = (tool.clone(), notices.clone());
            return blocking(move || records::read(source, &tool, &notices)).await;
        }
        Tool::Vectorstore(tool) => {
            (source, outline) = (&tool.source, None);
            tokens = tool.chunk_size_or_default();
            overlap = tool.chunk_overlap_or_default();
        }
        Tool::HierarchicalDocument(tool) => {
            let numbering = Numbering::new(tool.document_domain, tool.max_subsection_depth)?;
            (source, outline) = (&tool.source, Some((numbering, tool.chunking_strategy)));
            tokens = tool.max_chunk_tokens_or_default();
            overlap = tool.chunk_overlap_or_default();
        }
        other => {
            let cause = format!("a `{}` tool searches nothing", other.kind());
            return Err(KnowledgeError::config(cause));
        }
    }
    let (splitter, outline) = (Splitter::new(tokens, overlap), outline.map(Arc::new));
    let cache = disk::cache(project).map(|cache| cache.join("documents"));
    let (mut chunks, mut unread, mut partly_read) = (Vec::new(), Unread::default(), Vec::new());
    for source in Source::all(source, project, notices).await? {
        let (name, cache, told) = (source.name.clone(), cache.clone(), notices.clone());
        let read = disk::read_in_time(disk::time_limit(project), move || {
            source.document(cache, &told)
        });
        let (document, lost) = read.await.map_err(|cause| source::error(&name, cause))?;
        partly_read.extend((!lost.is_empty()).then(|| name.clone()));
        unread.add(lost);
        let document = Arc::new(document);
        let (has_text, outline) = (!document.text.is_empty(), outline.clone());
        // One task for each file, so that an interrupted run waits for one file at most.
        let found = blocking(move || Ok(split(&document, splitter, outline.as_deref()))).await?;
        if has_text && found.is_empty() {
            notices.warn(format!("{name} is not searched: it holds only headings"));
        }
        chunks.extend(found);
    }
    match partly_read.as_slice() {
        [] => {}
        [only] => notices.warn(unread.warning(only)),
        [first, rest @ ..] => {
            notices.warn(unread.warning(&format!("{first} and {} more", rest.len())))
        }
    }
    Ok(chunks)
}

fn split(
    document: &Arc<Document>,
    splitter: Splitter,
    outline: Option<&(Numbering, ChunkingStrategy)>,
) -> Vec<Chunk> {
    let text = &document.text;
    let chunk = |range, place: &Arc<Place>| Chunk {
        document: document.clone(),
        range,
        place: place.clone(),
    };
    let Some((numbering, strategy)) = outline else {
        let (ranges, root) = (splitter.split(text, 0..text.len()), Arc::default());
        return ranges.into_iter().map(|it| chunk(it, &root)).collect();
    };
    let sections = outline::sections(text, numbering);
    let mut chunks = Vec::new();
    if *strategy == ChunkingStrategy::Token {
        for range in splitter.split(text, 0..text.len()) {
            let index = sections.partition_point(|section| section.body.end <= range.start);
            chunks.extend(sections.get(index).map(|it| chunk(range, &it.place)));
        }
    } else {
        for section in sections {
            let ranges = splitter.split(text, section.body);
            chunks.extend(ranges.into_iter().map(|range| chunk(range, &section.place)));
        }
    }
    chunks
}
