//! No secret is printed or saved.

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply};

use crate::support::{Run, Sandbox, caller};

/// Every planted secret has this in it.
const MARK: &str = "4417";

fn assert_clean(sandbox: &Sandbox, run: Run) {
    // Timestamps and ports may hold the digits by chance, but not with a letter before them.
    let leak = format!("s{MARK}");
    run.never_says(&leak);
    for file in [sandbox.files_in("results"), sandbox.files_in("out")].concat() {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(!text.contains(&leak), "{}:\n{text}", file.display());
    }
}

#[test]
fn a_key_that_the_provider_echoes_is_masked() {
    let model = ModelServer::start(|request| {
        Reply::error(401, &format!("bad key in {:?}", request.headers))
    });
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: x, assert: [equals: x]}]")
        .edit("name: scripted", "name: scripted, api_key: '${OURS}'")
        .file(".env", "OURS=fake-key-s4417");
    let run = sandbox
        .run("test -v --output out/r.md --junit out/r.xml")
        .exits(3)
        .says("bad key in");
    assert!(format!("{:?}", model.requests()[0].headers).contains("fake-key-s4417"));
    assert_clean(&sandbox, run);
}

#[test]
fn secrets_in_any_setting_reach_the_tools_and_no_report() {
    let model = caller();
    let rest = r#"
        tools:
          - type: mcp
            name: s
            command: ${PROGRAM}
            args: [--name, '${IN_ARGS}']
            env: {PLAIN: '${IN_ENV}', API_TOKEN: literal-s4417}
            env_file: s.env
            config: {nested: {value: '${IN_CONFIG}'}}
        observability: {exporters: {otlp: {headers: {x-any: otlp-s4417}}}}
        deployment:
          registry: {url: u, repository: r}
          target: {provider: gcp, gcp: {project_id: p}}
          environment: {ANY: deploy-s4417}
        test_cases:
          - {name: sees them, input: 'env {}', assert: [regex: 'env-s\d{4}', regex: 'file-s\d{4}']}
          - {name: shows them, input: 'env {}', assert: [equals: nothing], ground_truth: '${IN_ENV}', evaluations: [metric: numeric]}
          - {turns: [{input: 'echo {"text": "${IN_ENV}"}', expected_tools: [{name: echo, args: {text: 'x${IN_ENV}'}}]}]}"#;
    let sandbox = Sandbox::agent(&model, rest)
        .file("s.env", "DB_PASSWORD=file-s4417")
        .file(
            ".env",
            "IN_ARGS=args-s4417\nIN_ENV=env-s4417\nIN_CONFIG='con\"fig-s4417'",
        )
        .env("PROGRAM", program().to_str().unwrap());
    let run = sandbox
        .run("test -v --output out/r.md --junit out/r.xml")
        .exits(1);
    assert_eq!(sandbox.statuses(), "passed failed failed");
    assert_clean(&sandbox, run);
}

#[test]
fn a_secret_in_a_load_error_or_a_servers_last_words_is_masked() {
    let model = caller();
    let with_key = |rest: &str| Sandbox::agent(&model, rest).env("MY_KEY", "fake-key-s4417");
    for rest in [
        "execution: {llm_timeout: ${MY_KEY}}",
        "claude: {effort: ${MY_KEY}}",
        "test_cases_file: ${MY_KEY}",
    ] {
        let sandbox = with_key(rest);
        assert_clean(&sandbox, sandbox.run("validate").exits(2));
    }
    let tools = format!(
        "tools: [{{type: mcp, name: s, command: '{}', args: [--fail, 'bad ${{MY_KEY}}']}}]",
        program().display()
    );
    let sandbox = with_key(&format!("{tools}\ntest_cases: [{{input: x}}]"));
    assert_clean(&sandbox, sandbox.run("test").exits(3).says("bad ***"));
}

#[test]
fn a_result_is_not_cut_in_the_middle_of_a_secret() {
    let model = caller();
    let rest = "execution: {max_tool_result_chars: 16}\ntools: [{type: mock, name: t, description: d}]\n\
                mocks: [{tool: t, returns: 'key is ${MY_TOKEN}'}]\ntest_cases: [{input: 't {}', assert: [equals: x]}]";
    let sandbox = Sandbox::agent(&model, rest).env("MY_TOKEN", "s4417-and-much-more");
    assert_clean(&sandbox, sandbox.run("test").exits(1));
}

#[test]
fn the_login_and_signature_of_an_attached_url_are_masked() {
    let model = ModelServer::start(|_| Reply::error(404, "none"));
    let url = model.origin().replace("//", "//bob:pass-s4417@");
    let case = format!(
        "test_cases: [{{input: x, files: [{{url: '{url}/a.txt?sig=sign-s4417', type: text}}]}}]"
    );
    let sandbox = Sandbox::agent(&model, &case);
    assert_clean(&sandbox, sandbox.run("test --output out/r.md").exits(1));
}

#[test]
fn the_secrets_of_a_cases_own_grader_are_not_saved() {
    let model = crate::support::echo();
    let grader = "{type: command, name: g, command: sh, args: [-c, 'echo $1 >&2; exit 1', --api-key, sk-case-4417-abc]}";
    let case = format!("{{turns: [{{input: a, evaluations: [{grader}]}}]}}");
    for rest in [
        format!("test_cases: [{case}]"),
        "test_cases_file: cases.yaml".to_owned(),
    ] {
        let sandbox = Sandbox::agent(&model, &rest).file("cases.yaml", format!("[{case}]"));
        sandbox
            .run("test")
            .exits(4)
            .says("***")
            .never_says("sk-case");
        assert!(!sandbox.saved_run().to_string().contains("sk-case"));
    }
}

#[test]
fn a_secret_that_a_json_reply_spells_with_escapes_is_not_saved() {
    let model = ModelServer::replying([Reply::text(r#"{"a":"wJalr\/K7MDENG"}"#)]);
    let rest = "response_format: {type: object}\ntest_cases: [{input: a, assert: [contains: a]}]";
    let sandbox = Sandbox::agent(&model, rest).env("AWS_SECRET_ACCESS_KEY", "wJalr/K7MDENG");
    sandbox.run("test --output run.json").exits(0);
    assert!(!sandbox.read("run.json").contains("K7MDENG"));
}
