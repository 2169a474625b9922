use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use holodeck_core::agent::McpTool;
use holodeck_core::{CancellationToken, Environment, Notice, Notices, ToolOutput};
use holodeck_mcp::{Endpoint, External, McpError, McpToolbox, Next, Proxy, ProxyOutput};
use holodeck_mcp_fixtures as fixtures;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A scratch folder, with the warnings given in it and the journal of its fixture servers.
pub(crate) struct Bench {
    folder: TempDir,
    warnings: Arc<Mutex<Vec<String>>>,
    pub(crate) env: Environment,
}

impl Bench {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            warnings: Arc::default(),
            env: Environment::from_process(),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn journal_path(&self) -> PathBuf {
        self.folder().join("journal")
    }

    /// The messages with this method that the fixture servers have received.
    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        fixtures::journal(&self.journal_path())
            .into_iter()
            .filter(|message| message["method"] == method)
            .collect()
    }

    pub(crate) fn started(&self) -> Vec<u64> {
        fixtures::started(&self.journal_path())
    }

    pub(crate) fn notices(&self) -> Notices {
        let warnings = self.warnings.clone();
        Notices::new(move |notice| {
            if let Notice::Warning(text) = notice {
                warnings.lock().unwrap().push(text);
            }
        })
    }

    pub(crate) fn warnings(&self) -> String {
        self.warnings.lock().unwrap().join("\n")
    }

    /// The keys of a server that runs the fixture with `flags`.
    pub(crate) fn fixture(&self, flags: &[&str]) -> Value {
        let journal = self.journal_path();
        let args = [&["--journal", journal.to_str().unwrap()], flags].concat();
        json!({"command": fixtures::program(), "args": args})
    }

    pub(crate) fn external(&self, flags: &[&str]) -> External {
        let args: Vec<String> = serde_json::from_value(self.fixture(flags)["args"].take()).unwrap();
        External::new(Endpoint::command(fixtures::program(), args).notices(self.notices()))
    }

    pub(crate) fn load(&self, chain_file: &str) -> Result<Next, McpError> {
        let output = ProxyOutput::new(self.notices(), |_| {});
        Proxy::load(
            &self.write("chain.yaml", chain_file),
            self.env.clone(),
            &output,
        )
        .map(Proxy::into_server)
    }

    /// The fixture behind `middleware`, by way of a chain file.
    pub(crate) fn chain(&self, middleware: &str) -> Next {
        let server = merged(self.fixture(&[]), json!({"name": "shop"}));
        self.load(&format!("servers: [{server}]\nmiddleware:\n{middleware}"))
            .unwrap()
    }

    pub(crate) async fn try_start(&self, keys: Value) -> Result<McpToolbox, McpError> {
        let tool = merged(json!({"name": "port", "description": "Tides"}), keys);
        let tool: McpTool = serde_json::from_value(tool).unwrap();
        McpToolbox::start(&tool, self.folder(), &self.env, &self.notices()).await
    }

    pub(crate) async fn start(&self, flags: &[&str]) -> McpToolbox {
        self.start_with(flags, json!({})).await
    }

    pub(crate) async fn start_with(&self, flags: &[&str], keys: Value) -> McpToolbox {
        self.try_start(merged(self.fixture(flags), keys))
            .await
            .unwrap()
    }
}

pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

pub(crate) async fn call(toolbox: &McpToolbox, name: &str, arguments: Value) -> ToolOutput {
    toolbox
        .call(name, arguments, &CancellationToken::new())
        .await
}

pub(crate) fn tool_names(toolbox: &McpToolbox) -> Vec<String> {
    toolbox
        .tools()
        .iter()
        .map(|tool| tool.name.clone())
        .collect()
}

/// Waits for `condition` while the runtime goes on, and fails after a minute.
pub(crate) async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), poll)
        .await
        .unwrap_or_else(|_| panic!("waited in vain until {what}"));
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
