//! `redact`: masks text in everything that goes to the client.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::Checker;
use holodeck_core::agent::RedactMiddleware;
use regex::{NoExpand, Regex};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::metadata::List;
use crate::wire::long_integers;
use crate::{Client, Context, Metadata, Middleware, Next, Notification, Request, RpcError, Server};

/// Members that the protocol needs unchanged.
const STRUCTURE: [&str; 11] = [
    "type",
    "role",
    "mimeType",
    "method",
    "level",
    "resultType",
    "cacheScope",
    "requestState",
    "progressToken",
    "taskId",
    "blob",
];
/// Members of the protocol's whose names say nothing about what they hold, so `keys` spares them.
const LABELS: [&str; 8] = [
    "text",
    "name",
    "title",
    "description",
    "uri",
    "url",
    "message",
    "status",
];
/// Members that hold a server's own data, in which any name may mean anything.
const FREE_FORM: [&str; 4] = ["structuredContent", "data", "_meta", "input"];
/// How deep JSON inside text inside JSON is followed.
const MAX_NESTED_TEXTS: u8 = 4;

pub(super) struct Redact {
    config: RedactMiddleware,
    patterns: Vec<Regex>,
    /// Finds `"key":` in text that is not JSON as a whole.
    quoted_keys: Option<Regex>,
}

