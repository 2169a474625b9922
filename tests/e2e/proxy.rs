//! `holodeck proxy` as a process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use holodeck_mcp_fixtures::peers::{Peer, node};
use holodeck_mcp_fixtures::{is_running, program, started, wait_until};
use serde_json::{Value, json};

use crate::listening::Listening;
use crate::support::{HOLODECK, Run, Sandbox, caller, repository, signal};

pub(crate) fn listen(sandbox: &Sandbox, flags: &str) -> Listening {
    Listening::start(sandbox, &format!("proxy chain.yaml --listen 0 {flags}"))
}

fn chain(flags: &str, rest: &str) -> Sandbox {
    let server = format!(
        "{{name: shop, command: '{}', args: [--journal, log, {flags}]}}",
        program().display()
    );
    Sandbox::new().file(
        "chain.yaml",
        format!("name: gateway\nservers: [{server}]\n{rest}"),
    )
}

/// Starts the proxy and sends a handshake and these calls, numbered from 1.
fn converse(mut proxy: Command, tools: &[&str]) -> Child {
    let mut child = proxy.stdin(Stdio::piped()).spawn().unwrap();
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}}});
    let calls = tools
        .iter()
        .zip(1..)
        .map(|(name, id)| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}}));
    let lines: String = std::iter::once(hello)
        .chain(calls)
        .map(|message| format!("{message}\n"))
        .collect();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(lines.as_bytes())
        .unwrap();
    child
}

/// Ends the input. Gives the run, and every line of its stdout as a response, by id.
fn finish(child: Child) -> (Run, Vec<Value>) {
    let run = Run::from(child.wait_with_output().unwrap());
    let mut responses: Vec<Value> = run
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    responses.sort_by_key(|response| response["id"].as_u64().unwrap());
    (run, responses)
}

#[test]
fn stdout_carries_the_protocol_only_and_the_end_of_input_stops_everything() {
    let middleware =
        "middleware: [log, deny: [add], script: {source: 'fn on_request() { print(`seen`); }'}]";
    let sandbox = chain("--noisy", middleware);
    let (run, responses) = finish(converse(
        sandbox.command("proxy chain.yaml"),
        &["count", "add"],
    ));
    assert_eq!(responses.len(), 3);
    assert_eq!(responses[0]["result"]["serverInfo"]["name"], "gateway");
    assert_eq!(responses[1]["result"]["content"][0]["text"], "1");
    assert_eq!(responses[2]["error"]["message"], "Unknown tool: add");
    run.exits(0)
        .says("warming up")
        .says("seen")
        .says(r#""name":"add","status":"error""#);
    assert!(!is_running(started(&sandbox.path("log"))[0]));
}

#[test]
fn a_wrapped_command_keeps_its_name_and_its_variables() {
    let sandbox = Sandbox::new().env("SHOP_TOKEN", "for-the-server");
    let mut proxy = sandbox.command("proxy --");
    proxy.arg(program()).args(["--name", "shop"]);
    let (run, responses) = finish(converse(proxy, &["env"]));
    assert_eq!(responses[0]["result"]["serverInfo"]["name"], "shop");
    run.exits(0).says("for-the-server");
}

#[test]
fn a_chain_files_server_gets_no_variable_that_it_was_not_given() {
    let sandbox = chain("", "middleware: [auth: [{name: me, token: '${MINE}'}]]")
        .file(".env", "MINE=token-4417")
        .env("OPENAI_API_KEY", "key-9921");
    let (run, responses) = finish(converse(sandbox.command("proxy chain.yaml"), &["env"]));
    assert_eq!(responses[1]["error"]["code"], 401);
    run.says("HOLODECK_MCP_TOKEN");

    let sandbox = sandbox.env("HOLODECK_MCP_TOKEN", "token-4417");
    finish(converse(sandbox.command("proxy chain.yaml"), &["env"]))
        .0
        .exits(0)
        .says("PATH")
        .never_says("4417")
        .never_says("9921");
}

#[test]
fn bad_usage_and_a_bad_file_exit_with_2_and_a_server_that_will_not_start_with_3() {
    let sandbox = chain("--fail, 'no database'", "")
        .file("bad.yaml", "servers:\n  - name: shop\n    comand: x\n");
    sandbox.run("proxy").exits(2);
    sandbox.run("proxy gone.yaml").exits(2).says("gone.yaml");
    sandbox
        .run("proxy bad.yaml")
        .exits(2)
        .says("bad.yaml:3")
        .says("`command`");
    sandbox
        .run("proxy chain.yaml --listen eighty")
        .exits(2)
        .says("127.0.0.1:8000");
    sandbox
        .run("proxy chain.yaml --check")
        .exits(0)
        .says("valid");
    assert!(started(&sandbox.path("log")).is_empty());

    let missing = "servers: [{name: a, command: no-such-server}]\ncommands: [{name: b, description: c, command: no-such-tool}]";
    Sandbox::new()
        .file("chain.yaml", missing)
        .run("proxy chain.yaml --check")
        .exits(3)
        .says("no-such-server")
        .says("chain.yaml:2");
    sandbox
        .run("proxy -- no-such-program")
        .exits(3)
        .says("`no-such-program`")
        .says("PATH");
    sandbox
        .run("proxy chain.yaml --listen 0")
        .exits(3)
        .says("`shop`")
        .says("no database");
    let (run, responses) = finish(converse(sandbox.command("proxy chain.yaml"), &[]));
    assert!(
        responses[0]["error"]["message"]
            .as_str()
            .unwrap()
            .contains("no database")
    );
    run.exits(3);

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    chain("", "")
        .run(&format!(
            "proxy chain.yaml --listen {}",
            taken.local_addr().unwrap()
        ))
        .exits(3)
        .says("another port");
}

#[cfg(unix)]
#[test]
fn no_server_outlives_the_proxy_whatever_signal_ends_it() {
    for (name, code) in [("INT", Some(130)), ("KILL", None)] {
        let sandbox = chain("--linger", "");
        let mut proxy = converse(sandbox.command("proxy chain.yaml"), &[]);
        BufReader::new(proxy.stdout.as_mut().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let (server, _open_input) = (started(&sandbox.path("log"))[0], proxy.stdin.take());
        signal(&proxy, name);
        assert_eq!(proxy.wait().unwrap().code(), code);
        wait_until("the server has gone", || !is_running(server));
    }
}

#[cfg(unix)]
#[test]
fn a_call_that_is_open_at_sigterm_gets_its_answer() {
    let sandbox = chain("", "");
    let mut proxy = converse(sandbox.command("proxy chain.yaml"), &[]);
    let mut input = proxy.stdin.take().unwrap();
    let params = json!({"name": "ask", "arguments": {"method": "roots/list"}});
    writeln!(
        input,
        "{}",
        json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params})
    )
    .unwrap();
    let lines = BufReader::new(proxy.stdout.take().unwrap()).lines();
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let question = messages.find(|it| it["method"] == "roots/list").unwrap();

    signal(&proxy, "TERM");
    let mut log = BufReader::new(proxy.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("stopping")));
    writeln!(
        input,
        "{}",
        json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}})
    )
    .unwrap();
    let response = messages.find(|it| it["id"] == 7).unwrap();
    assert_eq!(
        response["result"]["content"][0]["text"],
        r#"{"result":{"roots":[]}}"#
    );
    assert_eq!(proxy.wait().unwrap().code(), Some(130));
    assert!(!is_running(started(&sandbox.path("log"))[0]));
}

