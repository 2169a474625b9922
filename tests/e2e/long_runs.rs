//! `--resume`, budgets, and providers that ask for fewer requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Run, Sandbox, echo, signal};

/// Cases `c0`, `c1`… whose input is their name. Every seventh fails.
fn numbered(count: usize) -> String {
    let expected = |index| {
        if index % 7 == 6 {
            "other".to_owned()
        } else {
            format!("c{index}")
        }
    };
    let case = |index| {
        format!(
            "  - {{name: c{index}, input: c{index}, assert: [equals: {}]}}\n",
            expected(index)
        )
    };
    format!("test_cases:\n{}", (0..count).map(case).collect::<String>())
}

/// A model that never answers `c2` until it is freed, and a run of five cases killed there.
fn killed_at_the_third_case(rest: &str, flags: &str) -> (ModelServer, Sandbox) {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let stuck = is_stuck.clone();
    let model = ModelServer::start(move |request| match request.last_user_text() {
        input if input == "c2" && stuck.load(SeqCst) => Reply::hang(),
        input => Reply::text(input),
    });
    let sandbox = Sandbox::agent(&model, &format!("{rest}{}", numbered(5)));
    let mut child = sandbox.command(&format!("test {flags}")).spawn().unwrap();
    wait_until("the third case", || {
        model
            .requests()
            .iter()
            .any(|request| request.last_user_text() == "c2")
    });
    sandbox
        .run("test --resume")
        .exits(2)
        .says("that run is still going");
    child.kill().unwrap();
    child.wait().unwrap();
    is_stuck.store(false, SeqCst);
    (model, sandbox)
}

