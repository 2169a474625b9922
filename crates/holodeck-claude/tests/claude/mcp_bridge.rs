use std::collections::BTreeMap;
use std::path::Path;

use holodeck_claude::{StdioServerConfig, build_claude_mcp_configs};
use holodeck_core::agent::McpTool;
use holodeck_core::{BackendError, ErrorKind};
use serde_json::{Value, json};

use crate::support::{assert_error, listen, parse};

fn bridge(
    tools: Value,
    folder: &Path,
) -> (
    Result<BTreeMap<String, StdioServerConfig>, BackendError>,
    Vec<String>,
) {
    let (notices, warnings) = listen();
    let env = [("TOKEN", "t-1"), ("NESTED", "${TOKEN}")]
        .into_iter()
        .collect();
    let configs = build_claude_mcp_configs(&parse::<Vec<McpTool>>(tools), folder, &env, &notices);
    (configs, warnings.lock().unwrap().clone())
}

#[test]
fn no_tools_give_an_empty_map() {
    assert_eq!(
        bridge(json!([]), Path::new(".")),
        (Ok(BTreeMap::new()), Vec::new())
    );
}

#[test]
fn a_server_has_its_command_and_args_or_the_defaults() {
    let tools = json!([{"name": "plain"}, {"name": "shop", "command": "uvx", "args": ["shop", "./data"], "env": {"A": "secret"}}]);
    let expected = json!({
        "plain": {"type": "stdio", "command": "npx", "args": [], "env": {}},
        "shop": {"type": "stdio", "command": "uvx", "args": ["shop", "/agent/data"], "env": {"A": "***"}},
    });
    assert_eq!(
        json!(bridge(tools, Path::new("/agent")).0.unwrap()),
        expected
    );
}

#[test]
fn env_is_the_file_then_the_resolved_map_then_the_config() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("shop.env"),
        "FILE=file\nBOTH=file\nMCP_CONFIG=file\n",
    )
    .unwrap();
    let env = json!({"BOTH": "Bearer ${TOKEN}", "MCP_CONFIG": "map", "ONCE": "${NESTED} $${TOKEN} ${UNSET:-none}"});
    let (configs, _) = bridge(
        json!([{"name": "shop", "env_file": "shop.env", "env": env, "config": {"depth": 2}}]),
        folder.path(),
    );
    let configs = configs.unwrap();
    let env: Vec<_> = configs["shop"]
        .env
        .iter()
        .map(|(name, value)| format!("{name}={}", value.expose()))
        .collect();
    assert_eq!(
        env,
        [
            "BOTH=Bearer t-1",
            "FILE=file",
            r#"MCP_CONFIG={"depth":2}"#,
            "ONCE=${TOKEN} ${TOKEN} none"
        ]
    );
}

#[test]
fn each_remote_tool_is_left_out_with_a_warning() {
    let remote = |name, transport| json!({"name": name, "transport": transport, "url": "https://shop.example"});
    let tools = json!([remote("a", "sse"), {"name": "local"}, remote("b", "http"), remote("c", "websocket")]);
    let (configs, warnings) = bridge(tools, Path::new("."));
    assert_eq!(Vec::from_iter(configs.unwrap().into_keys()), ["local"]);
    let named: Vec<Vec<_>> = warnings
        .iter()
        .map(|warning| warning.split('`').skip(1).step_by(2).take(2).collect())
        .collect();
    assert_eq!(named, [["a", "sse"], ["b", "http"], ["c", "websocket"]]);
}

#[test]
fn an_unset_variable_or_a_missing_file_is_an_error() {
    let error = |tool| bridge(json!([tool]), Path::new("/agent")).0.err();
    assert_error(
        error(json!({"name": "shop", "env": {"A": "${UNSET}"}})).as_ref(),
        ErrorKind::Config,
        "`shop`: `env.A` needs the variable UNSET",
    );
    assert_error(
        error(json!({"name": "shop", "env_file": "gone.env"})).as_ref(),
        ErrorKind::Config,
        "/agent/gone.env",
    );
}
