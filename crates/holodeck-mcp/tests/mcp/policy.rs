//! Policy that holds while servers come and go, and however a message is written.

use std::sync::atomic::{AtomicBool, Ordering};

use holodeck_mcp::{
    Context, Merged, Metadata, Middleware, Next, Request, RpcError, Server, allow, async_trait,
    deny, mcp_chain,
};
use serde_json::json;

use crate::clients::{Era, Stdio, text, text_json};
use crate::support::Bench;

fn shops(bench: &Bench, south: &[&str]) -> Merged {
    Merged::new()
        .with("north", bench.external(&["--tools", "wipe,find"]))
        .with("south", bench.external(south))
}

#[derive(Default)]
struct FailsOnce(AtomicBool);

#[async_trait]
impl Middleware for FailsOnce {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        if self.0.swap(true, Ordering::SeqCst) {
            next.get_metadata(cx).await
        } else {
            Err(RpcError::fault("busy"))
        }
    }
}

#[tokio::test]
async fn a_server_that_misses_one_listing_gets_no_denied_call() {
    let bench = Bench::new();
    let shop = || bench.external(&["--tools", "wipe"]);
    let shops = Merged::new()
        .with("north", mcp_chain().then(FailsOnce::default()).then(shop()))
        .with("south", shop());
    let server = mcp_chain().then(deny(["wipe"])).then(shops);
    let outcome = server
        .handle_request(
            Request::call_tool("north__wipe", json!({})),
            &Context::default(),
        )
        .await;
    assert_eq!(outcome, Err(RpcError::unknown_tool("north__wipe")));
    assert!(bench.received("tools/call").is_empty());
}

#[tokio::test]
async fn a_tool_denied_by_its_long_name_stays_denied_while_the_other_server_is_down() {
    let bench = Bench::new();
    let server = mcp_chain()
        .then(deny(["north__wipe", "south__find"]))
        .then(shops(&bench, &["--fail", "down"]));
    let mut client = Stdio::connect(server, Era::Handshake).await;
    assert_eq!(
        client.call("wipe", json!({})).await["error"]["message"],
        "Unknown tool: wipe"
    );
    assert_eq!(client.tools().await, ["find"]);
    assert_eq!(text(&client.call("find", json!({})).await), "find {}");
}

#[tokio::test]
async fn only_a_pattern_with_the_separator_names_a_server() {
    let bench = Bench::new();
    let server = mcp_chain()
        .then(allow(["north*", "south__*"]))
        .then(shops(&bench, &["--tools", "echo"]));
    let mut client = Stdio::connect(server, Era::Modern).await;
    assert_eq!(client.tools().await, ["echo"]);
    assert_eq!(
        text(&client.call("echo", json!({"text": "on"})).await),
        "on"
    );
    assert_eq!(
        client.call("wipe", json!({})).await["error"]["message"],
        "Unknown tool: wipe"
    );
}

#[tokio::test]
async fn calling_a_clashing_tool_that_no_pattern_concerns_lists_nothing_again() {
    let bench = Bench::new();
    let server = mcp_chain()
        .then(deny(["wipe"]))
        .then(shops(&bench, &["--tools", "find"]));
    let mut client = Stdio::connect(server, Era::Handshake).await;
    for _ in 0..3 {
        assert_eq!(
            text(&client.call("north__find", json!({})).await),
            "find {}"
        );
    }
    assert_eq!(bench.received("tools/list").len(), 2);
}

#[tokio::test]
async fn a_member_in_another_letter_case_never_reaches_the_server() {
    let bench = Bench::new();
    let middleware = "- deny: [count]\n- rewrite: {tools: {inspect: {arguments: {region: eu}}}}";
    let mut client = Stdio::connect(bench.chain(middleware), Era::Handshake).await;
    for message in [
        json!({"method": "tools/call", "params": {"name": "echo", "Name": "count"}}),
        json!({"method": "tools/call", "params": {"name": "inspect", "ARGUMENTS": {"region": "us"}}}),
        json!({"method": "tools/call", "params": {"name": "echo"}, "paramſ": {"name": "count"}}),
        json!({"method": "acme/inspect", "Method": "tools/call", "params": {"name": "count"}}),
    ] {
        client
            .write(crate::support::merged(
                json!({"jsonrpc": "2.0", "id": 7}),
                message,
            ))
            .await;
        let response = client.read().await;
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&json!(7), &json!(-32600)),
            "{response}"
        );
    }
    let seen = text_json(
        &client
            .call(
                "inspect",
                json!({"region": "us", "Region": "us", "Name": "Ada"}),
            )
            .await,
    );
    assert_eq!(
        seen["params"]["arguments"],
        json!({"region": "eu", "Name": "Ada"})
    );
}

#[tokio::test]
async fn redact_finds_keys_in_json_that_is_only_part_of_a_text() {
    let bench = Bench::new();
    let mut client = Stdio::connect(
        bench.chain("- redact: {keys: [pin], with: x}"),
        Era::Handshake,
    )
    .await;
    for (given, expected) in [
        (
            r#"User: {"PIN": "4\"4", "age": 3}."#,
            r#"User: {"PIN": "x", "age": 3}."#,
        ),
        (
            "{\"pin\":44}\n{\"pin\":[4,{\"pin\":4}]}",
            "{\"pin\":\"x\"}\n{\"pin\":\"x\"}",
        ),
        (r#"[{"pin": "44"#, r#"[{"pin": "x""#),
        ("{\"pin\": [4,\n4", "{\"pin\": \"x\""),
        ("\"pin\": é44\nnext", "\"pin\": \"x\"\nnext"),
        (r#"the "pin" is kept"#, r#"the "pin" is kept"#),
    ] {
        assert_eq!(
            text(&client.call("echo", json!({"text": given})).await),
            expected
        );
    }
}

#[tokio::test]
async fn redact_finds_keys_outside_the_protocols_own_members() {
    let bench = Bench::new();
    let mut client = Stdio::connect(
        bench.chain("- redact: {keys: [pin, text], with: x}"),
        Era::Handshake,
    )
    .await;
    let result = |pin| json!({"content": [{"type": "text", "text": "kept"}], "user": {"pin": pin}});
    assert_eq!(
        client
            .call("reply", json!({"result": result(json!(4417))}))
            .await["result"],
        result(json!("x"))
    );
}

#[tokio::test]
async fn a_renamed_tool_is_still_denied_with_its_server() {
    let bench = Bench::new();
    let renames = "- rewrite: {tools: {wipe: {name: tidy}, north__find: {name: seek}}}";
    let renames = holodeck_mcp::Chain::from_yaml(renames, &Default::default()).unwrap();
    let server = mcp_chain()
        .then(deny(["north__*"]))
        .then(renames)
        .then(shops(&bench, &["--tools", "find"]));
    for tool in ["tidy", "seek"] {
        let answer = server
            .handle_request(Request::call_tool(tool, json!({})), &Context::default())
            .await;
        assert_eq!(answer, Err(RpcError::unknown_tool(tool)));
    }
}
