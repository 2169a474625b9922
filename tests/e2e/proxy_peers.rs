//! The proxy between the official clients, servers and conformance suite.

use std::collections::BTreeMap;

use holodeck_mcp_fixtures::peers::{EVERYTHING, Peer, node};
use serde_json::{Value, json};

use crate::proxy::listen;
use crate::support::{HOLODECK, Run, Sandbox, caller};

const ERAS: [&str; 2] = ["legacy", "2026-07-28"];

fn entry(server: &Peer) -> Value {
    let mut keys = server.keys.clone();
    keys["type"] = "mcp".into();
    keys["name"] = "peer".into();
    keys
}

fn in_front_of(server: &Peer) -> Sandbox {
    Sandbox::new().file(
        "chain.yaml",
        json!({"servers": [entry(server)]}).to_string(),
    )
}

/// What the SDK's client sees through the proxy, in each era, on stdio and on HTTP.
fn through_the_proxy(server: &Peer, calls: &Value) -> Vec<Value> {
    let sandbox = in_front_of(server);
    let (proxy, chain) = (listen(&sandbox, ""), sandbox.path("chain.yaml"));
    let ways = [
        &[HOLODECK, "proxy", chain.to_str().unwrap()][..],
        &[proxy.url.as_str()],
    ];
    let runs = ERAS
        .into_iter()
        .flat_map(|era| ways.map(|way| (era, way)))
        .map(|(era, way)| {
            println!("{era} client, {way:?}, {server:?}");
            let run = Run::from(
                node("client.cjs")
                    .args([era, &calls.to_string()])
                    .args(way)
                    .output()
                    .unwrap(),
            )
            .exits(0);
            serde_json::from_str(&run.stdout).unwrap()
        });
    runs.collect()
}

#[track_caller]
fn assert_result(seen: &Value, tool: &str, part: &str) {
    assert!(
        seen["results"][tool].as_str().unwrap().contains(part),
        "{seen}"
    );
}

#[test]
#[ignore = "needs server-everything from npm; .ci/run runs it"]
fn server_everything_is_an_agents_tool_on_each_transport() {
    let model = caller();
    for server in Peer::everything() {
        let case = r#"{input: 'get-sum {"a": 2, "b": 40}', expected_tools: [get-sum], assert: [contains: 42]}"#;
        Sandbox::agent(
            &model,
            &format!("tools: [{}]\ntest_cases: [{case}]", entry(&server)),
        )
        .run("test")
        .exits(0);
    }
}

#[test]
#[ignore = "needs server-everything and the SDK's client from npm; .ci/run runs it"]
fn the_official_client_uses_server_everything_on_each_transport() {
    let calls = json!({
        "echo": {"message": "é"},
        "trigger-long-running-operation": {"duration": 0.6, "steps": 3},
        "trigger-sampling-request": {"prompt": "Say something"},
    });
    for server in Peer::everything() {
        for seen in through_the_proxy(&server, &calls) {
            assert_result(&seen, "echo", "Echo: é");
            assert_result(&seen, "trigger-sampling-request", "sampled");
            // The SDK may drop a notice that it reads together with the response.
            assert!(
                (1..=3).contains(&seen["progress"].as_u64().unwrap()),
                "{seen}"
            );
            assert!(
                seen["resource"].is_string() && seen["prompts"][0] == "simple-prompt",
                "{seen}"
            );
        }
    }
}

#[test]
#[ignore = "needs the official SDKs from npm; .ci/run runs it"]
fn elicitation_crosses_between_the_eras_and_over_websocket() {
    for server in [
        Peer::stdio("modern-server.cjs", "stdio"),
        Peer::listening("modern-server.cjs", "http", "http"),
        Peer::listening("conformance-server.cjs", "ws", "websocket"),
    ] {
        for seen in through_the_proxy(&server, &json!({"test_elicitation": {"message": "Who?"}})) {
            assert_result(&seen, "test_elicitation", "elicited");
        }
    }
}

/// The status of each check of the suite, by scenario and check.
fn conformance(url: &str) -> BTreeMap<(String, String), String> {
    let sandbox = Sandbox::new();
    let mut suite = node("@modelcontextprotocol/conformance/dist/index.js");
    suite
        .current_dir(sandbox.path(""))
        .args(["server", "--url", url, "--output-dir", "out"])
        .output()
        .unwrap();
    let mut statuses = BTreeMap::new();
    for file in sandbox
        .files_in("out")
        .iter()
        .filter(|file| file.ends_with("checks.json"))
    {
        let folder = file
            .parent()
            .unwrap()
            .file_name()
            .unwrap()
            .to_str()
            .unwrap();
        let scenario = folder.split("-20").next().unwrap();
        for check in sandbox.json(file.to_str().unwrap()).as_array().unwrap() {
            let text = |key: &str| check[key].as_str().unwrap().to_owned();
            statuses.insert((scenario.to_owned(), text("id")), text("status"));
        }
    }
    statuses
}

fn failures(statuses: &BTreeMap<(String, String), String>) -> Vec<&str> {
    statuses
        .iter()
        .filter(|(_, status)| *status != "SUCCESS")
        .map(|((_, check), _)| check.as_str())
        .collect()
}

#[test]
#[ignore = "needs @modelcontextprotocol/conformance from npm; .ci/run runs it"]
fn the_conformance_suite_passes_through_the_proxy_as_it_does_directly() {
    let on_http = Peer::listening("conformance-server.cjs", "http", "http");
    let direct = conformance(on_http.keys["url"].as_str().unwrap());
    assert_eq!((direct.len(), failures(&direct)), (40, Vec::new()));
    for server in [on_http, Peer::stdio("conformance-server.cjs", "stdio")] {
        let sandbox = in_front_of(&server);
        assert_eq!(conformance(&listen(&sandbox, "").url), direct, "{server:?}");
    }
}

#[test]
#[ignore = "needs @modelcontextprotocol/conformance from npm; .ci/run runs it"]
fn server_everything_fails_the_same_checks_through_the_proxy_but_for_the_one_on_origins() {
    let server = Peer::listening(EVERYTHING, "streamableHttp", "http");
    let mut expected = conformance(server.keys["url"].as_str().unwrap());
    assert_eq!((expected.len(), failures(&expected).len()), (32, 19));
    let rebinding = expected
        .iter_mut()
        .find(|((_, check), _)| check == "localhost-host-rebinding-rejected")
        .unwrap()
        .1;
    assert_eq!(
        std::mem::replace(rebinding, "SUCCESS".to_owned()),
        "FAILURE"
    );
    let sandbox = in_front_of(&server);
    assert_eq!(conformance(&listen(&sandbox, "").url), expected);
}
