//! What makes an agent the same one, for `--resume`, `merge`, `--replay` and `rescore`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use holodeck_mcp_fixtures::{program, wait_until};
use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, caller, echo};

const CASES: &str = "test_cases: [{name: a, input: a, assert: [equals: a]}, {name: b, input: b, assert: [equals: b]}]";
/// It leaves a journal with one result of [`CASES`].
const STOP: &str = "test --max-tokens 1";

fn command_tool(rest: &str) -> String {
    format!("tools: [{{type: command, name: t, description: d, command: sh, {rest}}}]")
}

/// Runs a shard and half a run with `file` holding `old`, and goes on with `new` in it.
/// Both are refused for `change`, or if that is empty, accepted.
#[track_caller]
fn after_edit(settings: &str, file: &str, [old, new]: [&str; 2], change: &str) {
    let model = echo();
    let sandbox = Sandbox::agent(&model, &format!("{settings}\n{CASES}")).file(file, old);
    let sandbox = sandbox.edit("{inline: Help.}", "{inline: 'Help ${PLACE:-here}.'}");
    sandbox.run("test --shard 1/2 --output 1.json").exits(0);
    sandbox.run(STOP).exits(3);
    let (sandbox, code) = (
        sandbox.file(file, new),
        if change.is_empty() { 0 } else { 2 },
    );
    sandbox.run("test --resume").exits(code).says(change);
    sandbox.run("test --shard 2/2 --output 2.json").exits(0);
    sandbox.run("merge 1.json 2.json").exits(code).says(change);
    let stored: String = sandbox
        .files_in("results")
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert!(!stored.contains("secret-"), "{stored}");
}

#[test]
fn a_variable_counts_by_its_value() {
    let places = ["PLACE=eu-west-1", "PLACE=us-east-2"];
    after_edit(
        &command_tool("args: ['${PLACE}']"),
        ".env",
        places,
        "`instructions`",
    );
    let regions = ["REGION=eu-west-1", "REGION=us-east-2"];
    for keys in [
        "args: ['${REGION}']",
        "args: ['--in=${REGION}']",
        "env: {WHERE: '${REGION}'}",
    ] {
        after_edit(&command_tool(keys), ".env", regions, "`tools`");
    }
    for values in [["P=SHOP", "P=HR"], ["P=storefront", "P=payroll-desk"]] {
        after_edit(
            &command_tool("env: {PROJECT_KEY: '${P}'}"),
            ".env",
            values,
            "`tools`",
        );
    }
    after_edit(
        &command_tool("args: ['${LANG_KEY}']"),
        ".env",
        ["LANG_KEY=portuguese", "LANG_KEY=japanese"],
        "`tools`",
    );
    let grader =
        "evaluations: {metrics: [{command: echo, args: ['true'], env: {WHERE: '${REGION}'}}]}";
    after_edit(grader, ".env", regions, "`evaluations`");
    let databases = [
        "DB=pg://app:secret-1@live/shop",
        "DB=pg://app:secret-1@test/shop",
    ];
    after_edit(
        &command_tool("args: ['${DB}']"),
        ".env",
        databases,
        "`tools`",
    );
}

#[test]
fn a_rotated_key_is_no_change() {
    let keys = [
        "SHOP_TOKEN=secret-1\nX=secret-3",
        "SHOP_TOKEN=secret-2\nX=secret-4",
    ];
    after_edit(
        &command_tool("args: ['${SHOP_TOKEN}', --api-key, '${X}'], env: {AUTH: '${X}'}"),
        ".env",
        keys,
        "",
    );
    let databases = [
        "DB=pg://app:secret-1@live/shop",
        "DB=pg://app:secret-2@live/shop",
    ];
    after_edit(&command_tool("args: ['${DB}']"), ".env", databases, "");
    after_edit(
        &command_tool("args: [--key-file, key.pem]"),
        "key.pem",
        ["secret-1", "secret-2"],
        "",
    );
}

