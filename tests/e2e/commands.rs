//! Tools and graders of `type: command`, and tools of `type: prompt`.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, caller, echo};

#[test]
fn a_program_gets_the_arguments_as_json_and_only_its_own_variables() {
    let model = caller();
    let rest = r#"
        tools:
          - {type: command, name: show, description: d, command: sh, args: [./show.sh], env: {OWN: a}, parameters: {q: string}}
          - {type: command, name: refuse, description: d, command: sh, args: [-c, 'echo closed >&2; exit 4']}
          - {type: command, name: stall, description: d, command: sleep, args: [600], timeout: 0.2}
          - {type: command, name: absent, description: d, command: ./absent}
        test_cases:
          - {input: 'show {"q": "$(id)"}', assert: [equals: '{"q":"$(id)"} a unset']}
          - {input: 'refuse {}', assert: [contains: 'exited with code 4: closed']}
          - {input: 'stall {}', expected_tools: [stall]}
          - {input: 'absent {}', expected_tools: [absent]}"#;
    let sandbox = Sandbox::agent(&model, rest).file(
        "show.sh",
        "sleep 600 &\necho \"$(cat) $OWN ${OPENAI_API_KEY:-unset}\"",
    );
    let sandbox = sandbox.env("OPENAI_API_KEY", "fake-key-4417");
    sandbox
        .run("test")
        .exits(1)
        .says("did not finish in 0.2 s")
        .says("could not be run");
    assert_eq!(sandbox.statuses(), "passed passed errored errored");
}

#[test]
fn a_program_grades_by_what_it_prints() {
    let rows = [
        ("echo true", "passed"),
        ("echo 0.2", "failed"),
        (
            r#"grep -q "\"agent_response\":\"hi\"" && echo "{\"passed\": true}""#,
            "passed",
        ),
        (r#"echo "{\"score\": 1, \"pased\": false}""#, "errored"),
        (r#"echo "{\"passed\": false, \"passed\": true}""#, "errored"),
        (r#"echo "{\"score\": 0, \"score\": 1}""#, "errored"),
        ("echo true; exit 1", "errored"),
        ("echo looks fine", "errored"),
        ("true", "errored"),
    ];
    let case = |(script, _): &(&str, _)| {
        format!("- {{input: hi, evaluations: [{{command: sh, args: [-c, '{script}']}}]}}\n")
    };
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        &format!("test_cases:\n{}", rows.iter().map(case).collect::<String>()),
    );
    sandbox.run("test").exits(1);
    assert_eq!(sandbox.statuses(), rows.map(|(_, status)| status).join(" "));
}

#[test]
fn a_prompt_tool_fills_its_template_and_asks_a_model() {
    let model = ModelServer::start(|request| {
        match (request.body["model"].as_str(), request.tool_results().pop()) {
            (Some("small"), _) => Reply::text(format!("<{}>", request.last_user_text())),
            (_, None) => Reply::call("shorten", json!({"text": "{{words}}"})),
            (_, Some(result)) => Reply::text(result),
        }
    });
    let rest = "
        tools:
          - type: prompt
            name: shorten
            description: d
            file: shorten.txt
            parameters: {text: {type: string}, words: {type: integer, default: 5}}
            model: {name: small}
        test_cases: [{input: x, assert: [equals: '<In 5 words: {{words}}>']}]";
    Sandbox::agent(&model, rest)
        .file("shorten.txt", "In {{ words }} words: {{$text}}")
        .run("test")
        .exits(0);
    assert_eq!(
        model.requests()[0].body["tools"][0]["function"]["parameters"]["required"],
        json!(["text"])
    );
}
