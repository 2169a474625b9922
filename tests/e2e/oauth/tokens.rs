//! Tokens during a run: renewing them, and keeping them out of sight.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use holodeck_core::Redactor;
use serde_json::{Value, json};

use super::server::{SECRET, Server};
use super::{Shop, finish};
use crate::support::repository;

const CLIENT: &str = "oauth: {grant: client_credentials, issuer: 'ORIGIN', client_id: ci, client_secret: '${SHOP_CI}'}";

#[test]
fn eight_calls_in_two_processes_share_one_refresh() {
    let shop = Shop::new("timeout: 300, request_timeout: 300", &["echo"; 4]);
    shop.log_in("");
    shop.server.state().refusals_before_refresh = Some(8);
    let start = |_| shop.sandbox.command("test --parallel-test-cases 4").spawn();
    for child in [0, 1].map(start) {
        finish(child.unwrap()).exits(0);
    }
    let requests = shop.server.seen("/token");
    assert_eq!(requests.len(), 2, "{requests:?}");
    assert_eq!(requests[1]["resource"], requests[0]["resource"]);
    assert_eq!(shop.server.seen("tools/call").len(), 16);
}

#[test]
fn no_token_reaches_a_log_a_report_or_a_recording_and_a_replay_needs_none() {
    let shop = Shop::new("middleware: [log]", &["echo"]);
    shop.log_in("");
    // The token that the tool repeats is made in the middle of the run.
    shop.server.state().refusals_before_refresh = Some(1);
    let command = "test -v --record tapes --junit junit.xml --output report.json";
    shop.run(command).exits(0);
    assert!(shop.sandbox.read("report.json").contains("done for ***"));
    let mut files = shop.sandbox.files_in("");
    files.retain(|file| !shop.login_files().contains(file));
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        assert!(!text.contains(SECRET), "{}: {text}", file.display());
    }
    shop.run("mcp logout shop").exits(0);
    shop.run("test --replay tapes").exits(0);
}

#[test]
fn an_older_redactor_masks_what_is_learned_and_only_replaced_secrets_are_forgotten() {
    let older = Redactor::default();
    let masks = |secret: &str| older.text(&format!("a {secret} b")) == "a *** b";
    Redactor::learn("quiet", ["zq-quiet/7731"]);
    for round in 0..40 {
        let fresh = format!("zq-fresh-{round:03}");
        Redactor::learn("busy", [&*fresh, "zq-lasting-7731"]);
    }
    assert!(masks("zq-quiet/7731") && masks("zq-quiet%2F7731"));
    assert!(masks("zq-lasting-7731") && masks("zq-fresh-039"));
    assert!(!masks("zq-fresh-000"));
    assert_eq!(older.settled("a zq-last"), 2);
}

#[test]
fn a_token_goes_to_no_other_server_of_the_same_name_or_origin() {
    let (mut shop, other) = (Shop::new("", &["echo"]), Server::start());
    shop.log_in("");
    shop.sandbox = shop.sandbox.edit("/mcp'", "/mcp?team=2'");
    shop.run("test").exits(3).says("needs a login");
    shop.sandbox = shop.sandbox.edit(&shop.server.origin, &other.origin);
    shop.run("test").exits(3).says("needs a login");
    for server in [&shop.server, &other] {
        let requests = [server.seen("server/discover"), server.seen("initialize")].concat();
        assert!(!requests.is_empty() && requests.iter().all(|it| it["authorization"].is_null()));
    }
}

#[test]
fn a_login_outlasts_an_outage_but_not_a_refusal() {
    let shop = Shop::new("", &["echo"]);
    shop.log_in("");
    shop.server.state().tokens.clear();
    shop.server.state().busy.extend([("/token", 503, ""); 2]);
    let run = shop.run("test").exits(3);
    run.says("HTTP 503").never_says("mcp login");
    // The handshake shared the failure of the version probe.
    assert!(shop.server.state().busy.pop_front().is_some());
    shop.run("test").exits(0);

    shop.server.state().tokens.clear();
    shop.server.state().refresh_token = None;
    let before = shop.server.seen("/token").len();
    for _ in 0..2 {
        let run = shop.run("test").exits(3);
        run.says("needs a new login")
            .says("`holodeck mcp login shop`");
    }
    assert_eq!(shop.server.seen("/token").len(), before + 1);
}

#[test]
fn a_server_that_refuses_every_token_gets_only_two_new_ones() {
    let shop = Shop::new("", &["echo"]);
    shop.log_in("");
    shop.server.state().is_closed = true;
    shop.run("test").exits(3).says("401 to a new token");
    assert_eq!(shop.server.seen("/token").len(), 1 + 2);
}

