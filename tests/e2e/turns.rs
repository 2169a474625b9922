//! Cases with several turns.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, caller, echo};

#[test]
fn turns_share_a_conversation_and_cases_do_not() {
    let model = echo();
    let cases = "test_cases: [{turns: [input: alpha, input: beta], assert: [equals: beta]}, {input: gamma, assert: [equals: gamma]}]";
    Sandbox::agent(&model, cases).run("test").exits(0);
    let saw_alpha: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.body.to_string().contains("alpha"))
        .collect();
    assert_eq!(saw_alpha, [true, true, false]);
}

#[test]
fn every_turn_must_pass_and_later_turns_still_run() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "
        evaluations: {metrics: [metric: equality]}
        test_cases:
          - turns: [{input: a, ground_truth: wrong}, {input: b}, {input: c, ground_truth: c}]",
    );
    sandbox
        .run("test")
        .exits(1)
        .says("turn 1 of 3")
        .says("expected: \"wrong\"");
    let result = &sandbox.results()[0];
    let statuses: Vec<_> = result["turns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|turn| &turn["status"])
        .collect();
    assert_eq!(statuses, ["failed", "unchecked", "passed"]);
    assert_eq!(
        (&result["test_input"], &result["agent_response"]),
        (&json!("a\n---\nb\n---\nc"), &json!("c"))
    );
    assert_eq!(
        (
            &result["metric_results"][0]["score"],
            &result["metric_results"][0]["passed"]
        ),
        (&json!(0.5), &json!(false))
    );
    assert_eq!(result["token_usage"]["total_tokens"], 45);
}

#[test]
fn a_metric_that_no_turn_can_use_does_not_make_a_pass() {
    let model = echo();
    let cases = "test_cases: [{evaluations: [metric: equality], turns: [input: a, input: b]}]";
    Sandbox::agent(&model, cases)
        .run("test")
        .exits(4)
        .says("never runs")
        .says("UNCHECKED");
}

#[test]
fn after_two_turns_without_an_answer_the_rest_are_skipped() {
    let model = ModelServer::start(|request| match &*request.last_user_text() {
        "bad" => Reply::error(400, "refused"),
        _ => Reply::text("ok"),
    });
    let cases = "test_cases: [{turns: [input: bad, input: a, input: bad, input: bad, input: b], assert: [contains: ok]}]";
    let sandbox = Sandbox::agent(&model, cases);
    sandbox.run("test").exits(1);
    let result = &sandbox.results()[0];
    assert_eq!(
        (
            &result["status"],
            &result["turns"][4]["skipped"],
            model.request_count()
        ),
        (&json!("errored"), &json!(true), 4)
    );
    assert!(
        result["errors"][0]
            .as_str()
            .unwrap()
            .starts_with("[turn 0] ")
    );
}

#[test]
fn fail_on_error_ends_its_own_case_and_no_other() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "
        evaluations: {metrics: [{metric: numeric, fail_on_error: true}]}
        test_cases:
          - turns: [{input: 1, ground_truth: one}, {input: 2, ground_truth: 2}]
          - {input: 3, ground_truth: 3}",
    );
    sandbox.run("test").exits(4).says("`fail_on_error`");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("errored passed", 2)
    );
}

#[test]
fn checks_beside_turns_cover_the_whole_conversation() {
    let model = caller();
    let sandbox = Sandbox::agent(
        &model,
        "
        tools: [{type: mock, name: wipe, description: d}]
        mocks: [{tool: wipe, returns: sorry}]
        test_cases:
          - {name: a, turns: &turns [input: 'wipe {}', input: bye], forbidden_tools: [wipe]}
          - {name: b, turns: *turns, assert: [not_contains: sorry]}
          - {name: c, turns: *turns, assert: [max_tokens: 44]}
          - {name: d, turns: *turns, assert: [max_tool_calls: 0]}
          - {name: e, turns: *turns, assert: [contains: sorry]}
          - {name: f, turns: [input: 'wipe {}', {input: bye, expected_tools: [wipe]}]}
          - {name: g, turns: *turns, assert: [equals: bye, max_tokens: 45, max_tool_calls: 1]}",
    );
    sandbox.run("test").exits(1);
    assert_eq!(
        sandbox.statuses(),
        "failed failed failed failed failed failed passed"
    );
}
