//! Word documents: their parts, paragraphs and tables.

mod lists;
mod runs;
mod styles;

use std::collections::HashMap;

use holodeck_core::notation::one_line;

use super::office::{Element, Part, Reader, Result};
use super::styled::comment;
use super::table::table;
use super::unread::mark;
use lists::Lists;
use runs::{Field, Paragraph};
use styles::Styles;

/// Word's own limit.
const MAX_SPAN: usize = 63;

struct Word<'a> {
    reader: Reader<'a>,
    styles: Styles<'a>,
    lists: Lists<'a>,
    /// By id.
    comments: HashMap<String, String>,
    /// Those that are open. A field may span paragraphs.
    fields: Vec<Field>,
    is_in_table: bool,
}

pub(super) fn to_text(bytes: &[u8]) -> Result<String> {
    let mut reader = Reader::open(bytes, "a Word document")?;
    let main = reader.package.main_part("document")?;
    let main = reader.part(&main)?;
    let mut needed = |kind| main.related(kind).map(|it| reader.part(&it.part));
    let (styles, numbering) = (
        needed("styles").transpose()?,
        needed("numbering").transpose()?,
    );
    let mut word = Word {
        reader,
        styles: Styles::of(styles.as_ref()),
        lists: Lists::of(numbering.as_ref()),
        comments: HashMap::new(),
        fields: Vec::new(),
        is_in_table: false,
    };
    word.read_comments(&main)?;
    let body = word.blocks(&main, main.root())?;
    let notes = word.notes(&main)?;
    let headers = word.margins(&main, "headerReference", "Header")?;
    let footers = word.margins(&main, "footerReference", "Footer")?;
    Ok([headers, body, notes, footers].concat().join("\n\n"))
}

impl Word<'_> {
    fn read_comments(&mut self, main: &Part) -> Result<()> {
        let Some(part) = self.reader.side_part(main.related("comments"))? else {
            return Ok(());
        };
        for element in part.root().all("comment") {
            let text = self.one_line(&part, element)?;
            let [id, author] = ["id", "author"].map(|it| element.attribute(it).unwrap_or_default());
            self.comments.insert(id.into(), comment("", author, &text));
        }
        Ok(())
    }

    fn notes(&mut self, main: &Part) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for relation in ["footnotes", "endnotes"].map(|kind| main.related(kind)) {
            let Some(relation) = relation else { continue };
            let part = self.reader.part(&relation.part)?;
            for note in part.root().children() {
                let text = self.blocks(&part, note)?.join("\n\n");
                texts.extend((!text.is_empty()).then(|| format!("{}: {text}", note_label(note))));
            }
        }
        Ok(texts)
    }

    /// Each header or footer, once.
    fn margins(&mut self, main: &Part, reference: &str, label: &str) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for reference in main.root().below(reference) {
            let text = match self.reader.side_part(main.link(reference, ":id"))? {
                Some(part) => self.one_line(&part, part.root())?,
                None => mark(&label.to_lowercase(), ""),
            };
            let labelled = format!("{label}: {text}");
            if !text.is_empty() && !texts.contains(&labelled) {
                texts.push(labelled);
            }
        }
        Ok(texts)
    }

    /// With no headings or tables, as in a cell.
    fn one_line(&mut self, part: &Part, parent: Element<'_>) -> Result<String> {
        let was_in_table = std::mem::replace(&mut self.is_in_table, true);
        let text = one_line(&self.blocks(part, parent)?.join(" "));
        self.is_in_table = was_in_table;
        Ok(text)
    }

    /// The paragraphs and tables in `parent` that are not blank.
    fn blocks(&mut self, part: &Part, parent: Element<'_>) -> Result<Vec<String>> {
        let mut blocks = Vec::new();
        for element in parent.children() {
            let more = match element.name() {
                "p" => self.paragraph(part, element)?,
                "tbl" => vec![self.table(part, element)?],
                "altChunk" => vec![mark("embedded document", "")],
                "sdt" => match runs::control_value(element) {
                    Some(value) => vec![value],
                    None => self.blocks(part, element)?,
                },
                name if name.ends_with("Pr") => continue,
                _ => self.blocks(part, element)?,
            };
            blocks.extend(more.into_iter().filter(|block| !block.is_empty()));
        }
        Ok(blocks)
    }

    /// The paragraph, with what is anchored to it.
    fn paragraph(&mut self, part: &Part, element: Element<'_>) -> Result<Vec<String>> {
        let own = element.child("pPr");
        let styles = self.styles.named(own, "pStyle");
        let level = styles::heading_level(own, &styles).filter(|_| !self.is_in_table);
        let mut paragraph = Paragraph::new(styles, level.is_some());
        self.runs(part, element, &mut paragraph)?;
        let text = paragraph.text.finish();
        // A paragraph that a tracked change took away has no number, and nor has a section break.
        let is_gone = own.is_some_and(|own| {
            ["del", "moveFrom", "sectPr"]
                .iter()
                .any(|it| own.find(it).is_some())
        });
        let item = match is_gone && text.is_empty() {
            true => None,
            false => self.lists.next(own, &paragraph.styles),
        };
        let (depth, label) = item.unwrap_or_default();
        let label = match label.as_str() {
            "-" if level.is_some() => String::new(),
            "" => label,
            _ => label + " ",
        };
        self.reader.count(label.len() + size_of::<String>())?;
        let text = match level {
            // A number alone still counts, as in the first column of a table.
            _ if text.is_empty() && !label.contains(char::is_alphanumeric) => text,
            Some(level) => format!(
                "{} {}",
                "#".repeat(level.min(6)),
                one_line(&(label + &text))
            ),
            None => ["  ".repeat(depth), label, text].concat().trim_end().into(),
        };
        Ok([paragraph.before, vec![text], paragraph.after].concat())
    }

    fn table(&mut self, part: &Part, element: Element<'_>) -> Result<String> {
        let mut rows = Vec::new();
        for row in within(element, "tr") {
            let properties = row.child("trPr");
            if properties.is_some_and(|it| it.child("del").is_some()) {
                continue;
            }
            let mut cells = vec![String::new(); span(properties, "gridBefore")];
            self.reader.count(size_of::<String>() * (1 + cells.len()))?;
            for cell in within(row, "tc") {
                let width = span(cell.child("tcPr"), "gridSpan").max(1);
                self.reader.count(size_of::<String>() * width)?;
                cells.push(self.one_line(part, cell)?);
                cells.resize(cells.len() + width - 1, String::new());
            }
            rows.push(cells);
        }
        let text = table(&rows, self.is_in_table)?;
        let counted = rows.iter().flatten().map(String::len).sum();
        self.reader.count(text.len().saturating_sub(counted))?;
        Ok(text)
    }
}

/// The rows of a table or the cells of a row, of which some may be inside content controls.
fn within<'a>(parent: Element<'a>, name: &'a str) -> Box<dyn Iterator<Item = Element<'a>> + 'a> {
    Box::new(
        parent
            .children()
            .flat_map(move |child| match child.name() == name {
                true => Box::new(std::iter::once(child)),
                false => within(child, name),
            }),
    )
}

fn span(properties: Option<Element<'_>>, name: &str) -> usize {
    let columns = properties.and_then(|it| it.value(name)?.parse().ok());
    columns.unwrap_or(0).min(MAX_SPAN)
}

/// Of a footnote or endnote, or of a reference to one.
fn note_label(element: Element<'_>) -> String {
    let kind = if element.name().starts_with('e') {
        "e"
    } else {
        ""
    };
    format!("[^{kind}{}]", element.attribute("id").unwrap_or_default())
}