#[test]
fn the_other_transports_ask_for_the_same_login_and_send_its_token() {
    for keys in ["sse, url: 'http", "websocket, url: 'ws"] {
        let mut shop = Shop::new("", &["echo"]);
        shop.sandbox = shop.sandbox.edit("http, url: 'http", keys);
        shop.run("test").exits(3).says("needs a login");
        shop.log_in("");
        shop.server.state().tokens.clear();
        // The server has neither transport, and says so once it has a good token.
        shop.run("test").exits(3).says("HTTP 405");
        let opening = shop.server.seen("GET").pop().unwrap();
        assert_eq!(opening["authorization"], "Bearer zq7731-access-2");
    }
}

#[test]
fn a_running_proxy_takes_up_a_login_a_step_up_and_a_logout() {
    let shop = Shop::new("", &["echo"]);
    shop.log_in("--chain chain.yaml");
    let mut proxy = shop.sandbox.command("proxy chain.yaml");
    let mut proxy = proxy.stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(proxy.stdout.take().unwrap()).lines();
    let mut id = 0;
    let mut ask = |method: &str, params: Value| {
        id += 1;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(proxy.stdin.as_mut().unwrap(), "{request}").unwrap();
        lines.next().unwrap().unwrap()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}}),
    );
    let mut call = |tool: &str| ask("tools/call", json!({"name": tool}));
    assert!(call("echo").contains("done"));
    assert!(call("write").contains("`holodeck mcp login shop --chain chain.yaml`"));
    shop.log_in("--chain chain.yaml");
    assert!(call("write").contains("done"));
    // This may be another person, so the old token is not even tried.
    let before = shop.server.seen("tools/call");
    shop.log_in("--chain chain.yaml");
    assert!(call("echo").contains("done"));
    let next = &shop.server.seen("tools/call")[before.len()];
    assert_ne!(
        next["authorization"],
        before.last().unwrap()["authorization"]
    );
    shop.server.state().busy.push_back(("/revoke", 500, ""));
    shop.run("mcp logout shop --chain chain.yaml").exits(0);
    assert!(call("echo").contains("needs a login"));
    finish(proxy).exits(0);
}

#[test]
fn client_credentials_need_no_login_and_step_up_by_themselves() {
    let mut shop = Shop::new(CLIENT, &["echo", "write"]);
    shop.run("mcp login shop").exits(2).says("`${SHOP_CI}`");
    shop.sandbox = shop.sandbox.env("SHOP_CI", "zq7731-client");
    shop.run("test").exits(0);
    let requests = shop.server.seen("/token");
    let scopes = Vec::from_iter(requests.iter().map(|it| &it["scope"]));
    assert_eq!(scopes, ["read", "read write"]);
    assert!(!shop.sandbox.path("home/.holodeck/oauth").exists());
    shop.run("mcp login shop").exits(0).says("needs no login");

    shop.sandbox = shop.sandbox.edit("write {}", "admin {}");
    shop.run("test").says("would not help");
    assert_eq!(shop.sandbox.statuses(), "passed errored");

    shop.sandbox = shop.sandbox.edit("ci,", "ci, scopes: [read],");
    shop.run("test").says("(admin) than `oauth.scopes` lists");
    assert_eq!(shop.server.seen("/token").pop().unwrap()["scope"], "read");

    // Even where the server would answer anybody, a wrong secret is not passed over.
    shop.server.state().is_open = true;
    shop.sandbox = shop.sandbox.env("SHOP_CI", "zq7731-wrong");
    shop.run("test").exits(3).says("invalid_client");
}

#[test]
fn the_first_format_opens_and_a_later_or_damaged_one_is_refused() {
    let shop = Shop::new("", &["echo"]);
    shop.log_in("");
    let file = shop.login_files().remove(0);
    let fixture = fs::read_to_string(repository().join("tests/fixtures/oauth-login-v1.json"));
    let fixture = (fixture.unwrap()).replace("http://127.0.0.1:PORT", &shop.server.origin);
    fs::write(&file, &fixture).unwrap();
    shop.run("test").exits(0);
    // It had expired, so it was renewed before it was tried.
    let probes = shop.server.seen("server/discover");
    assert_eq!(probes[0]["authorization"], "Bearer zq7731-access-2");
    shop.log_in("").says("asking for: read write");

    for (text, cause) in [
        (
            fixture.replace("version\": 1", "version\": 2"),
            "a newer HoloDeck",
        ),
        (fixture.replace("true", "\"zq7731\""), "damaged"),
        (String::new(), "damaged"),
    ] {
        fs::write(&file, text).unwrap();
        shop.run("test").exits(3).says(cause);
        shop.run("mcp logout shop").exits(0).says("not revoked");
        assert!(!file.exists());
    }
}
