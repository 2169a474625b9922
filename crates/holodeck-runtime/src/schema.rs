use jsonschema::Validator;
use serde_json::Value;

/// A compiled JSON Schema. It never fetches a `$ref`.
#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// Compiles `schema`, or says why it is not one.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let compiled = jsonschema::options().should_validate_formats(true).build(schema);
        compiled.map(Self).map_err(|error| format!("is not a valid JSON Schema: {}", describe(&error)))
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