#[test]
fn an_env_file_counts_without_its_keys() {
    let server = format!(
        "tools: [{{type: mcp, name: calc, command: '{}', env_file: calc.env}}]",
        program().display()
    );
    after_edit(&server, "calc.env", ["MODE=a", "MODE=b"], "`tools`");
    after_edit(
        &server,
        "calc.env",
        [
            "MODE=a\nAPI_KEY=secret-1",
            "# New.\nAPI_KEY=secret-2\nMODE=a",
        ],
        "",
    );
}

#[test]
fn the_files_and_modules_of_tools_and_graders_count() {
    let edit = ["x = 1", "x = 2"];
    for args in ["args: [prices.json]", "args: [--prices=./prices.json]"] {
        after_edit(&command_tool(args), "prices.json", edit, "prices.json");
    }
    for (module, file) in [
        ("shop", "shop.py"),
        ("shop", "shop/__main__.py"),
        ("shop.run", "src/shop/__init__.py"),
    ] {
        after_edit(
            &command_tool(&format!("args: [-m, {module}]")),
            file,
            edit,
            "`tools`",
        );
    }
    let grader = "evaluations: {metrics: [{grader: 'graders:check', enabled: false}]}";
    for file in ["graders.py", "graders/__init__.py", "graders/style.py"] {
        after_edit(grader, file, edit, "`evaluations`");
    }
    after_edit(grader, "graders/notes.txt", edit, "");
    after_edit(
        &command_tool("args: [prices.json]"),
        "prices.json",
        ["a\nb\n", "a\r\nb\r\n"],
        "",
    );
}

#[test]
fn a_row_of_a_cases_file_counts_as_it_is_written() {
    let model = echo();
    let row = |input, mode| json!({"input": input, "evaluations": [{"command": "echo", "args": ["true"], "env": {"MODE": mode}}]});
    let rows = |mode, text| {
        format!(
            "{}\n{}\n",
            row("a", mode),
            json!({"input": "b", "assert": [{"contains": text}]})
        )
    };
    let mut sandbox =
        Sandbox::agent(&model, "test_cases_file: cases.jsonl").file("cases.jsonl", rows("a", "b"));
    sandbox.run(STOP).exits(3);
    for (mode, text, code) in [("other", "b", 2), ("a", "c", 2), ("a", "b", 0)] {
        sandbox = sandbox.file("cases.jsonl", rows(mode, text));
        sandbox.run("test --resume").exits(code);
    }
}

#[test]
fn a_file_that_a_tool_writes_is_its_output_also_after_a_kill() {
    let calls = AtomicUsize::new(0);
    let model = ModelServer::start(move |request| {
        match (calls.fetch_add(1, SeqCst), request.tool_results().pop()) {
            (1, _) => Reply::hang(),
            (_, Some(_)) => Reply::text(request.last_user_text()),
            (_, None) => Reply::call("t", json!({})),
        }
    });
    let tool = command_tool(
        r#"args: [-c, 'echo x >> "$0"; echo x >> "$1"', old.log, new.log, prices.json]"#,
    );
    let sandbox = Sandbox::agent(&model, &format!("{tool}\n{CASES}"))
        .file("old.log", "")
        .file("prices.json", "1");
    let mut child = sandbox.command("test").spawn().unwrap();
    wait_until("the call after the tool's", || model.request_count() == 2);
    child.kill().unwrap();
    child.wait().unwrap();

    let sandbox = sandbox.file("prices.json", "2");
    sandbox
        .run("test --resume")
        .exits(2)
        .says(": the file prices.json changed since");
    let sandbox = sandbox.file("prices.json", "1");
    sandbox.run("test --resume").exits(0);
    (1..=3).for_each(|shard| {
        _ = sandbox
            .run(&format!("test --shard {shard}/3 --output {shard}.json"))
            .exits(0)
    });
    sandbox.run("merge 3.json 1.json 2.json").exits(0);
}

