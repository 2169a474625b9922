//! The titles of a table of cases, which are the keys of a case and of `assert`.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use super::cells::{read_case, read_cells};
use super::template::column_name;
use super::{Columns, Remarks};
use crate::agent::Assertion;
use crate::load::node::Node;
use crate::suggest::did_you_mean;
use crate::typography::plain;
use crate::{LoadError, Location};

pub(super) const NO_HEADER: &str =
    "no header row with an `input` column was found; the first row names the columns";

/// How a column's cells become part of a case.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    /// The cell is the value.
    Text,
    /// Names with `,`, `;` or line breaks between them, or a list.
    Names,
    /// One item, or a list.
    Items,
    /// The cell is YAML.
    Yaml,
    /// The cell is the value of one `assert` entry, and the column may be repeated.
    Check,
    /// The cell is text for `case_template`.
    Data,
    /// The cell is for people.
    Note,
}

/// Any other unknown title is refused, since it may be meant as a check.
const NOTE_TITLES: [&str; 7] = [
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
    "description",
];

const COLUMNS: &[(&str, Column)] = &[
    ("name", Column::Text),
    ("input", Column::Text),
    ("ground_truth", Column::Text),
    ("skip", Column::Text),
    ("tool_order", Column::Text),
    ("min_pass_rate", Column::Text),
    ("tags", Column::Names),
    ("expected_tools", Column::Names),
    ("forbidden_tools", Column::Names),
    ("no_other_calls", Column::Names),
    ("retrieval_context", Column::Items),
    ("history", Column::Yaml),
    ("turns", Column::Yaml),
    ("simulated_user", Column::Yaml),
    ("assert", Column::Yaml),
    ("evaluations", Column::Yaml),
    ("files", Column::Yaml),
    ("mocks", Column::Yaml),
    ("state", Column::Yaml),
];

fn columns() -> impl Iterator<Item = (&'static str, Column)> {
    COLUMNS
        .iter()
        .copied()
        .chain(Assertion::KEYS.iter().map(|key| (*key, Column::Check)))
}

pub(super) struct Title {
    pub(super) key: Arc<str>,
    pub(super) column: Column,
}

#[cfg(feature = "documents")]
impl Title {
    pub(super) fn takes_a_number(&self) -> bool {
        let is_limit = self.key.starts_with("max_") || self.key.starts_with("min_");
        is_limit && self.column != Column::Data
    }
}

pub(super) struct Header {
    /// `None` is a column with no title, which must stay empty.
    titles: Vec<Option<Title>>,
    has_template: bool,
}

impl Header {
    /// `above` has the place of each row above it, and the number of its filled cells.
    pub(super) fn read<'a>(
        titles: impl Iterator<Item = &'a str>,
        at: &Location,
        mut above: impl Iterator<Item = (Location, usize)>,
        template: Option<&dyn Columns>,
    ) -> Result<Self, LoadError> {
        let mut seen = HashSet::new();
        let title = |title: &str| {
            let (key, title) = (key_of(title), title.trim());
            if key.is_empty() {
                return Ok(None);
            }
            // pandas gives this title to a column that had none, which is its index.
            if is_note(&key) || key == "unnamed:_0" {
                return Ok(Some(Title {
                    key: key.into(),
                    column: Column::Note,
                }));
            }
            let Some((name, column)) = columns().find(|(name, _)| *name == key) else {
                let advice = did_you_mean(&key, &Vec::from_iter(columns().map(|(name, _)| name)));
                let note = "a title that starts with `#` is skipped";
                return Err(at.error(format!("unknown column `{title}` ({note}); {advice}")));
            };
            match column == Column::Check || seen.insert(name) {
                true => Ok(Some(Title {
                    key: name.into(),
                    column,
                })),
                false => Err(at.error(format!("the column `{name}` is there twice; keep one"))),
            }
        };
        let titles: Vec<_> = match template {
            Some(template) => data_titles(titles, at, template)?,
            None => titles.map(title).collect::<Result<_, _>>()?,
        };
        // Sorting a sheet along with its header puts cases where only titles are expected.
        let cells_of_a_case = titles.iter().flatten().count().clamp(2, 3);
        if let Some((at, _)) = above.find(|(_, filled)| *filled >= cells_of_a_case) {
            let message = "this row looks like a case, and above the header it would be skipped; move the header to the top";
            return Err(at.error(message));
        }
        Ok(Self {
            titles,
            has_template: template.is_some(),
        })
    }

    /// What a row with these filled `cells` comes to, unless that is nothing.
    pub(super) fn row(
        &self,
        cells: &[(&Title, &str)],
        at: &Location,
        remarks: &mut Remarks,
    ) -> Result<Option<Node>, LoadError> {
        match self.has_template {
            true => Ok(read_cells(cells, at)),
            false => read_case(cells, at, remarks),
        }
    }

    /// The title under which `cell` stands. That of pandas' row numbers is a note.
    pub(super) fn title(&self, index: usize, cell: &str) -> Option<&Title> {
        static INDEX: LazyLock<Title> = LazyLock::new(|| Title {
            key: "".into(),
            column: Column::Note,
        });
        let is_row_number = index == 0 && cell.trim().bytes().all(|byte| byte.is_ascii_digit());
        self.titles
            .get(index)?
            .as_ref()
            .or(is_row_number.then(|| &*INDEX))
    }
}

/// Any title is allowed, and those that `template` does not name are notes.
fn data_titles<'a>(
    titles: impl Iterator<Item = &'a str>,
    at: &Location,
    template: &dyn Columns,
) -> Result<Vec<Option<Title>>, LoadError> {
    let names: Vec<_> = titles.map(column_name).collect();
    let known = names.iter().map(String::as_str).filter(|it| !it.is_empty());
    template.require(&Vec::from_iter(known), at)?;
    let mut seen = HashSet::new();
    let title = |name: &String| {
        let column = if template.uses(name) {
            Column::Data
        } else {
            Column::Note
        };
        if column == Column::Data && !seen.insert(name.clone()) {
            return Err(at.error(format!("the column `{name}` is there twice; keep one")));
        }
        let key = name.as_str().into();
        Ok((!name.is_empty()).then_some(Title { key, column }))
    };
    names.iter().map(title).collect()
}

/// How much a row of `cells` looks like the header; 0 is not at all.
pub(super) fn fit<'a>(
    mut cells: impl Iterator<Item = &'a str>,
    template: Option<&dyn Columns>,
) -> usize {
    match template {
        Some(template) => HashSet::<&str>::from_iter(cells.filter(|it| template.uses(it))).len(),
        None => cells
            .any(|title| matches!(&*key_of(title), "input" | "turns"))
            .into(),
    }
}

/// Whether a column or a sheet of this name is for people.
pub(super) fn is_note(name: &str) -> bool {
    name.starts_with('#') || NOTE_TITLES.contains(&&*key_of(name))
}

pub(super) fn key_of(title: &str) -> String {
    let title = plain(title).trim().trim_matches('"').to_lowercase();
    let words = title.split(|c: char| c.is_whitespace() || c == '-');
    let key = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    match &*key {
        "expected" | "expected_output" => "ground_truth".to_owned(),
        _ => key,
    }
}
