//! What a client sees through the proxy is what it sees directly, with the official SDK of each
//! revision on either side. `HOLODECK_TEST_PROXY_SEED` picks other steps.

use fastrand::Rng;
use holodeck_mcp_fixtures::peers::{OLDER_SDKS, Peer, node};
use serde_json::{Value, json};

use crate::proxy::listen;
use crate::support::{HOLODECK, Run, Sandbox};

const MODERN: &str = "2026-07-28";
const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    MODERN,
];
/// The server of 2026-07-28 that also takes a handshake.
const BOTH: &str = "both";
const STEPS: usize = 60;

fn text(random: &mut Rng) -> String {
    let parts = [
        "a", "tide ", "é", "😀", "\"", "\\", "\n", "\u{2028}", "\0", "data: ",
    ];
    (0..random.u8(1..6))
        .filter_map(|_| random.choice(parts))
        .collect()
}

fn anything(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(-(1 << 53)..1 << 53).into(),
        3 => (f64::from(random.i32(..)) / 8.0).into(),
        4 => text(random).into(),
        5 => (0..random.u8(..3))
            .map(|_| anything(random, depth - 1))
            .collect(),
        _ => json!({text(random): anything(random, depth - 1)}),
    }
}

fn audio() -> Value {
    json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="})
}

fn link() -> Value {
    json!({"type": "resource_link", "uri": "note://a", "name": "a"})
}

fn url_elicitation() -> Value {
    json!({"mode": "url", "message": "Sign in", "url": "https://example.com/in"})
}

fn sampling(content: Value) -> Value {
    json!({"method": "sampling/createMessage", "params": {"messages": [{"role": "user", "content": content}], "maxTokens": 9}})
}

/// One of the `choices` that `revision` has. Each comes with the revision that brought it.
fn known_to(revision: &str, random: &mut Rng, mut choices: Vec<(&str, Value)>) -> Value {
    choices.retain(|(since, _)| *since <= revision);
    choices.swap_remove(random.usize(..choices.len())).1
}

fn block(revision: &str, random: &mut Rng) -> Value {
    let choices = vec![
        (
            "",
            json!({"type": "text", "text": text(random), "annotations": {"priority": 0.5}}),
        ),
        (
            "",
            json!({"type": "image", "mimeType": "image/png", "data": "iVBORw=="}),
        ),
        (
            "",
            json!({"type": "resource", "resource": {"uri": "note://a", "text": text(random)}}),
        ),
        ("2025-03-26", audio()),
        ("2025-06-18", link()),
    ];
    known_to(revision, random, choices)
}

fn question(revision: &str, random: &mut Rng) -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let form = json!({"mode": "form", "message": text(random), "requestedSchema": schema});
    let choices = vec![
        ("", sampling(json!({"type": "text", "text": text(random)}))),
        ("", json!({"method": "roots/list"})),
        ("2025-03-26", sampling(audio())),
        (
            "2025-06-18",
            json!({"method": "elicitation/create", "params": form}),
        ),
        (
            "2025-11-25",
            json!({"method": "elicitation/create", "params": url_elicitation()}),
        ),
    ];
    known_to(revision, random, choices)
}

/// A step of `revision-client.cjs` that uses only what `revision` has.
fn step(revision: &str, random: &mut Rng) -> Value {
    let count = random.u8(1..4);
    match random.u8(..11) {
        0..=2 => {
            let content: Value = (1..count).map(|_| block(revision, random)).collect();
            json!(["call", {"result": {
                "content": content,
                "isError": random.bool(),
                "structuredContent": {"value": anything(random, 3)},
                "_meta": {"acme/tag": anything(random, 1)},
                "x-shelf": anything(random, 2),
            }}])
        }
        3 => {
            let code = random.choice([-32602, -32603, -32000, 7]);
            json!(["call", {"error": {"code": code, "message": text(random), "data": {"why": anything(random, 2)}}}])
        }
        4 => {
            let notice = |done| json!({"progress": done, "total": count});
            let progress: Value = (0..count).map(notice).collect();
            json!(["call", {"progress": progress, "logs": [{"level": "info", "data": anything(random, 2)}]}])
        }
        5 | 6 => {
            let questions: Value = (0..count).map(|_| question(revision, random)).collect();
            json!(["call", {"questions": questions}])
        }
        7 => {
            json!(["prompt", {"messages": [{"role": "user", "content": block(revision, random)}]}])
        }
        8 => json!([random.choice(["read", "complete"]), text(random)]),
        9 => {
            json!(["announce", {"method": "notifications/resources/updated", "params": {"uri": "note://a"}}])
        }
        _ => {
            let list = random.choice(["tools", "prompts", "resources"]).unwrap();
            json!(["announce", {"method": format!("notifications/{list}/list_changed")}])
        }
    }
}

