//! JSON whose long integers keep their digits.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

/// Reads `text`. An integer past 64 bits is an id rather than an amount, and becomes text,
/// as in an agent file; as a double it would be another id.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let value = serde_json::from_str(text)?;
    if has_long_number(&value) { with_digits(serde_json::from_str(text)?) } else { Ok(value) }
}

/// Whether `value` has a number that may have lost digits as it was read.
pub fn has_long_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= i64::MAX as f64),
        Value::Array(items) => items.iter().any(has_long_number),
        Value::Object(members) => members.values().any(has_long_number),
        _ => false,
    }
}

fn with_digits(raw: &RawValue) -> serde_json::Result<Value> {
    let text = raw.get();
    if text.starts_with('{') {
        let members: IndexMap<String, &RawValue> = serde_json::from_str(text)?;
        return members.into_iter().map(|(key, member)| Ok((key, with_digits(member)?))).collect();
    }
    if text.starts_with('[') {
        return serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(with_digits).collect();
    }
    let value = serde_json::from_str(text)?;
    Ok(if has_long_number(&value) && !text.contains(['.', 'e', 'E']) { text.into() } else { value })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_an_integer_that_does_not_fit_becomes_text() {
        let text = r#" {"a": [ -89014103211118510999, 18446744073709551615, 1e30], "b": {"c": "1"}}"#;
        let expected = json!({"a": ["-89014103211118510999", u64::MAX, 1e30], "b": {"c": "1"}});
        assert_eq!(super::parse(text).unwrap(), expected);
    }
}
