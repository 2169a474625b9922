//! Records from CSV, as spreadsheets save it.

use holodeck_core::csv_table::{self, QuoteFault, Table};
use serde_json::Value;

use super::records::{Row, listed, position};
use crate::error::KnowledgeError;

/// The byte that a `delimiter` setting stands for, or the rest of a sentence about that key.
pub(crate) fn delimiter_of(setting: &str) -> Result<u8, &'static str> {
    match setting.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(*byte),
        _ => Err("must be one ASCII character, such as `;`"),
    }
}

/// The rows below the header, which is the first row that has all of `fields`.
pub(super) fn rows(
    name: &str,
    text: &str,
    fields: &[&str],
    delimiter: Option<&str>,
) -> Result<Vec<Row>, KnowledgeError> {
    let error = |line: usize, cause: &str| KnowledgeError::config(format!("{name}:{line}: {cause}"));
    let delimiter = delimiter
        .map(delimiter_of)
        .transpose()
        .map_err(|cause| KnowledgeError::config(format!("{name}: `delimiter` {cause}")))?;
    let columns_of =
        |row: &csv_table::Row<'_>| Vec::from_iter(fields.iter().map(|field| position(row.trimmed(), field)));
    let misfit =
        |row: &csv_table::Row<'_>| (columns_of(row).iter().filter(|it| it.is_none()).count(), row.cells.len() == 1);
    let Some(table) = Table::find(text, delimiter, misfit) else { return Ok(Vec::new()) };
    let (header, columns) = (&table.header, columns_of(&table.header));
    let in_header = |cause: String| error(header.line, &format!("the header {cause}"));
    if let Some(missing) = columns.iter().position(Option::is_none) {
        return Err(in_header(format!("has no column `{}`; it has {}", fields[missing], listed(header.trimmed()))));
    }
    let columns: Vec<_> = columns.into_iter().flatten().collect();
    let is_repeated = |title: &&str| header.trimmed().filter(|other| other == title).count() > 1;
    if let Some(title) = columns.iter().map(|&column| header.cells[column].trim()).find(is_repeated) {
        return Err(in_header(format!("has two columns `{title}`; rename one")));
    }

    let mut rows = Vec::new();
    for row in table.rows() {
        if row.quote_fault() == Some(QuoteFault::Open) {
            return Err(error(
                row.line,
                "a quote in this row is not closed at the end of its cell; write a quote as \"\"",
            ));
        }
        if row.trimmed().skip(header.cells.len()).any(|cell| !cell.is_empty()) {
            let fix = format!("put quotes around a cell that holds {:?}", char::from(row.delimiter));
            return Err(error(row.line, &format!("this row has more cells than the header; {fix}")));
        }
        let values = columns.iter().map(|&column| row.cells.get(column).map(|cell| Value::from(cell.trim()))).collect();
        rows.push(Row { at: format!(":{}", row.line), values });
    }
    Ok(rows)
}
