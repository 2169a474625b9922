//! Conversations in a real PostgreSQL.

use super::lifecycle::{a_conversation_holds_its_place_until_it_is_idle, turns_wait_in_line};
use super::sessions::{TOKENS, only_the_owner_reads};
use super::*;
use crate::stores::{PgBouncer, Postgres};

const REST: &str = "--protocol rest";

pub(super) fn on(database: &Postgres, model: &ModelServer, rest: &str) -> Sandbox {
    let url = format!("{}?sslmode=require", database.url.replace(":sesame", ""));
    let sandbox = Sandbox::agent(model, &format!("execution: {{llm_timeout: 600}}\n{rest}"));
    sandbox
        .env("HOLODECK_SERVE_STORE", url)
        .env("PGPASSWORD", "sesame")
}

/// Two that start at the same moment, and so both find no tables.
fn replicas(sandbox: &Sandbox) -> [Served; 2] {
    std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| Served::start(sandbox, REST)))
            .map(|start| start.join().unwrap())
    })
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; .ci/run runs it"]
async fn replicas_share_conversations_behind_pgbouncer() {
    let (database, model) = (Postgres::start().await, model());
    let pooler = PgBouncer::start(&database, 2).await;
    let sandbox = on(&database, &model, "").env("HOLODECK_SERVE_STORE", &pooler.url);
    let mut said = Vec::new();
    // The second pair gets connections that the first has used.
    for _ in 0..2 {
        for replica in replicas(&sandbox) {
            said.push("a");
            assert_eq!(replica.say("a").await, said.join(", "));
        }
    }
    let left = "SELECT objid FROM pg_locks WHERE locktype = 'advisory'";
    assert!(
        database
            .connect()
            .await
            .query(left, &[])
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn any_replica_shows_a_conversation_to_its_owner_alone() {
    let (database, model) = (Postgres::start().await, model());
    let sandbox = on(&database, &model, &calc()).env("HOLODECK_SERVE_TOKEN", TOKENS);
    let [one, other] = replicas(&sandbox);
    only_the_owner_reads(&one, &other).await;

    let said = one.post(CHAT, &turn("a")).bearer_auth("fake-token-1");
    assert_eq!(answer(said).await.0, 200);
    let expire = "UPDATE holodeck_conversations SET expires_at = now()";
    database
        .connect()
        .await
        .batch_execute(expire)
        .await
        .unwrap();
    let read = other.request(Method::GET, &format!("/sessions/{ID}"));
    assert_eq!(answer(read.bearer_auth("fake-token-1")).await.0, 404);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_killed_replica_loses_no_finished_turn() {
    let (database, model) = (Postgres::start().await, model());
    let sandbox = on(&database, &model, &calc());
    let [mut doomed, other] = replicas(&sandbox);
    assert_eq!(other.say(ADD).await, "It is 5.");
    assert_eq!(
        joined(&events(doomed.post(STREAM, &turn("b"))).await, "/content"),
        format!("{ADD}, b")
    );
    let _in_flight = doomed.stalled_turn().await;
    doomed.process.child.kill().unwrap();
    assert_eq!(other.say("c").await, format!("{ADD}, b, c"));

    drop(other);
    assert_eq!(
        Served::start(&sandbox, REST).say("d").await,
        format!("{ADD}, b, c, d")
    );
    assert!(
        model
            .requests()
            .pop()
            .unwrap()
            .body
            .to_string()
            .contains("tool_call_id")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_replica_that_was_taken_for_dead_overwrites_nothing() {
    let (database, model) = (Postgres::start().await, model());
    let sandbox = on(
        &database,
        &model,
        "tools: [{type: command, name: wait, description: d, timeout: 600, command: sh, args: [wait.sh]}]",
    );
    let sandbox = sandbox.file("wait.sh", "until [ -e go ]; do sleep 0.1; done; echo done");
    let [frozen, other] = replicas(&sandbox);
    let mut late = frozen.post(STREAM, &turn("wait {}")).send().await.unwrap();
    read_until(&mut late, "tool_call_args").await;
    crate::support::signal(&frozen.child, "STOP");
    assert_eq!(other.say("a").await, "a");
    std::fs::write(sandbox.path("go"), "").unwrap();
    crate::support::signal(&frozen.child, "CONT");
    read_until(&mut late, "was not kept").await;
    assert_eq!(frozen.say("b").await, "a, b");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn replicas_keep_order_and_limits_with_few_connections() {
    let (database, model) = (Postgres::start().await, model());
    let sandbox = on(&database, &model, "");
    let [one, other] = replicas(&sandbox);
    turns_wait_in_line(&one, &other).await;

    // PostgreSQL takes 100 connections.
    let stall = |_| async {
        let mut response = one
            .post(STREAM, &json!({"message": "stall"}))
            .send()
            .await
            .unwrap();
        read_until(&mut response, "First words").await;
        response
    };
    let in_flight = futures::future::join_all((0..150).map(stall)).await;
    assert_eq!(other.get("/health").await.1["active_sessions"], 151);
    drop(in_flight);

    let renamed = on(&database, &model, "").edit("name: Shop", "name: Desk");
    let desk = Served::start(&renamed, REST);
    assert_eq!(
        answer(desk.post("/agent/Desk/chat", &turn("x"))).await.1["content"],
        "x"
    );
    drop(database);
    assert_eq!(
        (
            answer(other.post(CHAT, &turn("c"))).await.0,
            other.get("/ready").await.0
        ),
        (503, 503)
    );
    assert_eq!(other.get("/health").await.1["status"], "degraded");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn the_first_format_opens_and_a_newer_one_is_refused() {
    let (database, model) = (Postgres::start().await, model());
    let (sandbox, client) = (
        on(&database, &model, "").env("SHOP_API_KEY", "fake-key-4417"),
        database.connect().await,
    );
    client
        .batch_execute(include_str!("store-1.sql"))
        .await
        .unwrap();
    let server = Served::start(&sandbox, REST);
    let (status, chat) = server.get(&format!("/sessions/{ID}")).await;
    assert!(status == 200 && chat.to_string().contains(PNG), "{chat}");
    server.say("fake-key-4417").await;
    assert_eq!(server.say("b").await, "(parts), ***, b");
    let asked = model.requests().pop().unwrap().body.to_string();
    assert!(asked.contains(PNG) && asked.contains("five"));
    assert_eq!(
        answer(server.request(Method::DELETE, &format!("/sessions/{ID}")))
            .await
            .0,
        204
    );
    a_conversation_holds_its_place_until_it_is_idle(&Served::start(
        &sandbox,
        "--protocol rest --max-conversations 1 --idle-timeout 1",
    ))
    .await;

    client
        .batch_execute("UPDATE holodeck_serve_format SET format_version = 2")
        .await
        .unwrap();
    sandbox.run("serve -p 0").exits(2).says("has format 2");
    let wrong = database.url.replace("sesame", "wrong-4417");
    sandbox
        .run(&format!("serve -p 0 --store {wrong}"))
        .exits(1)
        .says("authentication failed")
        .says("can see")
        .never_says("4417");
}
