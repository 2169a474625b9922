//! The `record` and `replay` middleware.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::clients::{Era, Site, Stdio, text};
use crate::support::{Bench, assert_mentions, merged};

async fn client(bench: &Bench, step: &str) -> Stdio {
    Stdio::connect(bench.chain(&format!("- {step}: tape")), Era::Handshake).await
}

fn files(bench: &Bench) -> BTreeMap<String, String> {
    let files = bench.folder().join("tape").read_dir().unwrap().flatten();
    files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                std::fs::read_to_string(file.path()).unwrap(),
            )
        })
        .collect()
}

async fn tour(client: &mut Stdio) -> Vec<Value> {
    let mut seen = vec![client.greeting.clone()];
    for list in ["tools/list", "prompts/list", "resources/list"] {
        seen.push(client.request(list, json!({})).await);
    }
    let (uri, prompt) = (
        seen[3]["result"]["resources"][0]["uri"].clone(),
        seen[2]["result"]["prompts"][0].clone(),
    );
    seen.push(client.request("resources/read", json!({"uri": uri})).await);
    seen.push(
        client
            .request("prompts/get", json!({"name": prompt["name"]}))
            .await,
    );
    seen.push(
        client
            .call(
                "reply",
                json!({"error": {"code": 7, "message": "no", "data": [1]}}),
            )
            .await,
    );
    for _ in 0..2 {
        seen.push(client.call("count", json!({})).await);
    }
    seen
}

#[tokio::test]
async fn a_replay_gives_what_was_recorded_and_starts_no_server() {
    for (era, flags) in Era::pairs() {
        let bench = Bench::new();
        let server = merged(bench.fixture(flags), json!({"name": "shop"}));
        let chain = |step| {
            bench
                .load(&format!("servers: [{server}]\nmiddleware: [{step}: tape]"))
                .unwrap()
        };
        let live = tour(&mut Stdio::connect(chain("record"), era).await).await;
        let starts = bench.started().len();
        let replayed = tour(&mut Stdio::connect(chain("replay"), era).await).await;
        assert_eq!((text(&replayed[7]), text(&replayed[8])), ("1", "2"));
        assert_eq!(replayed[1..], live[1..], "{era:?} {flags:?}");
        for member in ["capabilities", "instructions", "serverInfo"] {
            assert_eq!(
                replayed[0]["result"][member], live[0]["result"][member],
                "{era:?} {flags:?}"
            );
        }
        assert_eq!(bench.started().len(), starts);
    }
}

#[tokio::test]
async fn a_missing_recording_shows_the_nearest_and_never_goes_live() {
    let bench = Bench::new();
    let mut live = client(&bench, "record").await;
    for order in ["parcel B22", "order A1", "letter C3"] {
        live.call("echo", json!({"text": order, "also": 1})).await;
    }
    let mut replay = client(&bench, "replay").await;
    let missed = replay
        .call("echo", json!({"text": "order A2", "also": 1}))
        .await;
    assert_mentions(
        missed["error"]["message"].as_str().unwrap(),
        &["no recording", "order A2", "nearest", "order A1"],
    );
    let reordered = json!({"_meta": {"progressToken": 4}, "arguments": {"also": 1, "text": "order A1"}, "name": "echo"});
    assert_eq!(
        text(&replay.request("tools/call", reordered.clone()).await),
        "order A1"
    );
    assert_mentions(
        &replay.request("tools/call", reordered).await["error"],
        &["call 2", "only 1"],
    );
    assert_eq!(bench.received("tools/call").len(), 3);
}

#[tokio::test]
async fn each_client_of_a_replay_starts_at_the_beginning() {
    let bench = Bench::new();
    tour(&mut client(&bench, "record").await).await;
    let site = Site::start(bench.load("middleware: [replay: tape]").unwrap()).await;
    for era in [Era::Handshake, Era::Handshake, Era::Modern] {
        assert_eq!(
            text(&site.client(era, None).await.call("count", json!({})).await),
            "1"
        );
    }
}

#[tokio::test]
async fn recording_again_gives_the_same_files_less_the_answers_that_are_stale() {
    let bench = Bench::new();
    tour(&mut client(&bench, "record").await).await;
    let mut expected = files(&bench);
    client(&bench, "record")
        .await
        .call("count", json!({}))
        .await;
    expected.retain(|name, _| !name.ends_with(".2.json"));
    assert_eq!((files(&bench), expected.len()), (expected.clone(), 9));
}

#[tokio::test]
async fn no_secret_is_recorded_and_a_request_that_holds_one_still_replays() {
    let bench = Bench::new();
    let server = merged(
        bench.fixture(&[]),
        json!({"name": "shop", "env": {"SHOP": "shop-4417-x"}}),
    );
    let arguments = json!({"text": "shop-4417-x and caller-9921-x"});
    for (step, expected) in [
        ("record", "shop-4417-x and caller-9921-x"),
        ("replay", "*** and ***"),
    ] {
        let site = Site::start(
            bench
                .load(&format!("servers: [{server}]\nmiddleware: [{step}: tape]"))
                .unwrap(),
        )
        .await;
        let client = site.client(Era::Handshake, Some("caller-9921-x")).await;
        assert_eq!(
            text(&client.call("echo", arguments.clone()).await),
            expected
        );
    }
    let all = format!("{:?}", files(&bench));
    assert!(!all.contains("4417-x") && !all.contains("9921-x"), "{all}");
}

#[tokio::test]
async fn a_policy_on_a_servers_name_holds_in_front_of_a_replay() {
    let bench = Bench::new();
    let [a, b] = [("a", "echo"), ("b", "count")]
        .map(|(name, tool)| merged(bench.fixture(&["--tools", tool]), json!({"name": name})));
    let recording = bench
        .load(&format!("servers: [{a}, {b}]\nmiddleware: [record: tape]"))
        .unwrap();
    Stdio::connect(recording, Era::Handshake).await;
    let replay = bench
        .load("middleware: [deny: ['a__*'], replay: tape]")
        .unwrap();
    assert_eq!(
        Stdio::connect(replay, Era::Handshake).await.tools().await,
        ["count"]
    );
}

#[tokio::test]
async fn a_recording_as_an_editor_saves_it_replays_and_a_damaged_one_is_refused() {
    let bench = Bench::new();
    let refusal = || bench.load("middleware: [replay: tape]").unwrap_err();
    assert_mentions(refusal(), &["chain.yaml:1", "tape", "`record`"]);
    tour(&mut client(&bench, "record").await).await;
    let (name, saved) = files(&bench)
        .into_iter()
        .find(|(name, _)| name.contains("count"))
        .unwrap();
    let write = |text: &str| bench.write(&format!("tape/{name}"), text);

    write(&format!("\u{feff}{}\r\n", saved.replace('\n', "\r\n")));
    assert_eq!(
        text(
            &client(&bench, "replay")
                .await
                .call("count", json!({}))
                .await
        ),
        "1"
    );
    write(&saved.replace("\"format_version\": 1", "\"format_version\": 2"));
    assert_mentions(refusal(), &[&name, "upgrade"]);
    let path = write(&saved[..saved.len() / 2]);
    assert_mentions(refusal(), &[&name, "line"]);
    std::fs::remove_file(path).unwrap();
    assert_mentions(refusal(), &["count", "occurrence 2 where 1 is due"]);

    let unguarded = bench
        .load("middleware: [replay: tape, auth: [{name: a, token: token-4417}]]")
        .unwrap_err();
    assert_mentions(unguarded, &["before `replay`"]);
}
