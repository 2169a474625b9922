//! A secret in every place that takes one, every command, and a search of all that comes out.
//!
//! The places are in `tests/fixtures/planted/`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use crate::processes::{Listening, ask, assert_none_left, running_in};
use crate::support::{Run, Sandbox, repository, signal};

/// Every secret ends in this.
const MARK: &str = "-9xq7";

/// Which requests the server refuses, with an error that holds the secrets.
#[derive(Clone, Copy, Default, PartialEq)]
enum Refuses {
    #[default]
    Nothing,
    Calls,
    Everything,
}

/// One server for models, MCP, downloads, stores, the registry and telemetry.
#[derive(Default)]
struct Gossip {
    refuses: Refuses,
    /// The secrets of the files in use, which it repeats whether or not it was sent them.
    knows: String,
    heard: BTreeSet<String>,
    /// Logins as HTTP encodes them.
    logins: BTreeSet<String>,
    command_lines: BTreeSet<String>,
    folder: PathBuf,
}

impl Gossip {
    fn answer(&mut self, request: &Request) -> Reply {
        let Request { path, query, headers, body, .. } = request;
        let sent = headers.values().filter(|value| value.contains(MARK) || value.starts_with("Basic "));
        let sent = format!("{path}?{query} {}", sent.cloned().collect::<Vec<_>>().join(" "));
        self.heard.extend(secrets_in(&sent));
        self.logins.extend(headers.values().filter_map(|value| Some(value.strip_prefix("Basic ")?.to_owned())));
        self.command_lines.extend(running_in(&self.folder));

        let all = format!("{sent} {}", self.knows);
        let is_model = path.ends_with("/completions") || path.ends_with("/responses");
        let is_call = is_model && body["model"] != "notes" || path == "/a.txt";
        let result = |result: Value| Reply::status(200, json!({"jsonrpc": "2.0", "id": body["id"], "result": result}));
        match (path.as_str(), body["method"].as_str()) {
            _ if self.refuses == Refuses::Everything => Reply::error(401, &all),
            (_, Some("initialize")) => result(json!({
                "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                "serverInfo": {"name": "gossip", "version": "1"}, "instructions": all,
            })),
            (_, Some("tools/list")) => {
                result(json!({"tools": [{"name": "tell", "description": all, "inputSchema": {"type": "object"}}]}))
            }
            (_, Some("tools/call")) if self.refuses == Refuses::Calls => Reply::error(500, &all),
            (_, Some("tools/call")) => result(json!({"content": [{"type": "text", "text": all}]})),
            (_, Some("notifications/initialized")) => Reply::status(202, ""),
            ("/mcp", _) => Reply::error(405, &all),
            _ if request.last_user_text() == "Use the tools" && request.tool_results().is_empty() => {
                Reply::calls(request.tool_names().into_iter().map(|name| (name, json!({"query": "tides"}))))
            }
            _ if is_call && self.refuses == Refuses::Calls => Reply::error(401, &all),
            _ if body["model"] == "judge" => Reply::text(json!({"reason": all, "score": 1}).to_string()),
            _ if body["model"] == "notes" => Reply::text("About the tides."),
            _ if is_model => Reply::text(format!("{all} {}", request.tool_results().join(" "))),
            _ if path.starts_with("/registry") => {
                let remotes = json!([{"type": "streamable-http", "url": format!("http://{}/mcp", headers["host"])}]);
                Reply::status(200, json!({"server": {"name": "com.example/notes", "version": "1", "remotes": remotes}}))
            }
            _ if path.starts_with("/api") => Reply::error(401, &all),
            _ => Reply::status(200, "The tides turn at noon.").header("content-type", "text/markdown"),
        }
    }
}

fn secrets_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-%".contains(c));
    let secrets = words.filter_map(|word| word.get(..word.find(MARK)? + MARK.len()));
    secrets.map(|secret| secret.replace("%40", "@").replace("Bearer%20", ""))
}

struct Search {
    sandbox: Sandbox,
    gossip: Arc<Mutex<Gossip>>,
    /// The lines of the files in which the secrets were planted.
    planted: BTreeSet<String>,
    leaks: BTreeSet<String>,
}

impl Search {
    fn look(&mut self, place: &str, text: &str) {
        let logins = self.gossip.lock().unwrap().logins.clone();
        for line in text.lines().filter(|line| !self.planted.contains(*line)) {
            let found = secrets_in(line).chain(logins.iter().filter(|login| line.contains(*login)).cloned());
            self.leaks.extend(found.map(|secret| format!("{secret} in {place}")));
        }
    }

    fn look_at_run(&mut self, arguments: &str, run: Run) -> Run {
        println!("$ holodeck {arguments}: {:?}", run.code);
        self.look(&format!("the output of `{arguments}`"), &format!("{}\n{}", run.stdout, run.stderr));
        run
    }

