//! A secret reaches nothing that is stored, however it is escaped, and even if nobody declared it.

use std::fs::{self, File};

use fastrand::Rng;
use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{Sandbox, binary, caller, repository};

/// Every secret has this in it, which no escape touches.
const CORE: &str = "Zq7Kx9Wz";

/// `text` as JSON, Python or a URL might spell it.
fn escaped(text: &str, random: &mut Rng) -> String {
    let style = random.u8(..3);
    let spell = |c: char| match (style, c) {
        (_, c) if c.is_ascii_alphanumeric() => c.to_string(),
        (0, '"' | '\\' | '/') | (1, '\'' | '\\') => format!("\\{c}"),
        (2, ' ') if random.bool() => "+".to_owned(),
        (0, c) => c
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect(),
        (1, ' '..='~') => c.to_string(),
        (1, '\0'..='\u{ff}') => format!("\\x{:02x}", u32::from(c)),
        (1, c) => format!("\\U{:08x}", u32::from(c)),
        (_, c) => c
            .to_string()
            .bytes()
            .map(|byte| format!("%{byte:02X}"))
            .collect(),
    };
    text.chars().map(spell).collect()
}

/// An agent whose tools are behind a proxy that logs and records them.
fn behind_a_proxy(model: &ModelServer, rest: &str) -> Sandbox {
    let chain = format!(
        "servers: [{{name: s, command: '{}'}}]\n\
         middleware: [log: {{file: calls.log, arguments: true, results: true}}, record: taped]",
        program().display()
    );
    let proxy = format!(
        "type: mcp, name: s, command: '{}', args: [proxy, chain.yaml]",
        binary()
    );
    let tools = format!("tools: [{{{proxy}, env: {{SHOP_TOKEN: '${{SHOP_TOKEN}}'}}}}]");
    Sandbox::agent(model, &format!("{tools}\n{rest}")).file("chain.yaml", chain)
}

fn chat_and_save(sandbox: &Sandbox, message: &str) {
    fs::write(
        sandbox.path("input.yaml"),
        format!("{message}\n/save talk\n"),
    )
    .unwrap();
    let typed = File::open(sandbox.path("input.yaml")).unwrap();
    assert!(
        sandbox
            .command("chat")
            .stdin(typed)
            .output()
            .unwrap()
            .status
            .success()
    );
}

/// Searches every file but the test's own, which are all `.yaml`. Each of `expected` must be among them.
fn assert_not_stored(sandbox: &Sandbox, expected: &[&str]) {
    let mut files = sandbox.files_in("");
    files.retain(|file| file.extension().is_none_or(|end| end != "yaml"));
    for part in expected {
        assert!(
            files
                .iter()
                .any(|file| file.to_string_lossy().contains(part)),
            "no {part} in {files:?}"
        );
    }
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(
            text.lines().find(|line| line.contains(CORE)),
            None,
            "{}",
            file.display()
        );
    }
}

#[test]
fn a_secret_however_escaped_reaches_nothing_that_is_stored() {
    let mut random = Rng::with_seed(14);
    for _ in 0..3 {
        let mut some = || {
            String::from_iter((0..5).filter_map(|_| {
                random.choice([
                    'ä', '€', '😀', ' ', '+', '%', '\\', '/', '"', '\'', '&', '=',
                ])
            }))
        };
        let secret = format!("a{}{CORE}{}z", some(), some());
        let nested =
            |layers| (0..layers % 4).fold(secret.clone(), |text, _| escaped(&text, &mut random));
        let leak = (0..24).map(nested).collect::<Vec<_>>().join(" , ");
        let model = ModelServer::start(move |request| match request.tool_results().first() {
            None => Reply::call("echo", json!({"text": leak})),
            Some(result) => Reply::text(result),
        });
        let cases = "execution: {parallel_test_cases: 1}\n\
                     test_cases: [{input: a, assert: [equals: x]}, {input: b, expected_tools: [{name: echo, args: {text: x}}]}]";
        let sandbox = behind_a_proxy(&model, cases).env("SHOP_TOKEN", &secret);
        for flags in [
            "--output r.json --junit r.xml --record tapes",
            "--output r.md",
            "--output r.html",
        ] {
            sandbox
                .run(&format!("test -v {flags}"))
                .exits(1)
                .says("***")
                .never_says(CORE);
        }
        // A run that is stopped keeps its journal.
        sandbox.run("test --max-tokens 1").never_says(CORE);
        chat_and_save(&sandbox, "c");
        let stored = [
            "r.json",
            "r.xml",
            "r.md",
            "r.html",
            "results",
            ".jsonl",
            "tapes",
            "taped",
            "calls.log",
            "talk",
        ];
        assert_not_stored(&sandbox, &stored);
    }
}

