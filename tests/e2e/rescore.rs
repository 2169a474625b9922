//! `holodeck rescore`.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::Value;

use crate::simulated::with_user;
use crate::support::{Sandbox, caller, echo};

fn statuses(sandbox: &Sandbox) -> String {
    let results = sandbox.json("again.json")["results"].take();
    results
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|result| result["status"].as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn todays_checks_are_applied_with_no_agent_key_or_tool_server() {
    let model = caller();
    let rest = format!(
        r#"
        tools: [{{type: mcp, name: calc, command: '{}'}}]
        test_cases:
          - {{name: a, input: 'add {{"a": 2, "b": 3}}', assert: [equals: 6], forbidden_tools: [boom]}}
          - {{name: b, turns: [{{input: one, assert: [equals: one]}}, {{input: two}}], assert: [max_tokens: 30]}}"#,
        holodeck_mcp_fixtures::program().display()
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox.run("test --output run.json").exits(1);
    let saved = sandbox.saved_runs().pop().unwrap();
    drop(model);

    let sandbox = sandbox
        .edit("command: '", "command: 'gone")
        .edit("name: scripted", "name: scripted, api_key: '${UNSET}'");
    sandbox.run("rescore run.json --output again.json").exits(1);
    assert_eq!(statuses(&sandbox), "failed passed");
    let sandbox = sandbox.edit("equals: 6", "equals: 5");
    sandbox
        .run(&format!("rescore {}", saved.display()))
        .exits(0)
        .says("2/2 passed");
    let sandbox = sandbox
        .edit("[boom]", "[calc]")
        .edit("max_tokens: 30", "max_tokens: 29");
    sandbox.run("rescore run.json --output again.json").exits(1);
    assert_eq!(statuses(&sandbox), "failed failed");
    assert_eq!(sandbox.saved_runs(), [saved]);
    sandbox
        .run("rescore run.json --output run.json")
        .exits(2)
        .says("would overwrite");
}

#[test]
fn an_answer_to_something_else_or_none_at_all_never_passes() {
    let model = ModelServer::start(|request| match &*request.last_user_text() {
        "down" => Reply::error(400, "down"),
        "leak" => Reply::text("it is sk-live-4417-abcdef"),
        input => Reply::text(input),
    });
    let rest = "
        test_cases:
          - {name: changed, input: before, assert: [not_contains: x]}
          - {name: down, input: down, assert: [not_contains: x]}
          - {name: leak, input: leak, assert: [not_contains: sk-live]}
          - {name: dropped, input: a, assert: [not_contains: x]}";
    let sandbox = Sandbox::agent(&model, rest).env("OPENAI_API_KEY", "sk-live-4417-abcdef");
    sandbox
        .run("test --output run.json")
        .exits(1)
        .says("the agent said a secret");
    let sandbox = sandbox
        .edit("before", "after")
        .edit("name: dropped", "name: added");
    let run = sandbox.run("rescore run.json --output again.json").exits(1);
    run.says("its input has changed")
        .says("a secret is masked")
        .says("such as `dropped`")
        .says("no answer to 1 case of agent.yaml");
    assert_eq!(statuses(&sandbox), "errored errored errored");
    sandbox
        .run("rescore run.json --filter added")
        .exits(2)
        .says("has none of the cases");
}

#[test]
fn a_run_that_was_cut_short_does_not_pass_by_being_rescored() {
    let model = echo();
    let rest = "test_cases: [{input: a, assert: [equals: b]}, {input: c, assert: [equals: d]}]";
    let sandbox = Sandbox::agent(&model, rest);
    sandbox.run("test --fail-fast --output run.json").exits(1);
    sandbox
        .edit("equals: b", "equals: a")
        .run("rescore run.json")
        .exits(4)
        .says("Not run: 1");
}

#[test]
fn each_repeat_is_judged_again_by_todays_min_pass_rate() {
    let model = ModelServer::replying(["yes", "no", "yes", "yes"].map(Reply::text));
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: a, assert: [equals: no]}]");
    sandbox.run("test --repeat 4 --output run.json").exits(1);
    let sandbox = sandbox.edit("[equals: no]", "[equals: yes], min_pass_rate: 0.75");
    sandbox.run("rescore run.json --output again.json").exits(0);
    assert_eq!(
        sandbox.json("again.json")["results"][0]["repeats"]["passed"],
        Value::from(3)
    );
}

#[test]
fn a_simulated_conversation_is_judged_again_and_a_broken_one_stays_an_error() {
    let (_model, user, sandbox) = with_user(
        &["hello", "refund {}", "[DONE]"],
        "forbidden_tools: [delete]",
    );
    sandbox.run("test --output run.json").exits(0);
    sandbox
        .edit("[delete]", "[refund]")
        .run("rescore run.json")
        .exits(1)
        .says("forbidden_tools");
    assert_eq!(user.request_count(), 3);

    let (_model, _user, sandbox) = with_user(&["hello"], "forbidden_tools: [delete]");
    sandbox.run("test --output run.json").exits(4);
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("the simulated user failed");
}

