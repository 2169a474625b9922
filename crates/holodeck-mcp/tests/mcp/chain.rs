//! The chain as a library.

use std::sync::{Arc, Mutex};

use holodeck_mcp::{
    Chain, Context, Merged, Middleware, Next, Request, RpcError, Server, Tools, deny, mcp_chain,
    metadata, request,
};
use serde_json::{Value, json};

use crate::clients::{Era, Stdio, names, text, tool};
use crate::support::{Bench, assert_mentions};

#[derive(Clone, Default)]
struct Trail(Arc<Mutex<Vec<String>>>);

impl Trail {
    fn note(&self, step: String) {
        self.0.lock().unwrap().push(step);
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }

    fn step(&self, name: &'static str) -> impl Middleware + use<> {
        let trail = self.clone();
        request(move |request, next, cx| {
            let trail = trail.clone();
            async move {
                trail.note(format!("{name}>"));
                let outcome = next.handle_request(request, &cx).await;
                trail.note(format!("<{name}{}", if outcome.is_ok() { "" } else { "!" }));
                outcome
            }
        })
    }

    fn server(&self) -> Tools {
        let trail = self.clone();
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        Tools::new().tool("echo", "Repeats", schema, move |arguments, _| {
            trail.note("server".to_owned());
            async move { Ok(arguments["text"].as_str().unwrap_or_default().to_owned()) }
        })
    }
}

async fn call(server: &Next, name: &str) -> Result<Value, RpcError> {
    server
        .handle_request(
            Request::call_tool(name, json!({"text": "hi"})),
            &Context::default(),
        )
        .await
}

#[tokio::test]
async fn the_first_step_is_outermost_however_chains_nest() {
    let trail = Trail::default();
    let middle: Chain = mcp_chain().then(trail.step("b")).then(trail.step("c"));
    let inner = mcp_chain().then(trail.step("d")).then(trail.server());
    let chain = mcp_chain().then(trail.step("a")).then(middle).then(inner);
    assert_eq!(
        call(&chain, "echo").await.unwrap()["content"][0]["text"],
        "hi"
    );
    assert_eq!(trail.take(), "a> b> c> d> server <d <c <b <a");
}

#[tokio::test]
async fn a_step_may_answer_without_the_next() {
    let trail = Trail::default();
    let early = request(|_, _, _| async { Ok(json!({"early": true})) });
    let chain = mcp_chain()
        .then(trail.step("a"))
        .then(early)
        .then(trail.step("b"))
        .then(trail.server());
    assert_eq!(call(&chain, "echo").await, Ok(json!({"early": true})));
    assert_eq!(trail.take(), "a> <a");
}

#[tokio::test]
async fn an_error_passes_outwards_until_a_step_handles_it_by_calling_again() {
    let trail = Trail::default();
    let fall_back = request(|mut request, next, cx| async move {
        if let Ok(result) = next.handle_request(request.clone(), &cx).await {
            return Ok(result);
        }
        request.params = tool("echo", json!({"text": "instead"}));
        next.handle_request(request, &cx).await
    });
    let inner = mcp_chain().then(trail.step("b")).then(trail.server());
    assert_eq!(
        call(&inner, "gone").await,
        Err(RpcError::unknown_tool("gone"))
    );
    assert_eq!(trail.take(), "b> <b!");

    let chain = mcp_chain()
        .then(trail.step("a"))
        .then(fall_back)
        .then(inner);
    assert_eq!(
        call(&chain, "gone").await.unwrap()["content"][0]["text"],
        "instead"
    );
    assert_eq!(trail.take(), "a> b> <b! b> server <b <a");
}

#[tokio::test]
async fn a_metadata_transformer_shapes_every_list_even_one_that_a_step_asks_for() {
    let trail = Trail::default();
    let sneak = request(|_, next, cx| async move {
        next.handle_request(Request::new("tools/list", Value::Null), &cx)
            .await
    });
    let prompts_from_tools = metadata(|next, cx| async move {
        let mut metadata = next.get_metadata(&cx).await?;
        metadata.prompts = metadata
            .tools
            .drain(..)
            .map(|tool| json!({"name": tool["name"]}))
            .collect();
        Ok(metadata)
    });
    let chain = mcp_chain().then(sneak).then((
        prompts_from_tools,
        request(|_, _, _| async { panic!("asked for a list") }),
    ));
    let mut client = Stdio::connect(chain.then(trail.server()), Era::Handshake).await;
    assert!(client.greeting["result"]["capabilities"]["prompts"].is_object());
    assert_eq!(
        names(&client.request("prompts/list", json!({})).await, "prompts"),
        ["echo"]
    );
    assert_eq!(client.tools().await, [""; 0]);
    assert_eq!(
        client.call("echo", json!({})).await["result"]["tools"],
        json!([])
    );
}