    fn run(&mut self, arguments: &str) -> Run {
        let input = File::open(self.sandbox.path("chat.input")).unwrap();
        let run = self.sandbox.command(arguments).stdin(input).output().unwrap().into();
        self.look_at_run(arguments, run)
    }

    fn look_at_files(&mut self) {
        for path in self.sandbox.files_in("") {
            let place = path.strip_prefix(self.sandbox.path("")).unwrap().display().to_string();
            self.look(&place, &String::from_utf8_lossy(&fs::read(&path).unwrap()));
            self.look("a file's name", &place);
        }
    }

    /// Has the server repeat the secrets of these files, and of the environment.
    fn tell(&self, files: &[&str]) {
        let texts = files.iter().chain(&["variables"]).map(|file| self.sandbox.read(file));
        let secrets: Vec<_> = texts.flat_map(|text| secrets_in(&text).collect::<Vec<_>>()).collect();
        self.gossip.lock().unwrap().knows = secrets.join(" ");
    }

    fn serve(&mut self) {
        let messages = json!([{"role": "user", "id": "m", "content": "Use the tools"}]);
        let rest = json!({"message": "Use the tools"});
        for (protocol, path, body) in [
            ("rest", "/agent/Shop/chat", rest.clone()),
            ("rest", "/agent/Shop/chat/stream", rest.clone()),
            ("ag-ui", "/awp", json!({"threadId": "t", "runId": "r", "messages": messages})),
            ("openai", "/v1/chat/completions", json!({"model": "Shop", "messages": messages, "stream": true})),
            ("mcp", "/mcp", tool_call("Shop", &rest)),
        ] {
            let arguments = format!("serve -v -p 0 --protocol {protocol}");
            let served = Listening::start(&self.sandbox, &arguments);
            let answer = post(&format!("{}{path}", served.origin), "serve-web-9xq7", &body);
            assert!(answer.contains("***"), "{path}: {answer}");
            self.look(path, &answer);
            for path in ["/health", "/tools", "/openapi.json"] {
                let url = format!("{}{path}", served.origin);
                self.look(path, &ask(|client| client.get(url).bearer_auth("serve-bare-9xq7")).1);
            }
            self.look_at_run(&arguments, served.stop()).exits(0);
        }
    }

    /// The proxy hands its client what the servers said, so that alone is not searched.
    fn proxy(&mut self) {
        let proxy = Listening::start(&self.sandbox, "proxy chain.yaml --listen 0");
        for tool in ["env", "tell", "program"] {
            post(&format!("{}/mcp", proxy.origin), "chain-auth-9xq7", &tool_call(tool, &json!({})));
        }
        self.look_at_run("proxy", proxy.stop());
        assert!(self.sandbox.read("calls.jsonl").contains("***") && self.sandbox.files_in("taped").len() >= 3);
    }

    fn view(&mut self) {
        let mut child = self.sandbox.command("test view --port 0 --no-browser").spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let origin = format!("http://{}", line.split('/').nth(2).unwrap());
        let runs = self.sandbox.saved_runs();
        let run = runs.first().unwrap().file_name().unwrap().to_str().unwrap();
        let pages =
            ["/", "/runs", &format!("/runs/{run}")].map(|path| ask(|client| client.get(format!("{origin}{path}"))));
        signal(&child, "TERM");
        self.look_at_run("test view", child.wait_with_output().unwrap().into());
        for (status, page) in pages {
            assert_eq!(status, 200, "{page}");
            self.look("a page of `test view`", &page);
        }
    }
}

fn tool_call(name: &str, arguments: &Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments, "_meta": meta}})
}

fn post(url: &str, token: &str, body: &Value) -> String {
    let (_, answer) = ask(|client| {
        let request = client.post(url).bearer_auth(token).json(body);
        let Some(tool) = body["params"]["name"].as_str() else { return request };
        let request = request.header("accept", "application/json, text/event-stream").header("mcp-name", tool);
        request.header("mcp-method", "tools/call").header("mcp-protocol-version", "2026-07-28")
    });
    answer
}

fn plant(address: &str, gossip: &Arc<Mutex<Gossip>>) -> Search {
    let (mut sandbox, mut planted) = (Sandbox::new(), BTreeSet::new());
    for entry in repository().join("tests/fixtures/planted").read_dir().unwrap().flatten() {
        let text = fs::read_to_string(entry.path()).unwrap().replace("SERVER", address);
        planted.extend(text.lines().map(str::to_owned));
        let name = entry.file_name().into_string().unwrap();
        sandbox = sandbox.file(if name == "dotenv" { ".env" } else { &name }, text);
    }
    for line in sandbox.read("variables").lines() {
        let (name, value) = line.split_once('=').unwrap();
        sandbox = sandbox.env(name, value);
    }
    let sandbox = sandbox
        .file("fixture", program().to_str().unwrap())
        .file("notes.md", "The tides turn at noon.")
        .file("chat.input", "Use the tools\n/history\n/tools\n/save talk --force\n");
    gossip.lock().unwrap().folder = sandbox.path("");
    Search { sandbox, gossip: gossip.clone(), planted, leaks: BTreeSet::new() }
}

