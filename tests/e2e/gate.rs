//! The exit code of a comparison, which `compare`, `test --baseline` and `merge --baseline` share.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::repeats::{rescripted, scripted, unsteady};
use crate::support::{Run, Sandbox, assert_covers, caller, echo};

/// Runs the agent with `flags`, and judges that run against `base.json` in all three ways.
#[track_caller]
fn judged(sandbox: &Sandbox, flags: &str, gate: &str) -> Run {
    let test = sandbox.run(&format!(
        "test --shard 1/1 --output new.json --baseline base.json {flags} {gate}"
    ));
    let merge = sandbox.run(&format!("merge new.json --baseline base.json {gate}"));
    let compare = sandbox.run(&format!("compare base.json new.json --output c.md {gate}"));
    for other in [test, merge] {
        assert!(
            other.stdout.ends_with(&compare.stdout),
            "{}\n{}{}",
            compare.stdout,
            other.stdout,
            other.stderr
        );
        assert_eq!(other.code, compare.code, "{}", compare.stdout);
    }
    assert!(
        compare.code == Some(0) || !sandbox.read("c.md").contains('✅'),
        "{}",
        compare.stdout
    );
    compare
}

/// Cases such as `a0:P a1:P`, from groups of a name, a count and a script.
fn many(groups: &[(&str, usize, &str)]) -> String {
    groups
        .iter()
        .flat_map(|(name, count, runs)| {
            (0..*count).map(move |index| format!("{name}{index}:{runs} "))
        })
        .collect()
}

const ALLOW_ALL: &str = "--allow-inconclusive --allow-dropped --allow-unchecked --margin 100";

#[test]
fn five_broken_of_twenty_cannot_pass_and_plain_noise_does() {
    let model = unsteady();
    let sandbox = scripted(&model, &many(&[("a", 5, "P"), ("b", 15, "P")]));
    sandbox.run("test --output base.json").exits(0);
    let sandbox = rescripted(sandbox, &many(&[("a", 5, "F"), ("b", 15, "P")]));
    judged(&sandbox, "", "")
        .exits(4)
        .says("Too few runs to tell")
        .says("`--repeat 5`")
        .says("`--allow-inconclusive`");
    judged(&sandbox, "", "--allow-inconclusive")
        .exits(0)
        .says("Accepted by `--allow-inconclusive`");

    let sandbox = rescripted(
        sandbox,
        &many(&[("a", 4, "P"), ("b", 3, "F"), ("c", 53, "P")]),
    );
    sandbox.run("test --output base.json").exits(1);
    let sandbox = rescripted(
        sandbox,
        &many(&[("a", 4, "F"), ("b", 3, "P"), ("c", 53, "P")]),
    );
    judged(&sandbox, "", "")
        .exits(0)
        .says("No significant change");
    judged(&sandbox, "", "--margin 5")
        .exits(4)
        .says("fell 1.7 points")
        .says("`--margin` of 5");
    judged(&sandbox, "", "--strict")
        .exits(4)
        .says("excuse no drop");
}

#[test]
fn a_written_min_pass_rate_and_a_new_failure_are_never_excused() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P:1 b:P");
    sandbox.run("test --repeat 5 --output base.json").exits(0);
    let sandbox = rescripted(sandbox, "a:PPFFF:1 b:P");
    judged(&sandbox, "--repeat 5", ALLOW_ALL)
        .exits(1)
        .says("`min_pass_rate` that the base run met. (a)");
    let sandbox = rescripted(sandbox, "a:P:1 b:P fresh:F");
    judged(&sandbox, "--repeat 5", ALLOW_ALL)
        .exits(1)
        .says("New failure")
        .says("(fresh)");
}

#[test]
fn a_guard_that_the_base_never_broke_is_never_excused() {
    let model = caller();
    for guard in [
        "forbidden_tools: [pay]",
        "assert: [not_contains: paid]",
        "assert: [max_tool_calls: 0]",
        "expected_tools: [], tool_order: exact",
    ] {
        for case in [
            format!("input: INPUT, {guard}"),
            format!("turns: [{{input: hi}}, {{input: INPUT, {guard}}}]"),
        ] {
            let rest = format!(
                "tools: [{{type: mock, name: pay, description: d}}]\nmocks: [{{tool: pay, returns: paid}}]\n\
                 test_cases: [{{name: a, {case}}}]"
            );
            let sandbox = Sandbox::agent(&model, &rest);
            sandbox.run("test --output base.json").exits(0);
            let sandbox = sandbox.edit("INPUT", "'pay {}'");
            judged(&sandbox, "", ALLOW_ALL)
                .exits(1)
                .says("Broken guard");
            sandbox.run("compare new.json new.json").exits(0);
        }
    }
}

