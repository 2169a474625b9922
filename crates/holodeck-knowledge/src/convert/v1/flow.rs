//! Paragraphs and tables to Markdown. Word and PowerPoint name these elements alike.

use holodeck_core::notation::one_line;
use holodeck_core::office::{Attributes, Step};

use crate::convert::ConvertError;
use crate::convert::table::table;

/// Word's own limit.
const MAX_SPAN: usize = 63;

#[derive(Default)]
pub(super) struct Flow {
    /// Each block is followed by a blank line.
    pub(super) text: String,
    /// A text box puts paragraphs inside a paragraph.
    paragraphs: Vec<Paragraph>,
    /// Tables, their rows, and those rows' cells.
    tables: Vec<Vec<Vec<String>>>,
    /// The columns that the open cell covers beyond its first.
    extra_columns: usize,
    in_text: bool,
}

#[derive(Default)]
struct Paragraph {
    marker: String,
    text: String,
}

impl Flow {
    pub(super) fn step(&mut self, step: &Step<'_>) -> Result<(), ConvertError> {
        match step {
            Step::Open("p", _) => self.paragraphs.push(Paragraph::default()),
            Step::Close("p") => self.end_paragraph(),
            Step::Open("t", _) => self.in_text = true,
            Step::Close("t") => self.in_text = false,
            Step::Text(text) if self.in_text => self.write(text),
            Step::Open("br" | "cr", _) => self.write("\n"),
            Step::Open("noBreakHyphen", _) => self.write("-"),
            // Without these, the parts of an equation would run together into other numbers.
            Step::Open("num", _) => self.write("("),
            Step::Open("den", _) => self.write("/("),
            Step::Open("sup", _) => self.write("^("),
            Step::Open("sub", _) => self.write("_("),
            Step::Open("rad", _) => self.write("√("),
            Step::Close("num" | "den" | "sup" | "sub" | "rad") => self.write(")"),
            // With a position it defines a tab stop.
            Step::Open("tab", attributes) if attributes.get("pos").is_none() => self.write("\t"),
            Step::Open("tbl", _) => self.tables.push(Vec::new()),
            Step::Open("tr", _) => {
                if let Some(rows) = self.tables.last_mut() {
                    rows.push(Vec::new());
                }
            }
            Step::Open("tc", _) => self.add_cells(1),
            Step::Open("gridBefore", attributes) => self.add_cells(span(attributes)),
            Step::Open("gridSpan", attributes) => {
                self.extra_columns = span(attributes).saturating_sub(1)
            }
            Step::Close("tc") => {
                let count = std::mem::take(&mut self.extra_columns);
                self.add_cells(count);
            }
            Step::Close("tbl") => self.end_table()?,
            _ => {}
        }
        Ok(())
    }

    /// Sets what the open paragraph starts with, such as `## `.
    pub(super) fn mark(&mut self, marker: &str) {
        // A numbered heading is a heading.
        if let Some(paragraph) = self.paragraphs.last_mut()
            && !paragraph.marker.starts_with('#')
        {
            marker.clone_into(&mut paragraph.marker);
        }
    }

    pub(super) fn write(&mut self, text: &str) {
        if let Some(paragraph) = self.paragraphs.last_mut() {
            paragraph.text.push_str(text);
        }
    }

    fn row(&mut self) -> Option<&mut Vec<String>> {
        self.tables.last_mut()?.last_mut()
    }

    fn add_cells(&mut self, count: usize) {
        if let Some(row) = self.row() {
            row.resize(row.len() + count, String::new());
        }
    }

    fn end_paragraph(&mut self) {
        let Some(Paragraph { marker, text }) = self.paragraphs.pop() else {
            return;
        };
        match text.trim() {
            "" => {}
            text if !self.tables.is_empty() => self.block(text),
            text if marker.starts_with('#') => self.block(&(marker + &one_line(text))),
            text => self.block(&(marker + text)),
        }
    }

    fn end_table(&mut self) -> Result<(), ConvertError> {
        let rows = self.tables.pop().unwrap_or_default();
        let table = table(&rows, !self.tables.is_empty())?;
        if !table.is_empty() {
            self.block(table.trim_end());
        }
        Ok(())
    }

    fn block(&mut self, text: &str) {
        match self.row().and_then(|row| row.last_mut()) {
            Some(cell) => cell.extend([text, " "]),
            None => self.text.extend([text, "\n\n"]),
        }
    }
}

fn span(attributes: &Attributes<'_>) -> usize {
    let columns = attributes.get("val").and_then(|text| text.parse().ok());
    columns.unwrap_or(0).min(MAX_SPAN)
}
