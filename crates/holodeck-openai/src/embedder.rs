//! The `/embeddings` route.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use holodeck_core::{
    BackendError, Embedder, EmbedderConfig, MAX_MESSAGE_BYTES, RetryPolicy, TurnContext,
    async_trait,
};
use reqwest::Response;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::endpoint::Service;
use crate::failure::{self, ErrorResponse, unusable};

const BATCH_TEXTS: usize = 96;
/// OpenAI takes 300,000 tokens in a request, and no token is shorter than a byte.
const BATCH_BYTES: usize = 256 * 1024;

pub(crate) struct OpenAiEmbedder {
    connection: Connection,
    model: String,
    identity: String,
    retry: RetryPolicy,
    dimensions: Option<u32>,
    /// A model of one fixed length refuses to be told even that length.
    refuses_dimensions: AtomicBool,
    /// Of the first vector.
    length: OnceLock<usize>,
}

impl OpenAiEmbedder {
    pub(crate) fn new(connection: Connection, config: &EmbedderConfig) -> Self {
        let service = connection.endpoint.service;
        let model = match config.model.as_deref() {
            Some(name) if !name.eq_ignore_ascii_case("default") => name,
            _ if service == Service::Ollama => "nomic-embed-text:latest",
            _ => "text-embedding-3-small",
        };
        let place = match service {
            Service::OpenAi => "openai".into(),
            Service::Ollama => "ollama".into(),
            // Here a name means whatever the server's owner chose.
            Service::Azure | Service::Compatible => connection.endpoint.shown(),
        };
        let length = config
            .dimensions
            .map(|count| format!(" ({count} dimensions)"));
        Self {
            identity: format!("{model} at {place}{}", length.unwrap_or_default()),
            model: model.to_owned(),
            connection,
            retry: config.connection.retry,
            dimensions: config.dimensions,
            refuses_dimensions: AtomicBool::new(false),
            length: OnceLock::new(),
        }
    }

    async fn embed_batch(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        let explain = |error| self.connection.explain(&error, None);
        // An empty text would have the whole batch refused.
        let input = Vec::from_iter(
            texts
                .iter()
                .map(|text| if text.is_empty() { " " } else { *text }),
        );
        loop {
            let mut body = json!({"model": self.model, "input": input, "encoding_format": "float"});
            let is_refused = self.refuses_dimensions.load(Ordering::Relaxed);
            let dimensions = self.dimensions.filter(|_| !is_refused);
            if let Some(dimensions) = dimensions {
                body["dimensions"] = dimensions.into();
            }
            let response = self.connection.post(&body, false).await?;
            if response.status().is_success() {
                let reply = read(response).await.map_err(explain)?;
                return self.vectors(&reply, texts.len()).map_err(explain);
            }
            let refusal = ErrorResponse::read(response).await;
            let blames_dimensions = matches!(refusal.status, 400 | 422)
                && (refusal.parameter.as_deref() == Some("dimensions")
                    || refusal.message.contains("dimension"));
            if dimensions.is_none() || !blames_dimensions {
                return Err(self
                    .connection
                    .explain(&refusal.error(), self.fix(&refusal)));
            }
            self.refuses_dimensions.store(true, Ordering::Relaxed);
        }
    }

    fn fix(&self, refusal: &ErrorResponse) -> Option<String> {
        let model = &self.model;
        let choose =
            "name a model that embeds in the tool's `embedding_model`, or set `embedding_provider`";
        match (refusal.status, self.connection.endpoint.service) {
            (404, Service::Ollama) => Some(format!("run `ollama pull {model}`, or {choose}")),
            (404 | 405 | 501, _) => Some(format!(
                "`{model}` is not served for embeddings there: {choose}"
            )),
            _ => refusal.fix(&self.connection.endpoint, model),
        }
    }

    /// In the order of the texts, which need not be that of the reply.
    fn vectors(&self, reply: &Value, count: usize) -> Result<Vec<Vec<f32>>, BackendError> {
        let items = match reply["data"].as_array() {
            Some(items) if items.len() == count => items,
            _ if !reply["error"].is_null() => return Err(failure::inside_answer(reply)),
            items => {
                let given = items.map_or(0, Vec::len);
                return Err(unusable(format!(
                    "it has {given} vectors for {count} texts"
                )));
            }
        };
        let mut vectors = vec![Vec::new(); count];
        for (position, item) in items.iter().enumerate() {
            let index = item
                .get("index")
                .map_or(Some(position as u64), Value::as_u64);
            let slot = index.and_then(|index| vectors.get_mut(usize::try_from(index).ok()?));
            let slot = slot.filter(|slot| slot.is_empty());
            *slot.ok_or_else(|| unusable("a vector's index is repeated or out of range"))? =
                self.vector(&item["embedding"])?;
        }
        Ok(vectors)
    }

    fn vector(&self, numbers: &Value) -> Result<Vec<f32>, BackendError> {
        let finite =
            |number: &Value| Some(number.as_f64()? as f32).filter(|number| number.is_finite());
        let numbers = numbers.as_array();
        let vector: Option<Vec<f32>> = numbers.and_then(|all| all.iter().map(finite).collect());
        let vector = vector.ok_or_else(|| unusable("a vector is not a list of finite numbers"))?;
        if vector.iter().all(|number| *number == 0.0) {
            return Err(unusable("a vector is empty or all zeros"));
        }
        let (model, length) = (&self.model, vector.len());
        if let Some(wanted) = self.dimensions.filter(|wanted| *wanted as usize != length) {
            let cause = format!(
                "`{model}` gives {length} dimensions, not {wanted}; correct or remove `embedding_dimensions`"
            );
            return Err(failure::config(cause));
        }
        match *self.length.get_or_init(|| length) {
            first if first == length => Ok(vector),
            first => Err(unusable(format!(
                "a vector has {length} dimensions, and an earlier one had {first}"
            ))),
        }
    }
}

#[async_trait]
impl Embedder for OpenAiEmbedder {
    fn identity(&self) -> &str {
        &self.identity
    }

    async fn embed(&self, mut texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        let (mut vectors, context) = (Vec::with_capacity(texts.len()), TurnContext::default());
        while !texts.is_empty() {
            let mut bytes = 0;
            let fitting = texts.iter().take(BATCH_TEXTS).take_while(|text| {
                bytes += text.len();
                bytes <= BATCH_BYTES
            });
            let (batch, rest) = texts.split_at(fitting.count().max(1));
            vectors.extend(self.retry.run(&context, || self.embed_batch(batch)).await?);
            texts = rest;
        }
        Ok(vectors)
    }
}

async fn read(mut response: Response) -> Result<Value, BackendError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure::of_transport)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(failure::too_large());
        }
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|error| unusable(format!("it is not JSON ({error})")))
}
