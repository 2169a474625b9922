//! One suite for every store.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Method, StatusCode, Uri};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::servers::{Chroma, PgBouncer, Postgres, Qdrant};
use crate::support::{Fault, Site, Words, assert_has};

const FILES: [(&str, &str); 3] = [
    ("docs/a.md", "refund in ten days"),
    ("docs/b.md", "shipping takes a week"),
    ("docs/c.md", "refund it's \"$1\"; --"),
];

#[tokio::test]
async fn embedded() {
    suite("null").await;
}

#[tokio::test]
#[ignore = "needs Chroma; .ci/run runs it"]
async fn chroma() {
    let server = Chroma::start().await;
    let database = |more: &str| {
        format!(
            "{{provider: chromadb, connection_string: '{}'{more}}}",
            server.url
        )
    };
    suite(&database("")).await;
    notices_another_run(&database("")).await;
    assert_has(
        site("tenant", &database(", tenant: nobody"))
            .refusal()
            .await,
        "the Chroma server answered 400",
    );

    let site = site("stopped", &database(""));
    let opened = site.open().await;
    drop(server);
    assert_has(
        opened.tool.search("refund").await.unwrap_err(),
        "cannot be reached",
    );
    assert_has(site.refusal().await, "--embedded-index");
}

#[tokio::test]
#[ignore = "needs Qdrant or its stand-in; .ci/run runs it"]
async fn qdrant() {
    let server = Qdrant::start().await;
    let database = |url: &str, key: &str| {
        format!("{{provider: qdrant, connection_string: '{url}', api_key: {key}}}")
    };
    let plain = database(&server.url, Qdrant::KEY);
    suite(&plain).await;
    notices_another_run(&plain).await;

    let machines = [(); 4].map(|()| large_site("machines", &plain));
    join_all(machines.iter().map(async |machine| {
        let found = machine.open().await.text("item 5 of lot 35").await;
        assert_has(found, "Score: 1.00");
    }))
    .await;

    let large = large_site("pages", &plain);
    large.open().await;
    large.write("r.csv", "id,text\n1,item 1\n");
    assert_eq!(large.open().await.hits("item").await.len(), 1);

    let login = format!("://{}@", Qdrant::KEY.replace('/', "%2F"));
    let in_url = database(&server.url.replace("://", &login), "null");
    let hits = site("login", &in_url).open().await.hits("shipping").await;
    assert_eq!(hits[0], FILES[1].1);

    let wrong = site("key", &database(&server.url, "not-the-key"));
    let error = wrong.refusal().await.to_string();
    assert!(
        error.contains("the Qdrant server answered 401") && !error.contains("not-the-key"),
        "{error}"
    );

    let site = site("stopped", &plain);
    let opened = site.open().await;
    drop(server);
    assert_has(
        opened.tool.search("refund").await.unwrap_err(),
        "cannot be reached",
    );
    assert_has(site.refusal().await, "--embedded-index");
}

