//! `holodeck serve` as a process.

#![cfg(unix)]

mod access;
mod as_model;
mod client_tools;
mod clients;
mod front_ends;
mod lifecycle;
mod one_port;
mod protocols;
mod replicas;
mod responses;
mod rest;
mod sessions;
mod shares;
mod validators;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use holodeck_mcp_fixtures::{program, wait_until};
use holodeck_testkit::{ModelServer, OtlpReceiver, Reply, Request, Signal};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::chat::calc;
use crate::listening::Listening;
use crate::support::{Sandbox, http_client};

const CHAT: &str = "/agent/Shop/chat";
const STREAM: &str = "/agent/Shop/chat/stream";
const ID: &str = "01ARZ3NDEKTSV4RRFFQ69G5FAV";
const ADD: &str = r#"add {"a": 2, "b": 3}"#;
/// Its ids are the letters `A` and `B`, as a collector gets them.
const TRACEPARENT: &str = "00-41414141414141414141414141414141-4242424242424242-01";
/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// A server on a free port, until this is dropped.
struct Served {
    process: Listening,
    client: Client,
}

impl Served {
    fn start(sandbox: &Sandbox, flags: &str) -> Self {
        Self {
            process: Listening::start(sandbox, &format!("serve -p 0 {flags}")),
            client: http_client()
                .timeout(Duration::from_secs(300))
                .build()
                .unwrap(),
        }
    }

    async fn exit_code(&mut self) -> Option<i32> {
        for _ in 0..6000 {
            if let Some(status) = self.process.child.try_wait().unwrap() {
                return status.code();
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("the server did not stop:\n{}", self.log());
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.origin))
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, path).json(body)
    }

    async fn get(&self, path: &str) -> (u16, Value) {
        answer(self.request(Method::GET, path)).await
    }

    /// The reply to a turn of the conversation [`ID`].
    async fn say(&self, message: &str) -> String {
        let (status, body) = answer(self.post(CHAT, &turn(message))).await;
        assert_eq!(status, 200, "{body}");
        body["content"].as_str().unwrap().to_owned()
    }

    /// A turn of the conversation [`ID`] whose first words have come, and whose last never will.
    async fn stalled_turn(&self) -> Response {
        let mut response = self.post(STREAM, &turn("stall")).send().await.unwrap();
        read_until(&mut response, "First words").await;
        response
    }
}

impl Deref for Served {
    type Target = Listening;

    fn deref(&self) -> &Listening {
        &self.process
    }
}

/// All that a server writes if it answers `message` and is then stopped.
pub(crate) fn log_of_one_turn(sandbox: &Sandbox, flags: &str, message: &str) -> String {
    let served = Served::start(sandbox, &format!("--protocol rest {flags}"));
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(served.say(message));
    served.process.stop().exits(0).stderr
}

fn turn(message: &str) -> Value {
    json!({"message": message, "session_id": ID})
}

async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        response.json().await.unwrap_or_default(),
    )
}

/// The name, if it has one, and the data of each event.
async fn events(request: RequestBuilder) -> Vec<(String, Value)> {
    let response = request.send().await.unwrap();
    assert_eq!(
        response.headers()["content-type"],
        "text/event-stream",
        "{}",
        response.status()
    );
    let event = |frame: &str| {
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        let data = field("data: ")?;
        Some((
            field("event: ").unwrap_or_default().into(),
            serde_json::from_str(data).unwrap_or_else(|_| data.into()),
        ))
    };
    response
        .text()
        .await
        .unwrap()
        .split("\n\n")
        .filter_map(event)
        .collect()
}

/// The strings at `pointer` in the events, end to end.
fn joined(events: &[(String, Value)], pointer: &str) -> String {
    events
        .iter()
        .filter_map(|(_, data)| data.pointer(pointer)?.as_str())
        .collect()
}

async fn read_until(response: &mut Response, wanted: &str) {
    let mut seen = String::new();
    while !seen.contains(wanted) {
        let chunk = response
            .chunk()
            .await
            .unwrap()
            .unwrap_or_else(|| panic!("{wanted:?} is not in:\n{seen}"));
        seen += &String::from_utf8_lossy(&chunk);
    }
}

/// [`wait_until`], while the test's requests go on.
async fn until(what: &'static str, condition: impl FnMut() -> bool + Send + 'static) {
    tokio::task::spawn_blocking(move || wait_until(what, condition))
        .await
        .unwrap();
}

fn chunk(text: &str) -> String {
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": {"content": text}}]})
    )
}

fn user_texts(request: &Request) -> Vec<&str> {
    let said = request.body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["role"] == "user");
    said.map(|message| message["content"].as_str().unwrap_or("(parts)"))
        .collect()
}

/// A model that replies with all that the user has said, unless the latest message is a
/// `tool {json}` to call or one of a few words.
fn model() -> Arc<ModelServer> {
    Arc::new(ModelServer::start(|request| {
        let (input, results) = (request.last_user_text(), request.tool_results());
        let call = input
            .split_once(' ')
            .and_then(|(name, text)| Some((name, serde_json::from_str::<Value>(text).ok()?)));
        let all = Reply::text(user_texts(request).join(", "));
        match (input.as_str(), call) {
            ("stall", _) => Reply::raw([chunk("First words")]).then_hang(),
            ("fail", _) => Reply::error(400, "the model says no"),
            ("slow", _) => all.delay(Duration::from_secs(1)),
            (_, Some((name, arguments))) if results.is_empty() => {
                Reply::call(name, arguments).saying("One moment.")
            }
            (_, Some(_)) => Reply::text(format!("It is {}.", results[0])),
            _ => all,
        }
    }))
}

fn exporting_to(collector: &OtlpReceiver) -> String {
    let otlp = format!(
        "{{enabled: true, endpoint: '{}', protocol: http}}",
        collector.url()
    );
    format!("observability: {{enabled: true, exporters: {{otlp: {otlp}}}}}")
}
