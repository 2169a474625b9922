//! HTTP to one service. Its headers reach no other address.

use std::time::{Duration, SystemTime};

use futures::{Stream, StreamExt};
use holodeck_core::error_text::{one_short_line, root_cause};
use holodeck_core::http_client::client_for;
use holodeck_core::http_failure::{retry_after, with_wait};
use holodeck_core::{
    BackendError, ErrorKind, IndexMap, MAX_MESSAGE_BYTES, Redactor, Secret, exact_json,
};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use crate::subject::unusable;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// The status is the news; a body that stalls only adds less detail.
const ERROR_BODY_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Client {
    pub(super) url: Url,
    http: reqwest::Client,
    redactor: Redactor,
}

impl Client {
    pub(super) fn new(url: &str, headers: &IndexMap<String, Secret>) -> Result<Self, BackendError> {
        let config = |message: String| BackendError::new(ErrorKind::Config, message);
        let url = Url::parse(url).map_err(|error| config(format!("`target.url`: {error}")))?;
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let value = HeaderValue::try_from(value.expose().trim());
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
                return Err(config(format!(
                    "`target.headers.{name}` is no valid header"
                )));
            };
            value.set_sensitive(true);
            map.insert(name, value);
        }
        let http = client_for(&url)
            .default_headers(map)
            // A message that is sent twice could act twice.
            .retry(reqwest::retry::never())
            // So none may meet a connection that the service is just closing.
            .pool_idle_timeout(Duration::from_secs(1))
            .connect_timeout(CONNECT_LIMIT);
        let no_https = |error| config(format!("cannot set up HTTPS: {}", root_cause(&error)));
        // A service may echo a token without the scheme before it.
        let tokens = headers
            .values()
            .filter_map(|it| it.expose().split(' ').next_back());
        Ok(Self {
            url,
            http: http.build().map_err(no_https)?,
            redactor: Redactor::new(tokens),
        })
    }

    /// A request for `path` on the service's own host, with the login and the query of its `url`.
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(path);
        self.http.request(method, url)
    }

    pub(super) fn post(&self, body: &Value) -> RequestBuilder {
        self.request(Method::POST, self.url.path()).json(body)
    }

    /// `error` as the user reads it: one short line with the address and no secret.
    pub(super) fn explain(&self, error: &BackendError) -> BackendError {
        let cause = one_short_line(&self.redactor.text(&error.to_string()));
        let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path());
        with_wait(
            error.kind(),
            format!("{origin}{path}: {cause}"),
            error.retry_after(),
        )
    }
}

pub(super) fn cut(cause: impl std::fmt::Display) -> BackendError {
    let message = format!("the connection broke before the answer was complete ({cause})");
    BackendError::new(ErrorKind::Transient, message)
}

fn broken(error: reqwest::Error) -> BackendError {
    let is_connect = error.is_connect();
    let cause = root_cause(&error.without_url());
    if !is_connect {
        return cut(cause);
    }
    let message = format!("cannot connect ({cause}); start the service, or check `target.url`");
    BackendError::new(ErrorKind::Unreachable, message)
}

/// The response, if its status is a success.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, BackendError> {
    let response = request.send().await.map_err(broken)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let header = |name| response.headers().get(name)?.to_str().ok();
    let wait = retry_after(response.headers(), SystemTime::now());
    let location = header(LOCATION).and_then(|it| it.split('?').next());
    let fix = match status.as_u16() {
        300..=399 => format!(
            "; redirects are not followed, so set `target.url` to {}",
            location.unwrap_or("the final address")
        ),
        401 | 403 => "; check `target.headers`".to_owned(),
        404 | 405 => "; check `target.url` and `target.protocol`".to_owned(),
        _ => String::new(),
    };
    let body = tokio::time::timeout(ERROR_BODY_WAIT, read(response)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let message = format!("HTTP {status}{fix}: {body}");
    let kind = ErrorKind::of_status(status.as_u16());
    Err(with_wait(
        kind,
        message.trim_end_matches([':', ' ']).into(),
        wait,
    ))
}

/// The body as it arrives, up to the limit.
fn chunks(response: Response) -> impl Stream<Item = Result<axum::body::Bytes, BackendError>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(broken)?;
        total += chunk.len();
        let too_large = || {
            unusable(format!(
                "the answer is larger than {} MiB",
                MAX_MESSAGE_BYTES >> 20
            ))
        };
        (total <= MAX_MESSAGE_BYTES)
            .then_some(chunk)
            .ok_or_else(too_large)
    })
}

pub(super) async fn read(response: Response) -> Result<String, BackendError> {
    let (mut chunks, mut body) = (std::pin::pin!(chunks(response)), Vec::new());
    while let Some(chunk) = chunks.next().await {
        body.extend_from_slice(&chunk?);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

pub(super) fn parse(body: &str) -> Result<Value, BackendError> {
    let not_json = |_| {
        unusable(format!(
            "the answer is not JSON; check `target.protocol`: {body}"
        ))
    };
    exact_json::parse(body).map_err(not_json)
}

pub(super) async fn fetch_json(request: RequestBuilder) -> Result<Value, BackendError> {
    parse(&read(send(request).await?).await?)
}

/// The JSON of each server-sent event.
pub(super) async fn fetch_events(
    request: RequestBuilder,
) -> Result<impl Stream<Item = Result<Value, BackendError>>, BackendError> {
    let response = send(request.header(ACCEPT, "text/event-stream")).await?;
    if !has_type(&response, "text/event-stream") {
        let body = read(response).await?;
        return Err(unusable(format!(
            "the answer is no event stream; check `target.protocol`: {body}"
        )));
    }
    let events = sse_stream::SseByteStream::new(chunks(response));
    Ok(events.filter_map(|event| {
        std::future::ready(match event {
            Ok(event) => event
                .data
                .filter(|data| !data.trim().is_empty())
                .map(|data| parse(&data)),
            Err(sse_stream::Error::Body(error)) => {
                Some(Err(error.downcast().map_or_else(cut, |own| *own)))
            }
            Err(error) => Some(Err(unusable(format!(
                "its event stream cannot be read: {error}"
            )))),
        })
    }))
}

pub(super) fn has_type(response: &Response, media_type: &str) -> bool {
    let header = response.headers().get(reqwest::header::CONTENT_TYPE);
    let given = header.and_then(|it| it.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}
