//! A started agent, and its conversations.

mod session;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use holodeck_core::agent::{McpTool, McpTransport, Tool};
use holodeck_core::{
    AgentBackend, BackendError, BackendSelector, CancellationToken, Capabilities, Checker, Conversation,
    ConversationOptions, Embedder, Message, Notices, Project, Schema, ToolHost, ToolSpec,
};
use holodeck_knowledge::IngestOptions;
use holodeck_mcp::RpcError;
use holodeck_mcp::mocking::{Rules, ToolPattern};
use holodeck_telemetry::Telemetry;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub use self::session::Session;
use crate::code::Python;
use crate::error::StartError;
use crate::layer::Layer;
use crate::offline::Offline;
use crate::spans::{SessionTrace, Subject};
use crate::time_limit::TimeLimited;
use crate::tools::{Catalog, Mocks, Services, Toolbox, compile_mocks};
use crate::validate::check_capabilities;

/// How an agent is started.
#[derive(Debug, Clone, Default)]
pub struct StartOptions {
    /// Where the spans of MCP calls go.
    pub telemetry: Telemetry,
    /// Who runs the tools.
    pub tools: ToolSource,
    /// How the indexes of search tools are built.
    pub ingest: IngestOptions,
    /// Build no backend, and claim these capabilities. A layer must then answer every turn.
    pub offline: Option<Capabilities>,
}

/// Who runs an agent's tools.
#[derive(Debug, Clone, Default)]
pub enum ToolSource {
    /// The runtime, but a backend that can may start the MCP servers itself.
    #[default]
    Any,
    /// The runtime. Choose it if a conversation will bring mocks, or all tools must be known.
    /// The agent's own mocks and tracing do the same.
    AllHosted,
    /// Nobody: a layer answers in their place. These are the tools, if they are known.
    Layer(Option<Vec<ToolSpec>>),
}

/// An agent whose backend and tools are ready. Its conversations share both.
pub struct AgentRuntime {
    backend: Arc<dyn AgentBackend>,
    toolbox: Arc<Toolbox>,
    response_format: Option<Schema>,
    turn_limit: Duration,
    turn_slots: Option<Semaphore>,
    subject: Arc<Subject>,
    budget_usd: Option<f64>,
    /// Conversations that are ending by themselves. `None` if each is waited for.
    closing: Option<Mutex<JoinSet<()>>>,
    catalog: Catalog,
    capabilities: Capabilities,
    mocks: Rules,
    backend_servers: Vec<McpTool>,
}

impl AgentRuntime {
    /// Builds the backend and starts the tool servers.
    pub async fn start(
        project: &Project,
        selector: &BackendSelector,
        notices: &Notices,
        options: &StartOptions,
    ) -> Result<Self, StartError> {
        let backend = match options.offline.clone() {
            Some(capabilities) => Arc::new(Offline(capabilities)),
            None => selector.create(&project.backend_config(notices.clone())).await?,
        };
        let started = Self::with_backend(backend.clone(), project, selector, notices, options).await;
        if started.is_err() {
            backend.shutdown().await;
        }
        started
    }

    async fn with_backend(
        backend: Arc<dyn AgentBackend>,
        project: &Project,
        selector: &BackendSelector,
        notices: &Notices,
        options: &StartOptions,
    ) -> Result<Self, StartError> {
        let agent = &project.agent;
        let can = backend.capabilities();
        let mut response_format = None;
        project.document().check(|check| {
            check_capabilities(project, &can, check);
            match project.response_format.as_ref().map(Schema::compile) {
                Some(Ok(schema)) => response_format = Some(schema),
                Some(Err(cause)) => check.error("response_format", cause.to_string()),
                None => {}
            }
        })?;

        let hosts_all = !matches!(options.tools, ToolSource::Any) || options.telemetry.has_traces();
        // A server's tools are unknown until it runs, so any mock may be of one of them.
        let may_delegate = can.starts_stdio_servers && !hosts_all && agent.mocks.is_empty();
        let (backend_servers, hosted_servers): (Vec<_>, Vec<_>) = agent
            .tools
            .iter()
            .filter_map(|tool| if let Tool::Mcp(server) = tool { Some(server.clone()) } else { None })
            .partition(|server| may_delegate && is_plain(server));
        let (declared, declaration) = (Catalog::declared(agent, selector), selector.declaration(agent));
        let disallowed = declaration.withheld_tools.iter().map(|name| ToolPattern::new(name)).collect();
        let (toolbox, catalog) = if let ToolSource::Layer(known) = &options.tools {
            (Toolbox::empty(project, notices, disallowed), declared.with_recorded(known.clone()))
        } else {
            let services = Services::start(project, selector, notices, &options.ingest).await?;
            let toolbox = Toolbox::start(services, &hosted_servers, disallowed).await?.traced(&options.telemetry);
            let catalog = declared.with_started(&toolbox, &backend_servers);
            (toolbox, catalog)
        };

        let mut mocks = Rules::default();
        let compiled =
            project.document().check(|check: &mut Checker| mocks = compile_mocks(&agent.mocks, &catalog, check));
        if let Err(error) = compiled {
            toolbox.shutdown().await;
            return Err(error.into());
        }
        Ok(Self {
            backend,
            toolbox: Arc::new(toolbox),
            response_format,
            turn_limit: agent.execution.turn_limit(),
            turn_slots: can.max_concurrent_turns.map(|slots| Semaphore::new(slots.clamp(1, Semaphore::MAX_PERMITS))),
            subject: Arc::new(Subject::of(project)),
            budget_usd: declaration.budget_usd,
            closing: options.telemetry.has_traces().then(Mutex::default),
            catalog,
            mocks,
            backend_servers,
            capabilities: can,
        })
    }

