//! The server that the library of this package describes.

#![allow(
    clippy::print_stderr,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "a test program"
)]

mod tools;

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, mpsc};

use serde_json::{Value, json};

const META: &str = "io.modelcontextprotocol/";

#[derive(Default)]
struct State {
    calls: AtomicU64,
    grown: AtomicBool,
    questions: Mutex<HashMap<String, mpsc::Sender<Value>>>,
    /// The open `subscriptions/listen` requests.
    listening: Mutex<Vec<Value>>,
}

static STATE: LazyLock<State> = LazyLock::new(State::default);
static ARGS: LazyLock<Vec<String>> = LazyLock::new(|| std::env::args().collect());

fn flag(name: &str) -> bool {
    ARGS.iter().any(|arg| arg == name)
}

fn option(name: &str) -> Option<&'static str> {
    ARGS.iter()
        .skip_while(|arg| *arg != name)
        .nth(1)
        .map(String::as_str)
}

fn main() {
    record(&json!({"pid": std::process::id()}));
    if let Some(text) = option("--fail") {
        eprintln!("{text}");
        std::process::exit(7);
    }
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).unwrap();
        record(&message);
        if !flag("--mute") {
            receive(message);
        }
    }
    record(&json!({"input": "closed"}));
    if flag("--linger") {
        std::thread::sleep(std::time::Duration::from_secs(300));
    }
}

fn record(entry: &Value) {
    if let Some(path) = option("--journal") {
        let mut file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        file.write_all(format!("{entry}\n").as_bytes()).unwrap();
    }
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let noise = if flag("--noisy") { "warming up\n" } else { "" };
    let _ = std::io::stdout().write_all(format!("{noise}{message}\n").as_bytes());
}

/// Sends a notification that belongs to no request, in the manner of the era.
fn announce(method: &str, params: &Value) {
    let key = method
        .split('/')
        .nth(1)
        .map(|kind| format!("{kind}ListChanged"))
        .filter(|_| method.ends_with("/list_changed"));
    if !flag("--modern") || key.is_none() && params["uri"].is_null() {
        return send(json!({"method": method, "params": params}));
    }
    for listen in STATE.listening.lock().unwrap().iter() {
        let filter = &listen["params"]["notifications"];
        if key
            .as_ref()
            .map_or(filter["resourceSubscriptions"][0] == params["uri"], |key| {
                filter[key] == true
            })
        {
            let mut params = params.clone();
            params["_meta"][format!("{META}subscriptionId")] = listen["id"].clone();
            send(json!({"method": method, "params": params}));
        }
    }
}

fn receive(message: Value) {
    match (message["method"].as_str(), message.get("id")) {
        (None, Some(id)) => {
            let asker = STATE
                .questions
                .lock()
                .unwrap()
                .remove(id.as_str().unwrap_or_default());
            asker.map(|asker| asker.send(message));
        }
        (Some("server/discover"), _) if flag("--die-on-probe") => std::process::exit(1),
        (Some("server/discover"), _) if flag("--ignore-probe") => {}
        (Some("subscriptions/listen"), Some(id)) if flag("--modern") => {
            let params = json!({"_meta": {format!("{META}subscriptionId"): id}, "notifications": message["params"]["notifications"]});
            STATE.listening.lock().unwrap().push(message);
            send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        }
        (Some("tools/call"), _)
            if ["slow", "ask"]
                .iter()
                .any(|name| message["params"]["name"] == *name) =>
        {
            std::thread::spawn(move || respond(&message));
        }
        (Some(_), Some(_)) => respond(&message),
        _ => {}
    }
}

fn respond(request: &Value) {
    let mut response = answer(request);
    if let Some(result) = response
        .get_mut("result")
        .and_then(Value::as_object_mut)
        .filter(|_| flag("--modern"))
    {
        result.entry("resultType").or_insert("complete".into());
    }
    response["id"] = request["id"].clone();
    send(response);
}

fn error(code: i64, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

fn answer(request: &Value) -> Value {
    let (params, modern) = (&request["params"], flag("--modern"));
    let meta = |key: &str| &params["_meta"][format!("{META}{key}")];
    if modern
        && (meta("protocolVersion") != "2026-07-28" || !meta("clientCapabilities").is_object())
    {
        return error(-32602, "only 2026-07-28 is spoken here");
    }
    let name = option("--name").unwrap_or("fixture");
    let info = json!({"name": name, "version": "1.0.0"});
    let capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"subscribe": true},
        "completions": {},
        "logging": {},
        "experimental": {"acme/shelves": {}},
    });
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" if !modern => json!({
            "protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info,
            "instructions": format!("Use {name}."), "x-greeting": "hello",
        }),
        "server/discover" if modern => json!({
            "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "_meta": {format!("{META}serverInfo"): info},
            "instructions": format!("Use {name}."), "x-greeting": "hello", "ttlMs": 0, "cacheScope": "public",
        }),
        "tools/list" => tools::list(params),
        "tools/call" => return tools::call(request),
        "prompts/list" => {
            let mut prompts = vec![
                json!({"name": "greet", "description": "Greets", "arguments": [{"name": "who", "required": true}]}),
            ];
            prompts.extend(
                STATE
                    .grown
                    .load(Ordering::SeqCst)
                    .then(|| json!({"name": "extra"})),
            );
            json!({"prompts": prompts})
        }
        "prompts/get" => {
            let text = format!(
                "Greet {} from {name}",
                params["arguments"]["who"].as_str().unwrap_or_default()
            );
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})
        }
        "resources/list" => {
            json!({"resources": [{"uri": format!("note://{name}/today"), "name": "today"}]})
        }
        "resources/templates/list" => {
            json!({"resourceTemplates": [{"uriTemplate": format!("note://{name}/{{day}}"), "name": "day"}]})
        }
        "resources/read"
            if params["uri"]
                .as_str()
                .is_some_and(|uri| uri.starts_with(&format!("note://{name}/"))) =>
        {
            json!({"contents": [{"uri": params["uri"], "text": format!("a note of {name}")}]})
        }
        "resources/read" => {
            return error(if modern { -32602 } else { -32002 }, "Resource not found");
        }
        "completion/complete" => json!({"completion": {"values": [name, params["ref"]["name"]]}}),
        "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
            if !modern =>
        {
            json!({})
        }
        "acme/inspect" => json!({"seen": request}),
        _ => return error(-32601, "Method not found"),
    };
    json!({"result": result})
}
