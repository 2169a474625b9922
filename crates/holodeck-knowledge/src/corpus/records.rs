//! Reads a file of records: one entry each, with the fields that the tool names.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use holodeck_core::Notices;
use holodeck_core::agent::VectorstoreTool;
use holodeck_core::python_text::python_str;
use regex::{Captures, Regex};
use serde_json::Value;

use super::source::{self, Source};
use super::{Chunk, Document, Place, delimited};
use crate::error::Result;

/// A record's values for the named fields, in their order. `None` is a field that it lacks.
pub(super) struct Row {
    /// Where it is: `a.csv:12` or `a.json: record 3`.
    pub(super) at: String,
    pub(super) values: Vec<Option<Value>>,
}

pub(super) fn read(
    source: Source,
    tool: &VectorstoreTool,
    notices: &Notices,
) -> Result<Vec<Chunk>> {
    let (name, extension) = (source.name.clone(), source.extension());
    let mut fields = Vec::from_iter(tool.id_field.as_deref());
    fields.extend(tool.vector_field.iter().map(String::as_str));
    fields.extend(tool.meta_fields.iter().map(String::as_str));
    let text = source.text().map_err(|cause| source::error(&name, cause))?;
    let is_json = match extension.as_str() {
        "csv" | "tsv" => false,
        "json" | "jsonl" | "ndjson" => true,
        _ => text.trim_start().starts_with(['[', '{']),
    };
    let rows = if is_json {
        let path = tool.record_path.as_deref();
        json_rows(&name, &without_nan(&text), &fields, path, notices)?
    } else {
        delimited::rows(&name, &text, &fields, tool.delimiter.as_deref())?
    };
    let (mut records, root) = (Vec::new(), Arc::<Place>::default());
    let (mut ids, mut repeated) = (HashSet::new(), Vec::new());
    for row in rows {
        let Some(record) = record(&row, tool)? else {
            continue;
        };
        if !ids.insert(record.name.clone()) {
            repeated.push((row.at, record.name.clone()));
        }
        records.push(Chunk {
            range: 0..record.text.len(),
            document: Arc::new(record),
            place: root.clone(),
        });
    }
    if let Some((at, id)) = repeated.first() {
        let count = repeated.len();
        notices.warn(format!(
            "{at}: the id {id:?} is used again ({count} repeat(s) in all); all are searched"
        ));
    }
    if records.is_empty() {
        notices.warn(format!("{name} has no record with text to search"));
    }
    Ok(records)
}

fn record(row: &Row, tool: &VectorstoreTool) -> Result<Option<Document>> {
    let filled = |value: &Option<Value>| {
        let text = python_str(value.as_ref().filter(|value| !value.is_null())?);
        (!text.trim().is_empty()).then(|| text.into_owned())
    };
    let mut values = row.values.iter();
    let id = values.next();
    let embedded = values.by_ref().take(tool.vector_field.len());
    let parts: Vec<_> = embedded.filter_map(filled).collect();
    if parts.is_empty() {
        return Ok(None);
    }
    let Some(name) = id.and_then(filled) else {
        let id_field = tool.id_field.as_deref().unwrap_or_default();
        let cause = format!("this record has no `{id_field}`; give it one");
        return Err(source::error(&row.at, cause));
    };
    let mut metadata = Vec::new();
    for (field, value) in tool.meta_fields.iter().zip(values) {
        metadata.extend(
            value
                .iter()
                .map(|it| format!("{field}: {}", python_str(it))),
        );
    }
    let text = parts.join(tool.field_separator.as_deref().unwrap_or("\n"));
    Ok(Some(Document {
        name,
        text,
        metadata: metadata.join(", "),
    }))
}

