//! The middleware of a chain file.

use std::time::Duration;

use holodeck_core::{CallStatus, Checker, ToolOutput};
use holodeck_mcp::{Chain, Context, Next, Request, RpcError, Server, Tools, check_tool};
use serde_json::{Value, json};

use crate::clients::{Era, Site, Stdio, hello, names, text, text_json, tool};
use crate::support::{Bench, assert_mentions, call, eventually, merged, tool_names};

const CALLERS: &str = "- auth: [{name: admin, token: admin-4417}, {name: guest, token: guest-9921, tools: [count, echo]}]";

async fn client(bench: &Bench, middleware: &str) -> Stdio {
    Stdio::connect(bench.chain(middleware), Era::Handshake).await
}

#[tokio::test]
async fn a_denied_tool_is_neither_listed_nor_callable_by_any_means() {
    for middleware in ["- deny: ['c*', typo]", "- allow: [echo, typo]"] {
        let bench = Bench::new();
        let mut client = client(&bench, middleware).await;
        assert!(!client.tools().await.contains(&"count".to_owned()));
        assert_eq!(
            client.call("count", json!({})).await["error"],
            json!({"code": -32602, "message": "Unknown tool: count"})
        );
        assert_eq!(
            client
                .request("tools/call", json!({"name": ["count"]}))
                .await["error"]["code"],
            -32602
        );
        client
            .write(json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "count"}}))
            .await;
        assert_eq!(
            text(&client.call("echo", json!({"text": "on"})).await),
            "on"
        );
        assert_eq!(bench.received("tools/call").len(), 1);
        assert_mentions(bench.warnings(), &["`typo`", "matches no tool"]);
    }
}

#[tokio::test]
async fn auth_admits_known_tokens_only_and_a_session_stays_its_openers() {
    let bench = Bench::new();
    let site = Site::start(bench.chain(CALLERS)).await;
    for token in [None, Some("wrong")] {
        for (era, method, params) in [
            (Era::Handshake, "initialize", hello()),
            (Era::Modern, "tools/list", json!({})),
            (Era::Modern, "tools/call", tool("echo", json!({}))),
        ] {
            let response = site
                .stranger(era, token)
                .post(1, method, params)
                .send()
                .await
                .unwrap();
            assert_eq!(
                (
                    response.status().as_u16(),
                    response.headers()["www-authenticate"].to_str().unwrap()
                ),
                (401, "Bearer")
            );
        }
    }
    assert!(bench.started().is_empty());

    let mut client = site.client(Era::Handshake, Some("admin-4417")).await;
    assert_eq!(
        client.request("tools/list", json!({})).await["result"]["cacheScope"],
        "private"
    );
    assert!(!text(&client.call("inspect", json!({})).await).contains("4417"));
    for (token, status) in [(None, 401), (Some("guest-9921"), 404)] {
        client.token = token.map(str::to_owned);
        assert_eq!(
            client
                .raw(reqwest::Method::GET)
                .send()
                .await
                .unwrap()
                .status(),
            status
        );
    }
}

#[tokio::test]
async fn a_guest_gets_nothing_that_was_cached_for_the_admin() {
    let cache = "- cache: {tools: ['*']}";
    for middleware in [format!("{CALLERS}\n{cache}"), format!("{cache}\n{CALLERS}")] {
        for era in [Era::Handshake, Era::Modern] {
            let bench = Bench::new();
            let site = Site::start(bench.chain(&middleware)).await;
            for (token, tools, count) in [("admin-4417", 12, "1"), ("guest-9921", 2, "2")] {
                let client = site.client(era, Some(token)).await;
                assert_eq!(
                    names(&client.request("tools/list", json!({})).await, "tools").len(),
                    tools
                );
                assert_eq!(
                    [
                        text(&client.call("count", json!({})).await),
                        text(&client.call("count", json!({})).await)
                    ],
                    [count; 2]
                );
            }
        }
    }
}

#[tokio::test]
async fn a_changed_list_is_relayed_and_the_cached_one_dropped() {
    let bench = Bench::new();
    let mut client = client(&bench, "- cache: {tools: [count]}").await;
    assert_eq!(client.tools().await, client.tools().await);
    assert_eq!(bench.received("tools/list").len(), 1);
    client.call("grow", json!({})).await;
    client
        .notification("notifications/tools/list_changed")
        .await;
    assert_eq!(client.tools().await.last().unwrap(), "extra");
}

