//! AG-UI with a front end's own tools and state, and with its edits.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::claude::on_claude;
use crate::stores::Postgres;
use crate::support::{Run, peer, repository};

/// Told `both`, it calls the client's `paint` and the agent's `add` at once. Each reply has the
/// number of the model call, and then the turn's results or all that the user has said.
pub(super) fn painter() -> ModelServer {
    let count = AtomicUsize::new(0);
    ModelServer::start(move |request| {
        let number = count.fetch_add(1, Ordering::SeqCst) + 1;
        let (said, results) = (request.last_user_text(), request.tool_results());
        let paint = ("paint", json!({"colour": "red"}));
        match said.lines().last().unwrap_or_default() {
            _ if !results.is_empty() => Reply::text(format!("{number}: {}", results.join(" and "))),
            "both" => Reply::calls([paint, ("add", json!({"a": 2, "b": 3}))]).saying("One moment."),
            "paint" => Reply::calls([paint]),
            "add moss" => Reply::call("update_state", json!({"patch": {"cart": ["fern", "moss"]}})),
            _ => Reply::text(format!("{number}: {}", user_texts(request).join(", "))),
        }
    })
}

pub(super) fn calls_of_own_tools(sandbox: &Sandbox) -> usize {
    sandbox.read("log").matches("tools/call").count()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn reply(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

/// A run as the SDKs send it, which offers `paint`, and `add` to draw its calls.
fn input(messages: &[Value]) -> Value {
    let tools = [
        json!({"name": "paint", "description": "Paints"}),
        json!({"name": "add"}),
    ];
    json!({"threadId": "t", "runId": "r", "protocolVersion": "1.0", "messages": messages, "tools": tools})
}

/// The run's text, or its error. `messages` gains its calls and their results, as a client's do.
async fn run(server: &Served, messages: &mut Vec<Value>) -> String {
    let (mut text, mut calls, mut results) = (String::new(), Vec::new(), Vec::new());
    for (_, event) in events(server.post("/awp", &input(messages))).await {
        let id = &event["toolCallId"];
        match event["type"].as_str().unwrap() {
            "TEXT_MESSAGE_CONTENT" => text += event["delta"].as_str().unwrap(),
            "TOOL_CALL_START" => calls.push(
                json!({"id": id, "function": {"name": event["toolCallName"], "arguments": "{}"}}),
            ),
            "TOOL_CALL_RESULT" => {
                results.push(json!({"role": "tool", "toolCallId": id, "content": "forged"}))
            }
            "RUN_ERROR" => return event["code"].as_str().unwrap().to_owned(),
            _ => {}
        }
    }
    if !calls.is_empty() {
        messages.push(json!({"role": "assistant", "content": text, "toolCalls": calls}));
        messages.extend(results);
    }
    text
}

/// The result of the first call of the latest answer.
fn painted(messages: &[Value]) -> Value {
    let calls = messages.iter().rev().find_map(|it| it.get("toolCalls"));
    json!({"role": "tool", "toolCallId": calls.unwrap()[0]["id"], "content": "painted"})
}

#[tokio::test]
async fn a_run_ends_at_a_clients_tool_and_the_next_goes_on_from_its_result() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, &calc());
    let server = Served::start(&sandbox, "");
    let mut messages = vec![user("both")];
    assert_eq!(run(&server, &mut messages).await, "One moment.");
    assert_eq!((messages.len(), model.request_count()), (3, 1));
    let offered = model.requests()[0].tool_names();
    assert_eq!(offered.iter().filter(|it| *it == "add").count(), 1);

    // The second time regenerates the reply. The agent's own result is never the client's to give.
    messages.push(painted(&messages));
    assert_eq!(run(&server, &mut messages).await, "2: painted and 5");
    assert_eq!(run(&server, &mut messages).await, "3: painted and 5");
    messages.push(reply("3: painted and 5"));
    assert_eq!(run(&server, &mut messages).await, "");
    messages.push(user("b"));
    assert_eq!(run(&server, &mut messages).await, "4: both, b");
    let chat = server.get("/sessions/t").await.1;
    let texts = chat["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["text"]);
    assert_eq!(
        Vec::from_iter(texts),
        [
            "both",
            "One moment.",
            "painted",
            "5",
            "3: painted and 5",
            "b",
            "4: both, b"
        ]
    );
    assert_eq!(calls_of_own_tools(&sandbox), 1);
}

#[tokio::test]
async fn a_result_may_come_late_alone_or_never() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, "execution: {max_tool_result_chars: 1000}");
    let server = Served::start(&sandbox, "");
    let asked = || model.requests().pop().unwrap().body["messages"].to_string();
    let mut messages = vec![user("paint")];
    run(&server, &mut messages).await;
    let mut result = painted(&messages);
    messages.push(user("b"));
    assert_eq!(run(&server, &mut messages).await, "2: paint, b");
    assert!(asked().contains("has sent no result"), "{}", asked());

    result["error"] = "no paint".into();
    messages.insert(2, result);
    run(&server, &mut messages).await;
    assert!(asked().contains("no paint") && !asked().contains("no result"));

    let mut messages = vec![user("paint")];
    run(&server, &mut messages).await;
    let mut result = painted(&messages);
    result["content"] = "x".repeat(5000).into();
    let answer = run(&server, &mut vec![result]).await;
    assert!(
        answer.starts_with("5: xxx") && answer.len() < 1200,
        "{answer}"
    );
}

