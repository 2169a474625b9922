//! Streamable HTTP, with sessions (to 2025-11-25) and without.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use holodeck_core::http_failure::retry_after;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::web::{self, Events};
use super::{SESSION_EXPIRED, Transport};
use crate::client::backoff::Retry;
use crate::client::inbox::Inbox;
use crate::wire::headers::{self, EVENT_STREAM, JSON};
use crate::wire::message::{Message, Payload};
use crate::wire::protocol::{DISCOVER, INITIALIZE, INITIALIZED, META_VERSION, MODERN};
use crate::{Request, RpcError};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How long opening the notification stream or ending the session may hold things up.
const SHORT_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Http {
    client: Client,
    url: Url,
    inbox: Arc<Inbox>,
    session: Arc<Session>,
}

#[derive(Default)]
struct Session {
    id: OnceLock<HeaderValue>,
    version: OnceLock<&'static str>,
    unread_probe: OnceLock<RpcError>,
    notifications: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// Where a stream had got to, for taking it up again.
#[derive(Default)]
struct Position {
    last_event: Option<String>,
    pause: Option<Duration>,
}

impl Http {
    pub(super) fn new(url: &Url, inbox: &Arc<Inbox>) -> Result<Self, RpcError> {
        Ok(Self {
            client: web::client(&inbox.upstream, url, |builder| builder)?,
            url: url.clone(),
            inbox: inbox.clone(),
            session: Arc::default(),
        })
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, message: &Message) -> Result<(), RpcError> {
        let upstream = &self.inbox.upstream;
        let post = self
            .request(Method::POST)
            .header(CONTENT_TYPE, JSON)
            .header(ACCEPT, format!("{JSON}, {EVENT_STREAM}"))
            .body(message.to_json());
        let retry = web::retry_of(message);
        if let Message::Request(id, request) = message {
            let id = id.as_u64().unwrap_or_default();
            return self.exchange(id, request, post, retry).await;
        }
        let response = web::send_with_timeout(upstream, post, retry).await?;
        if !response.status().is_success() {
            return Err(web::refused(upstream, response).await);
        }
        if matches!(message, Message::Notification(notification) if notification.method == INITIALIZED)
        {
            let (opened, opening) = oneshot::channel();
            let listening = tokio::spawn(self.clone().listen(opened));
            *self.session.notifications.lock() = Some(AbortOnDropHandle::new(listening));
            let _ = timeout(SHORT_WAIT, opening).await;
        }
        Ok(())
    }

    fn agreed(&self, version: &'static str) {
        let _ = self.session.version.set(version);
    }

    fn unread_probe(&self) -> Option<RpcError> {
        self.session.unread_probe.get().cloned()
    }

    fn cancels_by_closing(&self) -> bool {
        self.session.version.get() == Some(&MODERN)
    }

    async fn close(&self) {
        self.abort();
        if self.inbox.upstream.endpoint.terminate_on_close && self.session.id.get().is_some() {
            let auth = self.inbox.upstream.endpoint.oauth.as_ref();
            let token = auth.and_then(|auth| auth.held());
            let delete = web::with_token(self.request(Method::DELETE), token.as_ref());
            let _ = timeout(SHORT_WAIT, delete.send()).await;
        }
    }

    fn abort(&self) {
        self.session.notifications.lock().take();
    }
}

impl Http {
    fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.client.request(method, self.url.clone());
        if let Some(id) = self.session.id.get() {
            request = request.header(headers::SESSION, id);
        }
        if let Some(version) = self.session.version.get() {
            request = request.header(headers::VERSION, *version);
        }
        request
    }

    fn add_headers(&self, request: &Request, mut post: RequestBuilder) -> RequestBuilder {
        if self.session.version.get().is_none() {
            post = post.header(headers::VERSION, MODERN);
        }
        post = post.header(headers::METHOD, headers::encode(&request.method));
        if let Some(target) = request.header_name() {
            post = post.header(headers::NAME, headers::encode(target));
        }
        let header_params = self.inbox.upstream.header_params.lock();
        let marked = request.tool().and_then(|tool| header_params.get(tool));
        for param in marked.into_iter().flatten() {
            if let Some(text) = param.text(request.arguments()) {
                post = post.header(&param.header, headers::encode(&text));
            }
        }
        post
    }

