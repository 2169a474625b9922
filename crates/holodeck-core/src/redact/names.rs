//! The one list of names that hold secrets.

use std::path::Path;

const PASSWORDS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "credentials",
    "authorization",
    "authheader",
    "cookie",
    "connectionstring",
    "apikeys",
    "honeycombteam",
];
/// What comes before `key` or `token` in the name of a credential.
const SECRET_KINDS: [&str; 13] = [
    "api",
    "access",
    "secret",
    "private",
    "auth",
    "account",
    "license",
    "signing",
    "encryption",
    "subscription",
    "refresh",
    "session",
    "bearer",
];
/// Tools pass these back and forth, and they look random.
const CURSOR_KINDS: [&str; 5] = ["page", "next", "continuation", "progress", "idempotency"];
const HARMLESS_KEYS: [&str; 7] = [
    "sort",
    "primary",
    "partition",
    "cache",
    "public",
    "foreign",
    "group",
];
/// Anything shorter under `key` is the key of a record, such as `invoice2024a`.
const MIN_KEY_LENGTH: usize = 20;
const PLACEHOLDERS: [&str; 8] = [
    "none",
    "null",
    "true",
    "false",
    "disabled",
    "required",
    "optional",
    "not-needed",
];

/// When a name holds a secret. In settings any hint counts; in a conversation `key` and `token` are often just words.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Secrecy {
    Never,
    InSettings,
    IfRandom,
    Always,
}

pub(super) fn secrecy(name: &str) -> Secrecy {
    // Most texts have no name, and most colons stand in a time.
    if name.len() < 3 {
        return Secrecy::Never;
    }
    let lower = name.to_ascii_lowercase();
    let mut words = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let joined: String = words.clone().collect();
    let ends = |text: &str, endings: &[&str]| endings.iter().any(|ending| text.ends_with(ending));
    match (
        joined.strip_suffix("key").or(joined.strip_suffix("token")),
        words.next_back().unwrap_or_default(),
    ) {
        (Some(kind), _) if joined.ends_with("key") && ends(kind, &HARMLESS_KEYS) => Secrecy::Never,
        (Some(kind), _) if ends(kind, &CURSOR_KINDS) => Secrecy::InSettings,
        (Some(kind), _) if ends(kind, &SECRET_KINDS) => Secrecy::Always,
        (Some(_), _) | (_, "auth" | "authentication" | "dsn" | "pass" | "pat" | "sig") => {
            Secrecy::IfRandom
        }
        (_, "file" | "path" | "url" | "name" | "type" | "env" | "limit" | "count" | "field") => {
            Secrecy::Never
        }
        (_, "signature") => Secrecy::InSettings,
        (_, "pwd" | "pin" | "jwt") if name != "PWD" => Secrecy::Always,
        _ if ends(&joined, &PASSWORDS) => Secrecy::Always,
        _ if words
            .any(|word| matches!(word, "key" | "token") || PASSWORDS[..6].contains(&word)) =>
        {
            Secrecy::IfRandom
        }
        _ => Secrecy::Never,
    }
}

/// Whether a key, a variable or a flag of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    secrecy(name) >= Secrecy::InSettings
}

/// Whether `value` is more likely a setting than a credential, as in `PROJECT_KEY=SHOP`, though it is masked.
pub fn is_plain_setting(name: &str, value: &str) -> bool {
    is_some_key(name)
        && value.len() < MIN_KEY_LENGTH
        && !value.contains(|c: char| c.is_ascii_digit() || c == ' ')
}

/// Such as `key` or `project_key`, but not `api_key`.
fn is_some_key(name: &str) -> bool {
    secrecy(name) == Secrecy::IfRandom && name.to_ascii_lowercase().ends_with("key")
}

/// Whether the value of a variable that a program is given is to be masked in what it prints.
/// A path helps to read an error, but a key in base64 may start with `/` too.
pub fn is_masked_variable(name: &str, value: &str) -> bool {
    !Path::new(value).is_absolute() || is_secret_name(name) && !is_path(value)
}

pub(crate) fn is_path(value: &str) -> bool {
    Path::new(value).is_absolute() && Path::new(value).exists()
}

/// Whether `value` is a credential, when a conversation gives it this name.
pub(super) fn is_credential(name: &str, value: &str) -> bool {
    let is_secret = match secrecy(name) {
        // A circuit board has pins too.
        Secrecy::Always => value.len() >= 4 || !name.to_ascii_lowercase().ends_with("pin"),
        Secrecy::IfRandom if is_some_key(name) && value.len() < MIN_KEY_LENGTH => false,
        Secrecy::IfRandom => {
            value.len() >= 10 && !value.contains([' ', '/']) && looks_random(value)
        }
        Secrecy::InSettings | Secrecy::Never => false,
    };
    is_secret && !is_placeholder(value)
}

/// As `hunter2` does, and `SHOP-1234` and `report-2024` do not.
pub(super) fn looks_random(value: &str) -> bool {
    let is_mixed = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_lowercase)
    };
    value
        .split(['-', '_', '.'])
        .any(|word| word.len() >= 6 && is_mixed(word))
}

/// A mask, a blank to fill in, or a word such as `none`.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_blank = |(open, close)| value.starts_with(open) && value.ends_with(close);
    value.chars().all(|c| "*?.…".contains(c))
        || value.strip_prefix('$').is_some_and(is_variable)
        || [("${", "}"), ("{", "}"), ("<", ">"), ("[", "]")]
            .into_iter()
            .any(is_blank)
        || PLACEHOLDERS
            .iter()
            .any(|word| word.eq_ignore_ascii_case(value))
}

/// Masking `none` or `1000` everywhere would garble reports and hide nothing.
pub(super) fn is_distinctive(secret: &str) -> bool {
    let has = |test: fn(&char) -> bool| secret.chars().any(|c| test(&c));
    let is_mixed = has(char::is_ascii_alphabetic) && has(|c| !c.is_ascii_alphabetic());
    !PLACEHOLDERS.contains(&secret) && (secret.len() >= 8 || secret.len() >= 5 && is_mixed)
}
