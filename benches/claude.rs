//! The time of a case on `provider: anthropic`, beside the CLI doing the same by itself.
//! docs/figures.md has the command and the results.

#![allow(
    clippy::expect_used,
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "this is a benchmark"
)]

use std::fs;
use std::io::Write;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

const CASES: usize = 20;
const ROUNDS: usize = 5;
const MAX_RATIO: f64 = 1.1;
const MODEL: &str = "claude-sonnet-4-5";

/// A name, whether the case calls a stdio server's tool, and whether the CLI's `--bare` fits it.
const SCENARIOS: [(&str, bool, bool); 3] = [
    ("a reply", false, true),
    ("a stdio server and a tool call", true, false),
    ("the same with disable_default_hooks", true, true),
];

struct Bench<'a> {
    cli: &'a str,
    model: ModelServer,
    folder: TempDir,
    has_server: bool,
    is_bare: bool,
}

impl Bench<'_> {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.folder.path());
        command
            .env("ANTHROPIC_API_KEY", "dummy")
            .env("ANTHROPIC_BASE_URL", self.model.origin());
        command
    }

    /// One `holodeck test` of all the cases, its own start and report included.
    fn holodeck(&self) {
        let server =
            json!({"type": "mcp", "name": "calc", "command": holodeck_mcp_fixtures::program()});
        let cases = (0..CASES)
            .map(|number| json!({"name": format!("case {number}"), "input": "Add", "assert": [{"equals": "5"}]}));
        let agent = json!({
            "name": "bench",
            "model": {"provider": "anthropic", "name": MODEL, "options": {"cli_path": self.cli}},
            "instructions": {"inline": "Help."},
            "claude": {"disable_default_hooks": self.has_server && self.is_bare},
            "tools": Value::from_iter(self.has_server.then_some(server)),
            "test_cases": cases.collect::<Value>(),
        });
        fs::write(self.folder.path().join("agent.yaml"), agent.to_string()).unwrap();
        let output = self
            .command(env!("CARGO_BIN_EXE_holodeck-under-test"))
            .arg("test")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// One run of the CLI for each case, with the fewest flags that do the same work.
    fn cli_alone(&self) {
        let mut command = self.command(self.cli);
        command
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        command.args([
            "--print",
            "--tools=",
            "--setting-sources=",
            "--strict-mcp-config",
            "--no-session-persistence",
        ]);
        command
            .args([
                "--system-prompt=Help.",
                "--thinking=disabled",
                "--model",
                MODEL,
            ])
            .args(self.is_bare.then_some("--bare"));
        if self.has_server {
            let servers =
                json!({"mcpServers": {"calc": {"command": holodeck_mcp_fixtures::program()}}});
            command.args([
                "--allowedTools=mcp__calc",
                "--permission-mode=dontAsk",
                &format!("--mcp-config={servers}"),
            ]);
        }
        for _ in 0..CASES {
            let mut child = command.spawn().unwrap();
            child.stdin.take().unwrap().write_all(b"Add").unwrap();
            assert_eq!(child.wait_with_output().unwrap().stdout, b"5\n");
        }
    }

    fn milliseconds_per_case(&self, run: fn(&Self)) -> f64 {
        let (start, before) = (Instant::now(), self.model.request_count());
        run(self);
        assert_eq!(
            self.model.request_count() - before,
            CASES * (1 + usize::from(self.has_server))
        );
        start.elapsed().as_secs_f64() * 1000.0 / CASES as f64
    }
}

fn model() -> ModelServer {
    ModelServer::start(|request| match request.tool_results().pop() {
        Some(sum) => Reply::text(sum),
        None if request.tool_names().is_empty() => Reply::text("5"),
        None => Reply::call("add", json!({"a": 2, "b": 3})),
    })
    .without_recording()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> ExitCode {
    let mut is_on_target = true;
    let cli = std::env::var("HOLODECK_TEST_CLAUDE")
        .expect("HOLODECK_TEST_CLAUDE is not set; source .ci/peers/claude.sh");
    println!("| Case | HoloDeck | The CLI alone | Ratio |\n|---|--:|--:|--:|");
    for (name, has_server, is_bare) in SCENARIOS {
        let bench = || Bench {
            cli: &cli,
            model: model(),
            folder: TempDir::new().unwrap(),
            has_server,
            is_bare,
        };
        let (ours, theirs) = (bench(), bench());
        // In turns: side by side they would share the cores, which draws any ratio towards 1.
        let round = |_| {
            [
                ours.milliseconds_per_case(Bench::holodeck),
                theirs.milliseconds_per_case(Bench::cli_alone),
            ]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [ours, theirs] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
        let ratio = median(rounds.iter().map(|[ours, theirs]| ours / theirs));
        println!("| {name} | {ours:.0} ms | {theirs:.0} ms | {ratio:.2} |");
        is_on_target &= ratio <= MAX_RATIO;
    }
    if is_on_target {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
