//! A started agent, and its conversations.

mod session;

use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::{Execution, McpTool, McpTransport};
use holodeck_core::{
    AgentBackend, BackendError, BackendSelector, CancellationToken, Capabilities, Conversation,
    ConversationOptions, Embedder, Message, Notices, Project, Schema, ToolHost, ToolOutput,
    ToolSpec,
};
use holodeck_knowledge::IngestOptions;
use holodeck_mcp::RpcError;
use holodeck_mcp::mocking::Rules;
use holodeck_telemetry::Telemetry;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub use self::session::Session;
use crate::code::Python;
use crate::error::StartError;
use crate::helper::turn_slots;
use crate::layer::Layer;
use crate::offline::Offline;
use crate::spans::{SessionTrace, Subject, traced};
use crate::time_limit::TimeLimited;
use crate::tools::{CaseTools, Catalog, Isolation, Services, Toolbox, Writer, compile_mocks};
use crate::validate::check_capabilities;
use crate::workspace::Workspace;

#[derive(Debug, Clone, Default)]
pub struct StartOptions {
    /// Where the spans of MCP calls, and of the tools' own models, go.
    pub telemetry: Telemetry,
    pub tools: ToolSource,
    pub ingest: IngestOptions,
    /// Reach no model, and claim these capabilities. A layer must then answer every turn, or
    /// every request of a target.
    pub offline: Option<Capabilities>,
    /// In a test run, each case has [tools of its own](AgentRuntime::case_tools).
    pub isolation: Option<Isolation>,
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
    catalog: Arc<Catalog>,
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
        let (agent, document) = (&project.agent, project.document());
        let mut config = project.backend_config(notices.clone());
        config.is_offline = options.offline.is_some();
        let backend = match options.offline.clone().filter(|_| agent.target.is_none()) {
            Some(capabilities) => Arc::new(Offline(capabilities)),
            None => selector.create(&config).await?,
        };
        let capabilities = backend.capabilities();
        let hosts_all = !matches!(options.tools, ToolSource::Any) || options.telemetry.has_traces();
        let has_own_limit =
            agent.execution.max_tool_result_chars != Execution::default().max_tool_result_chars;
        // In `SERVER__TOOL`, a tool of such a server could take the name of another server's.
        let blurs_names =
            |server: &McpTool| server.name.contains("__") || server.name.ends_with('_');
        // A server's tools are unknown until it runs, so any mock may be of one of them.
        let may_delegate = capabilities.starts_stdio_servers
            && !hosts_all
            && !has_own_limit
            && !agent.mcp_servers().any(blurs_names)
            && agent.mocks.is_empty();
        let servers = agent.mcp_servers().cloned();
        let (backend_servers, hosted_servers): (Vec<_>, Vec<_>) =
            servers.partition(|server| may_delegate && is_plain(server));

