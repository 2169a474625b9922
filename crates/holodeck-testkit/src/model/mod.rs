//! A model server whose answers a test decides.

mod chat;
mod messages;
mod reply;
mod request;
mod responses;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use holodeck_core::testing::{Answer, Script};

pub use reply::Reply;
pub use request::Request;

use crate::loopback::{Loopback, lock};

/// A model on loopback. It speaks Chat Completions, Responses or Anthropic's Messages by the
/// request's path, streamed or not as the request asks, and stops when dropped.
#[derive(Debug)]
pub struct ModelServer {
    server: Loopback,
    log: Arc<Log>,
}

#[derive(Debug, Default)]
struct Log {
    requests: Mutex<Vec<Request>>,
    count: AtomicUsize,
    only_count: AtomicBool,
}

type Model = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

impl ModelServer {
    /// Answers each request with what `model` returns. `model` must not block; see
    /// [`Reply::delay`].
    pub fn start(model: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let log = Arc::<Log>::default();
        let model: Model = Arc::new(model);
        Self { server: Loopback::serve(Router::new().fallback(answer).with_state((model, log.clone()))), log }
    }

    /// Gives these replies in order, and HTTP 400 after the last.
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(Vec::from_iter(replies).into_iter());
        Self::start(move |_| lock(&replies).next().unwrap_or_else(|| Reply::error(400, "no reply is left")))
    }

    /// Follows a script of the conformance suite.
    pub fn scripted(script: Script) -> Self {
        Self::start(move |request| match script.answer(request.body.to_string()) {
            Answer::Text(text) => Reply::text(text),
            Answer::Calls(calls) => Reply::calls(calls),
            Answer::Fail => Reply::error(400, "the script failed"),
            Answer::Hang => Reply::hang(),
        })
    }

    /// Counts requests without keeping them, so that memory stays flat in a benchmark.
    #[must_use]
    pub fn without_recording(self) -> Self {
        self.log.only_count.store(true, Ordering::Relaxed);
        self
    }

    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// The base URL of the API, which ends in `/v1`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.log.requests).clone()
    }

    /// How many requests have come.
    pub fn request_count(&self) -> usize {
        self.log.count.load(Ordering::Relaxed)
    }

    /// How many connections have been opened.
    pub fn connection_count(&self) -> usize {
        self.server.connections()
    }
}

async fn answer(State((model, log)): State<(Model, Arc<Log>)>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let request = Request::new(&uri, &headers, &body);
    if !log.only_count.load(Ordering::Relaxed) {
        lock(&log.requests).push(request.clone());
    }
    let number = log.count.fetch_add(1, Ordering::Relaxed);
    model(&request).send(&request, number).await
}
