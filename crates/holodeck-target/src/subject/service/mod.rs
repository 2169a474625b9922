//! An agent behind a URL.

mod a2a;
mod ag_ui;
mod chat;
mod client;
mod json;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::{Target, TargetProtocol};
use holodeck_core::api_items::{list as items, text};
use holodeck_core::notation::as_text;
use holodeck_core::{BackendError, CancellationToken, ErrorKind, async_trait};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use self::client::Client;
use super::template::fill_json;
use super::{Instance, Reply, Request, Subject};
use crate::gateway::{Gateway, Lane};

/// A service cannot be stopped, so the next case waits. Meanwhile the gateway refuses its model calls, which ends its turn.
const QUIET_TIME: Duration = Duration::from_secs(15);

pub(super) struct Service {
    endpoint: Arc<Endpoint>,
    gateway: Option<Arc<Gateway>>,
}

struct Endpoint {
    client: Client,
    target: Target,
    interface: tokio::sync::OnceCell<a2a::Interface>,
    /// When it was last left at work on a turn.
    abandoned: Mutex<Option<Instant>>,
}

impl Endpoint {
    /// A protocol's own `members`, over those of `body`.
    fn body_with(&self, members: Value, request: Request<'_>) -> Value {
        let body = self.target.body.as_ref().map(|it| fill_json(it, request));
        let (Some(Value::Object(mut body)), Value::Object(own)) = (body, &members) else {
            return members;
        };
        body.extend(own.clone());
        body.into()
    }
}

impl Service {
    pub(super) fn new(
        url: &str,
        target: &Target,
        gateway: Option<Arc<Gateway>>,
    ) -> Result<Self, BackendError> {
        let endpoint = Arc::new(Endpoint {
            client: Client::new(url, &target.headers)?,
            target: target.clone(),
            interface: tokio::sync::OnceCell::new(),
            abandoned: Mutex::default(),
        });
        Ok(Self { endpoint, gateway })
    }
}

#[async_trait]
impl Subject for Service {
    async fn open(&self, _: Option<&Path>) -> Result<Box<dyn Instance>, BackendError> {
        let abandoned = *self.endpoint.abandoned.lock();
        if let Some(since) = abandoned.filter(|_| self.gateway.is_some()) {
            sleep_until(since + QUIET_TIME).await;
        }
        Ok(Box::new(Conversation {
            endpoint: self.endpoint.clone(),
            lane: self.gateway.as_ref().map(|gateway| gateway.lane()),
            thread: ag_ui::Thread::default(),
            context: a2a::Context::default(),
        }))
    }
}

struct Conversation {
    endpoint: Arc<Endpoint>,
    lane: Option<Lane>,
    thread: ag_ui::Thread,
    context: a2a::Context,
}

#[async_trait]
impl Instance for Conversation {
    fn lane(&self) -> Option<&Lane> {
        self.lane.as_ref()
    }

    async fn ask(
        &mut self,
        request: Request<'_>,
        cancel: &CancellationToken,
    ) -> Result<Reply, BackendError> {
        let (endpoint, thread, context) = (&*self.endpoint, &mut self.thread, &mut self.context);
        let reply = async {
            match endpoint.target.protocol.unwrap_or_default() {
                TargetProtocol::Chat => chat::ask(endpoint, request).await,
                TargetProtocol::AgUi => thread.ask(endpoint, request).await,
                TargetProtocol::A2a => context.ask(endpoint, request).await,
                _ => json::ask(endpoint, request).await,
            }
        };
        let late = || {
            *endpoint.abandoned.lock() = Some(Instant::now());
            Err(BackendError::new(ErrorKind::Timeout, "it had not answered"))
        };
        let reply = cancel.run_until_cancelled(reply).await.unwrap_or_else(late);
        reply.map_err(|error| endpoint.client.explain(&error))
    }
}

fn new_id() -> String {
    ulid::Ulid::generate().to_string()
}

/// A message's content, which is a string or a list of parts.
fn words(content: &Value) -> String {
    let parts = items(content).iter().map(|part| text(&part["text"]));
    parts.chain(content.as_str()).collect()
}
