//! The model is sent the same however a run is watched, and it is the model that was named.

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, OtlpReceiver, Profile, Reply, Request};
use serde_json::{Value, json};

#[cfg(unix)]
use crate::claude::on_claude;
use crate::support::{Sandbox, assert_covers};

const RED_SQUARE: &str = "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEklEQVR4nGP8z4AdMOEQH6QSAM1BAQ/oQeJvAAAAAElFTkSuQmCC";
const MARK: &str = "[image: image/png, 75 bytes]";
const SAVED_V2: &str = include_str!("../fixtures/saved-chat-v2.json");
const CASE: &str = "test_cases: [{input: Look, assert: [equals: Seen]}]";

fn shop(tools: &str) -> String {
    let program = program().display().to_string();
    format!(
        "tools: [{{type: mcp, name: shop, command: '{program}', args: [--tools, '{tools}']}}]\n{CASE}"
    )
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Has the fixture answer with an image between two texts, and then with `more`.
fn look(request: &Request, more: &[Value]) -> Reply {
    let image = json!({"type": "image", "mimeType": "image/png", "data": RED_SQUARE});
    if request.text.contains("call_") {
        return Reply::text("Seen");
    }
    let first = json!([text("before"), image, text("after")]);
    let contents = [first].into_iter().chain(more.iter().map(|it| json!([it])));
    Reply::calls(contents.map(|content| ("reply", json!({"result": {"content": content}}))))
}

/// The last request of each way to run the agent, less the numbers in its calls' ids.
fn last_requests(sandbox: Sandbox, model: &ModelServer) -> Vec<Value> {
    let last = || {
        let id = format!("call_{}_", model.request_count() - 2);
        let body = model.requests().pop().unwrap().body.to_string();
        let mut body: Value = serde_json::from_str(&body.replace(&id, "call_")).unwrap();
        body["metadata"].take();
        body
    };
    let mut requests = Vec::new();
    for flags in [
        "",
        "--output run.json",
        "--record tapes",
        "--replay tapes --live model",
    ] {
        sandbox
            .run(&format!("test {flags}"))
            .exits(0)
            .never_says("answered");
        requests.push(last());
    }
    let (asked, collector) = (model.request_count(), OtlpReceiver::start());
    sandbox.run("test --replay tapes").exits(0);
    assert_eq!(model.request_count(), asked);
    let sandbox = sandbox.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    sandbox.chat("-o", "Look\n").exits(0);
    requests.push(last());
    let traced = sandbox.edit("test_cases", "observability: {enabled: true}\ntest_cases");
    traced.run("test").exits(0);
    requests.push(last());
    requests
}

#[track_caller]
fn the_same(mut requests: Vec<Value>) -> Value {
    for (index, request) in requests.iter().enumerate() {
        assert_eq!(*request, requests[0], "run {index}");
    }
    requests.remove(0)
}

#[test]
fn instructions_and_images_reach_both_openai_apis_in_every_kind_of_run() {
    let model = ModelServer::start(|request| look(request, &[text("plain")]));
    let url = format!("data:image/png;base64,{RED_SQUARE}");
    let instructions = "Help.\n\n# Instructions of the MCP server `shop`\n\nUse fixture.";
    let sandbox = || Sandbox::agent(&model, &shop("reply,page"));

    let chat = the_same(last_requests(sandbox(), &model));
    let messages = chat["messages"].as_array().unwrap();
    let roles = Vec::from_iter(messages.iter().map(|it| &it["role"]));
    assert_eq!(
        roles,
        ["system", "user", "assistant", "tool", "tool", "user"]
    );
    assert_eq!(messages[0]["content"], instructions);
    assert_eq!(messages[3]["content"], format!("before\n{MARK}\nafter"));
    assert_eq!(messages[5]["content"][0]["image_url"]["url"], url);
    assert_eq!(chat["tools"].as_array().unwrap().len(), 1);

    let sandbox = sandbox().edit("name: scripted", "name: scripted, api: responses");
    let responses = the_same(last_requests(sandbox, &model));
    assert_eq!(responses["instructions"], instructions);
    assert_eq!(
        responses["input"][3]["output"],
        json!([
            {"type": "input_text", "text": "before"},
            {"type": "input_image", "image_url": url, "detail": "auto"},
            {"type": "input_text", "text": "after"},
        ])
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn instructions_images_and_long_descriptions_reach_claude_in_every_kind_of_run() {
    let more = [
        json!({"type": "resource", "resource": {"uri": "note://a", "text": "A note"}}),
        json!({"type": "resource_link", "uri": "note://b", "name": "b", "description": "More"}),
    ];
    let model = ModelServer::start(move |request| look(request, &more));
    let sandbox = on_claude(&model, &shop("reply,page,wordy"));
    let request = the_same(last_requests(sandbox, &model));
    assert!(request["messages"][0].to_string().contains("Use fixture."));
    let source = json!({"type": "base64", "media_type": "image/png", "data": RED_SQUARE});
    assert_eq!(
        request["messages"][2]["content"][0]["content"],
        json!([text("before"), {"type": "image", "source": source}, text("after")])
    );
    assert_eq!(request["tools"].as_array().unwrap().len(), 2);
    assert_eq!(request["tools"][1]["description"], "word ".repeat(2000));
}

#[test]
fn every_service_takes_a_request_with_a_tools_image() {
    for profile in Profile::ALL {
        let model = ModelServer::start(|request| match request.text.contains("before") {
            true => Reply::text("Seen"),
            false => look(request, &[text("plain")]),
        });
        let model = model.strict(profile);
        let (provider, name, api) = (profile.provider, profile.model, json!(profile.api));
        let endpoint = model.origin() + profile.base_path;
        let sandbox = Sandbox::agent(&model, &shop("reply"))
            .edit(&model.url(), &endpoint)
            .edit(
                "openai, name: scripted",
                &format!("{provider}, name: '{name}', api: {api}, api_key: dummy-key-4417"),
            );
        sandbox.run("test").exits(0).never_says("type and size");
        let sent = model.requests().pop().unwrap().text;
        // Once in the call's arguments, and once as the image.
        assert_eq!(
            sent.matches(RED_SQUARE).count(),
            2,
            "{}: {sent}",
            profile.name
        );
    }
}

#[test]
fn a_model_that_refuses_images_gets_their_marks_and_the_user_is_told() {
    for (status, refusal) in [
        (400, "unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (500, "this model is missing data required for image input"),
    ] {
        let model = ModelServer::start(move |request| match request.text.contains("data:image") {
            true => Reply::error(status, refusal),
            false => look(request, &[]),
        });
        let run = Sandbox::agent(&model, &shop("reply"))
            .run("test --repeat 2")
            .exits(0);
        assert_eq!(run.stderr.matches("only the type and size").count(), 1);
        run.says(refusal);
        assert_eq!(
            model.requests().pop().unwrap().tool_results(),
            ["before\n[image: image/png, 75 bytes, not shown]\nafter"]
        );
    }
    let model = ModelServer::start(|request| match request.text.contains("data:image") {
        true => Reply::error(400, "The prompt was filtered"),
        false => look(request, &[]),
    });
    Sandbox::agent(&model, &shop("reply"))
        .run("test")
        .exits(1)
        .says("filtered");
}

#[test]
fn a_saved_chat_keeps_a_tools_image() {
    let model = ModelServer::start(|request| look(request, &[]));
    let (sandbox, path) = (
        Sandbox::agent(&model, &shop("reply")),
        ".holodeck/chats/a.json",
    );
    sandbox.chat("", "Look\n/save a\n").exits(0);
    assert_covers(
        &sandbox.json(path),
        &serde_json::from_str(SAVED_V2).unwrap(),
        "",
    );
    assert_eq!(sandbox.json(path)["format_version"], 2);
    sandbox
        .file(path, SAVED_V2)
        .chat("--resume a", "Again\n")
        .exits(0);
    let url =
        &model.requests().pop().unwrap().body["messages"][4]["content"][0]["image_url"]["url"];
    assert_eq!(*url, format!("data:image/png;base64,{RED_SQUARE}"));
}

#[test]
fn another_model_than_the_named_one_is_said_once() {
    for (answered, warnings) in [("scripted-2026-01-01", 0), ("scripted-mini", 1)] {
        let chunk = json!({"model": answered, "choices": [{"delta": {"content": "Seen"}, "finish_reason": "stop"}]});
        let model =
            ModelServer::start(move |_| Reply::raw([format!("data: {chunk}\n\ndata: [DONE]\n\n")]));
        let run = Sandbox::agent(&model, CASE).run("test --repeat 3").exits(0);
        let warning = format!("the model `scripted` was asked for, and `{answered}` answered");
        assert_eq!(run.stderr.matches(&warning).count(), warnings);
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn claudes_fallback_is_saved_and_said() {
    let model = ModelServer::start(
        |request| match request.body["model"] == "claude-haiku-4-5" {
            true => Reply::text("Seen"),
            false => Reply::error(404, "no such model"),
        },
    );
    let sandbox = on_claude(
        &model,
        &format!("claude: {{fallback_model: claude-haiku-4-5}}\n{CASE}"),
    );
    sandbox
        .run("test")
        .exits(0)
        .says("was asked for, and `claude-haiku-4-5` answered");
    assert_eq!(
        sandbox.results()[0]["response_models"],
        json!(["claude-haiku-4-5"])
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn a_forbidden_tool_that_claude_was_never_offered_is_no_pass() {
    let model = ModelServer::start(|_| Reply::text("Seen"));
    let sandbox = on_claude(&model, &shop("echo,odata"))
        .edit("assert: [equals: Seen]", "forbidden_tools: [odata]");
    let run = sandbox
        .run("test")
        .says("does not offer `mcp__shop__odata`")
        .says("$filter");
    assert_ne!(run.code, Some(0));
    assert_eq!(sandbox.statuses(), "errored");

    let clashing = on_claude(&model, &shop("a.b,a_b"));
    let clashing = clashing.edit("assert: [equals: Seen]", "forbidden_tools: [a_b]");
    clashing.run("test").exits(0);
    assert_eq!(model.requests().pop().unwrap().tool_names().len(), 2);

    let other = format!(
        "tools: [{{type: mcp, name: shop__a, command: '{}', config: {{allowed_tools: [echo]}}}}, ",
        program().display()
    );
    let run = on_claude(&model, &shop("a__echo").replacen("tools: [", &other, 1)).run("test");
    run.exits(0);
    assert_eq!(model.requests().pop().unwrap().tool_names().len(), 2);
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn a_long_result_reaches_claude_up_to_the_agents_limit_or_is_an_error() {
    let model = ModelServer::start(|request| match request.tool_results().pop() {
        Some(_) => Reply::text("Seen"),
        None => Reply::call("big", json!({"bytes": 90_000})),
    });
    let length = || {
        model.requests().pop().unwrap().tool_results()[0]
            .matches('x')
            .count()
    };
    let agent = || on_claude(&model, &shop("big"));
    agent()
        .run("test")
        .exits(1)
        .says("only a preview")
        .says("`config.allowed_tools`");
    agent()
        .edit("args:", "config: {allowed_tools: [big]}, args:")
        .run("test")
        .exits(0);
    assert_eq!(length(), 90_000);
    let limited = agent().edit(
        "test_cases",
        "execution: {max_tool_result_chars: 1000}\ntest_cases",
    );
    limited.run("test").exits(0);
    assert_eq!(length(), 1000);
}

#[cfg(unix)]
#[test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
fn claudes_spend_cap_is_not_waited_for() {
    let error = json!({"type": "rate_limit_error", "message": "You will regain access on 2027-01-01.", "details": {"error_code": "enforced_spend_limit_reached"}});
    let model =
        ModelServer::start(move |_| Reply::status(429, json!({"type": "error", "error": error})));
    let run = on_claude(&model, CASE).run("test").exits(1);
    run.says("spend limit: You will regain access on 2027-01-01")
        .never_says("slowing down");
}
