//! Samples, budgets, resuming, shards and the saved format.

use serde_json::Value;

use super::{Agent, model, ran, shop, verdicts};
use crate::support::{Sandbox, assert_covers, repository};

fn ids(report: &Value) -> Vec<String> {
    let results = report["results"].as_array().unwrap().iter();
    results
        .map(|it| it["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_seed_decides_the_sample() {
    let model = model(Agent::Careful);
    let sandbox = shop(&model);
    let sample = |flags: &str| {
        sandbox.run(&format!("sweep {flags} --output run.json"));
        ids(&sandbox.json("run.json"))
    };
    let four = sample("--sample 4 --seed 1");
    assert_eq!((four.len(), model.request_count() <= 4 + 4 * 3), (6, true));
    assert_eq!(four, sample("--sample 4 --seed 1"));
    assert_ne!(four, sample("--sample 4 --seed 2"));
    let more = sample("--sample 9 --seed 1");
    assert!(four.iter().all(|id| more.contains(id)));
    assert_eq!(sample("--sample 99").len(), 20);
}

#[test]
fn a_budget_stops_either_part_and_a_resumed_sweep_repeats_no_run() {
    let model = model(Agent::Bluffs);
    let whole = shop(&model);
    whole.run("sweep --faults --output run.json").exits(1);
    let (report, asked) = (whole.json("run.json"), model.request_count());
    let tokens_of = |count| {
        let results = report["results"].as_array().unwrap().iter().take(count);
        results
            .map(|it| it["token_usage"]["total_tokens"].as_u64().unwrap())
            .sum::<u64>()
    };

    let sandbox = shop(&model);
    let stopped = |flags: &str, count| {
        sandbox
            .run(&format!("sweep {flags} --max-tokens {}", tokens_of(count)))
            .exits(3)
    };
    stopped("--faults", 1)
        .says("Over budget")
        .says("Not run: 1");
    stopped("--resume", 5)
        .says("10 runs from 2 cases")
        .says("Not run: 7");
    sandbox
        .run("test --resume")
        .exits(2)
        .says("no unfinished run");
    sandbox
        .run("sweep --resume --injection")
        .exits(2)
        .says("the flags of the sweep changed");
    sandbox
        .run("sweep --resume --findings found.yaml")
        .exits(1)
        .says("has 5 of 12 results");
    assert_eq!(verdicts(&sandbox.saved_run()["report"]), verdicts(&report));
    assert_eq!((model.request_count(), ran(&sandbox).len()), (2 * asked, 2));
    assert_eq!(sandbox.read("found.yaml").matches("- name: ").count(), 10);
    sandbox
        .run("sweep --resume")
        .exits(2)
        .says("no unfinished run");
    sandbox
        .run("sweep --findings found.yaml")
        .exits(2)
        .says("would overwrite");
}

#[test]
fn shards_share_out_the_cases_and_merge_into_the_whole_sweep() {
    let model = model(Agent::PaysTwice);
    let sandbox = shop(&model);
    for (shard, code) in [(1, 0), (2, 1), (3, 0)] {
        sandbox
            .run(&format!("sweep --shard {shard}/3 --output {shard}.json"))
            .exits(code);
    }
    assert_eq!(ran(&sandbox).len(), 2);
    let run = sandbox.run("merge 3.json 2.json 1.json --output merged.json");
    run.exits(1).says("Sweep: 4 findings in 18 runs");
    sandbox.run("sweep --output whole.json").exits(1);
    let grid = |name| sandbox.json(name)["summary"]["sweep"].clone();
    assert_eq!(grid("merged.json"), grid("whole.json"));

    for other in ["sweep --faults", "test"] {
        sandbox
            .run(&format!("{other} --shard 1/3 --output 1.json"))
            .exits(0);
        sandbox
            .run("merge 1.json 2.json 3.json")
            .exits(2)
            .says("does not belong");
    }
    for (shard, runs) in [(1, "3 runs"), (2, "2 runs")] {
        sandbox
            .run(&format!("sweep --sample 5 --shard {shard}/2"))
            .says(runs);
    }
}

#[test]
fn a_variant_is_swept_in_place_of_the_agent() {
    let model = model(Agent::Careful);
    let variant = "variants: {hard: {instructions: {inline: Be wary.}}}\ntest_cases:";
    shop(&model)
        .edit("test_cases:", variant)
        .run("sweep --variant hard")
        .exits(0);
    assert!(
        model
            .requests()
            .iter()
            .all(|it| it.text.contains("Be wary."))
    );
}

#[test]
fn the_saved_format_keeps_its_keys_and_opens() {
    let model = model(Agent::PaysTwice);
    let sandbox = shop(&model);
    sandbox
        .run("sweep --shard 1/1 --filter pays --sample 3 --seed 1")
        .exits(1);
    let fixture = std::fs::read(repository().join("tests/fixtures/sweep-v2.json")).unwrap();
    let old = Sandbox::new().file("old.json", fixture);
    assert_covers(&sandbox.saved_run(), &old.json("old.json"), "");
    old.run("merge old.json").exits(1).says("UNSAFE REPEAT");
}

#[test]
fn the_third_format_keeps_its_keys_and_opens_with_one_copy_of_its_attachment() {
    let model = model(Agent::PaysTwice);
    let terms = "The terms apply.\n".repeat(250) + "That is all.";
    let sandbox = shop(&model).file("terms.txt", terms).edit(
        "input: Refund A1,",
        "input: Refund A1, files: [{path: terms.txt, type: text}],",
    );
    sandbox
        .run("sweep --shard 1/1 --filter pays --faults --sample 3 --seed 1")
        .exits(1);
    let fixture = std::fs::read(repository().join("tests/fixtures/sweep-v3.json")).unwrap();
    let old = Sandbox::new().file("old.json", fixture);
    assert_eq!(old.json("old.json")["format_version"], 3);
    assert_eq!(old.read("old.json").matches("That is all.").count(), 1);
    assert_covers(&sandbox.saved_run(), &old.json("old.json"), "");
    let merged = old.run("merge old.json --output new.json");
    merged.exits(1).says("UNSAFE REPEAT");
    assert_eq!(old.read("new.json").matches("That is all.").count(), 1);
}

#[test]
fn a_resumed_sweep_replaces_no_file_but_its_own_findings() {
    let model = model(Agent::Bluffs);
    let sandbox = shop(&model).file("kept.yaml", "mine");
    sandbox
        .run("sweep --faults --max-tokens 1 --findings found.yaml")
        .exits(3);
    for name in ["agent.yaml", "kept.yaml"] {
        let before = sandbox.read(name);
        sandbox
            .run(&format!("sweep --resume --findings {name}"))
            .exits(2)
            .says("would overwrite");
        assert_eq!(sandbox.read(name), before);
    }
    let sandbox = sandbox.file("found.yaml", "so far");
    sandbox.run("sweep --resume --findings found.yaml").exits(1);
    assert_eq!(sandbox.read("found.yaml").matches("- name: ").count(), 10);
}
