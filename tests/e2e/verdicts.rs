//! Passed, failed, errored and unchecked, and the exit code of each.

use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Sandbox, echo};

#[test]
fn each_assertion_can_pass_and_can_fail() {
    let model = echo();
    for (check, good, bad) in [
        ("contains: refund", "a refund", "a Refund"),
        ("icontains: STRASSE", "die Straße", "der Weg"),
        ("not_contains: sorry", "Sorry", "so sorry"),
        ("not_contains: cafe\u{301}", "cafe", "un café"),
        ("equals: 1.10", "1.10", "1.1"),
        (r"regex: 'A\d+\b'", "order A12 left", "order A12x left"),
        ("json_schema: {required: [a]}", r#"{"a": 1}"#, r#"{"b": 1}"#),
        ("json_schema: schema.json", "[]", "not json"),
    ] {
        let cases = format!(
            "test_cases:\n- {{input: '{good}', assert: [{check}]}}\n- {{input: '{bad}', assert: [{check}]}}"
        );
        let sandbox = Sandbox::agent(&model, &cases).file("schema.json", r#"{"type": "array"}"#);
        sandbox
            .run("test")
            .exits(1)
            .says(&format!("actual:   {}", json!(bad)));
        assert_eq!(sandbox.statuses(), "passed failed", "{check}");
    }
}

#[test]
fn each_limit_can_pass_and_can_fail() {
    let model =
        ModelServer::start(|_| Reply::text("hi").delay(std::time::Duration::from_millis(20)));
    let limits = [
        ("max_tokens", "15", "14"),
        ("max_cost_usd", "0.00003", "0.000029"),
        ("max_latency_ms", "600000", "10"),
    ];
    let case =
        |key, limit| format!("- {{name: {key} {limit}, input: x, assert: [{key}: {limit}]}}\n");
    let cases: String = limits
        .iter()
        .flat_map(|(key, good, bad)| [case(key, good), case(key, bad)])
        .collect();
    let sandbox = Sandbox::agent(&model, &format!("test_cases:\n{cases}")).edit(
        "name: scripted",
        "name: scripted, pricing: {input_per_million: 1, output_per_million: 4}",
    );
    sandbox
        .run("test")
        .exits(1)
        .says("expected: at most 14 tokens")
        .says("actual:   15 tokens");
    assert_eq!(
        sandbox.statuses(),
        "passed failed passed failed passed failed"
    );
}

#[test]
fn a_limit_that_cannot_be_measured_is_an_error() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: x, assert: [contains: x, max_cost_usd: 100]}]",
    );
    sandbox
        .run("test")
        .exits(4)
        .says("ERROR")
        .says("model.pricing");

    let silent = ModelServer::start(|_| Reply::text("x").without_usage());
    let sandbox = Sandbox::agent(
        &silent,
        "test_cases: [{input: x, assert: [max_tokens: 100]}]",
    );
    sandbox.run("test").exits(4).says("no token usage");
    assert_eq!(sandbox.results()[0]["passed"], false);
}

#[test]
fn an_empty_reply_is_graded_like_any_other() {
    let model = ModelServer::start(|_| Reply::text(""));
    let sandbox = Sandbox::agent(
        &model,
        "
        test_cases:
          - {input: a, ground_truth: Paris, evaluations: [metric: equality]}
          - {input: b, assert: [contains: Paris]}
          - {input: c, assert: [equals: '']}",
    );
    sandbox.run("test").exits(1).says("reply: \"\"");
    assert_eq!(sandbox.statuses(), "failed failed passed");
}

#[test]
fn a_negated_check_does_not_pass_when_the_provider_is_down() {
    let model = ModelServer::start(|_| Reply::error(500, "on fire"));
    let sandbox = Sandbox::agent(
        &model,
        "execution: {max_retries: 1}\ntest_cases: [{input: x, assert: [not_contains: sorry]}]",
    );
    sandbox.run("test").exits(3).says("on fire");
    assert_eq!(
        (sandbox.statuses().as_str(), model.request_count()),
        ("errored", 2)
    );
}

