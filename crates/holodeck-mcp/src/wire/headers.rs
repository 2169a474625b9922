//! The HTTP headers that repeat parts of a message.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderName;
use serde_json::Value;

pub(crate) const SESSION: &str = "mcp-session-id";
pub(crate) const VERSION: &str = "mcp-protocol-version";
pub(crate) const METHOD: &str = "mcp-method";
pub(crate) const NAME: &str = "mcp-name";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const JSON: &str = "application/json";

const MARK: &str = "x-mcp-header";

/// Text as a header value.
pub(crate) fn encode(text: &str) -> String {
    let plain =
        text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && encoded_part(text).is_none();
    if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

pub(crate) fn decode(value: &str) -> Option<String> {
    match encoded_part(value) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

fn encoded_part(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// An argument that a tool's schema marks with `x-mcp-header`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HeaderParam {
    pub(crate) header: HeaderName,
    path: Vec<String>,
}

impl HeaderParam {
    /// Those of a schema, or why the specification forbids its marks.
    pub(crate) fn all(schema: &Value) -> Result<Vec<Self>, &'static str> {
        let mut found = Vec::new();
        collect(schema, Some(&[]), &mut found)?;
        let distinct: HashSet<_> = found.iter().map(|param| &param.header).collect();
        if distinct.len() < found.len() { Err("is used twice with the same name") } else { Ok(found) }
    }

    /// The argument as text, if it is given.
    pub(crate) fn text(&self, arguments: &Value) -> Option<String> {
        match self.path.iter().try_fold(arguments, |value, key| value.get(key))? {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            Value::Number(number) => number.as_f64().map(|number| number.to_string()),
            _ => None,
        }
    }
}

/// `path` is `None` below any keyword but `properties`.
fn collect(schema: &Value, path: Option<&[String]>, found: &mut Vec<HeaderParam>) -> Result<(), &'static str> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            MARK => {
                let path = path.filter(|path| !path.is_empty()).ok_or("is not on a plain property")?;
                if ["number", "object", "array"].iter().any(|kind| schema["type"] == *kind) {
                    return Err("is not on a string, integer or boolean");
                }
                let name = value.as_str().filter(|name| !name.is_empty());
                let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
                found.push(HeaderParam { header: header.ok_or("is not a header name")?, path: path.to_vec() });
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                    collect(property, path.as_deref(), found)?;
                }
            }
            "default" | "const" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_survives_as_a_header() {
        assert_eq!(encode("us-west1"), "us-west1");
        assert_eq!(encode(" padded "), "=?base64?IHBhZGRlZCA=?=");
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let text: String =
                (0..rng.u8(..5)).filter_map(|_| rng.choice(["=?base64?", "?=", " ", "\r\n", "é", "a"])).collect();
            let value = encode(&text);
            assert!(reqwest::header::HeaderValue::from_str(&value).is_ok_and(|value| value.to_str().is_ok()));
            assert_eq!(decode(value.trim()), Some(text));
        }
    }

    #[test]
    fn marks_count_only_on_plain_properties() {
        let marked = json!({"type": "integer", MARK: "Zone"});
        let header_params = HeaderParam::all(&json!({"properties": {"a": {"properties": {"b": marked}}}})).unwrap();
        assert_eq!(header_params[0].header, "mcp-param-zone");
        assert_eq!(header_params[0].text(&json!({"a": {"b": 42.0}})).unwrap(), "42");
        assert_eq!(header_params[0].text(&json!({"a": {"b": null}})), None);
        for bad in [
            json!({"properties": {"a": {"items": marked}}}),
            json!({"anyOf": [{"properties": {"a": marked}}]}),
            json!({"properties": {"a": marked, "b": marked}}),
            json!({"properties": {"a": {"type": "number", MARK: "N"}}}),
            json!({"properties": {"a": {"type": "string", MARK: "a\r\nb"}}}),
        ] {
            assert!(HeaderParam::all(&bad).is_err(), "{bad}");
        }
    }
}
