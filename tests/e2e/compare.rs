//! `holodeck compare`, and `holodeck test --baseline`.

use holodeck_testkit::ModelServer;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::repeats::{rescripted, scripted, unsteady};
use crate::support::{Sandbox, assert_covers};

/// Has `base.json` and `new.json`, of five runs a case.
fn two_runs(model: &ModelServer, base: &str, new: &str) -> Sandbox {
    let sandbox = scripted(model, base);
    sandbox.run("test --repeat 5 --output base.json");
    let sandbox = rescripted(sandbox, new);
    sandbox.run("test --repeat 5 --output new.json");
    sandbox
}

/// `cases` and enough that always pass to rule out a large drop.
fn among_steady(cases: &str) -> String {
    (0..15).fold(cases.to_owned(), |cases, index| {
        format!("{cases} steady{index}:P")
    })
}

#[test]
fn a_case_that_broke_is_named_and_fails_the_comparison() {
    let model = unsteady();
    let sandbox = two_runs(
        &model,
        "broke:P steady:P mended:PPFFP gone:P",
        "broke:F steady:P mended:P fresh:P",
    );
    sandbox
        .run("compare base.json new.json --output c.json")
        .exits(1)
        .says("- broke: 5/5 -> 0/5, significant (p = 0.004)")
        .says("why: equals: expected")
        .says("Better (1)\n  - mended: 3/5 -> 5/5\nAdded (1)\n  - fresh: 5/5\nDropped (1)\n  - gone: 5/5")
        .says("Pass rate: 86.7%")
        .says("Tokens per run")
        .says("Regression. 1 case got worse");
    let mut old: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/comparison-v1.json")).unwrap();
    old["format_version"] = json!(2);
    // Their last digits depend on the platform's logarithm.
    for list in ["worse", "better"] {
        old[list][0]
            .as_object_mut()
            .unwrap()
            .remove("p_value")
            .unwrap();
    }
    assert_covers(&sandbox.json("c.json"), &old, "");
    sandbox
        .run("compare base.json base.json")
        .exits(0)
        .says("No significant change");
}

#[test]
fn noise_passes_and_too_few_runs_are_said_to_be() {
    let model = unsteady();
    let sandbox = two_runs(
        &model,
        &among_steady("a:P b:PPPPF c:P"),
        &among_steady("a:PPFPP b:P c:FPPPF"),
    );
    sandbox
        .run("compare base.json new.json")
        .exits(0)
        .says("Worse (2)")
        .says("No significant change");
    let sandbox = rescripted(sandbox, "a:P b:P c:F");
    sandbox.run("test --output once.json").exits(1);
    sandbox
        .run("compare once.json once.json")
        .exits(0)
        .says("Too few runs to tell")
        .says("--repeat 5");
}

#[test]
fn runs_that_cannot_be_compared_do_not_pass() {
    let model = unsteady();
    let sandbox = two_runs(&model, "a:F b:P c:P", "x:P");
    sandbox
        .run("compare base.json new.json")
        .exits(4)
        .says("no case in common");
    let sandbox = rescripted(sandbox, "a:F b:P c:P");
    sandbox
        .run("test --fail-fast --output stopped.json")
        .exits(1);
    sandbox
        .run("compare base.json stopped.json")
        .exits(4)
        .says("stopped before 2 of its cases");
    sandbox.run("test --shard 1/2 --output shard.json").exits(1);
    sandbox
        .run("compare base.json shard.json")
        .exits(4)
        .says("holodeck merge");
}

#[test]
fn bad_files_are_refused_and_leave_no_old_comparison() {
    let model = unsteady();
    let sandbox = two_runs(&model, "a:P", "a:P").file("c.md", "an old verdict");
    sandbox
        .run("compare base.json missing.json --output c.md")
        .exits(2)
        .says("missing.json: cannot be read");
    assert!(!sandbox.path("c.md").exists());
    sandbox
        .run("compare agent.yaml new.json")
        .exits(2)
        .says("agent.yaml: this is not a run");
    sandbox
        .run("compare base.json results")
        .exits(2)
        .says("this is a folder");
    sandbox
        .run("compare base.json new.json --output ./new.json")
        .exits(2)
        .says("would overwrite");
    let asked = model.request_count();
    sandbox
        .run("test --baseline missing.json")
        .exits(2)
        .says("missing.json");
    sandbox
        .run("test --baseline base.json --output base.json")
        .exits(2)
        .says("would overwrite");
    assert_eq!(model.request_count(), asked);
}

#[test]
fn a_run_of_the_python_product_pairs_with_todays() {
    let model = unsteady();
    let cases = "[{name: good, input: P, assert: [equals: 'yes']}, {name: good, input: P, assert: [equals: 'yes']}, {input: abc}]";
    let sandbox = Sandbox::agent(&model, &format!("test_cases: {cases}")).file(
        "python.json",
        include_str!("../fixtures/saved-run-python.json"),
    );
    sandbox.run("test");
    let saved = sandbox.files_in("results").remove(0);
    let output = sandbox
        .command("compare --format json python.json")
        .arg(saved)
        .output()
        .unwrap();
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let ids = [
        &found["better"][0]["id"],
        &found["unchecked"][0]["id"],
        &found["added"],
    ];
    assert_eq!(json!(ids), json!(["good#2", "ba7816bf8f01", []]));
}

