use std::time::Duration;

use holodeck_core::{CancellationToken, ErrorKind, TurnContext};
use holodeck_mcp_fixtures::{is_running, started, wait_until};
use holodeck_testkit::Reply;
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn an_http_error_is_classified_and_shows_no_key() {
    for (status, kind, words) in [
        (400, ErrorKind::Rejected, "400 echo ***"),
        (
            401,
            ErrorKind::Auth,
            "check ANTHROPIC_API_KEY or `model.api_key`",
        ),
        (404, ErrorKind::Rejected, "check `model.name`"),
        (429, ErrorKind::RateLimited, "echo ***"),
        (500, ErrorKind::Transient, "500 echo ***"),
    ] {
        let turn = Rig::always(Reply::error(status, &format!("echo {KEY}")))
            .ask()
            .await;
        turn.assert_fails(kind, words);
        assert_eq!(turn.events, "<ModelCallStarted><ModelCallFailed>");
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn retries_are_few_and_only_where_they_can_help() {
    for (reply, requests, words) in [
        (Reply::error(500, "down"), 3, "down"),
        (Reply::error(401, "no"), 1, "HTTP 401"),
        (
            Reply::error(429, "busy").header("retry-after", "45"),
            1,
            "too long",
        ),
    ] {
        let mut rig = Rig::always(reply);
        (
            rig.config.retry.max_retries,
            rig.config.retry.max_total_wait,
        ) = (2, Duration::from_secs(30));
        let error = rig.ask().await.result.unwrap_err();
        assert!(
            error.to_string().contains(words) && rig.model.request_count() == requests,
            "{error} {}",
            rig.model.request_count()
        );
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_dropped_refused_or_silent_connection_is_an_error() {
    Rig::always(Reply::raw(["event: ping\n"]).then_drop())
        .ask()
        .await
        .assert_fails(ErrorKind::Transient, "API Error");

    let mut rig = Rig::always(Reply::hang());
    rig.config
        .model
        .options
        .insert("env".into(), json!({"API_TIMEOUT_MS": 500}));
    rig.ask()
        .await
        .assert_fails(ErrorKind::Transient, "timed out");

    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    rig.config.model.endpoint = Some(format!("http://{}", socket.local_addr().unwrap()));
    rig.ask()
        .await
        .assert_fails(ErrorKind::Unreachable, "`model.endpoint`");
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn the_text_of_a_stream_that_broke_is_no_part_of_the_reply() {
    let events = [
        json!({"type": "message_start", "message": {"id": "cut", "role": "assistant", "model": MODEL, "content": [], "usage": {"input_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Fall"}}),
    ];
    let cut = Reply::raw(events.map(|event| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    }));
    let turn = Rig::replying([cut, Reply::text("Rising")]).ask().await;
    assert_eq!(turn.text(), "Rising");
    assert_eq!(
        turn.events,
        "<ModelCallStarted>Fall<ModelCallFailed><ModelCallStarted>Rising<ModelCallFinished>"
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn each_limit_is_an_error() {
    let rig = Rig::always(say("again")).with(json!({"max_turns": 2}));
    let turn = rig.ask().await;
    turn.assert_fails(
        ErrorKind::LimitReached,
        "after 2 calls (`claude.max_turns`)",
    );
    assert_eq!((turn.calls.len(), rig.model.request_count()), (2, 2));

    Rig::always(Reply::text("On and").truncated())
        .ask()
        .await
        .assert_fails(ErrorKind::LimitReached, "`model.max_tokens`");
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn the_budget_holds_for_the_whole_conversation_at_either_price() {
    for (pricing, budget) in [
        (json!(null), 0.00025),
        (
            json!({"input_per_million": 1e6, "output_per_million": 0}),
            25.0,
        ),
    ] {
        let mut rig = Rig::replying([Reply::text("Hi")].into_iter().chain(vec![say("again"); 9]))
            .with(json!({"max_budget_usd": budget}));
        rig.config.model.pricing = parse(pricing);
        let turns = rig.talk(&["One", "Two", "Three"]).await;
        assert_eq!(turns[0].text(), "Hi");
        turns[1..]
            .iter()
            .for_each(|turn| turn.assert_fails(ErrorKind::LimitReached, "`claude.max_budget_usd`"));
        // The CLI may have sent its next request before our interrupt reached it.
        assert!(rig.model.request_count() < 9);
    }
    let mut rig = Rig::always(Reply::text("Hi")).with(json!({"max_budget_usd": 5}));
    rig.config.model.name = "house-model".into();
    rig.ask()
        .await
        .assert_fails(ErrorKind::LimitReached, "`model.pricing`");
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn missing_or_wrong_structured_output_is_an_error() {
    let berth = json!({"type": "object", "required": ["berth"]});
    for (schema, answer, kind, words) in [
        (
            berth.clone(),
            "Berth twelve",
            ErrorKind::InvalidReply,
            "it is text",
        ),
        (
            berth,
            "{}",
            ErrorKind::InvalidReply,
            "does not meet `response_format`",
        ),
        (
            json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}),
            "{}",
            ErrorKind::Config,
            "cannot read the schema",
        ),
    ] {
        let mut rig = Rig::always(Reply::text(answer));
        rig.config.response_format = Some(schema);
        rig.ask().await.assert_fails(kind, words);
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_killed_process_is_an_error_and_the_next_turn_works() {
    let rig = Rig::replying([
        Reply::call("Bash", json!({"command": "kill -KILL $CLAUDE_PID"})),
        Reply::text("Back"),
    ]);
    let turns = rig
        .with(json!({"bash": {"enabled": true}}))
        .talk(&["One", "Two"])
        .await;
    turns[0].assert_fails(ErrorKind::Unreachable, "ended before it had answered");
    assert_eq!(turns[1].text(), "Back");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn an_interrupted_turn_leaves_no_process_and_no_file() {
    let command =
        r#"echo "{\"pid\": $$}{nl}{\"pid\": $CLAUDE_PID}" >> journal; touch busy; exec sleep 100"#
            .replace("{nl}", "\n");
    let mut rig = Rig::always(Reply::call("Bash", json!({"command": command})))
        .with(json!({"bash": {"enabled": true}}));
    rig.shop(&["--linger", "--journal", "./journal"]);
    let backend = rig.create().await.unwrap();
    let cancel = CancellationToken::new();
    let context = TurnContext::default().with_cancellation(cancel.clone());
    let mut conversation = backend.open(rig.options.clone()).await.unwrap();
    let turn = tokio::spawn(async move { conversation.turn("Work".into(), &context).await });
    wait_until("the command runs", || rig.path("agent/busy").exists());
    cancel.cancel();
    assert_eq!(
        turn.await.unwrap().unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    backend.shutdown().await;
    let pids = started(&rig.path("agent/journal"));
    assert!(pids.len() >= 3 && rig.is_empty("tmp") && rig.model.request_count() == 1);
    wait_until("all have gone", || !pids.iter().copied().any(is_running));
}
