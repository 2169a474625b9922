//! A full disk, and output that nobody can take.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use holodeck_mcp_fixtures::program;
use holodeck_testkit::ModelServer;
use serde_json::json;

use crate::processes::assert_none_left;
use crate::support::{Run, Sandbox, binary, echo};

const CASES: usize = 20;

/// Each command that ends by itself and prints something, with its exit code if it cannot print.
const COMMANDS: [(&str, i32); 15] = [
    ("test --junit run.xml", 3),
    ("rescore run.json", 3),
    ("merge run.json", 3),
    ("compare run.json run.json", 3),
    ("chat", 1),
    ("proxy chain.yaml", 3),
    ("doctor", 3),
    ("validate", 3),
    ("schema", 3),
    ("completions bash", 3),
    ("mcp list", 3),
    ("init --force", 3),
    ("config init --project --force", 3),
    ("--help", 3),
    ("--version", 3),
];

/// An agent with a tool server, a chain, what to say to each, and a finished run.
fn project(model: &ModelServer) -> Sandbox {
    let server = format!("name: s, command: '{}'", program().display());
    let case =
        |index| format!("  - {{name: c{index}, input: c{index}, assert: [equals: c{index}]}}\n");
    let rest = format!(
        "tools: [{{type: mcp, {server}}}]\ntest_cases:\n{}",
        (0..CASES).map(case).collect::<String>()
    );
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "count", "arguments": {}}}),
    ];
    let sandbox = Sandbox::agent(model, &rest)
        .file(
            "chain.yaml",
            format!("servers: [{{{server}}}]\nmiddleware: [record: taped]"),
        )
        .file(
            "logged.yaml",
            format!("servers: [{{{server}}}]\nmiddleware: [log: {{file: calls.jsonl}}]"),
        )
        .file(
            "proxy.input",
            messages.map(|message| format!("{message}\n")).concat(),
        )
        .file("chat.input", "Hello\n/save talk --force\n/test greeting\n");
    sandbox
        .run("test --shard 1/1 --output run.json --record recorded")
        .exits(0);
    sandbox
}

fn finish(sandbox: &Sandbox, arguments: &str, command: &mut Command) -> Run {
    let input =
        File::open(sandbox.path(&format!("{}.input", arguments.split(' ').next().unwrap())));
    let run = Run::from(
        command
            .stdin(input.map_or(Stdio::null(), Stdio::from))
            .output()
            .unwrap(),
    );
    assert_none_left(sandbox);
    println!("holodeck {arguments}");
    run.never_says("panicked")
}

fn full() -> Stdio {
    File::options()
        .write(true)
        .open("/dev/full")
        .unwrap()
        .into()
}

fn closed() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

/// Runs a command whose files cannot grow past this many blocks of 512 bytes. Without its
/// signal, that limit fails a write as a full disk does.
fn with_room(blocks: usize, sandbox: &Sandbox, arguments: &str) -> Run {
    let mut command = sandbox.program("sh");
    command.args([
        "-c",
        &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {arguments}"),
        &binary(),
    ]);
    finish(sandbox, arguments, &mut command)
}

