//! `variants`, `--variant`, several `--model`s, and `compare` on more than two runs.

mod loading;
mod long_runs;
mod reports;

use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::examples::example;
use crate::support::{Sandbox, echo};

/// Repeats its input if that is `easy`, or if its name or its instructions say `wise`.
fn pupil() -> ModelServer {
    ModelServer::start(|request| match request.last_user_text() {
        input if input.starts_with("easy") || request.text.contains("wise") => Reply::text(input),
        _ => Reply::text("no idea"),
    })
}

const VARIANTS: &str = "variants:
  good: {instructions: {inline: Be wise.}}
  warm: {model: {temperature: 0.9}}
";

/// Two cases that all variants pass, and `hard` more that only `good` does.
fn school(model: &ModelServer, hard: usize) -> Sandbox {
    let inputs = (0..2).map(|it| format!("easy{it}"));
    let inputs = inputs.chain((0..hard).map(|it| format!("hard{it}")));
    let case = |it| format!("- {{name: {it}, input: {it}, assert: [equals: {it}]}}\n");
    let cases: String = inputs.map(case).collect();
    Sandbox::agent(model, &format!("{VARIANTS}test_cases:\n{cases}"))
}

/// The value of `key` in each row of the table in a JSON report.
fn column(report: &Value, key: &str) -> Value {
    let rows = report["table"]["variants"].as_array().unwrap();
    rows.iter().map(|row| row[key].clone()).collect()
}

#[test]
fn variants_take_turns_on_the_same_cases_and_the_clear_leader_wins() {
    let model = pupil();
    let sandbox = school(&model, 8);
    sandbox
        .run("test --variant all --output r.json")
        .exits(1)
        .says("Testing Shop (good) on openai/scripted: 10 cases")
        .says("3 variants on 10 cases")
        .says("100.0% (72.2% to 100.0%)  +80.0 (p = 0.016, significant)")
        .says("Winner: `good`. `good` leads every other by more than chance explains (p = 0.016).");
    let report = sandbox.json("r.json");
    assert_eq!(column(&report, "name"), json!(["base", "good", "warm"]));
    assert_eq!(column(&report, "pass_rate"), json!([0.2, 1.0, 0.2]));

    let asked = model.requests().into_iter().take(6).map(|request| {
        let variant = match request.body["temperature"] == 0.9 {
            true => "warm",
            false if request.text.contains("wise") => "good",
            false => "base",
        };
        format!("{} {variant}, ", request.last_user_text())
    });
    assert_eq!(
        asked.collect::<String>(),
        "easy0 base, easy0 good, easy0 warm, easy1 good, easy1 warm, easy1 base, "
    );
    let saved = sandbox.files_in("results");
    let ends = ["-1-base.json", "-2-good.json", "-3-warm.json"];
    assert_eq!(saved.len(), 3);
    for (index, (path, end)) in saved.iter().zip(ends).enumerate() {
        let path = path.to_str().unwrap();
        assert!(path.ends_with(end), "{path}");
        assert_eq!(sandbox.json(path)["report"], report["variants"][index]);
    }
}

#[test]
fn a_small_lead_names_no_winner_however_often_it_repeats() {
    school(&pupil(), 5)
        .run("test --variant base good --repeat 10")
        .exits(1)
        .says("No winner. Chance could explain any lead of `good` over `base`.")
        .says("pass^10");
}

#[test]
fn the_flags_name_the_variants_and_the_first_is_the_base() {
    let model = pupil();
    let sandbox = school(&model, 0);
    for (flags, names) in [
        ("--variant good --variant base", "good base"),
        ("--variant warm,good", "warm good"),
        ("--variant warm good agent.yaml", "warm good"),
        ("run agent.yaml --variant warm all", "warm base good"),
        ("--variant base good --model openai/a", "base good"),
        ("--model openai/a --model openai/b", "openai/a openai/b"),
        (
            "--variant good base --model openai/a --model openai/b",
            "good@openai/a good@openai/b base@openai/a base@openai/b",
        ),
    ] {
        sandbox
            .run(&format!("test {flags} --output r.json"))
            .exits(0);
        let report = sandbox.json("r.json");
        let names = Vec::from_iter(names.split(' '));
        assert_eq!(column(&report, "name"), json!(names), "{flags}");
    }
    let last = Vec::from_iter(model.requests().into_iter().rev().take(4));
    let mut pairs = Vec::from_iter(
        (last.iter()).map(|it| (it.body["model"].as_str().unwrap(), it.text.contains("wise"))),
    );
    pairs.sort_unstable();
    assert_eq!(
        pairs,
        [("a", false), ("a", true), ("b", false), ("b", true)]
    );

    // One alone is a plain run.
    for (flags, name) in [
        ("--variant good", json!("good")),
        ("--model openai/a", json!(null)),
    ] {
        let run = sandbox.run(&format!("test {flags} --output r.json"));
        run.exits(0).never_says("winner");
        let report = sandbox.json("r.json");
        assert_eq!(report["summary"]["passed"], 2);
        assert_eq!(report["variant"]["name"], name);
    }
    let asked = model.request_count();
    for (command, message) in [
        ("test --variant god --output r.json", "did you mean `good`?"),
        ("test --variant good good", "`good` is given twice"),
        ("test --model a/b --model a/b", "`a/b` is given twice"),
        ("test --variant agent.yaml", "--variant needs a name"),
        ("chat --model a/b --model a/c", "only `holodeck test`"),
    ] {
        sandbox.run(command).exits(2).says(message);
    }
    assert_eq!(model.request_count(), asked);
    let plain = Sandbox::agent(&model, "");
    plain
        .run("test --variant all")
        .exits(2)
        .says("has no `variants`");
}

