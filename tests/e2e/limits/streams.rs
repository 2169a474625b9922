//! Models, servers and programs that never stop writing.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::{CASE, costs_file, measured};
use crate::support::{Run, Sandbox, caller, echo};

/// The origin of a server that answers any request with `head`, and then `piece` for ever.
fn endless(head: &str, piece: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let head = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{head}"
    );
    let pieces = piece.repeat(64 * 1024 / piece.len() + 1);
    let answer = move |mut stream: TcpStream| -> std::io::Result<()> {
        let mut request = BufReader::new(&stream);
        let lines: Vec<_> = request
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = lines
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        request.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        stream.write_all(head.as_bytes())?;
        loop {
            stream.write_all(pieces.as_bytes())?;
        }
    };
    std::thread::spawn(move || {
        std::thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                scope.spawn(|| answer(stream));
            }
        });
    });
    origin
}

fn delta(delta: &Value) -> String {
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": delta}]})
    )
}

#[test]
fn an_endless_answer_from_the_model_is_cut_off() {
    let call =
        |function: Value| delta(&json!({"tool_calls": [{"index": 0, "function": function}]}));
    let opening = call(json!({"name": "t", "arguments": "{\"a\": \""}));
    let mut streams = vec![
        ("one line", "data: \"", "x".to_owned(), "larger than 32 MiB"),
        (
            "keep-alive comments",
            "",
            ": keep-alive\n\n".to_owned(),
            "100,000 lines in a row",
        ),
        ("blank lines", "", "\n".to_owned(), "100,000 lines in a row"),
        (
            "large events",
            "",
            delta(&json!({"content": "x".repeat(60_000)})),
            "larger than 32 MiB",
        ),
        (
            "arguments",
            &*opening,
            call(json!({"arguments": "x".repeat(60_000)})),
            "larger than 32 MiB",
        ),
    ];
    if costs_file().is_some() {
        streams.extend([
            (
                "small events",
                "",
                delta(&json!({"content": "hi "})),
                "500,000 events",
            ),
            (
                "empty events",
                "",
                "data: {}\n\n".to_owned(),
                "500,000 events",
            ),
            (
                "arguments in small events",
                &*opening,
                call(json!({"arguments": "x"})),
                "500,000 events",
            ),
            (
                "blank lines within JSON",
                "{\n",
                "\n".to_owned(),
                "100,000 lines in a row",
            ),
        ]);
    }
    let model = echo();
    for (name, head, piece, words) in streams {
        let sandbox = Sandbox::agent(&model, CASE).edit(&model.origin(), &endless(head, &piece));
        measured(
            &format!("stream: the model, {name}"),
            &sandbox,
            "test --timeout 300",
        )
        .exits(1)
        .says(words);
    }
}

#[test]
fn an_mcp_server_that_never_stops_writing_is_cut_off() {
    let note = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}"#;
    let http = |head, piece: &str| format!("transport: http, url: '{}'", endless(head, piece));
    let mut servers = vec![
        (
            "stdio, one line",
            "command: cat, args: [/dev/zero]".to_owned(),
            "limit of 32 MiB",
        ),
        (
            "stdio, stray lines",
            "command: 'yes'".to_owned(),
            "500,000 messages",
        ),
        ("HTTP, one line", http("data: ", "x"), "limit of 32 MiB"),
    ];
    if costs_file().is_some() {
        servers.extend([
            (
                "stdio, notifications",
                format!("command: 'yes', args: ['{note}']"),
                "500,000 messages",
            ),
            (
                "HTTP, notifications",
                http("", &format!("data: {note}\n\n")),
                "500,000 messages",
            ),
            (
                "HTTP, pings",
                http("", "event: ping\ndata: 1\n\n"),
                "500,000 messages",
            ),
            (
                "HTTP, comments",
                http("", ": keep-alive\n\n"),
                "limit of 32 MiB",
            ),
        ]);
    }
    let model = echo();
    for (name, server, words) in servers {
        let tools =
            format!("tools: [{{type: mcp, name: s, request_timeout: 300, {server}}}]\n{CASE}");
        let run = measured(
            &format!("stream: MCP on {name}"),
            &Sandbox::agent(&model, &tools),
            "test",
        )
        .exits(3);
        assert!(
            run.stderr
                .lines()
                .any(|line| line.starts_with("error") && line.contains(words)),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_client_of_the_proxy_that_never_ends_its_line_is_cut_off() {
    let sandbox = Sandbox::new();
    let mut proxy = sandbox.command("proxy -- cat");
    Run::from(
        proxy
            .stdin(File::open("/dev/zero").unwrap())
            .output()
            .unwrap(),
    )
    .exits(3)
    .says("limit of 32 MiB");
}

#[test]
fn endless_output_from_a_program_or_a_url_is_cut_off() {
    let model = caller();
    let tools =
        format!("tools: [{{type: command, name: t, description: d, command: 'yes'}}]\n{CASE}");
    measured(
        "stream: a command tool",
        &Sandbox::agent(&model, &tools),
        "test",
    )
    .exits(1)
    .says("more than 32 MiB");
    let grader = format!(
        "evaluations: {{metrics: [{{name: g, command: 'yes'}}]}}\n{}",
        CASE.replace("t {}", "x")
    );
    measured(
        "stream: a command grader",
        &Sandbox::agent(&model, &grader),
        "test",
    )
    .exits(4)
    .says("more than 32 MiB");

    let file = format!("{{url: '{}/a.txt', type: text}}", endless("", "x"));
    let sandbox = Sandbox::agent(
        &model,
        &format!("test_cases: [{{input: x, assert: [contains: x], files: [{file}]}}]"),
    );
    measured("stream: an attached URL", &sandbox, "test")
        .exits(1)
        .says("limit of 64 MiB");
}
