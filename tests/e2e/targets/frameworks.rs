//! Each example under `examples/targets`, on its real packages and a scripted model.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Child;

use holodeck_testkit::{ModelServer, Reply, Request};
use serde_json::json;

use crate::examples::example;
use crate::listening::Listening;
use crate::processes::assert_none_left;
use crate::support::{Sandbox, repository};

fn peer(name: &str) -> String {
    crate::support::peer(&format!("HOLODECK_TEST_{name}"))
}

/// Calls a tool for each sentence of the input, hands over if it lacks one, and replies with the results.
pub(super) fn shop(request: &Request) -> Reply {
    let (input, tools) = (request.last_user_text(), request.tool_names());
    let mut results = request.tool_results();
    results.retain(|result| !result.contains("\"assistant\""));
    let has = |tool: &str| tools.iter().any(|name| name.ends_with(tool));
    if input == "What came before?" {
        let kinds = [
            "\"tool_call_id\"",
            "\"function_call_output\"",
            "\"tool_result\"",
        ];
        let words = request.text.matches("Refund order").count();
        let has_results = kinds.iter().any(|kind| request.text.contains(kind));
        return Reply::text(format!(
            "{words} message{}",
            if has_results { " and results" } else { "" }
        ));
    }
    if !results.is_empty() {
        return Reply::text(results.join(" | "));
    }
    if let Some(question) = input.strip_prefix("Ask the clerk: ") {
        let task = json!({"description": "Ask", "prompt": question, "subagent_type": "clerk", "run_in_background": false});
        return match has("ask_clerk") {
            true => Reply::call("ask_clerk", json!({"input": question})),
            false => Reply::call("Agent", task),
        };
    }
    let call = |sentence: &str| {
        let (verb, id) = sentence.trim().rsplit_once(" order ")?;
        let tool = if verb == "Refund" {
            "issue_refund"
        } else {
            "lookup_order"
        };
        Some((tool, json!({"order_id": id})))
    };
    match input.split(['.', '?']).filter_map(call).collect::<Vec<_>>() {
        calls if calls.is_empty() => Reply::text(input),
        calls if calls.iter().all(|(tool, _)| has(tool)) => {
            Reply::calls(calls).saying("One moment.")
        }
        _ => Reply::call("transfer_to_refunds", json!({})),
    }
}

pub(super) fn shipped(name: &str, model: &ModelServer) -> Sandbox {
    let sandbox = example(&format!("targets/{name}"), model);
    let modules = peer("FRAMEWORKS_NODE_MODULES");
    std::os::unix::fs::symlink(modules, sandbox.path("node_modules")).unwrap();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let (node, tmp) = (peer("MCP_NODE"), sandbox.path("tmp"));
    sandbox
        .env(
            "PATH",
            format!(
                "{}:/usr/bin:/bin",
                Path::new(&node).parent().unwrap().display()
            ),
        )
        .env("TMPDIR", tmp.to_str().unwrap())
        .env("HOLODECK_PYTHON", peer("FRAMEWORKS_PYTHON"))
        .env("CLAUDE_CLI", peer("CLAUDE"))
        .env("ANTHROPIC_BASE_URL", model.origin())
        .env("ANTHROPIC_API_KEY", "dummy-key-4417")
        .env("OPENAI_API_KEY", "dummy-key-4417")
        // Whatever a framework might send elsewhere stays on loopback.
        .env("HTTPS_PROXY", model.origin())
}

/// What differs between agents, each of which is given the same cases.
#[derive(Clone, Copy)]
struct Traits {
    /// It keeps tool calls in its history.
    has_full_history: bool,
    /// It shows its model an error that a tool raises, and does not fail itself.
    survives_a_tool: bool,
    has_clerk: bool,
}

const AGENT: Traits = Traits {
    has_full_history: true,
    survives_a_tool: true,
    has_clerk: false,
};
const STRICT: Traits = Traits {
    survives_a_tool: false,
    ..AGENT
};
const PLAIN: Traits = Traits {
    has_full_history: false,
    ..STRICT
};

