use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use holodeck_core::agent::{McpTool, Tool};
use holodeck_core::{
    BackendSelector, CancellationToken, Embedder, Notices, Project, Redactor, Responder, ToolHost, ToolOrigin,
    ToolOutput, ToolSpec, async_trait,
};
use holodeck_knowledge::{IngestOptions, needs_embedder};
use holodeck_mcp::McpToolbox;
use holodeck_telemetry::Telemetry;
use serde_json::Value;

use super::alias::assign_aliases;
use super::arguments::mark_refusal;
use super::own::OwnTool;
use crate::code::Python;
use crate::error::StartError;
use crate::spans::McpSpans;
use crate::text::cut;
use holodeck_mcp::mocking::ToolPattern;

/// What tools are made ready with.
pub(crate) struct Services<'a> {
    pub(super) project: &'a Project,
    pub(super) selector: &'a BackendSelector,
    pub(super) notices: &'a Notices,
    pub(super) ingest: &'a IngestOptions,
    pub(super) python: Arc<Python>,
    pub(super) embedder: Option<Arc<dyn Embedder>>,
}

impl<'a> Services<'a> {
    pub(crate) async fn start(
        project: &'a Project,
        selector: &'a BackendSelector,
        notices: &'a Notices,
        ingest: &'a IngestOptions,
    ) -> Result<Self, StartError> {
        let embedder = match project.agent.tools.iter().any(needs_embedder) {
            true => Some(selector.create_embedder(&project.embedder_config(notices.clone())).await?),
            false => None,
        };
        Ok(Self { project, selector, notices, ingest, python: Arc::new(Python::new(project, notices)), embedder })
    }
}

/// Every tool that the runtime hosts, under the names that the model sees.
pub(crate) struct Toolbox {
    own: Vec<OwnTool>,
    servers: Vec<(String, McpToolbox)>,
    mock_tools: Vec<String>,
    disallowed: Vec<ToolPattern>,
    offered: Mutex<Option<Offered>>,
    max_result_chars: usize,
    redactor: Redactor,
    pub(crate) python: Arc<Python>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
}

/// The merged list, and the servers' lists that it was made from.
struct Offered {
    sources: Vec<Arc<[ToolSpec]>>,
    specs: Arc<[ToolSpec]>,
}

impl Toolbox {
    /// With no tool started.
    pub(crate) fn empty(project: &Project, notices: &Notices, disallowed: Vec<ToolPattern>) -> Self {
        let mock_tools = project.agent.tools.iter().filter(|tool| matches!(tool, Tool::Mock(_)));
        Self {
            own: Vec::new(),
            servers: Vec::new(),
            mock_tools: mock_tools.map(|tool| tool.name().to_owned()).collect(),
            disallowed,
            offered: Mutex::default(),
            max_result_chars: project.agent.execution.max_tool_result_chars as usize,
            redactor: project.redactor().clone(),
            python: Arc::new(Python::new(project, notices)),
            embedder: None,
        }
    }

