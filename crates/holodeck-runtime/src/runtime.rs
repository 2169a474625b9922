use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::{McpTool, McpTransport, Mock, Tool};
use holodeck_core::{
    AgentBackend, BackendError, BackendSelector, Checker, ConversationOptions, ErrorKind, LoadError, Notices, Project,
};
use holodeck_mcp::McpError;
use tokio::sync::Semaphore;

use crate::schema::Schema;
use crate::session::Session;
use crate::tools::{Catalog, MockSet, Toolbox};
use crate::validate::disallowed_tools;

/// Why an agent could not be started.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The agent file asks for what cannot be had.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The backend could not be built.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// A tool server could not be started.
    #[error(transparent)]
    Server(#[from] McpError),
}

impl StartError {
    /// Whether the user's settings are at fault, rather than the machine or a service.
    pub fn is_config(&self) -> bool {
        match self {
            Self::Load(_) => true,
            Self::Backend(error) => error.kind() == ErrorKind::Config,
            Self::Server(error) => error.is_config(),
        }
    }
}

/// An agent whose backend and tools are ready. Its conversations share both.
pub struct AgentRuntime {
    pub(crate) backend: Arc<dyn AgentBackend>,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) response_format: Option<Schema>,
    pub(crate) turn_limit: Duration,
    pub(crate) turn_slots: Option<Semaphore>,
    catalog: Catalog,
    mocks: MockSet,
    backend_servers: Vec<McpTool>,
}

impl AgentRuntime {
    /// Builds the backend and starts the tool servers. `case_mocks` are all the mocks that
    /// conversations will add to the agent's own.
    pub async fn start(
        project: &Project,
        selector: &BackendSelector,
        case_mocks: &[&Mock],
        notices: &Notices,
    ) -> Result<Self, StartError> {
        let backend = selector.create(&project.backend_config(notices.clone())).await?;
        let started = Self::with_backend(backend.clone(), project, selector, case_mocks, notices).await;
        if started.is_err() {
            backend.shutdown().await;
        }
        started
    }

    async fn with_backend(
        backend: Arc<dyn AgentBackend>,
        project: &Project,
        selector: &BackendSelector,
        case_mocks: &[&Mock],
        notices: &Notices,
    ) -> Result<Self, StartError> {
        let agent = &project.agent;
        let can = backend.capabilities();
        let mut response_format = None;
        project.document().check(|check| {
            let lacking = |what| format!("cannot be used: the provider `{}` has no {what}", agent.model.provider);
            if !agent.tools.is_empty() && !can.tools {
                check.error("tools", lacking("tool calls"));
            }
            match project.response_format.as_ref().map(Schema::compile) {
                Some(_) if !can.structured_output => check.error("response_format", lacking("structured output")),
                Some(Ok(schema)) => response_format = Some(schema),
                Some(Err(cause)) => check.error("response_format", cause),
                None => {}
            }
        })?;

        let mocked: Vec<_> = agent.mocks.iter().chain(case_mocks.iter().copied()).map(|mock| &*mock.tool).collect();
        let (backend_servers, hosted_servers): (Vec<_>, Vec<_>) = agent
            .tools
            .iter()
            .filter_map(|tool| if let Tool::Mcp(server) = tool { Some(server.clone()) } else { None })
            .partition(|server| {
                can.starts_stdio_servers && is_plain(server) && !may_be_mocked(server, &mocked, &agent.tools)
            });
        let toolbox = Toolbox::start(project, &hosted_servers, disallowed_tools(agent, selector), notices).await?;
        let catalog = Catalog::declared(agent, selector).with_started(&toolbox, &backend_servers);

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
            catalog,
            mocks,
            backend_servers,
        })
    }

    /// The tools, now that the servers have listed theirs.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Opens a conversation in which `mocks` answer ahead of the agent's own.
    pub async fn open(&self, mocks: &MockSet) -> Result<Session<'_>, BackendError> {
        let mut options = ConversationOptions::default();
        options.stdio_servers = self.backend_servers.clone();
        Ok(Session::new(self, self.backend.open(options).await?, [mocks, &self.mocks]))
    }

    /// Stops the tool servers and the backend.
    pub async fn shutdown(&self) {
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

/// A server's tools are unknown until it runs, so any name but another entry's may be one.
fn may_be_mocked(server: &McpTool, mocked: &[&str], tools: &[Tool]) -> bool {
    mocked.iter().any(|name| *name == server.name || tools.iter().all(|tool| tool.name() != *name))
}