#[test]
fn a_token_that_a_tool_returns_and_a_password_in_an_argument_are_seen_live_and_never_stored() {
    let token = format!("ghp_{CORE}{}", "a1".repeat(14));
    let arguments = json!({"text": format!("{token} host=db password={CORE}1"), "api_key": format!("{CORE}2"), "page_token": "a1b2c3d4e5f6"});
    let sent = arguments.clone();
    let model = ModelServer::start(move |request| match request.tool_results().first() {
        None => Reply::call("echo", sent.clone()),
        Some(result) => Reply::text(format!("Done: {result}, with {CORE}1 and {CORE}2")),
    });
    let sees_them = r"regex: 'ghp_\w{36} host=db password=\w{9}'";
    let cases =
        format!("test_cases: [{{input: a, expected_tools: [echo], assert: [{sees_them}]}}]");
    let sandbox = behind_a_proxy(&model, &cases).env("SHOP_TOKEN", "none");
    sandbox
        .run("test -v --output r.json --junit r.xml")
        .exits(0)
        .never_says(CORE);
    assert!(model.requests()[1].tool_results()[0].contains(&token));
    let masked =
        json!({"text": "*** host=db password=***", "api_key": "***", "page_token": "a1b2c3d4e5f6"});
    assert_eq!(sandbox.results()[0]["tool_invocations"][0]["args"], masked);

    let sandbox = sandbox.edit(sees_them, "contains: Done");
    sandbox
        .run("test --record tapes --output r.html")
        .exits(0)
        .never_says("looks like");
    sandbox.run("test --replay tapes --output r.md").exits(0);
    sandbox
        .run("test --replay tapes --live model")
        .exits(1)
        .says("a credential is hidden in the recorded call");
    chat_and_save(&sandbox, "c");
    let sandbox = sandbox.file("chain.yaml", "middleware: [replay: taped]");
    sandbox.run("test").exits(0);
    assert_not_stored(
        &sandbox,
        &[
            "r.json",
            "r.xml",
            "r.md",
            "r.html",
            "tapes",
            "taped",
            "calls.log",
            "talk",
        ],
    );
}

#[test]
fn a_password_within_a_word_under_args_is_a_secret_wherever_it_appears() {
    let model = ModelServer::start(|_| Reply::text(format!("It is {CORE}1, or {CORE}2")));
    let args = format!(
        "[-c, 'true', 'host=db password={CORE}1 user=me', '--dsn=password={CORE}2', 'a pwd=abc']"
    );
    let tool =
        format!("tools: [{{type: command, name: t, description: d, command: sh, args: {args}}}]");
    let sandbox = Sandbox::agent(
        &model,
        &format!("{tool}\ntest_cases: [{{input: a, assert: [contains: It]}}]"),
    );
    sandbox.run("test --record tapes").exits(0);
    assert_eq!(sandbox.results()[0]["agent_response"], "It is ***, or ***");
    sandbox.run("test --replay tapes").exits(0);
    assert_eq!(
        sandbox.saved_run()["metadata"]["agent_config"]["tools"][0]["args"][4],
        "a pwd=***"
    );
    assert_not_stored(&sandbox, &["tapes", "results"]);
}

#[test]
fn a_password_that_the_user_gives_a_turn_before_it_is_used_is_not_stored() {
    let model = ModelServer::replying([
        Reply::text("Sure?"),
        Reply::call("login", json!({"password": CORE})),
        Reply::text("Welcome"),
    ]);
    let rest = format!(
        "tools: [{{type: mock, name: login, description: d}}]\n\
         test_cases: [{{name: a, turns: [input: 'It is {CORE}.', {{input: Yes, assert: [equals: Welcome]}}]}}]"
    );
    let sandbox = Sandbox::agent(&model, &rest);
    for command in [
        "test --record tapes --output run.json",
        "test --replay tapes",
        "rescore run.json",
    ] {
        sandbox.run(command).exits(0);
        // The copy of the agent file in a saved run has the case as it was written.
        fs::remove_dir_all(sandbox.path("results")).ok();
    }
    assert_not_stored(&sandbox, &["tapes", "run.json"]);
    let sandbox = sandbox.edit(CORE, "another-1");
    sandbox
        .run("rescore run.json")
        .exits(4)
        .says("its input has changed");
    sandbox
        .run("test --replay tapes")
        .exits(4)
        .says("an input changed");
}

