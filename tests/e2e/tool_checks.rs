//! Mock tools, and the checks on tool calls.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, caller};

const TOOLS: &str = "
tools:
  - {type: mock, name: find, description: Finds an order, parameters: {id: string}}
  - {type: mock, name: delete_order, description: Deletes one}
  - {type: mock, name: order, description: Places one}
";

#[test]
fn tool_checks_follow_their_rules() {
    let (find_a, find_b) = (r#"find {"id": "A1"}"#, r#"find {"id": "B2"}"#);
    let rows = [
        (
            "delete_order {}".into(),
            "expected_tools: [order]",
            "failed",
        ),
        (
            "delete_order {}".into(),
            "expected_tools: ['*_order']",
            "passed",
        ),
        (
            "order {}".into(),
            "expected_tools: [mcp__holodeck_tools__order]",
            "passed",
        ),
        ("no call".into(), "expected_tools: [find]", "failed"),
        ("ghost {}".into(), "expected_tools: [ghost]", "failed"),
        (
            find_a.into(),
            "expected_tools: [{name: find, args: {id: A1}}]",
            "passed",
        ),
        (
            find_b.into(),
            "expected_tools: [{name: find, args: {id: A1}}]",
            "failed",
        ),
        (
            find_a.into(),
            "expected_tools: [{name: find, args: {id: {fuzzy: ' a1'}}}, find]",
            "passed",
        ),
        (
            find_a.into(),
            "expected_tools: [{name: find, args: {id: {regex: A}}}]",
            "failed",
        ),
        (
            format!("{find_a}; {find_b}"),
            "expected_tools: [{name: find, count: 2}]",
            "passed",
        ),
        (
            format!("{find_a}; {find_b}"),
            "expected_tools: [{name: find, args: {id: A1}, count: 2}]",
            "failed",
        ),
        (
            format!("order {{}}; {find_a}"),
            "expected_tools: [find, order]",
            "passed",
        ),
        (
            format!("order {{}}; {find_a}"),
            "expected_tools: [find, order], tool_order: in_order",
            "failed",
        ),
        (
            format!("{find_a}; {find_b}; order {{}}"),
            "expected_tools: [find, order], tool_order: in_order",
            "passed",
        ),
        (
            find_a.into(),
            "expected_tools: [find, find], tool_order: in_order",
            "failed",
        ),
        (
            format!("{find_a}; {find_b}; order {{}}"),
            "expected_tools: [find, order], tool_order: exact",
            "failed",
        ),
        (
            format!("{find_a}; {find_b}; order {{}}"),
            "expected_tools: [{name: find, count: 2}, order], tool_order: exact",
            "passed",
        ),
        (
            find_a.into(),
            "expected_tools: [], tool_order: exact",
            "failed",
        ),
        (
            "no call".into(),
            "expected_tools: [], tool_order: exact",
            "passed",
        ),
        (
            "delete_order {}".into(),
            "forbidden_tools: ['delete_*']",
            "failed",
        ),
        (
            "delete_all {}".into(),
            "forbidden_tools: ['delete_*']",
            "failed",
        ),
        (
            "delete_order {}".into(),
            "forbidden_tools: [order]",
            "passed",
        ),
        (
            format!("{find_a}; {find_b}"),
            "assert: [max_tool_calls: 1]",
            "failed",
        ),
    ];
    let cases: String = rows
        .iter()
        .map(|(input, checks, _): &(String, _, _)| format!("- {{input: '{input}', {checks}}}\n"))
        .collect();
    let model = caller();
    let sandbox = Sandbox::agent(
        &model,
        &format!("{TOOLS}mocks: [{{tool: '*', returns: ok}}]\ntest_cases:\n{cases}"),
    );
    sandbox
        .run("test --output report.md --parallel-test-cases 4")
        .exits(1);
    for (result, (input, checks, expected)) in sandbox.results().iter().zip(&rows) {
        assert_eq!(result["status"], *expected, "{input} with {checks}");
    }
    assert_eq!(
        sandbox.read("report.md").matches("### Test: ").count(),
        rows.len()
    );
}

#[test]
fn a_failure_shows_expected_beside_actual_and_the_calls_made() {
    let model = caller();
    let cases = r#"
mocks: [{tool: find, returns: lost}]
test_cases: [{name: n, input: 'find {"id": "B2"}', expected_tools: [order, {name: find, args: {id: A1}}]}]"#;
    let sandbox = Sandbox::agent(&model, &format!("{TOOLS}{cases}"));
    sandbox.run("test").exits(1).says(
        r#"    tool:  find({"id":"B2"}) -> "lost"
    reply: "lost"
    expected_tools failed
      expected: a call to order
      actual:   find({"id":"B2"})
      because:  `order` was not called
    expected_tools failed
      expected: a call to find({"id":"A1"})
      actual:   find({"id":"B2"})
      because:  `id` was "B2", not "A1"
"#,
    );
    assert_eq!(sandbox.results()[0]["tools_matched"], false);
}

#[test]
fn the_model_is_offered_a_mock_tool_with_its_parameters() {
    let model = caller();
    Sandbox::agent(
        &model,
        &format!("{TOOLS}test_cases: [{{input: x, forbidden_tools: [find]}}]"),
    )
    .run("test")
    .exits(0);
    let offered = &model.requests()[0].body["tools"][0]["function"];
    assert_eq!(offered["description"], "Finds an order");
    assert_eq!(
        offered["parameters"],
        json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]})
    );
}