/// Which of `titles` is `field`: the one spelt the same, or else but for case and spacing.
pub(super) fn position<'a>(
    mut titles: impl Iterator<Item = &'a str> + Clone,
    field: &str,
) -> Option<usize> {
    let plain = |name: &str| {
        name.trim()
            .to_lowercase()
            .replace([' ', '-', '\u{a0}'], "_")
    };
    let exact = titles.clone().position(|title| title == field);
    exact.or_else(|| titles.position(|title| plain(title) == plain(field)))
}

/// Names the first few of a record's fields.
pub(super) fn listed<'a>(titles: impl Iterator<Item = &'a str>) -> String {
    let short = titles.take(20).map(|it| &it[..it.floor_char_boundary(60)]);
    Vec::from_iter(short.map(|title| format!("`{}`", title.escape_debug()))).join(", ")
}

/// Reads lists of records and records on their own, one after another, as JSON Lines are.
fn json_rows(
    name: &str,
    text: &str,
    fields: &[&str],
    mut path: Option<&str>,
    notices: &Notices,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| {
            let at = format!("{name}:{}", error.line());
            source::error(&at, format!("this is not valid JSON: {error}"))
        })?;
        line += text[counted..values.byte_offset()].matches('\n').count();
        counted = values.byte_offset();
        let found = path.and_then(|path| descend(&value, path));
        if let Some(missing) = path.take_if(|_| found.is_none()) {
            let is_records =
                value.is_array() || fields.first().is_some_and(|id| value.get(id).is_some());
            if !is_records || !rows.is_empty() {
                let cause = format!("`record_path` is `{missing}`, but the file has nothing there");
                return Err(source::error(name, cause));
            }
            let warning = "`record_path` has no effect: the records are at the top of the file";
            notices.warn(format!("{name}: {warning}"));
        }
        match found.unwrap_or(&value) {
            Value::Array(records) => {
                for record in records {
                    let at = format!("{name}: record {}", rows.len() + 1);
                    rows.push(json_row(record, at, fields, rows.is_empty())?);
                }
            }
            record => {
                let at = format!("{name}:{line}");
                rows.push(json_row(record, at, fields, rows.is_empty())?);
            }
        }
    }
    Ok(rows)
}

fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let steps = path.trim_start_matches('$').split(['.', '[', ']']);
    let mut steps = steps.filter(|step| !matches!(*step, "" | "*"));
    let step = |value: &'a Value, step: &str| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    };
    value.get(path).or_else(|| steps.try_fold(value, step))
}

fn json_row(record: &Value, at: String, fields: &[&str], is_first: bool) -> Result<Row> {
    let Value::Object(object) = record else {
        return Err(source::error(&at, "a record must be a JSON object"));
    };
    let keys = object.keys().map(String::as_str);
    let value = |field: &&str| {
        descend(record, field).or_else(|| object.values().nth(position(keys.clone(), field)?))
    };
    let values: Vec<_> = fields.iter().map(|field| value(field).cloned()).collect();
    if let Some(missing) = values.iter().position(Option::is_none).filter(|_| is_first) {
        let (field, keys) = (fields[missing], listed(keys));
        let mut cause = format!("the first record has no `{field}`; it has {keys}");
        if let Some((key, _)) = object.iter().find(|(_, value)| value[0].is_object()) {
            cause += &format!("; if the records are under {key:?}, name that as `record_path`");
        }
        return Err(source::error(&at, cause));
    }
    Ok(Row { at, values })
}

/// Python writes a missing number as `NaN`, which is not JSON.
fn without_nan(json: &str) -> Cow<'_, str> {
    let pattern = || Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN"#).ok();
    let replace = |found: &Captures<'_>| found.get(1).map_or("null", |it| it.as_str()).to_owned();
    match json.contains("NaN").then(pattern).flatten() {
        Some(pattern) => pattern.replace_all(json, replace),
        None => json.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nan_is_null_except_in_a_string() {
        assert_eq!(
            super::without_nan(r#"["a \" NaN", NaN]"#),
            r#"["a \" NaN", null]"#
        );
    }
}
