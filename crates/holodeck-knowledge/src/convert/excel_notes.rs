//! What a worksheet holds beside its cells: comments, drawings, controls, links, headers and footers.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use holodeck_core::notation::one_line;
use holodeck_core::office::{Relation, Step};
use regex::Regex;

use super::CellRange;
use super::office::{Block, Element, Part, Reader, Result};
use super::styled::{check_box, comment};
use super::unread::mark;

/// In a header: a font, a colour, a size, or a code such as that for the page number.
#[allow(clippy::expect_used, reason = "the pattern is fixed")]
static HEADER_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"&(?:"[^"]*"|K[0-9A-Fa-f+-]{6}|[0-9]+|.)"#).expect("a valid pattern")
});

pub(super) struct Notes<'a> {
    reader: Reader<'a>,
    workbook: Part,
    /// The names of those who comment, by id.
    people: HashMap<String, String>,
    /// What belongs to other cells is left out.
    range: Option<&'a CellRange>,
}

fn elements<'a>(part: Option<&'a Part>, name: &'a str) -> impl Iterator<Item = Element<'a>> {
    part.into_iter().flat_map(move |it| it.root().below(name))
}

impl<'a> Notes<'a> {
    pub(super) fn open(bytes: &'a [u8], range: Option<&'a CellRange>) -> Result<Self> {
        let mut reader = Reader::open(bytes, "an Excel workbook")?;
        let main = reader.package.main_part("workbook")?;
        let workbook = reader.part(&main)?;
        Ok(Self {
            people: reader.names(workbook.related("person"), "displayName")?,
            reader,
            workbook,
            range,
        })
    }

    /// The name and the part of each sheet that is only a chart.
    pub(super) fn chart_sheets(&self) -> Vec<(String, String)> {
        let sheets = self.workbook.root().below("sheet").filter_map(|sheet| {
            let link = self.workbook.link(sheet, ":id");
            let link = link.filter(|it| it.kind == "chartsheet")?;
            Some((sheet.attribute("name")?.to_owned(), link.part.clone()))
        });
        sheets.collect()
    }

    fn is_chosen(&self, cell: Option<(u32, u32)>) -> bool {
        let range = self.range;
        range.is_none_or(|range| cell.is_some_and(|cell| range.contains(cell)))
    }

    fn is_chosen_address(&self, address: &str) -> bool {
        self.is_chosen(address.parse().ok().map(|it: CellRange| it.first()))
    }

    pub(super) fn of_sheet(&mut self, sheet: &str) -> Result<Vec<String>> {
        let relations = self.reader.package.relations(sheet)?;
        let related = |kind: &str| relations.iter().find(|it| it.kind == kind);
        let mut blocks = Vec::new();
        let mut read = |relation: Option<&Relation>, kind| {
            let part = self.reader.side_part(relation)?;
            blocks.extend((relation.is_some() && part.is_none()).then(|| mark(kind, "")));
            Result::Ok(part)
        };
        let threads = read(related("threadedComment"), "comment")?;
        let plain = read(related("comments"), "comment")?;
        let drawing = read(related("drawing"), "drawing")?;
        let controls = read(related("ctrlProp").and(related("vmlDrawing")), "control")?;
        blocks.extend(self.comments(threads.as_ref(), plain.as_ref()));
        if let Some(part) = &drawing {
            self.shapes(part, part.root(), &mut blocks)?;
        }
        blocks.extend(elements(controls.as_ref(), "shape").filter_map(|it| self.control(it)));
        self.links_and_margins(sheet, &relations, &mut blocks)?;
        Ok(blocks)
    }

    /// For older programs, each thread is copied into a plain comment.
    fn comments(&self, threaded: Option<&Part>, plain: Option<&Part>) -> Vec<String> {
        let authors = Vec::from_iter(elements(plain, "author").map(Element::text));
        let mut threads = HashSet::new();
        let mut all = Vec::new();
        for element in elements(threaded, "threadedComment") {
            let cell = element.attribute("ref").unwrap_or_default();
            threads.insert(cell);
            let author = element
                .attribute("personId")
                .and_then(|id| self.people.get(id));
            all.push((
                cell,
                author,
                element.all("text").map(Element::text).collect(),
            ));
        }
        for element in elements(plain, "comment") {
            let cell = element.attribute("ref").unwrap_or_default();
            let author = element
                .number::<usize>("authorId")
                .and_then(|it| authors.get(it));
            let text = String::from_iter(element.below("t").map(Element::text));
            all.extend((!threads.contains(cell)).then_some((cell, author, text)));
        }
        let chosen = all.iter().filter(|(cell, ..)| self.is_chosen_address(cell));
        let texts =
            chosen.map(|(cell, author, text)| comment(cell, author.map_or("", |it| it), text));
        texts.collect()
    }

