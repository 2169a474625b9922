//! What passes through the proxy, between each era of client and of server.

use holodeck_core::MAX_MESSAGE_BYTES;
use holodeck_mcp::{deny, mcp_chain};
use serde_json::{Value, json};

use crate::clients::{Era, Stdio, text, text_json, tool};
use crate::support::{Bench, eventually};

#[tokio::test]
async fn unknown_fields_meta_methods_and_errors_pass_both_ways() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let mut client = Stdio::connect(bench.external(server), era).await;
        let greeting = &client.greeting["result"];
        assert_eq!(
            (&greeting["x-greeting"], &greeting["instructions"]),
            (&json!("hello"), &json!("Use fixture."))
        );
        assert!(greeting["capabilities"]["experimental"]["acme/shelves"].is_object());

        let seen = client
            .request(
                "acme/inspect",
                json!({"_meta": {"acme/tag": "k"}, "x": [1.5, null]}),
            )
            .await;
        let seen = &seen["result"]["seen"]["params"];
        assert_eq!(
            (&seen["_meta"]["acme/tag"], &seen["x"]),
            (&json!("k"), &json!([1.5, null]))
        );
        assert_eq!(
            client
                .request("tools/list", json!({"_meta": {"acme/tag": "k"}}))
                .await["result"]["_meta"],
            json!({"acme/tag": "k"})
        );

        let result = json!({"content": [{"type": "hologram", "x": u64::MAX}], "_meta": {"acme/tag": "k"}, "resultType": "complete"});
        let response = client
            .call("reply", json!({"result": result, "x-top": 1}))
            .await;
        assert_eq!(
            response,
            json!({"jsonrpc": "2.0", "id": 1, "result": result, "x-top": 1})
        );
        let error = json!({"code": 77, "message": "no", "data": {"why": [1]}, "x-hint": "later"});
        assert_eq!(
            client.call("reply", json!({"error": error})).await["error"],
            error
        );
        assert_eq!(
            client.request("acme/none", json!({})).await["error"]["code"],
            -32601
        );
    }
}

#[tokio::test]
async fn resources_prompts_and_completions_pass() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let mut client = Stdio::connect(bench.external(server), era).await;
        for (method, params, pointer, expected) in [
            (
                "resources/list",
                json!({}),
                "/resources/0/uri",
                "note://fixture/today",
            ),
            (
                "resources/templates/list",
                json!({}),
                "/resourceTemplates/0/name",
                "day",
            ),
            (
                "resources/read",
                json!({"uri": "note://fixture/x"}),
                "/contents/0/text",
                "a note of fixture",
            ),
            ("prompts/list", json!({}), "/prompts/0/name", "greet"),
            (
                "prompts/get",
                json!({"name": "greet", "arguments": {"who": "Ada"}}),
                "/messages/0/content/text",
                "Greet Ada from fixture",
            ),
            (
                "completion/complete",
                json!({"ref": {"name": "greet"}}),
                "/completion/values/1",
                "greet",
            ),
        ] {
            let result = client.request(method, params).await["result"].take();
            assert_eq!(result.pointer(pointer).unwrap(), expected);
            if era == Era::Modern {
                assert_eq!(result["resultType"], "complete");
                assert_eq!(
                    result["ttlMs"].is_u64(),
                    method.starts_with("resources") || method == "prompts/list"
                );
            }
        }
        let missing = client
            .request("resources/read", json!({"uri": "x:y"}))
            .await;
        assert_eq!(
            missing["error"]["code"],
            if era == Era::Handshake && server.is_empty() {
                -32002
            } else {
                -32602
            }
        );
    }
}

#[tokio::test]
async fn a_server_learns_its_only_clients_own_revision_and_capabilities() {
    let bench = Bench::new();
    let client = Stdio::connect(bench.external(&[]), Era::Handshake).await;
    assert_eq!(
        bench.received("initialize")[0]["params"],
        crate::clients::hello()
    );
    assert_eq!(client.greeting["result"]["protocolVersion"], "2025-06-18");
}

