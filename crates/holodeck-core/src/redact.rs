use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use crate::secret::MASK;

/// JSON is often a string within other JSON, and each layer escapes a secret's quotes again.
const MAX_JSON_LAYERS: usize = 4;

/// Replaces known secrets wherever they appear in text, such as a key that a server
/// echoes in an error. Everything that is printed or saved passes through one.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Known>>);

/// The finder, the mask of each of its patterns, and the patterns.
type Known = (AhoCorasick, Vec<String>, Vec<String>);

impl Redactor {
    /// Replaces each of `secrets` with `***`. Short words such as `none` are placeholders
    /// rather than secrets, and are left alone.
    pub fn new(secrets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::with_masks(secrets.into_iter().map(|secret| (secret.into(), MASK.to_owned())).collect())
    }

    pub(crate) fn with_masks(secrets: BTreeMap<String, String>) -> Self {
        let mut patterns = Vec::new();
        let mut masks = Vec::new();
        for (secret, mask) in secrets {
            let secret = secret.trim();
            if !is_distinctive(secret) {
                continue;
            }
            let escaped = std::iter::successors(Some(secret.to_owned()), |text| Some(json_escaped(text)));
            let mut forms: Vec<_> = escaped.take(1 + MAX_JSON_LAYERS).collect();
            forms.push(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
            forms.dedup();
            masks.extend(std::iter::repeat_n(mask, forms.len()));
            patterns.extend(forms);
        }
        if patterns.is_empty() {
            return Self(None);
        }
        // Building fails only past 2 GiB of patterns, which the file size limits rule out.
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        Self(finder.ok().map(|finder| Arc::new((finder, masks, patterns))))
    }

    /// `text` without secrets.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.0.as_deref() {
            Some((finder, masks, _)) if finder.is_match(text) => finder.replace_all(text, masks).into(),
            _ => text.into(),
        }
    }

    /// How many bytes of a stream's `text` can be redacted now. The rest may be the start
    /// of a secret, and must wait for more.
    #[doc(hidden)]
    pub fn settled(&self, text: &str) -> usize {
        let Some((finder, _, secrets)) = self.0.as_deref() else { return text.len() };
        let could_grow = |start: &usize| {
            let tail = &text.as_bytes()[*start..];
            secrets.iter().any(|secret| secret.len() > tail.len() && secret.as_bytes().starts_with(tail))
        };
        let earliest = text.len().saturating_sub(finder.max_pattern_len());
        let end = (earliest..text.len()).find(could_grow).unwrap_or(text.len());
        finder.find_iter(text).find(|found| found.range().contains(&end)).map_or(end, |found| found.start())
    }

    /// Removes secrets from `text`, in place.
    pub fn string(&self, text: &mut String) {
        if let Cow::Owned(clean) = self.text(text) {
            *text = clean;
        }
    }

    /// Removes secrets from every key, string and number in `value`.
    pub fn json(&self, value: &mut Value) {
        match value {
            _ if self.0.is_none() => {}
            Value::String(text) => self.string(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(map) => {
                if map.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
                    let entries = std::mem::take(map).into_iter();
                    *map = entries.map(|(key, item)| (self.text(&key).into_owned(), item)).collect();
                }
                map.values_mut().for_each(|item| self.json(item));
            }
            Value::Number(number) => {
                if let Cow::Owned(clean) = self.text(&number.to_string()) {
                    *value = clean.into();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor")
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Masking `none` or `1000` everywhere would garble reports and hide nothing.
fn is_distinctive(secret: &str) -> bool {
    let has = |test: fn(&char) -> bool| secret.chars().any(|c| test(&c));
    if ["disabled", "required", "optional", "not-needed"].contains(&secret) {
        return false;
    }
    secret.len() >= 8 || secret.len() >= 5 && has(char::is_ascii_alphabetic) && has(|c| !c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_found_plain_escaped_and_encoded() {
        let redactor = Redactor::new(["p\"ss/word+1"]);
        assert_eq!(redactor.text("a p\"ss/word+1 b p\\\"ss/word+1 c p%22ss%2Fword%2B1"), "a *** b *** c ***");
    }

    #[test]
    fn the_longer_of_two_secrets_is_masked_whole() {
        assert_eq!(Redactor::new(["fake-key", "fake-key-4417"]).text("fake-key-4417"), "***");
    }

    #[test]
    fn placeholders_are_not_masked() {
        let redactor = Redactor::new(["ollama", "1000", "", "hunter2"]);
        assert_eq!(redactor.text("ollama 1000 hunter2"), "ollama 1000 ***");
    }

    #[test]
    fn json_keys_and_numbers_are_masked_too() {
        let mut value = json!({"fake-key-4417": [123456789, "x fake-key-4417", 5]});
        Redactor::new(["fake-key-4417", "123456789"]).json(&mut value);
        assert_eq!(value, json!({"***": ["***", "x ***", 5]}));
    }
}
