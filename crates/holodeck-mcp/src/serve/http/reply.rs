//! From queued messages to an HTTP response.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holodeck_core::CancellationToken;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use crate::RpcError;
use crate::serve::outbox::Outgoing;
use crate::wire::headers::{EVENT_STREAM, JSON};

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) struct ResponseStream {
    pub(super) queue: UnboundedReceiver<Outgoing>,
    /// Ends the stream.
    pub(super) until: CancellationToken,
    /// Cancels the request if the client hangs up, in the era where that is how it cancels.
    pub(super) _hang_up: Option<DropGuard>,
}

pub(super) fn json(status: StatusCode, text: String) -> Response {
    let mut response = (status, [(header::CONTENT_TYPE, JSON)], text).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

pub(super) fn status_of(code: Option<i64>, modern: bool) -> StatusCode {
    match code {
        Some(RpcError::UNAUTHORIZED) => StatusCode::UNAUTHORIZED,
        Some(RpcError::METHOD_NOT_FOUND) if modern => StatusCode::NOT_FOUND,
        Some(RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY | RpcError::UNSUPPORTED_VERSION) if modern => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

impl ResponseStream {
    pub(super) async fn next(&mut self) -> Option<Outgoing> {
        self.until.run_until_cancelled(self.queue.recv()).await.flatten()
    }

    /// The response alone, for a client that takes no event stream.
    pub(super) async fn last(mut self) -> Option<Outgoing> {
        loop {
            let outgoing = self.next().await?;
            if outgoing.ending.is_some() {
                return Some(outgoing);
            }
        }
    }

    /// Streams `first` and what follows it, up to a response. It opens with a comment if there
    /// is no `first`, so that nothing in between holds back the headers.
    pub(super) fn stream(self, first: Option<Outgoing>) -> Response {
        let events = futures::stream::unfold(Some((self, Some(first))), |state| async move {
            let (mut queued, first) = state?;
            let outgoing = match first {
                Some(first) => first,
                None => match timeout(KEEP_ALIVE, queued.next()).await {
                    Ok(outgoing) => Some(outgoing?),
                    Err(_) => None,
                },
            };
            let text = outgoing
                .as_ref()
                .map_or_else(|| ":\n\n".to_owned(), |outgoing| format!("event: message\ndata: {}\n\n", outgoing.json));
            let goes_on = outgoing.is_none_or(|outgoing| outgoing.ending.is_none());
            Some((Ok::<_, Infallible>(text), goes_on.then_some((queued, None))))
        });
        let headers = [("content-type", EVENT_STREAM), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(events)).into_response()
    }
}