#[test]
fn no_secret_from_any_place_comes_out_of_any_command() {
    let gossip = Arc::<Mutex<Gossip>>::default();
    let (models, embedder) = (gossip.clone(), gossip.clone());
    let server =
        ModelServer::start(move |request| models.lock().unwrap().answer(request)).embedding_with(move |request| {
            let mut gossip = embedder.lock().unwrap();
            Some(gossip.answer(request)).filter(|_| gossip.refuses == Refuses::Everything)
        });
    let address = server.origin().replace("http://", "");
    let mut search = plant(&address, &gossip);
    let agent_files = ["agent.yaml", "config.yaml", ".env", "server.env"];
    let chain_files = ["chain.yaml", "server.env"];

    for refuses in [Refuses::Nothing, Refuses::Calls] {
        gossip.lock().unwrap().refuses = refuses;
        search.tell(&agent_files);
        search.run("test -v --shard 1/1 --output run.json --junit run.xml --record recorded").exits(1).says("***");
        search.run("test -v --replay recorded --output run.md --baseline run.json");
        search.run("test -v --max-tokens 1").exits(3);
        search.look_at_files();
        search.run("test -v --resume --output run.html").exits(1);
        search.run("rescore -v run.json --output rescored.json").exits(1);
        search.run("merge -v run.json --output merged.md").exits(1);
        search.run("compare -v run.json rescored.json --output compared.md");
        search.run("chat -v").exits(0).says("***");
        search.run("doctor -v").exits(i32::from(refuses != Refuses::Nothing));
        search.view();
        search.serve();
        search.tell(&chain_files);
        search.proxy();
        search.look_at_files();
        fs::write(search.sandbox.path("failing"), "").unwrap();
    }

    gossip.lock().unwrap().refuses = Refuses::Nothing;
    search.tell(&agent_files);
    fs::write(search.sandbox.path("chat.input"), "Use the tools\n/test kept\n").unwrap();
    for arguments in ["chat", "validate -v", "mcp list --all", "mcp list --all --json", "mcp add com.example/notes"] {
        search.run(arguments).exits(0);
    }
    assert!(search.sandbox.read("agent.yaml").contains("kept"));
    search.tell(&["stores.yaml", "config.yaml"]);
    search.run("doctor -v stores.yaml").exits(1);
    search.run("test -v stores.yaml").exits(2);
    search.run("test -v stores.yaml --embedded-index").exits(1);
    search.sandbox = search
        .sandbox
        .env("HOLODECK_SERVE_STORE", format!("postgres://u:serve-store-9xq7@{address}/db?connect_timeout=2"));
    search.run("serve -v -p 0 stores.yaml --embedded-index").exits(1);

    gossip.lock().unwrap().refuses = Refuses::Everything;
    search.tell(&agent_files);
    for arguments in ["test -v", "doctor -v", "chat -v", "mcp search notes"] {
        assert_ne!(search.run(arguments).code, Some(0), "{arguments}");
    }
    fs::write(search.sandbox.path("broken"), "").unwrap();
    search.run("doctor -v").exits(1).says("started with");
    search.tell(&chain_files);
    search.run("proxy chain.yaml --listen 0").exits(3);
    search.run("init --llm openai --vectorstore postgres --mcp github").exits(0);
    search.run("config init --global").exits(0);
    assert_none_left(&search.sandbox);
    search.look_at_files();

    let exports: Vec<_> = server.requests().into_iter().filter(|request| request.path.starts_with("/otlp")).collect();
    assert!(exports.iter().any(|export| export.text.contains("gen_ai.tool.call.result")));
    exports.iter().for_each(|export| search.look(&export.path, &export.text));

    // What the user puts in `args` has to be on that program's command line.
    let command_lines = Vec::from_iter(gossip.lock().unwrap().command_lines.clone()).join("\n");
    assert!(command_lines.contains("--tools env"), "{command_lines}");
    search.look("a command line", &command_lines.replace("args-variable-9xq7", "").replace("args-flag-9xq7", ""));

    let heard = gossip.lock().unwrap().heard.clone();
    for place in [
        "model-key",
        "embedder-key",
        "judge-key",
        "dotenv-azure",
        "source-header",
        "otlp-header",
        "chain-header",
        "chroma-header",
        "file-query",
    ] {
        assert!(heard.contains(&format!("{place}{MARK}")), "{place} was never sent: {heard:?}");
    }
    assert!(search.leaks.is_empty(), "{:#?}", search.leaks);
}
