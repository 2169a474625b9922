//! Decides which values are secrets, for the [`Redactor`].

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::node::Node;
use super::scalar::Scalar;
use crate::environment::expand::Reference;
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
const DATA_KEYS: [&str; 5] = ["test_cases", "mock", "mocks", "response_format", "parameters"];

/// A list of `TOKEN` or `NAME:TOKEN`.
const SERVE_TOKENS: &str = "HOLODECK_SERVE_TOKEN";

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
        if is_secret_name(name) && !is_path(value) {
            self.add(value);
        }
        if name == SERVE_TOKENS {
            value.split(',').for_each(|entry| self.add(entry.split_once(':').map_or(entry, |(_, token)| token)));
        } else if name.ends_with("_HEADERS") {
            self.add_headers(&percent_decode_str(value).decode_utf8_lossy());
        }
        self.add_embedded(value);
    }

    /// The tokens in headers and cookies, whose names need not say what they are.
    fn add_headers(&mut self, text: &str) {
        let is_token = |word: &&str| {
            word.len() >= 12 && word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
        };
        for word in text.split([',', ';', '=', ':', ' ', '\n']).filter(is_token) {
            self.0.entry(word.to_owned()).or_insert_with(|| MASK.to_owned());
        }
    }

    pub(super) fn add_tree(&mut self, root: &Node) {
        for entry in root.entries().iter().filter(|entry| !DATA_KEYS.contains(&&*entry.key)) {
            self.add_block(&entry.key, &entry.value);
        }
        root.get("test_cases").into_iter().flat_map(Node::items).for_each(|case| self.add_case(case));
    }

    /// A case is data, but for its own judges and graders.
    pub(super) fn add_case(&mut self, case: &Node) {
        let exchanges = case.get("turns").into_iter().flat_map(Node::items).chain([case]);
        exchanges.filter_map(|it| it.get("evaluations")).for_each(|metrics| self.add_block("evaluations", metrics));
    }

    fn add_block(&mut self, key: &str, block: &Node) {
        let mut previous = String::new();
        block.each_scalar(&mut key.to_owned(), &mut |path, scalar, _| {
            self.add_scalar(path, scalar, &previous);
            previous = scalar.text.to_string();
        });
    }

    fn add_scalar(&mut self, path: &str, scalar: &Scalar, previous: &str) {
        let keys: Vec<_> = path.split('.').filter_map(|step| step.split('[').next()).collect();
        if keys.iter().any(|key| DATA_KEYS.contains(key)) || scalar.has_unset_variable() {
            return;
        }
        let key = keys.last().copied().unwrap_or_default();
        self.add_named(key, &scalar.text);
        if key == "args" && previous.starts_with('-') && !previous.contains('=') {
            self.add_named(previous, &scalar.text);
        }
        let is_connection = keys.iter().any(|key| CONNECTION_KEYS.contains(key));
        // An endpoint's host has to show in errors, but its path may hold a token.
        let endpoint_path = scalar.text.splitn(4, '/').nth(3).filter(|_| key == "endpoint").unwrap_or_default();
        for Reference { name, value } in scalar.references() {
            let is_secret =
                |value: &&String| is_connection && !Path::new(value).exists() || endpoint_path.contains(*value);
            if let Some(value) = value.as_ref().filter(is_secret) {
                self.0.entry(value.clone()).or_insert_with(|| format!("${{{name}}}"));
            }
        }
        if keys.contains(&"headers") {
            self.add_headers(&scalar.text);
        }
    }

    /// Secrets within a longer value: a URL, a connection string, a flag, a header, JSON.
    fn add_embedded(&mut self, text: &str) {
        for after_scheme in text.split("://").skip(1) {
            let authority = after_scheme.split(['/', ' ']).next().unwrap_or_default();
            if let Some((login, _)) = authority.rsplit_once('@') {
                self.add_login(login);
            }
        }
        for (name, value) in text.split([';', '&', '?', ',', '\n']).filter_map(|pair| pair.split_once(['=', ':'])) {
            let value = value.trim_matches([' ', '"', '\'', '}']);
            if name.split_whitespace().count() == 1 && is_secret_name(name) && !is_path(value) {
                self.add(value);
            }
        }
    }

    /// The `USER:PASSWORD` or `TOKEN` of a URL, and the form in which HTTP sends it.
    fn add_login(&mut self, login: &str) {
        let (secret, end) = login.split_once(':').map_or((login, ":"), |(_, password)| (password, ""));
        self.add(secret);
        self.add(&BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login).chain(end.bytes()))));
    }

    fn add(&mut self, secret: &str) {
        // A server may echo the token of `Bearer TOKEN` alone.
        let token = secret.trim().split_once(' ').filter(|(_, token)| !token.contains(' ')).map(|(_, token)| token);
        // What a URL escapes reaches the server, and comes back, unescaped.
        let unescaped = percent_decode_str(secret).decode_utf8().ok();
        for text in [Some(secret), token, unescaped.as_deref()].into_iter().flatten() {
            self.0.insert(text.to_owned(), MASK.to_owned());
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn redactor(&self) -> Redactor {
        Redactor::with_masks(self.0.clone())
    }
}

/// Whether the value of a variable that a program is given is to be masked in what it prints.
/// A path helps to read an error, but a key in base64 may start with `/` too.
pub fn is_masked_variable(name: &str, value: &str) -> bool {
    !Path::new(value).is_absolute() || is_secret_name(name) && !is_path(value)
}

fn is_path(value: &str) -> bool {
    Path::new(value).is_absolute() && Path::new(value).exists()
}

/// Whether a key, a variable or a flag of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["key", "token", "secret", "password", "passwd", "credential", "credentials"];
    const LAST_WORDS: [&str; 8] = ["auth", "authorization", "cookie", "dsn", "pass", "pat", "sig", "signature"];
    const HARMLESS_KEYS: [&str; 7] = ["sort", "primary", "partition", "cache", "public", "foreign", "group"];
    const ABOUT_A_SECRET: [&str; 9] = ["file", "path", "url", "name", "type", "env", "limit", "count", "field"];

    let lower = name.to_ascii_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match &*words {
        [] => false,
        [.., kind, "key"] if HARMLESS_KEYS.contains(kind) => false,
        [.., last] if ABOUT_A_SECRET.contains(last) => false,
        [.., "connection", "string"] | [.., "auth", "header"] | [.., "api", "keys"] | [_, .., "pwd"] => true,
        [.., last] if LAST_WORDS.contains(last) || ENDINGS.iter().any(|ending| last.ends_with(ending)) => true,
        _ => words.iter().any(|word| ENDINGS.contains(word)),
    }
}

#[cfg(test)]
mod tests {
    use super::{is_masked_variable, is_secret_name};

    #[test]
    fn a_key_that_starts_like_a_path_is_masked_and_a_path_is_not() {
        assert!(is_masked_variable("AWS_SECRET", "/k3Jd+9s") && is_masked_variable("MODE", "quick"));
        assert!(!is_masked_variable("OUTPUT", "/no/such/file"));
    }

    #[test]
    fn names_that_hold_secrets_are_told_from_those_that_do_not() {
        for name in [
            "OPENAI_API_KEY",
            "apiKey",
            "X-Api-Key",
            "Authorization",
            "--token",
            "GITHUB_PAT",
            "SECRET_VALUE",
            "GITHUB_TOKEN_RO",
            "API_KEY_2",
            "DB_PWD",
            "api_keys",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in
            ["max_tokens", "auth_provider", "author", "PWD", "PATH", "keyword_index", "", "--sort-key", "TOKEN_URL"]
        {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
