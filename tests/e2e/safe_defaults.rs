//! What keeps a run from being green, with no flag given.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, caller, echo};

/// An agent whose `pay` is real, and leaves a file `paid`. Its `broken` exits with an error.
fn shop(model: &ModelServer, cases: &str) -> Sandbox {
    let tools = "tools:
- {type: command, name: pay, description: d, parameters: {order_id: string}, command: tee, args: [-a, paid]}
- {type: command, name: broken, description: d, command: 'false'}";
    Sandbox::agent(model, &format!("{tools}\ntest_cases:\n{cases}"))
}

const PAY_A1: &str = r#"input: 'pay {"order_id": "a1"}'"#;

#[cfg(unix)]
#[test]
fn a_mocked_tool_runs_for_real_only_if_a_mock_says_so() {
    let model = caller();
    let missed = "{tool: pay, when: {order_id: A1}, returns: done}";
    for case in [
        format!("- {{{PAY_A1}, mocks: [{missed}], expected_tools: [pay]}}"),
        format!("- {{{PAY_A1}, assert: [contains: a1]}}\nmocks: [{missed}]"),
        format!(
            "- {{mocks: [{{tool: pay, returns: a1, times: 1}}], turns: [{{{PAY_A1}}}, {{{PAY_A1}}}], assert: [contains: a1]}}"
        ),
        format!(
            "- {{turns: [{{{PAY_A1}}}, {{{PAY_A1}, mocks: [{{tool: pay, returns: a1}}]}}], assert: [contains: a1]}}"
        ),
    ] {
        let sandbox = shop(&model, &case);
        sandbox
            .run("test")
            .exits(1)
            .says("no mock of `pay` matches")
            .says("{tool: pay, real: true}");
        assert_eq!(sandbox.statuses(), "errored", "{case}");
        assert!(!sandbox.path("paid").exists(), "{case}");
    }
    let sandbox = shop(
        &model,
        &format!(
            "- {{{PAY_A1}, mocks: [{missed}, {{tool: pay, real: true}}], expected_tools: [pay]}}"
        ),
    );
    sandbox.run("test").exits(0);
    assert!(sandbox.read("paid").contains("a1"));
    sandbox
        .edit("real: true", "real: true, returns: x")
        .run("test")
        .exits(2)
        .says("cannot stand beside `real: true`");
}

#[test]
fn a_staged_error_that_never_fired_errors_its_case() {
    let (model, down) = (caller(), "{tool: pay, error: down}");
    for case in [
        format!("- {{input: hello, mocks: [{down}], assert: [contains: hello]}}"),
        format!("- turns: [{{input: hello, mocks: [{down}], assert: [contains: hello]}}]"),
        format!(
            "- {{{PAY_A1}, mocks: [{{tool: pay, returns: fine}}, {down}], expected_tools: [pay]}}"
        ),
        format!(
            "- {{{PAY_A1}, mocks: [{{tool: pay, error: down, times: 1}}, {down}], expected_tools: [pay]}}"
        ),
    ] {
        let sandbox = shop(&model, &case);
        sandbox
            .run("test --output run.json")
            .exits(4)
            .says("the error staged for `pay` never fired");
        assert_eq!(sandbox.statuses(), "errored");
        sandbox.run("rescore run.json").exits(4).says("never fired");
        sandbox
            .edit("error: down}", "error: down, optional: true}")
            .run("test")
            .exits(0)
            .never_says("warning");
    }
    shop(
        &model,
        &format!("- {{input: hello, assert: [contains: hello]}}\nmocks: [{down}]"),
    )
    .run("test")
    .exits(0);
}

#[cfg(unix)]
#[test]
fn a_real_error_meets_expected_tools_only_if_the_entry_says_so() {
    let (model, staged) = (caller(), "mocks: [{tool: broken, error: down}],");
    let mut cases = String::new();
    for (input, mocks) in [
        ("input: 'broken {}'", ""),
        ("input: 'broken {}'", staged),
        (PAY_A1, ""),
    ] {
        for status in ["", "status: ok", "status: error", "status: any"] {
            cases += &format!("- {{{input}, {mocks} expected_tools: [{{name: '*', {status}}}]}}\n");
        }
    }
    let sandbox = shop(&model, &cases);
    sandbox
        .run("test --output run.json")
        .exits(1)
        .says("takes `status: error` or `any`");
    let statuses =
        "failed failed passed passed passed failed passed passed passed passed failed passed";
    assert_eq!(sandbox.statuses(), statuses);
    sandbox.run("rescore run.json").exits(1).says("8/12 passed");
}

