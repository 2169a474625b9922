//! Ann takes all that she can, and Bob is still served.

use std::io::{Read, Write};
use std::net::TcpStream;

use futures::StreamExt;

use super::sessions::TOKENS;
use super::*;
use crate::stores::Postgres;

const ANN: &str = "fake-token-1";
const BOB: &str = "fake-token-2";

fn shared(model: &ModelServer) -> Sandbox {
    Sandbox::agent(model, "execution: {llm_timeout: 600}").env("HOLODECK_SERVE_TOKEN", TOKENS)
}

/// The status of a turn, and its reply if it has one.
async fn ask(server: &Served, token: &str, body: &Value) -> (u16, Value) {
    let (status, mut body) = answer(server.post(CHAT, body).bearer_auth(token)).await;
    (status, body["content"].take())
}

fn of(id: &str, message: &str) -> Value {
    json!({"session_id": id, "message": message})
}

fn with_file(mut body: Value, bytes: usize) -> Value {
    body["files"] = json!([{"content": "YWFh".repeat(bytes / 3), "mime_type": "text/plain"}]);
    body
}

/// As many turns that never end as the caller gets.
async fn all_turns(server: &Served, token: &str) -> Vec<Response> {
    let mut stalled = Vec::new();
    loop {
        let request = server.post(STREAM, &json!({"message": "stall"}));
        let mut response = request.bearer_auth(token).send().await.unwrap();
        if response.status() == 429 {
            return stalled;
        }
        read_until(&mut response, "First words").await;
        stalled.push(response);
    }
}

/// The server has a limit of 4 on turns or on conversations.
async fn a_second_caller_gets_half_of_a_full_limit(server: &Served) {
    let anns = all_turns(server, ANN).await;
    let bobs = all_turns(server, BOB).await;
    assert_eq!((anns.len(), bobs.len()), (4, 2));
}

#[tokio::test]
async fn a_lone_caller_has_every_turn_and_a_second_still_gets_its_share() {
    let model = model();
    let sandbox = shared(&model);
    for flag in ["--max-concurrent-turns", "--max-conversations"] {
        let server = Served::start(&sandbox, &format!("--protocol rest {flag} 4"));
        a_second_caller_gets_half_of_a_full_limit(&server).await;
    }
}

#[tokio::test]
async fn one_shot_calls_displace_only_their_own_callers_idle_conversations() {
    let model = model();
    let sandbox = shared(&model);
    let server = Served::start(&sandbox, "--protocol rest --max-conversations 10");
    for (token, id) in [(BOB, "old"), (ANN, "old"), (ANN, "lively")] {
        assert_eq!(ask(&server, token, &of(id, "a")).await.0, 200);
    }
    for number in 0..30 {
        assert_eq!(ask(&server, ANN, &json!({"message": "x"})).await.0, 200);
        if number % 5 == 0 {
            assert_eq!(ask(&server, ANN, &of("lively", "a")).await.0, 200);
        }
    }
    assert_eq!(server.get("/health").await.1["active_sessions"], 10);
    assert_eq!(ask(&server, BOB, &of("old", "b")).await.1, "a, b");
    assert_eq!(ask(&server, BOB, &of("new", "b")).await.1, "b");

    let old = |method| answer(server.request(method, "/sessions/old").bearer_auth(ANN));
    for _ in 0..2 {
        assert_eq!(ask(&server, ANN, &of("old", "b")).await.0, 410);
    }
    let (status, problem) = old(Method::GET).await;
    assert!(status == 410 && problem["detail"].to_string().contains("gave way"));
    assert_eq!(old(Method::DELETE).await.0, 204);
    assert_eq!(ask(&server, ANN, &of("old", "b")).await.1, "b");
}

