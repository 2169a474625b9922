//! What can be said about a search tool from its settings alone.

use holodeck_core::agent::{
    Database, DatabaseProvider, DatabaseRef, DocumentDomain, HierarchicalDocumentTool, KeywordProvider, SearchMode,
    Tool, VectorstoreTool,
};
use holodeck_core::{Checker, Embedder, Notices};

use crate::corpus::{delimiter_of, scheme_of};
use crate::error::{KnowledgeError, Result};
use crate::store::CHROMA_KEYS;

/// The command line's say in how search tools start.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct IngestOptions {
    /// Embed everything again.
    pub force: bool,
    /// Or only the source of the tool of this name.
    pub forced_tool: Option<String>,
    /// Use the embedded index, whatever `database` and `keyword_index` say.
    pub embedded_index: bool,
}

const OFFER: &str = "or pass `--embedded-index` to run on HoloDeck's own index";

/// Whether opening `tool` takes an embedder.
pub fn needs_embedder(tool: &Tool) -> bool {
    match tool {
        Tool::Vectorstore(_) => true,
        Tool::HierarchicalDocument(tool) => tool.search_mode != SearchMode::Keyword,
        _ => false,
    }
}

/// The keys of `tool` that are valid but cannot run, each with the rest of its sentence.
pub fn unsupported(tool: &Tool, options: &IngestOptions) -> Vec<(&'static str, String)> {
    let Some((source, _)) = common(tool) else { return Vec::new() };
    let mut found = Vec::new();
    if let Some(scheme) = scheme_of(source).filter(|scheme| !matches!(&**scheme, "http" | "https" | "file")) {
        let fix = "copy the files into a folder, or name an `https://` URL";
        found.push(("source", format!("starts with `{scheme}://`, which HoloDeck does not read; {fix}")));
    }
    if let Some(database) = server(tool, options)
        && !matches!(database.provider, DatabaseProvider::Chromadb | DatabaseProvider::Postgres)
    {
        let name = serde_json::to_value(database.provider).unwrap_or_default();
        let name = name.as_str().unwrap_or_default();
        let message = format!("is `{name}`, which HoloDeck does not support; use `chromadb` or `postgres`, {OFFER}");
        found.push(("database", message));
    }
    if let Tool::HierarchicalDocument(tool) = tool
        && tool.keyword_index.as_ref().is_some_and(|index| index.provider == KeywordProvider::Opensearch)
        && tool.search_mode != SearchMode::Semantic
        && !options.embedded_index
    {
        found.push(("keyword_index", format!("is `opensearch`, which HoloDeck does not support; remove it, {OFFER}")));
    }
    found
}

pub(crate) fn require_supported(tool: &Tool, options: &IngestOptions) -> Result<()> {
    let first = unsupported(tool, options).into_iter().next();
    first.map_or(Ok(()), |(key, cause)| Err(KnowledgeError::config(format!("`{key}` {cause}"))))
}

/// `tool` with chunks that the embedder reads whole, or their ends could never be found.
pub(crate) fn fit_chunks(tool: &Tool, embedder: Option<&dyn Embedder>, notices: &Notices) -> Tool {
    let mut fitted = tool.clone();
    let Some(tokens) = embedder.filter(|_| needs_embedder(tool)).and_then(Embedder::max_tokens) else { return fitted };
    let (key, size, overlap, written) = match &mut fitted {
        Tool::Vectorstore(tool) if tool.vector_field.is_empty() => {
            ("chunk_size", tool.chunk_size_or_default(), tool.chunk_overlap, &mut tool.chunk_size)
        }
        Tool::HierarchicalDocument(tool) => {
            ("max_chunk_tokens", tool.max_chunk_tokens_or_default(), tool.chunk_overlap, &mut tool.max_chunk_tokens)
        }
        _ => return fitted,
    };
    // A quarter is kept for headings, and for text with more tokens than its length suggests.
    let most = tokens - tokens / 4;
    if most < size {
        for (key, written, limit) in [(key, written.replace(most), most), ("chunk_overlap", overlap, most / 2)] {
            if written.is_some_and(|written| written > limit) {
                let name = tool.name();
                notices.warn(format!("the search tool `{name}`: `{key}` is lowered to {limit}, for its embedder"));
            }
        }
    }
    fitted
}

