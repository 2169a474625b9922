//! Records from CSV, as spreadsheets save it.

use csv::{ReaderBuilder, StringRecord};
use holodeck_core::csv_quotes::{QuoteFault, quote_fault};
use serde_json::Value;

use super::records::{Row, listed, position};

/// How far down the header may be, below titles and notes.
const MAX_HEADER_ROW: usize = 20;

/// The byte that a `delimiter` setting stands for, or the rest of a sentence about that key.
pub(crate) fn delimiter_of(setting: &str) -> Result<u8, &'static str> {
    match setting.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(*byte),
        _ => Err("must be one ASCII character, such as `;`"),
    }
}

/// A line of cells, with its number and its text as the file has it.
struct Line<'a> {
    number: usize,
    raw: &'a str,
    cells: StringRecord,
}

fn lines(text: &str, delimiter: u8) -> impl Iterator<Item = Line<'_>> {
    let mut builder = ReaderBuilder::new();
    let mut reader = builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let (mut next_number, mut start) = (1, 0);
    std::iter::from_fn(move || {
        let mut cells = StringRecord::new();
        // Valid text in memory, with rows of any length, reads without errors.
        reader.read_record(&mut cells).ok().filter(|has_more| *has_more)?;
        let end = reader.position().byte() as usize;
        let spanned = text.get(std::mem::replace(&mut start, end)..end)?;
        let raw = spanned.trim_start_matches('\n');
        let number = next_number + spanned.len() - raw.len();
        next_number += spanned.matches('\n').count();
        cells.trim();
        Some(Line { number, raw, cells })
    })
}

/// The rows below the header, which is the first row that has all of `fields`.
pub(super) fn rows(text: &str, fields: &[&str], delimiter: Option<&str>) -> Result<Vec<Row>, String> {
    let delimiters = match delimiter {
        Some(setting) => vec![delimiter_of(setting).map_err(|cause| format!(": `delimiter` {cause}"))?],
        None => b",;\t|".to_vec(),
    };
    let candidates = delimiters.iter().flat_map(|&delimiter| {
        lines(text, delimiter).take(MAX_HEADER_ROW).map(move |line| {
            let columns: Vec<_> = fields.iter().map(|field| position(line.cells.iter(), field)).collect();
            (delimiter, line, columns)
        })
    });
    let best = candidates.min_by_key(|(_, line, columns)| {
        let missing = columns.iter().filter(|column| column.is_none()).count();
        (missing, line.cells.len() == 1, line.number)
    });
    let Some((delimiter, header, columns)) = best else { return Ok(Vec::new()) };
    let in_header = |cause: String| format!(":{}: the header {cause}", header.number);
    if let Some(missing) = columns.iter().position(Option::is_none) {
        return Err(in_header(format!("has no column `{}`; it has {}", fields[missing], listed(header.cells.iter()))));
    }
    let columns: Vec<_> = columns.into_iter().flatten().collect();
    let is_repeated = |title: &&str| header.cells.iter().filter(|other| other == title).count() > 1;
    if let Some(title) = columns.iter().map(|&column| &header.cells[column]).find(is_repeated) {
        return Err(in_header(format!("has two columns `{title}`; rename one")));
    }

    let mut rows = Vec::new();
    for line in lines(text, delimiter).filter(|line| line.number > header.number && line.cells != header.cells) {
        let at = format!(":{}", line.number);
        if quote_fault(line.raw, delimiter) == Some(QuoteFault::Open) {
            return Err(format!(
                "{at}: a quote in this row is not closed at the end of its cell; write a quote as \"\""
            ));
        }
        if line.cells.iter().skip(header.cells.len()).any(|cell| !cell.is_empty()) {
            let fix = format!("put quotes around a cell that holds {:?}", char::from(delimiter));
            return Err(format!("{at}: this row has more cells than the header; {fix}"));
        }
        let values = columns.iter().map(|&column| line.cells.get(column).map(Value::from)).collect();
        rows.push(Row { at, values });
    }
    Ok(rows)
}
