//! Test cases from a spreadsheet: one row each, with keys as column titles.

use std::collections::HashSet;
use std::sync::Arc;

use csv::StringRecord;

use super::node::{Entry, Node};
use super::scalar::Scalar;
use super::yaml;
use crate::agent::Assertion;
use crate::csv_table::{Row, Table};
use crate::suggest::did_you_mean;
use crate::text_file::{self, MAX_CASES_FILE_BYTES};
use crate::{Diagnostic, Environment, LoadError, Location};

/// How a column's cells become part of a case.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    /// The cell is the value.
    Text,
    /// Names with `,` or `;` between them, or a YAML list.
    Names,
    /// One item, or a YAML list.
    Items,
    /// The cell is YAML.
    Yaml,
    /// The cell is the value of one `assert` entry, and the column may be repeated.
    Check,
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

const COLUMNS: [(&str, Column); 16] = [
    ("name", Column::Text),
    ("input", Column::Text),
    ("ground_truth", Column::Text),
    ("skip", Column::Text),
    ("tool_order", Column::Text),
    ("min_pass_rate", Column::Text),
    ("tags", Column::Names),
    ("expected_tools", Column::Names),
    ("forbidden_tools", Column::Names),
    ("retrieval_context", Column::Items),
    ("turns", Column::Yaml),
    ("simulated_user", Column::Yaml),
    ("assert", Column::Yaml),
    ("evaluations", Column::Yaml),
    ("files", Column::Yaml),
    ("mocks", Column::Yaml),
];

fn columns() -> impl Iterator<Item = (&'static str, Column)> {
    COLUMNS
        .into_iter()
        .chain(Assertion::KEYS.iter().map(|key| (*key, Column::Check)))
}

/// `None` is a column with no title, which must stay empty.
type Header = Vec<Option<(Arc<str>, Column)>>;

pub(super) fn read(
    file: &Location,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
    add: &mut impl FnMut(Node) -> Result<(), LoadError>,
) -> Result<(), LoadError> {
    let text = text_file::read(&file.file, MAX_CASES_FILE_BYTES)?;
    if text.trim().is_empty() {
        return Ok(());
    }
    if text_file::is_fenced(&text) {
        return Err(file.at(1, 0).error(text_file::FENCED));
    }
    let is_input = |title: &str| matches!(&*key_of(title), "input" | "turns");
    let is_header = |row: &Row<'_>| row.cells.iter().any(is_input);
    let Some(table) =
        Table::find(&text, None, |row| !is_header(row)).filter(|table| is_header(&table.header))
    else {
        let message =
            "no header row with an `input` column was found; the first row names the columns";
        return Err(file.at(1, 0).error(message));
    };
    // Sorting a sheet along with its header puts cases where only titles are expected.
    let cells_of_a_case = table.header.filled().clamp(2, 3);
    if let Some(row) = table.above().find(|row| row.filled() >= cells_of_a_case) {
        let message = "this row looks like a case, and above the header it would be skipped; move the header to the top";
        return Err(file.at(row.line, 0).error(message));
    }
    let header = read_header(&table.header.cells, &file.at(table.header.line, 0))?;
    for row in table.rows() {
        let at = file.at(row.line, 0);
        if row.quote_fault().is_some() {
            let message =
                "a quote that opens in this row is never closed; write a quote in a cell as \"\"";
            return Err(at.error(message));
        }
        if row.filled() > 0 {
            add(read_case(&header, &row.cells, &at, env, warnings)?)?;
        }
    }
    Ok(())
}

/// As in `"a", "b"`. An odd quote is the start of a cell that was split at a separator within it.
fn is_quoted_after_a_space(cell: &str) -> bool {
    let is_whole = cell.trim_end().ends_with('"') || cell.matches('"').count() == 1;
    cell.starts_with(' ') && cell.trim_start().starts_with('"') && is_whole
}

fn key_of(title: &str) -> String {
    let title = title.trim().trim_matches('"').to_lowercase();
    let key = title.replace([' ', '-', '\u{a0}'], "_");
    match &*key {
        "expected" | "expected_output" => "ground_truth".to_owned(),
        _ => key,
    }
}

fn read_header(titles: &StringRecord, at: &Location) -> Result<Header, LoadError> {
    let mut seen = HashSet::new();
    let column = |title: &str| {
        let (key, title) = (key_of(title), title.trim());
        if key.is_empty() {
            return Ok(None);
        }
        if key.starts_with('#') || NOTE_TITLES.contains(&&*key) {
            return Ok(Some((key.into(), Column::Note)));
        }
        let Some((name, column)) = columns().find(|(name, _)| *name == key) else {
            let advice = did_you_mean(&key, &Vec::from_iter(columns().map(|(name, _)| name)));
            let note = "a title that starts with `#` is skipped";
            return Err(at.error(format!("unknown column `{title}` ({note}); {advice}")));
        };
        match column == Column::Check || seen.insert(name) {
            true => Ok(Some((name.into(), column))),
            false => Err(at.error(format!("the column `{name}` is there twice; keep one"))),
        }
    };
    titles.iter().map(column).collect()
}

fn read_case(
    header: &Header,
    record: &StringRecord,
    at: &Location,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Node, LoadError> {
    let text = |cell: &str| Node::scalar(at.clone(), Scalar::expanded(cell, false, env));
    let entry = |key: &Arc<str>, value| Entry::new(key.clone(), at.clone(), value);
    let (mut entries, mut checks) = (Vec::new(), Vec::new());
    let cells = record.iter().enumerate();
    for (index, cell) in cells.filter(|(_, cell)| !cell.trim().is_empty()) {
        let Some((key, column)) = header.get(index).and_then(Option::as_ref) else {
            let fix = "put quotes around a cell that holds the separator";
            return Err(at.error(format!("cell {} has no column title; {fix}", index + 1)));
        };
        if *column != Column::Note && is_quoted_after_a_space(cell) {
            let cause = "has a space before its quote, which would become part of it";
            return Err(at.error(format!("cell {} {cause}; remove the space", index + 1)));
        }
        let cell = cell.trim().replace("\r\n", "\n");
        let looks_like_a_list = cell.starts_with('[') && cell.ends_with(']') && cell.contains(',');
        if &**key == "not_contains" && looks_like_a_list {
            let message = "`not_contains` looks for this whole cell, brackets too; give each text a column of its own";
            warnings.push(Diagnostic::weak(at, message));
        }
        let above = at.at(at.line as usize - 1, 0);
        let mut parsed = || {
            yaml::parse(&cell, &above, Some(env), warnings).map(|node| Node {
                at: at.clone(),
                ..node
            })
        };
        let value = match column {
            Column::Note => continue,
            Column::Yaml => parsed()?,
            Column::Names | Column::Items if cell.starts_with('[') => parsed()?,
            Column::Check if &**key == "json_schema" => parsed()?,
            Column::Names => {
                let names = cell
                    .split([',', ';'])
                    .map(str::trim)
                    .filter(|name| !name.is_empty());
                Node::list(at.clone(), names.map(text).collect())
            }
            Column::Items => Node::list(at.clone(), vec![text(&cell)]),
            Column::Text | Column::Check => text(&cell),
        };
        match (column, &**key) {
            (Column::Check, _) => checks.push(Node::map(at.clone(), vec![entry(key, value)])),
            (_, "assert") if value.items().is_empty() && cell != "[]" => checks.push(value),
            (_, "assert") => checks.extend_from_slice(value.items()),
            _ => entries.push(entry(key, value)),
        }
    }
    entries.push(entry(&"assert".into(), Node::list(at.clone(), checks)));
    Ok(Node::map(at.clone(), entries))
}
