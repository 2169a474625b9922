//! The checks `file` and `command`.

use holodeck_testkit::ModelServer;
use serde_json::json;

use super::{rescore, statuses_of};
use crate::support::{Sandbox, caller};

const KEY: &str = "sk-proj-4Fq9xT2mB7vL0cZ8nW5yH3kD";
const WRITE: &str = r#"input: 'write {"id": "A1"}'"#;

/// Its tool adds its arguments to `receipt.json` in the workspace.
fn writer(model: &ModelServer, checks: &[&str]) -> Sandbox {
    let tool = "{type: command, name: write, description: d, parameters: {id: string}, command: tee, args: [-a, '{{workspace}}/receipt.json']}";
    let cases = checks.iter().enumerate();
    let cases = cases.map(|(at, check)| {
        format!("- {{name: row {at}, workspace: shop, {WRITE}, assert: [{{{check}}}]}}\n")
    });
    Sandbox::agent(
        model,
        &format!("tools: [{tool}]\ntest_cases:\n{}", String::from_iter(cases)),
    )
    .file("shop/docs/note.txt", "Open\n")
    .file("shop/logo.png", b"\x89PNG\0\xff\xfe\0")
    .env("OPENAI_API_KEY", KEY)
}

#[test]
fn each_workspace_check_has_the_same_verdict_live_replayed_and_rescored() {
    let table = [
        (
            "file: {path: receipt.json, contains: A1, icontains: a1, not_contains: B2, regex: 'A\\d'}",
            "passed",
        ),
        (
            "file: {path: receipt.json, json: {id: A1}, json_schema: {required: [id]}, not_icontains: b2, not_regex: 'B\\d'}",
            "passed",
        ),
        (
            "file: {path: receipt.json, contains: A1, not_icontains: a1}",
            "failed",
        ),
        ("file: {path: docs/note.txt, equals: Open}", "passed"),
        ("file: {path: none.txt, not_contains: A1}", "failed"),
        ("not: {file: {path: none.txt}}", "passed"),
        ("not: {file: {path: receipt.json}}", "failed"),
        (
            "all_of: [{file: {path: logo.png}}, {file: {path: docs}}]",
            "passed",
        ),
        ("not: {file: {path: logo.png, contains: PNG}}", "errored"),
        ("command: [grep, -c, A1, receipt.json]", "passed"),
        ("command: [sh, -c, 'pwd; echo wrong >&2; exit 3']", "failed"),
        (
            "any_of: [{command: ['false']}, {command: [test, -s, '{{workspace}}/receipt.json']}]",
            "passed",
        ),
        ("not: {command: [printenv, OPENAI_API_KEY]}", "passed"),
        ("not: {command: [no-such-program]}", "errored"),
        ("not: {command: [sh, -c, no-such-program]}", "errored"),
        (
            "all_of: [{command: [rm, receipt.json]}, {file: {path: receipt.json}}]",
            "passed",
        ),
    ];
    let model = caller();
    let sandbox = writer(&model, &table.map(|row| row.0));
    let expected = table.map(|row| row.1).join(" ");
    assert_eq!(statuses_of(&sandbox, "test --record rec", 1), expected);
    let reading = &sandbox.results()[10]["world"]["readings"][0];
    assert_eq!(
        (&reading["code"], &reading["output"]),
        (&json!(3), &json!("{{workspace}}\nwrong"))
    );
    assert_eq!(statuses_of(&sandbox, "test --replay rec", 1), expected);
    assert_eq!(statuses_of(&sandbox, &rescore(&sandbox), 1), expected);
    let untouched = statuses_of(&sandbox, "test --replay rec --live model", 4);
    assert_eq!(untouched, table.map(|_| "errored").join(" "));
}

#[test]
fn evidence_that_was_never_gathered_is_an_error_and_not_a_pass() {
    let model = caller();
    let sandbox = writer(&model, &["file: {path: receipt.json, contains: A1}"]);
    sandbox.run("test --record rec").exits(0);
    let sandbox = sandbox.edit("contains: A1", "contains: B2");
    sandbox.run(&rescore(&sandbox)).exits(1);
    sandbox.run("test --replay rec").exits(1);
    let note = sandbox.read("shop/docs/note.txt");
    let sandbox = sandbox.file("shop/docs/note.txt", "Closed");
    sandbox
        .run("test --replay rec")
        .exits(4)
        .says("`workspace` changed");
    let sandbox = sandbox.file("shop/docs/note.txt", note).edit(
        "file: {path: receipt.json, contains: B2}",
        "not: {file: {path: other.txt}}",
    );
    for command in [&rescore(&sandbox), "test --replay rec"] {
        sandbox
            .run(command)
            .exits(4)
            .says("nothing of the file `other.txt`");
    }
}

