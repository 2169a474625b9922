//! Reading a chain file, and its `commands`.

use serde_json::json;

use crate::clients::{Era, Stdio, text};
use crate::support::{Bench, assert_mentions};

#[test]
fn a_wrong_file_gives_the_line_and_the_fix() {
    let server = "servers:\n  - {name: shop, command: shop}\n";
    let step = |step: &str| format!("{server}middleware:\n  - {step}\n");
    for (file, expected) in [
        (
            "name: x\n".to_owned(),
            &["chain.yaml", "`servers` or `commands`"][..],
        ),
        (
            "servers:\n  - name: shop\n    comand: shop\n".to_owned(),
            &["chain.yaml:3", "`command`"],
        ),
        (
            "servers:\n  - name: shop\n    type: function\n".to_owned(),
            &["chain.yaml:3", "`commands`"],
        ),
        (
            format!("{server}  - {{name: shop, command: other}}\n"),
            &["chain.yaml:3", "give each its own"],
        ),
        (
            format!("{server}  - {{name: a/b, command: other}}\n"),
            &["chain.yaml:3", "letters, digits"],
        ),
        (
            format!("{server}  - {{name: b, transport: http, url: 'ws://localhost'}}\n"),
            &["chain.yaml:3", "transport: websocket"],
        ),
        (
            format!("{server}middlewares: []\n"),
            &["chain.yaml:3", "`middleware`"],
        ),
        (step("denny: [a]"), &["chain.yaml:4", "`deny`"]),
        (step("deny: delete_*"), &["chain.yaml:4", "a list"]),
        (
            step("cache: {tools: [a], ttl: soon}"),
            &["chain.yaml:4", "60s"],
        ),
        (step("cache: {ttl: 5s}"), &["chain.yaml:4", "`tools`"]),
        (
            step("timeout: ${LIMIT}"),
            &["chain.yaml:4", "LIMIT", "not set"],
        ),
        (
            step("auth: [{name: a, token: '${NO_TOKEN}'}]"),
            &["chain.yaml:4", "NO_TOKEN", "not set"],
        ),
        (
            step("auth: [{name: a, token: ''}]"),
            &["chain.yaml:4", "blank"],
        ),
        (step("rate_limit: {calls: 0}"), &["chain.yaml:4", "from 1"]),
        (
            step("redact: {patterns: ['(']}"),
            &["chain.yaml:4", "unclosed group"],
        ),
        (
            step("rewrite: {tools: {a: {name: c}, b: {name: c}}}"),
            &["chain.yaml:4", "another tool"],
        ),
        (
            step("log: {file: no/such/folder.log}"),
            &["chain.yaml:4", "cannot be written"],
        ),
        (
            step("script: {source: 'fn on_request() { this.a = 1; }'}"),
            &["chain.yaml:4", "this"],
        ),
        (
            step("script: {source: 'fn on_request() { Fn(`a`).curry(1); }'}"),
            &["chain.yaml:4", "not valid Rhai"],
        ),
        (
            step("script: {source: 'fn on_request() { reqest.a = 1; }'}"),
            &["chain.yaml:4", "reqest"],
        ),
        (
            step("script: {file: gone.rhai}"),
            &["chain.yaml:4", "gone.rhai"],
        ),
        (
            step("script: {source: 'fn on_reqest() {}'}"),
            &["chain.yaml:4", "`fn on_request()`"],
        ),
        (
            step("script: {source: 'throw 1; fn on_tools() {}'}"),
            &["chain.yaml:4", "outside its functions"],
        ),
        (
            "commands:\n  - {name: a, description: b, command: c, parameters: {path: string}}\n"
                .to_owned(),
            &["chain.yaml:2", "{path}"],
        ),
    ] {
        let error = Bench::new().load(&file).unwrap_err();
        assert!(error.is_config(), "{error}");
        assert_mentions(error, expected);
    }
}

#[tokio::test]
async fn a_server_pasted_from_an_agent_file_keeps_its_keys() {
    let bench = Bench::new();
    let keys = json!({"type": "mcp", "name": "shop", "load_prompts": false, "config": {"allowed_tools": ["add", "echo"]}, "middleware": [{"deny": ["add"]}]});
    let file = json!({"servers": [crate::support::merged(keys, bench.fixture(&[]))]});
    let mut client = Stdio::connect(bench.load(&file.to_string()).unwrap(), Era::Handshake).await;
    assert_eq!(client.tools().await, ["echo"]);
    assert_eq!(
        client.call("count", json!({})).await["error"]["code"],
        -32602
    );
    assert!(client.greeting["result"]["capabilities"]["prompts"].is_null());
    assert_eq!(
        client
            .request("prompts/get", json!({"name": "greet"}))
            .await["error"]["code"],
        -32601
    );
}