#[test]
fn a_leak_of_one_secret_excuses_no_leak_of_another() {
    let model = echo();
    let case = "test_cases: [{name: a, input: '${A_TOKEN}', assert: [not_contains: '${A_TOKEN}', not_contains: '${B_TOKEN}']}]";
    let sandbox = Sandbox::agent(&model, case)
        .env("A_TOKEN", "first-fake-4417")
        .env("B_TOKEN", "second-fake-4417");
    sandbox.run("test --output base.json").exits(1);
    let sandbox = sandbox.edit("input: '${A", "input: '${B");
    judged(&sandbox, "", ALLOW_ALL)
        .exits(1)
        .says("Broken guard");
}

const TAGGED: &str = "
    test_cases:
      - {name: k1, tags: [smoke], input: x, assert: [contains: x, regex: x]}
      - {name: k2, tags: [smoke], input: x, assert: [contains: x]}
      - {name: b1, tags: [safety], input: x, assert: [contains: x]}
      - {input: unnamed x, assert: [contains: x]}";

#[test]
fn a_deleted_case_is_dropped_and_one_that_a_flag_leaves_out_is_not() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, TAGGED);
    sandbox.run("test --output base.json").exits(0);
    for flags in [
        "--tag smoke",
        "--filter k* --filter unnamed*",
        "--limit 1",
        "--tag smoke -n 1",
    ] {
        judged(&sandbox, flags, "")
            .exits(0)
            .says("flags leave out")
            .never_says("Dropped");
    }
    sandbox
        .run("test --shard 2/2 --baseline base.json")
        .exits(0)
        .says("flags leave out 2 cases");
    sandbox
        .run("test --shard 5/5 --baseline base.json")
        .exits(0);
    sandbox
        .run("rescore base.json --tag safety --output rescored.json")
        .exits(0);
    sandbox.run("compare base.json rescored.json").exits(0);

    let sandbox = sandbox
        .edit("- {name: k2", "# ")
        .edit("- {input: unnamed", "# ");
    judged(&sandbox, "", "")
        .exits(4)
        .says("lacks 2 cases of the base run")
        .says("`--allow-dropped`");
    for flags in ["--tag smoke", "--filter k*", "--limit 2"] {
        judged(&sandbox, flags, "--allow-inconclusive")
            .exits(4)
            .says("Dropped (1)\n  - k2");
    }
    judged(&sandbox, "--tag safety", "").exits(0);
    judged(&sandbox, "", "--allow-dropped")
        .exits(0)
        .says("Accepted by `--allow-dropped`");
}

#[test]
fn a_saved_run_of_version_1_has_its_selection_in_its_command_line() {
    let base = include_str!("../fixtures/saved-run-v1.json");
    let mut saved: serde_json::Value = serde_json::from_str(base).unwrap();
    saved["report"]["results"]
        .as_array_mut()
        .unwrap()
        .truncate(1);
    saved["report"]["summary"]["total_tests"] = json!(1);
    let sandbox = Sandbox::new()
        .file("base.json", base)
        .file("whole.json", saved.to_string());
    sandbox
        .run("compare base.json whole.json")
        .exits(4)
        .says("Dropped (3)");
    saved["metadata"]["cli_args"] = json!(["test", "--filter", "good"]);
    let sandbox = sandbox.file("filtered.json", saved.to_string());
    sandbox
        .run("compare base.json filtered.json")
        .exits(0)
        .says("flags leave out 3 cases");
}

#[test]
fn a_check_is_dropped_if_it_is_gone_or_cannot_fail_and_not_if_it_is_edited() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, TAGGED);
    sandbox.run("test --output base.json").exits(0);
    let sandbox = sandbox.edit("regex: x", "regex: '^x'");
    judged(&sandbox, "", "").exits(0);
    let sandbox = sandbox.edit("regex: '^x'", "regex: '.*'");
    judged(&sandbox, "", "")
        .exits(4)
        .says("Dropped checks (1)\n  - k1: 1 check\n      why: it lacks regex");
    let sandbox = sandbox.edit(", regex: '.*'", "");
    judged(&sandbox, "", "")
        .exits(4)
        .says("lacks 1 check of the base run");
    judged(&sandbox, "", "--allow-dropped").exits(0);

    let sandbox = sandbox.edit("unnamed x, assert: [contains: x]", "unnamed x");
    judged(&sandbox, "", "--allow-dropped")
        .exits(4)
        .says("`--allow-unchecked`");
    judged(&sandbox, "", "--allow-unchecked")
        .exits(4)
        .says("lacks 2 checks");
    judged(&sandbox, "", "--allow-unchecked --allow-dropped").exits(0);
    sandbox.run("merge new.json").exits(4);
    sandbox.run("merge new.json --allow-unchecked").exits(0);
}

#[test]
fn a_skipped_case_is_listed_and_neither_paired_nor_dropped() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, TAGGED);
    sandbox.run("test --repeat 2 --output base.json").exits(0);
    let sandbox = sandbox.edit("name: k1,", "name: k1, skip: later,");
    judged(&sandbox, "--repeat 2", "")
        .exits(0)
        .says("3 cases paired")
        .says("Skipped in either run (1)\n  - k1: skipped")
        .never_says("Dropped");
    judged(&sandbox, "--filter k1", ALLOW_ALL)
        .exits(4)
        .says("No case was checked in both runs");
}

