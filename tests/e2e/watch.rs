//! `test --watch`. To show that a change starts no run, a later one that does must be the only one named.

use std::fs::{self, File};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{ModelServer, Reply};
use tempfile::NamedTempFile;

use crate::processes::assert_none_left;
use crate::support::{Sandbox, caller, echo, signal};

const WAITING: &str = "Press Ctrl-C to stop.\n";
const CASE: &str = "test_cases: [{input: a, assert: [equals: a]}]";

struct Watching {
    child: Child,
    output: NamedTempFile,
    /// How much of the output has been given out.
    seen: usize,
}

impl Watching {
    fn start(sandbox: &Sandbox, flags: &str) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(output.path()).unwrap();
        let mut command = sandbox.command(&format!("test --watch {flags}"));
        let child = command.stdout(file()).stderr(file()).spawn().unwrap();
        let seen = 0;
        Self {
            child,
            output,
            seen,
        }
    }

    fn unseen(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()[self.seen..]).into_owned()
    }

    /// Waits until it is idle again, and checks the exit codes of the runs on the way.
    #[track_caller]
    fn runs(&mut self, codes: &[i32]) -> String {
        wait_until("it waits for changes", || {
            self.unseen().contains(WAITING) || self.child.try_wait().unwrap().is_some()
        });
        let text = self.unseen();
        let text = &text[..text.find(WAITING).expect(&text) + WAITING.len()];
        self.seen += text.len();
        let endings = text.split("ended with exit code ").skip(1);
        let code = |rest: &str| rest.split('.').next().unwrap().parse::<i32>().unwrap();
        assert_eq!(Vec::from_iter(endings.map(code)), codes, "{text}");
        text.to_owned()
    }

    /// One run follows, for a change to `name` alone.
    #[track_caller]
    fn runs_for(&mut self, name: &str, code: i32) -> String {
        let text = self.runs(&[code]);
        assert!(text.starts_with(&format!("\n{name} changed.")), "{text}");
        text
    }

    fn end(&mut self) -> (Option<i32>, String) {
        wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap().code(), self.unseen())
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// As editors do: the new text takes the place of the old file.
fn save(sandbox: &Sandbox, name: &str, text: &str) {
    let (draft, path) = (sandbox.path(".draft"), sandbox.path(name));
    fs::write(&draft, text).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::rename(draft, path).unwrap();
}

fn save_again(sandbox: &Sandbox, name: &str) {
    save(sandbox, name, &sandbox.read(name));
}

#[test]
fn each_kind_of_input_starts_a_run_and_nothing_else_does() {
    let model = caller();
    let rest = "
        tools:
          - {type: command, name: t, description: d, command: sh, args: [tool.sh, data.json]}
          - {type: vectorstore, name: faq, description: d, source: docs}
        test_cases_file: cases.yaml";
    let cases = "
- {input: 't {}', assert: [equals: one], workspace: shop}
- {input: a, assert: [contains: a], files: [{path: note.txt, type: text}]}
- {input: a, evaluations: [{type: command, command: sh, args: [grade.sh]}]}";
    let sandbox = Sandbox::agent(&model, rest)
        .edit("inline: Help.", "file: prompt.md")
        .file("prompt.md", "Help.")
        .file("cases.yaml", cases)
        .file("tool.sh", ". ./lib/word.sh")
        .file("lib/word.sh", "echo one")
        .file("grade.sh", "echo true")
        .file("data.json", "{}")
        .file("note.txt", "a")
        .file("shop/a.txt", "a")
        .file("docs/a.md", "Tides.");
    let flags = "--output docs/r.json --junit shop/r.xml --record docs/tapes";
    let mut watch = Watching::start(&sandbox, flags);
    assert!(watch.runs(&[0]).contains("may cost money"));
    for name in [
        "agent.yaml",
        "prompt.md",
        "cases.yaml",
        "tool.sh",
        "grade.sh",
        "data.json",
        "note.txt",
        "shop/a.txt",
        "docs/a.md",
    ] {
        for other in ["README.md", "docs/.a.md.swp", "shop/__pycache__/a.pyc"] {
            save(&sandbox, other, name);
        }
        save_again(&sandbox, name);
        watch.runs_for(name, 0);
    }
    for (name, text) in [(".env", "A=1"), ("docs/new/b.md", "Fees.")] {
        save(&sandbox, name, text);
        watch.runs_for(name, 0);
    }
    fs::remove_file(sandbox.path("lib/word.sh")).unwrap();
    watch.runs_for("lib/word.sh", 1);
    save(&sandbox, "lib/word.sh", "echo one");
    watch.runs_for("lib/word.sh", 0);

    signal(&watch.child, "INT");
    assert_eq!(watch.end(), (Some(130), String::new()));
}