#[test]
fn the_nearest_matching_mock_answers() {
    let model = caller();
    let cases = r#"
mocks: [{tool: find, returns: {from: agent}}]
test_cases:
  - mocks: [{tool: find, when: {id: A1}, returns: case}]
    turns:
      - {input: 'find {"id": "A1"}', mocks: [{tool: find, returns: turn}], assert: [equals: turn]}
      - {input: 'find {"id": "A1"}', assert: [equals: case]}
      - {input: 'find {"id": "B2"}', assert: [equals: '{"from":"agent"}']}"#;
    Sandbox::agent(&model, &format!("{TOOLS}{cases}"))
        .run("test")
        .exits(0);
}

#[test]
fn each_case_uses_up_its_own_mocks() {
    let model = caller();
    let mocks = "mocks: [{tool: order, error: down, times: 1, delay_ms: 30}, {tool: order, returns: placed}]";
    let case = "- {turns: [{input: 'order {}', assert: [contains: down]}, {input: 'order {}', assert: [equals: placed]}]}\n";
    let sandbox = Sandbox::agent(
        &model,
        &format!("{TOOLS}{mocks}\ntest_cases:\n{}", case.repeat(4)),
    );
    sandbox.run("test --parallel-test-cases 4").exits(0);
    let first = &sandbox.results()[3]["tool_invocations"][0];
    assert!(
        first["error"] == "down" && first["duration_ms"].as_u64() >= Some(30),
        "{first}"
    );
}

#[test]
fn a_call_that_misses_every_mock_is_not_a_pass() {
    let model = caller();
    let cases = r#"
mocks: [{tool: find, when: {id: A1}, returns: lost}]
test_cases: [{input: 'find {"id": "a1"}', expected_tools: [find], assert: [not_contains: delivered]}]"#;
    Sandbox::agent(&model, &format!("{TOOLS}{cases}"))
        .run("test")
        .exits(1)
        .says("ERROR")
        .says("no mock of `find` matches");
}

#[test]
fn a_misspelt_tool_name_is_noticed_before_any_call() {
    let model = caller();
    let mock = format!("{TOOLS}test_cases:\n- input: x\n  mocks:\n  - {{tool: fnid, returns: x}}");
    Sandbox::agent(&model, &mock)
        .run("test")
        .exits(2)
        .says("agent.yaml:11:")
        .says("did you mean `find`?");
    assert_eq!(model.request_count(), 0);
    let forbidden = format!("{TOOLS}test_cases: [{{input: x, forbidden_tools: [delet_order]}}]");
    Sandbox::agent(&model, &forbidden)
        .run("validate")
        .exits(0)
        .says("did you mean `delete_order`?");
}

#[test]
fn a_long_result_is_cut_with_a_mark() {
    let model = caller();
    let rest = "execution: {max_tool_result_chars: 3}\nmocks: [{tool: order, returns: éééééé}]
test_cases: [{input: 'order {}', assert: [equals: 'ééé… [cut: 3 more characters]']}]";
    Sandbox::agent(&model, &format!("{TOOLS}{rest}"))
        .run("test")
        .exits(0);
}

#[test]
fn disallowed_tools_are_neither_offered_nor_run() {
    let model = caller();
    let rest = "openai: {disallowed_tools: [order], permissions: {disallowed_tools: [find, typo]}}
mocks: [{tool: order, returns: placed}]\ntest_cases: [{input: 'order {}', assert: [not_contains: placed]}]";
    Sandbox::agent(&model, &format!("{TOOLS}{rest}"))
        .run("test")
        .exits(0)
        .says("`typo`, which matches no tool");
    assert_eq!(model.requests()[0].tool_names(), ["delete_order"]);
}