/// `middleware` before a tool that counts its calls, and fails when told to.
fn counting(middleware: &str) -> Next {
    let calls = std::sync::atomic::AtomicU32::new(0);
    Chain::from_yaml(middleware, &Default::default())
        .unwrap()
        .then(
            Tools::new().tool("count", "", json!({}), move |arguments, _| {
                let count =
                    (calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1).to_string();
                async move {
                    if arguments["fail"] == true {
                        Err(count)
                    } else {
                        Ok(count)
                    }
                }
            }),
        )
}

async fn count(server: &Next, cx: &Context, arguments: Value) -> Result<u32, RpcError> {
    let result = server
        .handle_request(Request::call_tool("count", arguments), cx)
        .await?;
    Ok(result["content"][0]["text"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap())
}

#[tokio::test(start_paused = true)]
async fn the_cache_is_bounded_in_time_entries_and_bytes_and_keeps_no_errors() {
    let (server, cx) = (
        counting("- cache: {tools: [count], ttl: 10s, max_entries: 2}"),
        Context::default(),
    );
    let (a, a_reordered, b, c, failing) = (
        json!({"x": 1, "y": 2}),
        json!({"y": 2, "x": 1}),
        json!({"x": 2}),
        json!({"x": 3}),
        json!({"fail": true}),
    );
    for (arguments, expected) in [
        (&a, 1),
        (&b, 2),
        (&a_reordered, 1),
        (&c, 3),
        (&a, 1),
        (&b, 4),
        (&failing, 5),
        (&failing, 6),
        (&a, 1),
    ] {
        assert_eq!(count(&server, &cx, arguments.clone()).await, Ok(expected));
    }
    assert_eq!(
        count(&server, &Context::default(), b.clone()).await,
        Ok(7),
        "another session"
    );
    tokio::time::advance(Duration::from_secs(11)).await;
    assert_eq!(count(&server, &cx, a.clone()).await, Ok(8));

    let server = counting("- cache: {tools: [count], max_bytes: 60}");
    for (arguments, expected) in [(&a, 1), (&a, 1), (&b, 2), (&a, 3)] {
        assert_eq!(count(&server, &cx, arguments.clone()).await, Ok(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_slides_and_is_per_caller() {
    let server = counting("- rate_limit: {calls: 2, per: 10s}");
    let (ada, bob) = (
        Context::default().authenticated("ada"),
        Context::default().authenticated("bob"),
    );
    assert_eq!(count(&server, &ada, json!({})).await, Ok(1));
    tokio::time::advance(Duration::from_secs(6)).await;
    assert_eq!(count(&server, &ada, json!({})).await, Ok(2));
    let error = count(&server, &Context::default().authenticated("ada"), json!({}))
        .await
        .unwrap_err();
    assert_eq!(
        (error.code, error.data.as_deref()),
        (429, Some(&json!({"retryAfterMs": 4000})))
    );
    assert_eq!(count(&server, &bob, json!({})).await, Ok(3));
    tokio::time::advance(Duration::from_secs(4)).await;
    assert_eq!(count(&server, &ada, json!({})).await, Ok(4));
    assert!(count(&server, &ada, json!({})).await.is_err());
}

#[tokio::test]
async fn a_timeout_fails_the_call_and_cancels_it_upstream() {
    let bench = Bench::new();
    let response = client(&bench, "- timeout: 50ms")
        .await
        .call("slow", json!({"steps": 1, "ms": 100_000}))
        .await;
    assert_mentions(&response["error"]["message"], &["`timeout` of 0.05 s"]);
    eventually("the server is told", || {
        bench.received("notifications/cancelled").len() == 1
    })
    .await;
}

#[tokio::test]
async fn the_log_has_a_line_for_each_request_and_no_secret() {
    let mut bench = Bench::new();
    bench.env = [("SHOP_API_KEY", "fake-key-4417")].into_iter().collect();
    let mut client = client(
        &bench,
        "- log: {file: full.log, arguments: true, results: true}\n- log: {file: brief.log}\n- deny: [add]",
    )
    .await;
    client.tools().await;
    client
        .call("echo", json!({"text": "a\nfake-key-4417"}))
        .await;
    client.call("add", json!({})).await;
    client
        .call("reply", json!({"result": {"isError": true}}))
        .await;
    let lines = |name| holodeck_mcp_fixtures::journal(&bench.folder().join(name));
    let (full, brief) = (lines("full.log"), lines("brief.log"));
    let outline: Vec<_> = brief
        .iter()
        .map(|line| {
            json!([
                line["method"],
                line["name"],
                line["status"],
                line["arguments"],
                line["result"]
            ])
        })
        .collect();
    assert_eq!(
        json!(outline),
        json!([
            ["tools/list", null, "ok", null, null],
            ["tools/call", "echo", "ok", null, null],
            ["tools/call", "add", "error", null, null],
            ["tools/call", "reply", "tool_error", null, null],
        ])
    );
    assert_eq!(
        [
            &full[1]["arguments"]["text"],
            &full[1]["result"]["content"][0]["text"]
        ],
        ["a\n***"; 2]
    );
}

#[tokio::test]
async fn redact_masks_results_errors_notifications_and_questions() {
    let bench = Bench::new();
    let mut client = client(
        &bench,
        r"- redact: {patterns: ['\d{4}-\d{4}', '\d{12}', text], keys: [Password], with: '$0#'}",
    )
    .await;
    let image = json!({"type": "image", "mimeType": "image/png", "data": "123456789012"});
    let result = |card: &str, number: Value, password: &str| {
        json!({
            "content": [{"type": "text", "text": format!("card {card}")}, {"type": "text", "text": json!({"password": password}).to_string()}, image],
            "structuredContent": {"type": card, "n": number, "user": {"PASSWORD": password}, card: 1},
        })
    };
    let response = client
        .call(
            "reply",
            json!({"result": result("1234-5678", json!(123456789012u64), "hunter2")}),
        )
        .await;
    assert_eq!(response["result"], result("$0#", json!("$0#"), "$0#"));

    let response = client
        .call(
            "reply",
            json!({"error": {"code": 1, "message": "bad 1234-5678", "data": {"password": 5}}}),
        )
        .await;
    assert_eq!(
        response["error"],
        json!({"code": 1, "message": "bad $0#", "data": {"password": "$0#"}})
    );
    client
        .call("notify", json!({"method": "notifications/message", "params": {"level": "info", "data": "1234-5678"}}))
        .await;
    assert_eq!(
        client.notification("notifications/message").await["params"]["data"],
        "$0#"
    );
    client
        .send(
            1,
            "tools/call",
            tool(
                "ask",
                json!({"method": "elicitation/create", "params": {"message": "1234-5678?"}}),
            ),
        )
        .await;
    assert_eq!(client.read().await["params"]["message"], "$0#?");
}

#[tokio::test]
async fn redact_can_keep_arguments_from_the_server() {
    let bench = Bench::new();
    client(&bench, "- redact: {keys: [pin], arguments: true}")
        .await
        .call("count", json!({"pin": 1234}))
        .await;
    assert_eq!(
        bench.received("tools/call")[0]["params"]["arguments"],
        json!({"pin": "[redacted]"})
    );
}

#[tokio::test]
async fn rewrite_changes_names_descriptions_arguments_and_context() {
    let bench = Bench::new();
    let middleware = "
- rewrite:
    instructions: Prices are in euros.
    meta: {acme/tenant: north}
    tools:
      add: {name: plus_ten, description: Adds ten, defaults: {a: 1}, arguments: {b: 10}, context: Rounded.}";
    let mut client = client(&bench, middleware).await;
    assert_eq!(
        client.greeting["result"]["instructions"],
        "Use fixture.\n\nPrices are in euros."
    );
    let schema = json!({"type": "object", "properties": {"a": {"type": "number", "default": 1}}, "required": []});
    let listed = client.request("tools/list", json!({})).await;
    assert_eq!(
        listed["result"]["tools"][1],
        json!({"name": "plus_ten", "description": "Adds ten", "inputSchema": schema, "x-aisle": 3})
    );
    assert_eq!(
        text(
            &client
                .request("tools/call", json!({"name": "plus_ten"}))
                .await
        ),
        "11"
    );
    let response = client.call("plus_ten", json!({"a": 5, "b": 0})).await;
    assert_eq!(
        (text(&response), &response["result"]["content"][1]["text"]),
        ("15", &json!("Rounded."))
    );
    assert_eq!(
        client.call("add", json!({})).await["error"]["message"],
        "Unknown tool: add"
    );
    assert_eq!(
        text_json(&client.call("inspect", json!({})).await)["params"]["_meta"],
        json!({"acme/tenant": "north"})
    );
}

#[tokio::test]
async fn a_script_changes_answers_and_refuses() {
    let bench = Bench::new();
    bench.write(
        "policy.rhai",
        "\u{feff}fn on_tools() { tools.retain(|tool| tool.name == \"add\"); }\r
        fn on_request() {
            if request.params.name == \"count\" { respond(`none for ${caller.client.name}`); }
            if request.params.arguments.a > 100 { throw \"too much\"; }
            print(\"adding\");
            request.params.arguments.b = 2;
        }
        fn on_response() { result.content[0].text += ` from ${request.params.name}`; }",
    );
    let mut client = client(&bench, "- script: {file: policy.rhai}").await;
    assert_eq!(client.tools().await, ["add"]);
    assert_eq!(
        text(&client.call("add", json!({"a": 1})).await),
        "3 from add"
    );
    assert_eq!(
        text(&client.call("count", json!({})).await),
        "none for tester"
    );
    assert_eq!(
        client.call("add", json!({"a": 101})).await["error"],
        json!({"code": 403, "message": "too much"})
    );
    assert_eq!(bench.received("tools/call").len(), 1);
    assert_mentions(bench.warnings(), &["policy.rhai", "adding"]);
}

#[tokio::test]
async fn a_script_that_runs_away_fails_its_request() {
    let big = "let s = \"x\"; for i in 0..17 { s += s; }";
    for (body, cause) in [
        ("loop {}".to_owned(), "max_steps"),
        ("try { loop {} } catch {}".to_owned(), "max_steps"),
        ("let s = \"x\"; loop { s += s; }".to_owned(), "max_bytes"),
        ("let a = [1]; loop { a += a; }".to_owned(), "max_bytes"),
        ("let a = []; a.pad(1000000000, 0);".to_owned(), "max_bytes"),
        ("blob(1000000000);".to_owned(), "max_bytes"),
        (
            format!("{big} let a = []; for i in 0..200 {{ a.push(s + i); }}"),
            "max_bytes",
        ),
        (
            format!("{big} let m = #{{}}; for i in 0..200 {{ m[`k${{i}}`] = s + i; }}"),
            "max_bytes",
        ),
        (
            format!("{big} let m = #{{}}; for i in 0..200 {{ m[s + i] = 1; }}"),
            "max_bytes",
        ),
        (
            format!("{big} for i in 0..200 {{ request.params[`k${{i}}`] = s + i; }}"),
            "max_bytes",
        ),
        ("let a = []; loop { a = [a]; }".to_owned(), "max_bytes"),
        ("on_request()".to_owned(), "overflow"),
        ("sleep(1000)".to_owned(), "may not sleep"),
    ] {
        let script = json!([{"script": {"source": format!("fn on_request() {{ {body} }}").replace("${", "$${")}}]);
        let outcome = count(
            &counting(&script.to_string()),
            &Context::default(),
            json!({}),
        )
        .await;
        assert!(
            outcome
                .as_ref()
                .is_err_and(|error| error.is_fault() && error.message.contains(cause)),
            "{body}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn the_same_list_works_on_an_agents_tool() {
    let mut bench = Bench::new();
    let keys = json!({"middleware": [
        {"auth": [{"name": "agent", "token": "agent-4417"}]},
        {"allow": ["count", "slow"]},
        {"cache": {"tools": ["count"]}},
        {"script": {"source": "fn on_request() { if request.params.arguments.bad == true { caller.nope(); } }"}},
    ]});
    let error = bench
        .try_start(merged(bench.fixture(&[]), keys.clone()))
        .await
        .err()
        .unwrap();
    assert!(error.is_config());
    assert_mentions(error, &["`port`", "HOLODECK_MCP_TOKEN"]);

    bench.env = [("HOLODECK_MCP_TOKEN", "agent-4417")].into_iter().collect();
    let toolbox = bench.start_with(&[], keys).await;
    assert_eq!(tool_names(&toolbox), ["count", "slow"]);
    for _ in 0..2 {
        assert_eq!(
            call(&toolbox, "count", json!({})).await,
            ToolOutput::ok("1")
        );
    }
    assert_eq!(
        call(&toolbox, "count", json!({"bad": true})).await.status,
        CallStatus::Fault
    );
}

#[test]
fn validating_compiles_scripts_and_creates_nothing() {
    let bench = Bench::new();
    let validate = |step| {
        let tool =
            serde_json::from_value(json!({"name": "port", "command": "x", "middleware": [step]}))
                .unwrap();
        let mut check = Checker::default();
        check_tool(&tool, bench.folder(), &mut check);
        check.errors().join("\n")
    };
    assert_eq!(validate(json!({"log": {"file": "calls.log"}})), "");
    assert!(!bench.folder().join("calls.log").exists());
    assert_mentions(
        validate(json!({"script": {"source": "fn on_request() {"}})),
        &["script.source", "not valid Rhai", "line 1"],
    );
}
