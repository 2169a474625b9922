use std::iter::zip;
use std::sync::Arc;

use futures::future::join_all;
use holodeck_core::agent::{McpTool, Tool};
use holodeck_core::tool_arguments::validate;
use holodeck_core::{
    BackendSelector, CallStatus, CancellationToken, Embedder, Notices, Project, Redactor,
    Responder, ToolHost, ToolOrigin, ToolOutput, ToolSpec, async_trait,
};
use holodeck_knowledge::needs_embedder;
use holodeck_mcp::McpToolbox;
use holodeck_mcp::mocking::ToolPattern;
use parking_lot::Mutex;
use serde_json::Value;

use super::alias::assign_aliases;
use super::own::OwnTool;
use crate::code::Python;
use crate::error::StartError;
use crate::runtime::StartOptions;
use crate::spans::McpSpans;
use crate::text::cut;

/// What tools are made ready with.
pub(crate) struct Services<'a> {
    pub(crate) project: &'a Project,
    pub(crate) selector: &'a BackendSelector,
    pub(crate) notices: &'a Notices,
    pub(crate) options: &'a StartOptions,
}

/// Every tool that the runtime hosts, under the names that the model sees.
pub(crate) struct Toolbox {
    own: Vec<OwnTool>,
    pub(crate) servers: Vec<(String, McpToolbox)>,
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
    pub(crate) fn new(project: &Project, notices: &Notices, withheld: &[String]) -> Self {
        let tools = project.agent.tools.iter();
        let mock_tools = tools.filter(|tool| matches!(tool, Tool::Mock(_)));
        Self {
            own: Vec::new(),
            servers: Vec::new(),
            mock_tools: mock_tools.map(|tool| tool.name().to_owned()).collect(),
            disallowed: withheld.iter().map(|name| ToolPattern::new(name)).collect(),
            offered: Mutex::default(),
            max_result_chars: project.agent.execution.max_tool_result_chars as usize,
            redactor: project.redactor().clone(),
            python: Arc::new(Python::new(project, notices)),
            embedder: None,
        }
    }

    /// Starts `servers` side by side, then the other tools. After a failure it needs shutting down.
    pub(crate) async fn start(
        &mut self,
        services: &Services<'_>,
        servers: &[McpTool],
    ) -> Result<(), StartError> {
        let (project, notices) = (services.project, services.notices);
        if project.agent.tools.iter().any(needs_embedder) {
            let config = project.embedder_config(notices.clone());
            self.embedder = Some(services.selector.create_embedder(&config).await?);
        }
        let starting = servers
            .iter()
            .map(|server| McpToolbox::start(server, &project.base_dir, &project.env, notices));
        let mut all_started = Ok(());
        for (server, started) in servers.iter().zip(join_all(starting).await) {
            let spans = McpSpans::client(&services.options.telemetry, &server.name);
            match started {
                Ok(started) => self
                    .servers
                    .push((server.name.clone(), started.behind(spans))),
                Err(error) => all_started = all_started.and(Err(error)),
            }
        }
        all_started?;
        for tool in &project.agent.tools {
            let started = OwnTool::start(tool, services, self).await?;
            self.own.extend(started);
        }
        let all = self.specs();
        for pattern in &self.disallowed {
            if !all.iter().any(|spec| matches(pattern, spec)) {
                let name = pattern.as_str();
                notices.warn(format!(
                    "`disallowed_tools` lists `{name}`, which matches no tool"
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn server(&self, name: &str) -> Option<&McpToolbox> {
        let found = self.servers.iter().find(|(own, _)| own == name);
        found.map(|(_, server)| server)
    }

    /// Those of `specs` that are not withheld from the model.
    pub(crate) fn allowed(&self, specs: Arc<[ToolSpec]>) -> Arc<[ToolSpec]> {
        let is_allowed = |spec: &ToolSpec| !self.disallowed.iter().any(|it| matches(it, spec));
        if specs.iter().all(is_allowed) {
            return specs;
        }
        specs.iter().filter(|it| is_allowed(it)).cloned().collect()
    }

    /// Cuts a result at `execution.max_tool_result_chars`.
    pub(super) fn within_limit(&self, mut output: ToolOutput) -> ToolOutput {
        if let Some((end, _)) = output.text.char_indices().nth(self.max_result_chars) {
            // Half a secret would not be recognised in a report.
            let kept = output.text[..self.redactor.settled(&output.text[..end])]
                .chars()
                .count();
            output.text = cut(&output.text, kept).into_owned();
        }
        output
    }

    /// Whether `tool` is of `type: mock`, which is known without starting it.
    pub(super) fn is_mock(&self, tool: &ToolSpec) -> bool {
        tool.origin
            .as_ref()
            .is_some_and(|origin| self.mock_tools.contains(&origin.entry))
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
        Some((self.server(&origin.entry)?, origin.server_tool.as_deref()?))
    }

    /// The answer of a tool that is not on a server, unless it has no implementation.
    async fn call_own(&self, tool: &ToolSpec, arguments: &Value) -> Option<ToolOutput> {
        let own = self.own.iter().find(|own| own.spec.origin == tool.origin)?;
        own.call(arguments).await
    }

    pub(crate) async fn shutdown(&self) {
        let servers = join_all(self.servers.iter().map(|(_, server)| server.shutdown()));
        let own = join_all(self.own.iter().map(OwnTool::shutdown));
        tokio::join!(servers, own, self.python.shutdown());
    }
}

#[async_trait]
impl ToolHost for Toolbox {
    /// All tools, withheld or not. The list is made anew only when a server's has changed.
    fn specs(&self) -> Arc<[ToolSpec]> {
        let sources: Vec<_> = self.servers.iter().map(|(_, it)| it.tools()).collect();
        let mut offered = self.offered.lock();
        if let Some(old) = &*offered
            && zip(&old.sources, &sources).all(|(old, new)| Arc::ptr_eq(old, new))
        {
            return old.specs.clone();
        }
        let specs = self.merge(&sources).into();
        offered.insert(Offered { sources, specs }).specs.clone()
    }

    async fn call(
        &self,
        tool: &ToolSpec,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        let output = match self.server_of(tool) {
            Some((server, name)) => {
                let mut output = server.call(name, arguments.clone(), cancel).await;
                // A server decides what it takes, and many word a refusal like any other error.
                if output.status == CallStatus::Error
                    && validate(&tool.parameters, &arguments).is_err()
                {
                    output.status = CallStatus::Rejected;
                }
                output
            }
            None => match cancel
                .run_until_cancelled(self.call_own(tool, &arguments))
                .await
            {
                Some(output) => {
                    output.unwrap_or_else(|| ToolOutput::fault(format!("`{}` is gone", tool.name)))
                }
                None => ToolOutput::cancelled(),
            },
        };
        self.within_limit(output).by(Responder::Tool)
    }
}

fn matches(pattern: &ToolPattern, spec: &ToolSpec) -> bool {
    pattern.matches(&spec.name, spec.origin.as_ref())
}
