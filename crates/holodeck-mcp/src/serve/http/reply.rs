//! From queued messages to an HTTP response.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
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
    queue: UnboundedReceiver<Outgoing>,
    /// Ends the stream.
    until: CancellationToken,
    /// Cancels the request if the client hangs up, in the era where that is how it cancels.
    pub(super) hang_up: Option<DropGuard>,
}

pub(super) fn json(status: StatusCode, text: String) -> Response {
    let challenge =
        (status == StatusCode::UNAUTHORIZED).then_some([("www-authenticate", "Bearer")]);
    (status, [(header::CONTENT_TYPE, JSON)], challenge, text).into_response()
}

pub(super) fn status_of(code: Option<i64>, modern: bool) -> StatusCode {
    match code {
        Some(RpcError::UNAUTHORIZED) => StatusCode::UNAUTHORIZED,
        Some(RpcError::METHOD_NOT_FOUND) if modern => StatusCode::NOT_FOUND,
        Some(
            RpcError::HEADER_MISMATCH
            | RpcError::MISSING_CAPABILITY
            | RpcError::UNSUPPORTED_VERSION,
        ) if modern => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// A response on its own, with the status that its outcome calls for.
pub(super) fn whole(outgoing: Outgoing, modern: bool) -> Response {
    json(status_of(outgoing.ending.flatten(), modern), outgoing.json)
}

impl ResponseStream {
    pub(super) fn new(queue: UnboundedReceiver<Outgoing>, until: &CancellationToken) -> Self {
        Self {
            queue,
            until: until.clone(),
            hang_up: None,
        }
    }

    pub(super) async fn next(&mut self) -> Option<Outgoing> {
        self.until.run_until_cancelled(self.queue.recv()).await?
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
            let (text, goes_on) = match outgoing {
                Some(Outgoing { json, ending, .. }) => (
                    format!("event: message\ndata: {json}\n\n"),
                    ending.is_none(),
                ),
                None => (":\n\n".to_owned(), true),
            };
            Some((Ok::<_, Infallible>(text), goes_on.then_some((queued, None))))
        });
        let headers = [
            ("content-type", EVENT_STREAM),
            ("cache-control", "no-cache"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(events)).into_response()
    }
}