#[tokio::test]
async fn a_caller_who_fills_the_history_loses_only_its_own() {
    let model = model();
    let sandbox = shared(&model);
    let server = Served::start(&sandbox, "--protocol rest --max-history-mib 1");
    assert_eq!(ask(&server, BOB, &of("old", "a")).await.0, 200);
    // The model repeats the file, so two of these fit.
    for id in ["1", "2", "3"] {
        let large = with_file(of(id, "a"), 200_000);
        assert_eq!(ask(&server, ANN, &large).await.0, 200);
    }
    assert_eq!(ask(&server, BOB, &of("old", "b")).await.1, "a, b");
    let read = |id| {
        answer(
            server
                .request(Method::GET, &format!("/sessions/{id}"))
                .bearer_auth(ANN),
        )
    };
    assert_eq!(
        [read(1).await.0, read(2).await.0, read(3).await.0],
        [410, 200, 200]
    );
}

#[tokio::test]
async fn a_client_that_sends_the_history_goes_on_after_its_thread_gave_way() {
    let model = model();
    let sandbox = Sandbox::agent(&model, "");
    let server = Served::start(&sandbox, "--protocol ag-ui --max-conversations 1");
    let run = |thread: &str, texts: &[&str]| {
        let roles = ["user", "assistant"].into_iter().cycle();
        let said = |(text, role)| json!({"id": role, "role": role, "content": text});
        let messages = Value::from_iter(texts.iter().zip(roles).map(said));
        server.post(
            "/awp",
            &json!({"threadId": thread, "runId": "1", "messages": messages}),
        )
    };
    for thread in ["old", "new"] {
        assert_eq!(joined(&events(run(thread, &["a"])).await, "/delta"), "a");
    }
    assert_eq!(answer(run("old", &["b"])).await.0, 410);
    let resumed = events(run("old", &["a", "a", "b"])).await;
    assert_eq!(joined(&resumed, "/delta"), "a, b");
}

/// It does not repeat a file.
fn stalling_model() -> ModelServer {
    ModelServer::start(
        |request| match request.last_user_text().ends_with("stall") {
            true => Reply::raw([chunk("First words")]).then_hang(),
            false => Reply::text("Read"),
        },
    )
}

#[tokio::test]
async fn forty_large_uploads_wait_unread_and_anothers_goes_ahead() {
    let model = stalling_model();
    let sandbox = shared(&model);
    let server = Served::start(&sandbox, "--protocol rest --max-in-flight-mib 1");
    let upload = |message| with_file(json!({"message": message}), 300_000);
    let stalling = upload("stall");
    let send = |_| server.post(STREAM, &stalling).bearer_auth(ANN).send();
    let mut uploads: futures::stream::FuturesUnordered<_> = (0..40).map(send).collect();
    let mut running = Vec::new();
    for _ in 0..4 {
        running.push(uploads.next().await.unwrap().unwrap());
        read_until(running.last_mut().unwrap(), "First words").await;
    }
    assert_eq!(ask(&server, BOB, &upload("Read")).await.1, "Read");
    assert_eq!(ask(&server, ANN, &of("small", "Read")).await.1, "Read");
    assert_eq!(model.request_count(), 6);

    running.pop();
    assert_eq!(uploads.next().await.unwrap().unwrap().status(), 200);
}

#[tokio::test]
async fn a_heavy_turn_that_waits_for_the_model_holds_up_no_other() {
    let model = stalling_model();
    let sandbox = shared(&model).env("TOKIO_WORKER_THREADS", "2");
    let server = Served::start(&sandbox, "--protocol rest");
    let upload = |message| with_file(json!({"message": message}), 1_000_000);
    let stalling = server.post(STREAM, &upload("stall")).bearer_auth(ANN);
    let mut stalled = stalling.send().await.unwrap();
    read_until(&mut stalled, "First words").await;
    assert_eq!(ask(&server, ANN, &upload("Read")).await.1, "Read");
}

#[tokio::test]
async fn copies_of_a_large_stored_response_count_as_uploads_do() {
    let model = model();
    let sandbox = shared(&model);
    let server = Served::start(&sandbox, "--max-in-flight-mib 1 --max-message-chars 200000");
    let respond = |body: &Value| server.post("/v1/responses", body).bearer_auth(ANN);
    let (_, large) = answer(respond(&json!({"input": "a".repeat(150_000)}))).await;
    let next = json!({"input": "stall", "stream": true, "previous_response_id": large["id"]});
    let mut turns: futures::stream::FuturesUnordered<_> =
        (0..8).map(|_| respond(&next).send()).collect();
    let mut running = Vec::new();
    for _ in 0..4 {
        running.push(turns.next().await.unwrap().unwrap());
        read_until(running.last_mut().unwrap(), "First words").await;
    }
    assert_eq!(answer(respond(&json!({"input": "a"}))).await.0, 200);
    assert_eq!(model.request_count(), 6);
    running.pop();
    assert_eq!(turns.next().await.unwrap().unwrap().status(), 200);
}

