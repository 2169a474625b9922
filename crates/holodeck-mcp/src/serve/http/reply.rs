//! From queued messages to an HTTP response.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holodeck_core::CancellationToken;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use crate::RpcError;
use crate::serve::outbox::Letter;
use crate::wire::headers::{EVENT_STREAM, JSON};
use crate::wire::message::Message;

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) struct Letters {
    pub(super) queue: UnboundedReceiver<Letter>,
    /// Ends the stream.
    pub(super) until: CancellationToken,
    /// Cancels the request if the client hangs up, in the era where that is how it cancels.
    pub(super) _hang_up: Option<DropGuard>,
}

pub(super) fn refusal(status: StatusCode, id: Value, error: RpcError) -> Response {
    json(status, Message::response(id, Err(error)).to_json())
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

impl Letters {
    pub(super) async fn next(&mut self) -> Option<Letter> {
        self.until.run_until_cancelled(self.queue.recv()).await.flatten()
    }

    /// The response alone, for a client that takes no event stream.
    pub(super) async fn last(mut self) -> Option<Letter> {
        loop {
            let letter = self.next().await?;
            if letter.ending.is_some() {
                return Some(letter);
            }
        }
    }

    /// Streams `first` and what follows it, up to a response. It opens with a comment if there
    /// is no `first`, so that nothing in between holds back the headers.
    pub(super) fn stream(self, first: Option<Letter>) -> Response {
        let events = futures::stream::unfold(Some((self, Some(first))), |state| async move {
            let (mut letters, first) = state?;
            let letter = match first {
                Some(first) => first,
                None => match timeout(KEEP_ALIVE, letters.next()).await {
                    Ok(letter) => Some(letter?),
                    Err(_) => None,
                },
            };
            let text = letter
                .as_ref()
                .map_or_else(|| ":\n\n".to_owned(), |letter| format!("event: message\ndata: {}\n\n", letter.json));
            let goes_on = letter.is_none_or(|letter| letter.ending.is_none());
            Some((Ok::<_, Infallible>(text), goes_on.then_some((letters, None))))
        });
        let headers = [("content-type", EVENT_STREAM), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
        (headers, Body::from_stream(events)).into_response()
    }
}
