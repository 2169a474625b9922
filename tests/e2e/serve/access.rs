use super::*;

#[tokio::test]
async fn each_caller_needs_its_token_and_has_its_own_conversations() {
    let model = model();
    let sandbox = Sandbox::agent(&model, "").file(
        ".env",
        "HOLODECK_SERVE_TOKEN=web:fake-token-1,web:fake-token-2,fake-token-3",
    );
    let server = Served::start(&sandbox, "--protocol rest");
    let refused = server
        .post(CHAT, &turn("a"))
        .bearer_auth("fake-token-4")
        .send()
        .await
        .unwrap();
    assert_eq!(
        (
            refused.status().as_u16(),
            refused.headers()["www-authenticate"].to_str().unwrap()
        ),
        (401, "Bearer")
    );
    assert_eq!(
        [
            server.get("/tools").await.0,
            server.get("/health").await.0,
            server.get("/ready").await.0
        ],
        [401, 200, 200]
    );

    let say = async |token, message| {
        answer(server.post(CHAT, &turn(message)).bearer_auth(token))
            .await
            .1["content"]
            .clone()
    };
    assert_eq!(
        [
            say("fake-token-1", "a").await,
            say("fake-token-3", "b").await
        ],
        ["a", "b"]
    );
    answer(
        server
            .request(Method::DELETE, &format!("/sessions/{ID}"))
            .bearer_auth("fake-token-3"),
    )
    .await;
    assert_eq!(say("fake-token-2", "fake-token-3").await, "a, ***");
}

#[tokio::test]
async fn secrets_reach_neither_clients_nor_the_log() {
    const KEY: &str = "fake-key-4417";
    let model = ModelServer::replying([
        Reply::call("echo", json!({"text": KEY})),
        Reply::text(KEY),
        Reply::error(401, &format!("bad key {KEY}")),
    ]);
    let sandbox = Sandbox::agent(&model, &calc()).env("SHOP_API_KEY", KEY);
    let server = Served::start(&sandbox, "");
    let input =
        json!({"threadId": "t", "runId": "r", "messages": [{"role": "user", "content": "a"}]});
    let seen = events(server.post("/awp", &input)).await;
    assert_eq!(
        [joined(&seen, "/delta"), joined(&seen, "/content")],
        [r#"{"text":"***"}***"#, "***"]
    );
    assert!(joined(&events(server.post("/awp", &input)).await, "/message").contains("bad key ***"));
    wait_until("the failure is logged", || {
        server.log().contains("a turn failed")
    });
    assert!(!server.log().contains(KEY));
}

#[tokio::test]
async fn only_listed_pages_and_local_names_get_in() {
    let model = model();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(
        &sandbox,
        "--protocol rest --cors-origins https://app.example/,https://b.example",
    );
    for (name, value, status) in [
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
        ("host", "other.example", 403),
        ("origin", "https://b.example", 200),
    ] {
        assert_eq!(
            answer(server.post(CHAT, &turn("a")).header(name, value))
                .await
                .0,
            status,
            "{value}"
        );
    }
    let preflight = server
        .request(Method::OPTIONS, CHAT)
        .header("origin", "https://app.example");
    let preflight = preflight
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization");
    let headers = preflight.send().await.unwrap().headers().clone();
    assert_eq!(
        [
            &headers["access-control-allow-origin"],
            &headers["access-control-allow-headers"]
        ],
        ["https://app.example", "authorization"]
    );
    assert_eq!(
        (model.request_count(), server.log().contains("warning")),
        (1, false)
    );
}

#[tokio::test]
async fn an_open_door_and_mocks_draw_warnings() {
    let model = model();
    let sandbox = Sandbox::agent(
        &model,
        "tools: [{type: mock, name: order, description: d}]\nmocks: [{tool: order, returns: lost}]",
    );
    let server = Served::start(&sandbox, "--protocol rest --cors-origins *");
    assert_eq!(
        answer(
            server
                .post(CHAT, &turn("order {}"))
                .header("origin", "https://any.example")
        )
        .await
        .1["content"],
        "It is lost."
    );
    assert!(
        server.log().contains("any web page") && server.log().contains("`mocks`"),
        "{}",
        server.log()
    );
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_token_or_no_auth() {
    let model = model();
    let sandbox = Sandbox::agent(&model, "");
    sandbox
        .run("serve -p 0 -h 0.0.0.0")
        .exits(2)
        .says("HOLODECK_SERVE_TOKEN")
        .says("--no-auth")
        .never_says("listening");
    let image = std::fs::read_to_string(crate::support::repository().join("Dockerfile")).unwrap();
    let command: Vec<String> =
        serde_json::from_str(image.rsplit_once("\nCMD ").unwrap().1).unwrap();
    sandbox
        .run(&command.join(" "))
        .exits(2)
        .says("HOLODECK_SERVE_TOKEN");

    let open = Served::start(&sandbox, "--protocol rest -h 0.0.0.0 --no-auth");
    assert_eq!(open.say("a").await, "a");
    assert!(
        open.log().contains("anyone who can reach"),
        "{}",
        open.log()
    );
    drop(open);
    assert!(
        Served::start(&sandbox, "--no-auth")
            .log()
            .contains("`--no-auth` has no effect")
    );

    let sandbox = sandbox.env("HOLODECK_SERVE_TOKEN", "fake-token-1");
    for (flag, is_idle) in [("", false), ("--no-auth", true)] {
        let server = Served::start(&sandbox, &format!("--protocol rest -h 0.0.0.0 {flag}"));
        assert_eq!(answer(server.post(CHAT, &turn("a"))).await.0, 401);
        assert_eq!(
            answer(server.post(CHAT, &turn("a")).bearer_auth("fake-token-1"))
                .await
                .0,
            200
        );
        assert_eq!(server.log().contains("`--no-auth` has no effect"), is_idle);
    }
}

#[test]
fn a_start_that_fails_says_why() {
    let model = model();
    let sandbox = Sandbox::agent(&model, "");
    sandbox.run("serve --help").exits(0).says("-h, --host");
    sandbox.run("serve missing.yaml").exits(2);
    sandbox
        .run("serve -p 0 --cors-origins app.example")
        .exits(2)
        .says("--cors-origins");
    sandbox
        .run("serve -p 0 --store redis://me:sesame-4417@localhost")
        .exits(2)
        .says("postgres://")
        .never_says("sesame");
    sandbox
        .run(&format!(
            "serve -p {}",
            model.origin().rsplit(':').next().unwrap()
        ))
        .exits(1)
        .says("--port");
    sandbox
        .env("HOLODECK_SERVE_TOKEN", "")
        .run("serve -p 0")
        .exits(2)
        .says("HOLODECK_SERVE_TOKEN");
}
