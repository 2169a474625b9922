//! A remote server that is busy, and one whose address is not encrypted.

use std::time::{Duration, Instant};

use super::{Shop, finish};
use crate::support::Sandbox;

fn busy(is_modern: bool, refusals: &[(&'static str, u16, &'static str)]) -> Shop {
    let shop = Shop::new("", &["echo"]);
    let mut state = shop.server.state();
    (state.is_open, state.is_modern) = (true, is_modern);
    state.busy.extend(refusals);
    drop(state);
    shop
}

#[test]
fn a_429_is_waited_for_at_every_step() {
    let steps = [
        "server/discover",
        "initialize",
        "notifications/initialized",
        "tools/list",
        "tools/call",
        "tools/call",
    ];
    let shop = busy(false, &steps.map(|step| (step, 429, "0")));
    shop.run("test").exits(0);
    assert!(shop.server.state().busy.is_empty());
    assert_eq!(shop.server.seen("tools/call").len(), 3);
}

#[test]
fn a_429_is_waited_for_as_long_as_it_asks() {
    let (shop, start) = (busy(false, &[("tools/call", 429, "2")]), Instant::now());
    shop.run("test").exits(0);
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_503_is_retried_on_the_version_probe_and_on_lists() {
    let shop = busy(
        true,
        &[("server/discover", 503, ""), ("tools/list", 502, "")],
    );
    shop.run("test").exits(0);
    assert!(shop.server.state().busy.is_empty());
}

#[test]
fn a_call_errors_at_once_if_it_may_have_run_or_the_wait_is_too_long() {
    for (status, wait) in [(503, "0"), (429, "3600")] {
        let shop = busy(false, &[("tools/call", status, wait)]);
        shop.run("test").says(&format!("answered HTTP {status}"));
        assert_eq!(shop.sandbox.statuses(), "errored");
        assert_eq!(shop.server.seen("tools/call").len(), 1);
    }
}

#[test]
fn a_probe_that_is_turned_away_is_not_reported_as_a_refused_handshake() {
    let shop = busy(true, &[("server/discover", 503, "3600")]);
    let run = shop.run("test").exits(3);
    run.says("answered HTTP 503").never_says("handshake");
}

/// Its only client has chosen the handshake, so the probe comes after the server has refused that.
#[test]
fn a_stdio_proxy_retries_the_probe_and_names_the_status_if_it_gives_up() {
    let sent = r#"{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}}}
{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo"}}
"#;
    let greet = |wait| {
        let shop = busy(true, &[("server/discover", 503, wait)]);
        let sandbox = shop.sandbox.file("sent", sent);
        let input = std::fs::File::open(sandbox.path("sent")).unwrap();
        let mut proxy = sandbox.command("proxy chain.yaml");
        finish(proxy.stdin(input).spawn().unwrap())
    };
    greet("").exits(0).says("done for");
    let run = greet("3600").exits(3);
    run.says("answered HTTP 503").never_says("handshake");
}

/// Checking a file connects to nothing.
#[test]
fn http_and_ws_beyond_this_machine_need_the_same_opt_in() {
    for (transport, scheme) in [("http", "http"), ("sse", "http"), ("websocket", "ws")] {
        for (rest, keys, code) in [
            ("://mcp:8000/mcp", "", 2),
            ("://mcp:8000/mcp", "allow_insecure: true", 0),
            ("s://mcp:8000/mcp", "", 0),
            ("://localhost:8000/mcp", "", 0),
        ] {
            let server = format!(
                "{{type: mcp, name: a, transport: {transport}, url: '{scheme}{rest}', {keys}}}"
            );
            let agent = format!(
                "name: a\nmodel: {{provider: openai, name: m}}\ninstructions: {{inline: Help.}}\ntools: [{server}]"
            );
            let sandbox = (Sandbox::new().file("agent.yaml", agent))
                .file("chain.yaml", format!("servers: [{server}]"));
            for command in ["validate", "proxy chain.yaml --check"] {
                let run = sandbox.run(command).exits(code);
                assert_eq!(run.stderr.contains("`allow_insecure: true`"), code == 2);
            }
        }
    }
}

#[test]
fn adding_the_opt_in_leaves_recordings_and_shards_as_they_were() {
    let mut shop = Shop::new("", &["echo", "echo"]);
    shop.server.state().is_open = true;
    shop.run("test --record tapes").exits(0);
    shop.run("test --shard 1/2 --output 1.json").exits(0);
    shop.sandbox = (shop.sandbox).edit("name: shop,", "name: shop, allow_insecure: true,");
    shop.run("test --replay tapes").exits(0);
    shop.run("test --shard 2/2 --output 2.json").exits(0);
    shop.run("merge 1.json 2.json").exits(0);
}
