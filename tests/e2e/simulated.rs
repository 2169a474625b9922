//! Cases in which a model plays the user.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::Value;

use crate::support::{Sandbox, caller};

/// An agent that calls the tools that its input names, and a user who says `lines`.
pub(crate) fn with_user(lines: &[&str], case: &str) -> (ModelServer, ModelServer, Sandbox) {
    let (model, user) = (
        caller(),
        ModelServer::replying(lines.iter().map(|line| Reply::text(*line))),
    );
    let sandbox = Sandbox::agent(&model, &agent(&user, case));
    (model, user, sandbox)
}

fn agent(user: &ModelServer, case: &str) -> String {
    format!(
        "
        evaluations: {{model: {{provider: openai, name: user, endpoint: '{}'}}}}
        tools: [{{type: mock, name: refund, description: d}}, {{type: mock, name: delete, description: d}}]
        mocks: [{{tool: '*', returns: money sent}}]
        test_cases:
          - {{name: talk, simulated_user: {{persona: Terse, goal: Get A1 refunded, max_turns: 4}}, {case}}}",
        user.url()
    )
}

fn inputs(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.results()[0]["turns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|turn| turn["input"].clone())
        .collect()
}

#[test]
fn the_checks_apply_to_the_whole_conversation() {
    let lines = ["hello", "refund {}", "thanks", "[DONE]"];
    let (model, user, sandbox) = with_user(
        &lines,
        "expected_tools: [refund], assert: [contains: money, max_tool_calls: 1]",
    );
    sandbox.run("test --strict").exits(0).never_says("warning");
    assert_eq!(inputs(&sandbox), lines[..3]);
    let question = user.requests()[2].last_user_text();
    assert!(
        ["Terse", "Get A1 refunded", "money sent"]
            .iter()
            .all(|part| question.contains(part)),
        "{question}"
    );
    assert!(user.requests()[0].tool_names().is_empty());
    assert!(
        model
            .requests()
            .iter()
            .all(|request| !request.body.to_string().contains("Terse"))
    );

    for check in [
        "forbidden_tools: [refund]",
        "assert: [not_contains: hello]",
        "expected_tools: [delete]",
        "assert: [max_tokens: 50]",
    ] {
        let (_model, _user, sandbox) = with_user(&lines, check);
        sandbox.run("test").exits(1);
        assert_eq!(sandbox.statuses(), "failed", "{check}");
    }
}

#[test]
fn an_input_opens_the_conversation_and_max_turns_ends_it() {
    let (_model, user, sandbox) = with_user(&["b", "c", "d", "e"], "input: a, assert: [equals: d]");
    sandbox
        .run("test")
        .exits(0)
        .says("ended at `max_turns` of 4");
    assert_eq!(
        (inputs(&sandbox), user.request_count()),
        (["a", "b", "c", "d"].map(Value::from).into(), 3)
    );
}

#[test]
fn last_words_still_reach_the_agent() {
    let (_model, _user, sandbox) =
        with_user(&["hello", "delete {} [DONE]"], "forbidden_tools: [delete]");
    sandbox.run("test").exits(1);
}

#[test]
fn a_user_that_fails_or_never_speaks_makes_no_pass() {
    for (lines, cause) in [
        (&["[DONE]"][..], "left without a word"),
        (&["hello", " "], "its message is empty"),
        (&["hello"], "no reply is left"),
    ] {
        let (_model, _user, sandbox) = with_user(lines, "forbidden_tools: [delete]");
        sandbox
            .run("test")
            .exits(4)
            .says("the simulated user failed")
            .says(cause);
    }
}

#[test]
fn a_judge_reads_all_replies_apart_from_the_users_words() {
    let lines = [
        "first",
        "refund {}",
        "[DONE]",
        r#"{"reason": "fine", "score": 5}"#,
    ];
    let (_model, user, sandbox) =
        with_user(&lines, "evaluations: [{metric: relevance, threshold: 4}]");
    sandbox.run("test").exits(0);
    let question = user.requests()[3].last_user_text();
    assert!(
        question.contains(r"[turn 1] first\n\n[turn 2] money sent"),
        "{question}"
    );
    assert_eq!(sandbox.results()[0]["metric_results"][0]["score"], 1.0);
}

#[test]
fn without_a_judge_the_agents_model_plays_the_user() {
    let model = ModelServer::replying(["hello", "hi", "[DONE]"].map(Reply::text));
    let rest = "test_cases: [{simulated_user: {persona: p, goal: g}, assert: [equals: hi]}]";
    Sandbox::agent(&model, rest).run("test").exits(0);
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn claude_plays_the_user_and_the_agent() {
    let model = ModelServer::replying(["hello", "hi", "again", "bye", "[DONE]"].map(Reply::text));
    let rest = "test_cases: [{simulated_user: {persona: p, goal: g}, assert: [contains: hi, equals: bye]}]";
    let sandbox = crate::claude::on_claude(&model, rest);
    sandbox.run("test").exits(0);
    assert_eq!(inputs(&sandbox), ["hello", "again"]);
}

#[test]
fn an_agent_that_never_says_a_word_is_not_faithful() {
    let silent = ModelServer::start(|_| Reply::text(" "));
    let helper =
        ModelServer::start(
            |request| match request.last_user_text().contains("Material:") {
                true => Reply::text(r#"{"items": ["yes"]}"#),
                false => Reply::text("Hello"),
            },
        );
    let rest = format!(
        "evaluations: {{model: {{provider: openai, name: j, endpoint: '{}'}}, metrics: [metric_type: faithfulness]}}
test_cases: [{{simulated_user: {{persona: p, goal: g, max_turns: 2}}, retrieval_context: [fact]}}]",
        helper.url()
    );
    Sandbox::agent(&silent, &rest)
        .run("test")
        .exits(1)
        .says("the reply is empty");
}
