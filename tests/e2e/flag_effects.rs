//! The effect of each flag, on each command where no test of a larger subject shows it.

use holodeck_mcp_fixtures::program;

use crate::proxy::listen;
use crate::support::{Run, Sandbox, echo};

const CASES: &str = "test_cases:
- {name: first, input: plum, assert: [equals: plum]}
- {name: second, tags: [late], input: b, assert: [equals: b]}
- {name: third, input: c}";
const SEARCH: &str = "tools: [{type: vectorstore, name: faq, description: d, source: a.md}]";

/// Runs a command to its end. `serve` answers one turn on the way.
fn drive(sandbox: &Sandbox, command: &str, flags: &str) -> String {
    let all = |run: Run| run.stdout + run.stderr.as_str();
    match command {
        "chat" => all(sandbox.chat(flags, "plum").exits(0)),
        #[cfg(unix)]
        "serve" => crate::serve::log_of_one_turn(sandbox, flags, "plum"),
        _ => all(sandbox.run(&format!("{command} {flags}"))),
    }
}

const AGENT_COMMANDS: &[&str] = if cfg!(unix) {
    &["test", "chat", "serve"]
} else {
    &["test", "chat"]
};

#[test]
fn each_command_that_runs_an_agent_takes_a_model_and_the_telemetry_flags() {
    for command in AGENT_COMMANDS {
        let model = echo();
        let sandbox = Sandbox::agent(&model, CASES);
        // The console shows a span as JSON, and only `--debug` puts the messages in it.
        for (flags, shown) in [
            ("", [false, false]),
            ("--observability", [true, false]),
            ("--debug", [true, true]),
        ] {
            let output = drive(&sandbox, command, flags);
            assert_eq!(
                ["invoke_agent", "gen_ai.input.messages"].map(|text| output.contains(text)),
                shown,
                "{output}"
            );
        }
        drive(&sandbox, command, "--model openai/other");
        assert_eq!(
            model.requests().pop().unwrap().body["model"],
            "other",
            "{command}"
        );
    }
}

#[test]
fn each_command_that_runs_an_agent_takes_the_flags_of_search() {
    for command in AGENT_COMMANDS {
        let model = echo();
        let sandbox = Sandbox::agent(&model, &format!("{SEARCH}\n{CASES}")).file("a.md", "Tides.");
        for (flags, embedded) in [("", 1), ("", 1), ("--force-ingest", 2)] {
            drive(&sandbox, command, flags);
            assert_eq!(model.embedded_texts().len(), embedded, "{command} {flags}");
        }
        let (sandbox, asked) = (
            sandbox.edit("a.md", "a.md, database: {provider: pinecone}"),
            model.request_count(),
        );
        sandbox.run(command).exits(2).says("pinecone");
        drive(&sandbox, command, "--embedded-index");
        assert!(model.request_count() > asked, "{command}");
    }
}

#[test]
fn a_flag_adds_to_the_output_or_takes_from_it() {
    let model = echo();
    let many: String = (0..25)
        .map(|n| format!("\n- {{name: n{n}, input: x, ground_truth: x}}"))
        .collect();
    let sandbox = Sandbox::agent(&model, CASES).file(
        "chain.yaml",
        "commands: [{name: a, description: d, command: sh}]",
    );
    let agent = sandbox.read("agent.yaml");
    let sandbox = sandbox
        .file("many.yaml", format!("{agent}{many}"))
        .file("quiet.yaml", format!("{agent}execution: {{quiet: true}}"));
    sandbox.run("test --shard 1/1 --output run.json").exits(4);
    for (command, flag, text, appears) in [
        ("test", "--quiet", "PASS first", false),
        ("test", "--verbose", "equals passed", true),
        ("rescore run.json", "--quiet", "PASS first", false),
        ("rescore run.json", "--verbose", "equals passed", true),
        ("rescore run.json", "--tag late", "PASS first", false),
        ("rescore run.json", "--limit 1", "PASS second", false),
        ("rescore run.json", "--strict", "error: ", true),
        ("merge run.json", "--quiet", "PASS first", false),
        ("merge run.json", "--verbose", "equals passed", true),
        ("validate", "--quiet", "is valid", false),
        ("validate many.yaml", "--verbose", "more warnings", false),
        ("proxy chain.yaml --check", "--quiet", "is valid", false),
        ("config init --global --force", "--quiet", "Wrote", false),
        ("init --name new --force", "--quiet", "holodeck test", false),
        ("chat", "--quiet", "Chatting with", false),
        ("chat quiet.yaml", "--no-quiet", "Chatting with", true),
        (
            "test view --host 127.0.0.1:bad --no-browser",
            "--seed",
            "`--seed` has no effect",
            true,
        ),
    ] {
        let seen = ["", flag].map(|flag| drive(&sandbox, command, flag));
        assert_eq!(
            seen.each_ref().map(|seen| seen.contains(text)),
            [!appears, appears],
            "{command} {flag}: {seen:#?}"
        );
    }
}