#[test]
fn shards_may_differ_in_their_endpoints_and_a_resumed_run_may_not() {
    let (one, other) = (echo(), echo());
    let sandbox = Sandbox::agent(&one, CASES);
    sandbox.run("test --shard 1/2 --output 1.json").exits(0);
    sandbox.run(STOP).exits(3);
    sandbox
        .run("test --resume --timeout 9")
        .exits(2)
        .says("`execution` changed");
    let sandbox = sandbox.edit(&one.url(), &other.url());
    sandbox
        .run("test --resume")
        .exits(2)
        .says("`model` changed");
    sandbox.run("test --shard 2/2 --output 2.json").exits(0);
    sandbox.run("merge 1.json 2.json").exits(0);
}

#[test]
fn a_recording_is_stale_after_a_variable_that_the_model_sees_and_no_other() {
    let model = caller();
    let tool = command_tool("args: [-c, 'true', '${PLACE}', '${ZONE}']");
    let shared = format!(
        "mcp_servers: [{{name: calc, command: '{}', args: ['${{N}}']}}]",
        program().display()
    );
    let variables = "EFFORT=high-effort\nPLACE=eu-west-1\nZONE=zone-4417\nN=1\nSHOP_TOKEN=secret-1";
    let mut sandbox = Sandbox::agent(&model, &format!("{tool}\n{CASES}"))
        .edit(
            "name: scripted",
            "name: scripted, options: {extra_body: {effort: '${EFFORT}', user: '${SHOP_TOKEN}'}}",
        )
        .edit("{inline: Help.}", "{inline: 'Help ${PLACE}.'}")
        .file("config.yaml", shared)
        .file(".env", variables);
    sandbox.run("test --record tapes").exits(0);
    for (from, to, said) in [
        (
            "high-effort",
            "some-effort",
            "the value of a variable in `model` changed",
        ),
        (
            "high-effort",
            "low",
            "the value of a variable in `model` changed",
        ),
        (
            "eu-west-1",
            "us-east-2",
            "the value of a variable in `instructions` changed",
        ),
        ("secret-1", "secret-2", "2/2 passed"),
        ("zone-4417\nN=1", "other\nN=2", "2/2 passed"),
        ("ZONE=zone-4417\nN=1", "", "2/2 passed"),
    ] {
        sandbox = sandbox.file(".env", variables.replace(from, to));
        sandbox
            .run("test --replay tapes")
            .exits(if said.ends_with("passed") { 0 } else { 4 })
            .says(said);
    }
}