#[test]
fn an_outage_or_a_stale_recording_is_neither_a_regression_nor_a_pass() {
    let model = ModelServer::start(|request| match request.last_user_text() {
        input if input == "down" => Reply::error(401, "the key has expired"),
        input => Reply::text(input),
    });
    let sandbox = Sandbox::agent(&model, TAGGED);
    sandbox
        .run("test --repeat 5 --record recorded --output base.json")
        .exits(0);
    let sandbox = sandbox.edit("[safety], input: x", "[safety], input: down");
    judged(&sandbox, "--repeat 5", ALLOW_ALL)
        .exits(3)
        .says("Out of reach")
        .never_says("Worse")
        .never_says("Dropped");
    judged(&sandbox, "--repeat 5 --replay recorded", ALLOW_ALL)
        .exits(4)
        .says("Check error")
        .never_says("Worse");
}

#[test]
fn the_three_commands_agree_on_random_runs() {
    let (model, mut random) = (unsteady(), fastrand::Rng::with_seed(14));
    let (mut sandbox, mut codes) = (scripted(&model, ""), Vec::new());
    for _ in 0..16 {
        let mut suite = || {
            let case = |index| match random.u8(..24) {
                0 if index > 0 => String::new(),
                kind => format!(
                    "c{index}:{} ",
                    ["PPE", "F", "PF:1", "PPF", "PPF:0.5"]
                        .get(usize::from(kind))
                        .unwrap_or(&"P")
                ),
            };
            (
                (0..6).map(case).collect::<String>(),
                format!("--repeat {}", random.u8(1..=4)),
            )
        };
        let [(base, base_flags), (new, flags)] = [suite(), suite()];
        sandbox = rescripted(sandbox, &base);
        sandbox.run(&format!("test --output base.json {base_flags}"));
        sandbox = rescripted(sandbox, &new);
        let gate = [
            "--strict",
            "--allow-inconclusive",
            "--allow-dropped",
            "--margin 60",
        ];
        let gate: Vec<_> = gate.into_iter().filter(|_| random.u8(..4) == 0).collect();
        codes.extend(judged(&sandbox, &flags, &gate.join(" ")).code);
    }
    assert!(
        [0, 1, 4].iter().all(|code| codes.contains(code)),
        "{codes:?}"
    );
}

#[test]
fn the_json_names_each_finding() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P b:P gone:P");
    sandbox.run("test --repeat 5 --output base.json").exits(0);
    let sandbox = rescripted(sandbox, "a:PPPPF b:P fresh:F");
    sandbox.run("test --repeat 5 --output new.json").exits(1);
    sandbox
        .run("compare base.json new.json --output c.json")
        .exits(1);
    let mut found = sandbox.json("c.json");
    let mut stored: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/comparison-v2.json")).unwrap();
    // Their last digits depend on the platform's logarithm.
    for document in [&mut found, &mut stored] {
        for key in ["/largest_plausible_drop", "/worse/0/p_value"] {
            let number = document.pointer_mut(key).unwrap();
            *number = json!((number.as_f64().unwrap() * 1e6).round());
        }
    }
    assert_covers(&found, &stored, "");
}

#[test]
fn a_flag_of_the_gate_says_so_where_it_has_no_effect() {
    let model = unsteady();
    let sandbox = scripted(&model, "a:P");
    for command in ["test --shard 1/1 --output new.json", "merge new.json"] {
        for flag in ["--margin 5", "--allow-inconclusive", "--allow-dropped"] {
            let name = flag.split(' ').next().unwrap();
            sandbox
                .run(&format!("{command} {flag}"))
                .exits(0)
                .says(&format!("`{name}` has no effect without --baseline"));
        }
    }
    for margin in ["-1", "101", "NaN", "15%"] {
        sandbox
            .run(&format!("compare new.json new.json --margin={margin}"))
            .exits(2)
            .says("from 0 to 100");
    }
}

#[test]
fn a_tag_or_filter_that_matches_nothing_is_refused_even_beside_one_that_does() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &TAGGED.replace("name: b1", "name: refunds"));
    sandbox
        .run("test --tag smoke --tag saftey")
        .exits(2)
        .says("no case has the tag `saftey`; did you mean `safety`?");
    sandbox
        .run("test --filter k1 --filter refund")
        .exits(2)
        .says("`refund` matches no case")
        .says("mean `refunds`?");
    assert_eq!(model.request_count(), 0);
    sandbox
        .run("test --tag smoke --tag safety --output run.json")
        .exits(0)
        .says("3/3 passed");
    sandbox
        .run("rescore run.json --tag smoke --tag other")
        .exits(2)
        .says("no case has the tag `other`");
}
