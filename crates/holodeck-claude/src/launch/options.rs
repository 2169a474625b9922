use std::collections::BTreeMap;

use holodeck_core::Checker;
use holodeck_core::agent::ModelConfig;
use holodeck_core::notation::is_variable_name;
use serde_json::Value;
use url::Url;

/// `model.options`.
#[derive(Default)]
pub(crate) struct Options {
    pub(super) cli_path: Option<String>,
    pub(super) env: BTreeMap<String, String>,
}

impl Options {
    /// The options that are valid. The others, and an invalid endpoint, are reported to `check`.
    pub(crate) fn read(model: &ModelConfig, check: &mut Checker) -> Self {
        let mut options = Self::default();
        for (key, value) in &model.options {
            check.at(&format!("options.{key}"), |check| {
                match (key.as_str(), value) {
                    ("cli_path", Value::String(path)) if !path.trim().is_empty() => {
                        options.cli_path = Some(path.clone())
                    }
                    ("cli_path", _) => check.error("", "must be the path of the `claude` program"),
                    ("env", Value::Object(variables)) => {
                        for (name, value) in variables {
                            options.add_variable(name, value, check);
                        }
                    }
                    ("env", _) => check.error("", "must be a map"),
                    _ => check.error(
                        "",
                        "is not an option of `anthropic`, which has `cli_path` and `env`",
                    ),
                }
            });
        }
        let is_web_url =
            |text| Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = model.endpoint.as_deref().unwrap_or_default().trim();
        if !endpoint.is_empty() && !is_web_url(endpoint) {
            let fix = "must be a URL that starts with http:// or https://";
            check.error("endpoint", fix);
        }
        options
    }

    fn add_variable(&mut self, name: &str, value: &Value, check: &mut Checker) {
        match value {
            _ if !is_variable_name(name) => check.error(name, "is not a valid name for a variable"),
            Value::String(text) => drop(self.env.insert(name.to_owned(), text.clone())),
            Value::Number(_) | Value::Bool(_) => {
                drop(self.env.insert(name.to_owned(), value.to_string()))
            }
            _ => check.error(name, "must be text"),
        }
    }
}
