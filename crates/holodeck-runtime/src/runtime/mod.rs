//! A started agent, and its conversations.

mod session;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use holodeck_core::agent::{McpTool, McpTransport, Tool};
use holodeck_core::{
    AgentBackend, BackendError, BackendSelector, CancellationToken, Checker, Conversation, ConversationOptions,
    Embedder, Message, Notices, Project, Schema, ToolSpec,
};
use holodeck_knowledge::IngestOptions;
use holodeck_mcp::RpcError;
use holodeck_mcp::mocking::ToolPattern;
use holodeck_telemetry::Telemetry;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub use self::session::Session;
use crate::code::Python;
use crate::error::StartError;
use crate::recording::{Absent, Recordings, Take};
use crate::spans::{SessionTrace, Subject};
use crate::tools::{Catalog, MockSet, Services, Toolbox};
use crate::validate::{check_capabilities, refuse_side_effects};

/// How an agent is started.
#[derive(Debug, Clone, Default)]
pub struct StartOptions {
    /// Where the spans of MCP calls go.
    pub telemetry: Telemetry,
    /// Start every MCP server here, even if the backend could. Set it if a conversation will
    /// bring mocks, or all tools must be known. The agent's own mocks, tracing and recording do the same.
    pub hosts_all_servers: bool,
    /// How the indexes of search tools are built.
    pub ingest: IngestOptions,
    /// Where calls are kept, or answered from.
    pub recordings: Recordings,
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
    mocks: MockSet,
    backend_servers: Vec<McpTool>,
    recordings: Recordings,
}

impl AgentRuntime {
    /// Builds the backend and starts the tool servers.
    pub async fn start(
        project: &Project,
        selector: &BackendSelector,
        notices: &Notices,
        options: &StartOptions,
    ) -> Result<Self, StartError> {
        let (agent, recordings) = (&project.agent, &options.recordings);
        let backend = if recordings.replays_models() {
            Absent::backend(recordings)
        } else {
            if recordings.replays_tools() {
                project.document().check(|check| refuse_side_effects(&selector.declaration(agent), check))?;
            }
            selector.create(&project.backend_config(notices.clone())).await?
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
                Some(Err(cause)) => check.error("response_format", cause),
                None => {}
            }
        })?;

        let recordings = &options.recordings;
        let hosts_all = options.hosts_all_servers || options.telemetry.has_traces() || recordings.is_on();
        // A server's tools are unknown until it runs, so any mock may be of one of them.
        let may_delegate = can.starts_stdio_servers && !hosts_all && agent.mocks.is_empty();
        let (backend_servers, hosted_servers): (Vec<_>, Vec<_>) = agent
            .tools
            .iter()
            .filter_map(|tool| if let Tool::Mcp(server) = tool { Some(server.clone()) } else { None })
            .partition(|server| may_delegate && is_plain(server));
        let (declared, declaration) = (Catalog::declared(agent, selector), selector.declaration(agent));
        let disallowed = declaration.withheld_tools.iter().map(|name| ToolPattern::new(name)).collect();
        let (toolbox, catalog) = if recordings.replays_tools() {
            (Toolbox::empty(project, notices, disallowed), declared.with_recorded(recordings.tools()))
        } else {
            let services = Services::start(project, selector, notices, &options.ingest).await?;
            let toolbox = Toolbox::start(services, &hosted_servers, disallowed).await?.traced(&options.telemetry);
            let catalog = declared.with_started(&toolbox, &backend_servers);
            (toolbox, catalog)
        };

        let mut mocks = MockSet::default();
        let compiled =
            project.document().check(|check: &mut Checker| mocks = MockSet::compile(&agent.mocks, &catalog, check));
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
            recordings: recordings.clone(),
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
        self.toolbox.specs()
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
        self.backend.capabilities().images
    }

    /// How many turns the backend runs at once, if it has a limit.
    pub fn max_concurrent_turns(&self) -> Option<usize> {
        self.backend.capabilities().max_concurrent_turns.map(|turns| turns.max(1))
    }

    /// The most that one conversation may cost.
    pub fn budget_usd(&self) -> Option<f64> {
        self.budget_usd
    }

    /// Opens a conversation that goes on from `history`, in which `mocks` answer ahead of the
    /// agent's own, and whose spans hang under `trace`.
    pub async fn open(
        &self,
        mocks: &MockSet,
        history: Vec<Message>,
        trace: &SessionTrace,
    ) -> Result<Session<'_>, BackendError> {
        let span = trace.span();
        let recorded = if span.takes_content() { history.clone() } else { Vec::new() };
        let mut options = ConversationOptions::default();
        (options.history, options.trace_parent) = (history, span.traceparent());
        options.stdio_servers = self.backend_servers.clone();
        let conversation = span.around(self.backend.open(options)).await?;
        Ok(Session::new(self, conversation, [mocks, &self.mocks], trace.clone(), recorded))
    }

    /// Opens the conversation of a test case, which `take` records or replays.
    pub async fn open_case(
        &self,
        mocks: &MockSet,
        trace: &SessionTrace,
        take: &Take,
    ) -> Result<Session<'_>, BackendError> {
        if take.is_recording() {
            take.note_model(self.takes_images());
            take.note_tools(&self.toolbox.all_specs());
        }
        Ok(self.open(mocks, Vec::new(), trace).await?.with_take(take.clone()))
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
        self.recordings.tidy();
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