#[test]
fn a_broken_file_shows_its_error_and_mending_it_starts_a_run() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASE);
    let sound = sandbox.read("agent.yaml");
    let sandbox = sandbox.file("agent.yaml", "name: [");
    let mut watch = Watching::start(&sandbox, "");
    assert!(watch.runs(&[2]).contains("error: agent.yaml:"));

    let naming = sound.replace("inline: Help.", "file: texts/prompt.md");
    save(&sandbox, "agent.yaml", &naming);
    assert!(watch.runs_for("agent.yaml", 2).contains("no such file"));
    save(&sandbox, "texts/prompt.md", "Help.");
    watch.runs_for("texts/prompt.md", 0);

    fs::remove_file(sandbox.path("agent.yaml")).unwrap();
    watch.runs_for("agent.yaml", 2);
    save(&sandbox, "agent.yaml", &sound);
    watch.runs_for("agent.yaml", 0);
    assert_eq!(model.request_count(), 2);
}

#[test]
fn an_edit_during_a_run_starts_another() {
    let agent = Arc::new(OnceLock::<std::path::PathBuf>::new());
    let (path, is_edited) = (agent.clone(), AtomicBool::new(false));
    let model = ModelServer::start(move |_| {
        if !is_edited.swap(true, Ordering::SeqCst) {
            let path = path.get().unwrap();
            let text = fs::read_to_string(path).unwrap();
            fs::write(path, text.replace("equals: a", "equals: b")).unwrap();
        }
        Reply::text("a")
    });
    let sandbox = Sandbox::agent(&model, CASE);
    agent.set(sandbox.path("agent.yaml")).unwrap();
    Watching::start(&sandbox, "").runs(&[0, 1]);
}

#[test]
fn what_a_tool_writes_starts_no_endless_chain_of_runs() {
    for (written, first) in [("notes.txt", &[0][..]), ("docs/a.md", &[0, 0, 0][..])] {
        let model = caller();
        let rest = format!(
            "
            tools:
              - {{type: command, name: t, description: d, command: tee, args: [-a, {written}]}}
              - {{type: vectorstore, name: faq, description: d, source: docs}}
            test_cases: [{{input: 't {{}}', expected_tools: [t]}}]"
        );
        let sandbox = Sandbox::agent(&model, &rest).file("docs/a.md", "Tides.");
        let mut watch = Watching::start(&sandbox, "");
        let note = format!("{written} changed during the run");
        assert!(watch.runs(first).contains(&note));
        save_again(&sandbox, "agent.yaml");
        assert!(watch.runs_for("agent.yaml", 0).contains(&note));
    }
}

