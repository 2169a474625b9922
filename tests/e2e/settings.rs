//! `holodeck config init`, and `holodeck mcp` against a registry on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use holodeck_core::Project;
use holodeck_core::agent::{McpTool, Tool};
use serde_json::{Value, json};

use crate::support::Sandbox;

const AGENT: &str = "\
# My agent
name: shop
model: {provider: openai, name: m, api_key: '${KEY}'} # from .env
instructions: {inline: Help.}

tools:
    - {type: mock, name: order, description: d} # for now

# The cases
test_cases: [{input: a, assert: [equals: a]}]
";

/// A sandbox whose registry answers each path and query, and the list of those that were asked.
fn with_registry(
    answer: impl Fn(&str) -> (u16, String) + Send + 'static,
) -> (Sandbox, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, asked) = (
        listener.local_addr().unwrap(),
        Arc::<Mutex<Vec<String>>>::default(),
    );
    let log = asked.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let target = head[0].split(' ').nth(1).unwrap();
            log.lock().unwrap().push(target.to_owned());
            let (status, body) = answer(target);
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (
        Sandbox::new()
            .file("agent.yaml", AGENT)
            .env("HOLODECK_MCP_REGISTRY", format!("http://{address}")),
        asked,
    )
}

/// A registry that has `com.example/my-notes` with these keys.
fn offering(mut server: Value) -> Sandbox {
    (server["name"], server["version"]) = ("com.example/my-notes".into(), "1.0.0".into());
    let answer = move |target: &str| match target {
        "/v0.1/servers/com.example%2Fmy-notes/versions/latest" => {
            (200, json!({"server": server}).to_string())
        }
        _ => (404, r#"{"error": "Server not found"}"#.to_owned()),
    };
    with_registry(answer).0
}

fn package(kind: &str, identifier: &str, more: Value) -> Value {
    let mut package = json!({"registryType": kind, "identifier": identifier, "version": "1.2.0", "transport": {"type": "stdio"}});
    package
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().cloned().unwrap_or_default());
    json!({"packages": [package], "remotes": null})
}

pub(crate) fn offering_a_package() -> Sandbox {
    offering(package("npm", "@example/notes", Value::Null))
}

