//! Keys and tokens that turn up in a conversation, which the agent's files never named.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fancy_regex::Regex;
use holodeck_core::{Message, Redactor, ToolCall};
use serde_json::Value;

use crate::history::calls_in;

const MASK: &str = "***";

/// Bearer tokens, JSON web tokens, passwords in addresses, and the keys of well-known services.
static SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let tokens = [
        r"(?:^|[^A-Za-z0-9])(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza)[A-Za-z0-9_-]{16,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r"[Bb]earer [A-Za-z0-9._~+/=-]{16,}",
        r"://[^/\s:@]+:[^/\s@]+@",
    ];
    Regex::new(&tokens.join("|")).ok()
});

/// Whether `text` has something of a credential's shape that is not masked already.
pub(crate) fn has_credential(text: &str) -> bool {
    let mut found = SHAPES.iter().flat_map(|shapes| shapes.find_iter(text)).flatten();
    found.any(|found| !(found.as_str().starts_with("://") && found.as_str().contains(['*', '<', '{'])))
}

/// Masks credentials by their shape, by the name of the argument that holds them, and,
/// once an argument has shown one, wherever else it appears.
#[derive(Debug, Default)]
pub struct Credentials {
    seen: BTreeSet<String>,
    redactor: Redactor,
}

impl Credentials {
    /// Knows those in the tool calls of `messages`.
    pub fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let mut credentials = Self::default();
        calls_in(messages).for_each(|call| credentials.learn(call));
        credentials
    }

    /// Knows those in the arguments of `call` from now on.
    pub fn learn(&mut self, call: &ToolCall) {
        let known = self.seen.len();
        if let Ok(mut arguments) = call.parsed_arguments() {
            each_named(&mut arguments, &mut |value| self.seen.extend(value.as_str().map(str::to_owned)));
        }
        if self.seen.len() > known {
            self.redactor = Redactor::new(&self.seen);
        }
    }

    /// `text` without them.
    pub fn text(&self, text: &str) -> String {
        let text = self.redactor.text(text);
        let mask = |found: &fancy_regex::Captures<'_, str>| match found[0].chars().next() {
            _ if found[0].starts_with("://") => format!("://{MASK}@"),
            Some(before) if !before.is_ascii_alphanumeric() => format!("{before}{MASK}"),
            _ => MASK.to_owned(),
        };
        SHAPES.as_ref().and_then(|shapes| shapes.try_replacen(&text, 0, mask).ok()).map_or(MASK.into(), Into::into)
    }

    /// The arguments of `call` without them. Arguments that are not JSON cannot be told apart, and all go.
    pub fn arguments(&self, call: &ToolCall) -> Value {
        let Ok(mut arguments) = call.parsed_arguments() else { return MASK.into() };
        each_named(&mut arguments, &mut |value| *value = MASK.into());
        self.strings(&mut arguments);
        arguments
    }

    pub(crate) fn strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.strings(item)),
            _ => {}
        }
    }
}

/// Visits the values whose key says that they are credentials.
fn each_named(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_named(item, visit)),
        Value::Object(map) => {
            for (key, item) in map {
                if is_credential(key, item) { visit(item) } else { each_named(item, visit) }
            }
        }
        _ => {}
    }
}

/// `sort_key`, `issue_key` and `page_token` are not, and a resumed chat needs them.
fn is_credential(key: &str, value: &Value) -> bool {
    let name: String = key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let ends = |name: &str, ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    let looks_random = |text: &str| {
        text.len() >= 12
            && text.contains(|c: char| c.is_ascii_digit())
            && text.contains(char::is_lowercase)
            && !text.contains([' ', '/'])
    };
    match (name.strip_suffix("token"), name.strip_suffix("key")) {
        _ if value.is_null() || value.is_boolean() => false,
        (Some(kind), _) => !ends(kind, &["page", "next", "continuation", "progress"]),
        (_, Some(kind)) => {
            ends(
                kind,
                &[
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
                ],
            ) || value.as_str().is_some_and(looks_random)
        }
        _ => {
            ends(
                &name,
                &[
                    "password",
                    "passwd",
                    "passphrase",
                    "secret",
                    "credential",
                    "credentials",
                    "authorization",
                    "cookie",
                    "connectionstring",
                ],
            ) || ["auth", "pwd", "pin", "jwt"].contains(&&*name)
        }
    }
}

#[cfg(test)]
mod tests {
    use holodeck_core::AssistantMessage;
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_go_and_look_alikes_stay() {
        let plain =
            json!({"sort_key": "name", "issue_key": "SHOP-1234", "page_token": "p2", "max_tokens": 5, "author": "Ann"});
        let call =
            json!({"apiKey": "hunter2-x", "headers": [{"X-Auth-Token": 7}], "key": "a1b2c3d4e5f6", "plain": plain});
        let call = ToolCall::new("1", "t", call.to_string());
        let credentials = Credentials::of(&[Message::Assistant(AssistantMessage::new("", vec![call.clone()]))]);
        assert_eq!(
            credentials.arguments(&call),
            json!({"apiKey": "***", "headers": [{"X-Auth-Token": "***"}], "key": "***", "plain": plain})
        );
        assert_eq!(credentials.text("use hunter2-x please"), "use *** please");
    }

    #[test]
    fn known_shapes_go_from_any_text() {
        let text = format!("a sk-{0}, Bearer {0} (postgres://me:pw@db/x) task-{0}", "x".repeat(20));
        assert_eq!(
            Credentials::default().text(&text),
            format!("a ***, *** (postgres://***@db/x) task-{}", "x".repeat(20))
        );
    }
}
