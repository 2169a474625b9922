//! A search's answer, as the model sees it.

use std::fmt;

use holodeck_core::agent::Tool;

use crate::corpus::Chunk;

const NO_HIT_FOR: &str = "No relevant results found for query: ";
const NO_HIT: &str = "No results found.";

/// The answer to a query.
pub struct Found<'a> {
    /// What the model sees.
    pub text: String,
    hits: Vec<(&'a Chunk, f64)>,
}

impl<'a> Found<'a> {
    pub(crate) fn new(tool: &Tool, query: &str, hits: Vec<(&'a Chunk, f64)>) -> Self {
        let text = match tool {
            Tool::Vectorstore(tool) => numbered(&hits, query, !tool.vector_field.is_empty()),
            _ => located(&hits),
        };
        Self { text, hits }
    }

    /// Each hit's own text, best first.
    pub fn passages(&self) -> impl Iterator<Item = &str> {
        self.hits.iter().map(|(chunk, _)| chunk.text())
    }
}

impl fmt::Debug for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Found").field(&self.text).finish()
    }
}

/// Whether `result` is a search tool's way of saying that it has no hit. It goes by the
/// text, which is all that a recording, a saved run or a mock has of an answer.
pub fn found_nothing(result: &str) -> bool {
    result.starts_with(NO_HIT_FOR) || result == NO_HIT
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
