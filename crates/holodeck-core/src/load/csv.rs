//! Test cases from a spreadsheet: one row each, with keys as column titles.

use std::collections::HashSet;
use std::sync::Arc;

use csv::{Position, Reader, ReaderBuilder, StringRecord};

use super::node::{Entry, Node};
use super::scalar::Scalar;
use super::yaml;
use crate::csv_quotes::quote_fault;
use crate::suggest::did_you_mean;
use crate::text_file::{self, MAX_CASES_FILE_BYTES};
use crate::{Diagnostic, Environment, LoadError, Location};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const MAX_ROWS_ABOVE_HEADER: usize = 20;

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
const NOTE_TITLES: [&str; 7] = ["note", "notes", "comment", "comments", "remark", "remarks", "description"];

const COLUMNS: [(&str, Column); 25] = [
    ("name", Column::Text),
    ("input", Column::Text),
    ("ground_truth", Column::Text),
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
    ("contains", Column::Check),
    ("icontains", Column::Check),
    ("not_contains", Column::Check),
    ("equals", Column::Check),
    ("regex", Column::Check),
    ("json_schema", Column::Check),
    ("max_tokens", Column::Check),
    ("max_latency_ms", Column::Check),
    ("max_cost_usd", Column::Check),
    ("max_tool_calls", Column::Check),
];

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
        return Err(LoadError::new(&file.at(1, 0), text_file::FENCED));
    }
    let (mut rows, titles) =
        DELIMITERS.iter().find_map(|delimiter| Rows::from_header(&text, *delimiter)).ok_or_else(|| {
            LoadError::new(
                &file.at(1, 0),
                "no header row with an `input` column was found; the first row names the columns",
            )
        })?;
    if let Some(line) = rows.case_above_header(&titles) {
        let message =
            "this row looks like a case, and above the header it would be skipped; move the header to the top";
        return Err(LoadError::new(&file.at(line, 0), message));
    }
    let header = read_header(&titles, &file.at(rows.line, 0))?;
    let mut record = StringRecord::new();
    while rows.next(&mut record) {
        let at = file.at(rows.line, 0);
        if quote_fault(rows.written(), rows.delimiter).is_some() {
            return Err(LoadError::new(
                &at,
                "a quote that opens in this row is never closed; write a quote in a cell as \"\"",
            ));
        }
        if filled(&record) > 0 && record != titles {
            add(read_case(&header, &record, &at, env, warnings)?)?;
        }
    }
    Ok(())
}

/// The records of a text, with the line that each starts on.
struct Rows<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    delimiter: u8,
    /// The first byte and the line of the current record.
    start: usize,
    line: usize,
    /// The line and the number of filled cells of each row above the header.
    above: Vec<(usize, usize)>,
}

impl<'a> Rows<'a> {
    /// The rows after the header, and the header, if `delimiter` reveals one.
    fn from_header(text: &'a str, delimiter: u8) -> Option<(Self, StringRecord)> {
        let reader =
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
        let mut rows = Self { text, reader, delimiter, start: 0, line: 1, above: Vec::new() };
        let mut record = StringRecord::new();
        for _ in 0..=MAX_ROWS_ABOVE_HEADER {
            if rows.next(&mut record) && record.iter().any(|title| matches!(&*key_of(title), "input" | "turns")) {
                return Some((rows, record));
            }
            rows.above.push((rows.line, filled(&record)));
        }
        None
    }

    /// Sorting a sheet along with its header puts cases where only titles are expected.
    fn case_above_header(&self, titles: &StringRecord) -> Option<usize> {
        self.above.iter().find(|(_, cells)| *cells >= filled(titles).clamp(2, 3)).map(|(line, _)| *line)
    }

    fn next(&mut self, record: &mut StringRecord) -> bool {
        // Reading valid text from memory, with rows of any length, has no errors.
        let is_read = self.reader.read_record(record).unwrap_or(false);
        let offset = record.position().map_or(0, Position::byte) as usize;
        // The reader's own line count lags at CRLF and at empty lines.
        let start = self.text.len() - self.text[offset..].trim_start_matches(['\r', '\n']).len();
        if is_read {
            self.line += self.text[self.start..start].matches('\n').count();
            self.start = start;
        }
        is_read
    }

    /// The current record as the file has it.
    fn written(&self) -> &'a str {
        &self.text[self.start..self.reader.position().byte() as usize]
    }
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// As in `"a", "b"`. An odd quote is the start of a cell that was split at a separator within it.
fn is_quoted_after_a_space(cell: &str) -> bool {
    let is_whole = cell.trim_end().ends_with('"') || cell.matches('"').count() == 1;
    cell.starts_with(' ') && cell.trim_start().starts_with('"') && is_whole
}

fn key_of(title: &str) -> String {
    let key = title.trim().trim_matches('"').to_lowercase().replace([' ', '-', '\u{a0}'], "_");
    match &*key {
        "expected" | "expected_output" => "ground_truth".to_owned(),
        _ => key,
    }
}

fn read_header(titles: &StringRecord, at: &Location) -> Result<Header, LoadError> {
    let mut seen = HashSet::new();
    let column = |title: &str| {
        let key = key_of(title);
        if key.starts_with('#') || NOTE_TITLES.contains(&&*key) {
            return Ok(Some((key.into(), Column::Note)));
        }
        let Some((name, column)) = COLUMNS.iter().find(|(name, _)| *name == key) else {
            let advice = did_you_mean(&key, &COLUMNS.map(|(name, _)| name));
            return if key.is_empty() {
                Ok(None)
            } else {
                Err(format!("unknown column `{}` (a title that starts with `#` is skipped); {advice}", title.trim()))
            };
        };
        match *column == Column::Check || seen.insert(name) {
            true => Ok(Some(((*name).into(), *column))),
            false => Err(format!("the column `{name}` is there twice; keep one")),
        }
    };
    titles.iter().map(column).collect::<Result<_, _>>().map_err(|message| LoadError::new(at, message))
}

fn read_case(
    header: &Header,
    record: &StringRecord,
    at: &Location,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Node, LoadError> {
    let text = |cell: &str| Node::scalar(at.clone(), Scalar::expanded(cell, false, env));
    let entry = |key: &Arc<str>, value| Entry { key: key.clone(), key_at: at.clone(), value };
    let (mut entries, mut checks) = (Vec::new(), Vec::new());
    for (index, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
        let Some((key, column)) = header.get(index).and_then(Option::as_ref) else {
            let message =
                format!("cell {} has no column title; put quotes around a cell that holds the separator", index + 1);
            return Err(LoadError::new(at, message));
        };
        if *column != Column::Note && is_quoted_after_a_space(cell) {
            let message = format!(
                "cell {} has a space before its quote, which would become part of it; remove the space",
                index + 1
            );
            return Err(LoadError::new(at, message));
        }
        let cell = cell.trim().replace("\r\n", "\n");
        if &**key == "not_contains" && cell.starts_with('[') && cell.ends_with(']') && cell.contains(',') {
            let message = "`not_contains` looks for this whole cell, brackets too; give each text a column of its own";
            warnings.push(Diagnostic::weak(at, message));
        }
        let above = at.at(at.line as usize - 1, 0);
        let mut parsed = || yaml::parse(&cell, &above, Some(env), warnings).map(|node| Node { at: at.clone(), ..node });
        let value = match column {
            Column::Note => continue,
            Column::Yaml => parsed()?,
            Column::Names | Column::Items if cell.starts_with('[') => parsed()?,
            Column::Check if &**key == "json_schema" => parsed()?,
            Column::Names => {
                let names = cell.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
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
