//! The official clients, Schemathesis, and the backends that are not HTTP.

use holodeck_mcp_fixtures::started;

use super::*;
use crate::claude::on_claude;
use crate::support::{Run, peer, repository};

fn holds_a_conversation(protocol: &str, client: &str, reply: &str) {
    let model = model();
    let modules = [
        "HOLODECK_TEST_SERVE_NODE_MODULES",
        "HOLODECK_TEST_MCP_NODE_MODULES",
    ]
    .map(peer)
    .join(":");
    let sandbox = Sandbox::agent(&model, &calc())
        .env("HOLODECK_SERVE_TOKEN", "fake-token-1")
        .env("NODE_PATH", modules);
    let server = Served::start(&sandbox, &format!("--protocol {protocol}"));
    let mut node = sandbox.program(&peer("HOLODECK_TEST_MCP_NODE"));
    node.arg(repository().join("tests/e2e/serve/clients.cjs"))
        .args([client, &server.origin, "fake-token-1", ADD, "fail", "b"]);
    let turns: Value =
        serde_json::from_str(&Run::from(node.output().unwrap()).exits(0).stdout).unwrap();
    assert_eq!(
        (&turns[0]["reply"], &turns[0]["tools"]),
        (&json!(reply), &json!(["add"])),
        "{turns}"
    );
    assert!(
        turns[0]["pieces"]
            .as_array()
            .unwrap()
            .ends_with(&[json!("It i"), json!("s 5.")]),
        "{turns}"
    );
    assert!(
        turns[1]["error"].to_string().contains("the model says no"),
        "{turns}"
    );
    assert_eq!(
        (&turns[2]["reply"], model.request_count()),
        (&json!(format!("{ADD}, b")), 4)
    );
}

#[test]
#[ignore = "needs the openai package from npm; .ci/run runs it"]
fn the_openai_sdk_holds_a_streamed_conversation() {
    holds_a_conversation("openai", "openai", "One moment.\n\nIt is 5.");
}

#[test]
#[ignore = "needs the openai package from npm; .ci/run runs it"]
fn the_openai_sdk_chains_streamed_responses() {
    holds_a_conversation("openai", "responses", "One moment.\n\nIt is 5.");
}

#[test]
#[ignore = "needs @ag-ui/client from npm; .ci/run runs it"]
fn the_ag_ui_client_holds_a_streamed_conversation() {
    holds_a_conversation("ag-ui", "ag-ui", "It is 5.");
}

#[test]
#[ignore = "needs the MCP SDK's client from npm; .ci/run runs it"]
fn the_mcp_client_holds_a_streamed_conversation_in_both_eras() {
    ["legacy", "2026-07-28"]
        .into_iter()
        .for_each(|era| holds_a_conversation("mcp", era, "It is 5."));
}

#[test]
#[ignore = "needs Schemathesis; .ci/run runs it"]
fn schemathesis_finds_no_server_error_and_nothing_undocumented() {
    let model = ModelServer::start(|_| Reply::text("Hello"));
    let sandbox = Sandbox::agent(&model, "").env("HOLODECK_SERVE_TOKEN", "fake-token-1");
    let server = Served::start(&sandbox, "--protocol rest");
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut command = sandbox.program(&peer("HOLODECK_TEST_SCHEMATHESIS"));
    command.args([
        "run",
        &format!("{}/openapi.json", server.origin),
        "--checks",
        checks,
    ]);
    command.args(["--header", "Authorization: Bearer fake-token-1"]);
    command.args(
        "--seed 1 --max-examples 15 --phases coverage,fuzzing --suppress-health-check all"
            .split(' '),
    );
    Run::from(command.output().unwrap())
        .exits(0)
        .says("Tested: 12");
    assert!(
        model.request_count() >= 10,
        "too few requests were good enough to reach the model"
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn claude_streams_shares_its_tools_and_goes_on_from_the_history() {
    let opening = [
        json!({"type": "message_start", "message": {"id": "m", "role": "assistant", "model": "m", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "First words"}}),
    ];
    let opening = opening.map(|event| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    });
    let model = ModelServer::start(move |request| match request.tool_results().pop() {
        _ if request.last_user_text() == "stall" => Reply::raw(opening.clone()).then_hang(),
        None => Reply::call("count", json!({})),
        Some(count) => Reply::text(format!("Count {count}")),
    });
    let sandbox = on_claude(
        &model,
        &format!(
            "claude: {{max_concurrent_sessions: 1}}\nexecution: {{llm_timeout: 280}}\n{}",
            calc()
        ),
    );
    let server = Served::start(&sandbox, "--protocol rest");
    let seen = events(server.post(STREAM, &turn("opening line"))).await;
    assert_eq!(
        [joined(&seen, "/name"), joined(&seen, "/delta")],
        ["count", "Count 1"]
    );

    let stalled = server.stalled_turn().await;
    let mut waiting = server
        .post(STREAM, &json!({"message": "another"}))
        .send()
        .await
        .unwrap();
    assert_eq!(
        sandbox.path("tmp").read_dir().unwrap().count(),
        1,
        "each process has a folder"
    );
    drop(stalled);
    read_until(&mut waiting, "Count 2").await;
    assert_eq!(server.say("again").await, "Count 3");
    let asked = model.requests().pop().unwrap().body["messages"].to_string();
    assert!(
        asked.contains("opening line")
            && !asked.contains("\"stall")
            && !asked.contains("\"another"),
        "{asked}"
    );
    assert_eq!(started(&sandbox.path("log")).len(), 1);
}

#[tokio::test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
async fn the_local_model_streams() {
    let sandbox = crate::first_run::shipped("agent.yaml")
        .edit("\ntools:", "\nexecution: {llm_timeout: 280}\ntools:");
    let server = Served::start(&sandbox, "--protocol rest");
    let seen = events(server.post(
        "/agent/plant-shop/chat/stream",
        &turn("How many days do I have to return a plant?"),
    ))
    .await;
    assert!(
        seen.iter()
            .filter(|(name, _)| name == "message_delta")
            .count()
            > 3,
        "{seen:?}"
    );
    assert!(
        joined(&seen, "/delta").contains("30 days")
            && joined(&seen, "/delta").trim() == joined(&seen, "/content").trim()
    );
}