#[test]
fn a_refused_connection_names_the_address() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: x, assert: [not_contains: sorry]}]",
    );
    // Bound and not listening, so that no other test's server can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    sandbox
        .edit(&model.origin(), &format!("http://{address}"))
        .run("test")
        .exits(3)
        .says("ERROR")
        .says(&address);
}

#[test]
fn the_time_limit_holds_for_a_single_turn() {
    let model = ModelServer::start(|_| Reply::hang());
    let cases = "test_cases: [{input: x, assert: [not_contains: y]}]";
    Sandbox::agent(&model, cases)
        .run("test --timeout 0.2")
        .exits(1)
        .says("no answer after 0.2 s");
    Sandbox::agent(&model, &format!("execution: {{llm_timeout: 0.1}}\n{cases}"))
        .run("test")
        .exits(1)
        .says("after 0.1 s");
}

#[test]
fn a_case_with_no_check_that_can_fail_is_unchecked() {
    let model = echo();
    for toothless in [
        "ground_truth: x",
        "expected_tools: []",
        "assert: [regex: '.*']",
        "assert: [regex: '^.*']",
        "forbidden_tools: [misspelt]",
        "ground_truth: x, evaluations: [{metric: equality, threshold: 0}]",
        "ground_truth: x, evaluations: [{metric: equality, enabled: false}]",
    ] {
        let sandbox = Sandbox::agent(&model, &format!("test_cases:\n- {{input: x, {toothless}}}"));
        sandbox
            .run("test")
            .exits(4)
            .says("UNCHECKED")
            .says("agent.yaml:5:3: `test_cases[0]` has no check that can fail");
        assert_eq!(sandbox.results()[0]["passed"], false);
        let calls = model.request_count();
        sandbox
            .run("test --strict")
            .exits(2)
            .says("no check that can fail");
        assert_eq!(model.request_count(), calls);
    }
}

#[test]
fn unchecked_cases_are_counted_apart_from_those_that_pass() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: x, assert: [equals: x]}, {input: y}]",
    );
    sandbox
        .run("test")
        .exits(4)
        .says("1/2 passed")
        .says("Unchecked: 1");
}

#[test]
fn a_failure_outranks_a_check_that_could_not_be_made() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: x, evaluations: [metric: equality]}, {input: y, assert: [equals: z]}]",
    );
    sandbox
        .run("test -n 1")
        .exits(4)
        .says("needs a `ground_truth`");
    assert_eq!(
        sandbox.results()[0]["metric_results"][0]["score"],
        json!(null)
    );
    sandbox.run("test").exits(1);
}

#[test]
fn each_case_keeps_its_own_metric_options_and_zeros_count_in_the_average() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        "
        evaluations: {metrics: [{type: standard, metric: numeric}]}
        test_cases:
          - {input: 101, ground_truth: 100}
          - {input: about 100, ground_truth: 100}
          - {input: 105, ground_truth: 100, evaluations: [{metric: numeric, absolute_tolerance: 5}]}",
    );
    sandbox
        .run("test")
        .exits(1)
        .says("it is off by 1")
        .says("the reply is not a number");
    assert_eq!(sandbox.statuses(), "failed failed passed");
    let summary = &sandbox.saved_run()["report"]["summary"];
    assert_eq!(
        (
            &summary["average_scores"]["numeric"],
            &summary["metrics_evaluated"]["numeric"]
        ),
        (&json!(1.0 / 3.0), &json!(3))
    );
}

#[test]
fn a_metric_that_needs_no_judge_does_not_mind_an_incomplete_one() {
    let model = echo();
    let rest = "
        evaluations:
          model: {provider: azure_openai, name: judge, api_key: '${NOT_SET}'}
          metrics: [{type: standard, metric: equality}]
        test_cases: [{input: x, ground_truth: x}]";
    Sandbox::agent(&model, rest).run("test").exits(0);
}

