//! The official servers as an agent's tools.

use holodeck_core::{CallStatus, CancellationToken, ToolOutput};
use holodeck_mcp_fixtures::peers::Peer;
use serde_json::json;

use crate::support::{Bench, assert_mentions, call, tool_names};

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server-filesystem from npm; .ci/run runs it"]
async fn the_filesystem_server_reads_a_file_and_refuses_one_outside() {
    let bench = Bench::new();
    std::fs::create_dir(bench.folder().join("data")).unwrap();
    let (inside, outside) = (
        bench.write("data/tide.txt", "high at 06:12"),
        bench.write("other.txt", "no"),
    );
    let server = Peer::stdio(
        "@modelcontextprotocol/server-filesystem/dist/index.js",
        "./data",
    );
    let toolbox = bench.try_start(server.keys.clone()).await.unwrap();

    assert!(tool_names(&toolbox).contains(&"list_directory".to_owned()));
    assert_eq!(
        call(&toolbox, "read_text_file", json!({"path": inside})).await,
        ToolOutput::ok("high at 06:12")
    );
    let refused = call(&toolbox, "read_text_file", json!({"path": outside})).await;
    assert_eq!(refused.status, CallStatus::Error);
    assert_mentions(refused.text, &["Access denied"]);

    let image = call(
        &toolbox,
        "read_media_file",
        json!({"path": bench.write("data/a.png", "ABC")}),
    )
    .await;
    assert_eq!(
        image,
        ToolOutput::ok("[image: image/png, 3 bytes, not shown]")
    );
    toolbox.shutdown().await;
    assert_eq!(bench.warnings(), "");
}

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server-everything from npm; .ci/run runs it"]
async fn server_everything_works_on_stdio_http_and_sse() {
    for server in Peer::everything() {
        let bench = Bench::new();
        let toolbox = bench.try_start(server.keys.clone()).await.unwrap();
        assert_eq!(
            call(&toolbox, "echo", json!({"message": "é"})).await,
            ToolOutput::ok("Echo: é"),
            "{server:?}"
        );
        assert_mentions(
            call(&toolbox, "get-tiny-image", json!({})).await.text,
            &["[image: image/png"],
        );
        assert_eq!(
            call(&toolbox, "get-sum", json!({"a": "one"})).await.status,
            CallStatus::Rejected
        );
        assert!(
            toolbox
                .prompts()
                .iter()
                .any(|prompt| prompt["name"] == "args-prompt")
        );
        let messages = toolbox
            .prompt(
                "args-prompt",
                json!({"city": "Brest"}),
                &CancellationToken::new(),
            )
            .await
            .unwrap();
        assert_mentions(&messages[0].1, &["Brest"]);
        toolbox.shutdown().await;
        assert_eq!(bench.warnings(), "");
    }
}

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/sdk from npm; .ci/run runs it"]
async fn a_websocket_server_on_the_official_sdk_works_until_it_goes() {
    let (bench, server) = (
        Bench::new(),
        Peer::listening("conformance-server.cjs", "ws", "websocket"),
    );
    let toolbox = bench.try_start(server.keys.clone()).await.unwrap();
    assert_eq!(
        call(&toolbox, "test_simple_text", json!({})).await,
        ToolOutput::ok("Plain.")
    );
    assert_eq!(
        call(&toolbox, "test_error_handling", json!({})).await,
        ToolOutput::error("It failed.")
    );
    drop(server);
    assert_eq!(
        call(&toolbox, "test_simple_text", json!({})).await.status,
        CallStatus::Fault
    );
}

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server from npm; .ci/run runs it"]
async fn a_server_of_the_newest_revision_on_the_official_sdk_works() {
    for server in [
        Peer::stdio("modern-server.cjs", "stdio"),
        Peer::listening("modern-server.cjs", "http", "http"),
    ] {
        let bench = Bench::new();
        let toolbox = bench.try_start(server.keys.clone()).await.unwrap();
        assert_eq!(
            call(&toolbox, "echo", json!({"message": " é"})).await,
            ToolOutput::ok("Echo:  é"),
            "{server:?}"
        );
        let refused = call(&toolbox, "test_elicitation", json!({"message": "Who?"})).await;
        assert_eq!(refused.status, CallStatus::Fault);
        assert_mentions(refused.text, &["elicitation"]);
        toolbox.shutdown().await;
        assert_eq!(bench.warnings(), "");
    }
}
