//! Records from CSV, as spreadsheets save it.

use holodeck_core::csv_table::{self, QuoteFault, Table};

use super::records::{Row, listed, position};
use super::source;
use crate::error::Result;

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
) -> Result<Vec<Row>> {
    let error = |line: usize, cause: &str| Err(source::error(&format!("{name}:{line}"), cause));
    let unusable = |cause| source::error(name, format!("`delimiter` {cause}"));
    let delimiter = delimiter.map(delimiter_of).transpose().map_err(unusable)?;
    let columns_of = |row: &csv_table::Row<'_>| {
        Vec::from_iter(fields.iter().map(|field| position(row.trimmed(), field)))
    };
    let misfit = |row: &csv_table::Row<'_>| {
        let missing = columns_of(row).into_iter().filter(Option::is_none);
        (missing.count(), row.cells.len() == 1)
    };
    let Some(table) = Table::find(text, delimiter, misfit) else {
        return Ok(Vec::new());
    };
    let (header, columns) = (&table.header, columns_of(&table.header));
    let in_header = |cause: String| error(header.line, &format!("the header {cause}"));
    if let Some(missing) = columns.iter().position(Option::is_none) {
        let (field, titles) = (fields[missing], listed(header.trimmed()));
        return in_header(format!("has no column `{field}`; it has {titles}"));
    }
    let columns: Vec<_> = columns.into_iter().flatten().collect();
    let is_repeated = |title: &&str| header.trimmed().filter(|other| other == title).count() > 1;
    let mut titles = columns.iter().map(|&column| header.cells[column].trim());
    if let Some(title) = titles.find(is_repeated) {
        return in_header(format!("has two columns `{title}`; rename one"));
    }

    let mut rows = Vec::new();
    for row in table.rows() {
        if row.quote_fault() == Some(QuoteFault::Open) {
            let fix = "write a quote as \"\"";
            let cause = format!("a quote in this row is not closed at the end of its cell; {fix}");
            return error(row.line, &cause);
        }
        let mut beyond = row.trimmed().skip(header.cells.len());
        if beyond.any(|cell| !cell.is_empty()) {
            let delimiter = char::from(row.delimiter);
            let fix = format!("put quotes around a cell that holds {delimiter:?}");
            let cause = format!("this row has more cells than the header; {fix}");
            return error(row.line, &cause);
        }
        let value = |column: &usize| Some(row.cells.get(*column)?.trim().into());
        let values = columns.iter().map(value).collect();
        let at = format!("{name}:{}", row.line);
        rows.push(Row { at, values });
    }
    Ok(rows)
}