    /// Starts `servers` side by side, then the other tools. If one fails, all are stopped again.
    pub(crate) async fn start(
        services: Services<'_>,
        servers: &[McpTool],
        disallowed: Vec<ToolPattern>,
    ) -> Result<Self, StartError> {
        let Services { project, notices, .. } = services;
        let mut toolbox = Self::empty(project, notices, disallowed);
        (toolbox.python, toolbox.embedder) = (services.python.clone(), services.embedder.clone());
        let starting = servers.iter().map(|server| McpToolbox::start(server, &project.base_dir, &project.env, notices));
        let mut failure = None;
        for (server, started) in servers.iter().zip(join_all(starting).await) {
            match started {
                Ok(started) => toolbox.servers.push((server.name.clone(), started)),
                Err(error) => failure = failure.or(Some(error.into())),
            }
        }
        let mut tools = project.agent.tools.iter();
        while let (None, Some(tool)) = (&failure, tools.next()) {
            match OwnTool::start(tool, &services).await {
                Ok(started) => toolbox.own.extend(started),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            toolbox.shutdown().await;
            return Err(error);
        }
        let all = toolbox.specs();
        for pattern in &toolbox.disallowed {
            if !all.iter().any(|spec| pattern.matches(&spec.name, spec.origin.as_ref())) {
                notices.warn(format!("`disallowed_tools` lists `{}`, which matches no tool", pattern.as_str()));
            }
        }
        Ok(toolbox)
    }

    /// Gives each call to a server a span.
    pub(crate) fn traced(self, telemetry: &Telemetry) -> Self {
        let servers = self.servers.into_iter().map(|(name, server)| {
            let server = server.behind(McpSpans::client(telemetry, &name));
            (name, server)
        });
        Self { servers: servers.collect(), ..self }
    }

    pub(crate) fn servers(&self) -> impl Iterator<Item = &(String, McpToolbox)> {
        self.servers.iter()
    }

    /// Those of `specs` that are not withheld from the model.
    pub(crate) fn allowed(&self, specs: Arc<[ToolSpec]>) -> Arc<[ToolSpec]> {
        let is_withheld =
            |spec: &ToolSpec| self.disallowed.iter().any(|it| it.matches(&spec.name, spec.origin.as_ref()));
        if specs.iter().any(is_withheld) {
            specs.iter().filter(|spec| !is_withheld(spec)).cloned().collect()
        } else {
            specs
        }
    }

    /// Cuts a result at `execution.max_tool_result_chars`.
    pub(super) fn within_limit(&self, mut output: ToolOutput) -> ToolOutput {
        if let Some((end, _)) = output.text.char_indices().nth(self.max_result_chars) {
            // Half a secret would not be recognised in a report.
            let kept = output.text[..self.redactor.settled(&output.text[..end])].chars().count();
            output.text = cut(&output.text, kept).into_owned();
        }
        output
    }

    /// Whether `tool` is of `type: mock`, which is known without starting it.
    pub(super) fn is_mock(&self, tool: &ToolSpec) -> bool {
        tool.origin.as_ref().is_some_and(|origin| self.mock_tools.contains(&origin.entry))
    }

    fn merge(&self, lists: &[Arc<[ToolSpec]>]) -> Vec<ToolSpec> {
        let mut specs: Vec<_> = self.own.iter().map(|tool| tool.spec.clone()).collect();
        for ((server, _), list) in self.servers.iter().zip(lists) {
            specs.extend(list.iter().cloned().map(|mut spec| {
                spec.origin = Some(ToolOrigin::server(server, &spec.name));
                spec
            }));
        }
        assign_aliases(specs)
    }

    /// The server behind `tool`, and the name that it knows the tool by.
    fn server_of<'a>(&'a self, tool: &'a ToolSpec) -> Option<(&'a McpToolbox, &'a str)> {
        let origin = tool.origin.as_ref()?;
        let (_, server) = self.servers.iter().find(|(name, _)| *name == origin.entry)?;
        Some((server, origin.server_tool.as_deref()?))
    }

    /// The answer of a tool that is not on a server, unless it has no implementation.
    async fn call_own(&self, tool: &ToolSpec, arguments: &Value) -> Option<ToolOutput> {
        self.own.iter().find(|own| own.spec.origin == tool.origin)?.call(arguments).await
    }

    pub(crate) async fn shutdown(&self) {
        let servers = join_all(self.servers.iter().map(|(_, server)| server.shutdown()));
        tokio::join!(servers, join_all(self.own.iter().map(OwnTool::shutdown)), self.python.shutdown());
    }
}

#[async_trait]
impl ToolHost for Toolbox {
    /// All tools, withheld or not. The list is made anew only when a server's has changed.
    fn specs(&self) -> Arc<[ToolSpec]> {
        let sources: Vec<_> = self.servers.iter().map(|(_, server)| server.tools()).collect();
        let mut offered = self.offered.lock().unwrap_or_else(PoisonError::into_inner);
        offered.take_if(|old| !old.sources.iter().zip(&sources).all(|(old, new)| Arc::ptr_eq(old, new)));
        offered.get_or_insert_with(|| Offered { specs: self.merge(&sources).into(), sources }).specs.clone()
    }

    async fn call(&self, tool: &ToolSpec, arguments: Value, cancel: &CancellationToken) -> ToolOutput {
        let output = match self.server_of(tool) {
            Some((server, name)) => mark_refusal(server.call(name, arguments.clone(), cancel).await, tool, &arguments),
            None => match cancel.run_until_cancelled(self.call_own(tool, &arguments)).await {
                Some(output) => output.unwrap_or_else(|| ToolOutput::fault(format!("`{}` is gone", tool.name))),
                None => ToolOutput::cancelled(),
            },
        };
        self.within_limit(output).by(Responder::Tool)
    }
}