        let declaration = selector.declaration(agent);
        let mut toolbox = Toolbox::new(project, notices, &declaration.withheld_tools);
        let mut catalog = Catalog::declared(agent, selector);
        let (mut response_format, mut mocks) = (None, Rules::default());
        let started = async {
            document.check(|check| {
                check_capabilities(project, &capabilities, check);
                match project.response_format.as_ref().map(Schema::compile) {
                    Some(Ok(schema)) => response_format = Some(schema),
                    Some(Err(cause)) => check.error("response_format", cause.to_string()),
                    None => {}
                }
            })?;
            match &options.tools {
                ToolSource::Layer(None) => {}
                ToolSource::Layer(Some(known)) => {
                    catalog.add(known, true);
                    toolbox.offer(known);
                }
                ToolSource::Any | ToolSource::AllHosted => {
                    let services = Services {
                        project,
                        selector: &traced(selector, &options.telemetry, project),
                        notices,
                        options,
                    };
                    toolbox.start(&services, &hosted_servers).await?;
                    catalog.add(&toolbox.specs(), backend_servers.is_empty());
                }
            }
            document.check(|check| mocks = compile_mocks(&agent.mocks, &catalog, check))?;
            Ok(())
        };
        if let Err(error) = started.await {
            toolbox.shutdown().await;
            backend.shutdown().await;
            return Err(error);
        }
        Ok(Self {
            backend,
            toolbox: Arc::new(toolbox),
            response_format,
            turn_limit: agent.execution.turn_limit(),
            turn_slots: capabilities.max_concurrent_turns.map(turn_slots),
            subject: Arc::new(Subject::of(project)),
            budget_usd: declaration.budget_usd,
            closing: options.telemetry.has_traces().then(Mutex::default),
            catalog: Arc::new(catalog),
            mocks,
            backend_servers,
            capabilities,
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

    /// The names of the MCP servers that are down or stuck now. It asks none of them.
    pub fn servers_down(&self) -> Vec<String> {
        let down = self.toolbox.servers.iter().filter(|it| it.first.is_down());
        down.map(|server| server.name.clone()).collect()
    }

    /// The MCP prompts as their servers list them, each with the server's name.
    pub fn prompts(&self) -> Vec<(String, Value)> {
        let mut prompts = Vec::new();
        for server in &self.toolbox.servers {
            prompts.extend(
                server
                    .first
                    .prompts()
                    .iter()
                    .map(|it| (server.name.clone(), it.clone())),
            );
        }
        prompts
    }

    /// Fills in a prompt of `server`, and gives the role and the text of each of its messages.
    pub async fn prompt(
        &self,
        server: &str,
        name: &str,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> Result<Vec<(String, String)>, RpcError> {
        let found = self.toolbox.server(server).ok_or_else(|| {
            RpcError::invalid_params(format!("there is no MCP server `{server}`"))
        })?;
        found.first.prompt(name, arguments, cancel).await
    }

    /// The process that imports the agent's Python tools, for its graders to share.
    pub fn python(&self) -> Arc<Python> {
        self.toolbox.importer().clone()
    }

    /// The real tools that might change something. Each server that the backend starts counts as one.
    pub fn writers(&self) -> Vec<Writer> {
        let unlisted = self.backend_servers.iter().map(|server| Writer {
            tool: ToolSpec::new(&server.name, "", Value::Null),
            is_shared: false,
        });
        self.toolbox.writers().into_iter().chain(unlisted).collect()
    }

    /// Fresh tools for one run of a case.
    pub fn case_tools(&self, workspace: Option<Arc<Workspace>>) -> CaseTools {
        CaseTools(Arc::new(self.toolbox.for_case(workspace)))
    }

    /// The embedder, if a search tool has needed one.
    pub fn embedder(&self) -> Option<Arc<dyn Embedder>> {
        self.toolbox.embedder.clone()
    }

    pub fn takes_images(&self) -> bool {
        self.capabilities.images
    }

    /// Whether the backend can have [a client's tools](Session::client_turn).
    pub fn takes_client_tools(&self) -> bool {
        self.capabilities.client_tools
    }

    /// `output`, cut to `execution.max_tool_result_chars`.
    pub fn within_limit(&self, output: ToolOutput) -> ToolOutput {
        self.toolbox.within_limit(output)
    }

    /// How many turns the backend runs at once, if it has a limit.
    pub fn max_concurrent_turns(&self) -> Option<usize> {
        Some(self.capabilities.max_concurrent_turns?.max(1))
    }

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
        self.open_with(&CaseTools(self.toolbox.clone()), history, layer, trace)
            .await
    }

    /// [`open`](Self::open), with a case's own tools.
    pub async fn open_with(
        &self,
        CaseTools(toolbox): &CaseTools,
        history: Vec<Message>,
        layer: &dyn Layer,
        trace: &SessionTrace,
    ) -> Result<Session<'_>, BackendError> {
        let span = trace.span();
        let kept_history = if span.takes_content() {
            history.clone()
        } else {
            Vec::new()
        };
        let mut options = ConversationOptions::default();
        (options.history, options.trace_parent) = (history, span.traceparent());
        options.stdio_servers = self.backend_servers.clone();
        options.workspace = toolbox.workspace().map(Into::into);
        let inner = span.around(self.backend.open(options)).await?;
        let fix = "raise `execution.llm_timeout`, or pass --timeout to `test`";
        let seconds = self.turn_limit.as_secs_f64();
        let message = format!("timed out with no answer after {seconds} s; {fix}");
        Ok(Session {
            runtime: self,
            conversation: layer
                .conversation(Box::new(TimeLimited { inner, message }), &self.capabilities),
            tools: layer.tools(toolbox.clone()),
            toolbox: toolbox.clone(),
            mocks: self.mocks.activate(),
            trace: trace.clone(),
            history: kept_history,
        })
    }

    /// A subprocess flushes its telemetry as it ends. Waiting for that would pay for a
    /// silent collector once in every case.
    async fn close(&self, conversation: Box<dyn Conversation>) {
        let Some(closing) = &self.closing else {
            return conversation.close().await;
        };
        let mut closing = closing.lock();
        while closing.try_join_next().is_some() {}
        closing.spawn(conversation.close());
    }

    /// Stops the tool servers and the backend.
    pub async fn shutdown(&self) {
        if let Some(closing) = &self.closing {
            let mut closing = std::mem::take(&mut *closing.lock());
            while closing.join_next().await.is_some() {}
        }
        tokio::join!(self.toolbox.shutdown(), self.backend.shutdown());
    }
}

/// Whether a backend could start the server without any of its settings being lost.
fn is_plain(server: &McpTool) -> bool {
    let encoding = server.encoding.as_deref().unwrap_or("utf-8");
    let config = server.config.as_ref();
    server.transport == McpTransport::Stdio
        && server.middleware.is_empty()
        && server.load_tools
        && !server.shared
        && !server.names_workspace()
        && matches!(&*encoding.to_lowercase(), "utf-8" | "utf8")
        && config.is_none_or(|config| !config.contains_key("allowed_tools"))
}