    /// The tools, now that the servers have listed theirs.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The position and the `tool` of each of the agent's own mocks that has answered no call.
    pub fn idle_mocks(&self) -> Vec<(usize, String)> {
        self.mocks.never_answered()
    }

    /// The tools on offer now, less those of servers that the backend starts.
    pub fn tools(&self) -> Arc<[ToolSpec]> {
        self.toolbox.allowed(self.toolbox.specs())
    }

    /// The MCP prompts as their servers list them, each with the server's name.
    pub fn prompts(&self) -> Vec<(String, Value)> {
        let servers = self.toolbox.servers();
        servers
            .flat_map(|(name, server)| {
                server.prompts().iter().map(|prompt| (name.clone(), prompt.clone())).collect::<Vec<_>>()
            })
            .collect()
    }

    /// Fills in a prompt of `server`, and gives the role and the text of each of its messages.
    pub async fn prompt(
        &self,
        server: &str,
        name: &str,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> Result<Vec<(String, String)>, RpcError> {
        let found = self.toolbox.servers().find(|(own, _)| own == server);
        let (_, found) = found.ok_or_else(|| RpcError::invalid_params(format!("there is no MCP server `{server}`")))?;
        found.prompt(name, arguments, cancel).await
    }

    /// The process that runs the agent's Python tools, for its graders to share.
    pub fn python(&self) -> Arc<Python> {
        self.toolbox.python.clone()
    }

    /// The embedder, if a search tool has needed one.
    pub fn embedder(&self) -> Option<Arc<dyn Embedder>> {
        self.toolbox.embedder.clone()
    }

    /// Whether the model can be shown images.
    pub fn takes_images(&self) -> bool {
        self.capabilities.images
    }

    /// How many turns the backend runs at once, if it has a limit.
    pub fn max_concurrent_turns(&self) -> Option<usize> {
        self.capabilities.max_concurrent_turns.map(|turns| turns.max(1))
    }

    /// The most that one conversation may cost.
    pub fn budget_usd(&self) -> Option<f64> {
        self.budget_usd
    }

    /// Opens a conversation that goes on from `history`, behind `layer`, with its spans under `trace`.
    pub async fn open(
        &self,
        history: Vec<Message>,
        layer: &dyn Layer,
        trace: &SessionTrace,
    ) -> Result<Session<'_>, BackendError> {
        let span = trace.span();
        let kept_history = if span.takes_content() { history.clone() } else { Vec::new() };
        let mut options = ConversationOptions::default();
        (options.history, options.trace_parent) = (history, span.traceparent());
        options.stdio_servers = self.backend_servers.clone();
        let inner = span.around(self.backend.open(options)).await?;
        let fix = "raise `execution.llm_timeout`, or pass --timeout to `test`";
        let message = format!("timed out with no answer after {} s; {fix}", self.turn_limit.as_secs_f64());
        Ok(Session {
            runtime: self,
            conversation: layer.conversation(Box::new(TimeLimited { inner, message }), &self.capabilities),
            tools: layer.tools(self.toolbox.clone()),
            mocks: Mocks { in_force: vec![self.mocks.activate()], ..Mocks::default() },
            trace: trace.clone(),
            history: kept_history,
        })
    }

    /// A subprocess flushes its telemetry as it ends. Waiting for that would pay for a
    /// silent collector once in every case.
    async fn close(&self, conversation: Box<dyn Conversation>) {
        let Some(closing) = &self.closing else { return conversation.close().await };
        let mut closing = closing.lock().unwrap_or_else(PoisonError::into_inner);
        while closing.try_join_next().is_some() {}
        closing.spawn(conversation.close());
    }

    /// Stops the tool servers and the backend.
    pub async fn shutdown(&self) {
        if let Some(closing) = &self.closing {
            let mut closing = std::mem::take(&mut *closing.lock().unwrap_or_else(PoisonError::into_inner));
            while closing.join_next().await.is_some() {}
        }
        tokio::join!(self.toolbox.shutdown(), self.backend.shutdown());
    }
}

/// Whether a backend could start the server without any of its settings being lost.
fn is_plain(server: &McpTool) -> bool {
    server.transport == McpTransport::Stdio
        && server.middleware.is_empty()
        && server.load_tools
        && server.encoding.as_deref().is_none_or(|name| ["utf-8", "utf8"].contains(&&*name.to_lowercase()))
        && server.config.as_ref().is_none_or(|config| !config.contains_key("allowed_tools"))
}