fn capabilities(client: &str) -> Value {
    let mut all = json!({"sampling": {}, "roots": {}, "experimental": {"acme/pens": {}}});
    if client >= "2025-06-18" {
        all["elicitation"] = json!({});
    }
    if client >= "2025-11-25" {
        all["elicitation"] = json!({"form": {}, "url": {}});
        all["extensions"] = json!({"acme/views": {"kinds": ["html"]}});
    }
    all
}

/// The ways for a client to reach the server of one revision.
struct Ways {
    sandbox: Sandbox,
    direct: Value,
}

impl Ways {
    fn to(server: &str) -> Self {
        let direct = Peer::of_revision(server).keys.clone();
        let mut entry = direct.clone();
        entry["name"] = "peer".into();
        let sandbox = Sandbox::new().file("chain.yaml", json!({"servers": [entry]}).to_string());
        Self { sandbox, direct }
    }

    fn stdio(&self) -> Value {
        json!({"command": HOLODECK, "args": ["proxy", self.sandbox.path("chain.yaml")]})
    }
}

fn plan(client: &str, server: Value, steps: &[Value]) -> Value {
    json!({"server": server, "handshake": client != MODERN, "capabilities": capabilities(client), "steps": steps})
}

/// By plan and by step, what the client saw.
fn visit(client: &str, plans: &[Value]) -> Vec<Vec<Value>> {
    let sandbox = Sandbox::new().file("plans.json", json!(plans).to_string());
    let mut node = node("revision-client.cjs");
    node.env(OLDER_SDKS, std::env::var_os(OLDER_SDKS).unwrap());
    node.arg(client).arg(sandbox.path("plans.json"));
    serde_json::from_str(&Run::from(node.output().unwrap()).exits(0).stdout).unwrap()
}

/// Takes out the members that only one of the two eras has, or that an SDK adds in only one.
fn without_the_eras_own(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_the_eras_own),
        Value::Object(members) => members.retain(|key, value| {
            without_the_eras_own(value);
            let is_own = [
                "resultType",
                "ttlMs",
                "cacheScope",
                "elicitationId",
                "progressToken",
            ]
            .contains(&key.as_str())
                || key.starts_with("io.modelcontextprotocol/");
            !is_own && (key != "_meta" || *value != json!({}))
        }),
        _ => {}
    }
}

#[track_caller]
fn assert_alike(
    what: &str,
    steps: &[Value],
    direct: &[Value],
    proxied: &[Value],
    is_bridged: bool,
) {
    assert_eq!(proxied.len(), steps.len());
    for ((step, direct), proxied) in steps.iter().zip(direct).zip(proxied) {
        let is_meant_to_fail = step[1]["error"].is_object();
        assert_eq!(
            direct["error"].is_object(),
            is_meant_to_fail,
            "{what}, directly: {step} gave {direct}"
        );
        let mut both = [direct.clone(), proxied.clone()];
        if is_bridged {
            both.iter_mut().for_each(without_the_eras_own);
        }
        assert_eq!(both[1], both[0], "{what}: {step}");
    }
}