fn contents(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    sandbox
        .files_in("")
        .into_iter()
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[test]
fn output_that_is_lost_is_an_error() {
    let model = echo();
    let sandbox = project(&model);
    for (arguments, code) in COMMANDS {
        finish(
            &sandbox,
            arguments,
            sandbox.command(arguments).stdout(full()),
        )
        .exits(code)
        .says("No space left");
    }
}

#[test]
fn a_reader_that_has_gone_changes_no_verdict() {
    let model = echo();
    let sandbox = project(&model).file("chat.input", "Hello\n");
    for (arguments, _) in COMMANDS {
        finish(
            &sandbox,
            arguments,
            sandbox.command(arguments).stdout(closed()),
        )
        .exits(0)
        .never_says("error");
        finish(
            &sandbox,
            arguments,
            sandbox.command(arguments).stderr(full()),
        )
        .exits(0);
    }
    let sandbox = sandbox.edit("equals: c19", "equals: other");
    for (arguments, code) in [
        ("test --output run.json", 1),
        ("test --output /dev/stdout", 3),
        ("test none.yaml", 2),
    ] {
        finish(
            &sandbox,
            arguments,
            sandbox.command(arguments).stdout(closed()).stderr(closed()),
        )
        .exits(code);
    }
    assert_eq!(sandbox.json("run.json")["summary"]["passed"], CASES - 1);
}

#[test]
fn a_full_disk_damages_no_file_and_leaves_no_stub() {
    let model = echo();
    let sandbox = project(&model)
        .file("config.yaml", "# mine\n")
        .file("my-agent/agent.yaml", "# mine\n");
    let sandbox = sandbox.file("old.json", "{}").file("calls.jsonl", "{}\n");
    finish(&sandbox, "proxy", &mut sandbox.command("proxy chain.yaml")).exits(0);
    let before = contents(&sandbox);
    for (arguments, code) in [
        ("test --output old.json", 3),
        ("test --record recorded", 3),
        ("rescore run.json --output old.json", 3),
        ("merge run.json --output old.json", 3),
        ("merge run.json --output run.md", 3),
        ("merge run.json --output run.html", 3),
        ("merge run.json --junit run.xml", 3),
        ("compare run.json run.json --output change.md", 3),
        ("proxy chain.yaml", 3),
        ("init --force", 1),
        ("config init --project --force", 1),
        // These say so and go on.
        ("chat", 0),
        ("proxy logged.yaml", 0),
    ] {
        with_room(0, &sandbox, arguments)
            .exits(code)
            .says("File too large");
        let after = contents(&sandbox);
        let changed: Vec<_> = before
            .keys()
            .chain(after.keys())
            .filter(|path| before.get(*path) != after.get(*path))
            .collect();
        assert!(changed.is_empty(), "`{arguments}` changed {changed:?}");
    }
}

#[test]
fn a_run_that_fills_the_disk_at_any_point_can_be_resumed() {
    let model = echo();
    let sandbox = project(&model);
    let whole = fs::metadata(&sandbox.saved_runs()[0]).unwrap().len() as usize / 512;
    // From the first results to the end of the saved run, which is written last.
    for blocks in [4, whole / 4, whole / 2, whole - 2] {
        fs::remove_dir_all(sandbox.path("results")).unwrap();
        let asked = model.request_count();
        with_room(blocks, &sandbox, "test --output new.json")
            .exits(3)
            .says("File too large");
        with_room(blocks, &sandbox, "test --resume")
            .exits(3)
            .says("File too large");
        sandbox.run("test --resume --output new.json").exits(0);
        assert_eq!(
            (sandbox.statuses(), sandbox.files_in("results").len()),
            (["passed"; CASES].join(" "), 1)
        );
        assert_eq!(sandbox.json("new.json")["summary"]["passed"], CASES);
        // Each stop may cost the case that could not be kept, and the one that had begun.
        assert!(model.request_count() - asked <= CASES + 4);
    }
}

#[test]
fn an_index_that_was_cut_short_is_made_again() {
    let model = crate::support::caller();
    let rest = format!(
        "embedding_provider: {{provider: openai, name: e, endpoint: '{}'}}\n\
         tools: [{{type: vectorstore, name: faq, description: d, source: docs}}]\n\
         test_cases: [{{input: 'faq_search {{\"query\": \"tides\"}}', assert: [contains: noon]}}]",
        model.url()
    );
    let sandbox = Sandbox::agent(&model, &rest).file("docs/a.md", "The tides turn at noon.");
    let sandbox = (0..50).fold(sandbox, |sandbox, page| {
        sandbox.file(&format!("docs/{page}.md"), format!("Page {page}"))
    });
    with_room(1, &sandbox, "test")
        .exits(3)
        .says("File too large");
    sandbox.run("test").exits(0);
}
