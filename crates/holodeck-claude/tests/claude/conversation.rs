use std::sync::Mutex;

use holodeck_core::testing::check_backend;
use holodeck_core::{ErrorKind, Usage};
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn the_backend_conforms() {
    let rigs = Mutex::new(Vec::new());
    let left_out = check_backend(async |script, given| {
        let mut rig = Rig::new(ModelServer::scripted(script));
        (rig.config.instructions, rig.config.response_format) =
            (given.instructions, given.response_format);
        let backend = rig.create().await.unwrap();
        rigs.lock().unwrap().push(rig);
        backend
    });
    assert_eq!(left_out.await, Ok(Vec::new()));
    assert!(rigs.lock().unwrap().iter().all(|rig| rig.is_empty("tmp")
        && rig.is_empty("home")
        && rig.outside.request_count() == 0));
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn each_turn_has_its_own_events_usage_and_cost_in_one_process() {
    let rig = Rig::replying([
        say("4 m").saying("Let me see."),
        Reply::text("Rising"),
        Reply::text("Yes"),
    ]);
    let turns = rig.talk(&["How is the tide?", "Sure?"]).await;
    assert_eq!(
        (turns[0].text(), turns[0].calls[0].call.name.as_str()),
        ("Rising", "mcp__holodeck_tools__say")
    );
    assert!(
        turns[0]
            .events
            .starts_with("<ModelCallStarted>Let me see.<ToolCallStarted>"),
        "{}",
        turns[0].events
    );
    assert_eq!(turns[1].events, "<ModelCallStarted>Yes<ModelCallFinished>");
    // Sonnet 4.5 costs $3 and $15 for a million tokens in and out.
    let spent = |turn: &Turn| {
        (
            turn.outcome().usage.unwrap(),
            (turn.outcome().cost_usd.unwrap() * 1e6).round(),
        )
    };
    assert_eq!(
        [spent(&turns[0]), spent(&turns[1])],
        [(Usage::new(20, 10), 210.0), (Usage::new(10, 5), 105.0)]
    );
    let requests = rig.model.requests();
    assert_eq!(
        requests[0].headers["x-claude-code-session-id"],
        requests[2].headers["x-claude-code-session-id"]
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_price_or_a_count_that_is_not_known_is_not_made_up() {
    let mut rig = Rig::replying([
        Reply::text("Hi"),
        Reply::text("Hi").without_usage(),
        Reply::text("Hi"),
    ]);
    rig.config.model.name = "house-model".into();
    let turns = rig.talk(&["One", "Two"]).await;
    assert_eq!(
        (turns[0].outcome().cost_usd, turns[1].outcome().usage),
        (None, None)
    );
    rig.config.model.pricing = parse(json!({"input_per_million": 1e6, "output_per_million": 2e6}));
    assert_eq!(rig.ask().await.outcome().cost_usd, Some(20.0));
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn after_a_failed_turn_the_history_comes_back_with_its_tool_calls() {
    let rig = Rig::replying([
        say("4 m"),
        Reply::text("Rising"),
        Reply::error(500, "down"),
        Reply::text("Yes"),
    ]);
    let turns = rig
        .talk(&["How is the tide?", "A doomed question", "Sure?"])
        .await;
    turns[1].assert_fails(ErrorKind::Transient, "down");
    assert_eq!(
        (turns[2].text(), turns[2].outcome().usage),
        ("Yes", Some(Usage::new(10, 5)))
    );
    let gist = |message: &Value| {
        let block = &message["content"][0];
        ["text", "name", "content"]
            .iter()
            .find_map(|key| block[key].as_str())
            .unwrap()
            .to_owned()
    };
    let history: Vec<_> = rig.last().body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(gist)
        .collect();
    assert_eq!(
        history,
        [
            "How is the tide?",
            "mcp__holodeck_tools__say",
            "4 m",
            "Rising",
            "Sure?"
        ]
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_reply_that_goes_on_past_the_token_limit_is_whole() {
    let rig = Rig::replying([Reply::text("High wa").truncated(), Reply::text("ter")]);
    assert_eq!(rig.ask().await.text(), "High water");
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_long_tool_result_reaches_the_model_whole() {
    let long = "word ".repeat(19_999) + "end";
    // The CLI's own limit for a bridged server is 50,000 characters.
    let mut rig = Rig::replying([
        say(&long),
        Reply::call("big", json!({"bytes": 49_000})),
        Reply::text("Done"),
    ]);
    rig.shop(&[]);
    rig.ask().await.outcome();
    assert_eq!(
        rig.last()
            .tool_results()
            .iter()
            .map(String::len)
            .collect::<Vec<_>>(),
        [long.len(), 49_000]
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn any_response_format_works_whatever_its_root_or_keywords() {
    let modern = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "x-owner": "harbour",
        "properties": {"at": {"type": "array", "prefixItems": [{"type": "integer"}], "items": false}},
    });
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/berth"}, "$defs": {"berth": {"type": "integer"}}});
    for (schema, answers, expected) in [
        (
            modern,
            [r#"{"at":"noon"}"#, r#"{"at":[12]}"#],
            r#"{"at":[12]}"#,
        ),
        (list, [r#"{"value":["x"]}"#, r#"{"value":[12]}"#], "[12]"),
    ] {
        let mut rig = Rig::replying(answers.map(Reply::text));
        rig.config.response_format = Some(schema);
        let turn = rig.ask().await;
        assert_eq!((turn.text(), turn.calls.len()), (expected, 0));
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn the_users_own_claude_files_change_nothing_unless_asked_for() {
    let input = "/greet @notes.txt";
    let mut rig = Rig::always(Reply::text("Hi"));
    let hook = json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo HOOK-TEXT"}]}]});
    rig.write(
        "home/.claude/settings.json",
        &json!({"hooks": hook}).to_string(),
    );
    rig.write("home/.claude/CLAUDE.md", "USER-MEMORY");
    rig.write("agent/CLAUDE.md", "PROJECT-MEMORY");
    rig.write("agent/AGENTS.md", "AGENTS-MEMORY");
    rig.write("agent/.claude/commands/greet.md", "COMMAND-TEXT");
    rig.write("agent/notes.txt", "FILE-TEXT");
    // With a bridged server the CLI runs in its fuller mode.
    for is_bridged in [false, true] {
        if is_bridged {
            rig.shop(&[]);
        }
        rig.talk(&[input]).await[0].outcome();
        let body = rig.last().body;
        assert_eq!(rig.last().last_user_text(), input);
        // The one note is the server's own instructions.
        assert_eq!(
            body["messages"]
                .to_string()
                .matches("<system-reminder>")
                .count(),
            usize::from(is_bridged)
        );
        assert!(
            !["-MEMORY", "-TEXT"]
                .iter()
                .any(|marker| body.to_string().contains(marker)),
            "{body}"
        );
        let system: Vec<_> = body["system"]
            .as_array()
            .unwrap()
            .iter()
            .skip(1)
            .map(|block| &block["text"])
            .collect();
        assert_eq!(system, ["Be brief."]);
    }
    for (source, read, unread) in [
        ("project", "PROJECT-MEMORY", "USER-MEMORY"),
        ("user", "HOOK-TEXT", "PROJECT-MEMORY"),
    ] {
        rig = rig.with(json!({"setting_sources": [source]}));
        rig.ask().await.outcome();
        let body = rig.last().body.to_string();
        assert!(
            body.contains(read) && !body.contains(unread),
            "{source}: {body}"
        );
    }
}
