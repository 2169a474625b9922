//! Many clients of one server.

use futures::future::join_all;
use holodeck_core::MAX_MESSAGE_BYTES;
use holodeck_mcp::{Notification, Tools};
use reqwest::Method;
use serde_json::{Value, json};

use crate::clients::{Era, Messages, Site, hello, text, text_json, tool};
use crate::support::{Bench, eventually};

#[tokio::test]
async fn each_client_gets_its_own_progress_and_reply_under_the_same_token_and_id() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let site = Site::start(bench.external(server)).await;
        join_all(["a", "b"].map(async |label| {
            let mut params = tool("slow", json!({"steps": 3, "ms": 30, "label": label}));
            params["_meta"] = json!({"progressToken": "same"});
            let mut messages = site
                .client(era, None)
                .await
                .open(1, "tools/call", params)
                .await
                .all()
                .await;
            assert_eq!(messages.pop().unwrap()["id"], 1);
            let progress: Vec<_> = messages
                .iter()
                .map(|message| message["params"].clone())
                .collect();
            assert_eq!(
                progress,
                [1, 2, 3].map(
                    |step| json!({"progressToken": "same", "progress": step, "message": label})
                )
            );
        }))
        .await;
        assert_eq!(bench.started().len(), 1);
    }
}

#[tokio::test]
async fn a_question_goes_to_the_client_whose_call_raised_it() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let site = Site::start(bench.external(server)).await;
        let bystander = site.client(era, None).await;
        let asking = join_all(
            ["sampling/createMessage", "elicitation/create"]
                .repeat(4)
                .into_iter()
                .enumerate()
                .map(async |(number, method)| {
                    let label = format!("client {number}");
                    let (question, outcome) =
                        site.client(era, None).await.ask(method, &label).await;
                    assert_eq!(
                        (&question["method"], &question["params"]["label"]),
                        (&json!(method), &json!(label))
                    );
                    assert_eq!(outcome, json!({"result": {"by": label}}));
                }),
        );
        // The tool's first use shows the proxy that it asks.
        bystander.ask("elicitation/create", "first").await;
        let (_, undisturbed) = tokio::join!(
            asking,
            bystander.call("slow", json!({"steps": 1, "ms": 200}))
        );
        assert_eq!(text(&undisturbed), "done");
        let calls = bench.received("tools/call").len();
        assert_eq!(
            calls,
            if server.is_empty() { 10 } else { 19 },
            "an older server sees each call once"
        );
    }
}

#[tokio::test]
async fn a_client_that_is_slow_to_answer_does_not_hold_up_anothers_question() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let (slow, quick) = (
        site.client(Era::Handshake, None).await,
        site.client(Era::Modern, None).await,
    );
    let mut waiting = slow
        .open(
            1,
            "tools/call",
            tool("ask", json!({"method": "elicitation/create", "params": {}})),
        )
        .await;
    let question = waiting.next().await;
    assert_eq!(
        quick.ask("elicitation/create", "quick").await.0["params"]["label"],
        "quick"
    );
    slow.tell(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"by": "slow"}}))
        .await;
    assert_eq!(text_json(&waiting.next().await)["result"]["by"], "slow");
}

#[tokio::test]
async fn a_question_waits_until_it_can_only_be_one_identitys() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let (admin, guest) = (
        site.client(Era::Handshake, Some("admin")).await,
        site.client(Era::Handshake, Some("guest")).await,
    );
    let mut asking = admin
        .open(
            1,
            "tools/call",
            tool("ask", json!({"method": "elicitation/create", "params": {}})),
        )
        .await;
    let question = asking.next().await;
    let (of_guest, ()) = tokio::join!(guest.ask("elicitation/create", "guest"), async {
        let response = guest
            .open(2, "tools/call", tool("count", json!({})))
            .await
            .next()
            .await;
        assert_eq!(text(&response), "1", "calls that ask nothing go on");
        assert_eq!(
            bench.received("tools/call").len(),
            2,
            "the guest's other call has not been sent"
        );
        admin
            .tell(json!({"jsonrpc": "2.0", "id": question["id"], "result": {}}))
            .await;
    });
    assert_eq!(of_guest.0["params"]["label"], "guest");
    assert_eq!(asking.all().await.len(), 1);
}