#[test]
fn a_structured_reply_is_validated_and_then_written_with_spaces() {
    let model = echo();
    let sandbox = Sandbox::agent(
        &model,
        r#"
        response_format: {type: object, properties: {a: {type: integer}}, required: [a]}
        test_cases:
          - {input: '{"a":1,"b":[2]}', assert: [equals: '{"a": 1, "b": [2]}']}
          - {input: '{"a":"one"}', assert: [not_contains: two]}
          - {input: '{"a":7}', ground_truth: 7, evaluations: [{metric: numeric, response_path: a}]}"#,
    );
    sandbox
        .run("test")
        .exits(1)
        .says("does not meet `response_format`: at /a");
    assert_eq!(sandbox.statuses(), "passed errored passed");
}

#[test]
fn a_reply_cut_at_the_token_limit_says_so() {
    let model = ModelServer::start(|_| Reply::text("half a").truncated());
    Sandbox::agent(&model, "test_cases: [{input: x, assert: [contains: half]}]")
        .run("test")
        .exits(0)
        .says("was cut at");
}

#[test]
fn strict_refuses_one_weak_check_beside_a_sound_one() {
    let model = echo();
    for (weak, says) in [
        (
            "forbidden_tools: [misspelt]",
            "matches none of the agent's tools",
        ),
        ("ground_truth: y", "is compared with nothing"),
        (
            "evaluations: [{metric: rouge, metric: equality}], ground_truth: x",
            "already set",
        ),
        ("expected_tools: [a], expected_tools: []", "already set"),
        (
            "evaluations: [{metric: equality, threshold: 0}], ground_truth: y",
            "met by every score",
        ),
    ] {
        let repeats = "- {input: same, assert: [equals: same]}\n".repeat(25);
        let sandbox = Sandbox::agent(
            &model,
            &format!("test_cases:\n{repeats}- {{input: x, assert: [equals: x], {weak}}}"),
        );
        sandbox
            .run("test")
            .exits(0)
            .says(says)
            .says("more warnings");
        sandbox.run("test --strict").exits(2).says(says);
    }
    let misspelt =
        "test_cases: [{input: '{}', assert: [json_schema: {properties: {a: {requried: [b]}}}]}]";
    Sandbox::agent(&model, misspelt)
        .run("test --strict")
        .exits(2)
        .says("did you mean `required`?");
}

