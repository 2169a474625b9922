//! What the Dockerfile installs.

use super::{OUT, dockerfile};
use crate::support::{Run, Sandbox, echo, repository};

/// Agents, their files, and what their Dockerfiles have and lack.
fn each_runtime(mut visit: impl FnMut(&Sandbox, &str, &[&str], &[&str])) {
    let model = echo();
    let server = |command: &str| format!("tools: [{{type: mcp, name: s, command: {command}}}]");
    let function = "tools: [{type: function, name: f, file: tool.py, function: f}]".to_owned();
    let mut case =
        |rest: String, files: &[(&str, &str)], flags: &str, has: &[&str], lacks: &[&str]| {
            let sandbox = files
                .iter()
                .fold(Sandbox::agent(&model, &rest), |it, (name, text)| {
                    it.file(name, text)
                });
            let sandbox = match rest.starts_with("claude") {
                true => sandbox.edit("provider: openai", "provider: anthropic"),
                false => sandbox,
            };
            let listed = sandbox
                .run(&format!("deploy build {flags}"))
                .exits(0)
                .stdout;
            visit(
                &sandbox,
                &(dockerfile(&sandbox) + listed.as_str()),
                has,
                lacks,
            );
        };
    let plain = ["FROM debian:", "EXPOSE 8000", "-e OPENAI_API_KEY"];
    case(
        String::new(),
        &[],
        "",
        &plain,
        &["python", "node", "--protocol"],
    );
    case(
        "deployment: {port: 9000, protocol: ag-ui}".into(),
        &[],
        "--holodeck-image example.com/holodeck:2",
        &[
            "FROM example.com/holodeck:2 AS",
            "9000/health",
            r#""9000", "--protocol", "ag-ui""#,
        ],
        &["--chmod"],
    );
    let pip = [
        ("tool.py", ""),
        ("requirements.txt", "-r base.txt"),
        ("base.txt", ""),
        (".python-version", "3.11.7"),
    ];
    case(
        function.clone(),
        &pip,
        "",
        &[
            "FROM python:3.11-",
            r#""-r", "/agent/requirements.txt""#,
            "agent/base.txt",
        ],
        &["node", " uv"],
    );
    let locked = [
        ("tool.py", "import shop"),
        ("src/shop.py", ""),
        ("pyproject.toml", ""),
        ("uv.lock", ""),
    ];
    case(
        function,
        &locked,
        "",
        &[r#""uv", "sync""#, "agent/uv.lock", "PYTHONPATH=/agent/src"],
        &[],
    );
    case(
        server("uvx"),
        &[],
        "",
        &["FROM python:", "install --no-cache-dir uv"],
        &["node"],
    );
    case(
        server("python3, args: [-m, app]"),
        &[("app/__main__.py", "")],
        "",
        &["agent/app/__main__.py"],
        &[],
    );
    let node = [
        (
            "s/main.mjs",
            "import a from './a'; const b = require(\"../b.json\")",
        ),
        ("s/a.js", ""),
        ("b.json", ""),
        (
            "s/package.json",
            r#"{"dependencies": {"cookie": "^0.7.1"}}"#,
        ),
        ("s/package-lock.json", "{}"),
        ("s/node_modules/cookie/index.js", ""),
    ];
    let has = [
        "FROM node:",
        r#""ci", "--omit=dev", "--prefix", "/agent/s""#,
        "agent/s/a.js",
        "agent/b.json",
    ];
    case(
        server("node, args: [s/main.mjs, s]"),
        &node,
        "",
        &has,
        &["python", "node_modules"],
    );
    let script = [
        (
            "run",
            "#!/usr/bin/env bash\n# Not perl.\npython3 x.py | jq .\n",
        ),
        ("x.py", ""),
    ];
    case(
        server("./run"),
        &script,
        "",
        &["FROM python:", "tini jq", "agent/x.py"],
        &["perl"],
    );
    case(
        "claude: {}".into(),
        &[],
        "",
        &[
            "FROM node:",
            "@anthropic-ai/claude-code",
            "-e ANTHROPIC_API_KEY",
        ],
        &[],
    );
}

#[test]
fn the_image_has_the_runtimes_that_the_tools_need() {
    each_runtime(|_, text, has, lacks| {
        for part in has {
            assert!(text.contains(part), "{part} is not in {text}");
        }
        for part in lacks {
            assert!(!text.contains(part), "{part} is in {text}");
        }
    });
}

#[test]
#[ignore = "needs hadolint; .ci/run runs it"]
fn every_dockerfile_passes_hadolint() {
    let hadolint = std::env::var("HOLODECK_TEST_HADOLINT").expect("source .ci/peers/deploy.sh");
    let lint = |sandbox: &Sandbox, file: &str| {
        Run::from(sandbox.program(&hadolint).arg(file).output().unwrap())
    };
    each_runtime(|sandbox, _, _, _| drop(lint(sandbox, &format!("{OUT}/Dockerfile")).exits(0)));
    let sandbox = Sandbox::new().file("wrong", "FROM debian:13\nWORKDIR here\n");
    lint(&sandbox, repository().join("Dockerfile").to_str().unwrap()).exits(0);
    lint(&sandbox, "wrong").exits(1).says("DL3000");
}
