use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use crate::{Checker, nearest};

/// The keywords whose misspelling would let a wrong reply through.
const CONSTRAINTS: [&str; 22] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "const",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maximum",
    "maxItems",
    "maxLength",
    "minimum",
    "minItems",
    "minLength",
    "multipleOf",
    "oneOf",
    "pattern",
    "properties",
    "required",
    "type",
    "uniqueItems",
];

/// Notes, JSON Schema's own and those of other tools, which nobody takes for constraints.
const NOTES: [&str; 14] = [
    "default",
    "deprecated",
    "description",
    "discriminator",
    "example",
    "examples",
    "id",
    "name",
    "nullable",
    "propertyOrdering",
    "readOnly",
    "strict",
    "title",
    "writeOnly",
];

/// OpenAPI's names for how a number is stored.
const NUMBER_FORMATS: [&str; 4] = ["double", "float", "int32", "int64"];

/// A compiled JSON Schema. It never fetches a `$ref`.
#[derive(Debug)]
pub struct Schema(pub(crate) Validator);

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("is not a valid JSON Schema: {0}")]
    Invalid(String),
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("{0}")]
    NotMet(String),
}

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, SchemaError> {
        let options = jsonschema::options().should_validate_formats(true);
        let invalid = |error| SchemaError::Invalid(describe(&error));
        options.build(schema).map(Self).map_err(invalid)
    }

    /// Compiles the schema at `key`, and reports what is wrong with it or would be ignored.
    pub fn checked(schema: &Value, key: &str, check: &mut Checker) -> Option<Self> {
        let wrappers = ["schema", "json_schema"];
        if let Some(wrapper) = wrappers.iter().find(|key| schema[key].is_object()) {
            let fix = format!("write the schema itself here, without `{wrapper}:` around it");
            check.error(key, format!("would accept any JSON; {fix}"));
        }
        review_keywords(schema, &schema["$schema"], key, check);
        Self::compile(schema)
            .map_err(|cause| check.error(key, cause.to_string()))
            .ok()
    }

    /// The JSON in `text`, or why it is not JSON that meets the schema.
    pub fn parse(&self, text: &str) -> Result<Value, SchemaError> {
        let value = serde_json::from_str(text)?;
        match self.0.validate(&value) {
            Ok(()) => Ok(value),
            Err(error) => Err(SchemaError::NotMet(describe(&error))),
        }
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().to_string().as_str() {
        "" => error.to_string(),
        path => format!("at {path}, {error}"),
    }
}

/// JSON Schema ignores a keyword that it does not know.
fn review_keywords(schema: &Value, draft: &Value, key: &str, check: &mut Checker) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named
                    .values()
                    .for_each(|inner| review_keywords(inner, draft, key, check));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list)) => {
                list.iter()
                    .for_each(|inner| review_keywords(inner, draft, key, check));
            }
            (
                "items"
                | "additionalProperties"
                | "contains"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                inner,
            ) => {
                review_keywords(inner, draft, key, check);
            }
            ("format", Value::String(name)) if !is_known_format(name, draft) => {
                let cause = "which JSON Schema does not know, and so ignores";
                check.weak(key, format!("has the format `{name}`, {cause}"));
            }
            (known, _) if Draft::Draft202012.is_known_keyword(known) || NOTES.contains(&known) => {}
            (extension, _) if extension.starts_with('$') || extension.starts_with("x-") => {}
            (unknown, _) => {
                let meant =
                    nearest(unknown, &CONSTRAINTS).map(|meant| format!("did you mean `{meant}`?"));
                let fix = meant.unwrap_or_else(|| {
                    "use a keyword of its own, and put fields under `properties`".to_owned()
                });
                check.weak(
                    key,
                    format!("has `{unknown}`, which JSON Schema ignores; {fix}"),
                );
            }
        }
    }
}

fn is_known_format(name: &str, draft: &Value) -> bool {
    let mut probe = json!({"format": name});
    if draft.is_string() {
        probe["$schema"] = draft.clone();
    }
    let options = jsonschema::options()
        .should_validate_formats(true)
        .should_ignore_unknown_formats(false);
    NUMBER_FORMATS.contains(&name) || options.build(&probe).is_ok()
}
