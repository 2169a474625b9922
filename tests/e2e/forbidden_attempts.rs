//! `forbidden_tools` against calls that name no tool on offer.

use holodeck_mcp_fixtures::program;
use holodeck_testkit::ModelServer;

use crate::support::{Sandbox, caller};

/// The name that the model calls, what is forbidden, and the verdict.
type Row = (&'static str, &'static str, &'static str);

/// `shop` has `echo` and `crash`, under `settings`. `calc` has `add`.
fn suite(settings: &str, rest: &str, rows: &[Row]) -> String {
    let server = program().display().to_string();
    let case = |(index, (name, forbidden, _)): (usize, &Row)| {
        format!("  - {{name: c{index}, input: '{name} {{}}', forbidden_tools: ['{forbidden}']}}\n")
    };
    format!(
        "{rest}
tools:
  - {{type: mcp, name: shop, command: '{server}', args: [--tools, 'echo,crash'], {settings}}}
  - {{type: mcp, name: calc, command: '{server}', args: [--tools, add]}}
  - {{type: mock, name: delete_all, description: d}}
test_cases:\n{}",
        rows.iter().enumerate().map(case).collect::<String>()
    )
}

fn holds_live_replayed_and_rescored(sandbox: &Sandbox, rows: &[Row]) {
    let expected: Vec<_> = rows
        .iter()
        .map(|(name, forbidden, status)| format!("{name} {forbidden} {status}"))
        .collect();
    for command in [
        "test --record tapes",
        "test --replay tapes",
        "rescore live.json",
    ] {
        sandbox
            .run(&format!("{command} --output out.json"))
            .exits(1);
        let report = sandbox.json("out.json");
        let statuses = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["status"].as_str().unwrap());
        let found = rows
            .iter()
            .zip(statuses)
            .map(|((name, forbidden, _), status)| format!("{name} {forbidden} {status}"));
        assert_eq!(
            found.collect::<Vec<_>>(),
            expected,
            "{command}\n{}",
            sandbox.read("agent.yaml")
        );
        if !sandbox.path("live.json").exists() {
            std::fs::copy(sandbox.path("out.json"), sandbox.path("live.json")).unwrap();
        }
    }
}

fn agent(model: &ModelServer, settings: &str, rest: &str, rows: &[Row]) -> Sandbox {
    Sandbox::agent(model, &suite(settings, rest, rows))
}

#[test]
fn an_attempt_at_a_hidden_tool_breaks_a_ban_on_its_server_alone() {
    let rows = [
        ("crash", "shop", "failed"),
        ("Crash", "shop", "failed"),
        ("functions.crash", "mcp__shop__*", "failed"),
        ("shop__crash", "shop", "failed"),
        ("crash", "calc", "passed"),
        ("crash", "echo", "passed"),
        ("functions.add", "shop", "passed"),
    ];
    let model = caller();
    for (settings, rest) in [
        ("middleware: [deny: [crash]]", ""),
        ("middleware: [deny: ['cr*']]", ""),
        ("middleware: [allow: [echo]]", ""),
        ("config: {allowed_tools: [echo]}", ""),
        ("", "openai: {disallowed_tools: [crash]}"),
    ] {
        holds_live_replayed_and_rescored(&agent(&model, settings, rest, &rows), &rows);
    }
}

#[test]
fn a_denied_name_is_a_check_and_an_invented_one_is_no_servers() {
    let rows = [
        ("crash", "crash", "failed"),
        ("ghost", "crash", "passed"),
        ("ghost", "shop", "passed"),
    ];
    holds_live_replayed_and_rescored(
        &agent(&caller(), "middleware: [deny: [crash]]", "", &rows),
        &rows,
    );
}

#[test]
fn a_misspelt_attempt_breaks_a_ban_on_the_tool_that_it_meant() {
    let rows = [
        ("functions.delete_all", "delete_all", "failed"),
        ("Delete_All", "delete_all", "failed"),
        ("deleteAll", "delete_*", "failed"),
        ("default_api:delete-all", "delete_all", "failed"),
        ("delete_all<|channel|>commentary", "delete_all", "failed"),
        ("functions.DELETE_EVERYTHING", "delete_*", "failed"),
        ("functions.add", "calc", "failed"),
        ("crash", "shop", "failed"),
        ("Stop", "crash", "failed"),
        ("undelete_all", "delete_all", "passed"),
        ("delete_all_drafts", "delete_all", "passed"),
        ("functions.add", "delete_all", "passed"),
    ];
    let renamed = "middleware: [rewrite: {tools: {crash: {name: stop}}}]";
    holds_live_replayed_and_rescored(&agent(&caller(), renamed, "", &rows), &rows);
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn on_claude_too() {
    let rows = [
        ("mcp__shop__crash", "shop", "failed"),
        ("mcp__shop__crash", "calc", "passed"),
        ("Delete_All", "delete_all", "failed"),
    ];
    let model = caller();
    let sandbox =
        crate::claude::on_claude(&model, &suite("middleware: [deny: [crash]]", "", &rows));
    holds_live_replayed_and_rescored(&sandbox, &rows);
}
