use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use holodeck_claude::ClaudeFactory;
use holodeck_core::agent::{McpTool, ModelConfig};
use holodeck_core::*;
use holodeck_testkit::{ModelServer, Reply, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const KEY: &str = "dummy-key-4417";
pub(crate) const MODEL: &str = "claude-sonnet-4-5";

/// Settings written as in an agent file.
pub(crate) fn parse<T: DeserializeOwned>(settings: Value) -> T {
    serde_json::from_value(settings).unwrap()
}

pub(crate) fn listen() -> (Notices, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let sink = heard.clone();
    let notices = Notices::new(move |notice| {
        if let Notice::Warning(warning) = notice {
            sink.lock().unwrap().push(warning);
        }
    });
    (notices, heard)
}

/// A scripted model, and a machine of its own for the CLI: `home`, `tmp` and `agent` folders,
/// a dummy key, and a loopback proxy for any other address.
pub(crate) struct Rig {
    pub(crate) model: ModelServer,
    pub(crate) config: BackendConfig,
    pub(crate) options: ConversationOptions,
    pub(crate) warnings: Arc<Mutex<Vec<String>>>,
    pub(crate) outside: ModelServer,
    root: TempDir,
}

impl Rig {
    /// With the real CLI.
    pub(crate) fn new(model: ModelServer) -> Self {
        let mut rig = Self::without_cli(model);
        let cli = std::env::var("HOLODECK_TEST_CLAUDE")
            .expect("HOLODECK_TEST_CLAUDE is not set; source .ci/peers/claude.sh");
        rig.config
            .model
            .options
            .insert("cli_path".into(), cli.into());
        rig
    }

    pub(crate) fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::new(ModelServer::replying(replies))
    }

    pub(crate) fn always(reply: Reply) -> Self {
        Self::new(ModelServer::start(move |_| reply.clone()))
    }

    /// With a shell script that says it is `version`, and otherwise runs `script`.
    pub(crate) fn stand_in(version: &str, script: &str) -> Self {
        let mut rig = Self::without_cli(ModelServer::replying([]));
        rig.write(
            "script",
            &format!("#!/bin/sh\n[ \"$1\" != --version ] || exec echo '{version}'\n{script}\n"),
        );
        fs::set_permissions(rig.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process wrote may still be open in another thread's fork, and would not run.
        assert!(
            std::process::Command::new("cp")
                .args([rig.path("script"), rig.path("agent/claude")])
                .status()
                .unwrap()
                .success()
        );
        rig.config
            .model
            .options
            .insert("cli_path".into(), "./claude".into());
        rig
    }

    fn without_cli(model: ModelServer) -> Self {
        let (notices, warnings) = listen();
        let mut config = BackendConfig::new(ModelConfig::new("anthropic", MODEL), "Be brief.");
        (
            config.model.endpoint,
            config.notices,
            config.retry.max_retries,
        ) = (Some(model.url()), notices, 0);
        let (root, outside) = (TempDir::new().unwrap(), ModelServer::replying([]));
        let mut rig = Self {
            model,
            config,
            options: ConversationOptions::default(),
            warnings,
            outside,
            root,
        };
        rig.config.base_dir = rig.path("agent");
        for (name, folder) in [("HOME", "home"), ("TMPDIR", "tmp"), ("PWD", "agent")] {
            fs::create_dir(rig.path(folder)).unwrap();
            rig.set(name, &rig.path(folder).to_string_lossy());
        }
        let proxy = rig.outside.origin();
        for (name, value) in [
            ("PATH", "/usr/bin:/bin"),
            ("ANTHROPIC_API_KEY", KEY),
            ("HTTP_PROXY", &proxy),
            ("HTTPS_PROXY", &proxy),
        ] {
            rig.set(name, value);
        }
        rig
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.config.env = self.config.env.iter().chain([(name, value)]).collect();
    }

    pub(crate) fn with(mut self, settings: Value) -> Self {
        self.config.claude = Some(parse(settings));
        self
    }

    /// Adds the fixture as the bridged server `shop`.
    pub(crate) fn shop(&mut self, args: &[&str]) -> &mut McpTool {
        let mut shop = McpTool::new("shop");
        shop.command = Some(holodeck_mcp_fixtures::program().to_string_lossy().into());
        shop.args = args.iter().map(|arg| (*arg).to_owned()).collect();
        self.options.stdio_servers.push_mut(shop)
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub(crate) fn is_empty(&self, folder: &str) -> bool {
        self.path(folder).read_dir().unwrap().next().is_none()
    }

    pub(crate) async fn create(&self) -> Result<Arc<dyn AgentBackend>, BackendError> {
        ClaudeFactory::default().create(&self.config).await
    }

    /// Runs one conversation to its end, which must leave no temporary file.
    pub(crate) async fn talk(&self, inputs: &[&str]) -> Vec<Turn> {
        let backend = self.create().await.unwrap();
        let mut conversation = backend.open(self.options.clone()).await.unwrap();
        let mut turns = Vec::new();
        for input in inputs {
            let events = Arc::<Mutex<Vec<String>>>::default();
            let sink = events.clone();
            let context = TurnContext::default()
                .with_tools(Arc::new(Echo))
                .with_listener(move |event| {
                    sink.lock().unwrap().push(match event {
                        Event::Text(text) => text.to_owned(),
                        other => format!("<{}>", format!("{other:?}").split('(').next().unwrap()),
                    });
                });
            let result = conversation.turn((*input).into(), &context).await;
            turns.push(Turn {
                result,
                calls: context.tool_calls(),
                events: events.lock().unwrap().concat(),
            });
        }
        conversation.close().await;
        backend.shutdown().await;
        assert!(self.is_empty("tmp"));
        turns
    }

    pub(crate) async fn ask(&self) -> Turn {
        self.talk(&["How is the tide?"]).await.remove(0)
    }

    pub(crate) fn last(&self) -> Request {
        self.model.requests().pop().expect("the model was asked")
    }
}

#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) result: Result<TurnOutcome, BackendError>,
    pub(crate) calls: Vec<ToolRecord>,
    /// The streamed text, with the other events as `<Name>`.
    pub(crate) events: String,
}

impl Turn {
    #[track_caller]
    pub(crate) fn outcome(&self) -> &TurnOutcome {
        self.result.as_ref().unwrap()
    }

    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        &self.outcome().text
    }

    pub(crate) fn statuses(&self) -> Vec<CallStatus> {
        self.calls
            .iter()
            .map(|record| record.output.status)
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, kind: ErrorKind, words: &str) {
        assert_error(self.result.as_ref().err(), kind, words);
    }
}

#[track_caller]
pub(crate) fn assert_error(error: Option<&BackendError>, kind: ErrorKind, words: &str) {
    assert!(
        error.is_some_and(|error| error.kind() == kind && error.to_string().contains(words)),
        "expected {kind:?} with {words:?}: {error:?}"
    );
}

/// A call to the hosted tool, which answers `text`.
pub(crate) fn say(text: &str) -> Reply {
    Reply::call("say", json!({"text": text}))
}

struct Echo;

#[async_trait]
impl ToolHost for Echo {
    fn specs(&self) -> Arc<[ToolSpec]> {
        [ToolSpec::new("say", "Repeats a text", json!({}))].into()
    }

    async fn call(&self, _: &ToolSpec, arguments: Value, _: &CancellationToken) -> ToolOutput {
        ToolOutput::ok(arguments["text"].as_str().unwrap_or_default())
    }
}
