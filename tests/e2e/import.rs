//! `holodeck import`. `.ci/checks/import.sh` holds its verdicts to those of promptfoo itself.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, dedent, echo};

fn project(model: &ModelServer, rest: &str) -> Sandbox {
    let provider = json!({"id": "openai:chat:scripted", "config": {"apiBaseUrl": model.url()}});
    let config = format!("providers: [{provider}]\n{}", dedent(rest));
    Sandbox::new().file("promptfooconfig.yaml", config)
}

/// Each row has the reply, the other keys of the test, and its status here.
#[test]
fn a_case_keeps_its_verdict_or_is_skipped() {
    let rows = [
        ("Paris", "assert: [{type: contains, value: aris}]", "passed"),
        ("it’s", "assert: [{type: contains, value: it's}]", "failed"),
        ("４２", "assert: [{type: contains, value: 42}]", "failed"),
        ("no", "assert: [{type: equals, value: no}]", "passed"),
        (
            "${HOME}",
            "assert: [{type: equals, value: '${HOME}'}]",
            "passed",
        ),
        (
            "a b",
            "assert: [{type: not-icontains-any, value: 'X, B'}]",
            "failed",
        ),
        (
            "a b c",
            "assert: [{type: word-count, value: {max: 2}}]",
            "failed",
        ),
        ("ab", "assert: [{type: starts-with, value: b}]", "failed"),
        ("x {}", "assert: [{type: is-json}]", "failed"),
        ("bad", "assert: []", "failed"),
        (
            "a",
            "threshold: 0.3, assert: [{type: equals, value: b}]",
            "passed",
        ),
        (
            "a",
            "threshold: 0.6, assert: [{type: equals, value: a}, {type: equals, value: b}]",
            "skipped",
        ),
        (
            "a",
            "assert: [{type: javascript, value: 'false'}]",
            "skipped",
        ),
        (
            "a",
            "assert: [{type: equals, value: a, transform: output.trim()}]",
            "skipped",
        ),
        ("a", "options: {transform: output.trim()}", "skipped"),
        (
            "a",
            "assert: [{type: not-contains, value: 'x{{unset}}'}]",
            "skipped",
        ),
        (
            "a",
            "assert: [{type: is-json, value: {format: email}}]",
            "skipped",
        ),
        ("{{env.HOME}}", "assert: []", "skipped"),
    ];
    let tests =
        rows.map(|(reply, keys, _)| format!("- {{vars: {{q: {}}}, {keys}}}\n", json!(reply)));
    let shared = "prompts: ['{{q}}']\ndefaultTest: {assert: [{type: not-contains, value: bad}]}";
    let model = echo();
    let sandbox = project(&model, &format!("{shared}\ntests:\n{}", tests.concat()));
    sandbox
        .run("import")
        .exits(0)
        .says("11 cases with every check, 0 that had none, 7 skipped")
        .says("`javascript` is code");
    sandbox.run("test").exits(1);
    let results = sandbox.results();
    assert_eq!(results.len(), rows.len());
    for (result, (reply, keys, status)) in results.iter().zip(rows) {
        assert_eq!(result["status"], status, "{reply} {keys}");
    }
}