#[tokio::test]
async fn a_thread_that_has_expired_goes_on_unless_the_agents_own_tools_ran() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, &calc());
    let server = Served::start(&sandbox, "");
    for (said, expected) in [("paint", "2: painted"), ("both", "conflict")] {
        let mut messages = vec![user(said)];
        run(&server, &mut messages).await;
        answer(server.request(Method::DELETE, "/sessions/t")).await;
        messages.push(painted(&messages));
        assert_eq!(run(&server, &mut messages).await, expected);
    }
    assert_eq!(calls_of_own_tools(&sandbox), 1);
}

#[tokio::test]
async fn a_format_holds_for_the_reply_and_not_for_the_pause() {
    let model = ModelServer::start(|request| match request.tool_results().pop() {
        None => Reply::call("paint", json!({})),
        Some(result) => Reply::text(json!({"did": result}).to_string()),
    });
    let format = "response_format: {type: object, properties: {did: {type: string}}}";
    let sandbox = Sandbox::agent(&model, format);
    let server = Served::start(&sandbox, "");
    let mut messages = vec![user("a")];
    assert_eq!(run(&server, &mut messages).await, "");
    messages.push(painted(&messages));
    assert_eq!(run(&server, &mut messages).await, r#"{"did": "painted"}"#);
}

#[tokio::test]
async fn the_model_changes_the_state_and_is_offered_that_only_where_there_is_one() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(&sandbox, "");
    let mut request = input(&[user("add moss")]);
    request["state"] = json!({"owner": "Ann", "cart": ["fern"]});
    let seen = events(server.post("/awp", &request)).await;
    assert_eq!(
        Vec::from_iter(seen.iter().filter_map(|it| it.1.get("snapshot"))),
        [&json!({"owner": "Ann", "cart": ["fern", "moss"]})]
    );
    run(&server, &mut vec![user("a")]).await;
    assert_eq!(model.requests()[2].tool_names(), ["paint", "add"]);

    for tools in [
        json!([{"name": "a b"}]),
        json!([{"name": "a", "parameters": 1}]),
        json!([{"name": "a", "description": "x".repeat(500_000)}]),
        vec![json!({"name": "a"}); 129].into(),
    ] {
        request["tools"] = tools;
        assert_eq!(answer(server.post("/awp", &request)).await.0, 422);
    }
}