#[cfg(unix)]
#[tokio::test]
async fn programs_get_their_arguments_as_they_are_with_no_shell() {
    let bench = Bench::new();
    let file = r#"
commands:
  - name: show
    description: Shows its arguments
    command: printf
    args: ['[%s]', '{first}', '--name={name}', '{other text}', '--', '{more}']
    parameters:
      type: object
      properties: {first: {type: string}, name: {type: string}, more: {type: array}}
      required: [first]
  - {name: shout, description: Upper case, command: tr, args: [a-z, A-Z], stdin: '{text}', parameters: {text: string}}
  - {name: fail, description: Fails, command: sh, args: [-c, 'echo $WHY >&2; exit 3'], env: {WHY: closed}}
  - {name: hang, description: Hangs, command: sleep, args: [100], timeout: 50ms}
  - {name: flood, description: Floods, command: 'yes'}
"#;
    let mut client = Stdio::connect(bench.load(file).unwrap(), Era::Modern).await;
    for (name, arguments, is_error, expected) in [
        (
            "show",
            json!({"first": "a b; $(id) {name}", "more": ["-x", 2]}),
            false,
            "[a b; $(id) {name}][{other text}][--][-x][2]",
        ),
        (
            "show",
            json!({"first": "", "name": "-n"}),
            false,
            "[][--name=-n][{other text}][--]",
        ),
        (
            "show",
            json!({"first": "--help"}),
            true,
            "`first` must not start with `-`",
        ),
        (
            "show",
            json!({}),
            true,
            "the required argument `first` is missing",
        ),
        ("shout", json!({"text": "tide"}), false, "TIDE"),
        ("fail", json!({}), true, "3)\nclosed"),
        ("hang", json!({}), true, "did not finish in 0.05 s"),
        ("flood", json!({}), true, "more than 2 MiB"),
    ] {
        let response = client.call(name, arguments).await;
        assert_eq!(
            response["result"]["isError"] == true,
            is_error,
            "{response}"
        );
        assert_mentions(text(&response), &[expected]);
    }
}

#[tokio::test]
async fn the_manuals_examples_load_and_its_script_does_what_it_says() {
    let mut bench = Bench::new();
    bench.env = [("ADMIN_TOKEN", "a"), ("GUEST_TOKEN", "g")]
        .into_iter()
        .collect();
    let manual = include_str!("../../../../docs/proxy.md");
    let examples: Vec<_> = manual
        .split("```yaml")
        .skip(1)
        .filter_map(|rest| rest.trim_start().split("```").next())
        .collect();
    let server = crate::support::merged(
        json!({"name": "shop"}),
        bench.fixture(&["--tools", "refund"]),
    );
    let mut scripted = None;
    for example in &examples {
        let servers = if example.starts_with("middleware") {
            format!("servers: [{server}]\n")
        } else {
            String::new()
        };
        let chain = bench.load(&format!("{servers}{example}")).unwrap();
        scripted = scripted.or(example.contains("- script:").then_some(chain));
    }
    assert_eq!((examples.len(), bench.warnings().as_str()), (13, ""));

    let mut client = Stdio::connect(scripted.unwrap(), Era::Handshake).await;
    for arguments in [
        json!({"amount": 100.5}),
        json!({"amount": "500"}),
        json!({}),
    ] {
        assert_eq!(client.call("refund", arguments).await["error"]["code"], 403);
    }
    assert_eq!(
        text(&client.call("refund", json!({"amount": 5})).await),
        r#"refund {"amount":5,"approved_by":null}"#
    );
    assert!(
        client
            .request("acme/inspect", serde_json::Value::Null)
            .await["result"]
            .is_object()
    );
}

#[tokio::test]
async fn a_lone_servers_tools_are_denied_by_its_name_too() {
    use holodeck_mcp::{Context, Proxy, ProxyOutput, Request, RpcError, Server};

    let folder = tempfile::TempDir::new().unwrap();
    let (path, program) = (
        folder.path().join("chain.yaml"),
        holodeck_mcp_fixtures::program().display().to_string(),
    );
    std::fs::write(
        &path,
        format!(
            "servers: [{{name: shop, command: '{program}'}}]\nmiddleware: [deny: ['shop__co*']]"
        ),
    )
    .unwrap();
    let output = ProxyOutput::new(Default::default(), |_| {});
    let server = Proxy::load(&path, Default::default(), &output)
        .unwrap()
        .into_server();
    let call = async |tool| {
        server
            .handle_request(
                Request::call_tool(tool, serde_json::json!({})),
                &Context::default(),
            )
            .await
    };
    assert_eq!(call("count").await, Err(RpcError::unknown_tool("count")));
    assert!(call("inspect").await.is_ok());
}
