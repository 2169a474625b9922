use std::collections::HashMap;

use holodeck_runtime::python_str;
use serde_json::Value;
use serde_json::value::RawValue;

/// The way to one value in a JSON reply, such as `rows[0].qty`.
pub(super) struct ResponsePath<'a> {
    text: &'a str,
    steps: Vec<Step<'a>>,
}

/// Why a reply has no value at a path.
#[derive(Debug, thiserror::Error)]
pub(super) enum NoValue {
    #[error("the reply is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("the reply has no `{0}`")]
    Absent(String),
    #[error("`{0}` is not a single value")]
    Compound(String),
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> ResponsePath<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let mut steps = Vec::new();
        for (position, part) in text.split('.').enumerate() {
            let mut pieces = part.split('[');
            let key = pieces.next()?;
            let is_key = key.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && key
                    .chars()
                    .all(|c| c.is_alphanumeric() || c == '_' || c == '-');
            if is_key {
                steps.push(Step::Key(key));
            } else if position > 0 || !part.starts_with('[') {
                return None;
            }
            for index in pieces {
                steps.push(Step::Index(index.strip_suffix(']')?.parse().ok()?));
            }
        }
        Some(Self { text, steps })
    }

    /// The value as text, or why the reply has none.
    pub(super) fn extract(&self, reply: &str) -> Result<String, NoValue> {
        let json: &RawValue = serde_json::from_str(reply)?;
        let leaf = self.steps.iter().try_fold(json, |value, step| match step {
            Step::Key(key) => serde_json::from_str::<HashMap<String, &RawValue>>(value.get())
                .ok()?
                .remove(*key),
            Step::Index(index) => serde_json::from_str::<Vec<&RawValue>>(value.get())
                .ok()?
                .get(*index)
                .copied(),
        });
        let written = leaf
            .ok_or_else(|| NoValue::Absent(self.text.to_owned()))?
            .get();
        match serde_json::from_str(written) {
            // Past 64 bits, parsing would round it.
            _ if written
                .trim_start_matches('-')
                .bytes()
                .all(|byte| byte.is_ascii_digit()) =>
            {
                Ok(written.to_owned())
            }
            Ok(Value::Array(_) | Value::Object(_)) | Err(_) => {
                Err(NoValue::Compound(self.text.to_owned()))
            }
            Ok(leaf) => Ok(python_str(&leaf).into_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leaf_is_read_as_python_would_print_it() {
        let reply = r#"{"rows": [{"qty": 2.0, "in-stock": true}], "note": null, "id": 12345678901234567890124}"#;
        let extract = |path| ResponsePath::parse(path).unwrap().extract(reply);
        assert_eq!(extract("rows[0].qty").unwrap(), "2.0");
        assert_eq!(extract("rows[0].in-stock").unwrap(), "True");
        assert_eq!(extract("id").unwrap(), "12345678901234567890124");
        assert_eq!(extract("note").unwrap(), "None");
        assert_eq!(
            extract("rows[1].qty").unwrap_err().to_string(),
            "the reply has no `rows[1].qty`"
        );
        assert_eq!(
            extract("rows").unwrap_err().to_string(),
            "`rows` is not a single value"
        );
    }

    #[test]
    fn a_malformed_path_is_refused() {
        for path in ["", "a..b", "a[", "a[x]", "a[0]b", "$.a", "a.[0]", "1a"] {
            assert!(ResponsePath::parse(path).is_none(), "{path}");
        }
    }

    #[test]
    fn any_path_that_parses_has_a_step_for_each_key_and_index() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..8))
                .filter_map(|_| random.choice(["a", ".", "[", "]", "[0]", "é"]))
                .collect();
            if let Some(path) = ResponsePath::parse(&text) {
                let keys = text.split('.').count() - usize::from(text.starts_with('['));
                assert_eq!(path.steps.len(), keys + text.matches('[').count(), "{text}");
            }
        }
    }
}