#[test]
fn an_agent_reaches_a_listening_proxy_through_middleware_of_its_own() {
    let (model, gateway) = (
        caller(),
        chain("", "middleware: [auth: [{name: agent, token: token-4417}]]"),
    );
    let proxy = listen(&gateway, "");
    assert!(proxy.url.starts_with("http://127.0.0.1:"));
    let agent = format!(
        "tools:
- type: mcp
  name: shop
  transport: http
  url: {}
  headers: {{Authorization: Bearer token-4417}}
  middleware: [rewrite: {{tools: {{add: {{name: plus_one, arguments: {{b: 1}}}}}}}}]
test_cases:
- {{input: 'plus_one {{\"a\": 2}}', expected_tools: [plus_one], assert: [equals: 3]}}",
        proxy.url
    );
    let sandbox = Sandbox::agent(&model, &agent);
    sandbox.run("test").exits(0);
    sandbox
        .edit("token-4417", "token-0000")
        .run("test")
        .exits(3)
        .says("401")
        .says("`headers`");
}

#[test]
fn checking_creates_nothing_and_still_finds_a_log_that_cannot_be_written() {
    let sandbox = chain("", "middleware: [log: {file: calls.jsonl}, record: tape]");
    sandbox.run("proxy chain.yaml --check").exits(0);
    assert!(!sandbox.path("calls.jsonl").exists() && !sandbox.path("tape").exists());
    chain("", "middleware: [log: {file: gone/calls.jsonl}]")
        .run("proxy chain.yaml --check")
        .exits(2)
        .says("log.file");
}

#[test]
fn a_mock_that_never_fired_is_reported_and_one_that_names_no_tool_is_an_error() {
    let sandbox = chain(
        "",
        "middleware: [mock: [{tool: count, returns: 9}, {tool: add, error: down}]]",
    );
    let (run, responses) = finish(converse(sandbox.command("proxy chain.yaml"), &["count"]));
    assert_eq!(responses[1]["result"]["content"][0]["text"], "9");
    run.exits(0)
        .says("`mock[1]`, of `add`, answered no call")
        .never_says("mock[0]");

    let sandbox = chain(
        "",
        "middleware: [auth: [{name: me, token: token-4417}], mock: [{tool: cuont, returns: 9}]]",
    )
    .env("HOLODECK_MCP_TOKEN", "token-4417");
    sandbox
        .run("proxy chain.yaml --listen 0")
        .exits(2)
        .says("did you mean `count`?");
    let (run, responses) = finish(converse(sandbox.command("proxy chain.yaml"), &["count"]));
    assert!(
        responses
            .iter()
            .all(|response| response["error"].is_object())
    );
    run.exits(2);
    assert!(!sandbox.read("log").contains("tools/call"));
    assert!(!started(&sandbox.path("log")).into_iter().any(is_running));
}

