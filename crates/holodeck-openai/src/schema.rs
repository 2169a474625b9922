//! The provider's copy of a JSON Schema.

use serde_json::{Map, Value, json};

const HOLD_SCHEMAS: [&str; 11] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "contains",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
const HOLD_NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const REFUSED_WHEN_STRICT: [&str; 11] = [
    "oneOf",
    "allOf",
    "not",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "propertyNames",
    "prefixItems",
    "contains",
    "uniqueItems",
];

/// A tool's parameters, which must be an object.
pub(crate) fn parameters(schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let mut schema = schema.into();
    complete(&mut schema);
    schema
}

/// The `name`, `schema` and `strict` of a response format.
pub(crate) fn response_format(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let allows_strict = complete(&mut schema) && schema["type"] == "object";
    json!({"name": "response", "schema": schema, "strict": allows_strict})
}

/// Adds the `properties` and `items` that providers insist on, which changes no meaning,
/// and says whether strict mode would take the schema.
fn complete(schema: &mut Value) -> bool {
    let schema = match schema {
        Value::Array(schemas) => return complete_all(schemas.iter_mut()),
        Value::Object(schema) => schema,
        _ => return true,
    };
    for (kind, key) in [("object", "properties"), ("array", "items")] {
        if has_type(schema, kind) {
            schema.entry(key).or_insert_with(|| json!({}));
        }
    }
    let mut allows_strict = is_closed(schema);
    for (key, value) in schema {
        allows_strict &= match value {
            Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&key.as_str()) => {
                complete_all(named.values_mut())
            }
            _ if HOLD_SCHEMAS.contains(&key.as_str()) => complete(value),
            _ => true,
        };
    }
    allows_strict
}

fn complete_all<'a>(schemas: impl Iterator<Item = &'a mut Value>) -> bool {
    schemas.fold(true, |allows_strict, schema| {
        complete(schema) & allows_strict
    })
}

fn has_type(schema: &Map<String, Value>, kind: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.contains(&kind.into()),
        named => named.is_some_and(|named| named == kind),
    }
}

/// Whether this level has a type and, if an object, requires all its properties and no more.
fn is_closed(schema: &Map<String, Value>) -> bool {
    let has_any = |keys: &[&str]| keys.iter().any(|key| schema.contains_key(*key));
    let required = schema.get("required").and_then(Value::as_array);
    let required = required.into_iter().flatten();
    let required: std::collections::HashSet<_> = required.filter_map(Value::as_str).collect();
    let is_closed_object = |properties: &Map<String, Value>| {
        schema.get("additionalProperties") == Some(&Value::Bool(false))
            && properties
                .keys()
                .all(|name| required.contains(name.as_str()))
    };
    let properties = schema.get("properties").and_then(Value::as_object);
    has_any(&["type", "anyOf", "$ref"])
        && !has_any(&REFUSED_WHEN_STRICT)
        && properties.is_none_or(is_closed_object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_gain_properties_and_arrays_gain_items_at_any_depth() {
        let given = json!({"properties": {
            "filter": {"type": "object", "default": {"type": "object"}},
            "items": {"anyOf": [{"type": ["array", "null"]}, {"$ref": "#/$defs/row"}]},
        }, "$defs": {"row": {"type": "array", "items": {"type": "object"}}}});
        let expected = json!({"type": "object", "properties": {
            "filter": {"type": "object", "default": {"type": "object"}, "properties": {}},
            "items": {"anyOf": [{"type": ["array", "null"], "items": {}}, {"$ref": "#/$defs/row"}]},
        }, "$defs": {"row": {"type": "array", "items": {"type": "object", "properties": {}}}}});
        assert_eq!(parameters(&given), expected);
        assert_eq!(
            parameters(&Value::Null),
            json!({"type": "object", "properties": {}})
        );
    }

    #[test]
    fn strict_mode_needs_every_object_closed_and_every_property_required() {
        let closed = |inner| json!({"type": "object", "properties": {"a": inner}, "required": ["a"], "additionalProperties": false});
        let text = json!({"type": "string"});
        let without = |key| {
            let mut schema = closed(text.clone());
            schema.as_object_mut().unwrap().remove(key);
            schema
        };
        for (schema, strict) in [
            (closed(text.clone()), true),
            (
                closed(
                    json!({"type": "array", "items": closed(json!({"anyOf": [text, {"type": "null"}]}))}),
                ),
                true,
            ),
            (without("required"), false),
            (without("additionalProperties"), false),
            (closed(without("required")), false),
            (closed(json!({"type": "object"})), false),
            (closed(json!({"type": "array"})), false),
            (closed(json!({"type": "string", "not": text})), false),
            (json!({"type": "array", "items": text}), false),
        ] {
            assert_eq!(response_format(&schema)["strict"], strict, "{schema}");
        }
    }
}