#[test]
fn format_overrules_the_name_of_a_report_of_a_stored_run() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASES);
    sandbox.run("test --shard 1/1 --output run.json").exits(4);
    for command in ["rescore", "merge"] {
        for (format, start) in [("markdown", "#"), ("html", "<"), ("json", "{")] {
            sandbox
                .run(&format!(
                    "{command} run.json --output report.md --format {format}"
                ))
                .exits(4);
            assert!(
                sandbox.read("report.md").starts_with(start),
                "{command} {format}"
            );
        }
    }
}

#[test]
fn a_verbose_comparison_lists_every_case() {
    let model = echo();
    let cases: String = (0..25)
        .map(|n| format!("\n- {{name: n{n}, input: x, assert: [equals: x]}}"))
        .collect();
    let sandbox = Sandbox::agent(&model, &format!("test_cases:{cases}"));
    sandbox.run("test --output old.json").exits(0);
    let sandbox = sandbox.edit("input: x", "input: y");
    sandbox.run("test --output new.json").exits(1);
    sandbox
        .run("compare old.json new.json")
        .exits(1)
        .says("and 5 more");
    sandbox
        .run("compare old.json new.json --verbose")
        .exits(1)
        .never_says("and 5 more")
        .says("n24");
}

#[test]
fn the_mcp_commands_work_on_the_file_that_is_named() {
    let (sandbox, server) = (
        crate::settings::offering_a_package(),
        "com.example/my-notes",
    );
    let agent = sandbox.read("agent.yaml");
    let sandbox = sandbox.file("other.yaml", &agent);
    for (flag, file) in [
        ("--agent other.yaml", "other.yaml"),
        ("--global", "home/.holodeck/config.yaml"),
    ] {
        assert_eq!(
            sandbox
                .run(&format!("mcp add {server} {flag} --quiet"))
                .exits(0)
                .stdout,
            ""
        );
        assert!(
            sandbox.read(file).contains("my_notes") && sandbox.read("agent.yaml") == agent,
            "{flag}"
        );
        sandbox
            .run(&format!("mcp list {flag}"))
            .exits(0)
            .says("my_notes");
        assert_eq!(
            sandbox
                .run(&format!("mcp remove my_notes {flag} --quiet"))
                .exits(0)
                .stdout,
            ""
        );
        assert!(!sandbox.read(file).contains("my_notes"), "{flag}");
    }
}

#[tokio::test]
#[cfg(unix)]
async fn the_proxy_admits_the_origins_that_are_allowed() {
    let sandbox = Sandbox::new().file(
        "chain.yaml",
        format!("servers: [{{name: s, command: '{}'}}]", program().display()),
    );
    let proxy = listen(&sandbox, "--allow-origin https://app.example.com");
    let client = crate::support::http_client().build().unwrap();
    let parameters = serde_json::json!({"protocolVersion": "2025-11-25", "capabilities": {}});
    let hello = serde_json::json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": parameters});
    for (origin, status) in [
        ("https://app.example.com", 200),
        ("https://other.example.com", 403),
    ] {
        let request = client
            .post(&proxy.url)
            .header("origin", origin)
            .json(&hello);
        let response = request
            .header("accept", "application/json, text/event-stream")
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{origin}");
    }
}

#[test]
#[cfg(unix)]
fn a_quiet_server_says_nothing() {
    let port = crate::support::free_port();
    let sandbox = Sandbox::agent(&echo(), "");
    let server = sandbox
        .command(&format!("serve --quiet --port {port}"))
        .spawn()
        .unwrap();
    holodeck_mcp_fixtures::wait_until("it listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    crate::support::signal(&server, "TERM");
    assert_eq!(
        Run::from(server.wait_with_output().unwrap())
            .exits(0)
            .stderr,
        ""
    );
}
