//! `holodeck merge`.

use serde_json::Value;

use crate::repeats::{rescripted, scripted, unsteady};
use crate::support::Sandbox;

const CASES: &str = "a:P b:PF:0.5 c:F d:P a:PP e:PE f:P";

fn without_times(mut report: Value) -> Value {
    fn strip(value: &mut Value) {
        if let Value::Object(entries) = value {
            entries.retain(|key, _| key != "timestamp" && !key.ends_with("_ms"));
            entries.values_mut().for_each(strip);
        }
        value.as_array_mut().into_iter().flatten().for_each(strip);
    }
    strip(&mut report);
    report
}

/// Runs each shard, and names their reports, the last first.
fn shards(sandbox: &Sandbox, count: usize, flags: &str) -> String {
    let run = |index| {
        sandbox.run(&format!(
            "test --shard {index}/{count} --output {index}of{count}.json {flags}"
        ));
        format!("{index}of{count}.json ")
    };
    (1..=count).rev().map(run).collect()
}

#[test]
fn merged_shards_equal_the_single_run() {
    let model = unsteady();
    let sandbox = scripted(&model, CASES);
    sandbox.run("test --repeat 2 --output single.json").exits(1);
    for count in [1, 3, 8] {
        let files = shards(&sandbox, count, "--repeat 2");
        sandbox
            .run(&format!("merge {files} --output all.json --junit all.xml"))
            .exits(1)
            .says("Flaky: b, e");
        assert_eq!(
            without_times(sandbox.json("all.json")),
            without_times(sandbox.json("single.json"))
        );
        assert!(
            sandbox
                .read("all.xml")
                .contains(r#"tests="7" failures="1" errors="1""#)
        );
    }
}

#[test]
fn an_empty_shard_passes_and_saved_runs_merge_too() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P");
    sandbox
        .run("test --shard 1/2")
        .exits(0)
        .says("1 case (shard 1/2 of 1 case)");
    let saved = sandbox.files_in("results").remove(0);
    sandbox
        .run("test --shard 2/2 --output empty.json")
        .exits(0)
        .says("this shard has no case");
    assert!(
        sandbox
            .command("merge empty.json")
            .arg(saved)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_missing_doubled_foreign_or_unfinished_shard_is_refused() {
    let model = unsteady();
    let sandbox = scripted(&model, CASES);
    shards(&sandbox, 2, "");
    shards(&sandbox, 3, "");
    sandbox.run("test --output whole.json --junit all.xml");
    sandbox.run("test --shard 2/2 --repeat 2 --output repeated.json");
    sandbox.run("test --shard 1/2 --fail-fast --output stopped.json");
    let sandbox = rescripted(sandbox, &CASES.replace("d:P", "d:PP"));
    sandbox.run("test --shard 2/2 --output edited.json");
    let copy = sandbox.read("1of2.json");
    let sandbox = sandbox.file("copy.json", copy);
    for (files, message) in [
        ("1of2.json", "shard 2/2 is missing"),
        ("2of3.json", "shards 1/3, 3/3 are missing"),
        (
            "1of2.json 2of2.json copy.json",
            "copy.json: shard 1/2 is given twice, also as 1of2.json",
        ),
        ("1of2.json 2of3.json", "another number of shards"),
        ("1of2.json repeated.json", "another number of repeats"),
        ("1of2.json edited.json", "has other settings or cases"),
        (
            "1of2.json whole.json",
            "whole.json: this run is not a shard",
        ),
        ("stopped.json 2of2.json", "stopped before 2 of its cases"),
    ] {
        sandbox
            .run(&format!("merge {files} --output all.json --junit all.xml"))
            .exits(2)
            .says(message);
        assert!(!sandbox.path("all.json").exists() && !sandbox.path("all.xml").exists());
    }
    sandbox
        .run("merge 1of2.json 2of2.json --output 2of2.json")
        .exits(2)
        .says("would overwrite");
}

#[test]
fn the_whole_run_is_held_against_a_baseline() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P b:P");
    sandbox.run("test --repeat 5 --output base.json").exits(0);
    let sandbox = rescripted(sandbox, "a:P b:PPPPF");
    let files = shards(&sandbox, 2, "--repeat 5");
    sandbox
        .run("test --repeat 5 --shard 2/2 --baseline base.json")
        .exits(4)
        .says("only one shard");
    sandbox.run(&format!("merge {files}")).exits(1);
    sandbox
        .run(&format!("merge {files} --baseline base.json"))
        .exits(4)
        .says("Drop not ruled out");
    sandbox
        .run(&format!("merge {files} --baseline base.json --margin 50"))
        .exits(0)
        .says("No significant change");
}

#[test]
fn a_file_that_a_mock_merely_mentions_is_no_part_of_the_suite() {
    let model = crate::support::echo();
    let rest = "
        tools: [{type: mock, name: write, description: d}]
        mocks: [{tool: write, when: {path: out.txt}, returns: done}]
        test_cases: [{input: a, assert: [equals: a]}, {input: b, assert: [equals: b]}]";
    let mut sandbox = Sandbox::agent(&model, rest);
    for shard in 1..=2 {
        sandbox = sandbox.file("out.txt", shard.to_string());
        sandbox
            .run(&format!("test --shard {shard}/2 --output {shard}.json"))
            .exits(0);
    }
    sandbox.run("merge 1.json 2.json").exits(0);
}
