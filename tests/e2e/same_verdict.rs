//! A case gets one verdict, whether it is live, replayed or rescored.

use fastrand::Rng;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::Sandbox;

const SECRET: &str = "s3cret-value-9";
const TOKEN: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";
const WORDS: [&str; 8] = ["yes", "no", "sorry", "12", "yes", "", "SECRET", "TOKEN"];

/// Those that also make sense beside `turns` come first.
const CHECKS: [&str; 20] = [
    "assert: [contains: yes]",
    "assert: [contains: value]",
    "assert: [not_contains: sorry]",
    "assert: [not_contains: s3cret]",
    "assert: [not_contains: ghp_]",
    "assert: [not_contains: hidden]",
    "assert: [equals: 'yes']",
    "assert: [regex: '^\\w+$']",
    "assert: [json_schema: {type: number}]",
    "assert: [max_tokens: 20]",
    "assert: [max_tool_calls: 1]",
    "assert: [max_latency_ms: 600000]",
    "forbidden_tools: [pay]",
    "expected_tools: [look]",
    "expected_tools: [{name: broken, status: any}]",
    "expected_tools: [broken]",
    "expected_tools: [{name: look, args: {q: {regex: '[a-z0-9-]+'}}}]",
    "expected_tools: [look, pay], tool_order: exact",
    "ground_truth: 'yes', evaluations: [metric: equality]",
    "evaluations: [{name: tone, criteria: It agrees.}]",
];
const MOCKS: [&str; 5] = [
    "",
    "{tool: pay, returns: done}",
    "{tool: pay, error: down, times: 1}, {tool: pay, real: true}",
    "{tool: look, when: {q: 'yes'}, returns: found}",
    "{tool: broken, error: down, optional: true}",
];

/// Plays the part that its input spells out, with the secrets filled in. As a judge it looks for a yes.
fn actor() -> ModelServer {
    ModelServer::start(|request| {
        let input = request
            .last_user_text()
            .replace("SECRET", SECRET)
            .replace("TOKEN", TOKEN);
        let Ok(part) = serde_json::from_str::<Value>(&input) else {
            let agrees = input.lines().last().unwrap().contains("yes");
            return Reply::text(json!({"score": if agrees { 10 } else { 0 }}).to_string());
        };
        let (word, calls) = (
            |key: &str| part[key].as_str().unwrap().to_owned(),
            part["calls"].as_array().unwrap(),
        );
        let is_first =
            request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "user";
        match word("end").as_str() {
            _ if is_first && !calls.is_empty() => Reply::calls(
                calls
                    .iter()
                    .map(|name| (name.as_str().unwrap(), json!({"q": word("q")}))),
            )
            .saying(word("aside")),
            "cut" => Reply::text(word("reply") + " ").truncated(),
            "down" => Reply::error(500, "down"),
            _ => Reply::text(word("reply")),
        }
    })
}

/// An input with one of `checks`.
fn exchange(random: &mut Rng) -> String {
    let mut word = || random.choice(WORDS).unwrap();
    let (reply, aside, q) = (word().to_owned() + word(), word(), word());
    let calls: Vec<_> = (0..random.usize(0..3))
        .map(|_| random.choice(["look", "pay", "broken"]).unwrap())
        .collect();
    let end = random
        .choice(["cut", "down", "", "", "", "", "", "", "", ""])
        .unwrap();
    let part = json!({"reply": reply, "aside": aside, "q": q, "calls": calls, "end": end});
    format!("input: '{part}', {}", random.choice(CHECKS).unwrap())
}

#[cfg(unix)]
#[test]
fn a_case_gets_the_same_verdict_live_replayed_and_rescored_or_an_error_where_a_secret_is_masked() {
    let (model, mut random) = (actor(), Rng::with_seed(14));
    let case = |number: usize| {
        let body = match random.bool() {
            true => exchange(&mut random),
            false => format!(
                "turns: [{{{}}}, {{{}}}], {}",
                exchange(&mut random),
                exchange(&mut random),
                CHECKS[number % 13]
            ),
        };
        format!(
            "- {{name: c{number}, {body}, mocks: [{}]}}\n",
            random.choice(MOCKS).unwrap()
        )
    };
    let cases: Vec<_> = (0..300).map(case).collect();
    let tool = |name, command| {
        format!(
            "- {{type: command, name: {name}, description: d, parameters: {{q: string}}, command: '{command}'}}\n"
        )
    };
    let judge = format!(
        "{{provider: openai, name: judge, endpoint: '{}'}}",
        model.url()
    );
    let rest = format!(
        "execution: {{max_retries: 0, parallel_test_cases: 4}}\nevaluations: {{model: {judge}}}\ntools:\n{}{}{}test_cases:\n{}",
        tool("look", "cat"),
        tool("pay", "true"),
        tool("broken", "false"),
        cases.concat()
    );
    let mut sandbox = Sandbox::agent(&model, &rest).env("SHOP_TOKEN", SECRET);
    let verdicts = |sandbox: &Sandbox, command: &str, report: &str| -> Vec<_> {
        sandbox
            .run(&format!("{command} --output {report}"))
            .exits(1);
        let results = sandbox.json(report)["results"].as_array().unwrap().clone();
        results
            .iter()
            .map(|result| result["status"].as_str().unwrap().to_owned())
            .collect()
    };
    let live = verdicts(&sandbox, "test", "live.json");
    assert_eq!(
        verdicts(&sandbox, "test --record tape", "recorded.json"),
        live
    );
    for status in ["passed", "failed", "errored"] {
        assert!(
            live.iter().filter(|it| *it == status).count() >= 25,
            "too few {status}"
        );
    }

    // The replay has the secret, then another value of it, then none.
    for value in [SECRET, "another-value-1", ""] {
        sandbox = sandbox.env("SHOP_TOKEN", value);
        for (command, report) in [
            ("test --replay tape", "replayed.json"),
            ("rescore replayed.json", "1.json"),
            ("rescore live.json", "2.json"),
        ] {
            for ((case, live), now) in cases
                .iter()
                .zip(&live)
                .zip(verdicts(&sandbox, command, report))
            {
                let has_secret = case.contains("SECRET") || case.contains("TOKEN");
                assert!(
                    now == *live || has_secret && now == "errored",
                    "{command} with {value:?}: {live}, now {now}: {case}"
                );
            }
        }
    }
}