/// Checks a search tool with no key, server or network. Keys are relative to the tool.
pub fn validate(tool: &Tool, check: &mut Checker) {
    match tool {
        Tool::Vectorstore(tool) if tool.vector_field.is_empty() => validate_documents(tool, check),
        Tool::Vectorstore(tool) => validate_records(tool, check),
        Tool::HierarchicalDocument(tool) => validate_hierarchy(tool, check),
        _ => {}
    }
    if let Some((_, Some(DatabaseRef::Inline(database)))) = common(tool).filter(|_| needs_embedder(tool)) {
        validate_database(database, check);
    }
}

/// The `source` and `database` of a search tool.
pub(crate) fn common(tool: &Tool) -> Option<(&str, Option<&DatabaseRef>)> {
    match tool {
        Tool::Vectorstore(tool) => Some((&tool.source, tool.database.as_ref())),
        Tool::HierarchicalDocument(tool) => Some((&tool.source, tool.database.as_ref())),
        _ => None,
    }
}

/// The database that keeps the vectors of `tool`, unless the embedded index does.
pub(crate) fn server<'a>(tool: &'a Tool, options: &IngestOptions) -> Option<&'a Database> {
    match common(tool)? {
        (_, Some(DatabaseRef::Inline(database))) if needs_embedder(tool) && !options.embedded_index => {
            Some(database).filter(|database| !is_in_process(database))
        }
        _ => None,
    }
}

fn is_in_process(database: &Database) -> bool {
    match database.provider {
        DatabaseProvider::InMemory => true,
        DatabaseProvider::Chromadb => database.connection_string.is_none(),
        _ => false,
    }
}

fn validate_database(database: &Database, check: &mut Checker) {
    let known: &[&str] = match database.provider {
        DatabaseProvider::Chromadb if database.connection_string.is_none() => {
            return check.warn("database", "is `chromadb` with no `connection_string`, so the embedded index is used");
        }
        DatabaseProvider::Chromadb => &CHROMA_KEYS,
        DatabaseProvider::Postgres => &[],
        DatabaseProvider::InMemory => {
            let key = [("database.connection_string", database.connection_string.is_some())];
            no_effect(check, &key, "the embedded index has no server");
            &[]
        }
        _ => return,
    };
    for key in database.extras.keys().filter(|key| !known.contains(&key.as_str())) {
        check.warn(&format!("database.{key}"), "has no effect: this store has no such setting");
    }
}

fn validate_documents(tool: &VectorstoreTool, check: &mut Checker) {
    let keys = [
        ("id_field", tool.id_field.is_some()),
        ("meta_fields", !tool.meta_fields.is_empty()),
        ("field_separator", tool.field_separator.is_some()),
        ("delimiter", tool.delimiter.is_some()),
        ("record_path", tool.record_path.is_some()),
        ("record_prefix", tool.record_prefix.is_some()),
        ("meta_prefix", tool.meta_prefix.is_some()),
    ];
    no_effect(check, &keys, "without `vector_field` the source is read as documents");
    validate_overlap(tool.chunk_overlap, tool.chunk_size_or_default(), check);
}

