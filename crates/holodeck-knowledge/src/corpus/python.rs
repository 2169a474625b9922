//! JSON as Python has it, which writes many record files and has always shown their values.

use std::borrow::Cow;

use regex::{Captures, Regex};
use serde_json::{Number, Value};

/// Python writes a missing number as `NaN`, which is not JSON.
pub(super) fn without_nan(json: &str) -> Cow<'_, str> {
    let pattern = json.contains("NaN").then(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN"#).ok()).flatten();
    let replace = |found: &Captures<'_>| found.get(1).map_or("null", |string| string.as_str()).to_owned();
    pattern.map_or(json.into(), |pattern| pattern.replace_all(json, replace))
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        _ => repr(value),
    }
}

fn repr(value: &Value) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Number(value) => number(value),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(repr).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("{}: {}", quoted(key), repr(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
    }
}

fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else { return number.to_string() };
    // Rust turns to an exponent at the same sizes, but writes it with no sign or padding.
    let written = format!("{float:?}");
    match written.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => written,
    }
}

fn quoted(text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t");
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"\'"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nan_is_null_except_in_a_string() {
        assert_eq!(super::without_nan(r#"["a \" NaN", NaN]"#), r#"["a \" NaN", null]"#);
    }

    #[test]
    fn writes_values_as_python_does() {
        let value = serde_json::json!([1, 2.0, 1e16, 1.5e-5, true, null, "it's", {"a": "b\n"}]);
        assert_eq!(super::text(&value), r#"[1, 2.0, 1e+16, 1.5e-05, True, None, "it's", {'a': 'b\n'}]"#);
    }
}