#[test]
fn the_first_recording_format_is_still_written_and_replays_with_no_server_or_key() {
    let fixture = repository().join("tests/fixtures/proxy-recording-v1");
    let sandbox = chain("--tools, count", "middleware: [record: tape]");
    finish(converse(sandbox.command("proxy chain.yaml"), &["count"]))
        .0
        .exits(0);
    let written = sandbox.files_in("tape");
    assert_eq!(written.len(), fixture.read_dir().unwrap().count());
    for file in written {
        let read = |path| std::fs::read_to_string(path).unwrap();
        assert_eq!(read(fixture.join(file.file_name().unwrap())), read(file));
    }

    let server = "name: shop, command: no-such-server, env: {KEY: '${UNSET}'}, env_file: gone.env";
    let replay = format!("middleware: [replay: '{}']", fixture.display());
    for file in [
        format!("servers: [{{{server}}}]\n{replay}"),
        format!("servers: [{{{server}, {replay}}}]"),
    ] {
        let sandbox = Sandbox::new().file("chain.yaml", file);
        listen(&sandbox, "").stop();
        let (run, responses) = finish(converse(sandbox.command("proxy chain.yaml"), &["count"]));
        assert_eq!(responses[1]["result"]["content"][0]["text"], "1");
        run.exits(0).never_says("warning");
        finish(converse(sandbox.command("proxy chain.yaml"), &["add"]))
            .0
            .exits(3)
            .says("the nearest is");
    }
}

#[test]
fn long_integers_keep_their_digits_in_both_directions_and_in_a_recording() {
    // The fixture would round them itself.
    let server = r#"while read -r line; do
  id=${line#*\"id\":}
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s"}}' ;;
    *'"tools/call"'*) body="\"result\":{\"content\":[],\"structuredContent\":${line#*\"params\":}"; body=${body%\}}\} ;;
    *'"id"'*) body='"error":{"code":-32601,"message":"no"}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%,*}" "$body"
done"#;
    let sandbox = Sandbox::new().file("mirror.sh", server);
    let numbers = [
        "340282366920938463463374607431768211455",
        "340282366920938463463374607431768211454",
    ];
    for (step, numbers) in [("record", numbers), ("replay", [numbers[1], numbers[0]])] {
        let file = format!(
            "servers: [{{name: s, command: bash, args: [mirror.sh]}}]\nmiddleware: [{step}: tape]"
        );
        std::fs::write(sandbox.path("chain.yaml"), file).unwrap();
        let mut proxy = converse(sandbox.command("proxy chain.yaml"), &[]);
        for (number, id) in numbers.iter().zip(1..) {
            let params = format!(r#"{{"name":"t","arguments":{{"n":{number}}}}}"#);
            let call =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
            writeln!(proxy.stdin.as_mut().unwrap(), "{call}").unwrap();
        }
        let run = finish(proxy).0.exits(0);
        for (number, id) in numbers.iter().zip(1..) {
            let line = run
                .stdout
                .lines()
                .find(|line| line.contains(&format!(r#""id":{id},"#)))
                .unwrap();
            assert!(
                line.contains(&format!(r#""n":{number}}}"#)),
                "{step}: {line}"
            );
        }
    }
}

#[test]
#[ignore = "needs server-everything and the SDK's client from npm; .ci/run runs it"]
fn the_official_client_accepts_mocked_and_replayed_answers_from_server_everything() {
    let mut server = Peer::everything().next().unwrap().keys.clone();
    server["name"] = "peer".into();
    let weather = json!({"temperature": -40, "conditions": "Hail", "humidity": 1});
    let mock = json!({"mock": [{"tool": "get-structured-content", "returns": weather}]});
    let calls =
        json!({"echo": {"message": "é"}, "get-structured-content": {"location": "Chicago"}});
    let sandbox = Sandbox::new();
    let see = |era: &str, file: Value| {
        let chain = sandbox.path("chain.yaml");
        std::fs::write(&chain, file.to_string()).unwrap();
        let mut client = node("client.cjs");
        client
            .args([era, &calls.to_string(), HOLODECK, "proxy"])
            .arg(chain);
        serde_json::from_str::<Value>(&Run::from(client.output().unwrap()).exits(0).stdout).unwrap()
    };
    let live = see(
        "legacy",
        json!({"servers": [server], "middleware": [mock, {"record": "tape"}]}),
    );
    assert!(
        live["results"]["get-structured-content"]
            .as_str()
            .unwrap()
            .contains("Hail"),
        "{live}"
    );
    for era in ["legacy", "2026-07-28"] {
        let replayed = see(era, json!({"middleware": [mock, {"replay": "tape"}]}));
        for seen in ["results", "prompts", "resource"] {
            assert_eq!(replayed[seen], live[seen], "{era}");
        }
    }
}
