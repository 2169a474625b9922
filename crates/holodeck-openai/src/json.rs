//! Lenient reading of what servers send.

use serde_json::Value;

/// A count or a code, which servers also write as `7.0` and `"7"`.
pub(crate) fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

/// A string that is not empty.
pub(crate) fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A string, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of a part of a message's content.
pub(crate) fn text_of_part(part: &Value) -> &str {
    part.as_str().unwrap_or(text(&part["text"]))
}

/// The items of a list; a lone object counts as a list of one.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Object(_) => std::slice::from_ref(value),
        _ => &[],
    }
}

/// The arguments of a call as JSON text, whether they came as text or as a value.
pub(crate) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
