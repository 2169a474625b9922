//! `redact`: masks text in everything that goes to the client.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::Checker;
use holodeck_core::agent::RedactMiddleware;
use regex::{NoExpand, Regex};
use serde_json::Value;

use crate::metadata::List;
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
/// Members that hold a server's own data, in which any name may mean anything.
const FREE_FORM: [&str; 4] = ["structuredContent", "data", "_meta", "input"];
/// How deep JSON inside text inside JSON is followed.
const MAX_NESTED_TEXTS: u8 = 4;

pub(super) struct Redact {
    rules: Arc<Rules>,
    arguments: bool,
}

struct Rules {
    patterns: Vec<Regex>,
    keys: Vec<String>,
    mask: String,
}

impl Redact {
    pub(super) fn new(config: &RedactMiddleware, check: &mut Checker) -> Self {
        let mut patterns = Vec::new();
        check.each("redact.patterns", &config.patterns, |pattern, check| match Regex::new(pattern) {
            Ok(pattern) if pattern.is_match("") => check.error("", "matches empty text; use `+` in place of `*`"),
            Ok(pattern) => patterns.push(pattern),
            Err(error) => {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                check.error("", format!("is not a regular expression: {cause}"));
            }
        });
        let mask = config.with.clone().unwrap_or_else(|| "[redacted]".to_owned());
        Self { rules: Arc::new(Rules { patterns, keys: config.keys.clone(), mask }), arguments: config.arguments }
    }

    fn masking(&self, cx: &Context) -> Context {
        cx.with_client(Masked { client: cx.client.clone(), rules: self.rules.clone() })
    }
}

impl Rules {
    /// Masks a result or the parameters of a message.
    fn message(&self, value: &mut Value) {
        match value {
            Value::String(text) => _ = self.text(text, 0),
            Value::Array(items) => items.iter_mut().for_each(|item| self.message(item)),
            Value::Object(members) => {
                let is_media = members.get("type").is_some_and(|kind| kind == "image" || kind == "audio");
                for (name, member) in members {
                    if FREE_FORM.contains(&name.as_str()) && !(is_media && name == "data") {
                        self.data(member, 0);
                    } else if !member.is_string() || !(STRUCTURE.contains(&name.as_str()) || name == "data") {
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
                self.replace(&mut text).then(|| *value = text.into()).is_some()
            }
            Value::Array(items) => items.iter_mut().fold(false, |changed, item| self.data(item, nesting) | changed),
            Value::Object(members) => {
                let mut changed = false;
                for (mut name, mut member) in std::mem::take(members) {
                    if self.keys.iter().any(|key| key.eq_ignore_ascii_case(&name)) {
                        member = self.mask.clone().into();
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
        let mut changed = false;
        if nesting < MAX_NESTED_TEXTS
            && text.trim_start().starts_with(['{', '['])
            && let Ok(mut inner) = serde_json::from_str::<Value>(text)
            && self.data(&mut inner, nesting + 1)
        {
            *text = inner.to_string();
            changed = true;
        }
        self.replace(text) | changed
    }

    fn replace(&self, text: &mut String) -> bool {
        let mut changed = false;
        for pattern in &self.patterns {
            if let Cow::Owned(masked) = pattern.replace_all(text, NoExpand(&self.mask)) {
                *text = masked;
                changed = true;
            }
        }
        changed
    }

    fn error(&self, mut error: RpcError) -> RpcError {
        self.text(&mut error.message, 0);
        let extra = error.extra.iter_mut().flat_map(|extra| extra.values_mut());
        error.data.as_deref_mut().into_iter().chain(extra).for_each(|data| _ = self.data(data, 0));
        error
    }
}

#[async_trait]
impl Middleware for Redact {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let rules = &self.rules;
        let mut metadata = next.get_metadata(&self.masking(cx)).await.map_err(|error| rules.error(error))?;
        metadata.instructions.iter_mut().for_each(|text| _ = rules.replace(text));
        for list in List::ALL {
            for item in metadata.items(list).iter_mut().filter_map(Value::as_object_mut) {
                // Names and URIs must stay, or the item could not be asked for.
                let prose = item.iter_mut().filter(|(name, _)| ["title", "description"].contains(&name.as_str()));
                prose.for_each(|(_, text)| rules.message(text));
            }
            if let Some(Err(error)) = metadata.listings.get_mut(&list) {
                *error = rules.error(error.clone());
            }
        }
        Ok(metadata)
    }

    async fn handle_request(&self, mut request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        if let Some(arguments) = request.params.get_mut("arguments").filter(|_| self.arguments) {
            self.rules.data(arguments, 0);
        }
        let outcome = next.handle_request(request, &self.masking(cx)).await;
        cx.response_extra.lock().values_mut().for_each(|member| _ = self.rules.data(member, 0));
        let mut result = outcome.map_err(|error| self.rules.error(error))?;
        self.rules.message(&mut result);
        Ok(result)
    }

    fn attach(&self, next: &Next, clients: Context) {
        next.attach(self.masking(&clients));
    }
}

struct Masked {
    client: Arc<dyn Client>,
    rules: Arc<Rules>,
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
