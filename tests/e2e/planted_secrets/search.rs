//! Runs commands among planted secrets, and notes where one comes out.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use holodeck_mcp_fixtures::program;
use serde_json::{Value, json};

use super::gossip::{Gossip, secrets_in};
use crate::listening::{Listening, ask};
use crate::support::{Run, Sandbox, repository, signal};
use crate::telemetry_decoded::gunzip;

pub(super) struct Search {
    pub(super) sandbox: Sandbox,
    pub(super) gossip: Arc<Mutex<Gossip>>,
    /// The lines of the files in which the secrets were planted.
    pub(super) planted: BTreeSet<String>,
    pub(super) leaks: BTreeSet<String>,
}

impl Search {
    pub(super) fn look(&mut self, place: &str, text: &str) {
        let logins = self.gossip.lock().unwrap().logins.clone();
        for line in text.lines().filter(|line| !self.planted.contains(*line)) {
            let found = secrets_in(line)
                .chain(logins.iter().filter(|login| line.contains(*login)).cloned());
            self.leaks
                .extend(found.map(|secret| format!("{secret} in {place}")));
        }
    }

    pub(super) fn look_at_run(&mut self, arguments: &str, run: Run) -> Run {
        println!("$ holodeck {arguments}: {:?}", run.code);
        self.look(
            &format!("the output of `{arguments}`"),
            &format!("{}\n{}", run.stdout, run.stderr),
        );
        run
    }

    pub(super) fn run(&mut self, arguments: &str) -> Run {
        let input = File::open(self.sandbox.path("chat.input")).unwrap();
        let run = self
            .sandbox
            .command(arguments)
            .stdin(input)
            .output()
            .unwrap()
            .into();
        self.look_at_run(arguments, run)
    }

    pub(super) fn look_at_files(&mut self) {
        for path in self.sandbox.files_in("") {
            let place = path
                .strip_prefix(self.sandbox.path(""))
                .unwrap()
                .display()
                .to_string();
            let bytes = fs::read(&path).unwrap();
            let bytes = if bytes.starts_with(&[0x1f, 0x8b]) {
                gunzip(&bytes)
            } else {
                bytes
            };
            // What waits for Azure Monitor names its resource, as the protocol requires.
            self.look(
                &place,
                &String::from_utf8_lossy(&bytes).replace(r#""iKey":"azure-monitor-9xq7""#, ""),
            );
            self.look("a file's name", &place);
        }
    }

    /// Has the server repeat the secrets of these files, and of the environment.
    pub(super) fn tell(&self, files: &[&str]) {
        let texts = files
            .iter()
            .chain(&["variables"])
            .map(|file| self.sandbox.read(file));
        let secrets: Vec<_> = texts
            .flat_map(|text| secrets_in(&text).collect::<Vec<_>>())
            .collect();
        self.gossip.lock().unwrap().knows = secrets.join(" ");
    }

    pub(super) fn serve(&mut self) {
        let messages = json!([{"role": "user", "id": "m", "content": "Use the tools"}]);
        let rest = json!({"message": "Use the tools"});
        for (protocol, path, body) in [
            ("rest", "/agent/Shop/chat", rest.clone()),
            ("rest", "/agent/Shop/chat/stream", rest.clone()),
            (
                "ag-ui",
                "/awp",
                json!({"threadId": "t", "runId": "r", "messages": messages}),
            ),
            (
                "openai",
                "/v1/chat/completions",
                json!({"model": "Shop", "messages": messages, "stream": true}),
            ),
            ("mcp", "/mcp", tool_call("Shop", &rest)),
        ] {
            let arguments = format!("serve -v -p 0 --protocol {protocol}");
            let served = Listening::start(&self.sandbox, &arguments);
            let answer = post(&format!("{}{path}", served.origin), "serve-web-9xq7", &body);
            assert!(answer.contains("***"), "{path}: {answer}");
            self.look(path, &answer);
            for path in ["/health", "/tools", "/openapi.json"] {
                let url = format!("{}{path}", served.origin);
                self.look(
                    path,
                    &ask(|client| client.get(url).bearer_auth("serve-bare-9xq7")).1,
                );
            }
            self.look_at_run(&arguments, served.stop()).exits(0);
        }
    }

    /// The proxy hands its client what the servers said, so that alone is not searched.
    pub(super) fn proxy(&mut self) {
        let proxy = Listening::start(&self.sandbox, "proxy chain.yaml --listen 0");
        for tool in ["env", "tell", "program"] {
            post(
                &format!("{}/mcp", proxy.origin),
                "chain-auth-9xq7",
                &tool_call(tool, &json!({})),
            );
        }
        self.look_at_run("proxy", proxy.stop());
        assert!(
            self.sandbox.read("calls.jsonl").contains("***")
                && self.sandbox.files_in("taped").len() >= 3
        );
    }

    pub(super) fn view(&mut self) {
        let mut child = self
            .sandbox
            .command("test view --port 0 --no-browser")
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let origin = format!("http://{}", line.split('/').nth(2).unwrap());
        let runs = self.sandbox.saved_runs();
        let run = runs.first().unwrap().file_name().unwrap().to_str().unwrap();
        let pages = ["/", "/runs", &format!("/runs/{run}")]
            .map(|path| ask(|client| client.get(format!("{origin}{path}"))));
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
        let Some(tool) = body["params"]["name"].as_str() else {
            return request;
        };
        let request = request
            .header("accept", "application/json, text/event-stream")
            .header("mcp-name", tool);
        request
            .header("mcp-method", "tools/call")
            .header("mcp-protocol-version", "2026-07-28")
    });
    answer
}

pub(super) fn plant(mut sandbox: Sandbox, address: &str, gossip: &Arc<Mutex<Gossip>>) -> Search {
    let mut planted = BTreeSet::new();
    for entry in repository()
        .join("tests/fixtures/planted")
        .read_dir()
        .unwrap()
        .flatten()
    {
        let text = fs::read_to_string(entry.path())
            .unwrap()
            .replace("SERVER", address);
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
        .file(
            "chat.input",
            "Use the tools\n/history\n/tools\n/save talk --force\n",
        );
    gossip.lock().unwrap().folder = sandbox.path("");
    Search {
        sandbox,
        gossip: gossip.clone(),
        planted,
        leaks: BTreeSet::new(),
    }
}
