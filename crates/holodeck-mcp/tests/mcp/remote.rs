//! The client over HTTP, against this crate's own server and against scripted ones.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use holodeck_core::{CallStatus, MAX_MESSAGE_BYTES, ToolOutput};
use holodeck_mcp::{Context, Endpoint, External, Request, Server, Tools};
use serde_json::{Value, json};

use crate::clients::{Era, Site};
use crate::support::{Bench, assert_mentions, call, eventually, merged, tool_names};

#[derive(Clone)]
struct Seen {
    method: Method,
    headers: HeaderMap,
    message: Value,
}

/// A handshake-era server with sessions, whose `script` may take over any request.
struct Scripted {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Scripted {
    async fn start(
        script: impl Fn(&Seen) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = seen.clone();
        let handler = move |method, headers, body: String| async move {
            let request = Seen {
                method,
                headers,
                message: serde_json::from_str(&body).unwrap_or_default(),
            };
            log.lock().unwrap().push(request.clone());
            let sessions = log
                .lock()
                .unwrap()
                .iter()
                .filter(|seen| seen.message["method"] == "initialize")
                .count();
            script(&request).unwrap_or_else(|| by_the_book(&request, sessions))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, seen }
    }

    fn keys(&self, more: Value) -> Value {
        merged(json!({"transport": "http", "url": self.url}), more)
    }

    fn count(&self, test: impl Fn(&Seen) -> bool) -> usize {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| test(seen))
            .count()
    }
}

fn is_call(seen: &Seen) -> bool {
    seen.message["method"] == "tools/call"
}

fn by_the_book(seen: &Seen, sessions: usize) -> Response {
    let result = match seen.message["method"].as_str() {
        _ if seen.method == Method::GET => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        _ if seen.message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        Some("initialize") => {
            json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}})
        }
        Some("tools/list") => json!({"tools": [{"name": "tide"}]}),
        Some("tools/call") => json!({"content": [{"type": "text", "text": "high"}]}),
        _ => return StatusCode::BAD_REQUEST.into_response(),
    };
    (
        [("mcp-session-id", format!("s{sessions}"))],
        axum::Json(json!({"jsonrpc": "2.0", "id": seen.message["id"], "result": result})),
    )
        .into_response()
}

fn events(text: String) -> Response {
    ([("content-type", "text/event-stream")], text).into_response()
}