fn compare_with_each_server(client: &str) {
    let seed = std::env::var("HOLODECK_TEST_PROXY_SEED").map_or(20, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let (mut plans, mut cases) = (Vec::new(), Vec::new());
    for server in REVISIONS.into_iter().chain([BOTH]) {
        let mut steps = vec![
            json!(["greeting"]),
            json!(["tools"]),
            json!(["lists"]),
            json!(["subscribe", "note://a"]),
        ];
        steps.extend((0..STEPS).map(|_| step(client.min(server), &mut random)));
        steps.extend([json!(["cancel"]), json!(["call", {"describeClient": true}])]);

        // Where the two cannot meet, the SDK's own way to serve or be an older client is the measure.
        let ways = Ways::to(server);
        let measure = match server {
            MODERN if client != MODERN => Peer::of_revision(BOTH).keys.clone(),
            _ => ways.direct.clone(),
        };
        let mut direct = plan(client, measure, &steps);
        direct["handshake"] = (client.min(server) != MODERN).into();
        plans.extend([direct, plan(client, ways.stdio(), &steps)]);

        // The SDK of 2024-11-05 has no Streamable HTTP. A shared server is not told of each client.
        let listening = (client != REVISIONS[0]).then(|| listen(&ways.sandbox, ""));
        let shared_steps = &steps[..steps.len() - 1];
        plans.extend(
            listening
                .iter()
                .map(|it| plan(client, json!({"url": it.url}), shared_steps)),
        );
        cases.push((server, steps, listening, ways));
    }

    let mut seen = visit(client, &plans).into_iter();
    for (server, steps, listening, _) in &cases {
        let what = format!("seed {seed}, client {client}, server {server}");
        let (direct, on_stdio) = (seen.next().unwrap(), seen.next().unwrap());
        let is_bridged = *server != BOTH && (client == MODERN) != (*server == MODERN);
        assert_alike(&what, steps, &direct, &on_stdio, is_bridged);
        if listening.is_some() {
            let is_bridged = (client == MODERN) != (*server >= MODERN);
            let (steps, on_http) = (&steps[..steps.len() - 1], seen.next().unwrap());
            assert_alike(
                &format!("{what}, on HTTP"),
                steps,
                &direct,
                &on_http,
                is_bridged,
            );
        }
    }
}

macro_rules! clients {
    ($($name:ident: $revision:literal,)*) => {$(
        #[test]
        #[ignore = "needs the official SDKs from npm; .ci/run runs it"]
        fn $name() {
            compare_with_each_server($revision);
        }
    )*};
}

clients! {
    a_client_of_2024_11_05_sees_what_it_would_directly: "2024-11-05",
    a_client_of_2025_03_26_sees_what_it_would_directly: "2025-03-26",
    a_client_of_2025_06_18_sees_what_it_would_directly: "2025-06-18",
    a_client_of_2025_11_25_sees_what_it_would_directly: "2025-11-25",
    a_client_of_2026_07_28_sees_what_it_would_directly: "2026-07-28",
}

#[test]
#[ignore = "needs the official SDKs from npm; .ci/run runs it"]
fn older_clients_take_the_content_that_would_break_them_directly() {
    let hello = json!({"type": "text", "text": "hello"});
    let steps = [
        json!(["call", {"result": {"content": [audio(), link()]}}]),
        json!(["prompt", {"messages": [{"role": "user", "content": link()}]}]),
        json!(["call", {"questions": [sampling(json!([hello, audio()]))]}]),
    ];
    let ways = Ways::to(BOTH);
    for (client, audio_is) in [
        (REVISIONS[0], ["resource", "text"]),
        (REVISIONS[1], ["audio"; 2]),
    ] {
        let seen = visit(
            client,
            &[ways.direct.clone(), ways.stdio()].map(|way| plan(client, way, &steps)),
        );
        for direct in &seen[0] {
            assert!(
                direct["error"].is_object() || direct["result"]["isError"] == true,
                "{direct}"
            );
        }
        let content = &seen[1][0]["result"]["content"];
        assert_eq!(content[0]["type"], audio_is[0]);
        assert!(content[0].to_string().contains("UklGRg=="));
        for block in [&content[1], &seen[1][1]["result"]["messages"][0]["content"]] {
            assert_eq!(
                serde_json::from_str::<Value>(block["text"].as_str().unwrap()).unwrap(),
                link()
            );
        }
        let asked = &seen[1][2]["heard"][0]["params"]["messages"];
        assert_eq!(
            (&asked[0]["content"], &asked[1]["content"]["type"]),
            (&hello, &json!(audio_is[1]))
        );
    }
}

#[test]
#[ignore = "needs the official SDKs from npm; .ci/run runs it"]
fn a_2026_client_gives_an_older_server_its_roots_and_visits_its_url() {
    let mut visit_first = url_elicitation();
    visit_first["elicitationId"] = "e-2".into();
    let steps = [
        json!(["tools"]),
        json!(["call", {"firstRoots": true}]),
        json!(["call", {"visit": visit_first}]),
    ];
    let ways = Ways::to("2025-11-25");
    let mut plan = plan(MODERN, ways.stdio(), &steps);
    plan["capabilities"]["roots"]["listChanged"] = true.into();
    let seen = visit(MODERN, &[plan]).remove(0);
    let said = |step: usize| &seen[step]["result"]["structuredContent"]["value"];
    assert_eq!(said(1)["roots"][0]["uri"], "file:///srv/shop", "{seen:?}");
    assert_eq!(
        (said(2), &seen[2]["heard"][0]["params"]),
        (&json!("done"), &url_elicitation())
    );
}