#[test]
fn a_variable_in_an_input_or_in_a_judges_options_makes_a_recording_stale_too() {
    let (model, judge) = (
        echo(),
        ModelServer::start(|_| Reply::text(r#"{"reason": "fine", "score": 5}"#)),
    );
    let options = "options: {extra_body: {effort: '${EFFORT}'}}";
    let rest = format!(
        "{}
evaluations: {{model: {{provider: openai, name: judge, endpoint: '{}', {options}}}, metrics: [{{metric: fluency, threshold: 3}}]}}
test_cases: [{{name: a, turns: [input: Hello, input: 'Is ${{PLACE}} up?']}}]",
        command_tool("args: ['${PLACE}']"),
        judge.url()
    );
    let variables = "EFFORT=high-effort\nPLACE=eu-west-1";
    let mut sandbox = Sandbox::agent(&model, &rest).file(".env", variables);
    sandbox.run("test --record tapes").exits(0);
    sandbox.run("test --replay tapes").exits(0);
    for (from, said) in [
        ("high", r#"a variable in the model "judge" changed"#),
        ("west", "an input changed"),
    ] {
        sandbox = sandbox.file(".env", variables.replace(from, "other"));
        sandbox.run("test --replay tapes").exits(4).says(said);
    }
}

#[test]
fn nothing_that_is_stored_of_an_agent_holds_a_default() {
    let model = echo();
    let tools = "tools: [{type: hierarchical_document, name: faq, description: d, source: a.md, search_mode: keyword}]";
    let sandbox = Sandbox::agent(
        &model,
        &format!("{tools}\nopenai: {{effort: low}}\n{CASES}"),
    )
    .file("a.md", "Tides");
    sandbox.run("test --record tapes").exits(0);
    let agent = sandbox.json(sandbox.files_in("tapes/agents")[0].to_str().unwrap());
    let tool = json!({"type": "hierarchical_document", "name": "faq", "description": "d", "source": "a.md", "search_mode": "keyword"});
    assert_eq!(
        [&agent["model"], &agent["settings"], &agent["tools"][0]],
        [
            &json!({"provider": "openai", "name": "scripted"}),
            &json!({"openai": {"effort": "low"}}),
            &tool
        ]
    );
    assert!(sandbox.saved_run()["report"]["identity"]["connections"]["execution"].is_null());
}

#[test]
fn rescore_says_when_the_agent_is_no_longer_that_of_the_run() {
    let model = echo();
    let mut sandbox = Sandbox::agent(
        &model,
        &format!("{}\n{CASES}", command_tool("args: [t.sh, '${ZONE}']")),
    )
    .file("t.sh", "echo 1")
    .file(".env", "ZONE=zone-4417");
    sandbox.run("test --output run.json").exits(0);
    for (from, to, key) in [
        ("Help.", "Be rude.", "`instructions`"),
        ("name: scripted", "name: other", "`model`"),
        (
            "name: scripted",
            "name: scripted, temperature: 1",
            "`model`",
        ),
        ("description: d", "description: e", "`tools`"),
    ] {
        sandbox = sandbox.edit(from, to);
        sandbox
            .run("rescore run.json")
            .says(&format!("{key} changed since this run"));
        sandbox = sandbox.edit(to, from);
    }
    let sandbox = sandbox.file("t.sh", "echo 2");
    sandbox
        .run("rescore run.json")
        .says("t.sh of the tool `t` changed since this run");

    ["t.sh", ".env"]
        .iter()
        .for_each(|file| std::fs::remove_file(sandbox.path(file)).unwrap());
    let sandbox = sandbox
        .edit("equals: a", "contains: a")
        .edit(&model.url(), "http://127.0.0.1:1");
    sandbox
        .run("rescore run.json")
        .exits(0)
        .never_says("changed");
}

#[test]
fn a_run_is_not_resumed_once_all_its_cases_have_newer_results() {
    let model = echo();
    let newer = "its cases have all been run since";
    for (stopped, later, code) in [
        ("", &[""][..], 2),
        ("", &["--filter a"], 0),
        ("", &["--shard 1/2"], 0),
        ("", &["--shard 1/2", "--shard 2/2"], 2),
        ("--shard 1/2 --repeat 2", &["--shard 2/2"], 0),
        ("--shard 1/2 --repeat 2", &["--shard 1/2"], 2),
        ("--filter a --repeat 2", &[""], 2),
    ] {
        let sandbox = Sandbox::agent(&model, CASES);
        sandbox.run("test").exits(0);
        sandbox.run(&format!("{STOP} {stopped}")).exits(3);
        later
            .iter()
            .for_each(|flags| _ = sandbox.run(&format!("test {flags}")).exits(0));
        sandbox.run("test --resume").exits(code).says(if code == 2 {
            newer
        } else {
            "resuming the run"
        });
    }
}

#[test]
fn what_unfinished_cases_spent_counts_against_the_budget() {
    let rest = "
        tools: [{type: mock, name: again, description: d}]
        mocks: [{tool: again, returns: more}]
        test_cases: [{input: go, assert: [not_contains: x]}]";
    // A call is 15 tokens.
    let model = ModelServer::start(|_| Reply::call("again", json!({})));
    let sandbox = Sandbox::agent(&model, rest);
    for flags in ["", "--resume", "--resume", "--resume"] {
        sandbox
            .run(&format!("test --max-tokens 40 {flags}"))
            .exits(3)
            .says("45 tokens were used");
    }
    assert_eq!(model.request_count(), 3);

    let calls = AtomicUsize::new(0);
    let model = ModelServer::start(move |_| match calls.fetch_add(1, SeqCst) {
        2 => Reply::hang(),
        _ => Reply::call("again", json!({})),
    });
    let sandbox = Sandbox::agent(&model, rest);
    let mut child = sandbox.command("test").spawn().unwrap();
    wait_until("the third call", || model.request_count() == 3);
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox
        .run("test --resume --max-tokens 40")
        .exits(3)
        .says("45 tokens were used");
    assert_eq!(model.request_count(), 4);
}
