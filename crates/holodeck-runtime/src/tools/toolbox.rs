use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use holodeck_core::agent::{McpTool, Tool};
use holodeck_core::{Notices, Project, ToolOrigin, ToolSpec};
use holodeck_mcp::{McpError, McpToolbox};
use holodeck_telemetry::Telemetry;

use super::alias::assign_aliases;
use crate::matching::ToolPattern;
use crate::spans::McpSpans;

/// Every tool that the runtime hosts, under the names that the model sees.
pub(crate) struct Toolbox {
    mock_tools: Vec<ToolSpec>,
    servers: Vec<(String, McpToolbox)>,
    disallowed: Vec<ToolPattern>,
    offered: Mutex<Option<Offered>>,
    pub(super) max_result_chars: usize,
}

/// The merged list, and the servers' lists that it was made from.
struct Offered {
    sources: Vec<Arc<[ToolSpec]>>,
    specs: Arc<[ToolSpec]>,
}

impl Toolbox {
    /// Starts `servers` side by side. If one fails, the others are stopped again.
    pub(crate) async fn start(
        project: &Project,
        servers: &[McpTool],
        disallowed: Vec<ToolPattern>,
        notices: &Notices,
    ) -> Result<Self, McpError> {
        let mock_tools = project.agent.tools.iter().filter_map(|tool| {
            let Tool::Mock(tool) = tool else { return None };
            let mut spec = ToolSpec::new(&tool.name, &tool.description, tool.input_schema());
            spec.origin = Some(ToolOrigin::entry(&tool.name));
            Some(spec)
        });
        let mut toolbox = Self {
            mock_tools: mock_tools.collect(),
            servers: Vec::new(),
            disallowed,
            offered: Mutex::default(),
            max_result_chars: project.agent.execution.max_tool_result_chars as usize,
        };
        let starting = servers.iter().map(|server| McpToolbox::start(server, &project.base_dir, &project.env, notices));
        let mut failure = None;
        for (server, started) in servers.iter().zip(join_all(starting).await) {
            match started {
                Ok(started) => toolbox.servers.push((server.name.clone(), started)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            toolbox.shutdown().await;
            return Err(error);
        }
        let all = toolbox.merge(&toolbox.server_lists());
        for pattern in &toolbox.disallowed {
            if !all.iter().any(|spec| pattern.matches(&spec.name, spec.origin.as_ref())) {
                notices.warn(format!("`openai.disallowed_tools` lists `{}`, which matches no tool", pattern.as_str()));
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

    /// The tools on offer, made anew only when a server's list has changed.
    pub(crate) fn specs(&self) -> Arc<[ToolSpec]> {
        let sources = self.server_lists();
        let mut offered = self.offered.lock().unwrap_or_else(PoisonError::into_inner);
        offered.take_if(|old| !old.sources.iter().zip(&sources).all(|(old, new)| Arc::ptr_eq(old, new)));
        let current = offered.get_or_insert_with(|| {
            let is_allowed = |spec: &ToolSpec| {
                !self.disallowed.iter().any(|pattern| pattern.matches(&spec.name, spec.origin.as_ref()))
            };
            Offered { specs: self.merge(&sources).into_iter().filter(is_allowed).collect(), sources }
        });
        current.specs.clone()
    }

    fn server_lists(&self) -> Vec<Arc<[ToolSpec]>> {
        self.servers.iter().map(|(_, server)| server.tools()).collect()
    }

    fn merge(&self, lists: &[Arc<[ToolSpec]>]) -> Vec<ToolSpec> {
        let mut specs = self.mock_tools.clone();
        for ((server, _), list) in self.servers.iter().zip(lists) {
            specs.extend(list.iter().cloned().map(|mut spec| {
                spec.origin = Some(ToolOrigin::server(server, &spec.name));
                spec
            }));
        }
        assign_aliases(specs)
    }

    /// The server behind `tool`, and the name that it knows the tool by.
    pub(super) fn server_of<'a>(&'a self, tool: &'a ToolSpec) -> Option<(&'a McpToolbox, &'a str)> {
        let origin = tool.origin.as_ref()?;
        let (_, server) = self.servers.iter().find(|(name, _)| *name == origin.entry)?;
        Some((server, origin.server_tool.as_deref()?))
    }

    pub(crate) async fn shutdown(&self) {
        join_all(self.servers.iter().map(|(_, server)| server.shutdown())).await;
    }
}