#[tokio::test]
async fn code_in_process_reaches_the_client_and_sees_it_cancel() {
    let (cancelled, mut saw_cancel) = tokio::sync::mpsc::unbounded_channel();
    let server = Tools::new().tool("work", "Works", json!({"type": "object"}), move |_, cx| {
        let (cancelled, token) = (cancelled.clone(), cx.cancellation().clone());
        tokio::spawn(async move {
            token.cancelled().await;
            cancelled.send(())
        });
        async move {
            cx.progress(1.0, Some(2.0));
            let answer = cx
                .client()
                .request(Request::new(
                    "elicitation/create",
                    json!({"message": "Sure?"}),
                ))
                .await;
            Ok(format!(
                "{} said {}",
                cx.caller().info()["name"],
                answer.unwrap()["action"]
            ))
        }
    });
    let mut client = Stdio::connect(server, Era::Handshake).await;
    client
        .send(
            1,
            "tools/call",
            json!({"name": "work", "_meta": {"progressToken": "t"}}),
        )
        .await;
    assert_eq!(
        client.read().await["params"],
        json!({"progressToken": "t", "progress": 1.0, "total": 2.0})
    );
    let question = client.read().await;
    client
        .write(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}))
        .await;
    assert_eq!(text(&client.read().await), r#""tester" said "accept""#);

    client.send(2, "tools/call", json!({"name": "work"})).await;
    let question = client.read().await;
    client.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}})).await;
    assert_eq!(
        client.notification("notifications/cancelled").await["params"]["requestId"],
        question["id"]
    );
    saw_cancel.recv().await.unwrap();
}

#[tokio::test]
async fn a_panic_and_bad_arguments_fail_one_call_only() {
    let server = Trail::default()
        .server()
        .tool("boom", "Panics", json!({}), |_, _| async { panic!("boom") });
    for era in [Era::Handshake, Era::Modern] {
        let mut client = Stdio::connect(Next::new(Trail::default().server()), era).await;
        let refused = client.call("echo", json!({"text": 5})).await;
        assert_eq!(refused["result"]["isError"], true);
        assert_mentions(text(&refused), &["`text`", "string"]);
    }
    let mut client = Stdio::connect(server, Era::Handshake).await;
    assert_eq!(
        client.call("boom", json!({})).await["error"]["code"],
        RpcError::INTERNAL_ERROR
    );
    assert_eq!(
        text(&client.call("echo", json!({"text": "on"})).await),
        "on"
    );
}

fn two_shops(bench: &Bench) -> Merged {
    let north = bench.external(&["--name", "north", "--tools", "find,add,crash"]);
    let south = bench.external(&["--name", "south", "--tools", "find,echo", "--modern"]);
    Merged::new()
        .notices(bench.notices())
        .with("north", north)
        .with("south", south)
}

#[tokio::test]
async fn merged_servers_keep_everything_reachable() {
    let bench = Bench::new();
    let mut client = Stdio::connect(two_shops(&bench), Era::Handshake).await;
    assert_eq!(
        client.greeting["result"]["instructions"],
        "Use north.\n\nUse south."
    );
    assert_eq!(
        text(&client.call("south__find", json!({"q": 1})).await),
        r#"find {"q":1}"#
    );
    assert!(
        bench.received("tools/call")[0]["params"]["_meta"].is_object(),
        "only south is sent `_meta`"
    );
    assert_eq!(
        client.tools().await,
        ["north__find", "add", "crash", "south__find", "echo"]
    );
    assert_eq!(
        client.call("find", json!({})).await["error"]["message"],
        "Unknown tool: find"
    );
    assert_mentions(bench.warnings(), &["`north` and `south`", "\"find\""]);

    let prompt = client
        .request(
            "prompts/get",
            json!({"name": "south__greet", "arguments": {"who": "Ada"}}),
        )
        .await;
    assert_eq!(
        prompt["result"]["messages"][0]["content"]["text"],
        "Greet Ada from south"
    );
    let completion = client
        .request(
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "south__greet"}}),
        )
        .await;
    assert_eq!(
        completion["result"]["completion"]["values"],
        json!(["south", "greet"])
    );
    for (uri, owner) in [
        ("note://north/today", "north"),
        ("note://south/monday", "south"),
    ] {
        let read = client.request("resources/read", json!({"uri": uri})).await;
        assert_eq!(
            read["result"]["contents"][0]["text"],
            format!("a note of {owner}")
        );
    }
    assert_eq!(
        client
            .request("resources/read", json!({"uri": "note://east/x"}))
            .await["error"]["message"],
        "Resource not found"
    );
}

#[tokio::test]
async fn a_clash_does_not_slip_a_tool_past_deny() {
    let bench = Bench::new();
    let mut client = Stdio::connect(
        mcp_chain().then(deny(["find"])).then(two_shops(&bench)),
        Era::Handshake,
    )
    .await;
    assert_eq!(
        client.call("north__find", json!({})).await["error"]["message"],
        "Unknown tool: north__find"
    );
    assert_eq!(client.tools().await, ["add", "crash", "echo"]);
    assert!(bench.received("tools/call").is_empty());
}

#[tokio::test]
async fn names_stay_while_one_of_the_merged_servers_is_down() {
    let bench = Bench::new();
    let mut client = Stdio::connect(two_shops(&bench), Era::Handshake).await;
    for _ in 0..4 {
        assert_eq!(
            client.call("crash", json!({})).await["error"]["code"],
            RpcError::INTERNAL_ERROR
        );
    }
    assert_eq!(client.tools().await, ["south__find", "echo"]);
    assert_mentions(bench.warnings(), &["`north` is left out"]);
}
