//! The `mock` middleware.

use std::time::Duration;

use holodeck_core::CallStatus;
use holodeck_mcp::{Chain, Context, Mock, Request, Server, Tools, mcp_chain, mock};
use serde_json::json;

use crate::clients::{Era, Site, Stdio, text};
use crate::support::{Bench, assert_mentions, call, merged};

const FAILS_ONCE: &str = "- mock: [{tool: count, error: down, times: 1}]";

#[tokio::test]
async fn a_mocked_call_never_reaches_the_server_and_any_other_does() {
    let mocks = "- mock:
  - {tool: echo, when: {text: {regex: 'A\\d'}}, returns: {status: lost}}
  - {tool: 'co*', error: down, times: 1}";
    for era in [Era::Handshake, Era::Modern] {
        let bench = Bench::new();
        let mut client = Stdio::connect(bench.chain(mocks), era).await;
        assert_eq!(
            text(&client.call("echo", json!({"text": "A1"})).await),
            r#"{"status":"lost"}"#
        );
        let failed = client.call("count", json!({})).await;
        assert_eq!(
            (text(&failed), &failed["result"]["isError"]),
            ("down", &json!(true))
        );
        assert_eq!(
            client.call("cobble", json!({})).await["error"]["message"],
            "Unknown tool: cobble"
        );
        assert!(bench.received("tools/call").is_empty());
        assert_eq!(
            text(&client.call("echo", json!({"text": "B1"})).await),
            "B1"
        );
        assert_eq!(text(&client.call("count", json!({})).await), "1");
    }
}

#[tokio::test]
async fn each_client_has_its_own_times() {
    let bench = Bench::new();
    let site = Site::start(bench.chain(FAILS_ONCE)).await;
    let clients = [
        (Era::Handshake, None),
        (Era::Handshake, None),
        (Era::Modern, Some("a")),
        (Era::Modern, Some("b")),
    ];
    for ((era, token), count) in clients.into_iter().zip(1..) {
        let client = site.client(era, token).await;
        assert_eq!(text(&client.call("count", json!({})).await), "down");
        assert_eq!(
            text(&client.call("count", json!({})).await),
            count.to_string()
        );
    }
}

#[tokio::test]
async fn a_mock_holds_for_a_tool_that_a_clash_has_renamed() {
    let bench = Bench::new();
    let [a, b] = ["a", "b"].map(|name| merged(bench.fixture(&[]), json!({"name": name})));
    let mocks = "mock: [{tool: echo, returns: both}, {tool: a__count, returns: one}]";
    let chain = bench
        .load(&format!("servers: [{a}, {b}]\nmiddleware: [{mocks}]"))
        .unwrap();
    let mut client = Stdio::connect(chain, Era::Handshake).await;
    for (tool, expected) in [
        ("a__echo", "both"),
        ("b__echo", "both"),
        ("a__count", "one"),
        ("b__count", "1"),
    ] {
        assert_eq!(
            text(&client.call(tool, json!({})).await),
            expected,
            "{tool}"
        );
    }
}

#[tokio::test]
async fn no_call_gets_past_a_mock_that_names_no_tool() {
    let bench = Bench::new();
    let chain = bench.chain("- mock: [{tool: ecoh, returns: x}]");
    let error = chain
        .handle_request(Request::call_tool("echo", json!({})), &Context::default())
        .await
        .unwrap_err();
    assert_mentions(error, &["`ecoh`", "did you mean `echo`?"]);
    assert!(bench.received("tools/call").is_empty());
}

#[tokio::test(start_paused = true)]
async fn mocks_written_in_rust_have_the_same_keys() {
    let tools = Tools::new().tool("tide", "d", json!({"type": "object"}), |_, _| async {
        Ok("real".to_owned())
    });
    let mocks = [
        Mock::error("tide", "down").times(1).delay_ms(500),
        Mock::returns("tide", "noon").when("port", "Brest"),
        Mock::returns("tide", "late")
            .when("port", "Cork")
            .delay_ms(5000),
    ];
    let chain = mcp_chain()
        .then(Chain::from_yaml("- timeout: 1s", &Default::default()).unwrap())
        .then(mock(mocks).unwrap())
        .then(tools);
    let ask = async |port| {
        chain
            .handle_request(
                Request::call_tool("tide", json!({"port": port})),
                &Context::default(),
            )
            .await
    };
    let started = tokio::time::Instant::now();
    for (port, expected) in [("Brest", "down"), ("Brest", "noon"), ("Kiel", "real")] {
        assert_eq!(ask(port).await.unwrap()["content"][0]["text"], expected);
    }
    assert_eq!(started.elapsed(), Duration::from_millis(500));
    assert!(ask("Cork").await.unwrap_err().is_fault());
    assert_mentions(
        mock([Mock::error("tide", "down").times(0)]).err().unwrap(),
        &["mock[0].times"],
    );
}

#[tokio::test]
async fn an_agents_tool_takes_mocks_but_nothing_that_counts_across_cases() {
    let bench = Bench::new();
    let mocks = json!([{"tool": "echo", "error": "down"}, {"tool": "add", "returns": "7"}]);
    let toolbox = bench
        .start_with(&[], json!({"middleware": [{"mock": mocks}]}))
        .await;
    assert_eq!(
        call(&toolbox, "echo", json!({})).await.status,
        CallStatus::Error
    );
    toolbox.shutdown().await;
    assert_eq!(bench.warnings(), "`mock[1]`, of `add`, answered no call");

    for (step, fix) in [
        (
            json!({"mock": [{"tool": "echo", "error": "down", "times": 1}]}),
            "the agent's `mocks`",
        ),
        (
            json!({"mock": [{"tool": "ecoh", "error": "down"}]}),
            "did you mean `echo`?",
        ),
        (json!({"record": "tape"}), "holodeck test --record"),
        (json!({"replay": "tape"}), "--replay"),
    ] {
        let error = bench
            .try_start(merged(bench.fixture(&[]), json!({"middleware": [step]})))
            .await
            .err()
            .unwrap();
        assert!(error.is_config());
        assert_mentions(error, &[fix]);
    }
    assert!(!bench.folder().join("tape").exists());
}

#[test]
fn a_chain_from_yaml_passes_on_its_warnings() {
    let (sender, warnings) = std::sync::mpsc::channel();
    let notices =
        holodeck_mcp::Notices::new(move |notice| sender.send(format!("{notice:?}")).unwrap());
    let _ = Chain::from_yaml("- cache: {tools: []}", &notices).unwrap();
    assert!(warnings.try_recv().unwrap().contains("has no effect"));
}