#[test]
fn a_case_with_no_check_exits_4_unless_that_is_meant() {
    let model = caller();
    for idle in [
        "tags: x",
        "forbidden_tools: [pey_now]",
        "ground_truth: b",
        r"assert: [regex: '(?s)\A.*\z']",
    ] {
        let sandbox = shop(
            &model,
            &format!("- {{input: a, assert: [equals: a]}}\n- {{input: b, {idle}}}"),
        );
        sandbox
            .run("test --output run.json")
            .exits(4)
            .says("--allow-unchecked");
        assert_eq!(sandbox.statuses(), "passed unchecked");
        sandbox.run("rescore run.json").exits(4);
        sandbox.run("rescore run.json --allow-unchecked").exits(0);
        sandbox.run("test --allow-unchecked").exits(0);
    }
}

#[test]
fn a_skipped_case_is_counted_and_shown_and_does_not_run() {
    let model = echo();
    let skipped = "- {name: later, input: '${UNSET}', skip: waits for the new API, mocks: [{tool: new, returns: x}]}";
    let sandbox = shop(
        &model,
        &format!("- {{input: a, assert: [equals: a]}}\n{skipped}"),
    );
    let run = sandbox
        .run("test --strict --repeat 2 --junit run.xml --output run.json")
        .exits(0);
    run.says("SKIP later")
        .says("waits for the new API")
        .says("Skipped: 1")
        .says("1/1 passed (100.0%)");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("passed skipped", 2)
    );
    assert_eq!(sandbox.json("run.json")["summary"]["skipped"], 1);
    assert!(
        sandbox
            .read("run.xml")
            .contains(r#"<skipped message="waits for the new API">"#)
    );
    sandbox.run("rescore run.json").exits(0).says("Skipped: 1");
    sandbox.run("test --filter later").exits(4);
    for shard in [1, 2] {
        sandbox
            .run(&format!("test --shard {shard}/2 --output {shard}.json"))
            .exits(0);
    }
    sandbox
        .run("merge 1.json 2.json")
        .exits(0)
        .says("Skipped: 1");
    sandbox
        .edit("waits for the new API", "false")
        .run("test")
        .exits(2)
        .says("takes the reason");
}

#[test]
fn a_cut_or_empty_reply_passes_no_check_that_it_might_have_failed() {
    let cut = ModelServer::start(|request| Reply::text(request.last_user_text()).truncated());
    let checks = [
        "not_contains: no",
        "equals: yes but",
        "regex: 'but$'",
        "contains: yes",
        "regex: yes",
        "contains: no",
    ];
    let cases: String = checks
        .iter()
        .map(|check| format!("- {{input: yes but, assert: [{check}]}}\n"))
        .collect();
    let sandbox = shop(&cut, &cases);
    sandbox
        .run("test --output run.json")
        .exits(1)
        .says("the reply was cut at `model.max_tokens`");
    assert_eq!(
        sandbox.statuses(),
        "errored errored errored passed passed failed"
    );
    sandbox.run("rescore run.json").exits(1).says("Errored: 3");

    let checks = [
        "forbidden_tools: [pay]",
        "expected_tools: [], tool_order: exact",
        "assert: [max_tool_calls: 0]",
    ];
    let sandbox = shop(
        &cut,
        &checks
            .map(|check| format!("- {{input: I will, {check}}}\n"))
            .concat(),
    );
    sandbox
        .run("test")
        .exits(4)
        .says("the reply was cut at `model.max_tokens`");
    assert_eq!(sandbox.statuses(), "errored errored errored");

    let silent = ModelServer::start(|request| {
        Reply::text(if request.last_user_text() == "b" {
            "b"
        } else {
            " "
        })
    });
    let late = "- {turns: [{input: a}, {input: b}], assert: [not_contains: no]}";
    shop(&silent, late)
        .run("test")
        .exits(4)
        .says("the reply is empty");
    let checks = [
        "assert: [not_contains: no]",
        "forbidden_tools: [pay]",
        "assert: [not_contains: no, equals: ' ']",
    ];
    let sandbox = shop(
        &silent,
        &checks
            .map(|check| format!("- {{input: a, {check}}}\n"))
            .concat(),
    );
    sandbox.run("test").exits(4).says("the reply is empty");
    assert_eq!(sandbox.statuses(), "errored errored passed");
}

