//! Input past each limit, bombs and endless streams all get a clear refusal.
//!
//! `.ci/full limits` runs these tests on the release binary, and names a file in
//! `HOLODECK_TEST_COSTS` that gets the time and memory of each refusal. It also gets the inputs
//! that a debug build is too slow for.

mod documents;
mod streams;

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::processes::assert_none_left;
use crate::support::{Run, Sandbox, caller, echo};

const MIB: usize = 1024 * 1024;
const CASE: &str = "test_cases: [{input: 't {}', assert: [not_contains: sorry]}]";

fn costs_file() -> Option<String> {
    std::env::var("HOLODECK_TEST_COSTS").ok()
}

fn peak_megabytes(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024 / 1_000_000)
}

fn note_cost(name: &str, started: Instant, megabytes: u64) {
    if let Some(path) = costs_file() {
        let line = format!(
            "{name}\t{:.2}\t{megabytes}\n",
            started.elapsed().as_secs_f64()
        );
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }
}

/// Runs a command, and notes its cost under `name`.
fn measured(name: &str, sandbox: &Sandbox, arguments: &str) -> Run {
    let [stdout, stderr] =
        ["stdout", "stderr"].map(|name| File::create(sandbox.path(name)).unwrap());
    let started = Instant::now();
    let mut child = sandbox
        .command(arguments)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .unwrap();
    let mut megabytes = 0;
    let status = loop {
        // The kernel keeps the peak, but only while the process lives.
        megabytes = peak_megabytes(child.id()).unwrap_or(megabytes);
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    note_cost(name, started, megabytes);
    assert_none_left(sandbox);
    let run = Run {
        code: status.code(),
        stdout: sandbox.read("stdout"),
        stderr: sandbox.read("stderr"),
    };
    assert!(
        run.stdout.len() + run.stderr.len() < 10_000,
        "{name}: the refusal repeats the input"
    );
    run
}

fn with_sparse_file(sandbox: Sandbox, name: &str, bytes: usize) -> Sandbox {
    File::create(sandbox.path(name))
        .unwrap()
        .set_len(bytes as u64)
        .unwrap();
    sandbox
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + "]".repeat(depth).as_str()
}

#[test]
fn a_file_past_its_size_is_refused() {
    for (file, command) in [("agent.yaml", "test"), ("chain.yaml", "proxy chain.yaml")] {
        let sandbox = with_sparse_file(Sandbox::new(), file, 64 * MIB + 1);
        measured(&format!("size: {file}"), &sandbox, command)
            .exits(2)
            .says(file)
            .says("limit of 64 MiB");
    }
    let model = echo();
    for file in ["cases.yaml", "cases.json", "cases.jsonl", "cases.csv"] {
        let sandbox = Sandbox::agent(&model, &format!("test_cases_file: {file}"));
        let sandbox = with_sparse_file(sandbox, file, 1024 * MIB + 1);
        measured(&format!("size: {file}"), &sandbox, "test")
            .exits(2)
            .says(file)
            .says("limit of 1024 MiB");
    }
}

#[test]
fn a_million_and_one_cases_are_refused() {
    let formats = [
        // The quickest to read, since a list is counted before its items are looked at.
        ("numbers.json", "[0", ",0", "]"),
        ("cases.csv", "input\n", "x\n", ""),
        ("cases.jsonl", "", "{\"input\":\"x\"}\n", ""),
        (
            "cases.json",
            "[{\"input\":\"x\"}",
            ",\n{\"input\":\"x\"}",
            "]",
        ),
        ("cases.yaml", "", "- input: x\n", ""),
        ("wrapped.yaml", "test_cases:\n", "- input: x\n", ""),
    ];
    let model = echo();
    for (file, head, case, tail) in formats.into_iter().take(if costs_file().is_some() {
        usize::MAX
    } else {
        1
    }) {
        let sandbox = Sandbox::agent(&model, &format!("test_cases_file: {file}"))
            .file(file, [head, &case.repeat(1_000_001), tail].concat());
        measured(&format!("count: {file}"), &sandbox, "test")
            .exits(2)
            .says("limit of 1,000,000 test cases");
    }
}

#[test]
fn nesting_and_aliases_are_bounded_in_every_file() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    let wide = format!(
        "a: &a [{}]\nb: [{}]",
        "x, ".repeat(1000),
        "*a, ".repeat(1000)
    );
    let model = echo();
    for (file, command) in [
        ("agent.yaml", "test"),
        ("config.yaml", "test"),
        ("cases.yaml", "test"),
        ("chain.yaml", "proxy chain.yaml"),
    ] {
        for (kind, text, words) in [
            ("nesting:", &format!("a: {}", nested(100_000)), "128 levels"),
            ("aliases:", &wide, "1,000,000"),
            ("bomb: aliases in", &bomb, "1,000,000"),
        ] {
            let sandbox = Sandbox::agent(&model, "test_cases_file: cases.yaml").file(file, text);
            measured(&format!("{kind} {file}"), &sandbox, command)
                .exits(2)
                .says(file)
                .says(words);
        }
    }
    for file in ["cases.json", "cases.jsonl"] {
        let sandbox = Sandbox::agent(&model, &format!("test_cases_file: {file}")).file(
            file,
            format!(
                "{{\"a\": {}}}",
                nested(if costs_file().is_some() {
                    30_000_000
                } else {
                    100_000
                })
            ),
        );
        measured(&format!("nesting: {file}"), &sandbox, "test")
            .exits(2)
            .says(file)
            .says("128 levels");
    }
}

#[test]
fn one_reply_or_message_is_bounded() {
    let model = ModelServer::start(|_| {
        Reply::status(
            200,
            format!("{{\"choices\": \"{}\"}}", "x".repeat(32 * MIB)),
        )
    });
    measured(
        "size: a model's reply",
        &Sandbox::agent(&model, CASE),
        "test",
    )
    .exits(1)
    .says("larger than 32 MiB");
    let model =
        ModelServer::start(|_| Reply::status(200, format!("{{\"choices\": {}}}", nested(100_000))));
    measured(
        "nesting: a model's reply",
        &Sandbox::agent(&model, CASE),
        "test",
    )
    .exits(1)
    .says("128 levels");

    let model = ModelServer::start(|request| match request.tool_results().is_empty() {
        true => Reply::call("big", json!({"bytes": 32 * MIB})),
        false => Reply::text("done"),
    });
    let tools = format!(
        "tools: [{{type: mcp, name: s, command: '{}'}}]\n{CASE}",
        program().display()
    );
    measured(
        "size: an MCP message",
        &Sandbox::agent(&model, &tools),
        "test",
    )
    .exits(1)
    .says("limit of 32 MiB");
}

#[test]
fn a_long_tool_result_reaches_the_model_cut_and_marked() {
    let model = caller();
    let tool = "{type: command, name: t, description: d, command: sh, args: [-c, 'yes | head -c 30000000']}";
    measured(
        "size: a tool's result",
        &Sandbox::agent(&model, &format!("tools: [{tool}]\n{CASE}")),
        "test",
    )
    .exits(0);
    let seen = model.requests()[1].tool_results().remove(0);
    let (kept, mark) = seen.split_at(100_000);
    assert!(
        kept == "y\n".repeat(50_000) && mark.contains("cut") && mark.len() < 200,
        "{mark}"
    );
}
