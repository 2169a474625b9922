//! The HTTP+SSE transport of revision 2024-11-05: one stream down, a POST for each message up.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Transport;
use super::web::{self, Events};
use crate::RpcError;
use crate::client::inbox::Inbox;
use crate::wire::headers::{EVENT_STREAM, JSON};
use crate::wire::message::Message;

pub(super) struct Sse {
    client: Client,
    post_to: Url,
    inbox: Arc<Inbox>,
    reader: AbortOnDropHandle<()>,
}

impl Sse {
    pub(super) async fn connect(url: &Url, inbox: &Arc<Inbox>) -> Result<Self, RpcError> {
        let upstream = &inbox.upstream;
        let client = web::client(upstream, url, |builder| builder)?;
        let response = web::send_with_timeout(upstream, client.get(url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
        if !web::is_event_stream(&response) {
            return Err(web::refused(upstream, response).await);
        }
        let mut events = Events::new(upstream, response);
        let announced = loop {
            match events.next().await? {
                Some(event) if event.event.as_deref() == Some("endpoint") => break event.data.unwrap_or_default(),
                Some(_) => {}
                None => {
                    return Err(
                        upstream.fault("sent no `endpoint` event. If it speaks Streamable HTTP, set `transport: http`")
                    );
                }
            }
        };
        let post_to = url.join(announced.trim()).ok().filter(|post_to| post_to.origin() == url.origin());
        let post_to = post_to
            .ok_or_else(|| upstream.fault("wants messages sent to another origin than its `url`, which is refused"))?;
        let reader = AbortOnDropHandle::new(tokio::spawn(read(events, inbox.clone())));
        Ok(Self { client, post_to, inbox: inbox.clone(), reader })
    }
}

async fn read(mut events: Events, inbox: Arc<Inbox>) {
    let reason = loop {
        match events.next().await {
            Ok(Some(event)) => web::message_of(&event).into_iter().for_each(|message| inbox.receive(message, None)),
            Ok(None) => break inbox.upstream.fault("closed its event stream"),
            Err(error) => break error,
        }
        inbox.count();
        if inbox.is_cut_off() {
            return;
        }
    };
    inbox.close(reason);
}

#[async_trait]
impl Transport for Sse {
    async fn send(&self, message: &Message) -> Result<(), RpcError> {
        let upstream = &self.inbox.upstream;
        let post = self.client.post(self.post_to.clone()).header(CONTENT_TYPE, JSON).body(message.to_json());
        let response = post.send().await.map_err(|error| web::broken(upstream, error))?;
        if response.status().is_success() { Ok(()) } else { Err(web::refused(upstream, response).await) }
    }

    fn abort(&self) {
        self.reader.abort();
    }
}