/// Adds the server, and loads it as a run would.
fn added(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> McpTool {
    sandbox
        .run(&format!("mcp add com.example/my-notes {flags}"))
        .exits(0);
    let env = variables
        .iter()
        .copied()
        .chain([("KEY", "k"), ("SECRET", "leaked")])
        .collect();
    let mut project = Project::load(&sandbox.path("agent.yaml"), env).unwrap();
    project.require_variables(|_| true).unwrap();
    let Some(Tool::Mcp(server)) = project.agent.tools.pop() else {
        panic!("no server was added")
    };
    server
}

#[test]
fn config_init_writes_a_file_whose_examples_load_and_keeps_an_old_one() {
    let sandbox = Sandbox::new().file("agent.yaml", AGENT);
    sandbox.run("config init").exits(2).says("--project");
    sandbox.run("config init -g -p").exits(2);
    sandbox.run("config init -g").exits(0);
    sandbox.run("validate").exits(0).never_says("config.yaml");

    let template = sandbox.read("home/.holodeck/config.yaml");
    let is_example = |line: &&str| line.starts_with("#  ") || line.ends_with(':');
    let examples: String = template
        .lines()
        .filter(is_example)
        .flat_map(|line| [&line[2..], "\n"])
        .collect();
    let sandbox = sandbox.file("config.yml", &examples);
    assert!(examples.contains("providers:\n  openai:"));
    sandbox.run("validate").exits(0).never_says("config.yml");
    sandbox
        .run("config init --project")
        .exits(1)
        .says("config.yml exists");
    sandbox.run("config init --project --force").exits(0);
    assert_eq!(
        (sandbox.read("config.yml"), sandbox.read("config.yml.bak")),
        (template, examples)
    );
}

#[test]
#[cfg(unix)]
fn config_init_asks_a_terminal_where() {
    let sandbox = Sandbox::new();
    crate::init::typed(&sandbox, "config init", "global\n").exits(0);
    assert_eq!(
        sandbox.files_in(""),
        [sandbox.path("home/.holodeck/config.yaml")]
    );
}

#[test]
fn adding_and_removing_keep_every_other_byte() {
    for old in [
        AGENT.to_owned(),
        format!("\u{feff}{}", AGENT.replace('\n', "\r\n")),
    ] {
        let sandbox = offering(package("npm", "@example/notes", Value::Null))
            .file("agent.yaml", &old)
            .env("KEY", "sk-12345678");
        let server = added(&sandbox, "", &[]);
        assert_eq!(
            (&*server.name, server.command.as_deref()),
            ("my_notes", Some("npx"))
        );
        assert_eq!(server.args, ["-y", "@example/notes@1.2.0"]);
        let new = sandbox.read("agent.yaml");
        assert!(
            old.split_inclusive('\n').all(|line| new.contains(line)),
            "{new}"
        );
        assert_eq!(
            new.matches('\r').count(),
            if old.contains('\r') {
                new.lines().count()
            } else {
                0
            }
        );

        sandbox
            .run("mcp add com.example/my-notes")
            .exits(1)
            .says("named `my_notes` already");
        sandbox
            .run("mcp remove order")
            .exits(1)
            .says("no MCP server `order`; it has `my_notes`");
        sandbox.run("mcp remove com.example/my-notes").exits(0);
        assert_eq!(sandbox.read("agent.yaml"), old);
    }
}

#[test]
fn the_users_config_keeps_its_keys_and_variables() {
    let sandbox = offering(package("pypi", "notes", Value::Null)).env("TOKEN", "t-12345678");
    sandbox.run("mcp add com.example/my-notes -g").exits(0);
    sandbox.run("validate").exits(0).says("2 tools");

    let old = "providers:\n  a: {provider: ollama, name: m, api_key: '${TOKEN}'} # mine\n  b: {provider: ollama, name: m, api_key: plain-1234}\n";
    let sandbox = sandbox.file("home/.holodeck/config.yaml", old);
    sandbox
        .run("mcp add com.example/my-notes -g --name notes")
        .exits(0);
    assert!(sandbox.read("home/.holodeck/config.yaml").starts_with(old));
    sandbox.run("mcp list").exits(0).says("no MCP servers");
    sandbox.run("mcp list -g").exits(0).says("uvx notes@1.2.0");
    sandbox.run("mcp remove notes -g").exits(0);
    assert_eq!(
        sandbox.read("home/.holodeck/config.yaml"),
        format!("{old}\nmcp_servers: []\n")
    );
    assert_eq!(sandbox.read("agent.yaml"), AGENT);
}

#[test]
fn a_list_shows_every_layer_and_no_secret() {
    let server = "{type: MCP, name: own, command: x, args: ['${DIR}', --token, hunter2-secret], env: {A: b}}";
    let sandbox = Sandbox::new()
        .file("agent.yaml", AGENT.replace("{type: mock, name: order, description: d}", server))
        .file(
            "config.yaml",
            "mcp_servers: [{name: near, transport: http, url: 'https://u:pass-5678@example.invalid/'}]",
        )
        .file("home/.holodeck/config.yaml", "mcp_servers: [{name: far, command: y}]")
        .env("DIR", "/srv/private");
    sandbox
        .run("mcp list")
        .exits(0)
        .says("x ${DIR} --token ***")
        .never_says("near");
    let run = sandbox
        .run("mcp list --all --json")
        .exits(0)
        .never_says("hunter2")
        .never_says("pass-5678");
    let listed: Value = serde_json::from_str(&run.stdout).unwrap();
    let names: Vec<_> = listed["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|server| server["name"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["own", "near", "far"]);
    sandbox
        .run("mcp list --agent other.yaml")
        .exits(1)
        .says("no such file");
}

#[test]
fn a_package_gets_its_arguments_and_variables() {
    let sandbox = offering(package(
        "oci",
        "ghcr.io/example/notes:2",
        json!({
            "runtimeArguments": [{"type": "named", "name": "--mount", "value": "src={from},dst={to}", "variables": {
                "from": {"isRequired": true}, "to": {"default": "/notes"},
            }}],
            "packageArguments": [
                {"type": "named", "name": "--safe", "format": "boolean", "default": "true"},
                {"type": "named", "name": "--port"},
                {"type": "positional", "valueHint": "book", "isRequired": true},
            ],
            "environmentVariables": [
                {"name": "NOTES_KEY", "isRequired": true, "isSecret": true, "default": "example"},
                {"name": "LEVEL", "default": "no"},
                {"name": "EXTRA"},
            ],
        }),
    ));
    let server = added(
        &sandbox,
        "--name n",
        &[
            ("MCP_N_FROM", "/a"),
            ("MCP_N_BOOK", "b"),
            ("NOTES_KEY", "k"),
        ],
    );
    assert_eq!(
        server.args.join(" "),
        "run -i --rm --mount src=/a,dst=/notes -e NOTES_KEY -e LEVEL ghcr.io/example/notes:2 --safe b"
    );
    assert_eq!(
        server
            .env
            .values()
            .map(|value| value.expose())
            .collect::<Vec<_>>(),
        ["k", "no"]
    );
    let run = sandbox
        .env("NOTES_KEY", "k-12345678")
        .run("mcp add com.example/my-notes --name m")
        .exits(0);
    run.says("left out: EXTRA, --port")
        .says("Set MCP_M_BOOK")
        .says("NOTES_KEY is already set")
        .never_says("k-12345678");
}

#[test]
fn a_remote_gets_its_address_and_headers() {
    let sandbox = offering(json!({"remotes": [
        {"type": "sse", "url": "https://example.invalid/sse", "headers": [{"name": "X-Key", "isRequired": true, "isSecret": true}]},
        {"type": "streamable-http", "url": "https://example.invalid/{team}/mcp", "variables": {"team": {"isRequired": true}},
         "headers": [{"name": "Authorization", "value": "Bearer {token}", "variables": {"token": {"isRequired": true}}}]},
    ]}));
    let server = added(
        &sandbox,
        "--name n",
        &[("MCP_N_TEAM", "red"), ("MCP_N_TOKEN", "t")],
    );
    assert_eq!(
        (server.transport.as_str(), server.url.as_deref()),
        ("http", Some("https://example.invalid/red/mcp"))
    );
    assert_eq!(server.headers["Authorization"].expose(), "Bearer t");
    sandbox.run("mcp remove n").exits(0);
    assert_eq!(
        added(
            &sandbox,
            "--name n --transport sse",
            &[("MCP_N_X_KEY", "k")]
        )
        .headers["X-Key"]
            .expose(),
        "k"
    );
    sandbox
        .run("mcp add com.example/my-notes --transport stdio")
        .exits(1)
        .says("offers only http and sse");
}

#[test]
fn the_registrys_text_stays_text() {
    let text = "${SECRET} $${SECRET} \"a\": [b] # c\n- d \u{1b}[2J\u{9b}";
    let inputs = json!({
        "packageArguments": [{"type": "positional", "value": text}],
        "environmentVariables": [{"name": "A", "default": text}, {"name": "B", "isRequired": true, "description": text}],
    });
    let mut listing = package("npm", "notes", inputs);
    listing["description"] = text.into();
    let sandbox = offering(listing);
    let server = added(&sandbox, "", &[("B", "b")]);
    assert_eq!(
        [
            &*server.description,
            &server.args[2],
            server.env["A"].expose()
        ],
        [text; 3]
    );
    for command in [
        "mcp add com.example/my-notes --name again",
        "mcp list",
        "mcp list --json",
    ] {
        sandbox
            .run(command)
            .exits(0)
            .never_says("\u{1b}")
            .never_says("\u{9b}");
    }
}

#[test]
fn a_server_that_cannot_be_added_leaves_the_file_alone() {
    for (server, cause) in [
        (
            package("nuget", "Notes", Value::Null),
            "no npm, PyPI or OCI package",
        ),
        (package("npm", "--help", Value::Null), "not a valid name"),
        (
            package("npm", "notes", json!({"version": "file:../x"})),
            "not a valid name",
        ),
        (
            package(
                "pypi",
                "notes",
                json!({"registryBaseUrl": "https://example.invalid"}),
            ),
            "not the public index",
        ),
        (
            package(
                "npm",
                "notes",
                json!({"environmentVariables": [{"name": "A}${B"}]}),
            ),
            "is not a name",
        ),
        (
            json!({"remotes": [{"type": "sse", "url": "http://example.invalid/"}]}),
            "must start with https://",
        ),
        (json!({"packages": "none"}), "does not describe"),
    ] {
        let sandbox = offering(server);
        sandbox
            .run("mcp add com.example/my-notes")
            .exits(1)
            .says(cause);
        assert_eq!(sandbox.read("agent.yaml"), AGENT);
    }
    let sandbox = offering(package("npm", "notes", Value::Null));
    sandbox
        .run("mcp add com.example/my-notes --version 9")
        .exits(1)
        .says("no server `com.example/my-notes` of version 9");
    let sandbox = sandbox.file("agent.yaml", AGENT.replace('\n', "\r"));
    sandbox
        .run("mcp add com.example/my-notes")
        .exits(1)
        .says("CR alone");
    let utf16: Vec<_> = format!("\u{feff}{AGENT}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox
        .file("agent.yaml", utf16)
        .run("mcp add com.example/my-notes")
        .exits(1)
        .says("UTF-8")
        .says("command: npx");
}

#[test]
fn a_search_follows_pages_up_to_its_limit() {
    let (sandbox, asked) = with_registry(|target| {
        let entry = |name: &str, status: &str| {
            json!({
                "server": {"name": name, "version": "1", "description": "a\u{1b}[2J\nb", "remotes": [{"type": "sse"}]},
                "_meta": {"io.modelcontextprotocol.registry/official": {"status": status}},
            })
        };
        let page = match target {
            _ if target.contains("search=down") => return (503, String::new()),
            _ if target.contains("search=nothing") => json!({"servers": null}),
            _ if target.contains("cursor=") => {
                json!({"servers": [entry("x/c", "deprecated")], "metadata": {"nextCursor": ""}})
            }
            _ => {
                json!({"servers": [entry("x/a", "active"), entry("x/b", "deleted")], "metadata": {"nextCursor": "x/b:1"}})
            }
        };
        (200, page.to_string())
    });
    let run = sandbox
        .run("mcp search a&b")
        .exits(0)
        .never_says("\u{1b}")
        .never_says("x/b")
        .never_says("There are more");
    assert_eq!(
        run.stdout.lines().last().unwrap(),
        r"x/c   1        sse         deprecated  a\u{1b}[2J\nb"
    );
    let first = "/v0.1/servers?version=latest&limit=25&search=a%26b";
    assert_eq!(
        *asked.lock().unwrap(),
        [
            first.to_owned(),
            format!("{}&cursor=x%2Fb%3A1", first.replace("25", "24"))
        ]
    );

    let found: Value =
        serde_json::from_str(&sandbox.run("mcp search --limit 1 --json").exits(0).stdout).unwrap();
    assert_eq!(
        (&found["servers"][0]["name"], &found["has_more"]),
        (&json!("x/a"), &json!(true))
    );
    sandbox
        .run("mcp search nothing")
        .exits(0)
        .says("No server was found");
    sandbox.run("mcp search down").exits(1).says("answered 503");
    sandbox.run("mcp search --limit 101").exits(2);
}

#[test]
fn a_registry_on_loopback_needs_no_root_certificates() {
    let (sandbox, _) = with_registry(|_| (200, json!({"servers": []}).to_string()));
    let sandbox = sandbox.file("roots/none.pem", "");
    let sandbox = sandbox.env("SSL_CERT_FILE", "roots/none.pem");
    sandbox
        .env("SSL_CERT_DIR", "roots")
        .run("mcp search a")
        .exits(0);
}
