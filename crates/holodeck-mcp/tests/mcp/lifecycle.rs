//! No server outlives its client.

use holodeck_mcp_fixtures::{self as fixtures, is_running};
use serde_json::{Value, json};

use crate::support::{Bench, eventually};

/// A launcher whose server ignores the end of its input and SIGTERM. The launcher notes SIGTERM.
fn stubborn(bench: &Bench, flags: &str) -> Value {
    let script = format!(
        "exec 3<&0; (trap '' TERM; exec \"$0\" --journal \"$1\" --linger {flags} <&3) & trap 'echo {{\\\"signal\\\":15}} >> \"$1\"' TERM; wait; wait"
    );
    json!({"command": "sh", "args": ["-c", script, fixtures::program(), bench.journal_path()]})
}

#[tokio::test]
async fn shutdown_closes_the_input_then_terminates_then_kills_the_group() {
    let bench = Bench::new();
    let toolbox = bench.try_start(stubborn(&bench, "")).await.unwrap();
    let server = bench.started()[0];
    assert!(is_running(server));
    toolbox.shutdown().await;
    let journal = fixtures::journal(&bench.journal_path());
    assert_eq!(
        journal[journal.len() - 2..],
        [json!({"input": "closed"}), json!({"signal": 15})]
    );
    fixtures::wait_until("the server has gone", || !is_running(server));
}

#[tokio::test]
async fn dropping_kills_the_group() {
    let bench = Bench::new();
    drop(bench.try_start(stubborn(&bench, "--modern")).await.unwrap());
    eventually("the server has gone", || !is_running(bench.started()[0])).await;
}

#[tokio::test]
async fn a_start_that_is_given_up_leaves_nothing() {
    let bench = Bench::new();
    tokio::select! {
        outcome = bench.try_start(stubborn(&bench, "--mute")) => panic!("{:?}", outcome.err()),
        () = eventually("the server runs", || !bench.started().is_empty()) => {}
    }
    fixtures::wait_until("the server has gone", || !is_running(bench.started()[0]));
}

#[tokio::test]
async fn a_dying_servers_last_words_do_not_show_the_token_that_it_was_given() {
    use holodeck_mcp::{Context, Endpoint, External, Request, Server};

    let endpoint = Endpoint::command("sh", ["-c", "echo bad $SHOP_TOKEN >&2; exit 1"])
        .env("SHOP_TOKEN", "token-4417");
    let server = External::new(endpoint);
    let error = server
        .handle_request(Request::call_tool("a", json!({})), &Context::default())
        .await
        .unwrap_err();
    assert!(error.message.contains("bad ***"), "{error}");
}