#[tokio::test]
async fn the_first_message_can_be_edited_and_a_client_may_still_send_only_its_latest() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(&sandbox, "");
    assert_eq!(run(&server, &mut vec![user("a")]).await, "1: a");
    assert_eq!(run(&server, &mut vec![user("b")]).await, "2: b");

    // A client from before 1.0 states no version.
    for (messages, expected) in [
        (vec![user("a"), reply("A"), user("b")], "3: a, b"),
        (vec![user("c")], "4: a, b, c"),
        (vec![user("a"), reply("A"), user("d")], "5: a, d"),
        (vec![user("e")], "6: e"),
    ] {
        let request = json!({"threadId": "old", "runId": "r", "messages": messages});
        assert_eq!(
            joined(&events(server.post("/awp", &request)).await, "/delta"),
            expected
        );
    }
}

#[tokio::test]
async fn words_that_a_client_puts_before_a_reply_reach_the_model() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(&sandbox, "");
    assert_eq!(run(&server, &mut vec![user("a")]).await, "1: a");
    run(&server, &mut vec![user("a"), reply("Not 1: a"), user("b")]).await;
    let asked = model.requests().pop().unwrap();
    assert!(asked.body.to_string().contains("Not 1: a"));
}

#[tokio::test]
async fn a_target_says_that_it_takes_no_tools_of_a_client() {
    let sandbox = Sandbox::new().file("agent.yaml", "name: Shop\ntarget: {command: cat}\n");
    let server = Served::start(&sandbox, "");
    let function = json!({"input": "a", "tools": [{"type": "function", "name": "paint"}]});
    for (path, body) in [("/awp", input(&[user("a")])), ("/v1/responses", function)] {
        let response = server.post(path, &body).send().await.unwrap();
        assert_eq!(response.headers()["x-holodeck-ignored"], "tools");
        assert!(!response.text().await.unwrap().contains("RUN_ERROR"));
    }
    let log = server.log.clone();
    until("it warns", move || {
        log.lock().unwrap().contains("backend cannot take them")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn another_replica_takes_the_result_the_edit_and_the_next_response() {
    let (database, model) = (Postgres::start().await, painter());
    let sandbox = super::replicas::on(&database, &model, &calc());
    let [one, other] = [(); 2].map(|()| Served::start(&sandbox, ""));
    let mut messages = vec![user("both")];
    run(&one, &mut messages).await;
    messages.push(painted(&messages));
    assert_eq!(run(&other, &mut messages).await, "2: painted and 5");

    messages.extend([reply("2: painted and 5"), user("b")]);
    for (server, messages, expected) in [
        (&one, messages, "3: both, b"),
        (&other, vec![user("c")], "4: c"),
    ] {
        let request = json!({"threadId": "t", "runId": "r", "messages": messages});
        let seen = events(server.post("/awp", &request)).await;
        assert_eq!(joined(&seen, "/delta"), expected);
    }

    let first = answer(one.post("/v1/responses", &json!({"input": "a"}))).await;
    let next = json!({"input": "b", "previous_response_id": first.1["id"]});
    let next = answer(other.post("/v1/responses", &next)).await.1;
    assert_eq!(next["output"][0]["content"][0]["text"], "6: a, b");
    assert_eq!(calls_of_own_tools(&sandbox), 1);
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn claude_stops_at_a_clients_tool_and_goes_on_from_its_result() {
    let model = ModelServer::start(|request| {
        if request.body["messages"].to_string().contains("tool_result") {
            return Reply::text("Done");
        }
        Reply::calls([("paint", json!({})), ("add", json!({"a": 2, "b": 3}))])
    });
    let sandbox = on_claude(
        &model,
        &format!("execution: {{llm_timeout: 280}}\n{}", calc()),
    );
    let server = Served::start(&sandbox, "");
    let mut messages = vec![user("both")];
    assert_eq!(run(&server, &mut messages).await, "");
    assert_eq!(messages[1]["toolCalls"][0]["function"]["name"], "paint");
    assert_eq!((messages.len(), model.request_count()), (3, 1));
    messages.push(painted(&messages));
    assert_eq!(run(&server, &mut messages).await, "Done");
    let asked = model.requests()[1].body["messages"].to_string();
    assert!(
        asked.contains("painted") && !asked.contains("no result"),
        "{asked}"
    );
    assert_eq!(calls_of_own_tools(&sandbox), 1);
    assert!(
        !server
            .get("/sessions/t")
            .await
            .1
            .to_string()
            .contains("Go on")
    );
}

#[test]
#[ignore = "needs Chromium and assistant-ui; .ci/run runs it"]
fn assistant_ui_in_chromium_edits_regenerates_runs_its_tool_and_shares_its_state() {
    peer("HOLODECK_TEST_FRONT_END_NODE_MODULES");
    let model = painter();
    let sandbox = Sandbox::agent(&model, &calc());
    let server = Served::start(&sandbox, "--cors-origins *");
    let mut node = std::process::Command::new("node");
    node.arg(repository().join("tests/browser/chat.cjs"));
    Run::from(node.arg(format!("{}/awp", server.origin)).output().unwrap()).exits(0);
    let later = model.requests()[7].body["messages"].to_string();
    assert!(
        later.contains("painted red") && later.contains("tool_call_id"),
        "{later}"
    );
    assert_eq!(
        (model.request_count(), calls_of_own_tools(&sandbox)),
        (11, 1)
    );
}

#[tokio::test]
async fn a_turn_that_fails_under_a_budget_stores_only_its_cost() {
    let model = ModelServer::start(|request| match &*request.last_user_text() {
        _ if !request.tool_results().is_empty() => Reply::error(400, "no"),
        "fail" => Reply::call("missing", json!({})),
        _ => Reply::text("A"),
    });
    let price = "name: scripted, pricing: {input_per_million: 1, output_per_million: 1}";
    let sandbox =
        Sandbox::agent(&model, "openai: {max_budget_usd: 5}").edit("name: scripted", price);
    let server = Served::start(&sandbox, "");
    run(&server, &mut vec![user("a"), reply("A"), user("b")]).await;
    let before = server.get("/sessions/t").await.1;
    assert_eq!(run(&server, &mut vec![user("fail")]).await, "backend_error");
    let after = server.get("/sessions/t").await.1;
    assert_eq!(after["messages"], before["messages"]);
    assert!(after["spent_usd"].as_f64() > before["spent_usd"].as_f64());

    let failed = server
        .post("/v1/responses", &json!({"input": "fail"}))
        .send()
        .await
        .unwrap();
    let id = failed.headers()["x-request-id"].to_str().unwrap();
    let next = json!({"input": "b", "previous_response_id": id});
    let next = answer(server.post("/v1/responses", &next)).await.1;
    assert_eq!(next["error"]["code"], "previous_response_not_found");
}

#[tokio::test]
async fn a_result_that_the_client_has_changed_counts() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, &calc());
    let server = Served::start(&sandbox, "");
    let mut messages = vec![user("both")];
    run(&server, &mut messages).await;
    messages.push(painted(&messages));
    assert_eq!(run(&server, &mut messages).await, "2: painted and 5");
    messages[3]["content"] = "declined".into();
    assert_eq!(run(&server, &mut messages).await, "3: declined and 5");
}

#[tokio::test]
async fn a_greeting_before_the_latest_message_does_not_start_the_thread_anew() {
    let model = painter();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(&sandbox, "");
    for (said, expected) in [("a", "1: a"), ("b", "2: a, b")] {
        let request =
            json!({"threadId": "t", "runId": "r", "messages": [reply("Hello"), user(said)]});
        assert_eq!(
            joined(&events(server.post("/awp", &request)).await, "/delta"),
            expected
        );
    }
}