/// Adds to the example's own two cases, and gives the statuses that all must come to.
fn with_suite(sandbox: Sandbox, traits: Traits) -> (Sandbox, String) {
    let before = if traits.has_full_history {
        "1 message and results"
    } else {
        "1 message"
    };
    let mock = "mocks: [{tool: issue_refund, returns: R-1}]";
    let mut cases = vec![
        ("name: real, input: Refund order A1., assert: [contains: A1 is refunded]".to_owned(), "passed"),
        (
            format!("name: one of two is mocked, input: 'Where is order B2? Refund order B2.', {mock}, expected_tools: [lookup_order, issue_refund], assert: [regex: 'B2 is shipped.*R-1']"),
            "passed",
        ),
        (
            format!("name: second turn, turns: [{{input: Refund order B2.}}, {{input: 'What came before?', assert: [regex: '^{before}']}}], {mock}"),
            "passed",
        ),
        ("name: forbidden, input: Refund order B2., forbidden_tools: [issue_refund]".to_owned(), "failed"),
        ("name: not called, input: Hello, forbidden_tools: [lookup_order]".to_owned(), "passed"),
        (
            "name: raises, input: 'Where is order Z9?', expected_tools: [{name: lookup_order, status: error}]".to_owned(),
            if traits.survives_a_tool { "passed" } else { "errored" },
        ),
    ];
    if traits.has_clerk {
        let asks = "input: 'Ask the clerk: Where is order A1?', expected_tools: [{name: lookup_order, args: {order_id: A1}}]";
        cases.push((
            format!("name: sub-agent, {asks}, assert: [contains: A1 is paid]"),
            "passed",
        ));
        let mock = "mocks: [{tool: lookup_order, returns: lost}]";
        cases.push((
            format!("name: mocked in a sub-agent, {asks}, {mock}, assert: [contains: lost]"),
            "passed",
        ));
    }
    let (mut text, mut statuses) = (sandbox.read("agent.yaml"), "passed passed".to_owned());
    for (case, status) in cases {
        text += &format!("  - {{{case}}}\n");
        statuses += &format!(" {status}");
    }
    text += "execution: {parallel_test_cases: 1}\n";
    (sandbox.file("agent.yaml", text), statuses)
}

/// Runs the suite, and gives the orders that were really refunded.
#[track_caller]
fn refunds(sandbox: &Sandbox, flags: &str, statuses: &str) -> String {
    let run = sandbox.run(&format!("test {flags}")).exits(1);
    assert_eq!(
        sandbox.statuses(),
        statuses,
        "{flags}\n{}{}",
        run.stdout,
        run.stderr
    );
    run.never_says("was replaced");
    let log = std::fs::read_to_string(sandbox.path("refunds.log"));
    let _ = std::fs::remove_file(sandbox.path("refunds.log"));
    log.unwrap_or_default()
}

#[track_caller]
fn records_and_replays(sandbox: &Sandbox, statuses: &str, model: &ModelServer) {
    assert_eq!(refunds(sandbox, "--record kept", statuses), "A1\n");
    let asked = model.request_count();
    assert_eq!(refunds(sandbox, "--replay kept", statuses), "");
    assert_eq!(model.request_count(), asked);
}

#[track_caller]
fn runs(name: &str, traits: Traits) {
    let model = ModelServer::start(shop);
    let (sandbox, statuses) = with_suite(shipped(name, &model), traits);
    records_and_replays(&sandbox, &statuses, &model);
    assert_none_left(&sandbox);
}

/// An example with `file` of `streamed/`, which builds on it and has a sub-agent.
pub(super) fn with_streamed(name: &str, file: &str, model: &ModelServer) -> Sandbox {
    let path = repository().join("tests/e2e/targets/streamed").join(file);
    shipped(name, model).file(file, std::fs::read(path).unwrap())
}

#[track_caller]
fn streams(name: &str, own_spec: &str, file: &str, traits: Traits) {
    let model = ModelServer::start(shop);
    let sandbox = with_streamed(name, file, &model);
    let sandbox = sandbox.edit(
        &format!("{own_spec}\""),
        &format!("{file}:agent\", passthrough: [ask_clerk]"),
    );
    let (sandbox, statuses) = with_suite(
        sandbox,
        Traits {
            has_clerk: true,
            ..traits
        },
    );
    records_and_replays(&sandbox, &statuses, &model);
    assert_eq!(model.requests()[0].body["stream"], true);
}

macro_rules! on_real_packages {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        #[ignore = "needs the agent frameworks; .ci/run runs it"]
        fn $name() {
            $body;
        }
    )*};
}

