//! `--repeat`: verdicts, pass rates and flaky cases in each report.

use std::collections::HashMap;
use std::sync::Mutex;

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, assert_covers};

/// A model that reads an input such as `a PPFE` as a script for the runs of a case, taken
/// in turn: it answers `yes`, answers `no`, or refuses the request.
pub(crate) fn unsteady() -> ModelServer {
    let asked = Mutex::new(HashMap::<String, usize>::new());
    ModelServer::start(move |request| {
        let input = request.last_user_text();
        let script = input.rsplit(' ').next().unwrap().as_bytes();
        let mut asked = asked.lock().unwrap();
        let times = asked.entry(input.clone()).or_default();
        *times += 1;
        match script[(*times - 1) % script.len()] {
            b'P' => Reply::text("yes"),
            b'F' => Reply::text("no"),
            _ => Reply::status(400, "refused"),
        }
    })
}

/// An agent that runs one case at a time, with a case for each word such as `a:PPFE`, or
/// `a:PPFE:0.8` with a `min_pass_rate`.
pub(crate) fn scripted(model: &ModelServer, cases: &str) -> Sandbox {
    let agent = Sandbox::agent(
        model,
        "execution: {parallel_test_cases: 1}\ntest_cases_file: cases.jsonl",
    );
    rescripted(agent, cases)
}

pub(crate) fn rescripted(sandbox: Sandbox, cases: &str) -> Sandbox {
    let case = |word: &str| {
        let parts: Vec<_> = word.split(':').collect();
        let mut case = json!({"name": parts[0], "input": format!("{} {}", parts[0], parts[1]), "assert": [{"equals": "yes"}]});
        parts
            .get(2)
            .into_iter()
            .for_each(|rate| case["min_pass_rate"] = json!(rate.parse::<f64>().unwrap()));
        format!("{case}\n")
    };
    sandbox.file(
        "cases.jsonl",
        cases.split_whitespace().map(case).collect::<String>(),
    )
}

#[test]
fn a_case_is_one_result_with_its_runs() {
    let model = unsteady();
    let sandbox = scripted(&model, "steady:P allowed:FPPPP:0.8 shaky:PPFPF broken:F:0");
    sandbox
        .run("test --repeat 5 --output r.md --junit r.xml")
        .exits(1)
        .says("4 cases, 5 runs each")
        .says("3 of 5 runs passed, 5 needed (95% interval 23.1% to 88.2%), flaky")
        .says("runs 3, 5 failed: equals")
        .says("Runs passed: 60.0%")
        .says("pass@5: 75.0%")
        .says("pass^5: 25.0%")
        .says("Flaky: allowed, shaky");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("passed passed failed failed", 20)
    );
    let results = sandbox.results();
    assert_eq!(
        [&results[1]["agent_response"], &results[2]["agent_response"]],
        ["yes", "no"]
    );

    let markdown = sandbox.read("r.md");
    assert!(
        markdown.contains("| `pass^5` | 25.0%")
            && markdown.contains("**Repeats:** 4 of 5 runs passed")
    );
    let xml = sandbox.read("r.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let count = |tag| {
        document
            .descendants()
            .filter(|node| node.has_tag_name(tag))
            .count()
    };
    assert_eq!(["testcase", "failure", "system-out"].map(count), [4, 2, 4]);
    assert!(
        xml.contains(r#"<property name="Flaky" value="allowed, shaky"/>"#),
        "{xml}"
    );
}

#[test]
fn a_case_that_never_passes_fails_a_run_of_steady_ones() {
    let model = unsteady();
    let steady: String = (0..20).map(|number| format!("s{number}:P ")).collect();
    scripted(&model, &format!("{steady} broken:F"))
        .run("test --repeat 5 -q")
        .exits(1)
        .says("FAIL broken");
}

#[test]
fn an_error_is_no_pass() {
    let model = unsteady();
    let sandbox = scripted(&model, "enough:PPPPE:0.8 short:PPPEE:0.8 never:E:0");
    sandbox
        .run("test --repeat 5")
        .exits(1)
        .says("4 of 5 runs passed, 1 errored");
    assert_eq!(sandbox.statuses(), "passed errored errored");
}

#[test]
fn a_repeated_shard_still_has_all_that_version_1_had() {
    const FIXTURE: &str = include_str!("../fixtures/repeated-shard-v1.json");
    let model = unsteady();
    let sandbox = scripted(&model, "a:PF:0.5").file("old.json", FIXTURE);
    sandbox
        .run("test --repeat 2 --shard 1/1 --output r.json")
        .exits(0);
    let (mut new, old) = (sandbox.json("r.json"), sandbox.json("old.json"));
    // It depends on the model's port.
    new["shard"]["suite"] = old["shard"]["suite"].clone();
    assert_covers(&new, &old, "");
    sandbox.run("merge old.json").exits(0).says("Flaky: a");
}