#[test]
fn connections_that_are_left_open_keep_nobody_else_out() {
    use rustix::process::{Resource::Nofile, getrlimit, setrlimit};
    let mut files = getrlimit(Nofile);
    files.current = files.current.map(|now| now.max(8192));
    setrlimit(Nofile, files).expect("this test needs 8,192 open files");

    let model = model();
    let sandbox = shared(&model);
    let server = Served::start(&sandbox, "--protocol rest --max-concurrent-turns 1");
    let connect = || {
        let socket = TcpStream::connect(&server.origin["http://".len()..]).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        socket
    };
    let use_as = |token, mut socket: TcpStream| {
        let head = format!(
            "DELETE /sessions/a HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).unwrap();
        let mut response = [0; 1024];
        let length = socket.read(&mut response).unwrap();
        assert!(response[..length].starts_with(b"HTTP/1.1 204"));
        socket
    };
    let mut bobs = use_as(BOB, connect());
    // Ann's have been used, and the others say nothing at all.
    for token in [Some(ANN), None] {
        let open = |_| {
            token
                .into_iter()
                .fold(connect(), |socket, token| use_as(token, socket))
        };
        let mut left_open = Vec::from_iter((0..4200).map(open));
        use_as(BOB, connect());
        bobs = use_as(BOB, bobs);
        assert_eq!(left_open[0].read(&mut [0]).unwrap(), 0);
    }
}

#[tokio::test]
async fn ready_says_no_while_a_tool_server_is_down_or_stuck() {
    let model = model();
    let tools = "tools: [{type: mcp, name: calc, command: sh, args: [calc.sh]}]";
    let script = format!(
        "[ -e broken ] && exit 1\necho $$ > pid\nexec '{}'",
        program().display()
    );
    let sandbox = Sandbox::agent(&model, tools).file("calc.sh", &script);
    let server = Served::start(&sandbox, "--protocol rest");
    let ready_turns = async |wanted: u16| {
        for _ in 0..1200 {
            let (status, body) = server.get("/ready").await;
            if status == wanted {
                return body;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("/ready never gave {wanted}:\n{}", server.log());
    };
    assert_eq!(server.get("/ready").await.0, 200);

    std::fs::write(sandbox.path("broken"), "").unwrap();
    answer(server.post(CHAT, &json!({"message": "crash {}"}))).await;
    assert_eq!(
        ready_turns(503).await,
        json!({"ready": false, "tool_servers_down": ["calc"]})
    );
    let (status, health) = server.get("/health").await;
    assert_eq!((status, &health["status"]), (200, &json!("degraded")));

    std::fs::remove_file(sandbox.path("broken")).unwrap();
    ready_turns(200).await;
    assert_eq!(server.say(ADD).await, "It is 5.");

    for (signal, status) in [("STOP", 503), ("CONT", 200)] {
        let mut shell = sandbox.program("sh");
        shell.args(["-c", &format!("kill -{signal} $(cat pid)")]);
        assert!(shell.status().unwrap().success());
        ready_turns(status).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn stored_conversations_make_room_and_are_not_lost() {
    let (database, model) = (Postgres::start().await, model());
    let sandbox = super::replicas::on(&database, &model, "").env("HOLODECK_SERVE_TOKEN", TOKENS);
    let server = Served::start(&sandbox, "--protocol rest --max-conversations 4");
    for id in 0..10 {
        assert_eq!(ask(&server, ANN, &of(&id.to_string(), "a")).await.0, 200);
    }
    assert_eq!(ask(&server, ANN, &of("0", "b")).await.1, "a, b");
    a_second_caller_gets_half_of_a_full_limit(&server).await;
}
