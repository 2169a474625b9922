use holodeck_core::{Checker, nearest};
use jsonschema::Validator;
use serde_json::Value;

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

/// Valid keywords that are spelt much like those.
const LOOKALIKES: [&str; 11] = [
    "additionalItems",
    "contains",
    "dependentRequired",
    "maxProperties",
    "minProperties",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
    "contentMediaType",
];

/// A compiled JSON Schema. It never fetches a `$ref`.
#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// Compiles `schema`, or says why it is not one.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let compiled = jsonschema::options().should_validate_formats(true).build(schema);
        compiled.map(Self).map_err(|error| format!("is not a valid JSON Schema: {}", describe(&error)))
    }

    /// Compiles the schema at `key`, and reports what is wrong with it or would be ignored.
    pub fn checked(schema: &Value, key: &str, check: &mut Checker) -> Option<Self> {
        if let Some(wrapper) = ["schema", "json_schema"].iter().find(|wrapper| schema[wrapper].is_object()) {
            check.error(
                key,
                format!("would accept any JSON; write the schema itself here, without `{wrapper}:` around it"),
            );
        }
        review_keywords(schema, key, check);
        Self::compile(schema).map_err(|cause| check.error(key, cause)).ok()
    }

    /// The JSON in `text`, or why it is not JSON that meets the schema.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        self.0.validate(&value).map_err(|error| describe(&error))?;
        Ok(value)
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().to_string().as_str() {
        "" => error.to_string(),
        path => format!("at {path}, {error}"),
    }
}

/// JSON Schema ignores a keyword that it does not know.
fn review_keywords(schema: &Value, key: &str, check: &mut Checker) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values().for_each(|inner| review_keywords(inner, key, check));
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(choices)) => {
                choices.iter().for_each(|inner| review_keywords(inner, key, check));
            }
            ("items" | "additionalProperties", inner) => review_keywords(inner, key, check),
            (known, _)
                if CONSTRAINTS.contains(&known) || LOOKALIKES.contains(&known) || known.starts_with(['$', 'x']) => {}
            (unknown, _) => {
                if let Some(meant) = nearest(unknown, &CONSTRAINTS) {
                    check.weak(key, format!("has `{unknown}`, which JSON Schema ignores; did you mean `{meant}`?"));
                }
            }
        }
    }
}
