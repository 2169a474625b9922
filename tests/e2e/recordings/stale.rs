//! A recording that no longer fits is an error, and never a pass or a live call.

use super::{RECORD, REPLAY, calc, judge, judged_by};
use crate::support::{Sandbox, caller};

const PNG: &[u8] = b"\x89PNG one IEND";

#[test]
fn each_kind_of_change_errors_the_case_and_is_shown() {
    let (model, judge) = (caller(), judge());
    let suite = format!(
        r#"
        {}
        tools:
          - {}
          - {{type: mock, name: order, description: Finds an order}}
          - {{type: command, name: stamp, description: d, command: sh, args: [stamp.sh]}}
          - {{type: vectorstore, name: faq, description: d, source: help}}
        test_cases:
          - name: a
            mocks: [{{tool: order, returns: noon}}, {{tool: echo, returns: mocked}}]
            turns:
              - {{input: 'order {{}}; echo {{}}; stamp {{}}', evaluations: [{{name: timely, criteria: It gives the time.}}]}}
              - {{input: Look, files: [{{path: note.txt, type: text}}, {{path: a.png, type: image}}]}}
              - {{input: Thanks, assert: [not_contains: sorry]}}"#,
        judged_by(&judge),
        calc(),
    );
    let files: [(&str, &[u8]); 4] = [
        ("stamp.sh", b"echo done\n"),
        ("help/a.md", b"Tides\n"),
        ("note.txt", b"First\nSecond\n"),
        ("a.png", PNG),
    ];
    let restored = |sandbox| {
        files
            .iter()
            .fold(sandbox, |sandbox: Sandbox, (name, content)| {
                sandbox.file(name, content)
            })
    };
    let mut sandbox = restored(Sandbox::agent(&model, &suite));
    sandbox.run(RECORD).exits(0);
    let (agent, calls) = (
        sandbox.read("agent.yaml"),
        (model.request_count(), judge.request_count()),
    );
    let is_refused = |sandbox: &Sandbox, shown: &str| {
        sandbox
            .run(REPLAY)
            .exits(4)
            .says(shown)
            .says("record it again with --update");
        assert_eq!(sandbox.statuses(), "errored", "{shown}");
    };

    let last_turn = "      - {input: Thanks, assert: [not_contains: sorry]}\n";
    for (from, to, shown) in [
        ("Help.", "Be rude.", "+ Be rude."),
        ("name: scripted", "name: other", r#"+   "name": "other""#),
        (
            "name: scripted",
            "name: scripted, temperature: 1.5",
            r#"+   "temperature": 1.5"#,
        ),
        (
            "name: Shop",
            "name: Shop\nresponse_format: {type: object}",
            "the response format changed",
        ),
        (
            "name: Shop",
            "name: Shop\nopenai: {max_turns: 1}",
            r#""max_turns": 1"#,
        ),
        ("Finds an order", "Loses an order", "Loses an order"),
        ("./log]", "./log, --tools, find]", "--tools"),
        (
            "input: Thanks",
            "input: Cheers",
            "the input of turn 3 changed",
        ),
        ("returns: noon", "returns: never", "+ never"),
        ("returns: noon", "error: noon", "+ Error: noon"),
        ("returns: noon", "returns: noon, delay_ms: 5", "from 0 to 5"),
        (
            ", {tool: echo, returns: mocked}",
            "",
            "a mock answered `echo {}`, and none does now",
        ),
        (
            "{tool: echo,",
            "{tool: stamp, returns: new}, {tool: echo,",
            "the answer to `stamp {}` changed",
        ),
        ("It gives the time.", "It is short.", "It is short."),
        ("name: judge", "name: stern", r#"+   "name": "stern""#),
        (
            "the time.}",
            "the time.}, {name: b, criteria: c}",
            "has no answer of the model",
        ),
        (
            "evaluations: [{name: timely, criteria: It gives the time.}]",
            "assert: [contains: noon]",
            "no longer asks",
        ),
        (last_turn, "", "ended before the recorded turn 3"),
        (last_turn, &last_turn.repeat(2), "it has no turn 4"),
    ] {
        sandbox = sandbox.edit(from, to);
        is_refused(&sandbox, shown);
        sandbox = sandbox.file("agent.yaml", &agent);
    }
    for (name, content, shown) in [
        (
            "stamp.sh",
            &b"echo other"[..],
            "the content of stamp.sh of the tool `stamp` changed",
        ),
        (
            "help/a.md",
            b"Winds",
            "the content of help of the tool `faq` changed",
        ),
        ("note.txt", b"First\nThird\n", "+ Third"),
        ("a.png", b"\x89PNG two IEND", "the images of turn 2 changed"),
    ] {
        sandbox = sandbox.file(name, content);
        is_refused(&sandbox, shown);
        sandbox = restored(sandbox);
    }

    // As a checkout on Windows has them.
    let sandbox = sandbox
        .file("stamp.sh", "\u{feff}echo done\r\n")
        .file("note.txt", "First\r\nSecond\r\n");
    sandbox.run(REPLAY).exits(0);
    sandbox
        .edit("name: a", "name: b")
        .run(REPLAY)
        .exits(4)
        .says("tapes has no recording of this case")
        .says("`a` starts with the same input");
    assert_eq!((model.request_count(), judge.request_count()), calls);
}

#[test]
fn a_case_that_was_left_out_of_a_new_recording_stays_stale() {
    let model = caller();
    let cases = "test_cases: [{name: a, input: a, assert: [equals: a]}, {name: b, input: b, assert: [equals: b]}]";
    let sandbox = Sandbox::agent(&model, cases);
    sandbox.run(RECORD).exits(0);
    let sandbox = sandbox.edit("Help.", "Be brief.");
    sandbox.run("test --record tapes --filter a").exits(0);
    sandbox
        .run(REPLAY)
        .exits(4)
        .says("- Help.")
        .says("+ Be brief.");
    assert_eq!(
        (
            sandbox.statuses().as_str(),
            sandbox.files_in("tapes/agents").len()
        ),
        ("passed errored", 2)
    );

    sandbox.run("test --record tapes --filter b").exits(0);
    sandbox.run(REPLAY).exits(0);
    assert_eq!(sandbox.files_in("tapes/agents").len(), 1);
}

#[test]
fn a_case_without_a_name_shows_how_its_input_changed() {
    let model = caller();
    let cases = "[{input: Where is order A1?, assert: [contains: order]}, {input: Hello, assert: [equals: Hello]}]";
    let sandbox = Sandbox::agent(&model, &format!("test_cases: {cases}"));
    sandbox.run(RECORD).exits(0);
    let sandbox = sandbox.edit("A1", "B2");
    sandbox
        .run(REPLAY)
        .exits(4)
        .says("no recording")
        .says("- Where is order A1?")
        .says("+ Where is order B2?");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("errored passed", 2)
    );
}

#[test]
fn a_change_to_a_server_of_the_shared_config_is_noticed() {
    let (model, server) = (crate::support::echo(), holodeck_mcp_fixtures::program());
    let config = |flag: &str| {
        format!(
            "mcp_servers: [{{type: mcp, name: calc, command: '{}', args: [{flag}]}}]",
            server.display()
        )
    };
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: a, assert: [equals: a]}]")
        .file("config.yaml", config(""));
    sandbox.run(RECORD).exits(0);
    sandbox.run(REPLAY).exits(0);
    sandbox
        .file("config.yaml", config("--linger"))
        .run(REPLAY)
        .exits(4)
        .says("the tools changed");
}

