//! What the transports that start with an HTTP request have in common.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt};
use holodeck_core::MAX_MESSAGE_BYTES;
use holodeck_core::error_text::with_causes;
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode, redirect};
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;
use url::Url;

use crate::RpcError;
use crate::client::Upstream;
use crate::client::inbox::Inbox;
use crate::wire::headers::{EVENT_STREAM, has_content_type};
use crate::wire::message::Malformed;

const MAX_REDIRECTS: usize = 5;

pub(super) fn client(
    upstream: &Upstream,
    url: &Url,
    adjust: fn(ClientBuilder) -> ClientBuilder,
) -> Result<Client, RpcError> {
    let origin = url.origin();
    // The configured headers must reach no other origin, and a POST must stay a POST.
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
        let stays = attempt.url().origin() == origin;
        if keeps_method && stays && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("holodeck/", env!("CARGO_PKG_VERSION")))
        .default_headers(upstream.endpoint.headers.clone())
        .connect_timeout(upstream.endpoint.connect_timeout)
        .retry(reqwest::retry::never())
        .redirect(redirects);
    if holodeck_core::is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's roots is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    let client = adjust(builder).build();
    client.map_err(|error| upstream.fault(format!("cannot be reached: {}", with_causes(&error))))
}

pub(super) fn broken(upstream: &Upstream, error: reqwest::Error) -> RpcError {
    // The path and the query may hold a key.
    let at = |url: &Url| format!(" at {}", url.origin().ascii_serialization());
    let at = error.url().map(at).unwrap_or_default();
    let unreachable = error.is_connect();
    let cause = with_causes(&error.without_url());
    if unreachable {
        upstream.fault(format!(
            "cannot be reached{at}: {cause}. Check `url`, and that the server is running"
        ))
    } else {
        upstream.fault(format!("broke off the connection: {cause}"))
    }
}

pub(super) async fn send(
    upstream: &Upstream,
    request: RequestBuilder,
) -> Result<Response, RpcError> {
    let sent = request.send().await;
    sent.map_err(|error| broken(upstream, error))
}

/// Sends a request whose answer needs no work of the server.
pub(super) async fn send_with_timeout(
    upstream: &Upstream,
    request: RequestBuilder,
) -> Result<Response, RpcError> {
    let limit = upstream.endpoint.connect_timeout;
    let seconds = limit.as_secs_f64();
    let late = format!("did not respond within {seconds} s. If it needs longer, raise `timeout`");
    let sent = timeout(limit, send(upstream, request)).await;
    sent.map_err(|_| upstream.fault(late))?
}

pub(super) async fn body(upstream: &Upstream, mut response: Response) -> Result<Vec<u8>, RpcError> {
    let mut body = Vec::new();
    let broken = |error| broken(upstream, error);
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(oversized(upstream));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn oversized(upstream: &Upstream) -> RpcError {
    let cause = Malformed::oversized(Default::default()).error;
    upstream.fault(format!("sent a reply that cannot be read: {cause}"))
}

pub(super) fn refusal(upstream: &Upstream, status: StatusCode, body: &[u8]) -> RpcError {
    let fix = match status.as_u16() {
        401 | 403 => ". Check the credentials in `headers`",
        300..=399 => ". Set `url` to the address it redirects to",
        200..=299 | 404 | 405 | 426 => {
            ". Check the path in `url`, and that `transport` is the server's"
        }
        _ => "",
    };
    let body = upstream.excerpt(body);
    let colon = if body.is_empty() { "" } else { ": " };
    upstream.fault(format!("answered HTTP {status}{colon}{body}{fix}"))
}

/// [`refusal`] for a response whose body has not been read.
pub(super) async fn refused(upstream: &Upstream, response: Response) -> RpcError {
    let status = response.status();
    let body = timeout(upstream.endpoint.connect_timeout, body(upstream, response)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    refusal(upstream, status, &body)
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    response.status().is_success() && has_content_type(response.headers(), EVENT_STREAM)
}

/// The events of a response, each bounded in size and in the wait for it.
pub(super) struct Events {
    upstream: Arc<Upstream>,
    stream: Pin<Box<dyn Stream<Item = Result<Sse, sse_stream::Error>> + Send>>,
    /// Bytes read since the last event.
    unparsed: Arc<AtomicUsize>,
}

impl Events {
    pub(super) fn new(upstream: &Arc<Upstream>, response: Response) -> Self {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = unparsed.clone();
        let bytes = response.bytes_stream().take_while(move |chunk| {
            let length = chunk.as_ref().map_or(0, |chunk| chunk.len());
            std::future::ready(counter.fetch_add(length, Ordering::Relaxed) <= MAX_MESSAGE_BYTES)
        });
        let bytes = bytes.map(|chunk| chunk.map_err(reqwest::Error::without_url));
        Self {
            upstream: upstream.clone(),
            stream: Box::pin(SseByteStream::new(bytes)),
            unparsed,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Sse>, RpcError> {
        let upstream = &self.upstream;
        let event = match upstream.endpoint.idle_timeout {
            Some(limit) => timeout(limit, self.stream.next()).await.map_err(|_| {
                let silence = format!("sent no event for {} s", limit.as_secs_f64());
                upstream.fault(silence + ". If it needs longer, raise `sse_read_timeout`")
            })?,
            None => self.stream.next().await,
        };
        let unparsed = self.unparsed.swap(0, Ordering::Relaxed);
        let size = |event: &Sse| event.data.as_ref().map_or(0, String::len);
        match event {
            Some(Ok(event)) if size(&event) <= MAX_MESSAGE_BYTES => Ok(Some(event)),
            _ if unparsed > MAX_MESSAGE_BYTES => Err(oversized(upstream)),
            Some(Err(error)) => {
                let cause = with_causes(&error);
                Err(upstream.fault(format!("broke off its event stream: {cause}")))
            }
            _ => Ok(None),
        }
    }
}

/// Counts an event, and delivers the MCP message in it if it carries one.
pub(super) fn deliver(event: &Sse, inbox: &Arc<Inbox>, request: Option<u64>) {
    let data = event.data.as_deref().unwrap_or_default();
    if matches!(event.event.as_deref(), None | Some("" | "message")) && !data.trim().is_empty() {
        inbox.receive(data.as_bytes(), request);
    }
    inbox.count();
}