#[tokio::test]
async fn a_client_is_not_asked_what_it_cannot_answer_nor_another_in_its_place() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    for era in [Era::Handshake, Era::Modern] {
        let response = site
            .client(era, None)
            .await
            .call("ask", json!({"method": "roots/list"}))
            .await;
        assert_eq!(
            text_json(&response)["error"]["message"],
            "The client does not support roots/list"
        );
    }
}

#[tokio::test]
async fn a_call_that_waits_for_input_can_be_taken_up_once_and_by_its_owner_only() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let (owner, other) = (
        site.client(Era::Modern, Some("one")).await,
        site.client(Era::Modern, Some("two")).await,
    );
    let mut params = tool("ask", json!({"method": "elicitation/create", "params": {}}));
    params["requestState"] =
        owner.request("tools/call", params.clone()).await["result"]["requestState"].take();
    params["inputResponses"] = json!({"input-1": {"action": "decline"}});
    assert_eq!(
        other.request("tools/call", params.clone()).await["error"]["code"],
        -32602
    );
    assert_eq!(
        text_json(&owner.request("tools/call", params.clone()).await)["result"]["action"],
        "decline"
    );
    assert_eq!(
        owner.request("tools/call", params).await["error"]["code"],
        -32602
    );
}

#[tokio::test]
async fn list_changes_reach_all_and_resource_updates_their_subscribers() {
    for (era, server) in Era::pairs() {
        let bench = Bench::new();
        let site = Site::start(bench.external(server)).await;
        let (first, second) = (site.client(era, None).await, site.client(era, None).await);
        let (mut of_a, mut of_b) = (
            first.watch("note://fixture/a").await,
            second.watch("note://fixture/ab").await,
        );
        first
            .call(
                "notify",
                json!({"method": "notifications/resources/updated", "params": {"uri": "note://fixture/ab"}}),
            )
            .await;
        first.call("grow", json!({})).await;
        assert_eq!(of_b.next().await["params"]["uri"], "note://fixture/ab");
        for stream in [&mut of_a, &mut of_b] {
            let change = stream.next().await;
            assert_eq!(change["method"], "notifications/tools/list_changed");
            assert_eq!(
                change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
                json!((era == Era::Modern).then_some(9))
            );
        }
    }
}