    fn shapes(&mut self, part: &Part, parent: Element<'_>, blocks: &mut Vec<String>) -> Result<()> {
        for anchor in parent.children() {
            let index = |name| {
                anchor
                    .child("from")?
                    .child(name)?
                    .text()
                    .trim()
                    .parse()
                    .ok()
            };
            if !anchor.name().ends_with("Anchor") {
                self.shapes(part, anchor, blocks)?;
            // A control is drawn here for a second time.
            } else if self.is_chosen(index("row").zip(index("col")))
                && !(anchor.find("compatExt").is_some() && anchor.find("txBody").is_some())
            {
                let drawn = self.reader.drawing(part, anchor)?;
                blocks.extend(drawn.into_iter().filter_map(Block::into_text));
            }
        }
        Ok(())
    }

    /// A check box or a radio button, after the cell that it lies on.
    fn control(&self, shape: Element<'_>) -> Option<String> {
        let data = shape.child("ClientData")?;
        let anchor = data.child("Anchor")?.text();
        let index = |at| anchor.split(',').nth(at)?.trim().parse().ok();
        let cell = index(2)
            .zip(index(0))
            .filter(|it| self.is_chosen(Some(*it)))?;
        let label = shape
            .child("textbox")
            .map(Element::text)
            .unwrap_or_default();
        let is_checked = data
            .child("Checked")
            .is_some_and(|it| it.text().trim() == "1");
        let state = match data.attribute("ObjectType")? {
            "Note" | "Pict" => return None,
            "Checkbox" | "Radio" => check_box(is_checked).to_owned(),
            _ if label.trim().is_empty() => mark("control", ""),
            _ => String::new(),
        };
        let address = holodeck_core::office::address(cell);
        Some(format!(
            "[{address}: {}]",
            one_line(&format!("{state} {label}"))
        ))
    }

    /// They follow the cells in the sheet's own part, which is too large for a tree.
    fn links_and_margins(
        &mut self,
        sheet: &str,
        relations: &[Relation],
        blocks: &mut Vec<String>,
    ) -> Result<()> {
        let targets: HashMap<_, _> = relations.iter().map(|it| (&it.id, &it.target)).collect();
        let (mut links, mut margins, mut is_in_margin) = (Vec::new(), Vec::new(), false);
        let mut length = 0;
        self.reader.package.walk(sheet, |step| {
            match step {
                Step::Open("hyperlink", it) => {
                    let target = it.get(":id").and_then(|id| targets.get(&id));
                    length += target.map_or(0, |it| it.len() + size_of::<String>());
                    links.extend(it.get("ref").zip(target));
                }
                Step::Open(name, _) if name.ends_with("Header") || name.ends_with("Footer") => {
                    is_in_margin = true;
                    length += size_of::<(&str, String)>();
                    let label = if name.ends_with("Header") {
                        "Header"
                    } else {
                        "Footer"
                    };
                    margins.push((label, String::new()));
                }
                Step::Text(text) if is_in_margin => {
                    margins
                        .last_mut()
                        .into_iter()
                        .for_each(|it| it.1.push_str(text));
                }
                Step::Close(_) => is_in_margin = false,
                _ => {}
            }
            super::within_limit(length)
        })?;
        let links = links
            .iter()
            .filter(|(cell, _)| self.is_chosen_address(cell));
        blocks.extend(links.map(|(cell, target)| format!("[Link on {cell}: <{target}>]")));
        for (label, codes) in margins.iter().filter(|_| self.range.is_none()) {
            let text =
                HEADER_CODE.replace_all(codes, |code: &regex::Captures<'_>| match &code[0] {
                    "&&" => "&",
                    "&L" | "&C" | "&R" | "&X" | "&Y" | "&S" => " ",
                    _ => "",
                });
            let text = one_line(&text);
            blocks.extend((!text.is_empty()).then(|| format!("{label}: {text}")));
        }
        Ok(())
    }
}
