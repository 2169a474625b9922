//! What real SDKs and instrumentations write of a conversation.

use super::*;
use crate::support::{Run, peer};

/// Each of `files` holds "Find A1" and then "Pay A1". Only some can say that a call failed.
fn assert_drafted(program: &str, script: &str, files: &[(&str, &str)]) {
    let model = payer();
    let sandbox = Sandbox::new().env("NODE_PATH", peer("HOLODECK_TEST_FRAMEWORKS_NODE_MODULES"));
    let mut command = sandbox.program(&peer(program));
    command
        .arg(repository().join("tests/e2e/drafts").join(script))
        .arg(model.origin());
    Run::from(command.output().unwrap()).exits(0);
    for (file, failure) in files {
        let mut all = drafts(&sandbox, file);
        assert_eq!(all.len(), 1, "{file}: {all:?}");
        let first = all[0]["mocks"][0].as_object_mut().unwrap();
        let text = first
            .remove(*failure)
            .unwrap_or_else(|| panic!("{file}: {first:?}"));
        first.insert("error".into(), text);
        assert_is_the_payment(&all[0]);
    }
}

#[test]
#[ignore = "needs the OpenAI SDK, Pydantic AI and OpenTelemetry; .ci/run runs it"]
fn the_openai_sdks_messages_and_real_traces_are_drafted() {
    let files = [
        ("chat.json", "returns"),
        ("responses.json", "returns"),
        ("openai-trace.json", "returns"),
        ("pydantic-trace.json", "error"),
    ];
    assert_drafted("HOLODECK_TEST_FRAMEWORKS_PYTHON", "talk.py", &files);
}

#[test]
#[ignore = "needs the Anthropic SDK from npm; .ci/run runs it"]
fn the_anthropic_sdks_messages_are_drafted() {
    assert_drafted(
        "HOLODECK_TEST_MCP_NODE",
        "talk.cjs",
        &[("messages.json", "error")],
    );
}