#[tokio::test]
async fn a_qdrant_that_is_too_old_or_only_queues_a_change_is_refused() {
    for (keeps_metadata, cause) in [(false, "1.16 or later"), (true, "wait_timeout")] {
        let config = Arc::new(std::sync::Mutex::new(Value::Null));
        let answer = move |method: Method, uri: Uri, body: Bytes| async move {
            let mut config = config.lock().unwrap();
            if method == Method::PUT && !uri.path().ends_with("/points") && keeps_metadata {
                *config = serde_json::from_slice(&body).unwrap();
            }
            json!({"result": {"config": *config, "status": "wait_timeout"}}).to_string()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let database = format!("{{provider: qdrant, connection_string: '{url}'}}");
        assert_has(site("old", &database).refusal().await, cause);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector; .ci/run runs it"]
async fn postgres() {
    let server = Postgres::start().await;
    let database = |url: &str| format!("{{provider: postgres, connection_string: '{url}'}}");
    let plain = database(&format!("{}?sslmode=disable", server.url));
    suite(&plain).await;
    notices_another_run(&plain).await;
    makes_other_machines_wait(&plain).await;

    let url = server.url.replace("postgresql:", "postgresql+asyncpg:");
    let encrypted = site("tls", &database(&format!("{url}?sslmode=require")))
        .open()
        .await;
    assert_eq!(encrypted.hits("shipping").await[0], FILES[1].1);
    assert_has(
        site("tls", &database(&format!("{url}?sslmode=verify-full")))
            .refusal()
            .await,
        "certificate",
    );

    let error = site(
        "password",
        &database(&server.url.replace("sesame", "not-the-word")),
    )
    .refusal()
    .await
    .to_string();
    assert!(
        error.contains("authentication failed") && !error.contains("not-the-word"),
        "{error}"
    );

    server.close_other_connections().await;
    // The first search may be the one that finds the connection closed.
    let _ = encrypted.tool.search("shipping").await;
    assert_eq!(encrypted.hits("shipping").await[0], FILES[1].1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector, and PgBouncer; .ci/run runs it"]
async fn postgres_behind_pgbouncer() {
    for connections in [1, 3] {
        let server = Postgres::start().await;
        let pooler = PgBouncer::start(&server, connections).await;
        let database = format!(
            "{{provider: postgres, connection_string: '{}'}}",
            pooler.url
        );
        suite(&database).await;
        makes_other_machines_wait(&database).await;
        let locks = "SELECT objid FROM pg_locks WHERE locktype = 'advisory'";
        assert!(
            server
                .connect()
                .await
                .query(locks, &[])
                .await
                .unwrap()
                .is_empty()
        );
    }
}

/// The address of a front for `chroma` that refuses what passes Chroma Cloud's quotas.
async fn with_cloud_quotas(chroma: &Chroma) -> String {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let (behind, open) = (chroma.url.clone(), Arc::new(Semaphore::new(10)));
    let relay = move |method: Method, uri: Uri, body: Bytes| async move {
        let asked: Value = serde_json::from_slice(&body).unwrap_or_default();
        let list = |key: &str| asked[key].as_array().cloned().unwrap_or_default();
        let permit = open.try_acquire();
        if permit.is_err()
            || ["limit", "n_results"]
                .iter()
                .any(|key| asked[key].as_u64() > Some(300))
            || list("ids").len() > 300
            || list("documents")
                .iter()
                .any(|it| it.as_str().unwrap().len() > 16_384)
        {
            return (
                StatusCode::UNPROCESSABLE_ENTITY,
                Bytes::from(r#"{"message": "Quota exceeded"}"#),
            );
        }
        let request = client.request(method, format!("{behind}{uri}"));
        let request = request
            .header("content-type", "application/json")
            .body(body);
        let response = request.send().await.unwrap();
        (response.status(), response.bytes().await.unwrap())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
    url
}

#[tokio::test]
#[ignore = "needs Chroma; .ci/run runs it"]
async fn chroma_within_its_clouds_quotas() {
    let server = Chroma::start().await;
    let url = with_cloud_quotas(&server).await;
    let site = large_site(
        "cloud",
        &format!("{{provider: chromadb, connection_string: '{url}'}}"),
    );
    let rows: String = (1..700)
        .map(|index| format!("{index},item {index}\n"))
        .collect();
    site.write("r.csv", format!("id,text\n0,{}\n{rows}", "é ".repeat(6000)));
    let embedded = site.open().await.embedded;
    assert!(embedded.len() == 700 && embedded[0].len() > 16_384);
    let opened = site.open().await;
    assert!(opened.embedded.is_empty());
    join_all((0..30).map(|_| opened.text("item"))).await;
    site.write("r.csv", "id,text\n1,item 1\n");
    assert_eq!(site.open().await.hits("item").await.len(), 1);
}

async fn suite(database: &str) {
    ranks_by_cosine(database).await;
    embeds_only_what_changed(database).await;
    notices_another_model(database).await;
    keeps_tools_apart(database).await;
    keeps_what_was_embedded_before_a_stop(database).await;
    serves_on_when_a_forced_run_fails(database).await;
    lets_two_runs_start_together(database).await;
}

fn keys(database: &str) -> String {
    format!("type: vectorstore, source: docs, database: {database}")
}

fn site(agent: &str, database: &str) -> Site {
    let site = Site::new("", &FILES);
    site.configure(agent, "faq", &keys(database));
    site
}

/// 300 records, which are three batches.
fn large_site(agent: &str, database: &str) -> Site {
    let rows: String = (0..300)
        .map(|index| format!("{index},item {index} of lot {}\n", index * 7))
        .collect();
    let site = Site::new("", &[("r.csv", &format!("id,text\n{rows}"))]);
    let keys = format!(
        "type: vectorstore, source: r.csv, id_field: id, vector_field: text, database: {database}"
    );
    site.configure(agent, "faq", &keys);
    site
}

async fn ranks_by_cosine(database: &str) {
    let site = site("ranks", database);
    site.write("docs/copy.md", FILES[0].1);
    site.configure(
        "ranks",
        "faq",
        &format!("{}, min_similarity_score: 0.45", keys(database)),
    );
    let opened = site.open().await;
    assert_eq!(opened.embedded.len(), 3);
    let expected = "Found 2 result(s):\n\n[1] Score: 0.71 | Source: docs/a.md\nrefund in ten days\n\n\
                    [2] Score: 0.71 | Source: docs/copy.md\nrefund in ten days\n";
    assert_eq!(opened.text("refund days").await, expected);
    assert_eq!(opened.hits(FILES[2].1).await[0], FILES[2].1);
    assert_eq!(
        opened.text("moon").await,
        "No relevant results found for query: moon"
    );
}

async fn embeds_only_what_changed(database: &str) {
    let mut site = site("changes", database);
    assert_eq!(site.open().await.embedded.len(), 3);
    site.write("docs/a.md", FILES[0].1);
    assert!(site.open().await.embedded.is_empty());

    site.write("docs/a.md", "refund in five days");
    std::fs::remove_file(site.path("docs/c.md")).unwrap();
    std::fs::rename(site.path("docs/b.md"), site.path("docs/moved.md")).unwrap();
    let opened = site.open().await;
    assert_eq!(opened.embedded, ["refund in five days"]);
    assert_eq!(
        opened.hits("refund in ten days").await,
        ["refund in five days", FILES[1].1]
    );
    assert_has(opened.text("shipping").await, "Source: docs/moved.md");

    site.options.force = true;
    assert_has(
        site.open_with(Words::faulty(0, Fault::Fail))
            .await
            .err()
            .unwrap(),
        "the server is down",
    );
    site.options.force = false;
    assert!(site.open().await.embedded.is_empty());
    site.options.force = true;
    let opened = site.open().await;
    assert_eq!(
        (opened.embedded.len(), opened.hits("refund").await.len()),
        (2, 2)
    );
}

async fn notices_another_model(database: &str) {
    let mut site = site("models", database);
    site.open().await;
    let other = |identity, dimensions| Words {
        identity,
        dimensions,
        ..Words::default()
    };
    for words in [other("same length", 61), other("longer", 97)] {
        let opened = site.open_with(words).await.unwrap();
        assert_eq!(opened.embedded.len(), 3);
        assert_eq!(opened.hits("shipping").await[0], FILES[1].1);
    }
    let swapped = site.open_with(other("longer", 53)).await.unwrap();
    assert_has(
        swapped.tool.search("shipping").await.unwrap_err(),
        "53 dimensions, but the index has 97",
    );
    site.options.force = true;
    assert_eq!(
        site.open_with(other("longer", 53))
            .await
            .unwrap()
            .hits("shipping")
            .await[0],
        FILES[1].1
    );
}

async fn keeps_tools_apart(database: &str) {
    let site = site("apart", database);
    let faq = site.open().await;
    site.write("hr/pay.md", "refund of travel costs");
    site.configure("apart", "hr", &keys(database).replace("docs", "hr"));
    assert_eq!(
        site.open().await.hits("refund").await,
        ["refund of travel costs"]
    );

    let other_agent = Site::new("", &[("docs/x.md", "refund never")]);
    other_agent.configure("apart-too", "faq", &keys(database));
    assert_eq!(
        other_agent.open().await.hits("refund").await,
        ["refund never"]
    );
    let mut hits = faq.hits("refund").await;
    hits.sort();
    assert_eq!(hits, [FILES[0].1, FILES[2].1, FILES[1].1]);
}

async fn keeps_what_was_embedded_before_a_stop(database: &str) {
    let site = large_site("stops", database);
    assert!(
        !site
            .open_with(Words::faulty(1, Fault::Fail))
            .await
            .err()
            .unwrap()
            .is_config()
    );

    let hanging = Arc::new(Words::faulty(1, Fault::Hang));
    let has_hung = async {
        while hanging.calls.lock().unwrap().len() < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        opened = site.open_with(hanging.clone()) => panic!("{:?}", opened.map(|opened| opened.embedded)),
        () = has_hung => {}
    }
    let opened = site.open().await;
    assert_eq!(opened.embedded.len(), 300 - 2 * 128);
    assert_has(opened.text("item 5 of lot 35").await, "Score: 1.00");
}

async fn serves_on_when_a_forced_run_fails(database: &str) {
    let mut site = large_site("forced", database);
    let serving = site.open().await;
    site.options.force = true;
    assert!(site.open_with(Words::faulty(1, Fault::Fail)).await.is_err());
    assert_has(serving.text("item 299 of lot 2093").await, "Score: 1.00");
    assert_eq!(site.open().await.embedded.len(), 300);
}

async fn lets_two_runs_start_together(database: &str) {
    let site = large_site("together", database);
    let (first, second) = tokio::join!(site.open(), site.open());
    assert_eq!(first.embedded.len() + second.embedded.len(), 300);
    for opened in [first, second] {
        assert_has(opened.text("item 299 of lot 2093").await, "Score: 1.00");
    }
    assert!(site.open().await.embedded.is_empty());
}

/// Each has a folder of its own, so only the server's lock keeps them apart.
async fn makes_other_machines_wait(database: &str) {
    let sites = [(); 4].map(|()| large_site("machines", database));
    let opened = join_all(sites.iter().map(Site::open)).await;
    assert_eq!(
        opened.iter().map(|it| it.embedded.len()).sum::<usize>(),
        300
    );
}

/// A server is shared, so a run with other documents can change it under one that is going on.
async fn notices_another_run(database: &str) {
    let earlier = site("shared", database).open().await;
    let later = site("shared", database);
    later.write("docs/a.md", "refund in five days");
    assert_eq!(later.open().await.embedded, ["refund in five days"]);
    assert_has(
        earlier.tool.search("refund").await.unwrap_err(),
        "another run has changed",
    );
}
