//! What the transports that start with an HTTP request have in common.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt};
use holodeck_core::MAX_MESSAGE_BYTES;
use holodeck_core::error_text::with_causes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode, redirect};
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;
use url::Url;

use crate::RpcError;
use crate::client::Upstream;

use crate::wire::headers::EVENT_STREAM;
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
        let keeps_method = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if keeps_method && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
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
    adjust(builder).build().map_err(|error| upstream.fault(format!("cannot be reached: {}", with_causes(&error))))
}

pub(super) fn broken(upstream: &Upstream, error: reqwest::Error) -> RpcError {
    // The path and the query may hold a key.
    let at = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization())).unwrap_or_default();
    let unreachable = error.is_connect();
    let cause = with_causes(&error.without_url());
    if unreachable {
        upstream.fault(format!("cannot be reached{at}: {cause}. Check `url`, and that the server is running"))
    } else {
        upstream.fault(format!("broke off the connection: {cause}"))
    }
}

/// Sends a request whose answer needs no work of the server.
pub(super) async fn send_with_timeout(upstream: &Upstream, request: RequestBuilder) -> Result<Response, RpcError> {
    let limit = upstream.endpoint.connect_timeout;
    let late = |_| {
        upstream.fault(format!("did not respond within {} s. If it needs longer, raise `timeout`", limit.as_secs_f64()))
    };
    timeout(limit, request.send()).await.map_err(late)?.map_err(|error| broken(upstream, error))
}

pub(super) async fn body(upstream: &Upstream, mut response: Response) -> Result<Vec<u8>, RpcError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| broken(upstream, error))? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(oversized(upstream));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn oversized(upstream: &Upstream) -> RpcError {
    upstream.fault(format!("sent a reply that cannot be read: {}", Malformed::oversized(Default::default()).error))
}

pub(super) fn refusal(upstream: &Upstream, status: StatusCode, body: &[u8]) -> RpcError {
    let fix = match status.as_u16() {
        401 | 403 => ". Check the credentials in `headers`",
        300..=399 => ". Set `url` to the address it redirects to",
        200..=299 | 404 | 405 | 426 => ". Check the path in `url`, and that `transport` is the server's",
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
    refusal(upstream, status, &body.ok().and_then(Result::ok).unwrap_or_default())
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    response.status().is_success() && kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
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
        Self { upstream: upstream.clone(), stream: Box::pin(SseByteStream::new(bytes)), unparsed }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Sse>, RpcError> {
        let event = match self.upstream.endpoint.idle_timeout {
            Some(limit) => timeout(limit, self.stream.next()).await.map_err(|_| {
                self.upstream.fault(format!(
                    "sent no event for {} s. If it needs longer, raise `sse_read_timeout`",
                    limit.as_secs_f64()
                ))
            })?,
            None => self.stream.next().await,
        };
        let unparsed = self.unparsed.swap(0, Ordering::Relaxed);
        match event {
            Some(Ok(event)) if event.data.as_ref().is_none_or(|data| data.len() <= MAX_MESSAGE_BYTES) => {
                Ok(Some(event))
            }
            _ if unparsed > MAX_MESSAGE_BYTES => Err(oversized(&self.upstream)),
            Some(Err(error)) => {
                Err(self.upstream.fault(format!("broke off its event stream: {}", with_causes(&error))))
            }
            _ => Ok(None),
        }
    }
}

/// The MCP message in an event, if it carries one.
pub(super) fn message_of(event: &Sse) -> Option<&[u8]> {
    let is_message = event.event.as_deref().is_none_or(|kind| kind.is_empty() || kind == "message");
    event.data.as_deref().filter(|data| is_message && !data.trim().is_empty()).map(str::as_bytes)
}
