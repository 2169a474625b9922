//! The agent as its files state it, with none of our defaults filled in.

use serde_json::{Map, Value};

use super::document::Document;
use super::node::{Kind, Node};
use super::scalar::Scalar;

/// Whether `${VAR}` stands for its value.
#[derive(Clone, Copy)]
pub enum Variables {
    /// It does.
    Expanded,
    /// It reads as if no variable were set.
    Unset,
}

impl Document {
    /// Every top-level key but `test_cases`. The values may hold secrets.
    pub fn written_settings(&self, variables: Variables) -> Map<String, Value> {
        let entries = self.root.entries().iter().filter(|entry| &*entry.key != "test_cases");
        entries.map(|entry| (entry.key.to_string(), entry.value.to_json(variables))).collect()
    }

    /// The case at `index`, unless it is a row that has no setting with a default.
    pub fn written_case(&self, index: usize) -> Option<Value> {
        let case = self.root.get("test_cases")?.items().get(index).filter(|case| !case.is_null())?;
        case.text().map_or_else(|| Some(case.to_json(Variables::Expanded)), |row| serde_json::from_str(row).ok())
    }
}

impl Node {
    /// What is kept of a row of a cases file, which may have a million: its line, and if it
    /// can have settings, its JSON text.
    pub(super) fn condensed(self) -> Self {
        if ["evaluations", "simulated_user", "turns"].iter().any(|key| self.get(key).is_some()) {
            Self::scalar(self.at.clone(), Scalar::quoted(&self.to_json(Variables::Expanded).to_string()))
        } else {
            Self::null(self.at)
        }
    }

    fn to_json(&self, variables: Variables) -> Value {
        match &self.kind {
            Kind::List(items) => items.iter().map(|item| item.to_json(variables)).collect(),
            Kind::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_json(variables))).collect(),
            Kind::Scalar(scalar) if scalar.is_null() => Value::Null,
            Kind::Scalar(scalar) => {
                let text = match variables {
                    Variables::Expanded => &scalar.text,
                    Variables::Unset => scalar.unexpanded(),
                };
                // Only where nothing is lost: as text, `1.10` is not `1.1`.
                let typed = scalar.is_plain.then(|| text.parse::<Value>().ok()).flatten();
                let is_same = |value: &Value| (value.is_number() || value.is_boolean()) && *value.to_string() == *text;
                typed.filter(is_same).unwrap_or_else(|| text.into())
            }
        }
    }
}
