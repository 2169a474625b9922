//! The HTTP headers that repeat parts of a message.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AsHeaderName, CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::Value;

use super::{items_of, members_of};

pub(crate) const SESSION: &str = "mcp-session-id";
pub(crate) const VERSION: &str = "mcp-protocol-version";
pub(crate) const METHOD: &str = "mcp-method";
pub(crate) const NAME: &str = "mcp-name";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const JSON: &str = "application/json";

const MARK: &str = "x-mcp-header";

pub(crate) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn has_content_type(headers: &HeaderMap, kind: &str) -> bool {
    text(headers, CONTENT_TYPE).is_some_and(|given| given.to_ascii_lowercase().starts_with(kind))
}

/// Text as a header value.
pub(crate) fn encode(text: &str) -> String {
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable && text.trim() == text && encoded_part(text).is_none() {
        return text.to_owned();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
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
        if distinct.len() < found.len() {
            return Err("is used twice with the same name");
        }
        Ok(found)
    }

    /// The argument as text, if it is given.
    pub(crate) fn text(&self, arguments: &Value) -> Option<String> {
        match self.path.iter().fold(arguments, |value, key| &value[key]) {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            Value::Number(number) => number.as_f64().map(|number| number.to_string()),
            _ => None,
        }
    }
}

/// `path` is `None` below any keyword but `properties`.
fn collect(
    schema: &Value,
    path: Option<&[String]>,
    found: &mut Vec<HeaderParam>,
) -> Result<(), &'static str> {
    for item in items_of(schema) {
        collect(item, None, found)?;
    }
    for (keyword, value) in members_of(schema) {
        match keyword.as_str() {
            MARK => {
                let Some(path @ [_, ..]) = path else {
                    return Err("is not on a plain property");
                };
                if matches!(schema["type"].as_str(), Some("number" | "object" | "array")) {
                    return Err("is not on a string, integer or boolean");
                }
                let name = value.as_str().filter(|name| !name.is_empty());
                let header = name.and_then(|name| format!("mcp-param-{name}").parse().ok());
                let (header, path) = (header.ok_or("is not a header name")?, path.to_vec());
                found.push(HeaderParam { header, path });
            }
            "properties" => {
                for (name, property) in members_of(value) {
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
            let text: String = (0..rng.u8(..5))
                .filter_map(|_| rng.choice(["=?base64?", "?=", " ", "\r\n", "é", "a"]))
                .collect();
            let value = encode(&text);
            assert!(
                reqwest::header::HeaderValue::from_str(&value)
                    .is_ok_and(|value| value.to_str().is_ok())
            );
            assert_eq!(decode(value.trim()), Some(text));
        }
    }

    #[test]
    fn marks_count_only_on_plain_properties() {
        let marked = json!({"type": "integer", MARK: "Zone"});
        let header_params =
            HeaderParam::all(&json!({"properties": {"a": {"properties": {"b": marked}}}})).unwrap();
        assert_eq!(header_params[0].header, "mcp-param-zone");
        assert_eq!(
            header_params[0].text(&json!({"a": {"b": 42.0}})).unwrap(),
            "42"
        );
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