#[test]
fn the_exit_code_is_1_if_any_variant_has_1_else_3_else_4() {
    let model = ModelServer::start(|request| match request.body["model"].as_str().unwrap() {
        "fails" => Reply::text("no"),
        "down" => Reply::error(503, "down"),
        "cut" => Reply::text("yes").truncated(),
        _ => Reply::text("yes"),
    });
    let rest = "execution: {max_retries: 0}\ntest_cases: [{input: a, assert: [equals: yes]}]";
    let sandbox = Sandbox::agent(&model, rest);
    for (names, code) in [
        ("passes also", 0),
        ("passes cut", 4),
        ("cut down passes", 3),
        ("down cut fails passes", 1),
        ("fails passes", 1),
    ] {
        let flags = names
            .split(' ')
            .map(|name| format!(" --model openai/{name}"));
        let command = format!("test{}", flags.collect::<String>());
        sandbox.run(&command).exits(code);
    }
}

#[test]
fn each_variant_is_held_to_the_baseline_or_to_its_namesake_there() {
    let model = pupil();
    let sandbox = school(&model, 8);
    sandbox
        .run("test --variant good --output good.json")
        .exits(0);
    sandbox
        .run("test --variant base good --output both.json")
        .exits(1);
    let with = |flags: &str| sandbox.run(&format!("test {flags}"));
    with("--variant good base --baseline both.json").exits(0);
    with("--baseline both.json").exits(0);
    with("--variant good base --baseline good.json")
        .exits(1)
        .says("Regression");
    with("--variant all --baseline both.json")
        .exits(2)
        .says("has no variant `warm`");
}

#[test]
fn the_example_runs_two_models_by_three_prompts_with_one_command() {
    let quiz = include_str!("../../../examples/variants/quiz.csv");
    let model = ModelServer::start(move |request| {
        let row = quiz
            .lines()
            .find(|row| row.contains(&request.last_user_text()));
        let knows = request.body["model"] == "gpt-5.4" && request.text.contains("mechanic");
        Reply::text(if knows { row.unwrap() } else { "Ask a shop." })
    });
    let sandbox = example("variants", &model);
    let yaml = sandbox.read("agent.yaml");
    assert!(yaml.lines().count() <= 15);
    let command = yaml.lines().find_map(|it| it.strip_prefix("# holodeck "));
    let run = sandbox.run(command.unwrap()).exits(1).never_says("warning");
    run.says("6 variants on 12 cases")
        .says("Winner: `mechanic@openai/gpt-5.4`");
    assert_eq!(model.request_count(), 72);
}

#[cfg(unix)]
#[test]
fn a_target_has_variants_too() {
    let text = "name: Shop
target: {command: sh, args: [-c, 'echo $WORD'], env: {WORD: no}}
variants:
  env: {target: {env: {WORD: hello}}}
  other: {target: {command: cat, args: []}}
test_cases: [{input: hello, assert: [equals: hello]}]";
    let sandbox = Sandbox::new().file("agent.yaml", text);
    let run = sandbox.run("test --variant all --output r.json").exits(1);
    run.says("target.command")
        .says("target.env.WORD  *** (")
        .never_says("`env` has the same settings");
    let rates = column(&sandbox.json("r.json"), "pass_rate");
    assert_eq!(rates, json!([0.0, 1.0, 1.0]));
}

#[test]
fn the_models_of_a_service_take_turns_at_its_one_gateway_port() {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    let (model, port) = (echo(), crate::support::free_port());
    let service = ModelServer::start(move |_| {
        let body = r#"{"model": "own", "messages": [{"role": "user", "content": "a"}]}"#;
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\nconnection: close";
        write!(
            socket,
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        Reply::text(answer.lines().next().unwrap())
    });
    let text = format!(
        "name: Shop
target: {{url: '{}/chat/completions', protocol: chat, gateway_port: {port}}}
model: {{provider: openai, endpoint: '{}'}}
test_cases: [{{input: a, assert: [contains: 200]}}, {{input: b, assert: [contains: 200]}}]",
        service.url(),
        model.url()
    );
    let sandbox = Sandbox::new().file("agent.yaml", text);
    sandbox
        .run("test --model openai/a --model openai/b")
        .exits(0);
    let asked = model
        .requests()
        .into_iter()
        .map(|it| it.body["model"].clone());
    assert_eq!(Value::from_iter(asked), json!(["a", "b", "b", "a"]));
}

#[test]
fn copies_of_a_case_make_no_winner_but_other_worlds_do() {
    let model = pupil();
    let run = |state: fn(usize) -> usize| {
        let case = |n: usize| {
            let state = state(n);
            format!(
                "- {{name: c{n}, input: hard, state: {{n: {state}}}, assert: [equals: hard]}}\n"
            )
        };
        let cases = String::from_iter((0..8).map(case));
        Sandbox::agent(&model, &format!("{VARIANTS}test_cases:\n{cases}"))
            .run("test --variant base good")
            .exits(1)
    };
    run(|_| 0)
        .says("Counted as repeats: 7 cases")
        .says("No winner")
        .never_says("significant");
    run(|n| n).says("Winner: `good`");
}