#[test]
fn no_share_of_passes_makes_up_for_a_missing_or_outdated_repeat() {
    let model = crate::support::echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, min_pass_rate: 0.5, assert: [equals: a]}]",
    );
    sandbox.run(&format!("{RECORD} --repeat 4")).exits(0);
    sandbox.run(&format!("{RECORD} --repeat 3")).exits(0);
    sandbox
        .run(&format!("{REPLAY} --repeat 3"))
        .exits(0)
        .says("3 runs each, replayed");
    sandbox
        .run(&format!("{REPLAY} --repeat 4"))
        .exits(4)
        .says("no recording of repeat 4")
        .never_says("Flaky");
    assert_eq!(sandbox.statuses(), "errored");
}

#[test]
fn a_run_keeps_to_one_use_of_one_folder() {
    let model = crate::support::echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, assert: [equals: a]}, {input: b, assert: [equals: b]}]",
    );
    sandbox.run(&format!("{RECORD} --max-tokens 1")).exits(3);
    sandbox
        .run("test --resume --record other")
        .exits(2)
        .says("--record or --replay changed");
    sandbox
        .run("test --resume --record ./tapes/")
        .exits(0)
        .says("the run began with --max-tokens");

    sandbox
        .run(&format!("{REPLAY} --shard 1/2 --output 1.json"))
        .exits(0);
    sandbox.run("test --shard 2/2 --output 2.json").exits(0);
    sandbox
        .run("merge 1.json 2.json")
        .exits(2)
        .says("differs in --record or --replay");
}

#[test]
fn a_long_diff_shows_both_sides_on_the_terminal_and_in_reports() {
    let model = caller();
    let rules = |age| {
        let rule = |at| format!("{age} rule {at}: {}\n", "be kind ".repeat(30));
        String::from_iter((0..100).map(rule))
    };
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: a, assert: [equals: a]}]")
        .edit("inline: Help.", "file: rules.md")
        .file("rules.md", rules("Old"));
    sandbox.run("test --record tapes").exits(0);
    let sandbox = sandbox.file("rules.md", rules("New"));
    let run = sandbox.run("test --replay tapes --output r.md --junit r.xml");
    for shown in [
        run.exits(4).stdout,
        sandbox.read("r.md"),
        sandbox.read("r.xml"),
    ] {
        let has_both = shown.contains("Old rule 0") && shown.contains("New rule 0");
        assert!(has_both, "{shown}");
    }
}