    async fn exchange(
        &self,
        id: u64,
        request: &Request,
        mut post: RequestBuilder,
        retry: Retry,
    ) -> Result<(), RpcError> {
        let upstream = &self.inbox.upstream;
        let modern = request.meta(META_VERSION).is_some();
        if modern {
            post = self.add_headers(request, post);
        }
        let unread_probe = &self.session.unread_probe;
        let response = web::send(upstream, post, retry)
            .await
            .inspect_err(|error| {
                if request.method == DISCOVER {
                    let _ = unread_probe.set(error.clone());
                }
            })?;
        // A server that has no handshake refuses it, which would hide the real cause.
        if let Some(cause) = unread_probe.get()
            && request.method == INITIALIZE
            && !response.status().is_success()
        {
            return Err(cause.clone());
        }
        let session = response.headers().get(headers::SESSION);
        if let Some(session) = session.filter(|_| request.method == INITIALIZE) {
            let _ = self.session.id.set(session.clone());
        }
        if web::is_event_stream(&response) {
            return self.follow(id, response, !modern).await;
        }
        let status = response.status();
        let body = web::body(upstream, response).await?;
        if status.is_success() {
            self.inbox.receive(&body, Some(id));
        } else if matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) {
            // This is the server's own answer, a lost session or a wrong address.
            let answered = match Payload::parse(&body) {
                Payload::One(Ok(Message::Response(answer))) => {
                    answer.outcome.is_err() && (modern || answer.id == id)
                }
                _ => false,
            };
            // The specification says 404. Servers modelled on the SDK's examples say 400.
            let text = String::from_utf8_lossy(&body).to_lowercase();
            let is_lost = status == StatusCode::NOT_FOUND || !answered && text.contains("session");
            if is_lost && self.session.id.get().is_some() {
                let mut error = upstream.fault("has ended its session");
                self.inbox.abandon(id, false);
                self.inbox.close(error.clone());
                error.code = SESSION_EXPIRED;
                return Err(error);
            }
            if answered {
                self.inbox.receive(&body, Some(id));
            }
        }
        if self.inbox.awaits(id) {
            return Err(web::refusal(upstream, status, &body));
        }
        Ok(())
    }

    /// Reads a request's stream up to its response. A server may close the stream early and
    /// expect to be asked for the rest, which does not repeat the request.
    async fn follow(
        &self,
        id: u64,
        mut response: Response,
        resumable: bool,
    ) -> Result<(), RpcError> {
        let upstream = &self.inbox.upstream;
        let mut position = Position::default();
        loop {
            let ending = self.read(response, Some(id), &mut position).await;
            if !self.inbox.awaits(id) {
                return Ok(());
            }
            ending?;
            if !resumable || position.last_event.is_none() {
                return Err(upstream.fault("closed the stream before it answered"));
            }
            sleep(position.pause.unwrap_or(RECONNECT_PAUSE)).await;
            response = web::send(upstream, self.open_stream(&position), Retry::Always).await?;
            if !web::is_event_stream(&response) {
                return Err(web::refused(upstream, response).await);
            }
        }
    }

    async fn read(
        &self,
        response: Response,
        request: Option<u64>,
        position: &mut Position,
    ) -> Result<(), RpcError> {
        let mut events = Events::new(&self.inbox.upstream, response);
        while let Some(event) = events.next().await? {
            web::deliver(&event, &self.inbox, request);
            position.last_event = event.id.or(position.last_event.take());
            position.pause = event.retry.map(Duration::from_millis).or(position.pause);
            if self.inbox.is_cut_off() || request.is_some_and(|id| !self.inbox.awaits(id)) {
                break;
            }
        }
        Ok(())
    }

    fn open_stream(&self, position: &Position) -> RequestBuilder {
        let get = self.request(Method::GET).header(ACCEPT, EVENT_STREAM);
        match &position.last_event {
            Some(id) => get.header("last-event-id", id),
            None => get,
        }
    }

    /// Keeps open the stream for what belongs to no request, if the server offers one.
    async fn listen(self, opened: oneshot::Sender<()>) {
        let (mut opened, mut position) = (Some(opened), Position::default());
        let upstream = &self.inbox.upstream;
        let mut renewals = upstream.endpoint.oauth.as_ref().map(|auth| auth.changes());
        while self.inbox.closed().is_none() {
            let token = web::token(upstream).await.ok().flatten();
            renewals.iter_mut().for_each(|it| it.mark_unchanged());
            let get = web::with_token(self.open_stream(&position), token.as_ref());
            let response = get.send().await;
            opened.take();
            let mut asked = None;
            match response {
                Ok(response) if web::is_event_stream(&response) => {
                    drop(self.read(response, None, &mut position).await)
                }
                Ok(response) => match (response.status().as_u16(), &mut renewals) {
                    // A server may refuse this stream to any token, so only requests renew it.
                    (401, Some(renewals)) => drop(renewals.changed().await),
                    // A conflict means that the server has not yet noticed the last stream's end.
                    (409 | 429 | 500..600, _) => {
                        asked = retry_after(response.headers(), SystemTime::now())
                    }
                    _ => return,
                },
                Err(_) => {}
            }
            let pause = position.pause.max(asked).unwrap_or_default();
            sleep(pause.max(RECONNECT_PAUSE)).await;
        }
    }
}
