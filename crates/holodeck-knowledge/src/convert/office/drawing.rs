//! Shapes, with their text, tables, charts, diagrams and pictures.

use holodeck_core::notation::one_line;

use super::{Element, Part, Reader, Result, chart, paragraphs};
use crate::convert::table::table;
use crate::convert::unread::mark;

pub(in crate::convert) enum Block<'a> {
    Text(String),
    /// A text box in Word, which holds Word's own paragraphs and tables.
    TextBox(Element<'a>),
}

impl Block<'_> {
    pub(in crate::convert) fn into_text(self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text),
            Self::TextBox(_) => None,
        }
    }
}

impl Reader<'_> {
    /// All that `shape` and the shapes in it say.
    pub(in crate::convert) fn drawing<'a>(
        &mut self,
        part: &Part,
        shape: Element<'a>,
    ) -> Result<Vec<Block<'a>>> {
        let mut blocks = Vec::new();
        self.draw(part, shape, "", &mut blocks)?;
        Ok(blocks)
    }

    /// `description` is the alternative text of the shape around `element`.
    fn draw<'a>(
        &mut self,
        part: &Part,
        element: Element<'a>,
        description: &'a str,
        blocks: &mut Vec<Block<'a>>,
    ) -> Result<()> {
        let description = description_of(element).unwrap_or(description);
        let unread = |kind| match description {
            "" => vec![mark(kind, "")],
            _ => vec![mark(kind, &format!("described as \"{description}\""))],
        };
        let texts = match element.name() {
            "txbxContent" => {
                blocks.push(Block::TextBox(element));
                return Ok(());
            }
            "txBody" => paragraphs(part, element),
            "sp" if is_title(element) => {
                let texts = element.all("txBody").flat_map(|it| paragraphs(part, it));
                texts.map(|text| format!("# {}", one_line(&text))).collect()
            }
            "tbl" => vec![self.table(part, element)?],
            "chart" => match self.side_part(part.link(element, ":id"))? {
                Some(chart) => {
                    let mut texts = chart::describe(&chart)?;
                    if let Some(shapes) = self.side_part(chart.related("chartUserShapes"))? {
                        let bodies = shapes.root().below("txBody");
                        texts.extend(bodies.flat_map(|it| paragraphs(&shapes, it)));
                    }
                    texts
                }
                None => unread("chart"),
            },
            "relIds" => match self.side_part(part.link(element, ":dm"))? {
                Some(data) => {
                    let bodies = data.root().below("pt").filter_map(|it| it.child("t"));
                    bodies.flat_map(|it| paragraphs(&data, it)).collect()
                }
                None => unread("diagram"),
            },
            // WordArt and watermarks.
            "textpath" => Vec::from_iter(element.attribute("string").map(Into::into)),
            "blip" | "imagedata" => unread("picture"),
            "videoFile" | "audioFile" | "quickTimeFile" => unread("clip"),
            "contentPart" => unread("drawing"),
            "object" | "oleObj" | "control" => unread("embedded object"),
            "graphicData" if !is_known(element) => unread("embedded object"),
            "extLst" | "shapetype" => Vec::new(),
            _ => {
                let mut children = element.children();
                return children.try_for_each(|child| self.draw(part, child, description, blocks));
            }
        };
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            self.count(text.len() + size_of::<Block<'_>>())?;
            blocks.push(Block::Text(text));
        }
        Ok(())
    }

    fn table(&mut self, part: &Part, element: Element<'_>) -> Result<String> {
        let mut rows = Vec::new();
        for row in element.all("tr") {
            self.count(size_of::<String>() * (1 + row.children().count()))?;
            let cells = row.all("tc").map(|cell| {
                let bodies = cell.all("txBody");
                Vec::from_iter(bodies.flat_map(|it| paragraphs(part, it))).join(" ")
            });
            rows.push(cells.collect());
        }
        table(&rows, false)
    }
}

fn is_known(data: Element<'_>) -> bool {
    const KINDS: [&str; 11] = [
        "pic",
        "chart",
        "relIds",
        "tbl",
        "wsp",
        "wgp",
        "wpc",
        "lockedCanvas",
        "contentPart",
        "oleObj",
        "AlternateContent",
    ];
    data.children().any(|it| KINDS.contains(&it.name()))
}

fn description_of(element: Element<'_>) -> Option<&str> {
    let properties = match element.name() {
        "inline" | "anchor" => element.child("docPr")?,
        "pic" | "sp" | "graphicFrame" => element.children().next()?.child("cNvPr")?,
        "shape" => element,
        _ => return None,
    };
    let texts = ["descr", "alt", "title"].map(|name| properties.attribute(name));
    texts.into_iter().flatten().find(|text| !text.is_empty())
}

fn is_title(shape: Element<'_>) -> bool {
    let kind = shape.find("ph").and_then(|it| it.attribute("type"));
    matches!(kind, Some("title" | "ctrTitle"))
}
