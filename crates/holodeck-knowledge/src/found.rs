//! A search's answer, as the model sees it.

use holodeck_core::agent::Tool;

use crate::corpus::Chunk;

const NO_HIT_FOR: &str = "No relevant results found for query: ";
const NO_HIT: &str = "No results found.";

#[derive(Debug)]
pub struct Found<'a> {
    /// What the model sees.
    pub text: String,
    /// Each hit's own text, best first.
    pub passages: Vec<&'a str>,
}

impl<'a> Found<'a> {
    pub(crate) fn new(tool: &Tool, query: &str, hits: &[(&'a Chunk, f64)]) -> Self {
        let text = match tool {
            Tool::Vectorstore(_) if hits.is_empty() => format!("{NO_HIT_FOR}{query}"),
            Tool::Vectorstore(tool) => numbered(hits, !tool.vector_field.is_empty()),
            _ if hits.is_empty() => NO_HIT.to_owned(),
            _ => Vec::from_iter(hits.iter().map(located)).join("\n---\n"),
        };
        let passages = hits.iter().map(|(chunk, _)| chunk.text()).collect();
        Self { text, passages }
    }
}

/// Whether `result` is a search tool's way of saying that it has no hit. It goes by the
/// text, which is all that a recording, a saved run or a mock has of an answer.
pub fn found_nothing(result: &str) -> bool {
    result.starts_with(NO_HIT_FOR) || result == NO_HIT
}

fn numbered(hits: &[(&Chunk, f64)], are_records: bool) -> String {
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

fn located((chunk, score): &(&Chunk, f64)) -> String {
    let (name, text) = (&chunk.document.name, chunk.text());
    let path = match chunk.path() {
        "" => "Root",
        path => path,
    };
    let section = match &chunk.place.number {
        Some(number) => format!("Section: {number}\n"),
        None => String::new(),
    };
    format!("Score: {score:.3} | Source: {name}\nLocation: {path}\n{section}\n{text}")
}