#[test]
fn a_misspelt_forbidden_tool_is_not_hidden_by_a_sound_check() {
    let cases =
        "- {input: 'broken {}', mocks: [{tool: broken, returns: a}], forbidden_tools: [brokn_], assert: [equals: a]}
- {input: a, forbidden_tools: [brokn_], assert: [equals: a]}";
    let (model, hint) = (
        caller(),
        "`brokn_` matches no tool, and `broken` was called",
    );
    let sandbox = shop(&model, cases);
    sandbox.run("test").exits(4).says(hint);
    assert_eq!(sandbox.statuses(), "errored passed");

    for (name, code) in [
        ("Pay", 4),
        ("pays", 4),
        ("functions.pay", 4),
        ("P*", 4),
        ("pey*", 4),
        ("rm", 0),
        ("del*", 0),
    ] {
        let case = format!(
            "- {{{PAY_A1}, mocks: [{{tool: pay, returns: a}}], forbidden_tools: ['{name}'], assert: [equals: a]}}"
        );
        shop(&model, &case).run("test").exits(code);
    }
}

#[test]
fn a_mocked_tool_that_the_endpoint_ran_itself_errors_its_case() {
    let calls = json!([{"name": "pay", "arguments": {"order_id": "a1"}, "status": "success"}]);
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": "done"}, "finish_reason": "stop"});
    let model = ModelServer::start(move |_| {
        Reply::raw([json!({"choices": [choice], "agent_tool_calls": calls}).to_string()])
    });
    let sandbox = shop(
        &model,
        "- {input: a, mocks: [{tool: pay, returns: x}], assert: [equals: done]}",
    );
    sandbox
        .run("test --output run.json")
        .exits(4)
        .says("`pay` has a mock, but ran for real");
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("ran for real");
    sandbox
        .edit("returns: x", "real: true")
        .run("test")
        .exits(0);
}

#[test]
fn rescoring_a_shard_passes_over_no_chosen_case() {
    let model = echo();
    let cases = |names: &str| -> String {
        names
            .chars()
            .map(|name| format!("- {{name: {name}, input: a, assert: [equals: a]}}\n"))
            .collect()
    };
    let sandbox = shop(&model, &cases("abcd"));
    sandbox.run("test --shard 1/2 --output run.json").exits(0);
    sandbox.run("rescore run.json").exits(0);
    let sandbox = sandbox.edit(&cases("d"), &cases("de"));
    sandbox.run("rescore run.json").exits(4);
    sandbox
        .run("rescore run.json --filter a --filter e")
        .exits(4)
        .says("no answer to 1 case");
}

#[test]
fn an_outage_exits_3_unless_the_agent_did_wrong() {
    let model = ModelServer::start(|request| {
        match (&*request.last_user_text(), request.tool_results().len()) {
            ("fine", _) => Reply::text("fine"),
            ("pay", 0) => Reply::call("pay", json!({"order_id": "a1"})),
            _ => Reply::error(503, "down"),
        }
    });
    let rest = "mocks: [{tool: pay, returns: done}]\nexecution: {max_retries: 0}";
    let sandbox = shop(
        &model,
        &format!(
            "- {{input: fine, assert: [equals: fine]}}\n- {{input: a, forbidden_tools: [pay]}}\n{rest}"
        ),
    );
    sandbox.run("test").exits(3);
    assert_eq!(sandbox.results()[1]["error_source"], "unreachable");
    sandbox
        .edit("input: a,", "input: pay,")
        .run("test")
        .exits(1)
        .says("forbidden_tools failed");
}

#[test]
fn rescore_of_a_run_that_lacks_a_case_exits_4() {
    let model = echo();
    let sandbox = shop(
        &model,
        "- {name: a, input: a, assert: [equals: a]}\n- {name: b, input: b, assert: [equals: b]}",
    );
    sandbox.run("test --filter a --output run.json").exits(0);
    sandbox
        .run("rescore run.json --junit run.xml")
        .exits(4)
        .says("the run has no answer to 1 case");
    assert!(sandbox.read("run.xml").contains(r#"name="b""#));
    sandbox.run("rescore run.json --filter a").exits(0);
}

#[test]
fn the_model_that_answered_is_saved_recorded_and_rescored() {
    let chunk = json!({"model": "another-model", "choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]});
    let model =
        ModelServer::start(move |_| Reply::raw([format!("data: {chunk}\n\ndata: [DONE]\n\n")]));
    let sandbox = shop(&model, "- {input: a, assert: [equals: a]}");
    for command in [
        "test --record tape --output 1.json",
        "test --replay tape --output 2.json",
        "rescore 2.json --output 3.json",
    ] {
        sandbox.run(command).exits(0);
        let report = sandbox.json(command.rsplit(' ').next().unwrap());
        assert_eq!(
            report["results"][0]["response_models"],
            json!(["another-model"]),
            "{command}"
        );
    }
}