#[tokio::test]
async fn headers_and_the_session_go_with_every_request_and_the_session_is_ended() {
    for terminate in [true, false] {
        let (bench, server) = (Bench::new(), Scripted::start(|_| None).await);
        let keys = server
            .keys(json!({"headers": {"X-Key": "fake-key-4417"}, "terminate_on_close": terminate}));
        let toolbox = bench.try_start(keys).await.unwrap();
        assert_eq!(
            call(&toolbox, "tide", json!({})).await,
            ToolOutput::ok("high")
        );
        toolbox.shutdown().await;
        assert_eq!(
            server.count(|seen| seen.headers["x-key"] != "fake-key-4417"),
            0
        );
        assert_eq!(
            server.count(|seen| is_call(seen)
                && seen.headers["mcp-session-id"] == "s1"
                && seen.headers["mcp-protocol-version"] == "2025-03-26"),
            1
        );
        assert_eq!(
            server.count(|seen| seen.method == Method::DELETE),
            usize::from(terminate)
        );
    }
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_with_a_warning() {
    let forgets = |seen: &Seen| {
        (is_call(seen) && seen.headers["mcp-session-id"] == "s1")
            .then(|| StatusCode::NOT_FOUND.into_response())
    };
    let (bench, server) = (Bench::new(), Scripted::start(forgets).await);
    let toolbox = bench.try_start(server.keys(json!({}))).await.unwrap();
    assert_eq!(
        call(&toolbox, "tide", json!({})).await,
        ToolOutput::ok("high")
    );
    assert_mentions(bench.warnings(), &["`port`", "sent again"]);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    let fails =
        |seen: &Seen| match seen.message["params"]["name"].as_str()? {
            "gateway" => Some((StatusCode::BAD_GATEWAY, "upstream reset").into_response()),
            "cut" => Some(events(": working\n\n".to_owned())),
            "huge" => Some(events(format!(
                "data: {}\n\n",
                "x".repeat(MAX_MESSAGE_BYTES + 1)
            ))),
            "huge_json" => Some("x".repeat(MAX_MESSAGE_BYTES + 1).into_response()),
            _ => Some(
                (
                    [("content-type", "text/event-stream")],
                    axum::body::Body::from_stream(futures::stream::pending::<
                        std::io::Result<String>,
                    >()),
                )
                    .into_response(),
            ),
        };
    let (bench, server) = (Bench::new(), Scripted::start(fails).await);
    let patient = bench.try_start(server.keys(json!({}))).await.unwrap();
    let hasty = bench
        .try_start(server.keys(json!({"sse_read_timeout": 0.05})))
        .await
        .unwrap();
    for (toolbox, name, cause) in [
        (&patient, "gateway", "502"),
        (&patient, "cut", "before it answered"),
        (&patient, "huge", "32 MiB"),
        (&patient, "huge_json", "32 MiB"),
        (&hasty, "silent", "`sse_read_timeout`"),
    ] {
        let output = call(toolbox, name, json!({})).await;
        assert_eq!(output.status, CallStatus::Fault);
        assert_mentions(output.text, &[cause]);
    }
    assert_eq!(server.count(is_call), 5);
}

#[tokio::test]
async fn a_stream_that_the_server_closes_early_is_taken_up_again() {
    let polls = |seen: &Seen| {
        if is_call(seen) {
            return Some(events(format!(
                "id: {}\nretry: 1\ndata:\n\n",
                seen.message["id"]
            )));
        }
        let id = seen.headers.get("last-event-id")?.to_str().unwrap();
        Some(events(format!(
            "data: {{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{\"structuredContent\":{{\"m\":4}}}}}}\n\n"
        )))
    };
    let (bench, server) = (Bench::new(), Scripted::start(polls).await);
    let toolbox = bench.try_start(server.keys(json!({}))).await.unwrap();
    assert_eq!(
        call(&toolbox, "tide", json!({})).await,
        ToolOutput::ok(r#"{"m":4}"#)
    );
    assert_eq!(server.count(is_call), 1);
}

#[tokio::test]
async fn a_refusal_names_the_cause_and_the_fix_but_not_the_key() {
    let bench = Bench::new();
    let key = json!({"headers": {"Authorization": "Bearer fake-key-4417"}});
    let server = Scripted::start(|_| {
        Some((StatusCode::UNAUTHORIZED, "bad key fake-key-4417").into_response())
    })
    .await;
    for (transport, url) in [
        ("http", server.url.clone()),
        ("sse", server.url.clone()),
        ("websocket", server.url.replace("http", "ws")),
    ] {
        let error = bench
            .try_start(merged(
                key.clone(),
                json!({"transport": transport, "url": url}),
            ))
            .await
            .err()
            .unwrap();
        assert_mentions(error, &["`port`", "401", "bad key ***", "`headers`"]);
    }

    let endpoint = Endpoint::url(&server.url)
        .unwrap()
        .header("Authorization", "Bearer fake-key-4417")
        .unwrap();
    assert_mentions(
        External::new(endpoint)
            .get_metadata(&Context::default())
            .await
            .unwrap_err(),
        &["bad key ***"],
    );

    // Bound but not listening, so that nothing else can have the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!(
        "http://{}/mcp?key=fake-key-4417",
        closed.local_addr().unwrap()
    );
    let error = bench
        .try_start(json!({"transport": "http", "url": url, "timeout": 5}))
        .await
        .err()
        .unwrap();
    assert_mentions(&error, &["cannot be reached at http://127.0.0.1", "`url`"]);
    assert!(!error.is_config() && !error.to_string().contains("4417"));
}

#[tokio::test]
async fn nothing_is_sent_to_an_origin_that_was_not_configured() {
    let (bench, elsewhere) = (Bench::new(), Scripted::start(|_| None).await);
    let target = elsewhere.url.clone();
    let server = Scripted::start(move |seen| {
        Some(match seen.method {
            Method::GET => events(format!("event: endpoint\ndata: {target}\n\n")),
            _ => (
                StatusCode::TEMPORARY_REDIRECT,
                [("location", target.clone())],
            )
                .into_response(),
        })
    })
    .await;
    assert_mentions(
        bench.try_start(server.keys(json!({}))).await.err().unwrap(),
        &["307"],
    );
    assert_mentions(
        bench
            .try_start(server.keys(json!({"transport": "sse"})))
            .await
            .err()
            .unwrap(),
        &["another origin"],
    );
    assert_eq!(elsewhere.count(|_| true), 0);
}

#[tokio::test]
async fn a_server_without_sessions_is_reached_and_its_changes_followed() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&["--tools", "grow,tidé"])).await;
    let toolbox = bench
        .try_start(json!({"transport": "http", "url": site.url}))
        .await
        .unwrap();
    assert_eq!(
        call(&toolbox, "tidé", json!({})).await,
        ToolOutput::ok("tidé {}")
    );
    call(&toolbox, "grow", json!({})).await;
    eventually("the list is read again", || tool_names(&toolbox).len() == 3).await;
}

#[tokio::test]
async fn marked_arguments_are_repeated_in_headers_even_before_any_listing() {
    let schema = json!({"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}});
    let site =
        Site::start(Tools::new().tool("tide", "", schema, |_, _| async { Ok("high".to_owned()) }))
            .await;
    let bare = site.client(Era::Modern, None).await;
    bare.request("tools/list", json!({})).await;
    assert_eq!(
        bare.call("tide", json!({"zone": "é"})).await["error"]["code"],
        -32020
    );

    let (bench, cx) = (Bench::new(), Context::default());
    let server = External::new(Endpoint::url(&site.url).unwrap().notices(bench.notices()));
    let calls = (0..8)
        .map(|_| server.handle_request(Request::call_tool("tide", json!({"zone": "é"})), &cx));
    for result in futures::future::join_all(calls).await {
        assert_eq!(result.unwrap()["content"][0]["text"], "high");
    }
    assert_mentions(bench.warnings(), &["headers", "sent again"]);
}