impl Redact {
    pub(super) fn new(config: &RedactMiddleware, check: &mut Checker) -> Arc<Self> {
        let mut patterns = Vec::new();
        let compile = |pattern: &String, check: &mut Checker| match Regex::new(pattern) {
            Ok(pattern) if pattern.is_match("") => {
                check.error("", "matches empty text; use `+` in place of `*`")
            }
            Ok(pattern) => patterns.push(pattern),
            Err(error) => {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default();
                let cause = cause.trim_start_matches("error: ");
                check.error("", format!("is not a regular expression: {cause}"));
            }
        };
        check.each("redact.patterns", &config.patterns, compile);
        let keys: Vec<_> = config.keys.iter().map(|key| regex::escape(key)).collect();
        let quoted_keys = Regex::new(&format!(r#"(?i)"(?:{})"\s*:\s*"#, keys.join("|")));
        let quoted_keys = quoted_keys.map_err(|_| check.error("redact.keys", "has too many keys"));
        Arc::new(Self {
            config: config.clone(),
            patterns,
            quoted_keys: quoted_keys.ok().filter(|_| !keys.is_empty()),
        })
    }

    fn masking(self: &Arc<Self>, cx: &Context) -> Context {
        let (client, rules) = (cx.client.clone(), self.clone());
        cx.with_client(Masked { client, rules })
    }

    fn mask(&self) -> &str {
        self.config.with.as_deref().unwrap_or("[redacted]")
    }

    /// Masks a result or the parameters of a message.
    fn message(&self, value: &mut Value) {
        match value {
            Value::String(text) => _ = self.text(text, 0),
            Value::Array(items) => items.iter_mut().for_each(|item| self.message(item)),
            Value::Object(members) => {
                let is_media = members
                    .get("type")
                    .is_some_and(|kind| kind == "image" || kind == "audio");
                for (name, member) in members {
                    let name = name.as_str();
                    if FREE_FORM.contains(&name) && !(is_media && name == "data") {
                        self.data(member, 0);
                    } else if member.is_string() && (STRUCTURE.contains(&name) || name == "data") {
                        // Left as it is.
                    } else if (member.is_string() || member.is_number())
                        && self.is_key(name)
                        && !LABELS.contains(&name)
                    {
                        *member = self.mask().into();
                    } else {
                        self.message(member);
                    }
                }
            }
            _ => {}
        }
    }

    /// Masks free-form JSON, and says whether anything changed.
    fn data(&self, value: &mut Value, nesting: u8) -> bool {
        match value {
            Value::String(text) => self.text(text, nesting),
            Value::Number(number) => {
                let mut text = number.to_string();
                self.replace(&mut text)
                    .then(|| *value = text.into())
                    .is_some()
            }
            Value::Array(items) => items
                .iter_mut()
                .fold(false, |changed, item| self.data(item, nesting) | changed),
            Value::Object(members) => {
                let mut changed = false;
                for (mut name, mut member) in std::mem::take(members) {
                    if self.is_key(&name) {
                        member = self.mask().into();
                        changed = true;
                    } else {
                        changed |= self.data(&mut member, nesting);
                    }
                    changed |= self.replace(&mut name);
                    members.insert(name, member);
                }
                changed
            }
            _ => false,
        }
    }

    /// Text is often JSON, whose keys count and whose escapes would hide a match.
    fn text(&self, text: &mut String, nesting: u8) -> bool {
        let may_be_json = nesting < MAX_NESTED_TEXTS && text.trim_start().starts_with(['{', '[']);
        let masked = match may_be_json.then(|| serde_json::from_str::<Value>(text)) {
            Some(Ok(mut inner)) => self
                .data(&mut inner, nesting + 1)
                .then(|| inner.to_string()),
            _ => self.fragments(text),
        };
        let changed = masked.map(|masked| *text = masked).is_some();
        self.replace(text) | changed
    }

    /// Masks the keys of JSON that stands among prose, comes line by line or has been cut off.
    fn fragments(&self, mut rest: &str) -> Option<String> {
        let keys = self.quoted_keys.as_ref()?;
        let mut masked = String::new();
        while let Some(key) = keys.find(rest) {
            let (before, value) = rest.split_at(key.end());
            masked.push_str(before);
            masked.push_str(&Value::from(self.mask()).to_string());
            let mut values = serde_json::Deserializer::from_str(value).into_iter::<IgnoredAny>();
            rest = match values.next() {
                Some(Ok(_)) => &value[values.byte_offset()..],
                // Where a broken list or object ends cannot be known.
                _ if value.starts_with(['{', '[']) => "",
                _ => value.trim_start_matches(|c| c != '\n'),
            };
        }
        (!masked.is_empty()).then(|| masked + rest)
    }

    fn is_key(&self, name: &str) -> bool {
        let mut keys = self.config.keys.iter();
        keys.any(|key| key.eq_ignore_ascii_case(name))
    }

    fn replace(&self, text: &mut String) -> bool {
        let mut changed = false;
        for pattern in &self.patterns {
            if let Cow::Owned(masked) = pattern.replace_all(text, NoExpand(self.mask())) {
                *text = masked;
                changed = true;
            }
        }
        changed
    }

    fn error(&self, mut error: RpcError) -> RpcError {
        self.text(&mut error.message, 0);
        let data = error.data.as_deref_mut().into_iter();
        for value in data.chain(error.extra.values_mut()) {
            self.data(value, 0);
        }
        error
    }
}

#[async_trait]
impl Middleware for Arc<Redact> {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let outcome = next.get_metadata(&self.masking(cx)).await;
        let mut metadata = outcome.map_err(|error| self.error(error))?;
        if let Some(text) = &mut metadata.instructions {
            self.replace(text);
        }
        for list in List::ALL {
            for item in metadata.items(list) {
                // Names and URIs must stay, or the item could not be asked for.
                for key in ["title", "description"] {
                    if let Some(text) = item.get_mut(key) {
                        self.message(text);
                    }
                }
            }
            if let Some(Err(error)) = metadata.listings.get_mut(&list) {
                *error = self.error(error.clone());
            }
        }
        Ok(metadata)
    }

    async fn handle_request(
        &self,
        mut request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        if self.config.arguments
            && let Some(arguments) = request.params.get_mut("arguments")
        {
            self.data(arguments, 0);
            if let Some(digits) = request.extra.get_mut(long_integers::MEMBER) {
                self.data(digits, 0);
            }
        }
        let outcome = next.handle_request(request, &self.masking(cx)).await;
        for member in cx.response_extra.lock().values_mut() {
            self.data(member, 0);
        }
        let mut result = outcome.map_err(|error| self.error(error))?;
        self.message(&mut result);
        Ok(result)
    }

    fn attach(&self, next: &Next, clients: Context) {
        next.attach(self.masking(&clients));
    }
}

struct Masked {
    client: Arc<dyn Client>,
    rules: Arc<Redact>,
}

#[async_trait]
impl Client for Masked {
    fn notify(&self, mut notification: Notification) {
        if notification.method != crate::wire::protocol::RESOURCE_UPDATED {
            self.rules.message(&mut notification.params);
        }
        self.client.notify(notification);
    }

    async fn request(&self, mut request: Request) -> Result<Value, RpcError> {
        self.rules.message(&mut request.params);
        self.client.request(request).await
    }
}