#[test]
fn prompts_tables_and_judges_are_read_from_their_files() {
    let model = ModelServer::start(|request| match request.body["model"].as_str() {
        Some("judge") => Reply::text(r#"{"reason": "It is rude.", "score": 0}"#),
        _ => Reply::text(request.last_user_text()),
    });
    let judge = json!({"id": "openai:judge", "config": {"apiBaseUrl": model.url()}});
    let chat = |system: &str| {
        let messages = [
            ("system", system),
            ("user", "Hi"),
            ("assistant", "Yes?"),
            ("user", "{{q}}"),
        ];
        json!(messages.map(|(role, content)| json!({"role": role, "content": content}))).to_string()
    };
    let table = "\u{feff}q;__expected1;__Expected2\r\n\"say \"\"a\"\"\";contains: \"a\";\r\n;;\r\nb;;grade: brief\r\n";
    let rest = format!(
        "prompts: [file://chat/*.json, 'Ask {{{{q}}}}']\ntests: file://tests.csv\ndefaultTest: {{options: {{provider: {judge}}}}}"
    );
    let sandbox = project(&model, &rest)
        .file("chat/1.json", chat("Be brief."))
        .file("chat/2.json", chat("Be kind."))
        .file("tests.csv", table);
    sandbox
        .run("import --output new")
        .exits(0)
        .says("agent-2.yaml is valid");
    sandbox
        .run("test new/agent.yaml --variant prompt-2 --output run.json")
        .exits(1);
    let results = &sandbox.json("run.json")["results"];
    assert_eq!(
        [&results[0]["status"], &results[1]["status"]],
        ["passed", "failed"]
    );
    let requests = model.requests();
    let asked = requests
        .iter()
        .find(|it| it.last_user_text() == "say \"a\"");
    let messages = asked.unwrap().body["messages"].as_array().unwrap();
    let texts = Vec::from_iter(messages.iter().map(|it| it["content"].as_str().unwrap()));
    assert_eq!(texts, ["Be kind.", "Hi", "Yes?", "say \"a\""]);
}

#[test]
fn what_may_change_every_test_skips_them_all() {
    let model = echo();
    let tests = "tests: [{vars: {prompt: a}, assert: [{type: equals, value: a}]}]";
    for key in [
        "extensions: [file://hooks.js:hook]",
        "commandLineOptions: {grader: openai:gpt-4.1}",
        "env: {PROMPTFOO_DISABLE_TEMPLATING: 'true'}",
        "prompts: [file://prompt.py]",
    ] {
        let sandbox = project(&model, &format!("{key}\n{tests}"));
        sandbox.run("import").exits(0).says("1 skipped");
        sandbox.run("test").exits(4);
    }
    assert_eq!(model.request_count(), 0);
}

#[test]
fn no_key_is_copied() {
    let config = "
        env: {OPENAI_API_KEY: hush-1111}
        providers:
          - {id: 'openai:a', config: {apiKey: hush-2222, apiBaseUrl: 'http://127.0.0.1:9/v1', headers: {X-Team: hush-3333}}}
          - {id: 'openai:b', config: {apiBaseUrl: 'http://me:hush-4444@127.0.0.1:9/v1'}}
          - http://127.0.0.1:9/?key=hush-5555
        prompts: ['{{q}} {{api_key}}']
        tests:
          - {description: hush-1111, vars: {q: hush-2222, api_key: hush-6666}, assert: [{type: contains, value: hush-1111}]}
    ";
    let sandbox = Sandbox::new().file("promptfooconfig.yaml", dedent(config));
    sandbox
        .run("import -v")
        .exits(0)
        .says("set MODEL_127_0_0_1_9_API_KEY in .env")
        .says("a secret in it is masked")
        .never_says("hush");
    for file in ["agent.yaml", "agent.cases.yaml"] {
        assert!(
            !sandbox.read(file).contains("hush"),
            "{}",
            sandbox.read(file)
        );
    }
}

#[test]
fn a_refused_import_writes_nothing() {
    let model = echo();
    for (file, text, message) in [
        ("agent.cases.yaml", "mine", "agent.cases.yaml exists"),
        (
            "tests.csv",
            "prompt,__expected\na,b,c",
            "tests.csv:2: the row has 3 cells under 2 titles",
        ),
        (
            "tests.csv",
            "Title,,\nprompt,b,c\n1,2,3",
            "tests.csv:2: a cell has no title",
        ),
        (
            "promptfooconfig.yaml",
            "prompts: [a]\nprompts: [b]",
            "already set on line 1",
        ),
        (
            "promptfooconfig.yaml",
            "tests: [{$ref: '#/tests/0'}]",
            "form a cycle",
        ),
        ("promptfooconfig.yaml", "name: Shop", "has no `prompts`"),
    ] {
        let sandbox = project(&model, "tests: tests.csv")
            .file("tests.csv", "prompt\na")
            .file(file, text);
        sandbox.run("import").exits(2).says(message);
        assert_eq!(sandbox.read(file), text);
        assert!(!sandbox.path("agent.yaml").exists());
    }
}

#[test]
fn a_test_that_uses_another_tests_reply_is_skipped() {
    let model = echo();
    let rest = r#"
        prompts: ['{{q}}']
        defaultTest: {assert: [{type: not-contains, value: sorry}]}
        tests:
          - {vars: {q: a}, options: {storeOutputAs: fruit}}
          - {vars: {q: 'Why {{ fruit }}?'}}
          - {vars: {q: A fruit}}"#;
    let sandbox = project(&model, rest);
    sandbox.run("import").exits(0).says("another test's reply");
    sandbox.run("test").exits(0);
    assert_eq!(sandbox.statuses(), "skipped skipped passed");
}

#[test]
fn no_case_passes_without_one_of_its_providers() {
    let model = echo();
    let kept = json!({"id": "openai:chat:scripted", "config": {"apiBaseUrl": model.url(), "stream": false}});
    for providers in [json!(["exec:./agent", kept]), json!([kept, "exec:./agent"])] {
        let tests = json!([{"assert": [{"type": "equals", "value": "a"}]}]);
        let config = json!({"prompts": ["a"], "providers": providers, "tests": tests});
        let sandbox = Sandbox::new().file("promptfooconfig.yaml", config.to_string());
        sandbox.run("import").exits(0).says("is left out");
        assert!(sandbox.read("agent.yaml").contains("scripted"));
        sandbox.run("test").exits(4);
    }
}

#[test]
fn prompts_that_are_lost_each_keep_their_file() {
    let rest = "prompts: ['{{q | a}} 1', '{{q | a}} 2']\ntests: [{vars: {q: a}}]";
    let sandbox = project(&echo(), rest);
    sandbox.run("import").exits(0).says("agent-2.yaml");
}