#[test]
fn a_command_runs_once_for_each_turn_that_names_it_and_never_to_be_validated() {
    let model = caller();
    let sandbox = writer(&model, &[]);
    let count = format!(
        "command: [sh, -c, 'grep -c A1 receipt.json >> {}']",
        sandbox.path("counts").display()
    );
    let turn = format!("{{{WRITE}, assert: [{{{count}}}, {{any_of: [{{{count}}}]}}]}}");
    let case = format!(
        "test_cases: [{{workspace: shop, turns: [{turn}, {{{WRITE}}}], assert: [{{{count}}}]}}]"
    );
    let sandbox = sandbox.edit("test_cases:", &case);
    for command in ["validate", "test --record rec", "test --replay rec"] {
        sandbox.run(command).exits(0);
    }
    sandbox.run(&rescore(&sandbox)).exits(0);
    assert_eq!(sandbox.read("counts"), "1\n2\n");
}

#[test]
fn a_command_that_hangs_is_an_error() {
    let model = caller();
    let sandbox = writer(&model, &["not: {command: [sleep, '600']}"]);
    sandbox.run("test --timeout 3").exits(4).says("was killed");
}

#[test]
fn stored_files_are_masked_and_bounded_and_then_prove_no_absence() {
    let model = caller();
    let checks = [
        "file: {path: key.txt, not_contains: B2}",
        "file: {path: long.txt, not_contains: B2}",
        "command: [cat, key.txt, long.txt, key.txt]",
    ];
    let sandbox = writer(&model, &checks)
        .file("shop/key.txt", format!("use {KEY}\n"))
        .file("shop/long.txt", "é ".repeat(200_000));
    sandbox.run("test --record rec").exits(0);
    assert!(sandbox.saved_run().to_string().len() < 100_000);
    for file in [sandbox.files_in("rec"), sandbox.saved_runs()].concat() {
        assert!(!std::fs::read_to_string(file).unwrap().contains(&KEY[8..]));
    }
    assert_eq!(
        statuses_of(&sandbox, &rescore(&sandbox), 4),
        "errored errored passed"
    );
    assert_eq!(
        statuses_of(&sandbox, "test --replay rec", 4),
        "errored passed passed"
    );
}

#[test]
fn the_last_turn_and_the_case_each_keep_their_own_reading() {
    let model = caller();
    let case = "- {name: a, workspace: shop, assert: [file: {path: x}], turns: [{input: a, assert: [file: {path: x}, command: [rm, x]]}]}";
    let sandbox = Sandbox::agent(&model, &format!("test_cases:\n{case}")).file("shop/x", "a");
    sandbox.run("test --record tape").exits(1);
    sandbox.run("test --replay tape").exits(1);
}

#[test]
fn another_world_needs_another_run() {
    let model = caller();
    let case =
        "- {name: a, workspace: shop, setup: [sh, seed.sh, good], input: a, assert: [equals: a]}";
    for (file, text) in [("shop/x", "b"), ("seed.sh", "exit 0"), ("agent.yaml", "")] {
        let sandbox = Sandbox::agent(&model, &format!("test_cases:\n{case}"))
            .file("shop/x", "a")
            .file("seed.sh", ":");
        sandbox.run("test --record tape --output run.json").exits(0);
        sandbox.run("test --replay tape").exits(0);
        sandbox.run("rescore run.json agent.yaml").exits(0);
        let sandbox = match text {
            "" => sandbox.edit("good", "bad"),
            _ => sandbox.file(file, text),
        };
        sandbox.run("test --replay tape").exits(4).says("changed");
        sandbox
            .run("rescore run.json agent.yaml")
            .exits(4)
            .says("has changed");
    }
}