on_real_packages! {
    a_function_on_openais_sdk: runs("function", PLAIN);
    a_command: runs("command", PLAIN);
    langgraph: runs("langgraph", STRICT);
    langgraph_js: runs("langgraph-js", AGENT);
    openai_agents: runs("openai-agents", AGENT);
    openai_agents_js: runs("openai-agents-js", AGENT);
    pydantic_ai: runs("pydantic-ai", AGENT);
    vercel_ai: runs("vercel-ai", AGENT);
    claude_agent_sdk: runs("claude-agent-sdk", Traits { has_clerk: true, ..AGENT });
    langgraph_streamed: streams("langgraph", "graph.py:graph", "graph_streamed.py", AGENT);
    openai_agents_streamed: streams("openai-agents", "triage.py:agent", "triage_streamed.py", Traits { has_full_history: false, ..AGENT });
    openai_agents_js_streamed: streams("openai-agents-js", "agent.mjs:agent", "openai-agents.mjs", Traits { has_full_history: false, ..AGENT });
    pydantic_ai_streamed: streams("pydantic-ai", "support.py:agent", "support_streamed.py", AGENT);
    vercel_ai_streamed: streams("vercel-ai", "agent.mjs:default", "vercel.mjs", Traits { has_full_history: false, ..AGENT });
    a_json_service_through_the_gateway: serves("json", "api:app", STRICT);
    the_official_a2a_server_through_the_gateway: serves("a2a", "remote:app", STRICT);
}

/// A service of an example, until this is dropped.
struct Uvicorn(Child);

impl Uvicorn {
    /// Also puts its port in `agent.yaml`.
    fn start(sandbox: Sandbox, app: &str, base_url: &str) -> (Self, Sandbox) {
        let mut command = sandbox.program(&peer("FRAMEWORKS_PYTHON"));
        command.args(["-m", "uvicorn", app, "--port", "0", "--no-access-log"]);
        let mut server = Self(command.env("OPENAI_BASE_URL", base_url).spawn().unwrap());
        let (mut stderr, mut log) = (
            BufReader::new(server.0.stderr.take().unwrap()),
            String::new(),
        );
        while !log.contains("running on ") {
            assert!(stderr.read_line(&mut log).unwrap() > 0, "{log}");
        }
        std::thread::spawn(move || std::io::copy(&mut stderr, &mut std::io::sink()));
        let origin = log
            .rsplit("running on ")
            .next()
            .unwrap()
            .split(' ')
            .next()
            .unwrap();
        (server, sandbox.edit("http://127.0.0.1:8000", origin))
    }
}

impl Drop for Uvicorn {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn serves(name: &str, app: &str, traits: Traits) {
    let model = ModelServer::start(shop);
    let held = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = held.local_addr().unwrap();
    let sandbox = shipped(name, &model).edit(
        "gateway_port: 8900",
        &format!("gateway_port: {}", gateway.port()),
    );
    let (_server, sandbox) = Uvicorn::start(sandbox, app, &format!("http://{gateway}/v1"));
    let (sandbox, statuses) = with_suite(sandbox, traits);
    drop(held);
    records_and_replays(&sandbox, &statuses, &model);
}

#[test]
#[ignore = "needs the agent frameworks; .ci/run runs it"]
fn an_official_ag_ui_server_shows_its_calls_with_no_gateway() {
    let model = ModelServer::start(shop);
    let (_server, sandbox) = Uvicorn::start(shipped("ag-ui", &model), "copilot:app", &model.url());
    let more = "  - {input: 'Where is order A1? Where is order B2?', expected_tools: [{name: lookup_order, count: 2}]}
  - {input: 'Where is order A1?', assert: [not_contains: One moment]}
  - {input: 'Where is order Z9?', expected_tools: [{name: lookup_order, status: error}]}
  - {input: Refund order B2., forbidden_tools: [issue_refund]}
  - {turns: [{input: Refund order A1.}, {input: 'What came before?', assert: [equals: 1 message and results]}]}
execution: {parallel_test_cases: 1}";
    let text = sandbox.read("agent.yaml") + more;
    let sandbox = sandbox.file("agent.yaml", text);
    // Nothing stands between this agent and its tools.
    assert_eq!(
        refunds(&sandbox, "", "passed passed failed passed failed passed"),
        "B2\nA1\n"
    );
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn chat_reads_the_calls_of_a_served_agent() {
    let model = ModelServer::start(|request| match request.tool_results().pop() {
        None => Reply::call("free_hours", json!({"day": "Tuesday"})),
        Some(hours) => Reply::text(hours),
    });
    let workshop = example("booking", &model);
    let served = Listening::start(&workshop, "serve -p 0 --protocol openai");
    let sandbox = example("targets/chat", &model).edit("http://127.0.0.1:8000", &served.origin);
    sandbox.run("test").exits(0);
    assert_eq!(sandbox.results()[0]["tool_calls"], json!(["free_hours"]));
}
