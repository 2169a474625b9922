//! The programs that are set side by side, each with the same suite in its own format.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::cost::Cost;
use crate::model::Model;

#[derive(Clone, Copy)]
pub(crate) enum Tester {
    HoloDeck,
    Promptfoo,
    BareLoop,
}

#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) cases: usize,
    pub(crate) at_once: usize,
}

/// A program that was built with this one.
pub(crate) fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

impl Tester {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::HoloDeck => "HoloDeck",
            Self::Promptfoo => "promptfoo",
            Self::BareLoop => "A bare `reqwest` loop",
        }
    }

    /// The median of `rounds` runs, each of which must make every call and pass every case.
    pub(crate) fn run(self, job: Job, model: &Model, rounds: usize) -> Cost {
        let folder = tempfile::tempdir().unwrap();
        let mut command = match self {
            Self::HoloDeck => holodeck(job, &model.url, folder.path()),
            Self::Promptfoo => promptfoo(job, &model.url, folder.path()),
            Self::BareLoop => bare_loop(job, &model.url),
        };
        command.current_dir(&folder).env("HOME", folder.path());
        let round = |_| {
            let cost = Cost::of(&command);
            assert!(
                model.was_asked(job.cases),
                "{} did not make each call once",
                self.name()
            );
            cost
        };
        let costs: Vec<_> = (0..rounds).map(round).collect();
        if let Self::HoloDeck = self {
            assert_eq!(
                saved_passes(folder.path()),
                vec![job.cases as u64; rounds],
                "each run is saved"
            );
        }
        Cost::median(&costs)
    }
}

fn write_cases(folder: &Path, job: Job, case: fn(String, String) -> Value) {
    let line = |number| {
        format!(
            "{}\n",
            case(format!("question {number}"), format!("answer {number}"))
        )
    };
    fs::write(
        folder.join("cases.jsonl"),
        (0..job.cases).map(line).collect::<String>(),
    )
    .unwrap();
}

fn holodeck(job: Job, url: &str, folder: &Path) -> Command {
    write_cases(
        folder,
        job,
        |input, answer| json!({"input": input, "assert": [{"equals": answer}]}),
    );
    let agent = json!({
        "name": "bench",
        "model": {"provider": "openai", "name": "scripted", "endpoint": url},
        "instructions": {"inline": "Help."},
        "execution": {"parallel_test_cases": job.at_once},
        "test_cases_file": "cases.jsonl",
    });
    fs::write(folder.join("agent.yaml"), agent.to_string()).unwrap();
    let mut command = Command::new(built("holodeck"));
    command.arg("test");
    command
}

fn saved_passes(folder: &Path) -> Vec<u64> {
    let runs = fs::read_dir(folder.join("results/bench")).unwrap();
    let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    runs.map(|entry| {
        read(entry.unwrap().path())["report"]["summary"]["passed"]
            .as_u64()
            .unwrap()
    })
    .collect()
}

fn promptfoo(job: Job, url: &str, folder: &Path) -> Command {
    write_cases(
        folder,
        job,
        |input, answer| json!({"vars": {"input": input}, "assert": [{"type": "equals", "value": answer}]}),
    );
    let provider =
        json!({"id": "openai:chat:scripted", "config": {"apiBaseUrl": url, "apiKey": "none"}});
    let config =
        json!({"prompts": ["{{input}}"], "providers": [provider], "tests": "file://cases.jsonl"});
    fs::write(folder.join("promptfooconfig.json"), config.to_string()).unwrap();
    let setting = |name| std::env::var(name).expect("benches/runner.sh sets it");
    let mut command = Command::new(setting("NODE"));
    command.arg(setting("PROMPTFOO")).args([
        "eval",
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
        "--no-share",
    ]);
    command.args(["--max-concurrency", &job.at_once.to_string()]);
    for feature in ["TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION"] {
        command.env(format!("PROMPTFOO_DISABLE_{feature}"), "1");
    }
    // It reports that its telemetry is off. The proxy keeps that on this machine, at a path with no model.
    command.env("HTTPS_PROXY", url.trim_end_matches("/v1"));
    command
}

fn bare_loop(job: Job, url: &str) -> Command {
    let mut command = Command::new(built("bench-bare-loop"));
    command.args([url, &job.cases.to_string(), &job.at_once.to_string()]);
    command
}