#[test]
fn its_own_output_in_a_watched_file_starts_no_endless_chain_of_runs() {
    let model = echo();
    let cases = "test_cases: [{input: a, workspace: ., assert: [equals: a]}]";
    let sandbox = Sandbox::agent(&model, cases).file("out.txt", "");
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = sandbox.command("test --watch");
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    let mut child = command.spawn().unwrap();
    let mut out = File::create(sandbox.path("out.txt")).unwrap();
    std::thread::spawn(move || std::io::copy(&mut reader, &mut out));
    wait_until("it waits", || sandbox.read("out.txt").contains(WAITING));
    let comes_to_rest = (0..10).any(|_| {
        let before = model.request_count();
        std::thread::sleep(std::time::Duration::from_secs(3));
        model.request_count() == before
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(comes_to_rest, "{}", sandbox.read("out.txt"));
}

#[test]
#[cfg(target_os = "linux")]
fn its_own_output_starts_no_run_wherever_a_pipeline_writes_it() {
    let model = echo();
    let cases = "test_cases: [{input: a, workspace: ., assert: [equals: a]}]";
    let sandbox = Sandbox::agent(&model, cases).file("out.txt", "");
    let (reader, writer) = std::io::pipe().unwrap();
    let mut pipeline = sandbox.program("sh");
    pipeline.args(["-c", "tee out.txt | cat > copy.txt"]);
    let mut pipeline = pipeline.stdin(reader).spawn().unwrap();
    let mut child = (sandbox.command("test --watch"))
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let waits = |count| {
        let is_idle = || sandbox.read("out.txt").matches(WAITING).count() >= count;
        wait_until("it waits", is_idle);
    };
    waits(1);
    save(&sandbox, "mine.txt", "a");
    waits(2);
    child.kill().unwrap();
    child.wait().unwrap();
    pipeline.wait().unwrap();
    let output = sandbox.read("copy.txt");
    assert!(output.contains("\nmine.txt changed."), "{output}");
    assert_eq!(model.request_count(), 2, "{output}");
}

#[test]
fn a_file_that_a_search_passes_over_counts_only_in_a_workspace() {
    let model = echo();
    let rest = "tools: [{type: vectorstore, name: faq, description: d, source: docs}]
test_cases: [{input: a, workspace: docs/, assert: [equals: a]}]";
    let sandbox = Sandbox::agent(&model, rest).file("docs/a.md", "Tides.");
    let mut watch = Watching::start(&sandbox, "");
    watch.runs(&[0]);
    save(&sandbox, "docs/map.png", "a");
    watch.runs_for("docs/map.png", 0);

    let searching = sandbox.read("agent.yaml").replace("workspace: docs/,", "");
    save(&sandbox, "agent.yaml", &searching);
    watch.runs_for("agent.yaml", 0);
    save(&sandbox, "docs/map.png", "b");
    save(&sandbox, "docs/B.MD", "Fees.");
    watch.runs_for("docs/B.MD", 0);
}

#[test]
fn a_data_file_that_is_made_later_starts_a_run() {
    let target = "target: {command: sh, args: [-c, 'cat $0 || echo none', data/answer.txt]}";
    let sandbox = Sandbox::new()
        .file("agent.yaml", format!("name: a\n{target}\n{CASE}"))
        .file("data/other.txt", "");
    let mut watch = Watching::start(&sandbox, "");
    watch.runs(&[1]);
    fs::write(sandbox.path("data/answer.txt"), "a").unwrap();
    watch.runs_for("data/answer.txt", 0);
}

#[test]
fn the_code_of_a_target_is_watched() {
    let agent = format!("name: a\ntarget: {{command: sh, args: [main.sh]}}\n{CASE}");
    let sandbox = Sandbox::new()
        .file("agent.yaml", agent)
        .file("main.sh", "for part in parts/*; do . ./$part; done")
        .file("parts/a.sh", "echo a");
    let mut watch = Watching::start(&sandbox, "");
    watch.runs(&[0]);
    save(&sandbox, "parts/b.sh", "echo b");
    watch.runs_for("parts/b.sh", 1);
}

#[test]
fn a_replay_follows_its_recordings_and_costs_nothing() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASE);
    sandbox.run("test --record tapes").exits(0);
    let mut watch = Watching::start(&sandbox, "--replay tapes");
    let first = watch.runs(&[0]);
    assert!(!first.contains("money") && !first.contains("so far"));
    fs::rename(sandbox.path("tapes"), sandbox.path("away")).unwrap();
    watch.runs(&[2]);
    fs::rename(sandbox.path("away"), sandbox.path("tapes")).unwrap();
    watch.runs(&[0]);
    assert_eq!(model.request_count(), 1);
}

#[test]
fn a_budget_is_for_all_the_runs_together() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASE);
    sandbox.run("test").exits(0);
    let usage = &sandbox.results()[0]["token_usage"];
    let each = usage["total_tokens"].as_u64().unwrap();
    let mut watch = Watching::start(&sandbox, &format!("--max-tokens {}", 2 * each));
    let first = watch.runs(&[0]);
    assert!(first.contains(&format!("All runs so far: {each} tokens.")));
    save_again(&sandbox, "agent.yaml");
    let (code, text) = watch.end();
    assert_eq!((code, model.request_count()), (Some(3), 3), "{text}");
    assert!(text.contains(&format!("the watch has ended: {} tokens", 2 * each)));

    let (code, text) = Watching::start(&sandbox, "--max-cost 1").end();
    assert_eq!(code, Some(3), "{text}");
    assert!(text.contains("the watch has ended: --max-cost cannot be kept"));
}

#[test]
fn a_signal_during_a_run_leaves_no_process() {
    for (name, code) in [("INT", Some(130)), ("TERM", Some(130)), ("KILL", None)] {
        let model = caller();
        let rest = "
            tools: [{type: command, name: t, description: d, command: sh, args: [-c, 'touch began; sleep 600']}]
            test_cases: [{input: a, assert: [equals: a]}, {input: 't {}', expected_tools: [t]}]";
        let sandbox = Sandbox::agent(&model, rest);
        let temporary = sandbox.path("").display().to_string();
        let sandbox = sandbox.env("TMPDIR", temporary);
        let mut watch = Watching::start(&sandbox, "");
        wait_until("the tool runs", || sandbox.path("began").exists());
        signal(&watch.child, name);
        assert_eq!(watch.end().0, code);
        assert_none_left(&sandbox);
        if code.is_some() {
            assert_eq!(sandbox.statuses(), "passed");
        }
    }
}

#[test]
fn what_cannot_be_watched_is_refused() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, CASE);
    for (words, cause) in [
        ("--resume", "cannot be used with"),
        ("--shard 1/2", "cannot be used with"),
        ("--force-ingest", "cannot be used with"),
        ("agnet.yaml", "agnet.yaml: no such file"),
    ] {
        let (code, text) = Watching::start(&sandbox, words).end();
        assert!(code == Some(2) && text.contains(cause), "{text}");
    }
    assert_eq!(model.request_count(), 0);
}
