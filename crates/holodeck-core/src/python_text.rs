//! JSON values as Python writes them, which existing agent files and reports expect.

use std::borrow::Cow;

use serde_json::Value;

pub fn python_str(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| python_repr(value).into(), Cow::from)
}

pub fn python_repr(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(python_repr).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(map) => {
            let entry =
                |(key, item): (&String, _)| format!("{}: {}", quoted(key), python_repr(item));
            let entries: Vec<_> = map.iter().map(entry).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::String(text) => quoted(text),
        Value::Number(number) if number.is_f64() => float(number.as_f64().unwrap_or_default()),
        number => number.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let text = text
        .replace('\\', r"\\")
        .replace('\n', r"\n")
        .replace('\r', r"\r")
        .replace('\t', r"\t");
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"\'"))
    }
}

fn float(value: f64) -> String {
    // Rust turns to an exponent at the same sizes, but writes it with no sign or padding.
    let written = format!("{value:?}");
    let (digits, exponent) = written.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) => format!("{digits}e{exponent:+03}"),
        Err(_) => written,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_written_as_python_writes_them() {
        assert_eq!(python_str(&json!("a'b")), "a'b");
        assert_eq!(
            python_str(&json!([0.0001, 0.00001, 1e15, 1.5e16])),
            "[0.0001, 1e-05, 1000000000000000.0, 1.5e+16]"
        );
        assert_eq!(
            python_str(&json!({"a": [true, null, 1.0, "it's", "x"]})),
            r#"{'a': [True, None, 1.0, "it's", 'x']}"#
        );
        assert_eq!(python_str(&json!(["a\tb\r\n"])), r"['a\tb\r\n']");
    }
}