#[test]
fn a_change_behind_a_mask_makes_a_recording_stale() {
    let model = caller();
    let rest = r#"
        tools: [{type: mock, name: status, description: d}]
        mocks: [{tool: status, returns: {authorization: approved}}]
        test_cases:
          - {name: c, turns: [input: It is first-1, input: 'status {"password": "first-1"}'], assert: [regex: '\w']}
          - {name: a, input: 'status {"key": "invoice2024a"}', expected_tools: [status]}
          - {name: b, input: 'Use password=first-1', assert: [contains: Use]}"#;
    let agent =
        || Sandbox::agent(&model, rest).edit("inline: Help.", "inline: 'The password: swordfish1'");
    for (from, to) in [
        ("approved", "declined"),
        ("2024a", "1999z"),
        ("first-1", "other-2"),
        ("swordfish1", "letmein22"),
    ] {
        let sandbox = agent();
        sandbox.run("test --record tapes").exits(0);
        sandbox.run("test --replay tapes").exits(0);
        sandbox
            .edit(from, to)
            .run("test --replay tapes")
            .exits(4)
            .says("changed");
    }
}

#[test]
fn what_version_1_stored_with_a_password_in_it_still_replays_and_rescores() {
    let fixture = repository().join("tests/fixtures/credentials-v1");
    let text = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let sandbox = Sandbox::new()
        .file("agent.yaml", text("agent.yaml"))
        .file("run.json", text("run.json"));
    assert!(
        sandbox
            .command("test --replay")
            .arg(fixture.join("recording"))
            .output()
            .unwrap()
            .status
            .success()
    );
    sandbox.run("rescore run.json").exits(0);

    let model = caller();
    let sandbox = behind_a_proxy(
        &model,
        r#"test_cases: [{input: 'echo {"text": "password=sesame-1"}', assert: [equals: password=sesame-1]}]"#,
    );
    let chain = json!({"middleware": [{"replay": fixture.join("proxy-recording")}]});
    sandbox
        .file("chain.yaml", chain.to_string())
        .env("SHOP_TOKEN", "none")
        .run("test")
        .exits(0);
}

#[test]
fn a_masked_argument_never_lets_a_rescored_case_pass() {
    let model = caller();
    let rest = r#"
        tools: [{type: mock, name: login, description: d}]
        test_cases: [{input: 'login {"password": "a b"}', expected_tools: [{name: login, args: {password: {regex: '\S+'}}}]}]"#;
    let sandbox = Sandbox::agent(&model, rest);
    sandbox
        .run("test --record tapes --output run.json")
        .exits(1);
    for command in ["test --replay tapes", "rescore run.json"] {
        assert_ne!(sandbox.run(command).code, Some(0), "{command}");
    }
}

#[test]
fn not_contains_fails_on_a_secret_in_any_spelling_and_no_replay_or_rescore_passes() {
    let spellings = [
        r"p\u00e4ss \u0026 w\/ord",
        "p%C3%A4ss+%26%20w%2Ford",
        r"p\xe4ss & w/ord",
        r"p\\u00E4ss & w\\/ord",
    ];
    let cases =
        spellings.map(|text| json!({"input": text, "assert": [{"not_contains": "${TOKEN}"}]}));
    let model = caller();
    let sandbox = Sandbox::agent(
        &model,
        &format!("test_cases: {}", Value::from(cases.to_vec())),
    );
    let sandbox = sandbox.env("TOKEN", "päss & w/ord");
    sandbox
        .run("test --record tapes --output run.json")
        .exits(1);
    assert_eq!(sandbox.statuses(), ["failed"; 4].join(" "));
    for command in ["test --replay tapes", "rescore run.json"] {
        assert_ne!(
            sandbox.run(&format!("{command} --output again.json")).code,
            Some(0)
        );
        assert_eq!(
            sandbox.json("again.json")["summary"]["passed"],
            0,
            "{command}"
        );
    }
}

#[test]
fn a_password_that_a_case_checks_or_mocks_is_not_recorded_and_still_replays() {
    let model = caller();
    let case = |name: &str, password: Value| {
        let args = json!({"password": password});
        json!({
            "name": name, "input": format!("login {args}"), "expected_tools": [{"name": "login", "args": args}],
            "mocks": [{"tool": "login", "when": args, "returns": "welcome"}],
        })
    };
    let cases = json!([
        case("password=long", CORE.into()),
        case("password=short", 1234.into())
    ]);
    let sandbox = Sandbox::agent(
        &model,
        &format!("tools: [{{type: mock, name: login, description: d}}]\ntest_cases: {cases}"),
    );
    sandbox
        .run("test --record tapes --output run.json")
        .exits(0);
    assert_eq!(
        sandbox
            .results()
            .iter()
            .map(|result| &result["id"])
            .collect::<Vec<_>>(),
        ["password=long", "password=short"]
    );
    sandbox
        .run("test --replay tapes --baseline run.json")
        .exits(0);
    assert_not_stored(&sandbox, &["tapes", "run.json"]);
    // The recorded call had the old password, so it must not pass for the new one.
    assert_ne!(
        sandbox
            .edit(CORE, "another-1")
            .run("test --replay tapes")
            .code,
        Some(0)
    );
}
