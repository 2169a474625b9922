use jsonschema::Validator;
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

/// The other keywords of JSON Schema, less those that start with `$`.
const OTHERS: [&str; 29] = [
    "additionalItems",
    "contains",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "default",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "deprecated",
    "description",
    "else",
    "examples",
    "id",
    "if",
    "maxContains",
    "maxProperties",
    "minContains",
    "minProperties",
    "not",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "readOnly",
    "then",
    "title",
    "unevaluatedItems",
    "unevaluatedProperties",
    "writeOnly",
];

/// Notes that other tools add to a schema, which nobody takes for constraints.
const NOTES: [&str; 6] = ["discriminator", "example", "name", "nullable", "propertyOrdering", "strict"];

/// OpenAPI's names for how a number is stored.
const NUMBER_FORMATS: [&str; 4] = ["double", "float", "int32", "int64"];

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
        review_keywords(schema, &schema["$schema"], key, check);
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
fn review_keywords(schema: &Value, draft: &Value, key: &str, check: &mut Checker) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values().for_each(|inner| review_keywords(inner, draft, key, check));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list)) => {
                list.iter().for_each(|inner| review_keywords(inner, draft, key, check));
            }
            (
                "items" | "additionalProperties" | "contains" | "propertyNames" | "not" | "if" | "then" | "else",
                inner,
            ) => {
                review_keywords(inner, draft, key, check);
            }
            ("format", Value::String(name)) if !is_known_format(name, draft) => {
                check.weak(key, format!("has the format `{name}`, which JSON Schema does not know, and so ignores"));
            }
            (known, _) if CONSTRAINTS.contains(&known) || OTHERS.contains(&known) || NOTES.contains(&known) => {}
            (extension, _) if extension.starts_with('$') || extension.starts_with("x-") => {}
            (unknown, _) => {
                let meant = nearest(unknown, &CONSTRAINTS).map(|meant| format!("did you mean `{meant}`?"));
                let fix =
                    meant.unwrap_or_else(|| "use a keyword of its own, and put fields under `properties`".to_owned());
                check.weak(key, format!("has `{unknown}`, which JSON Schema ignores; {fix}"));
            }
        }
    }
}

fn is_known_format(name: &str, draft: &Value) -> bool {
    let probe = if draft.is_string() { json!({"$schema": draft, "format": name}) } else { json!({"format": name}) };
    let options = jsonschema::options().should_validate_formats(true).should_ignore_unknown_formats(false);
    NUMBER_FORMATS.contains(&name) || options.build(&probe).is_ok()
}
