//! `response_format` in the form that the CLI takes.

use serde_json::{Map, Value, json};

/// The tool through which the model gives its answer.
pub(crate) const OUTPUT_TOOL: &str = "StructuredOutput";
const WRAPPER: &str = "value";

const PLAIN: [&str; 23] = [
    "$ref",
    "type",
    "title",
    "description",
    "default",
    "examples",
    "enum",
    "const",
    "format",
    "pattern",
    "required",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];
const HOLD_SCHEMAS: [&str; 11] = [
    "items",
    "additionalProperties",
    "propertyNames",
    "contains",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

pub(crate) struct OutputSchema {
    pub(crate) schema: Value,
    /// A tool takes an object, so any other answer travels inside one.
    is_wrapped: bool,
}

impl OutputSchema {
    pub(crate) fn new(given: &Value) -> Self {
        let mut schema = given.clone();
        keep_draft_7(&mut schema);
        let is_wrapped = schema["type"] != "object";
        if is_wrapped {
            let mut outer = Map::new();
            if let Some(inner) = schema.as_object_mut() {
                // References start from the root.
                for key in DEFINITIONS {
                    outer.extend(inner.shift_remove_entry(key));
                }
            }
            outer.insert("type".into(), "object".into());
            outer.insert("properties".into(), json!({WRAPPER: schema}));
            outer.insert("required".into(), json!([WRAPPER]));
            schema = outer.into();
        }
        Self { schema, is_wrapped }
    }

    /// The reply in a `result` message, if the model gave one.
    pub(crate) fn reply(&self, result: &Value) -> Option<String> {
        match &result["structured_output"] {
            Value::Null => None,
            output if self.is_wrapped => output.get(WRAPPER).map(Value::to_string),
            output => Some(output.to_string()),
        }
    }
}

/// The CLI drops a whole schema, silently, for one keyword that it does not know. Leaving
/// such keywords out loses no check, since the reply is held to the full schema afterwards.
fn keep_draft_7(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(keep_draft_7),
        Value::Object(keywords) => {
            // Beside `prefixItems`, `items` speaks only of the rest.
            let is_tuple = keywords.contains_key("prefixItems");
            keywords.retain(|key, value| match (key.as_str(), value) {
                ("items", _) if is_tuple => false,
                (
                    "properties" | "patternProperties" | "$defs" | "definitions",
                    Value::Object(named),
                ) => {
                    named.values_mut().for_each(keep_draft_7);
                    true
                }
                (key, inner) if HOLD_SCHEMAS.contains(&key) => {
                    keep_draft_7(inner);
                    true
                }
                (key, _) => PLAIN.contains(&key),
            });
        }
        _ => {}
    }
}
