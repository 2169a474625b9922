//! What is done to every text before it leaves the process.

use std::borrow::Cow;

use fancy_regex::Regex;
use holodeck_core::{Redactor, map_texts};
use opentelemetry::KeyValue;
use parking_lot::RwLock;
use serde_json::Value;

const MASK: &str = "***";
/// The most characters of one text. Collectors refuse large exports whole.
const MAX_TEXT_CHARS: usize = 16_000;

#[derive(Default)]
pub(crate) struct Scrubber {
    secrets: RwLock<Redactor>,
    patterns: Vec<Regex>,
}

impl Scrubber {
    pub(crate) fn new(patterns: Vec<Regex>) -> Self {
        let secrets = RwLock::default();
        Self { secrets, patterns }
    }

    pub(crate) fn add(&self, secrets: &Redactor) {
        self.secrets.write().add(secrets);
    }

    pub(crate) fn text(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.secrets.read().string(&mut text);
        self.apply_settings(text)
    }

    /// Masks the user's patterns, and only then cuts, so that no half of a secret is left.
    fn apply_settings(&self, mut text: String) -> String {
        for pattern in &self.patterns {
            match pattern.try_replacen(&text, 0, MASK) {
                Ok(Cow::Borrowed(_)) => {}
                Ok(Cow::Owned(masked)) => text = masked,
                // The pattern gave up, so nothing is known to be safe.
                Err(_) => text = MASK.to_owned(),
            }
        }
        if text.len() > MAX_TEXT_CHARS
            && let Some((end, _)) = text.char_indices().nth(MAX_TEXT_CHARS)
        {
            text.replace_range(end.., "… [cut]");
        }
        text
    }

    pub(crate) fn attributes(
        &self,
        attributes: impl IntoIterator<Item = KeyValue>,
    ) -> Vec<KeyValue> {
        let scrub = |attribute: KeyValue| match attribute.value {
            opentelemetry::Value::String(text) => KeyValue::new(attribute.key, self.text(text)),
            _ => attribute,
        };
        attributes.into_iter().map(scrub).collect()
    }

    /// Works on each value rather than on the JSON text, which so stays JSON.
    pub(crate) fn json(&self, value: &mut Value, also: &Redactor) {
        let mut secrets = self.secrets.read().clone();
        secrets.add(also);
        secrets.json(value);
        map_texts(value, &mut |_, text| {
            Some(self.apply_settings(text.to_owned())).filter(|clean| clean != text)
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_and_patterns_are_masked_in_keys_texts_and_numbers() {
        let scrubber = Scrubber::new(vec![Regex::new(r"\d{16}").unwrap()]);
        scrubber.add(&Redactor::new(["fake-key-4417"]));
        let mut value =
            json!({"fake-key-4417": ["card 4111111111111111", 4111111111111111_u64, 5]});
        scrubber.json(&mut value, &Redactor::default());
        assert_eq!(value, json!({"***": ["card ***", "***", 5]}));
    }

    #[test]
    fn a_secret_at_the_cut_leaves_no_half() {
        let scrubber = Scrubber::default();
        scrubber.add(&Redactor::new(["fake-key-4417"]));
        let text = scrubber.text(format!(
            "{}fake-key-4417 and more",
            "é".repeat(MAX_TEXT_CHARS - 5)
        ));
        assert!(text.ends_with("é*** a… [cut]"));
    }
}
