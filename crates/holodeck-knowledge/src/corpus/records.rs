//! Reads a file of records: one entry each, with the fields that the tool names.

use std::borrow::Cow;
use std::collections::HashSet;

use holodeck_core::Notices;
use holodeck_core::agent::VectorstoreTool;
use holodeck_core::python_text::python_str;
use regex::{Captures, Regex};
use serde_json::Value;

use super::source::Source;
use super::{Document, delimited};
use crate::error::{KnowledgeError, Result};

/// A record's values for the named fields, in their order. `None` is a field that it lacks.
pub(super) struct Row {
    /// Where it is, to follow the file's name: `:12` or `: record 3`.
    pub(super) at: String,
    pub(super) values: Vec<Option<Value>>,
}

pub(super) fn read(source: Source, tool: &VectorstoreTool, notices: &Notices) -> Result<Vec<Document>> {
    let (name, extension) = (source.name.clone(), source.extension());
    let fields = tool.id_field.iter().chain(&tool.vector_field).chain(&tool.meta_fields);
    let fields: Vec<_> = fields.map(String::as_str).collect();
    let text = source.text()?;
    let is_json = match extension.as_str() {
        "csv" | "tsv" => false,
        "json" | "jsonl" | "ndjson" => true,
        _ => text.trim_start().starts_with(['[', '{']),
    };
    let error = |error: KnowledgeError| error.reworded(|place_and_cause| format!("{name}{place_and_cause}"));
    let rows = if is_json {
        let warn = |warning: &str| notices.warn(format!("{name}: {warning}"));
        json_rows(&without_nan(&text), &fields, tool.record_path.as_deref(), warn).map_err(error)?
    } else {
        delimited::rows(&name, &text, &fields, tool.delimiter.as_deref())?
    };
    let mut records = Vec::new();
    let (mut ids, mut repeated) = (HashSet::new(), Vec::new());
    for row in rows {
        let Some(record) = record(&row, tool).map_err(error)? else { continue };
        if !ids.insert(record.name.clone()) {
            repeated.push((row.at, record.name.clone()));
        }
        records.push(record);
    }
    if let Some((at, id)) = repeated.first() {
        let count = repeated.len();
        notices.warn(format!("{name}{at}: the id {id:?} is used again ({count} repeat(s) in all); all are searched"));
    }
    if records.is_empty() {
        notices.warn(format!("{name} has no record with text to search"));
    }
    Ok(records)
}

fn record(row: &Row, tool: &VectorstoreTool) -> Result<Option<Document>> {
    let Some((id, rest)) = row.values.split_first() else { return Ok(None) };
    let Some((embedded, shown)) = rest.split_at_checked(tool.vector_field.len()) else { return Ok(None) };
    let filled = |value: &Option<Value>| {
        value
            .as_ref()
            .filter(|value| !value.is_null())
            .map(|value| python_str(value).into_owned())
            .filter(|text| !text.trim().is_empty())
    };
    let parts: Vec<_> = embedded.iter().filter_map(filled).collect();
    if parts.is_empty() {
        return Ok(None);
    }
    let id_field = tool.id_field.as_deref().unwrap_or_default();
    let name = filled(id)
        .ok_or_else(|| KnowledgeError::config(format!("{}: this record has no `{id_field}`; give it one", row.at)))?;
    let pair = |(field, value): (&String, &Option<Value>)| Some(format!("{field}: {}", python_str(value.as_ref()?)));
    let metadata: Vec<_> = tool.meta_fields.iter().zip(shown).filter_map(pair).collect();
    let text = parts.join(tool.field_separator.as_deref().unwrap_or("\n"));
    Ok(Some(Document { name, text, metadata: metadata.join(", ") }))
}

/// Which of `titles` is `field`: the one spelt the same, or else but for case and spacing.
pub(super) fn position<'a>(mut titles: impl Iterator<Item = &'a str> + Clone, field: &str) -> Option<usize> {
    let plain = |name: &str| name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_");
    titles.clone().position(|title| title == field).or_else(|| titles.position(|title| plain(title) == plain(field)))
}

/// Names the first few of a record's fields.
pub(super) fn listed<'a>(titles: impl Iterator<Item = &'a str>) -> String {
    let short = |title: &str| format!("`{}`", title[..title.floor_char_boundary(60)].escape_debug());
    titles.take(20).map(short).collect::<Vec<_>>().join(", ")
}

/// Reads lists of records and records on their own, one after another, as JSON Lines are.
fn json_rows(text: &str, fields: &[&str], path: Option<&str>, warn: impl Fn(&str)) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    let mut path = path;
    while let Some(value) = values.next() {
        let value = value
            .map_err(|error| KnowledgeError::config(format!(":{}: this is not valid JSON: {error}", error.line())))?;
        line += text[counted..values.byte_offset()].matches('\n').count();
        counted = values.byte_offset();
        let found = path.and_then(|path| descend(&value, path));
        if let Some(missing) = path.filter(|_| found.is_none()) {
            let is_records = value.is_array() || fields.first().is_some_and(|id| value.get(id).is_some());
            if !is_records || !rows.is_empty() {
                return Err(KnowledgeError::config(format!(
                    ": `record_path` is `{missing}`, but the file has nothing there"
                )));
            }
            warn("`record_path` has no effect: the records are at the top of the file");
            path = None;
        }
        match found.unwrap_or(&value) {
            Value::Array(records) => {
                for record in records {
                    rows.push(json_row(record, format!(": record {}", rows.len() + 1), fields, rows.is_empty())?);
                }
            }
            record => rows.push(json_row(record, format!(":{line}"), fields, rows.is_empty())?),
        }
    }
    Ok(rows)
}

fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let mut steps = path.trim_start_matches('$').split(['.', '[', ']']).filter(|step| !matches!(*step, "" | "*"));
    let step = |value: &'a Value, step: &str| value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?));
    value.get(path).or_else(|| steps.try_fold(value, step))
}

fn json_row(record: &Value, at: String, fields: &[&str], is_first: bool) -> Result<Row> {
    let Value::Object(object) = record else {
        return Err(KnowledgeError::config(format!("{at}: a record must be a JSON object")));
    };
    let keys = object.keys().map(String::as_str);
    let value = |field: &&str| descend(record, field).or_else(|| object.values().nth(position(keys.clone(), field)?));
    let values: Vec<_> = fields.iter().map(|field| value(field).cloned()).collect();
    if let Some(missing) = values.iter().position(Option::is_none).filter(|_| is_first) {
        let list = object.iter().find(|(_, value)| value.get(0).is_some_and(Value::is_object));
        let fix = list.map(|(key, _)| format!("; if the records are under {key:?}, name that as `record_path`"));
        let (field, keys) = (fields[missing], listed(keys));
        return Err(KnowledgeError::config(format!(
            "{at}: the first record has no `{field}`; it has {keys}{}",
            fix.unwrap_or_default()
        )));
    }
    Ok(Row { at, values })
}

/// Python writes a missing number as `NaN`, which is not JSON.
fn without_nan(json: &str) -> Cow<'_, str> {
    let pattern = json.contains("NaN").then(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN"#).ok()).flatten();
    let replace = |found: &Captures<'_>| found.get(1).map_or("null", |string| string.as_str()).to_owned();
    pattern.map_or(json.into(), |pattern| pattern.replace_all(json, replace))
}

#[cfg(test)]
mod tests {
    #[test]
    fn nan_is_null_except_in_a_string() {
        assert_eq!(super::without_nan(r#"["a \" NaN", NaN]"#), r#"["a \" NaN", null]"#);
    }
}
