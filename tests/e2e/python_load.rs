//! Python calls that overlap, and calls that are given up.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::ModelServer;
use serde_json::{Value, json};

use crate::listening::{Listening, ask};
use crate::support::{Sandbox, caller};

const TOOLS: &str = r#"
import ctypes, itertools, os, pathlib, time
counter, paying, most = itertools.count(1), set(), 0

def count():
    return next(counter)

def wait():
    pathlib.Path("started").touch()
    while not os.path.exists("go"):
        time.sleep(0.02)

def freeze():
    ctypes.PyDLL(None).system(b"until [ -e go ]; do sleep 0.05; done")  # This holds the GIL.

def pay(who: str):
    global most
    print(who, file=open("paid", "a"), flush=True)
    paying.add(who)
    most = max(most, len(paying))
    time.sleep(0.3)
    paying.remove(who)
    return most

async def pay_later(who: str):
    return pay(who)
"#;

fn shop(model: &ModelServer, rest: &str) -> Sandbox {
    let tool = |name| {
        format!(
            "- {{type: function, name: {name}, description: d, file: t.py, function: {name}}}\n"
        )
    };
    let tools = ["count", "wait", "freeze", "pay", "pay_later"]
        .map(tool)
        .concat();
    Sandbox::agent(model, &format!("tools:\n{tools}{rest}")).file("t.py", TOOLS)
}

fn serve(sandbox: &Sandbox) -> Listening {
    Listening::start(sandbox, "serve -p 0 --protocol rest")
}

/// The reply in a new conversation, unless the turn failed.
fn say(served: &Listening, message: &str) -> Option<String> {
    let url = format!("{}/agent/Shop/chat", served.origin);
    let (_, body) = ask(|client| client.post(url).json(&json!({"message": message})));
    let body: Value = serde_json::from_str(&body).unwrap();
    body["content"].as_str().map(str::to_owned)
}

fn payments(count: usize) -> String {
    let calls: Vec<_> = (0..count)
        .map(|who| format!(r#"pay {{"who": "{who}"}}"#))
        .collect();
    calls.join("; ")
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn a_client_that_disconnects_during_a_call_touches_no_others_state() {
    let model = caller();
    let sandbox = shop(&model, "");
    let served = serve(&sandbox);
    assert_eq!(say(&served, "count {}").unwrap(), "1");

    let host = served.origin.trim_start_matches("http://");
    let body = r#"{"message": "wait {}"}"#;
    let mut leaver = TcpStream::connect(host).unwrap();
    let head = format!(
        "Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    write!(
        leaver,
        "POST /agent/Shop/chat/stream HTTP/1.1\r\n{head}\r\n\r\n{body}"
    )
    .unwrap();
    wait_until("the call runs", || sandbox.path("started").exists());
    drop(leaver);

    for expected in 2..10 {
        assert_eq!(say(&served, "count {}").unwrap(), expected.to_string());
    }
    let _sandbox = sandbox.file("go", "");
    assert_eq!(say(&served, "count {}").unwrap(), "10");
    served.stop().exits(0).never_says("restarted");
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn a_call_that_runs_out_of_time_restarts_python_only_if_it_never_ends() {
    let model = caller();
    let sandbox = shop(&model, "execution: {llm_timeout: 3}");
    let served = serve(&sandbox);
    assert_eq!(say(&served, "count {}").unwrap(), "1");
    assert_eq!(say(&served, "wait {}"), None);
    assert_eq!(say(&served, "count {}").unwrap(), "2");
    wait_until("Python is restarted", || {
        std::thread::sleep(Duration::from_millis(500));
        say(&served, "count {}").is_some_and(|count| count == "1")
    });
    served.stop().exits(0).says("Python was restarted");
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn a_call_that_was_given_up_never_starts() {
    let model = caller();
    let sandbox = shop(&model, "execution: {llm_timeout: 3}");
    let served = serve(&sandbox);
    assert_eq!(say(&served, "freeze {}"), None);
    assert_eq!(
        say(&served, &(payments(15) + r#"; pay_later {"who": "late"}"#)),
        None
    );
    let sandbox = sandbox.file("go", "");
    assert!(say(&served, r#"pay_later {"who": "wanted"}"#).is_some());
    served.stop().exits(0);
    assert_eq!(sandbox.read("paid"), "wanted\n");
}

/// The most of `count` payments that were under way at once, in a case's fork or its own process.
fn most_at_once(count: usize, at_import: &str, keys: &str) -> usize {
    let model = caller();
    let case = format!(
        "test_cases: [{{input: '{}', expected_tools: [pay]}}]",
        payments(count)
    );
    let sandbox = shop(&model, &case)
        .edit("function: count", &format!("function: count, {keys}"))
        .file("t.py", format!("{at_import}{TOOLS}"));
    sandbox.run("test").exits(0);
    let results = sandbox.results();
    let seen = results[0]["agent_response"].as_str().unwrap().split(" | ");
    seen.map(|most| most.parse().unwrap()).max().unwrap()
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn a_database_that_the_first_call_opens_stays_on_its_thread() {
    let model = caller();
    let code = "import functools, sqlite3, time\n\
                database = functools.cache(lambda: sqlite3.connect(':memory:'))\n\
                def ask():\n  time.sleep(0.2)\n  return database().execute('select 7').fetchone()[0]";
    let rest = "tools: [{type: function, name: ask, description: d, file: t.py, function: ask}]\n\
                test_cases: [turns: [input: 'ask {}', {input: 'ask {}; ask {}', assert: [equals: 7 | 7]}]]";
    Sandbox::agent(&model, rest)
        .file("t.py", code)
        .run("test")
        .exits(0);
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn slow_calls_run_side_by_side_unless_the_import_leaves_a_database_open() {
    let open = "import sqlite3; database = sqlite3.connect(':memory:')";
    for keys in ["shared: false", "shared: true"] {
        assert!(most_at_once(16, "", keys) >= 8);
        assert_eq!(most_at_once(3, open, keys), 1);
    }
    assert!(most_at_once(16, &format!("{open}; database.close()"), "") >= 8);
}
