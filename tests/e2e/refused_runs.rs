//! A refused run leaves no earlier report to stand in for it, and removes nothing else.

use crate::support::{Sandbox, echo};

const CASES: &str = "test_cases: [{input: a, assert: [equals: a]}]";

#[test]
fn the_old_report_of_each_format_goes_at_whatever_stage_a_run_is_refused() {
    let model = echo();
    let mut sandbox = Sandbox::agent(&model, CASES);
    let formats = [
        ("--output r.json", "r.json"),
        ("--output=r.md", "r.md"),
        ("--format html", "holodeck-report.html"),
        ("--junit r.xml", "r.xml"),
    ];
    let reports = formats.map(|(flag, file)| {
        sandbox.run(&format!("test {flag}")).exits(0);
        sandbox.read(file)
    });
    let no_server =
        sandbox.read("agent.yaml") + "\ntools: [{type: mcp, name: s, command: no-such-program}]";
    sandbox = sandbox
        .file("broken.yaml", "name: [")
        .file("no-server.yaml", no_server);
    sandbox.run("test --shard 1/2 --output shard.json");

    for (command, exit) in [
        ("test --no-such-flag", 2),
        ("-q test broken.yaml", 2),
        ("test --filter nothing", 2),
        ("test --baseline missing.json", 2),
        ("test no-server.yaml", 3),
        ("rescore missing.json", 2),
        ("rescore shard.json broken.yaml", 2),
        ("merge shard.json", 2),
    ] {
        for ((flag, file), report) in formats.iter().zip(&reports) {
            sandbox = sandbox.file(file, report);
            sandbox.run(&format!("{command} {flag}")).exits(exit);
            assert!(!sandbox.path(file).exists(), "{command} {flag}");
        }
    }
}

#[test]
fn an_input_and_a_file_that_is_not_our_report_stay() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASES);
    sandbox.run("test --output run.json").exits(0);
    let attaching = sandbox.read("agent.yaml").replace(
        "input: a",
        "input: a, files: [{path: run.json, type: text}]",
    );
    let sandbox = sandbox
        .file("broken.yaml", "name: [")
        .file("attaching.yaml", attaching)
        .file("data.json", "{\n  \"agent_name\": \"mine\"\n}")
        .file("notes.md", "# Test Report: by hand")
        .file("page.html", "<!doctype html>\n<title>Mine</title>")
        .file(
            "pom.xml",
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<project/>",
        );
    let files = || {
        ["run.json", "data.json", "notes.md", "page.html", "pom.xml"].map(|file| sandbox.read(file))
    };
    let before = files();
    for command in [
        "test broken.yaml --baseline ./run.json --output run.json",
        "test --baselin=run.json --output run.json",
        "test attaching.yaml --output run.json",
        "rescore run.json broken.yaml --output run.json",
        "merge run.json --junit run.json",
        "validate --output run.json",
        "test broken.yaml --output data.json --junit pom.xml",
        "test --filter nothing --output notes.md --junit page.html",
        "test --baseline missing.json --output notes.md --junit pom.xml",
    ] {
        sandbox.run(command).exits(2);
        assert_eq!(files(), before, "{command}");
    }
    sandbox.run("test --output run.json --help").exits(0);
    assert_eq!(files(), before);
}
