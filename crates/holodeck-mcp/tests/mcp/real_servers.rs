//! The official servers as an agent's tools.

use holodeck_core::{CallStatus, ToolOutput};
use serde_json::json;

use crate::support::{Bench, assert_mentions, call, npm_file, tool_names};

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server-filesystem from npm; .ci/run runs it"]
async fn the_filesystem_server_reads_a_file_and_refuses_one_outside() {
    let bench = Bench::new();
    std::fs::create_dir(bench.folder().join("data")).unwrap();
    let (inside, outside) = (bench.write("data/tide.txt", "high at 06:12"), bench.write("other.txt", "no"));
    let server = npm_file("@modelcontextprotocol/server-filesystem/dist/index.js");
    let toolbox = bench.try_start(json!({"command": "node", "args": [server, "./data"]})).await.unwrap();

    assert!(tool_names(&toolbox).contains(&"list_directory".to_owned()));
    assert_eq!(call(&toolbox, "read_text_file", json!({"path": inside})).await, ToolOutput::ok("high at 06:12"));
    let refused = call(&toolbox, "read_text_file", json!({"path": outside})).await;
    assert_eq!(refused.status, CallStatus::Error);
    assert_mentions(refused.text, &["Access denied"]);

    let image = call(&toolbox, "read_media_file", json!({"path": bench.write("data/a.png", "ABC")})).await;
    assert_eq!(image, ToolOutput::ok("[image: image/png, 3 bytes, not shown]"));
    toolbox.shutdown().await;
    assert_eq!(bench.warnings(), "");
}