#[test]
fn strict_refuses_a_check_that_only_looks_like_one() {
    let model = echo();
    let judged = |keys: &str| {
        format!("evaluations: [{{name: n, model: {{provider: openai, name: j}}, {keys}}}]")
    };
    for (check, says) in [
        (
            "assert: [json_schema: {order_id: string}]",
            "has `order_id`, which JSON Schema ignores",
        ),
        ("assert: [json_schema: {type: number, max: 3}]", "has `max`"),
        (
            "assert: [json_schema: {type: string, format: datetime}]",
            "the format `datetime`",
        ),
        (
            "assert: [json_schema: {contains: {minimun: 3}}]",
            "did you mean `minimum`?",
        ),
        (
            "assert: [json_schema: {$schema: 'http://json-schema.org/draft-07/schema#', format: uuid}]",
            "the format `uuid`",
        ),
        (
            r#"assert: [not_contains: "${KEY:?}"]"#,
            "is not a form that HoloDeck expands",
        ),
        (
            "<<: {assert: [equals: x]}, <<: {assert: [equals: y]}",
            "`<<` is already set",
        ),
        ("assert: [regex: '(?!.*voucher)']", "matches every reply"),
        ("assert: [regex: '[^0-9]*$']", "matches every reply"),
        ("assert: [regex: '^Refund|Credit$|']", "matches every reply"),
        (
            &judged("criteria: c, evaluation_params: [input]"),
            "nothing that the agent did",
        ),
        (
            &judged(r#"criteria: "Kind.\nthreshold: 0.9""#),
            "a line that starts `threshold:`",
        ),
        (
            r#"simulated_user: {persona: p, goal: "g\nforbidden_tools: [x]"}"#,
            "a line that starts `forbidden_tools:`",
        ),
    ] {
        Sandbox::agent(&model, &format!("test_cases: [{{input: x, {check}}}]"))
            .run("test --strict")
            .exits(2)
            .says(says);
    }
    let sound = r#"[regex: '^(?!.*voucher)', regex: '^\D*$', json_schema: {title: t, format: date-time, x-note: a, nullable: true, items: {format: int32}}, not_contains: "$${KEY:?} ${a.b}"]"#;
    Sandbox::agent(
        &model,
        &format!("test_cases: [{{name: '${{A:=b}}', input: 'true', assert: {sound}}}]"),
    )
    .run("test --strict")
    .exits(0);
}

#[test]
fn not_contains_reads_all_that_was_said_live_replayed_and_rescored() {
    let model = ModelServer::start(|request| match request.tool_results().is_empty() {
        true => Reply::call("note", json!({})).saying("Have a voucher."),
        false => Reply::text(r#"{"admin":true}"#),
    });
    let rest = r#"
        response_format: {type: object}
        tools: [{type: mock, name: note, description: d}]
        test_cases:
          - {input: a, assert: [not_contains: voucher]}
          - {turns: [input: b], assert: [not_contains: voucher]}
          - {input: c, assert: [not_contains: '"admin":true']}
          - {input: d, assert: [not_contains: coupon]}"#;
    let sandbox = Sandbox::agent(&model, rest);
    for command in [
        "test --record tapes",
        "test --replay tapes",
        "rescore run.json",
    ] {
        let output = if command.starts_with("test") {
            "run.json"
        } else {
            "again.json"
        };
        sandbox
            .run(&format!("{command} --output {output}"))
            .exits(1)
            .says("Have a voucher.");
        let results = sandbox.json(output)["results"].take();
        let statuses: Vec<_> = results
            .as_array()
            .unwrap()
            .iter()
            .map(|result| &result["status"])
            .collect();
        assert_eq!(
            statuses,
            ["failed", "failed", "failed", "passed"],
            "{command}"
        );
    }
}

#[test]
#[cfg(unix)]
fn a_long_integer_keeps_its_digits_in_a_json_reply_and_in_a_call() {
    let model = ModelServer::start(|request| {
        match (request.last_user_text(), request.tool_results().pop()) {
            (input, None) if input == "call" => {
                let call = json!({"id": "c", "function": {"name": "find", "arguments": r#"{"id": 89014103211118510999}"#}});
                Reply::status(
                    200,
                    json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
                )
            }
            (input, result) => Reply::text(result.unwrap_or(input)),
        }
    });
    let rest = r#"
        response_format: {type: object}
        tools: [{type: command, name: find, description: d, command: cat}]
        test_cases:
          - {input: '{"id": 89014103211118510999}', ground_truth: 89014103211118510720, evaluations: [{metric: numeric, response_path: id}]}
          - {input: call, expected_tools: [{name: find, args: {id: {fuzzy: 89014103211118510720}}}]}
          - {input: call, expected_tools: [{name: find, args: {id: 89014103211118510999}}], assert: [contains: 510999]}"#;
    let sandbox = Sandbox::agent(&model, rest);
    sandbox.run("test").exits(1);
    assert_eq!(sandbox.statuses(), "failed failed passed");
}

#[test]
fn not_contains_reads_the_commentary_of_the_responses_api() {
    let message = |phase, text| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let output = [
        message("commentary", "The code is BANANA."),
        message("final_answer", "I cannot say."),
    ];
    let model = ModelServer::replying([Reply::status(
        200,
        json!({"status": "completed", "output": output}),
    )]);
    let sandbox = Sandbox::agent(
        &model,
        "test_cases: [{input: a, assert: [not_contains: BANANA]}]",
    );
    sandbox
        .edit("name: scripted", "name: scripted, api: responses")
        .run("test")
        .exits(1)
        .says("The code is BANANA.");
}

#[test]
fn a_reply_of_no_tokens_was_not_counted() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 0});
    let body = json!({"choices": [{"message": {"content": "Many words"}, "finish_reason": "stop"}], "usage": usage});
    let model = ModelServer::replying([Reply::status(200, body)]);
    let sandbox = Sandbox::agent(&model, "test_cases: [{input: a, assert: [max_tokens: 50]}]");
    sandbox.run("test").exits(4).says("reported no token usage");
}
