//! What MCP clients and model servers send, and chain files.

use std::sync::{Arc, LazyLock, Mutex};

use holodeck_core::agent::{ApiStyle, ModelConfig};
use holodeck_core::{AgentBackend, BackendConfig, BackendFactory, ConversationOptions, Notices, TurnContext};
use holodeck_mcp::{Next, Proxy, ProxyOutput, Service, Tools};
use holodeck_openai::OpenAiFactory;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::project::variables;
use crate::{RUNTIME, write};

/// Checking a chain file starts and creates nothing.
pub fn chain(data: &[u8]) {
    let _ = Proxy::check(&write("chain.yaml", data), variables(), &ProxyOutput::new(Notices::default(), |_| {}));
}

/// Whatever a client sends, the server writes only lines of JSON.
pub fn mcp(data: &[u8]) {
    static TOOLS: LazyLock<Next> = LazyLock::new(|| {
        let echo = async |arguments: Value, _| Ok(arguments.to_string());
        Next::new(Tools::new().tool("count", "Counts", json!({"type": "object"}), echo))
    });
    let mut output = Vec::new();
    let _ = RUNTIME.block_on(async { Service::new(TOOLS.clone()).streams(data, &mut output).await });
    for line in String::from_utf8(output).unwrap().lines() {
        serde_json::from_str::<Box<serde_json::value::RawValue>>(line).unwrap();
    }
}

static NEXT_REPLY: Mutex<Option<Reply>> = Mutex::new(None);
static BACKEND: Mutex<Option<Arc<dyn AgentBackend>>> = Mutex::new(None);
static SERVER: LazyLock<ModelServer> = LazyLock::new(|| {
    ModelServer::start(|_| NEXT_REPLY.lock().unwrap().take().unwrap_or_else(|| Reply::text("done"))).without_recording()
});

/// One turn, whose first reply comes from loopback in two pieces.
pub fn model_stream(api: ApiStyle, data: &[u8]) {
    let backend = BACKEND.lock().unwrap().get_or_insert_with(|| backend(api)).clone();
    let (first, second) = data.split_at(data.len() / 2);
    *NEXT_REPLY.lock().unwrap() = Some(Reply::raw([first, second]));
    RUNTIME.block_on(async {
        let mut conversation = backend.open(ConversationOptions::default()).await.unwrap();
        let _ = conversation.turn("hi".into(), &TurnContext::default()).await;
    });
}

fn backend(api: ApiStyle) -> Arc<dyn AgentBackend> {
    let mut config = BackendConfig::new(ModelConfig::new("openai", "m"), "Help.");
    (config.model.endpoint, config.model.api, config.retry.max_retries) = (Some(SERVER.url()), Some(api), 0);
    RUNTIME.block_on(OpenAiFactory::default().create(&config)).unwrap()
}