fn validate_records(tool: &VectorstoreTool, check: &mut Checker) {
    let keys = [("chunk_size", tool.chunk_size.is_some()), ("chunk_overlap", tool.chunk_overlap.is_some())];
    no_effect(check, &keys, "records are not split");
    let keys = [("record_prefix", tool.record_prefix.is_some()), ("meta_prefix", tool.meta_prefix.is_some())];
    no_effect(check, &keys, "fields keep their own names");
    let is_idle = tool.field_separator.is_some() && tool.vector_field.len() == 1;
    no_effect(check, &[("field_separator", is_idle)], "`vector_field` names one field");
    let source = tool.source.to_lowercase();
    let is_json = source.ends_with(".json") || source.ends_with(".jsonl");
    no_effect(check, &[("delimiter", is_json && tool.delimiter.is_some())], "the source is not CSV");
    let is_csv = source.ends_with(".csv");
    no_effect(check, &[("record_path", is_csv && tool.record_path.is_some())], "the source is not JSON");
    if let Some(Err(message)) = tool.delimiter.as_deref().map(delimiter_of) {
        check.error("delimiter", message);
    }
}

fn validate_hierarchy(tool: &HierarchicalDocumentTool, check: &mut Checker) {
    validate_overlap(tool.chunk_overlap, tool.max_chunk_tokens_or_default(), check);
    let keys = [
        ("extract_definitions", tool.extract_definitions == Some(true)),
        ("extract_cross_references", tool.extract_cross_references == Some(true)),
    ];
    no_effect(check, &keys, "a hit is a passage as the document has it");
    let key = if tool.enable_reranking { "enable_reranking" } else { "reranker_model" };
    no_effect(check, &[(key, tool.reranker_model.is_some())], "hits are not ranked again by a model");
    let is_set = tool.max_subsection_depth.is_some() && tool.document_domain == DocumentDomain::None;
    no_effect(check, &[("max_subsection_depth", is_set)], "no `document_domain` is set");

    if tool.search_mode != SearchMode::Hybrid {
        let keys = [
            ("semantic_weight", tool.semantic_weight != 0.5),
            ("keyword_weight", tool.keyword_weight != 0.3),
            ("exact_weight", tool.exact_weight != 0.2),
            ("rrf_k", tool.rrf_k != 60),
        ];
        no_effect(check, &keys, "`search_mode` is not `hybrid`");
    }
    let context = [
        ("context_model", tool.context_model.is_some()),
        ("context_max_tokens", tool.context_max_tokens != 100),
        ("context_concurrency", tool.context_concurrency != 10),
    ];
    if tool.search_mode == SearchMode::Keyword {
        let keys = [("database", tool.database.is_some()), ("embedding_model", tool.embedding_model.is_some())];
        no_effect(check, &[&keys[..], &context].concat(), "keyword search embeds nothing");
    } else if !tool.contextual_embeddings {
        no_effect(check, &context, "`contextual_embeddings` is off");
    } else if tool.context_model.as_ref().is_some_and(|model| model.max_tokens.is_some()) {
        let key = [("context_max_tokens", tool.context_max_tokens != 100)];
        no_effect(check, &key, "`context_model.max_tokens` is used in its place");
    }
    if let Some(index) = &tool.keyword_index {
        let has_server = index.endpoint.is_some() || index.index_name.is_some() || !index.extras.is_empty();
        let has_account = index.username.is_some() || index.password.is_some() || index.api_key.is_some();
        let is_tuned = !index.verify_certs || index.timeout_seconds != 10;
        if tool.search_mode == SearchMode::Semantic {
            no_effect(check, &[("keyword_index", true)], "`search_mode` is `semantic`");
        } else if index.provider == KeywordProvider::InMemory && (has_server || has_account || is_tuned) {
            check.warn("keyword_index", "is `in-memory`, so its other keys have no effect");
        }
    }
}

fn validate_overlap(overlap: Option<u32>, size: u32, check: &mut Checker) {
    if overlap.is_some_and(|overlap| overlap > size / 2) {
        check.warn("chunk_overlap", format!("is more than half a chunk, so {} is used", size / 2));
    }
}

fn no_effect(check: &mut Checker, keys: &[(&str, bool)], reason: &str) {
    keys.iter().for_each(|(key, is_set)| check.no_effect(key, *is_set, reason));
}
