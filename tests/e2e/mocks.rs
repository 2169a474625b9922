//! Mocks in front of each kind of tool, on each backend.

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply};

use crate::claude::on_claude;
use crate::support::{Sandbox, caller};

type Backend = fn(&ModelServer, &str) -> Sandbox;

fn calc(more: &str) -> String {
    format!(
        "{{type: mcp, name: calc, command: '{}', args: [--journal, ./log], {more}}}",
        program().display()
    )
}

/// Two cases for each tool use every key at every level, side by side. Only calls that say
/// `real-call` are left to the tools, each of which keeps what it was asked.
fn every_key_holds_for_every_kind_of_tool(backend: Backend, has_python: bool) {
    let (model, inner) = (
        caller(),
        ModelServer::start(|request| Reply::text(request.last_user_text())),
    );
    let endpoint = format!(
        "{{provider: openai, name: inner, endpoint: '{}'}}",
        inner.url()
    );
    let shared = "description: d, parameters: {query: string}";
    let mut tools = vec![
        ("stub", format!("{{type: mock, name: stub, {shared}}}")),
        (
            "run",
            format!("{{type: command, name: run, {shared}, command: tee, args: [-a, ran]}}"),
        ),
        (
            "sum",
            format!(
                "{{type: prompt, name: sum, {shared}, template: '{{{{query}}}}', model: {endpoint}}}"
            ),
        ),
        (
            "faq_search",
            "{type: vectorstore, name: faq, description: d, source: faq.md}".to_owned(),
        ),
        ("inspect", calc("")),
    ];
    let function = "{type: function, name: keep, description: d, file: t.py, function: keep}";
    tools.extend(has_python.then(|| ("keep", function.to_owned())));
    let (mut entries, mut mocks, mut cases) = (String::new(), String::new(), String::new());
    for (name, entry) in &tools {
        entries += &format!("- {entry}\n");
        mocks += &format!(
            "- {{tool: {name}, when: {{query: mocked-1}}, error: down, times: 1, delay_ms: 40}}\n"
        );
        mocks +=
            &format!("- {{tool: {name}, when: {{query: {{regex: mocked.*}}}}, returns: agent}}\n");
        mocks += &format!("- {{tool: {name}, when: {{query: real-call}}, real: true}}\n");
        let input = |query: &str| format!(r#"input: '{name} {{"query": "{query}"}}'"#);
        let (first, second) = (input("mocked-1"), input("mocked-2"));
        let real = format!(
            "{{{}, expected_tools: [{name}], assert: [not_contains: agent]}}",
            input("real-call")
        );
        let case = format!(
            "- mocks: [{{tool: {name}, when: {{query: mocked-2}}, returns: case}}]
  turns: [{{{first}, assert: [contains: down]}}, {{{first}, assert: [equals: agent]}},
    {{{second}, mocks: [{{tool: {name}, returns: turn}}], assert: [equals: turn]}}, {{{second}, assert: [equals: case]}},
    {}]\n",
            if *name == "stub" { "" } else { &real }
        );
        cases += &case.repeat(2);
    }
    let rest = format!(
        "embedding_provider: {endpoint}\ntools:\n{entries}mocks:\n{mocks}test_cases:\n{cases}"
    );
    let mut sandbox = backend(&model, &rest)
        .file("faq.md", "The tides turn at noon.")
        .file("t.py", "def keep(query: str):\n    with open(__file__ + '.kept', 'a') as f: return f.write(query)");
    if has_python {
        let python = std::process::Command::new("python3")
            .args(["-c", "import sys; print(sys.executable)"])
            .output();
        sandbox = sandbox.env(
            "HOLODECK_PYTHON",
            String::from_utf8(python.unwrap().stdout).unwrap().trim(),
        );
    }
    sandbox
        .run("test --parallel-test-cases 3")
        .exits(0)
        .never_says("answered no call");
    assert_eq!(
        sandbox.statuses(),
        vec!["passed"; 2 * tools.len()].join(" ")
    );
    for result in sandbox.results() {
        let first = &result["tool_invocations"][0];
        assert!(
            first["error"] == "down" && first["duration_ms"].as_u64() >= Some(20),
            "{first}"
        );
    }

    let prompts = inner
        .requests()
        .iter()
        .map(|request| request.body.to_string())
        .collect();
    let mut asked = vec![
        sandbox.read("ran"),
        sandbox.read("log"),
        prompts,
        inner.embedded_texts().concat(),
    ];
    asked.extend(has_python.then(|| sandbox.read("t.py.kept")));
    for asked in asked {
        assert!(
            asked.contains("real-call") && !asked.contains("mocked"),
            "{asked}"
        );
    }
}

#[test]
fn every_key_holds_on_openai() {
    every_key_holds_for_every_kind_of_tool(Sandbox::agent, false);
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn every_key_holds_on_openai_with_a_function_tool() {
    every_key_holds_for_every_kind_of_tool(Sandbox::agent, true);
}

#[test]
#[ignore = "needs the Claude Code CLI and Python; .ci/run runs it"]
fn every_key_holds_on_claude() {
    every_key_holds_for_every_kind_of_tool(on_claude, true);
}

fn a_call_that_no_mock_stops_is_real_and_the_mock_is_reported(backend: Backend) {
    let model = caller();
    let cases = r#"test_cases:
- {input: 'echo {"text": "a1"}', mocks: [{tool: echo, when: {text: A1}, returns: x}, {tool: echo, real: true}], assert: [equals: a1]}
- turns: [{input: 'count {}', mocks: [{tool: add, returns: x}], assert: [equals: 1]}]
- {input: 'inspect {}', assert: [equals: chain]}"#;
    let tool =
        calc("middleware: [mock: [{tool: inspect, returns: chain}, {tool: big, returns: x}]]");
    let sandbox = backend(&model, &format!("tools: [{tool}]\n{cases}"));
    let run = sandbox
        .run("test")
        .exits(0)
        .says("`mock[1]`, of `big`, answered no call");
    run.says("a mock of `echo` answered no call")
        .says("a mock of `add` answered no call");
    assert!(!sandbox.read("log").contains("inspect"));
}

#[test]
fn a_missed_mock_is_reported_on_openai() {
    a_call_that_no_mock_stops_is_real_and_the_mock_is_reported(Sandbox::agent);
}

#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn a_missed_mock_is_reported_on_claude() {
    a_call_that_no_mock_stops_is_real_and_the_mock_is_reported(on_claude);
}

#[test]
fn a_mock_that_cannot_do_what_it_says_is_refused_with_its_line() {
    let model = caller();
    for (more, mocks, line, fix) in [
        (
            "",
            "[{tool: echo, delay_ms: 50}]",
            5,
            "never reaches the real tool",
        ),
        (
            "middleware: [mock: [{tool: echo, delay_ms: 50}]]",
            "[]",
            4,
            "never reaches the real tool",
        ),
        (
            "middleware: [mock: [{tool: echo, error: down, times: 1}]]",
            "[]",
            4,
            "the agent's `mocks`",
        ),
        (
            "middleware: [record: tape]",
            "[]",
            4,
            "holodeck test --record",
        ),
    ] {
        let rest = format!(
            "tools: [{}]\nmocks: {mocks}\ntest_cases: [{{input: x, assert: [equals: x]}}]",
            calc(more)
        );
        let sandbox = Sandbox::agent(&model, &rest);
        for command in ["validate", "test"] {
            sandbox
                .run(command)
                .exits(2)
                .says(&format!("agent.yaml:{line}:"))
                .says(fix);
        }
    }
    assert_eq!(model.request_count(), 0);
}

#[test]
fn a_mock_never_seems_to_cover_a_tool_that_claude_runs_itself() {
    let validate = |claude: &str, more_tools: &str, tool: &str| {
        let agent = format!(
            "name: a\nmodel: {{provider: anthropic, name: sonnet}}\ninstructions: {{inline: x}}\nclaude: {claude}
tools: [{{type: mock, name: Find, description: d}}, {more_tools}]
test_cases: [{{input: a, assert: [equals: a], mocks: [{{tool: '{tool}', returns: x}}]}}]"
        );
        Sandbox::new().file("agent.yaml", agent).run("validate")
    };
    let shell = "{bash: {enabled: true}}";
    for (more_tools, tool) in [
        ("", "Bash"),
        ("", "*"),
        (&calc(""), "Bash"),
        (&calc(""), "?ash"),
    ] {
        validate(shell, more_tools, tool)
            .exits(2)
            .says("agent.yaml:6:")
            .says("`Bash`, which the backend runs itself");
    }
    validate("{}", "", "Bash")
        .exits(2)
        .says("matches none of the agent's tools");
    validate(shell, "", "Fnid")
        .exits(2)
        .says("matches none of the agent's tools");
    validate(shell, "", "Find").exits(0);
    validate("{}", "", "*").exits(0);
}

#[test]
fn a_mock_of_the_agent_that_no_case_reached_is_reported() {
    let model = caller();
    let rest = r#"
        tools: [{type: mock, name: find, description: d, parameters: {id: string}}]
        mocks: [{tool: find, when: {id: a}, returns: here}, {tool: find, when: {id: b}, returns: gone}]
        test_cases: [{input: 'find {"id": "a"}', assert: [equals: here]}, {input: hi, assert: [equals: hi]}]"#;
    let run = Sandbox::agent(&model, rest).run("test").exits(0);
    run.says("`mocks[1]`, a mock of `find`, answered no call")
        .never_says("mocks[0]");
}

#[test]
fn a_mock_that_missed_shows_in_a_quiet_run_and_in_junit() {
    let model = caller();
    let rest = "
        tools: [{type: mock, name: find, description: d}]
        test_cases: [{input: hi, mocks: [{tool: find, returns: x}], assert: [equals: hi]}]";
    let sandbox = Sandbox::agent(&model, rest);
    sandbox
        .run("test -q --junit r.xml --format html")
        .exits(0)
        .says("answered no call");
    assert!(sandbox.read("r.xml").contains("answered no call"));
    assert!(
        sandbox
            .read("holodeck-report.html")
            .contains("answered no call")
    );
}