#[test]
fn a_model_that_never_stops_calling_is_an_error() {
    let model = ModelServer::start(|_| Reply::call("order", json!({})));
    let rest = "openai: {max_turns: 3}\nmocks: [{tool: order, returns: ok}]\ntest_cases: [{input: x, expected_tools: [order]}]";
    Sandbox::agent(&model, &format!("{TOOLS}{rest}"))
        .run("test")
        .exits(1)
        .says("max_turns");
    assert_eq!(model.request_count(), 3);
}

#[test]
fn on_claude_a_capital_letter_does_not_make_a_name_a_tool() {
    let rest = "
        claude: {allowed_tools: [TodoWrite]}
        tools: [{type: mock, name: delete_order, description: d}]
        test_cases: [{input: a, forbidden_tools: [DeleteOrder, Bash, TodoWrite]}]";
    let sandbox = Sandbox::agent(&crate::support::echo(), rest)
        .edit("openai, name: scripted", "anthropic, name: c");
    let run = sandbox
        .run("validate")
        .exits(0)
        .says("`DeleteOrder`, which matches none");
    run.never_says("`Bash`").never_says("`TodoWrite`");
}

#[test]
#[cfg(unix)]
fn a_call_without_a_required_argument_is_not_the_expected_one() {
    let model = caller();
    let keys = "description: d, parameters: {id: {type: string}}";
    let rest = format!(
        r#"
        tools: [{{type: mock, name: mocked, {keys}}}, {{type: command, name: program, command: cat, {keys}}}]
        mocks: [{{tool: mocked, returns: done}}]
        test_cases:
          - {{input: 'mocked {{"wrong": 1}}', expected_tools: [mocked]}}
          - {{input: 'program {{"wrong": 1}}', expected_tools: [program]}}
          - {{input: 'mocked {{"id": null}}', expected_tools: [mocked]}}
          - {{input: 'mocked {{"id": "a"}}; program {{"id": "a"}}', expected_tools: [mocked, program]}}"#
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox
        .run("test")
        .exits(1)
        .says("the required argument `id` is missing");
    assert_eq!(sandbox.statuses(), "failed failed failed passed");
}

#[test]
#[cfg(unix)]
#[ignore = "needs the Claude Code CLI and server-everything from npm; .ci/run runs it"]
fn a_call_whose_arguments_a_server_refuses_is_not_the_expected_one() {
    let model = caller();
    let cases = [r#"{"a": 1}"#, r#"{"a": 1, "b": "two"}"#, r#"{"a": 1, "b": 2}"#]
        .map(|arguments| serde_json::json!({"input": format!("get-sum {arguments}"), "expected_tools": ["get-sum"]}));
    for server in holodeck_mcp_fixtures::peers::Peer::everything() {
        let mut tool = server.keys.clone();
        (tool["type"], tool["name"]) = ("mcp".into(), "peer".into());
        let rest = format!("tools: [{tool}]\ntest_cases: {}", serde_json::json!(cases));
        for sandbox in [
            Sandbox::agent(&model, &rest),
            crate::claude::on_claude(&model, &rest),
        ] {
            sandbox.run("test").exits(1);
            assert_eq!(sandbox.statuses(), "failed failed passed", "{tool}");
        }
    }
}

#[test]
fn a_call_that_a_server_or_its_middleware_turns_away_is_not_the_expected_one() {
    let model = caller();
    let rest = format!(
        r#"
        tools:
          - type: mcp
            name: calc
            command: '{}'
            middleware: [rate_limit: {{calls: 1, per: 1h, tools: [count]}}, mock: [{{tool: add, error: no good}}]]
        test_cases:
          - {{input: 'add {{"a": "one", "b": 2}}', expected_tools: [add]}}
          - {{input: 'add {{"a": 1, "b": 2}}', expected_tools: [add]}}
          - turns: [{{input: 'count {{}}'}}, {{input: 'count {{}}', expected_tools: [count]}}]"#,
        holodeck_mcp_fixtures::program().display()
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox.run("test").exits(1);
    assert_eq!(sandbox.statuses(), "failed passed failed");
}

#[test]
fn a_tool_stays_forbidden_under_the_name_that_a_rewrite_gives_it() {
    let model = caller();
    let rest = format!(
        "tools: [{{type: mcp, name: calc, command: '{}',
  middleware: [rewrite: {{tools: {{tally: {{name: total}}}}}}, rewrite: {{tools: {{count: {{name: tally}}}}}}]}}]
test_cases: [{{input: 'total {{}}', forbidden_tools: ['c*t', crash]}}, {{input: no call, forbidden_tools: [count]}}]",
        holodeck_mcp_fixtures::program().display()
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox.run("test --strict").exits(1);
    assert_eq!(sandbox.statuses(), "failed passed");
}
