//! The manual's commands, run as they are written.

use std::net::TcpListener;

use holodeck_testkit::{ModelServer, OtlpReceiver, Reply, Signal};
use serde_json::json;

use super::{blocks, pages};
use crate::first_run::shipped;
use crate::stores::Postgres;
use crate::support::{HOLODECK, Run, repository};

/// A block that starts so builds or installs something.
const NOT_RUN: [&str; 4] = ["cargo ", "docker ", "npm ", "source .ci/"];

/// A command that serves goes to the background, and must end well when its block does.
const PRELUDE: &str = r#"
set -e
servers=()
holodeck() {
    case "$*" in
        serve*) ;;
        "test view"*) set -- "$@" --no-browser ;;
        *) "$HOLODECK" "$@"; return ;;
    esac
    "$HOLODECK" "$@" --port "$PORT" >>served.log 2>&1 &
    servers+=($!)
    until command curl -s -o /dev/null "http://127.0.0.1:$PORT/"; do kill -0 $!; sleep 0.05; done
}
curl() { command curl --silent --fail "$@"; }
trap 'for server in "${servers[@]}"; do kill "$server"; wait "$server" || [ $? = 130 ] || { cat served.log; exit 1; }; done' EXIT
"#;

/// Answers the cases of the README's agent.
fn shop_model() -> ModelServer {
    ModelServer::start(|request| {
        let (input, results) = (request.last_user_text(), request.tool_results());
        match input.split_once("order ").filter(|_| results.is_empty()) {
            Some((_, id)) => Reply::call(
                "lookup_order",
                json!({"order_id": id.trim_end_matches('?')}),
            ),
            None => Reply::text(format!("30 days, 5 euros. {}", results.concat())),
        }
    })
}

#[tokio::test]
#[ignore = "needs the default model from the hub, PostgreSQL and curl; .ci/run runs it"]
async fn every_command_succeeds() {
    let (model, collector, database) =
        (shop_model(), OtlpReceiver::start(), Postgres::start().await);
    let mut count = 0;
    for page in pages()
        .into_iter()
        .filter(|page| !page.ends_with("rehearsal.md"))
    {
        let scripts = blocks(&page)
            .into_iter()
            .filter(|(language, _)| language == "sh")
            .map(|(_, script)| script);
        for script in
            scripts.filter(|script| !NOT_RUN.iter().any(|start| script.starts_with(start)))
        {
            let port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port()
                .to_string();
            let script = script
                .replace(":8000", &format!(":{port}"))
                .replace("0.0.0.0", "127.0.0.1")
                .replace("http://localhost:4317", &collector.url())
                .replace(
                    "postgres://holodeck@db.example.com/agents?sslmode=verify-full",
                    &database.url.replace(":sesame", ""),
                )
                .replace("PGPASSWORD=…", "PGPASSWORD=sesame");
            let sandbox = shipped("agent.yaml")
                .edit(
                    "provider: local",
                    &format!("provider: openai\n  endpoint: {}", model.url()),
                )
                .env("NO_PROXY", "127.0.0.1")
                .env("WEB_TOKEN", "web-4417-token")
                .env("BATCH_TOKEN", "batch-4417-token");
            let mut bash = sandbox.program("bash");
            bash.args(["-c", &format!("{PRELUDE}set -v\n{script}")])
                .env("HOLODECK", HOLODECK)
                .env("PORT", port);
            Run::from(bash.output().unwrap()).exits(0);
            count += 1;
        }
    }
    assert!(
        count >= 11 && collector.has(Signal::Traces, "plant-shop"),
        "{count}"
    );
}

/// A `yaml` block is added to the agent, each line of an `sh` block must exit as its comment
/// says, and each line of a `text` block must be in the latest output.
#[test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
fn the_walk_through_a_rehearsal_goes_as_it_says() {
    let (mut sandbox, mut latest) = (shipped("agent.yaml"), None::<Run>);
    for (language, text) in blocks(&repository().join("docs/rehearsal.md")) {
        match &*language {
            "yaml" => {
                let agent = sandbox.read("agent.yaml") + text.as_str();
                sandbox = sandbox.file("agent.yaml", agent);
            }
            "sh" => text.lines().for_each(|line| {
                let script = format!("holodeck() {{ \"$0\" \"$@\"; }}; {line}");
                let run = Run::from(
                    sandbox
                        .program("bash")
                        .args(["-c", &script, HOLODECK])
                        .output()
                        .unwrap(),
                );
                latest = Some(
                    run.exits(
                        line.split_once("# exit ")
                            .map_or(0, |(_, code)| code.parse().unwrap()),
                    ),
                );
            }),
            _ => latest = latest.map(|run| text.lines().fold(run, Run::says)),
        }
    }
    assert!(sandbox.read("comment.md").contains("Regression"));
}