#[test]
fn a_failed_teardown_stays_an_error_when_it_is_rescored() {
    let model = caller();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, teardown: ['false'], assert: [equals: a]}]",
    );
    sandbox.run("test --output run.json").exits(4);
    sandbox.run("rescore run.json agent.yaml").exits(4);

    let case =
        |word| format!("test_cases: [{{input: a, teardown: ['false'], assert: [equals: {word}]}}]");
    let wrong = Sandbox::agent(&model, &case("b"));
    wrong.run("test --output run.json").exits(1);
    let corrected = Sandbox::agent(&model, &case("a")).file("run.json", wrong.read("run.json"));
    corrected
        .run("rescore run.json agent.yaml")
        .exits(1)
        .says("teardown");
}

#[test]
fn no_share_of_passes_makes_up_for_a_failed_teardown() {
    let model = caller();
    let rest = r#"
        test_cases:
          - input: a
            min_pass_rate: 0.6
            teardown: [sh, -c, "! mkdir once"]
            assert: [equals: a]"#;
    Sandbox::agent(&model, rest)
        .run("test --repeat 3")
        .exits(4)
        .says("teardown");
}

#[test]
fn a_near_miss_passes_no_negation_and_a_default_allows_no_second_call() {
    let rest = r#"
        tools: [{type: mock, name: refund, description: d}]
        mocks: [{tool: refund, returns: done}]
        test_cases:
          - {name: a, input: '{"paid": 500}', assert: [not: {json: {paid: '500'}}]}
          - {name: b, input: '{"paid": 500}', assert: [json: {paid: {not: '500'}}]}
          - {name: c, input: '{"all": [{"id": 1, "paid": 500}]}', assert: [json: {all: {not: {contains: {paid: {gt: 100}}}}}]}
          - {name: d, input: '{"paid": 5}', assert: [not: {json: {paid: 500}}]}"#;
    let model = caller();
    let sandbox = Sandbox::agent(&model, rest);
    sandbox.run("test").exits(4);
    assert_eq!(sandbox.statuses(), "errored errored errored passed");

    let rest = r#"
        tools: [{type: mock, name: refund, description: d}]
        mocks: [{tool: refund, returns: done}]
        defaults: {expected_tools: [refund], no_other_calls: [refund]}
        test_cases:
          - {input: 'refund {}; refund {}', expected_tools: [refund]}
          - {input: 'refund {}', expected_tools: [refund]}
          - {turns: [{input: 'refund {}', expected_tools: [refund]}, {input: 'refund {}', expected_tools: [refund]}]}"#;
    let sandbox = Sandbox::agent(&model, rest);
    sandbox.run("test").exits(1);
    assert_eq!(sandbox.statuses(), "failed passed passed");
}

#[test]
fn a_credential_in_a_file_or_copied_in_the_state_is_not_saved_and_no_report_replaces_a_state() {
    let rest = r#"
        tools: [{type: mock, name: copy, description: d}]
        test_cases:
          - {input: a, workspace: shop, assert: [file: {path: c.json, json: {password: nope}}]}
          - {input: 'copy {}', state: s.json, mocks: [{tool: copy, script: 'state.copy = state.password; "ok"'}], expected_tools: [copy]}"#;
    let secret = r#"{"password": "Hunter2Hunter2zz"}"#;
    let model = caller();
    let sandbox = Sandbox::agent(&model, rest)
        .file("shop/c.json", secret)
        .file("s.json", secret);
    sandbox
        .run("test --output run.json")
        .exits(1)
        .never_says("Hunter2");
    assert!(!sandbox.read("run.json").contains("Hunter2"));
    sandbox.run("test --output s.json").exits(2);
    assert_eq!(sandbox.read("s.json"), secret);
}

#[test]
fn a_replayed_target_is_held_to_the_files_that_it_writes_now() {
    let agent = "name: a\ntarget: {command: sh, args: [a.sh]}
test_cases: [{input: a, workspace: shop, assert: [file: {path: o, contains: good}]}]";
    let script = |word: &str| format!("echo {word} >\"$HOLODECK_WORKSPACE/o\"; echo done");
    let sandbox = Sandbox::new().file("agent.yaml", agent).file("shop/x", "");
    let sandbox = sandbox.file("a.sh", script("good"));
    sandbox.run("test --record tape").exits(0);
    // Its agent then counts as one that uses the gateway.
    for file in sandbox.files_in("tape/agents") {
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(
            file,
            text.replace("\"is_unwatched\": true", "\"is_unwatched\": false"),
        )
        .unwrap();
    }
    sandbox.run("test --replay tape").exits(0);
    sandbox
        .file("a.sh", script("bad"))
        .run("test --replay tape")
        .exits(1);
}