#[test]
fn a_run_killed_at_twenty_random_moments_loses_and_doubles_no_result() {
    let (cases, repeats, at_once, kills) = (250, 2, 4, 20);
    let model = ModelServer::start(|request| {
        Reply::text(request.last_user_text()).delay(Duration::from_millis(8))
    });
    let sandbox = Sandbox::agent(
        &model,
        &format!(
            "execution: {{parallel_test_cases: {at_once}}}\n{}",
            numbered(cases)
        ),
    );
    let mut random = fastrand::Rng::with_seed(7);
    for kill in 0..kills {
        let mut child = sandbox
            .command(if kill == 0 {
                "test -q --repeat 2"
            } else {
                "test -q --resume"
            })
            .spawn()
            .unwrap();
        let enough = model.request_count() + random.usize(1..8);
        wait_until("some more calls", || model.request_count() >= enough);
        std::thread::sleep(Duration::from_micros(random.u64(0..8000)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    sandbox
        .run("test -q --resume")
        .exits(1)
        .says("215/250 passed");

    let results = sandbox.results();
    assert_eq!(
        (sandbox.files_in("results").len(), results.len()),
        (1, cases)
    );
    for (index, result) in results.iter().enumerate() {
        let runs = result["repeats"]["runs"].as_array().unwrap();
        let replies: Vec<_> = runs
            .iter()
            .map(|run| run["agent_response"].as_str().unwrap())
            .collect();
        assert_eq!(replies, vec![format!("c{index}"); repeats]);
    }
    assert!(
        model.request_count() <= cases * repeats + kills * at_once,
        "{} calls",
        model.request_count()
    );
    sandbox
        .run("test --resume")
        .exits(2)
        .says("there is no unfinished run to resume");
}

#[test]
fn resuming_repeats_only_the_case_in_flight_and_survives_a_torn_line() {
    let (model, sandbox) = killed_at_the_third_case("", "--limit 4");
    let journal = sandbox.files_in("results").pop().unwrap();
    let text = std::fs::read_to_string(&journal).unwrap();
    std::fs::write(&journal, text + r#"{"position":2,"repeat":1,"spe"#).unwrap();

    sandbox
        .run("test --resume --junit r.xml")
        .exits(0)
        .says("has 2 of 4 results")
        .says("4/4 passed");
    let asked: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.last_user_text())
        .collect();
    assert_eq!(asked, ["c0", "c1", "c2", "c2", "c3"]);
    assert_eq!(
        sandbox.files_in("results"),
        [journal.with_extension("json")]
    );
    assert_eq!(sandbox.read("r.xml").matches("<testcase ").count(), 4);
}

#[test]
fn resuming_refuses_a_changed_agent_and_keeps_the_run() {
    let tools = "tools: [{type: command, name: t, description: d, command: sh, args: [tool.sh, ./plain], env: {MODE: a, API_KEY: key-1}}]\n";
    let (model, sandbox) = killed_at_the_third_case(tools, "");
    let original = sandbox.read("agent.yaml");
    let mut sandbox = sandbox;
    for (from, to, part) in [
        ("Help.", "Help!", "`instructions`"),
        ("name: scripted", "name: other", "`model`"),
        ("equals: c0", "equals: c9", "`test_cases`"),
        ("description: d", "description: e", "`tools`"),
        ("MODE: a", "MODE: b", "`tools`"),
    ] {
        sandbox = sandbox.edit(from, to);
        sandbox
            .run("test --resume")
            .exits(2)
            .says(&format!("{part} changed since `holodeck test` began it"));
        sandbox = sandbox.file("agent.yaml", &original);
    }
    sandbox
        .run("test --resume --repeat 2")
        .exits(2)
        .says("--repeat or --shard changed");
    let sandbox = sandbox.file("tool.sh", "echo 1");
    sandbox
        .run("test --resume")
        .exits(2)
        .says("`tools` changed");
    std::fs::remove_file(sandbox.path("tool.sh")).unwrap();
    let sandbox = sandbox.file("plain", "#!/bin/sh\necho 1");
    sandbox
        .run("test --resume")
        .exits(2)
        .says("`tools` changed");
    std::fs::remove_file(sandbox.path("plain")).unwrap();
    assert_eq!(model.request_count(), 3);

    let sandbox = sandbox
        .file(
            "agent.yaml",
            format!("# A comment is no change.\n{original}"),
        )
        .edit("key-1", "key-2");
    sandbox
        .run("test --resume --parallel-test-cases 3")
        .exits(0)
        .says("5/5 passed");
}

#[test]
fn a_damaged_or_newer_journal_is_refused_by_its_line() {
    let (_model, sandbox) = killed_at_the_third_case("", "");
    let journal = sandbox.files_in("results").pop().unwrap();
    let text = std::fs::read_to_string(&journal).unwrap();
    let last = text.lines().last().unwrap();
    for (changed, message) in [
        (
            format!("{text}{last}\n"),
            ".jsonl:6: this journal cannot be read: its result is doubled",
        ),
        (
            text.replace(last, "oops"),
            ".jsonl:5: this journal cannot be read",
        ),
        (
            text.replacen(r#""format_version":2"#, r#""format_version":3"#, 1),
            "has format version 3",
        ),
    ] {
        std::fs::write(&journal, &changed).unwrap();
        sandbox.run("test --resume").exits(2).says(message);
        assert_eq!(std::fs::read_to_string(&journal).unwrap(), changed);
    }
}

#[test]
fn an_interrupted_run_is_saved_and_can_be_resumed() {
    let calls = AtomicUsize::new(0);
    let model = ModelServer::start(move |request| match calls.fetch_add(1, SeqCst) {
        1 => Reply::hang(),
        _ => Reply::text(request.last_user_text()),
    });
    let sandbox = Sandbox::agent(&model, &numbered(3));
    let child = sandbox.command("test").spawn().unwrap();
    wait_until("the second case", || model.request_count() == 2);
    signal(&child, "INT");
    Run::from(child.wait_with_output().unwrap())
        .exits(130)
        .says("add --resume");
    assert_eq!(sandbox.statuses(), "passed");
    sandbox.run("test --resume").exits(0);
    assert_eq!(
        (sandbox.statuses(), sandbox.files_in("results").len()),
        ("passed passed passed".into(), 1)
    );
}

#[test]
fn a_budget_stops_the_run_and_keeps_its_results() {
    // An answer is 15 tokens, and costs $0.02.
    for (flag, more, cause) in [
        (
            "--max-tokens 40",
            "--max-tokens 1000",
            "45 tokens were used, and --max-tokens is 40",
        ),
        (
            "--max-cost 0.05",
            "--max-cost 1",
            "$0.060000 was spent, and --max-cost is $0.05",
        ),
    ] {
        let model = echo();
        let sandbox = Sandbox::agent(&model, &numbered(6)).edit(
            "name: scripted",
            "name: scripted, pricing: {input_per_million: 1000, output_per_million: 2000}",
        );
        sandbox
            .run(&format!("test {flag}"))
            .exits(3)
            .says(cause)
            .says("Not run: 3");
        assert_eq!(sandbox.statuses(), "passed passed passed");
        sandbox
            .run(&format!("test --resume {flag}"))
            .exits(3)
            .says(cause);
        assert_eq!(model.request_count(), 3);
        sandbox
            .run(&format!("test --resume {more}"))
            .exits(0)
            .says("6/6 passed");
    }
}

#[test]
fn a_budget_ends_a_tool_loop_and_counts_judges() {
    let model = ModelServer::start(|_| Reply::call("again", json!({})));
    let rest = "
        tools: [{type: mock, name: again, description: d}]
        mocks: [{tool: again, returns: more}]
        test_cases: [{input: go, assert: [not_contains: x]}]";
    Sandbox::agent(&model, rest)
        .run("test --max-tokens 40")
        .exits(3)
        .says("Not run: 1");
    assert_eq!(model.request_count(), 3);

    let (model, judge) = (
        echo(),
        ModelServer::start(|_| Reply::text(r#"{"reason": "fine", "score": 5}"#)),
    );
    let rest = format!(
        "evaluations: {{model: {{provider: openai, name: judge, endpoint: '{}'}}, metrics: [{{metric: fluency, threshold: 3}}]}}\n{}",
        judge.url(),
        numbered(4)
    );
    let sandbox = Sandbox::agent(&model, &rest);
    sandbox.run("test --max-tokens 40").exits(3);
    assert_eq!(
        (
            sandbox.statuses(),
            model.request_count(),
            judge.request_count()
        ),
        ("passed".into(), 2, 1)
    );
}

#[test]
fn a_budget_that_cannot_be_kept_stops_the_run() {
    let model = echo();
    Sandbox::agent(&model, &numbered(3))
        .run("test --max-cost 5")
        .exits(3)
        .says("state the `pricing` of the model `scripted`");
    assert_eq!(model.request_count(), 1);
    let model = ModelServer::start(|request| Reply::text(request.last_user_text()).without_usage());
    Sandbox::agent(&model, &numbered(3))
        .run("test --max-tokens 500")
        .exits(3)
        .says("--max-tokens cannot be kept");
    Sandbox::agent(&model, &numbered(1))
        .run("test --max-tokens 500")
        .exits(0)
        .says("--max-tokens cannot be kept");
}

/// Refuses each input `times` times before it answers.
fn busy(times: usize) -> ModelServer {
    let refusals = std::sync::Mutex::new(HashMap::<_, usize>::new());
    ModelServer::start(move |request| {
        let mut refusals = refusals.lock().unwrap();
        let count = refusals.entry(request.last_user_text()).or_default();
        *count += 1;
        match *count <= times {
            true => Reply::error(429, "busy").header("retry-after-ms", "5"),
            false => Reply::text(request.last_user_text()),
        }
    })
}

#[test]
fn on_429s_the_run_slows_down_and_no_case_fails() {
    let model = busy(2);
    let rest = format!(
        "execution: {{parallel_test_cases: 6, max_retries: 1}}\n{}",
        numbered(6)
    );
    Sandbox::agent(&model, &rest)
        .run("test")
        .exits(0)
        .says("slowing down")
        .says("6/6 passed");
}

#[test]
fn a_provider_that_asks_for_an_hour_errors_the_cases_at_once() {
    let model = ModelServer::start(|_| Reply::error(429, "busy").header("retry-after", "3600"));
    let sandbox = Sandbox::agent(&model, &numbered(2));
    sandbox
        .run("test")
        .exits(3)
        .says("the provider takes no call for over 65 s");
    assert_eq!(sandbox.statuses(), "errored errored");
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn claude_slows_down_and_keeps_a_budget() {
    use crate::claude::on_claude;
    let model = busy(2);
    on_claude(
        &model,
        &format!("execution: {{max_retries: 0}}\n{}", numbered(1)),
    )
    .run("test")
    .exits(0)
    .says("slowing down");

    let model = ModelServer::start(|_| Reply::error(500, "down"));
    on_claude(
        &model,
        &format!("execution: {{max_retries: 1}}\n{}", numbered(1)),
    )
    .run("test")
    .exits(3)
    .says("HTTP 500");
    assert_eq!(model.request_count(), 2);

    let model = echo();
    let sandbox = on_claude(&model, &numbered(3));
    sandbox.run("test --max-cost 0.000001").exits(3);
    assert_eq!(sandbox.statuses(), "passed");
}

#[test]
fn shards_that_searched_other_documents_do_not_merge() {
    let model = crate::support::echo();
    let rest = format!(
        "embedding_provider: {{provider: openai, name: e, endpoint: '{}'}}\n\
         tools: [{{type: vectorstore, name: faq, description: d, source: docs}}]\n{}",
        model.url(),
        numbered(2)
    );
    let sandbox = Sandbox::agent(&model, &rest).file("docs/a.md", "The tides turn at noon.");
    sandbox.run("test --shard 1/2 --output 1.json").exits(0);
    let sandbox = sandbox.file("docs/a.md", "The tides turn at dusk.");
    sandbox.run("test --shard 2/2 --output 2.json").exits(0);
    sandbox
        .run("merge 1.json 2.json")
        .exits(2)
        .says("other settings or cases");
}

/// The agent of `journal-v1.jsonl`, which finds its model through the environment.
const STORED_AGENT: &str =
    "name: Shop\nmodel: {provider: openai, name: scripted}\ninstructions: {inline: Help.}\n";

#[test]
fn a_journal_of_format_1_is_resumed() {
    let model = crate::support::echo();
    let sandbox = Sandbox::new()
        .env("OPENAI_BASE_URL", model.url())
        .file("agent.yaml", STORED_AGENT.to_owned() + numbered(4).as_str())
        .file(
            "results/shop/killed.jsonl",
            include_str!("../fixtures/journal-v1.jsonl"),
        );
    sandbox
        .run("test --resume")
        .exits(0)
        .says("has 2 of 4 results")
        .says("4/4 passed");
    assert_eq!(model.request_count(), 2);
}

#[test]
fn resuming_harms_no_other_file_and_survives_a_damaged_journal() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &numbered(1)).file("results/shop/notes.jsonl", "mine");
    sandbox.run("test --resume").exits(2);
    assert_eq!(sandbox.read("results/shop/notes.jsonl"), "mine");
    let deep = "{\"a\":".repeat(100_000) + "\n";
    sandbox
        .file("results/shop/notes.jsonl", deep)
        .run("test --resume")
        .exits(2)
        .says("notes.jsonl");
}
