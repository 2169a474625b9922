//! JSON over HTTP, as Chroma and Qdrant speak it.

use std::fmt::Display;

use holodeck_core::MAX_MESSAGE_BYTES;
use holodeck_core::agent::Database;
use holodeck_core::error_text::with_causes;
use holodeck_core::http_body::read_within;
use holodeck_core::http_client::client_for;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{CONNECT_LIMIT, Entry, REQUEST_LIMIT};
use crate::error::{KnowledgeError, Result};

/// Chroma Cloud's quota.
const MAX_DOCUMENT_BYTES: usize = 16_384;

pub(super) struct Rest {
    product: &'static str,
    client: Client,
    /// Every path is added to this one, and every request has its query.
    base: Url,
}

impl Rest {
    pub(super) fn new(product: &'static str, base: Url, headers: HeaderMap) -> Result<Self> {
        let builder = client_for(&base)
            .default_headers(headers)
            .connect_timeout(CONNECT_LIMIT)
            .timeout(REQUEST_LIMIT);
        let client = builder.build().map_err(|error| {
            KnowledgeError::failed(format!("cannot set up HTTPS: {}", with_causes(&error)))
        })?;
        Ok(Self {
            product,
            client,
            base,
        })
    }

    /// `None` is a 404.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Option<T>> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        let mut request = self.client.request(method, url);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let lost = |error: reqwest::Error| {
            let cause = with_causes(&error.without_url());
            self.failure(format!(
                "cannot be reached: {cause}; start it, or pass `--embedded-index`"
            ))
        };
        let response = request.send().await.map_err(lost)?;
        let status = response.status();
        let bytes = read_within(response.bytes_stream(), MAX_MESSAGE_BYTES).await;
        let bytes = bytes
            .map_err(lost)?
            .ok_or_else(|| self.failure("sent a reply of more than 32 MiB"))?;
        match status {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => {
                serde_json::from_slice(&bytes).map(Some).map_err(|error| {
                    let product = self.product;
                    self.failure(format!("sent a reply that is not {product}'s: {error}"))
                })
            }
            status => {
                let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
                let whole = String::from_utf8_lossy(&bytes);
                let message = reply["message"].as_str();
                let message = message.or(reply["status"]["error"].as_str());
                let message = message.unwrap_or(&whole);
                let message = &message[..message.floor_char_boundary(500)];
                Err(self.failure(format!("answered {status} {message:?}")))
            }
        }
    }

    pub(super) fn failure(&self, cause: impl Display) -> KnowledgeError {
        KnowledgeError::failed(format!("the {} server {cause}", self.product))
    }
}

/// `database.headers`.
pub(super) fn headers(database: &Database) -> Result<HeaderMap> {
    let header = |(name, value): (&String, &Value)| {
        Some((
            HeaderName::try_from(name).ok()?,
            sensitive(value.as_str()?)?,
        ))
    };
    let headers = match database.extras.get("headers") {
        None | Some(Value::Null) => Some(HeaderMap::new()),
        Some(headers) => headers
            .as_object()
            .and_then(|headers| headers.iter().map(header).collect()),
    };
    let wrong = "`database.headers` must map header names to lines of text";
    headers.ok_or_else(|| KnowledgeError::config(wrong))
}

pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The text at `key` of `database`, if it is set.
pub(super) fn setting<'a>(database: &'a Database, key: &str) -> Result<Option<&'a str>> {
    match database.extras.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(KnowledgeError::config(format!(
            "`database.{key}` must be text"
        ))),
    }
}

/// The chunk's text is kept only for people who browse the collection.
pub(super) fn document(entry: &Entry<'_>) -> Value {
    let text = entry.chunk.text();
    text[..text.floor_char_boundary(MAX_DOCUMENT_BYTES)].into()
}
