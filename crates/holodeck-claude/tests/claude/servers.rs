//! Stdio servers that the CLI starts from the bridge's configs.

use holodeck_core::{CallStatus, ErrorKind, ToolOrigin};
use holodeck_mcp_fixtures::{is_running, started, wait_until};
use holodeck_testkit::Reply;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_conversation_has_its_own_server_whose_calls_are_recorded() {
    let count = || Reply::call("count", json!({}));
    let odd = Reply::call("port_tide_get", json!({"port": "Brest"}));
    let mut rig = Rig::replying([
        count(),
        odd,
        Reply::text("Done"),
        count(),
        Reply::text("Done"),
        count(),
        Reply::text("Done"),
    ]);
    rig.shop(&[
        "--tools",
        "count,port.tide/get",
        "--linger",
        "--journal",
        "./journal",
    ]);
    let turns = rig.talk(&["One", "Two"]).await;
    let record = &turns[0].calls[1];
    assert_eq!(
        (record.call.name.as_str(), &record.origin),
        (
            "mcp__shop__port_tide_get",
            &Some(ToolOrigin::server("shop", "port.tide/get"))
        )
    );
    assert_eq!(record.output.text, r#"port.tide/get {"port":"Brest"}"#);
    let counts =
        [&turns[0], &turns[1], &rig.ask().await].map(|turn| turn.calls[0].output.text.clone());
    assert_eq!(counts, ["1", "2", "1"]);
    wait_until("the servers have gone", || {
        !started(&rig.path("agent/journal"))
            .into_iter()
            .any(is_running)
    });
    assert!(
        rig.warnings.lock().unwrap().is_empty()
            && rig.is_empty("home")
            && rig.outside.request_count() == 0
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_server_gets_its_own_variables_as_written_and_no_key() {
    for is_scrubbed in [true, false] {
        let mut rig = Rig::replying([Reply::call("env", json!({})), Reply::text("Done")])
            .with(json!({"disable_subprocess_env_scrub": !is_scrubbed}));
        let own = json!({"LITERAL": "${ANTHROPIC_API_KEY} $${A} \"é\"", "EMPTY": ""});
        rig.shop(&[]).env = parse(own.clone());
        let seen = rig.ask().await.calls.remove(0).output.text;
        let env: Value = serde_json::from_str(&seen).unwrap();
        assert_eq!(
            (&env["LITERAL"], &env["EMPTY"], &env["HOME"]),
            (&own["LITERAL"], &own["EMPTY"], &json!(rig.path("home")))
        );
        assert_eq!(
            seen.contains(KEY) || seen.contains("HOLODECK_MCP"),
            !is_scrubbed,
            "{seen}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_tools_error_its_fault_and_a_call_that_never_ran_are_told_apart() {
    let closed = json!({"result": {"isError": true, "content": [{"type": "text", "text": "Connection closed"}]}});
    let calls = [
        ("reply", closed),
        ("no_such_tool", json!({})),
        ("add", json!({"a": 1, "b": 2})),
        ("crash", json!({})),
    ];
    let mut rig = Rig::replying([Reply::calls(calls), Reply::text("Done")])
        .with(json!({"disallowed_tools": ["mcp__shop__add"]}));
    rig.shop(&[]);
    assert_eq!(
        rig.ask().await.statuses(),
        [
            CallStatus::Error,
            CallStatus::Rejected,
            CallStatus::Rejected,
            CallStatus::Fault
        ]
    );
    assert!(
        !rig.last()
            .tool_names()
            .contains(&"mcp__shop__add".to_owned())
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_call_past_the_request_timeout_is_a_fault() {
    let mut rig = Rig::replying([
        Reply::call("slow", json!({"steps": 1, "ms": 60_000})),
        Reply::text("Done"),
    ]);
    rig.shop(&[]).request_timeout = 1.0;
    // The slowest server sets the time to connect, which a busy machine may need.
    rig.shop(&["--tools", "echo"]).name = "other".into();
    assert_eq!(rig.ask().await.statuses(), [CallStatus::Fault]);
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_server_that_does_not_connect_is_an_error_before_any_model_call() {
    for (command, args, seconds, cause) in [
        (Some("./gone"), &[][..], 60.0, "agent/gone` was not found"),
        (None, &["--fail", "no database"], 60.0, "no database"),
        (None, &["--mute"], 1.0, ""),
    ] {
        let mut rig = Rig::always(Reply::text("Fine without it"));
        let shop = rig.shop(args);
        (shop.command, shop.request_timeout) =
            (command.map(str::to_owned).or(shop.command.take()), seconds);
        let turn = rig.ask().await;
        turn.assert_fails(
            ErrorKind::Unreachable,
            "the MCP server `shop` did not connect",
        );
        turn.assert_fails(ErrorKind::Unreachable, cause);
        assert_eq!(rig.model.request_count(), 0);
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_server_that_prints_its_variables_as_it_fails_leaks_none() {
    let mut rig = Rig::always(Reply::text("Fine without it"));
    rig.write("agent/shop.env", "LOGIN=sesame-7731\n");
    rig.shop(&["--fail", "sesame-7731 was refused"]).env_file = Some("shop.env".into());
    rig.ask()
        .await
        .assert_fails(ErrorKind::Unreachable, "*** was refused");
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn tokens_in_any_tools_output_are_masked_unless_that_is_turned_off() {
    let token = format!("ghp_{}", "a1".repeat(18));
    for is_masked in [true, false] {
        let calls = [
            ("say", json!({"text": token})),
            ("echo", json!({"text": token})),
            ("Bash", json!({"command": format!("echo {token}")})),
        ];
        let mut rig = Rig::replying([Reply::calls(calls), Reply::text("Done")])
            .with(json!({"bash": {"enabled": true}, "disable_default_hooks": !is_masked}));
        rig.shop(&[]);
        rig.ask().await.outcome();
        assert_eq!(
            rig.last().tool_results(),
            [if is_masked { "[REDACTED]" } else { &token }; 3]
        );
    }
}
