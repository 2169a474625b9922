//! What MCP clients, model servers and Claude Code send, and chain files.

use std::sync::{Arc, LazyLock, Mutex};

use holodeck_claude::ClaudeFactory;
use holodeck_core::agent::{ApiStyle, ModelConfig};
use holodeck_core::{
    AgentBackend, BackendConfig, BackendFactory, ConversationOptions, Notices, TurnContext,
};
use holodeck_mcp::{Next, Proxy, ProxyOutput, Service, Tools};
use holodeck_openai::OpenAiFactory;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::project::variables;
use crate::{FOLDER, RUNTIME, write};

/// Checking a chain file starts and creates nothing.
pub fn chain(data: &[u8]) {
    let _ = Proxy::check(
        &write("chain.yaml", data),
        variables(),
        &ProxyOutput::new(Notices::default(), |_| {}),
    );
}

/// Whatever a client sends, the server writes only lines of JSON.
pub fn mcp(data: &[u8]) {
    static TOOLS: LazyLock<Next> = LazyLock::new(|| {
        let echo = async |arguments: Value, _| Ok(arguments.to_string());
        Next::new(Tools::new().tool("count", "Counts", json!({"type": "object"}), echo))
    });
    let mut output = Vec::new();
    let _ =
        RUNTIME.block_on(async { Service::new(TOOLS.clone()).streams(data, &mut output).await });
    for line in String::from_utf8(output).unwrap().lines() {
        serde_json::from_str::<Box<serde_json::value::RawValue>>(line).unwrap();
    }
}

static NEXT_REPLY: Mutex<Option<Reply>> = Mutex::new(None);
static BACKEND: Mutex<Option<Arc<dyn AgentBackend>>> = Mutex::new(None);
static SERVER: LazyLock<ModelServer> = LazyLock::new(|| {
    ModelServer::start(|_| {
        NEXT_REPLY
            .lock()
            .unwrap()
            .take()
            .unwrap_or_else(|| Reply::text("done"))
    })
    .without_recording()
});

/// One turn, whose first reply comes from loopback in two pieces.
pub fn model_stream(api: ApiStyle, data: &[u8]) {
    let backend = BACKEND
        .lock()
        .unwrap()
        .get_or_insert_with(|| backend(api))
        .clone();
    let (first, second) = data.split_at(data.len() / 2);
    *NEXT_REPLY.lock().unwrap() = Some(Reply::raw([first, second]));
    RUNTIME.block_on(async {
        let mut conversation = backend.open(ConversationOptions::default()).await.unwrap();
        let _ = conversation
            .turn("hi".into(), &TurnContext::default())
            .await;
    });
}

fn backend(api: ApiStyle) -> Arc<dyn AgentBackend> {
    let mut config = BackendConfig::new(ModelConfig::new("openai", "m"), "Help.");
    (
        config.model.endpoint,
        config.model.api,
        config.retry.max_retries,
    ) = (Some(SERVER.url()), Some(api), 0);
    RUNTIME
        .block_on(OpenAiFactory::default().create(&config))
        .unwrap()
}

/// One turn with a program that prints `data` in place of Claude Code.
pub fn claude_stream(data: &[u8]) {
    static CLAUDE: LazyLock<Arc<dyn AgentBackend>> = LazyLock::new(|| {
        // Rust's own `main` ignores this signal, and libFuzzer's does not.
        #[cfg(unix)]
        drop(
            RUNTIME
                .block_on(async {
                    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::pipe())
                })
                .unwrap(),
        );
        let program = write(
            "claude",
            "#!/bin/sh\n[ \"$1\" != --version ] || exec echo '9.0.0 (Claude Code)'\nexec cat stream\n",
        );
        assert!(
            std::process::Command::new("chmod")
                .arg("+x")
                .arg(program)
                .status()
                .unwrap()
                .success()
        );
        let mut config = BackendConfig::new(ModelConfig::new("anthropic", "m"), "Help.");
        config
            .model
            .options
            .insert("cli_path".into(), "./claude".into());
        config.base_dir = FOLDER.path().to_owned();
        config.env = [("ANTHROPIC_API_KEY", "dummy"), ("PATH", "/usr/bin:/bin")]
            .into_iter()
            .collect();
        RUNTIME
            .block_on(ClaudeFactory::default().create(&config))
            .unwrap()
    });
    let backend = CLAUDE.clone();
    write("stream", data);
    RUNTIME.block_on(async {
        let mut conversation = backend.open(ConversationOptions::default()).await.unwrap();
        let outcome = conversation
            .turn("hi".into(), &TurnContext::default())
            .await;
        assert!(
            outcome.is_err() || data.contains(&b'{'),
            "a reply came of no message"
        );
        conversation.close().await;
        backend.shutdown().await;
    });
}
