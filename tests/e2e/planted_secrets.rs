//! A secret in every place that takes one, every command, and a search of all that comes out.
//!
//! The places are in `tests/fixtures/planted/`.

mod gossip;
mod search;

use std::fs;
use std::sync::{Arc, Mutex};

use holodeck_testkit::ModelServer;

use self::gossip::{Gossip, MARK, Refuses};
use self::search::plant;
use crate::claude::on_claude;
use crate::processes::assert_none_left;
use crate::stores::Postgres;
use crate::support::Sandbox;

#[test]
fn no_secret_from_any_place_comes_out_of_any_command() {
    let gossip = Arc::<Mutex<Gossip>>::default();
    let (models, embedder) = (gossip.clone(), gossip.clone());
    let server = ModelServer::start(move |request| models.lock().unwrap().answer(request))
        .embedding_with(move |request| {
            let mut gossip = embedder.lock().unwrap();
            Some(gossip.answer(request)).filter(|_| gossip.refuses == Refuses::Everything)
        });
    let address = server.origin().replace("http://", "");
    let mut search = plant(Sandbox::new(), &address, &gossip);
    let agent_files = ["agent.yaml", "config.yaml", ".env", "server.env"];
    let chain_files = ["chain.yaml", "server.env"];

    for refuses in [Refuses::Nothing, Refuses::Calls] {
        gossip.lock().unwrap().refuses = refuses;
        search.tell(&agent_files);
        search
            .run("test -v --shard 1/1 --output run.json --junit run.xml --record recorded")
            .exits(1)
            .says("***");
        search.run("test -v --replay recorded --output run.md --baseline run.json");
        search.run("test -v --max-tokens 1").exits(3);
        search.look_at_files();
        search.run("test -v --resume --output run.html").exits(1);
        search
            .run("rescore -v run.json --output rescored.json")
            .exits(if refuses == Refuses::Nothing { 4 } else { 1 });
        search.run("merge -v run.json --output merged.md").exits(1);
        search.run("compare -v run.json rescored.json --output compared.md");
        search.run("chat -v").exits(0).says("***");
        search
            .run("doctor -v")
            .exits(i32::from(refuses != Refuses::Nothing));
        search.view();
        search.serve();
        search.tell(&chain_files);
        search.proxy();
        search.look_at_files();
        fs::write(search.sandbox.path("failing"), "").unwrap();
    }

    gossip.lock().unwrap().refuses = Refuses::Nothing;
    search.tell(&agent_files);
    fs::write(
        search.sandbox.path("chat.input"),
        "Use the tools\n/test kept\n",
    )
    .unwrap();
    for arguments in [
        "chat",
        "validate -v",
        "mcp list --all",
        "mcp list --all --json",
        "mcp add com.example/notes",
    ] {
        search.run(arguments).exits(0);
    }
    assert!(search.sandbox.read("agent.yaml").contains("kept"));
    search.tell(&["stores.yaml", "config.yaml"]);
    search.run("doctor -v stores.yaml").exits(1);
    search.run("test -v stores.yaml").exits(2);
    search.run("test -v stores.yaml --embedded-index").exits(1);
    search.sandbox = search.sandbox.env(
        "HOLODECK_SERVE_STORE",
        format!("postgres://u:serve-store-9xq7@{address}/db?connect_timeout=2"),
    );
    search
        .run("serve -v -p 0 stores.yaml --embedded-index")
        .exits(1);

    gossip.lock().unwrap().refuses = Refuses::Everything;
    search.tell(&agent_files);
    for arguments in ["test -v", "doctor -v", "chat -v", "mcp search notes"] {
        assert_ne!(search.run(arguments).code, Some(0), "{arguments}");
    }
    fs::write(search.sandbox.path("broken"), "").unwrap();
    search.run("doctor -v").exits(1).says("started with");
    search.tell(&chain_files);
    search.run("proxy chain.yaml --listen 0").exits(3);
    search
        .run("init --llm openai --vectorstore postgres --mcp github")
        .exits(0);
    search.run("config init --global").exits(0);
    assert_none_left(&search.sandbox);
    search.look_at_files();
    assert!(!search.sandbox.files_in("spool").is_empty());

    let exports: Vec<_> = server
        .requests()
        .into_iter()
        .filter(|request| request.path.starts_with("/otlp"))
        .collect();
    assert!(
        exports
            .iter()
            .any(|export| export.text.contains("gen_ai.tool.call.result"))
    );
    exports
        .iter()
        .for_each(|export| search.look(&export.path, &export.text));

    // What the user puts in `args` has to be on that program's command line.
    let command_lines = Vec::from_iter(gossip.lock().unwrap().command_lines.clone()).join("\n");
    assert!(command_lines.contains("--tools env"), "{command_lines}");
    search.look(
        "a command line",
        &command_lines
            .replace("args-variable-9xq7", "")
            .replace("args-flag-9xq7", ""),
    );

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
        assert!(
            heard.contains(&format!("{place}{MARK}")),
            "{place} was never sent: {heard:?}"
        );
    }
    assert!(search.leaks.is_empty(), "{:#?}", search.leaks);
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI, Python and PostgreSQL; .ci/run runs it"]
async fn no_secret_comes_out_of_claude_python_or_postgresql() {
    let (database, gossip) = (Postgres::start().await, Arc::<Mutex<Gossip>>::default());
    let (client, connection) = tokio_postgres::connect(&database.url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    client
        .batch_execute("ALTER ROLE tester PASSWORD 'store-login-9xq7'")
        .await
        .unwrap();

    let (url, told) = (
        database.url.replace("sesame", "store-login-9xq7"),
        gossip.clone(),
    );
    let searching = tokio::task::spawn_blocking(move || {
        let server = ModelServer::start(move |request| told.lock().unwrap().answer(request));
        let mut search = plant(
            on_claude(&server, ""),
            &server.origin().replace("http://", ""),
            &gossip,
        );
        let agent = search.sandbox.read("peers.yaml");
        search.sandbox = search
            .sandbox
            .file("agent.yaml", agent)
            .env("STORE", &url)
            .env("HOLODECK_SERVE_STORE", &url);
        // These are for the other agent. Nothing here makes a secret of their variables.
        ["config.yaml", ".env"]
            .iter()
            .for_each(|file| fs::remove_file(search.sandbox.path(file)).unwrap());
        search.tell(&["peers.yaml", "server.env"]);
        gossip.lock().unwrap().knows += " store-login-9xq7";

        for refuses in [Refuses::Nothing, Refuses::Calls] {
            gossip.lock().unwrap().refuses = refuses;
            let code = if refuses == Refuses::Nothing { 1 } else { 3 };
            // The CLI starts the server in the first, and HoloDeck in the second.
            search
                .run("test -v --output run.md")
                .exits(code)
                .says("***");
            search
                .run("test -v -o --record recorded --output run.json --junit run.xml")
                .exits(code);
            search.run("chat -v").exits(0).says("***");
            search
                .run("doctor -v")
                .exits(i32::from(refuses != Refuses::Nothing));
            search.serve();
            search.look_at_files();
            fs::write(search.sandbox.path("failing"), "").unwrap();
        }
        fs::write(search.sandbox.path("broken"), "").unwrap();
        search.run("test -v").exits(3).says("DB_PASSWORD=");
        search.sandbox = search
            .sandbox
            .env("STORE", url.replace("store-login", "wrong-login"));
        search
            .run("test -v")
            .exits(3)
            .says("password authentication failed");
        assert_none_left(&search.sandbox);
        search.look_at_files();

        let exports = server
            .requests()
            .into_iter()
            .filter(|request| request.path.starts_with("/otlp"));
        exports.for_each(|export| search.look(&export.path, &export.text));
        let Gossip {
            command_lines,
            heard,
            ..
        } = std::mem::take(&mut *gossip.lock().unwrap());
        let command_lines = Vec::from_iter(command_lines).join("\n");
        assert!(
            command_lines.contains("--mcp-config") && heard.contains("claude-key-9xq7"),
            "{heard:?}"
        );
        search.look("a command line", &command_lines);
        search
    });
    let mut search = searching.await.unwrap();

    let rows = client
        .query_one("SELECT database_to_xml(true, false, '')::text", &[])
        .await
        .unwrap();
    assert!(rows.get::<_, &str>(0).contains("Use the tools"));
    search.look("the database", rows.get(0));
    assert!(search.leaks.is_empty(), "{:#?}", search.leaks);
}
