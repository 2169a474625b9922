//! Choosing cases, running them side by side, and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{ModelServer, Reply};

use crate::support::{Run, Sandbox, echo, signal};

const CASES: &str = "
test_cases:
  - {name: order lost, tags: [orders, slow], input: a, assert: [equals: a]}
  - {name: order late, tags: orders, input: b, assert: [equals: b]}
  - {name: 'refund [eu]', tags: [money], input: c, assert: [equals: c]}
  - {input: what now, assert: [equals: what now]}";

fn inputs(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .results()
        .iter()
        .map(|result| result["test_input"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn flags_choose_the_cases() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASES);
    for (arguments, expected) in [
        ("test run agent.yaml", "a,b,c,what now"),
        ("test run -n 2", "a,b"),
        ("test --filter order*", "a,b"),
        ("test --filter *late --filter what*", "b,what now"),
        ("test --tag slow --tag money", "a,c"),
        ("test --tag orders --filter *late --limit 1", "b"),
    ] {
        sandbox.run(arguments).exits(0);
        assert_eq!(inputs(&sandbox).join(","), expected, "{arguments}");
    }
    Run::from(
        sandbox
            .command("test --filter")
            .arg("refund [eu]")
            .output()
            .unwrap(),
    )
    .exits(0)
    .says("1/1 passed");
    sandbox
        .run("test --tag money --tag mony")
        .exits(2)
        .says("no case has the tag `mony`");
}

#[test]
fn selecting_no_case_is_a_usage_error() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASES);
    sandbox
        .run("test --filter order")
        .exits(2)
        .says("whole name");
    sandbox.run("test --tag none").exits(2).says("`none`");
    sandbox.run("test -n 0").exits(2);
    Sandbox::agent(&model, "")
        .run("test")
        .exits(2)
        .says("has no test cases");
    assert!(model.request_count() == 0 && sandbox.files_in("results").is_empty());
}

#[test]
fn cases_with_the_same_name_get_their_own_ids() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &CASES.replace("order late", "order lost"));
    sandbox
        .run("test --filter *#2")
        .exits(0)
        .says("its id is `order lost#2`");
    assert_eq!(inputs(&sandbox), ["b"]);
}

/// Echoes at length. The input `first` is told to come back later until `is_open`.
fn gated(is_open: Arc<AtomicBool>) -> ModelServer {
    ModelServer::start(move |request| match request.last_user_text() {
        input if input == "first" && !is_open.load(Ordering::SeqCst) => {
            Reply::call("wait", serde_json::json!({}))
        }
        input => Reply::text(input + " ".repeat(100_000).as_str()),
    })
}

const WAITING: &str = "
tools: [{type: mock, name: wait, description: d}]
mocks: [{tool: wait, returns: ok, delay_ms: 200}]
openai: {max_turns: 1000}
execution: {llm_timeout: 600, parallel_test_cases: 3}
test_cases_file: cases.csv";

#[test]
fn results_reach_the_disk_as_they_finish_and_the_report_in_file_order() {
    let is_open = Arc::new(AtomicBool::new(false));
    let model = gated(is_open.clone()).without_recording();
    // Enough text that most results have to wait on disk for the first.
    let names: Vec<_> = ["first".to_owned()]
        .into_iter()
        .chain((0..60).map(|n| format!("case{n}")))
        .collect();
    let rows: String = names
        .iter()
        .map(|name| format!("{name},{name}\n"))
        .collect();
    let sandbox =
        Sandbox::agent(&model, WAITING).file("cases.csv", format!("input,contains\n{rows}"));
    let child = sandbox.command("test").spawn().unwrap();
    let results = |file: &std::path::PathBuf| {
        std::fs::read_to_string(file)
            .unwrap_or_default()
            .matches(r#""position""#)
            .count()
    };
    wait_until("the others are on disk", || {
        sandbox
            .files_in("results")
            .iter()
            .any(|file| results(file) == 60)
    });
    is_open.store(true, Ordering::SeqCst);

    let run = Run::from(child.wait_with_output().unwrap()).exits(0);
    assert!(
        run.stdout
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("[Test 1/61] PASS first")
    );
    assert_eq!(inputs(&sandbox), names);
    assert!(
        sandbox
            .results()
            .iter()
            .all(|result| result["agent_response"].as_str().unwrap().len() > 100_000)
    );
    assert_eq!(sandbox.files_in("results").len(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_answers() {
    let peak_kib = |cases: usize| {
        let model = ModelServer::start(|request| match &*request.last_user_text() {
            "last" => Reply::hang(),
            _ => Reply::text("x".repeat(200_000)),
        });
        let rows: String = (0..cases).map(|n| format!("{n},y\n")).collect();
        let sandbox = Sandbox::agent(&model, "test_cases_file: cases.csv")
            .file("cases.csv", format!("input,not_contains\n{rows}last,y"));
        let mut child = sandbox
            .command("test -q --output r.md --junit r.xml")
            .spawn()
            .unwrap();
        (1..=cases + 1).for_each(|count| {
            wait_until("the next case has begun", || model.request_count() >= count)
        });
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("RssAnon"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let (few, many) = (peak_kib(10), peak_kib(110));
    assert!(
        many < few + 10_000,
        "20 MB more of answers took {few} KiB to {many} KiB"
    );
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &CASES.replace("equals: b", "equals: x"));
    sandbox
        .run("test --fail-fast --junit r.xml")
        .exits(1)
        .says("Not run: 2");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("passed failed", 2)
    );
    assert!(
        sandbox
            .read("r.xml")
            .contains(r#"tests="4" failures="1" errors="0" skipped="2""#)
    );
}

#[cfg(unix)]
#[test]
fn a_signal_keeps_the_finished_cases() {
    for name in ["INT", "TERM", "KILL"] {
        let model = ModelServer::start(|request| match request.last_user_text() {
            input if input == "c" => Reply::hang(),
            input => Reply::text(input),
        });
        let sandbox = Sandbox::agent(&model, CASES);
        let child = sandbox.command("test --junit r.xml").spawn().unwrap();
        wait_until("the third case has begun", || model.request_count() == 3);
        signal(&child, name);
        let run = Run::from(child.wait_with_output().unwrap());
        if name == "KILL" {
            let journal = std::fs::read_to_string(&sandbox.files_in("results")[0]).unwrap();
            assert_eq!(journal.matches(r#""position""#).count(), 2, "{journal}");
            assert!(!sandbox.path("r.xml").exists());
        } else {
            run.exits(130).says("Not run: 2 (interrupted)");
            assert_eq!(sandbox.statuses(), "passed passed");
            assert_eq!(
                sandbox.saved_run()["report"]["summary"]["interrupted"],
                true
            );
            assert!(sandbox.read("r.xml").contains(r#"errors="2""#));
        }
    }
}

#[test]
fn a_reader_that_leaves_early_changes_no_verdict() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &CASES.replace("equals: c", "equals: x"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Run::from(sandbox.command("test").stdout(writer).output().unwrap())
        .exits(1)
        .never_says("panicked");
    assert_eq!(sandbox.statuses(), "passed passed failed passed");
}

#[test]
fn verbosity_comes_from_the_flags_or_else_the_file() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        &format!("{CASES}\nexecution: {{quiet: true}}").replace("equals: b", "equals: x"),
    );
    sandbox
        .run("test")
        .exits(1)
        .never_says("PASS")
        .says("FAIL order late")
        .says("3/4 passed (75.0%)");
    sandbox.run("test -v").exits(1).says("equals passed: \"a\"");
}