#[tokio::test]
async fn a_filter_removes_only_its_tool_from_the_list() {
    let bench = Bench::new();
    let mut direct = Stdio::connect(bench.external(&[]), Era::Handshake).await;
    let mut expected = direct.request("tools/list", json!({})).await;
    assert_eq!(
        (&expected["result"]["x-shelf"], &expected["result"]["ttlMs"]),
        (&json!("top"), &json!(5000))
    );
    assert_eq!(
        expected["result"]["tools"]
            .as_array_mut()
            .unwrap()
            .remove(1)["name"],
        "add"
    );

    let mut filtered = Stdio::connect(
        mcp_chain().then(deny(["add"])).then(bench.external(&[])),
        Era::Handshake,
    )
    .await;
    assert_eq!(filtered.request("tools/list", json!({})).await, expected);
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_under_the_id_it_knows() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let mut client = Stdio::connect(bench.external(server), era).await;
        let mut slow = tool("slow", json!({"steps": 1, "ms": 100_000}));
        slow["_meta"] = json!({"progressToken": "mine"});
        client.send(8, "tools/call", slow).await;
        // This comes long before the call ends.
        assert_eq!(client.read().await["params"]["progressToken"], "mine");
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 8}})).await;
        eventually("the server is told", || {
            !bench.received("notifications/cancelled").is_empty()
        })
        .await;
        let upstream = &bench.received("tools/call")[0]["id"];
        assert_ne!(upstream, 8);
        assert_eq!(
            bench.received("notifications/cancelled")[0]["params"]["requestId"],
            *upstream
        );
        client.call("count", json!({})).await;
        assert_eq!(
            client.other,
            [Value::Null; 0],
            "a cancelled request gets no response"
        );
    }
}

#[tokio::test]
async fn roots_are_asked_of_the_only_client_and_its_notifications_pass() {
    let bench = Bench::new();
    let mut client = Stdio::connect(bench.external(&[]), Era::Handshake).await;
    client
        .send(
            1,
            "tools/call",
            tool("ask", json!({"method": "roots/list"})),
        )
        .await;
    let question = client.read().await;
    assert_eq!(question["method"], "roots/list");
    client.write(json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": 5, "message": "none"}})).await;
    assert_eq!(
        text_json(&client.read().await),
        json!({"error": {"code": 5, "message": "none"}})
    );

    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/acme", "params": {"a": 1}, "x-top": 2});
    client.write(&notice).await;
    eventually("it arrives", || {
        bench.received("notifications/acme") == [notice.clone()]
    })
    .await;
}

#[tokio::test]
async fn log_messages_pass_at_the_level_the_client_chose() {
    let bench = Bench::new();
    let log = |level| json!({"method": "notifications/message", "params": {"level": level, "data": level}});
    let mut client = Stdio::connect(bench.external(&["--modern"]), Era::Handshake).await;
    assert_eq!(
        client
            .request("logging/setLevel", json!({"level": "warning"}))
            .await["result"],
        json!({})
    );
    client.call("notify", log("info")).await;
    client.call("notify", log("error")).await;
    assert_eq!(
        client.notification("notifications/message").await["params"]["data"],
        "error"
    );
    assert_eq!(
        bench.received("tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/logLevel"],
        "warning"
    );

    let mut client = Stdio::connect(bench.external(&[]), Era::Modern).await;
    client.call("notify", log("error")).await;
    let mut params = tool("notify", log("info"));
    params["_meta"] = json!({"io.modelcontextprotocol/logLevel": "info"});
    client.request("tools/call", params).await;
    assert_eq!(
        client.notification("notifications/message").await["params"]["data"],
        "info"
    );
}

#[tokio::test]
async fn structured_content_that_is_no_object_is_wrapped_for_an_older_client_only() {
    for (era, expected) in [
        (Era::Handshake, json!({"result": [1]})),
        (Era::Modern, json!([1])),
    ] {
        let bench = Bench::new();
        let mut client = Stdio::connect(bench.external(&["--modern"]), era).await;
        let response = client
            .call(
                "reply",
                json!({"result": {"content": [], "structuredContent": [1]}}),
            )
            .await;
        assert_eq!(response["result"]["structuredContent"], expected);
    }
}

#[tokio::test]
async fn a_bad_message_gets_an_error_and_the_client_goes_on() {
    let bench = Bench::new();
    let mut client = Stdio::connect(bench.external(&[]), Era::Handshake).await;
    let huge = format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"ping","params":{{"x":"{}"}}}}"#,
        "x".repeat(MAX_MESSAGE_BYTES)
    );
    let future = r#"{"jsonrpc":"2.0","id":5,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2099-01-01"}}}"#;
    for (line, code, id) in [
        ("hello", -32700, json!(null)),
        (r#"{"id":4}"#, -32600, json!(4)),
        (future, -32022, json!(5)),
        (&huge, -32600, json!(7)),
    ] {
        client.write(line).await;
        let response = client.read().await;
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &id)
        );
    }
    assert_eq!(text(&client.call("count", json!({})).await), "1");
}

#[tokio::test]
async fn a_batch_gets_a_batch() {
    let bench = Bench::new();
    let mut client = Stdio::connect(bench.external(&[]), Era::Handshake).await;
    let add = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": tool("add", json!({"a": 1, "b": 2}))});
    client
        .write(json!([add, {"jsonrpc": "2.0", "method": "notifications/acme"}, 5]))
        .await;
    let responses = client.read().await;
    assert_eq!(
        (
            text(&responses[0]),
            &responses[1]["error"]["code"],
            &responses[2]
        ),
        ("3", &json!(-32600), &Value::Null)
    );
}