#[test]
fn names_stay_text_in_a_pull_request() {
    const ODD: &str = "\u{1b}[2J<img/src=x>|`@team`[l](x)";
    let model = unsteady();
    let sandbox = two_runs(&model, &format!("{ODD}:P"), &format!("{ODD}:F"));
    sandbox
        .run("compare base.json new.json --output c.md")
        .exits(1)
        .never_says("\u{1b}");
    let markdown = sandbox
        .run("compare base.json new.json --format markdown")
        .exits(1)
        .stdout;
    assert!(markdown.starts_with("## ❌ HoloDeck: Regression") && markdown == sandbox.read("c.md"));
    let events: Vec<_> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
    assert!(
        events
            .iter()
            .any(|event| matches!(event, Event::Code(text) if text.ends_with("|`@team`[l](x)")))
    );
    assert!(
        !events
            .iter()
            .any(|event| matches!(event, Event::InlineHtml(_) | Event::Start(Tag::Link { .. })))
    );
}

#[test]
fn a_baseline_excuses_noise_but_no_regression_error_or_new_failure() {
    let model = unsteady();
    let mut sandbox = scripted(&model, &among_steady("a:P b:P known:F"));
    sandbox.run("test --repeat 5 --output base.json").exits(1);
    for (cases, code, message) in [
        (
            "a:PPFPP b:P known:F",
            0,
            "The baseline excuses 2 failed cases",
        ),
        ("a:F b:P known:F", 1, "Regression"),
        ("a:PPEPP b:P known:F", 1, "with an error of the agent. (a)"),
        (
            "a:P b:P known:FFFFE",
            1,
            "with an error of the agent. (known)",
        ),
        (
            "a:P b:P fresh:PPFPP",
            1,
            "no earlier verdict in the base run. (fresh)",
        ),
    ] {
        sandbox = rescripted(sandbox, &among_steady(cases));
        sandbox
            .run("test --repeat 5 --baseline base.json")
            .exits(code)
            .says(message);
    }
    rescripted(sandbox, "known:F a:F b:F")
        .run("test --fail-fast --baseline base.json")
        .exits(4);
}

#[test]
fn too_few_runs_excuse_no_drop() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P known:F");
    sandbox.run("test --output base.json").exits(1);
    sandbox.run("test --strict --baseline base.json").exits(0);
    let sandbox = rescripted(sandbox, "a:F known:F");
    sandbox.run("test --shard 1/1 --output new.json").exits(1);
    for command in ["test", "merge new.json"] {
        sandbox
            .run(&format!("{command} --baseline base.json"))
            .exits(4)
            .says("Too few runs");
        sandbox
            .run(&format!("{command} --baseline base.json --strict"))
            .exits(4)
            .says("Too few runs");
    }
    let sandbox = rescripted(sandbox, "a:P b:P c:P d:P e:P f:F");
    sandbox.run("test --output base.json").exits(1);
    rescripted(sandbox, "a:F b:F c:F d:F e:F f:P")
        .run("test --strict --baseline base.json")
        .exits(4);
}

#[test]
fn a_baseline_excuses_no_case_that_it_could_not_judge() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let model =
        holodeck_testkit::ModelServer::start(move |request| match &*request.last_user_text() {
            "shaky" if calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0 => {
                holodeck_testkit::Reply::error(400, "down")
            }
            input => holodeck_testkit::Reply::text(input),
        });
    let rest = "test_cases: [{name: a, input: shaky, assert: [equals: shaky]}, {name: b, input: one, assert: [equals: one]}]";
    let sandbox = crate::support::Sandbox::agent(&model, rest);
    sandbox.run("test --repeat 2 --output base.json").exits(1);
    let sandbox = sandbox.edit("equals: shaky", "equals: x");
    sandbox
        .run("test --repeat 2 --baseline base.json")
        .exits(1)
        .says("no earlier verdict");
    sandbox
        .run("compare base.json base.json --output c.html")
        .exits(2)
        .says("not written as HTML");
}

#[test]
fn a_graders_outage_keeps_its_exit_code_under_a_baseline() {
    let model = crate::support::echo();
    let grader = "{type: command, name: g, command: cat, args: [verdict.json]}";
    let rest = format!(
        "test_cases: [{{input: a, evaluations: [{grader}]}}, {{input: b, assert: [equals: b]}}]"
    );
    let sandbox = crate::support::Sandbox::agent(&model, &rest)
        .file("verdict.json", r#"{"score": 1, "passed": true}"#);
    sandbox.run("test --repeat 5 --output base.json").exits(0);
    sandbox
        .file("verdict.json", "oops")
        .run("test --repeat 5 --baseline base.json")
        .exits(4);
}
