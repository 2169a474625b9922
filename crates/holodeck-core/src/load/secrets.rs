//! Decides which values are secrets, for the [`Redactor`].

use std::collections::BTreeMap;
use std::path::Path;

use url::Url;

use super::node::Node;
use super::scalar::Scalar;
use crate::secret::MASK;
use crate::{Environment, Redactor};

/// Keys under which a variable's value is taken for a secret, whatever it is called.
const CONNECTION_KEYS: [&str; 11] = [
    "env",
    "headers",
    "args",
    "url",
    "config",
    "environment",
    "database",
    "keyword_index",
    "options",
    "middleware",
    "vectorstores",
];

/// Keys that hold test data and schemas, where `key` or `token` is just a word.
const DATA_KEYS: [&str; 4] = ["test_cases", "mocks", "response_format", "parameters"];

/// Each secret, and what is shown in its place.
#[derive(Default)]
pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn add_environment(&mut self, env: &Environment) {
        for (name, value) in env.iter() {
            self.add_named(name, value);
        }
    }

    pub(super) fn add_named(&mut self, name: &str, value: &str) {
        if is_secret_name(name) && !Path::new(value).is_absolute() {
            self.add(value);
        }
        self.add_url_parts(value);
    }

    pub(super) fn add_tree(&mut self, root: &Node) {
        for entry in root.entries().iter().filter(|entry| !DATA_KEYS.contains(&&*entry.key)) {
            let mut previous = String::new();
            entry.value.each_scalar(&mut entry.key.to_string(), &mut |path, scalar, _| {
                self.add_scalar(path, scalar, &previous);
                previous = scalar.text.to_string();
            });
        }
    }

    fn add_scalar(&mut self, path: &str, scalar: &Scalar, previous: &str) {
        let keys: Vec<_> = path.split('.').filter_map(|step| step.split('[').next()).collect();
        if keys.iter().any(|key| DATA_KEYS.contains(key)) || scalar.has_unset_variable() {
            return;
        }
        let key = keys.last().copied().unwrap_or_default();
        self.add_named(key, &scalar.text);
        if key == "args" {
            match scalar.text.split_once(['=', ':']) {
                Some((name, value)) if is_secret_name(name) => self.add_named(name, value),
                _ if previous.starts_with('-') && !previous.contains('=') => self.add_named(previous, &scalar.text),
                _ => {}
            }
        }
        if keys.iter().any(|key| CONNECTION_KEYS.contains(key)) {
            for reference in scalar.references() {
                if let Some(value) = reference.value.as_ref().filter(|value| !Path::new(value).exists()) {
                    self.0.entry(value.clone()).or_insert_with(|| format!("${{{}}}", reference.name));
                }
            }
        }
    }

    fn add_url_parts(&mut self, text: &str) {
        let Some(url) = text.contains("://").then(|| Url::parse(text).ok()).flatten() else { return };
        self.add(url.password().unwrap_or(url.username()));
        for (_, value) in url.query_pairs().filter(|(name, _)| is_secret_name(name)) {
            self.add(&value);
        }
    }

    fn add(&mut self, secret: &str) {
        // A server may echo the token of `Bearer TOKEN` alone.
        let token = secret.trim().split_once(' ').filter(|(_, token)| !token.contains(' ')).map(|(_, token)| token);
        for text in [Some(secret), token].into_iter().flatten() {
            self.0.insert(text.to_owned(), MASK.to_owned());
        }
    }

    pub(super) fn redactor(&self) -> Redactor {
        Redactor::with_masks(self.0.clone())
    }
}

fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let Some(last) = words.last() else { return false };
    ["key", "token", "secret", "password", "passwd", "credential", "credentials"].iter().any(|end| last.ends_with(end))
        || ["auth", "authorization", "cookie", "dsn", "pass", "pat", "sig", "signature"].contains(last)
        || words.iter().any(|word| ["secret", "password"].contains(word))
        || words.ends_with(&["connection", "string"])
        || words.ends_with(&["auth", "header"])
}

#[cfg(test)]
mod tests {
    use super::is_secret_name;

    #[test]
    fn names_that_hold_secrets_are_told_from_those_that_do_not() {
        for name in ["OPENAI_API_KEY", "apiKey", "X-Api-Key", "Authorization", "--token", "GITHUB_PAT", "SECRET_VALUE"]
        {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["max_tokens", "auth_provider", "author", "PWD", "PATH", "keyword_index", ""] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
