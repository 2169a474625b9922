//! Tables in Markdown.

use holodeck_core::notation::one_line;

use super::{ConvertError, within_limit};

/// The first row is the header.
pub(super) fn write_table<R: AsRef<[C]>, C: AsRef<str>>(
    out: &mut String,
    width: usize,
    rows: impl IntoIterator<Item = R>,
) -> Result<(), ConvertError> {
    for (index, row) in rows.into_iter().enumerate() {
        for column in 0..width {
            match row.as_ref().get(column).map_or("", C::as_ref) {
                "" => out.push_str("|  "),
                cell => out.extend(["| ", &one_line(cell).replace('|', "\\|"), " "]),
            }
        }
        out.push_str("|\n");
        if index == 0 {
            out.extend([&"| --- ".repeat(width), "|\n"]);
        }
        within_limit(out.len())?;
    }
    Ok(())
}

/// It is blank if every cell is. Markdown has no table in a table, so a nested one is a line.
pub(super) fn table(rows: &[Vec<String>], is_nested: bool) -> Result<String, ConvertError> {
    let mut text = String::new();
    if rows.iter().flatten().all(String::is_empty) {
        return Ok(text);
    }
    if is_nested {
        let line = |row: &Vec<String>| Vec::from_iter(row.iter().map(|it| it.trim())).join(", ");
        return Ok(Vec::from_iter(rows.iter().map(line)).join("; "));
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    write_table(&mut text, width, rows)?;
    text.pop();
    Ok(text)
}
