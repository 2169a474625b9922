//! No secret gets into a build context.

use super::{OUT, dockerfile, files};
use crate::support::{Sandbox, echo};

#[test]
fn no_secret_of_the_settings_reaches_the_context() {
    let model = echo();
    let rest = "
        tools:
          - type: mcp
            name: shop_db
            command: sh
            args: [--password, sesame, 'postgres://me:simsim@db/shop', --key-file, signing.txt, .]
            env: {PGPASSWORD: tiny, API_TOKEN: '${TOKEN:-fallback-4417}', MODE: '${MODE:-fast}', NOTE: '$${KEPT}'}
            env_file: server.vars
          - {type: mcp, name: far, transport: http, url: 'https://example.invalid/mcp', headers: {Authorization: 'Bearer ${FAR}', X-Team: team4417team4417}}
          - {type: mock, name: login, description: d, parameters: {password: string}}
        deployment: {environment: {ANY: cloud-4417}}";
    let sandbox = Sandbox::agent(&model, rest)
        .file("server.vars", "REGION=north-4417")
        .file(
            "config.yaml",
            "providers: {openai: {provider: openai, name: n, api_key: config-4417}}",
        )
        .file(".env", "FAR=far-4417-token")
        .file("prod.env", "A=prod-4417")
        .file("credentials.json", r#"{"a": "file-4417"}"#)
        .file("results/shop/run.json", "{}")
        .file("signing.txt", "Named by --key-file, and within `.`.")
        .file("notes.md", "Kept.");
    #[cfg(unix)]
    std::os::unix::fs::symlink(".env", sandbox.path("link.md")).unwrap();
    sandbox
        .run("deploy build")
        .exits(0)
        .says("`tools[0].env.PGPASSWORD` holds a secret")
        .says("-e TOOLS_0_ENV_PGPASSWORD")
        .says("-e SHOP_DB_REGION")
        .says("credentials.json is left out")
        .says("all of that folder is taken")
        .never_says("4417");
    assert_eq!(
        files(&sandbox, &format!("{OUT}/agent")),
        "agent.yaml notes.md"
    );
    let agent = sandbox.read(&format!("{OUT}/agent/agent.yaml"));
    let all = format!("{agent}{}", dockerfile(&sandbox));
    for secret in ["4417", "sesame", "simsim", "tiny", "env_file"] {
        assert!(
            !all.replace(&model.url(), "").contains(secret),
            "{secret} is in {all}"
        );
    }
    for kept in [
        "${TOKEN}",
        "${MODE:-fast}",
        "$${KEPT}",
        "Bearer ${FAR}",
        "password: string",
        "${MODEL_API_KEY}",
    ] {
        assert!(agent.contains(kept), "{kept} is not in {agent}");
    }
    sandbox
        .run(&format!("validate {OUT}/agent/agent.yaml"))
        .exits(0);
    sandbox
        .run("deploy build --include .env")
        .exits(2)
        .says("never a .env");
}

#[test]
fn a_file_that_holds_a_secret_is_refused_unless_it_is_vouched_for() {
    let model = echo();
    let rest = "tools: [{type: function, name: f, file: tool.py, function: f}]";
    for line in [
        "# shop-key-4417",
        "PASSWORD = 'hunter2'",
        "# ghp_0123456789abcdefghijABCDEFGHIJ012345",
    ] {
        let sandbox = Sandbox::agent(&model, rest)
            .file(".env", "SHOP_KEY=shop-key-4417")
            .file("tool.py", "import helper\n")
            .file("helper.py", format!("\n{line}\n"));
        sandbox
            .run("deploy build")
            .exits(2)
            .says("helper.py:2 holds a secret")
            .never_says(&line[2..]);
        assert!(!sandbox.path(OUT).exists());
        sandbox.run("deploy build --include .").exits(2);
        sandbox.run("deploy build --include helper.py").exits(0);
    }
}

#[test]
#[cfg(unix)]
fn no_credential_gets_in_by_a_link_a_folder_or_a_programs_login_file() {
    let model = echo();
    let rest = "
        tools:
          - type: command
            name: fetch
            description: d
            command: curl
            args: [--netrc-file, .netrc, data, --secret-path, data/vault, --key-file, signing.txt, more]
            env: {PGPASSFILE: .pgpass}";
    let sandbox = Sandbox::agent(&model, rest)
        .file(".netrc", "machine shop login me password sesame")
        .file(".pgpass", "db:5432:shop:me:sesame")
        .file("credentials.json", "{}")
        .file("signing.txt", "sesame")
        .file("data/vault/a.txt", "sesame")
        .file("more/notes.md", "Kept.");
    for (target, link) in [
        ("../credentials.json", "data/a.json"),
        ("../signing.txt", "data/b.txt"),
        ("../data/vault", "more/c"),
    ] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    let taken = || files(&sandbox, &format!("{OUT}/agent"));
    sandbox
        .run("deploy build")
        .exits(0)
        .says(".netrc is left out");
    assert_eq!(taken(), "agent.yaml more/notes.md");
    sandbox
        .run("deploy build --include data/vault/a.txt")
        .exits(0);
    assert_eq!(taken(), "agent.yaml data/vault/a.txt more/notes.md");
}

#[test]
fn a_programs_settings_are_refused_if_they_spell_out_a_password() {
    let model = echo();
    let rest = "tools: [{type: function, name: f, file: tool.py, function: f}]";
    for (name, text, code) in [
        ("db.json", r#"{"db": {"password": "hunter2"}}"#, 2),
        ("db.yaml", "url: postgres://me:sesame@db/shop", 2),
        ("db.ini", "password = hunter2", 2),
        (
            "db.yaml",
            "api_key: ${SHOP_KEY}\npassword: {type: string}",
            0,
        ),
        (
            "package.json",
            r#"{"dependencies": {"cookie": "^1.0.2"}}"#,
            0,
        ),
    ] {
        let sandbox = Sandbox::agent(&model, rest)
            .file("tool.py", format!("open('{name}')\n"))
            .file(name, text);
        sandbox
            .run("deploy build")
            .exits(code)
            .never_says("hunter2");
    }
}