#[tokio::test]
async fn a_subscription_lasts_until_its_last_client_leaves_and_survives_a_restart() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let (first, second) = (
        site.client(Era::Handshake, None).await,
        site.client(Era::Handshake, None).await,
    );
    let _streams = (
        first.watch("note://a").await,
        second.watch("note://a").await,
    );
    first
        .request("resources/unsubscribe", json!({"uri": "note://a"}))
        .await;
    first.call("crash", json!({})).await;
    first.call("count", json!({})).await;
    assert_eq!(
        (
            bench.received("resources/subscribe").len(),
            bench.received("resources/unsubscribe").len()
        ),
        (3, 0)
    );

    assert_eq!(
        second.raw(Method::DELETE).send().await.unwrap().status(),
        200
    );
    eventually("it is given up", || {
        bench.received("resources/unsubscribe").len() == 1
    })
    .await;
    assert_eq!(second.open(1, "ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn hanging_up_cancels_in_the_era_where_that_is_the_way() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let mut params = tool("slow", json!({"steps": 1, "ms": 100_000}));
    params["_meta"] = json!({"progressToken": 1});
    drop(
        site.client(Era::Modern, None)
            .await
            .open(1, "tools/call", params)
            .await,
    );
    eventually("the server is told", || {
        bench.received("notifications/cancelled").len() == 1
    })
    .await;
}

#[tokio::test]
async fn pages_of_other_origins_are_refused() {
    let site = Site::start(Tools::new()).await;
    let client = site.stranger(Era::Handshake, None);
    for (name, value, status) in [
        ("origin", "https://other.example.com", 403),
        ("origin", "http://localhost.example.com", 403),
        ("origin", "null", 403),
        ("host", "other.example.com", 403),
        ("origin", "http://localhost:6274", 200),
        ("origin", "https://app.example.com", 200),
    ] {
        let response = client
            .post(1, "initialize", hello())
            .header(name, value)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{value}");
        assert_eq!(
            response
                .headers()
                .contains_key("access-control-allow-origin"),
            value == "https://app.example.com"
        );

        let mut preflight = client.post(1, "initialize", hello()).header(name, value);
        preflight = preflight.header("access-control-request-headers", "mcp-session-id");
        let (http, preflight) = preflight.build_split();
        let mut preflight = preflight.unwrap();
        *preflight.method_mut() = reqwest::Method::OPTIONS;
        let response = http.execute(preflight).await.unwrap();
        assert_eq!(response.status(), status, "{value}");
        if value == "https://app.example.com" {
            let headers = response.headers();
            assert_eq!(headers["access-control-allow-origin"], value);
            assert_eq!(headers["access-control-allow-headers"], "mcp-session-id");
        }
    }
}

#[tokio::test]
async fn a_bad_request_gets_an_error_and_the_others_go_on() {
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let (client, modern) = (
        site.client(Era::Handshake, None).await,
        site.client(Era::Modern, None).await,
    );
    let body = |body: String| {
        client
            .raw(Method::POST)
            .header("content-type", "application/json")
            .body(body)
    };
    let mut mismatched = modern
        .post(1, "tools/call", tool("crash", json!({})))
        .build()
        .unwrap();
    mismatched
        .headers_mut()
        .insert("mcp-name", "echo".parse().unwrap());
    for (request, status, code) in [
        (body("{".to_owned()), 400, -32700),
        (body("x".repeat(MAX_MESSAGE_BYTES + 1)), 413, -32600),
        (client.raw(Method::POST).body("{}"), 415, -32600),
        (
            client
                .post(1, "ping", json!({}))
                .header("mcp-protocol-version", "1999-01-01"),
            400,
            -32022,
        ),
        (
            site.stranger(Era::Handshake, None)
                .post(1, "ping", json!({})),
            400,
            -32600,
        ),
        (
            reqwest::RequestBuilder::from_parts(site.http.clone(), mismatched),
            400,
            -32020,
        ),
        (modern.post(1, "acme/none", json!({})), 404, -32601),
        (modern.raw(Method::GET), 405, -32600),
    ] {
        let mut messages = Messages::of(request).await;
        assert_eq!(
            (messages.status, &messages.next().await["error"]["code"]),
            (status, &json!(code))
        );
    }
    assert_eq!(text(&client.call("count", json!({})).await), "1");
}

#[tokio::test]
async fn a_client_that_does_not_read_loses_notifications_and_holds_up_nobody() {
    const SENT: usize = 600;
    let (done, mut flooded) = tokio::sync::mpsc::unbounded_channel();
    let flood = move |_, cx: holodeck_mcp::Context| {
        let done = done.clone();
        async move {
            for _ in 0..SENT {
                cx.client().notify(Notification::new(
                    "notifications/acme",
                    json!({"x": "x".repeat(100_000)}),
                ));
                tokio::task::yield_now().await;
            }
            done.send(()).unwrap();
            Ok("flooded".to_owned())
        }
    };
    let server =
        Tools::new()
            .tool("flood", "", json!({}), flood)
            .tool("ok", "", json!({}), |_, _| async { Ok("ok".to_owned()) });
    let site = Site::start(server).await;
    let unread = site
        .client(Era::Handshake, None)
        .await
        .open(1, "tools/call", tool("flood", json!({})))
        .await;
    flooded.recv().await.unwrap();
    assert_eq!(
        text(
            &site
                .client(Era::Handshake, None)
                .await
                .call("ok", json!({}))
                .await
        ),
        "ok"
    );

    let messages = unread.all().await;
    assert!(messages.len() < SENT / 2, "{} were kept", messages.len());
    assert_eq!(text(messages.last().unwrap()), "flooded");
}

#[cfg(unix)]
#[tokio::test]
async fn a_thousand_clients_at_once_each_get_their_own_replies() {
    holodeck_mcp::allow_many_connections();
    let bench = Bench::new();
    let site = Site::start(bench.external(&[])).await;
    let clients = join_all(
        (0..1000).map(|number| site.client([Era::Handshake, Era::Modern][number % 2], None)),
    )
    .await;
    let replies: Vec<Value> = join_all(
        clients
            .iter()
            .enumerate()
            .map(|(number, client)| client.call("add", json!({"a": number, "b": 0.5}))),
    )
    .await;
    for (number, reply) in replies.iter().enumerate() {
        assert_eq!(
            (text(reply), &reply["id"]),
            (format!("{number}.5").as_str(), &json!(1))
        );
    }
}
