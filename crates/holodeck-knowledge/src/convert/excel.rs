use std::collections::BTreeSet;
use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx};

use super::flow::write_table;
use super::package::Package;
use super::{CellRange, ConvertError, Options, damaged, within_limit};

const EXPECTED: &str = "an Excel workbook";

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;
/// A row, a column, and what stands there.
type Cell = ((u32, u32), String);

pub(super) fn to_text(bytes: &[u8], options: &Options) -> Result<String, ConvertError> {
    let range = options.range.as_deref().map(str::parse::<CellRange>);
    let range = range.transpose()?;
    Package::open(bytes, EXPECTED)?.main_part("workbook")?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|error| damaged(EXPECTED, error))?;
    let mut text = String::new();
    for name in sheet_names(&workbook, options)? {
        let cells = cells(&mut workbook, &name, range.as_ref())?;
        if cells.is_empty() && (options.sheet.is_some() || range.is_some()) {
            return Err(ConvertError::EmptyCells(name));
        }
        if !cells.is_empty() {
            text.extend(["## ", &name, "\n\n"]);
            write_cells(&mut text, &cells)?;
            text.push('\n');
        }
    }
    Ok(text)
}

fn sheet_names(workbook: &Workbook<'_>, options: &Options) -> Result<Vec<String>, ConvertError> {
    let sheets = workbook.sheets_metadata().iter();
    let sheets = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut known: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(name) = options.sheet.clone() {
        // Excel itself takes no notice of letter case here.
        let is_named = |known: &&String| known.to_lowercase() == name.to_lowercase();
        return match known.iter().find(is_named) {
            Some(found) => Ok(vec![found.clone()]),
            None => Err(ConvertError::NoSuchSheet { name, known }),
        };
    }
    if options.range.is_some() {
        known.truncate(1);
    }
    Ok(known)
}

/// One by one, as a grid up to a stray cell in the far corner would not fit in memory.
fn cells(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    range: Option<&CellRange>,
) -> Result<Vec<Cell>, ConvertError> {
    let broken = |error| damaged(EXPECTED, error);
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(broken)?;
    let (mut cells, mut size) = (Vec::new(), 0);
    while let Some(cell) = reader.next_cell_with_formula().map_err(broken)? {
        if range.is_some_and(|range| !range.contains(cell.pos)) {
            continue;
        }
        let text = match (cell.value, cell.formula) {
            // A program that wrote the formula did not work it out.
            (DataRef::Empty, Some(formula)) => format!("={formula}"),
            (value, _) => show(value),
        };
        if !text.trim().is_empty() {
            // Millions of tiny cells pack into a small file, and cost far more than their text.
            size += text.len() + size_of::<Cell>();
            within_limit(size)?;
            cells.push((cell.pos, text));
        }
    }
    cells.sort_by_key(|(position, _)| *position);
    Ok(cells)
}

/// Leaves out empty rows and columns.
fn write_cells(out: &mut String, cells: &[Cell]) -> Result<(), ConvertError> {
    let columns: BTreeSet<_> = cells.iter().map(|((_, column), _)| *column).collect();
    let columns = Vec::from_iter(columns);
    let rows = || cells.chunk_by(|(a, _), (b, _)| a.0 == b.0);
    within_limit(rows().count().saturating_mul(columns.len() * "|  ".len()))?;
    let rows = rows().map(|cells| {
        let mut row = vec![""; columns.len()];
        for ((_, column), text) in cells {
            row[columns.partition_point(|other| other < column)] = text.as_str();
        }
        row
    });
    write_table(out, columns.len(), rows)
}

fn show(value: DataRef<'_>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // Excel shows 15 digits, so that 0.1 + 0.2 is 0.3.
        DataRef::Float(number) => format!("{number:.14e}")
            .parse()
            .unwrap_or(number)
            .to_string(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::SharedString(text) => text.to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::DateTime(moment) => show_time(&moment),
        DataRef::Error(error) => error.to_string(),
    }
}

fn show_time(moment: &ExcelDateTime) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        return format!("{sign}{hour:02}:{minute:02}:{second:02}");
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