#[test]
fn a_forbidden_name_that_the_runs_servers_lacked_is_no_check() {
    let (model, server) = (
        echo(),
        holodeck_mcp_fixtures::program().display().to_string(),
    );
    let rest = format!(
        "tools: [{{type: mcp, name: calc, command: '{server}'}}]\ntest_cases: [{{input: a, forbidden_tools: [bom]}}]"
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox.run("test --output run.json").exits(4);
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("matches none of the agent's tools");
    let sandbox = sandbox.edit("[bom]", "[crash]");
    sandbox.run("rescore run.json").exits(0);

    let unlisted = sandbox
        .read("run.json")
        .replacen(r#""tools":"#, r#""other":"#, 1);
    let sandbox = sandbox.file("run.json", unlisted);
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("does not list the tools");
    sandbox
        .edit("[crash]", "[calc]")
        .run("rescore run.json")
        .exits(0);
}

#[test]
fn a_run_that_was_replayed_without_times_meets_no_time_limit() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: a, assert: [equals: a]}]");
    sandbox.run("test --record tapes").exits(0);
    sandbox
        .run("test --replay tapes --output run.json")
        .exits(0);
    sandbox.run("rescore run.json --output again.json").exits(0);
    let sandbox = sandbox.edit("equals: a", "max_latency_ms: 60000");
    for run in ["run.json", "again.json"] {
        sandbox
            .run(&format!("rescore {run}"))
            .exits(4)
            .says("has no exact times");
    }
}

#[test]
fn junit_is_never_green_for_half_a_run_or_one_that_was_refused() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, assert: [equals: x]}, {input: b, assert: [equals: b]}]",
    );
    sandbox.run("test --fail-fast --output run.json").exits(1);
    let mut sandbox = sandbox.edit("equals: x", "equals: a");
    sandbox.run("rescore run.json --junit r.xml").exits(4);
    assert!(
        sandbox.read("r.xml").contains(r#"errors="1""#),
        "{}",
        sandbox.read("r.xml")
    );

    let report = sandbox.read("r.xml");
    for command in ["rescore run.json", "test"] {
        sandbox = sandbox.file("agent.yaml", "name: [").file("r.xml", &report);
        sandbox.run(&format!("{command} --junit r.xml")).exits(2);
        assert!(!sandbox.path("r.xml").exists(), "{command}");
    }
}

#[test]
fn a_situation_that_the_run_never_met_does_not_pass() {
    let model = caller();
    let rest = "
        tools: [{type: mock, name: wipe, description: d}]
        test_cases:
          - {input: 'wipe {}', mocks: [{tool: wipe, returns: fine}], assert: [contains: fine]}";
    let mut sandbox = Sandbox::agent(&model, rest);
    sandbox.run("test --output run.json").exits(0);
    sandbox.run("rescore run.json --strict").exits(0);
    let original = sandbox.read("agent.yaml");
    for (from, to, code, message) in [
        ("returns: fine", "error: down", 4, "its mocks have changed"),
        (
            "tools:",
            "response_format: {type: object}\ntools:",
            4,
            "does not meet today's `response_format`",
        ),
        (
            "test_cases:",
            "test_cases:\n  - {input: new, assert: [equals: x]}",
            4,
            "Not run: 1",
        ),
    ] {
        sandbox = sandbox.file("agent.yaml", &original).edit(from, to);
        sandbox.run("rescore run.json").exits(code).says(message);
    }
}

#[test]
fn a_changed_attachment_or_an_emptied_mock_needs_a_new_run() {
    let model = echo();
    let rest = "
        tools: [{type: mock, name: find, description: d}]
        test_cases:
          - {input: a, files: [{path: d.txt, type: text}], mocks: [{tool: find, returns: {orders: []}}], assert: [contains: 18]}";
    let sandbox = Sandbox::agent(&model, rest).file("d.txt", "price 18");
    sandbox.run("test --output run.json").exits(0);
    sandbox
        .run("test --output d.txt")
        .exits(2)
        .says("would overwrite");
    let sandbox = sandbox.file("d.txt", "price 99");
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("its files have changed");
    let sandbox = sandbox.file("d.txt", "price 18");
    sandbox.run("rescore run.json").exits(0);
    sandbox
        .edit("orders: []", "refunds: null")
        .run("rescore run.json")
        .exits(4)
        .says("its mocks have changed");
}

#[test]
fn shards_merge_only_if_the_same_checks_scored_them_all() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, assert: [equals: a]}, {input: b, assert: [equals: b]}]",
    );
    (1..=2).for_each(|shard| {
        _ = sandbox
            .run(&format!("test --shard {shard}/2 --output {shard}.json"))
            .exits(0)
    });
    let sandbox = sandbox.edit("equals: b", "equals: x");
    sandbox.run("rescore 1.json --output new1.json").exits(0);
    sandbox
        .run("merge new1.json 2.json")
        .exits(2)
        .says("has other settings or cases");
    sandbox.run("rescore 2.json --output new2.json").exits(1);
    sandbox.run("merge new1.json new2.json").exits(1);

    let absurd = sandbox
        .read("1.json")
        .replace(r#""not_run": 0"#, r#""not_run": 100000000000000"#);
    sandbox
        .file("1.json", absurd)
        .run("rescore 1.json")
        .exits(2)
        .says("which no run can have");
}
