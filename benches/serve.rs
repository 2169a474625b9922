//! A thousand streams at once through `holodeck serve`, beside the same from the model directly.
//! docs/figures.md has the results. `STREAMS=10` tries it at a small size.

#![allow(
    clippy::expect_used,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "this is a benchmark"
)]

use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::serve::ListenerExt;
use futures::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

const TOKENS: u32 = 40;
const TOKEN_EVERY: Duration = Duration::from_millis(50);
const TOKEN: &str = "word ";
const ROUNDS: usize = 3;
const MAX_RATIO: f64 = 1.5;
const MAX_MEGABYTES: f64 = 200.0;

/// The protocol, its route, and what ends a stream that succeeded.
const PROTOCOLS: [(&str, &str, &str); 3] = [
    ("openai", "/v1/chat/completions", "[DONE]"),
    ("rest", "/agent/bench/chat/stream", "stream_end"),
    ("ag-ui", "/awp", "RUN_FINISHED"),
];

/// The model's streams: those open now, and the most there have been.
#[derive(Default)]
struct Open {
    now: AtomicUsize,
    most: AtomicUsize,
}

async fn answer(
    State(open): State<Arc<Open>>,
    _request: String,
) -> impl axum::response::IntoResponse {
    open.most.fetch_max(
        open.now.fetch_add(1, Ordering::Relaxed) + 1,
        Ordering::Relaxed,
    );
    let chunk = |delta: Value, reason: Option<&str>| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        )
    };
    let (started, token) = (Instant::now(), chunk(json!({"content": TOKEN}), None));
    let tokens = stream::iter(1..=TOKENS).then(move |number| {
        let token = token.clone();
        async move {
            tokio::time::sleep_until(started + TOKEN_EVERY * number).await;
            token
        }
    });
    let end = stream::once(async move {
        open.now.fetch_sub(1, Ordering::Relaxed);
        chunk(json!({}), Some("stop")) + "data: [DONE]\n\n"
    });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(tokens.chain(end).map(Ok::<_, Infallible>)),
    )
}

/// The test kit's model can neither pace its tokens nor queue a thousand connections.
fn start_model(open: Arc<Open>) -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let listener = socket
        .listen(4096)
        .unwrap()
        .tap_io(|socket| drop(socket.set_nodelay(true)));
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().fallback(answer).with_state(open),
        )
        .into_future(),
    );
    origin
}

struct Server {
    child: Child,
    origin: String,
    _folder: tempfile::TempDir,
}

impl Server {
    fn start(model: &str, protocol: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let model =
            json!({"provider": "openai", "name": "scripted", "endpoint": format!("{model}/v1")});
        let agent = json!({"name": "bench", "model": model, "instructions": {"inline": "Help."}, "execution": {"max_retries": 0}});
        std::fs::write(folder.path().join("agent.yaml"), agent.to_string()).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap().with_file_name("holodeck"));
        command
            .args(["serve", "--port", "0", "--protocol", protocol])
            .current_dir(&folder)
            .env_clear();
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let url =
            lines.find_map(|line| reqwest::Url::parse(line.strip_prefix("listening on ")?).ok());
        std::thread::spawn(move || lines.for_each(|line| println!("{line}")));
        Self {
            child,
            origin: url
                .expect("the server listens")
                .origin()
                .ascii_serialization(),
            _folder: folder,
        }
    }

    fn peak_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))
            .expect("Linux's /proc");
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The milliseconds to a stream's first token and to its end, if all of it came.
async fn one_stream(
    client: reqwest::Client,
    url: String,
    ending: &str,
    thread: String,
) -> Option<[f64; 2]> {
    // Each protocol finds its own keys here.
    let messages = json!([{"id": "1", "role": "user", "content": "Hello"}]);
    let body = json!({"stream": true, "message": "Hello", "messages": messages, "threadId": thread, "runId": "1"});
    let (started, mut text, mut first) = (Instant::now(), String::new(), None);
    let mut response = client
        .post(url)
        .json(&body)
        .send()
        .await
        .ok()?
        .error_for_status()
        .ok()?;
    while let Some(chunk) = response.chunk().await.ok()? {
        text += str::from_utf8(&chunk).ok()?;
        first = first.or_else(|| text.contains(TOKEN).then(|| started.elapsed()));
    }
    let times = [first?, started.elapsed()].map(|time| time.as_secs_f64() * 1000.0);
    let (tokens, _) = text.split_once(ending)?;
    (tokens.matches(TOKEN).count() == TOKENS as usize).then_some(times)
}

/// `streams` at once, each on a new connection and in a new conversation.
async fn round(url: &str, ending: &'static str, streams: usize, round: usize) -> Vec<[f64; 2]> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(Duration::from_secs(120))
        .build()
        .unwrap();
    let start = |number| {
        tokio::spawn(one_stream(
            client.clone(),
            url.to_owned(),
            ending,
            format!("{round}-{number}"),
        ))
    };
    future::join_all((0..streams).map(start))
        .await
        .into_iter()
        .filter_map(Result::unwrap)
        .collect()
}

fn p99(times: &[[f64; 2]], column: usize) -> f64 {
    let mut times: Vec<_> = times.iter().map(|row| row[column]).collect();
    times.sort_by(f64::total_cmp);
    times
        .get((times.len() * 99).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let streams = std::env::var("STREAMS").map_or(1000, |streams| {
        streams.parse().expect("STREAMS is a number")
    });
    let (open, mut is_on_target) = (Arc::<Open>::default(), true);
    let model = start_model(open.clone());
    println!(
        "{ROUNDS} rounds of {streams} streams, each of {TOKENS} tokens {TOKEN_EVERY:?} apart\n"
    );
    println!(
        "| Protocol | At once | Errors | p99 | Directly | Ratio | First token, p99 | Directly | Peak memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (protocol, path, ending) in PROTOCOLS {
        let server = Server::start(&model, protocol);
        let (mut ours, mut direct, mut at_once) = (Vec::new(), Vec::new(), usize::MAX);
        for number in 0..ROUNDS {
            direct.extend(round(&model, "[DONE]", streams, number).await);
            open.most.store(0, Ordering::Relaxed);
            ours.extend(round(&format!("{}{path}", server.origin), ending, streams, number).await);
            at_once = at_once.min(open.most.load(Ordering::Relaxed));
        }
        let errors = 2 * ROUNDS * streams - ours.len() - direct.len();
        let [[first, whole], [first_direct, whole_direct]] =
            [&ours, &direct].map(|times| [p99(times, 0), p99(times, 1)]);
        let (ratio, megabytes) = (whole / whole_direct, server.peak_megabytes());
        println!(
            "| {protocol} | {at_once} | {errors} | {whole:.0} ms | {whole_direct:.0} ms | {ratio:.2} \
             | {first:.0} ms | {first_direct:.0} ms | {megabytes:.0} MB |"
        );
        is_on_target &=
            at_once == streams && errors == 0 && ratio <= MAX_RATIO && megabytes < MAX_MEGABYTES;
    }
    if is_on_target {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
