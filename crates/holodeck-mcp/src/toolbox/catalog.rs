//! A server's tools and prompts, kept up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holodeck_core::agent::McpTool;
use holodeck_core::{Notices, ToolSpec};
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use serde_json::{Value, json};

use crate::client::allowed_tools;
use crate::metadata::{List, name_of};
use crate::{Context, Next, RpcError, Server};

pub(super) struct Catalog {
    pub(super) name: String,
    pub(super) server: Next,
    pub(super) cx: Context,
    pub(super) tools: Mutex<Arc<[ToolSpec]>>,
    pub(super) prompts: Mutex<Arc<[Value]>>,
    notices: Notices,
    lists: &'static [List],
    allowed: Option<Vec<String>>,
    stale: Arc<AtomicBool>,
    refreshing: tokio::sync::Mutex<()>,
}

impl Catalog {
    /// Empty until it is [loaded](Self::load). Setting `stale` makes a refresh load it again.
    pub(super) fn new(tool: &McpTool, server: Next, cx: Context, notices: &Notices, stale: Arc<AtomicBool>) -> Self {
        Self {
            name: tool.name.clone(),
            server,
            cx,
            notices: notices.clone(),
            lists: match (tool.load_tools, tool.load_prompts) {
                (true, true) => &[List::Tools, List::Prompts],
                (true, false) => List::Tools.alone(),
                (false, true) => List::Prompts.alone(),
                (false, false) => &[],
            },
            allowed: allowed_tools(tool),
            tools: Mutex::default(),
            prompts: Mutex::default(),
            stale,
            refreshing: tokio::sync::Mutex::new(()),
        }
    }

    pub(super) async fn refresh(&self) {
        let _one_at_a_time = self.refreshing.lock().await;
        if !self.stale.swap(false, Ordering::SeqCst) {
            return;
        }
        let if_cancelled = scopeguard::guard((), |()| self.stale.store(true, Ordering::SeqCst));
        let outcome = self.load().await;
        ScopeGuard::into_inner(if_cancelled);
        if let Err(error) = outcome {
            self.notices.warn(format!(
                "the changed lists of MCP server `{}` could not be read, so the old ones stay: {error}",
                self.name
            ));
        }
    }

    pub(super) async fn load(&self) -> Result<(), RpcError> {
        let mut metadata = self.server.get_metadata(&self.cx.with_lists(self.lists)).await?;
        if self.lists.contains(&List::Prompts) {
            match metadata.take(List::Prompts) {
                Ok((prompts, _)) => *self.prompts.lock() = prompts.into(),
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND => {}
                Err(error) => {
                    self.notices.warn(format!("MCP server `{}` did not list its prompts: {error}", self.name))
                }
            }
        }
        if self.lists.contains(&List::Tools) {
            let (tools, _) = metadata.take(List::Tools).map_err(|error| {
                if error.is_fault() {
                    error
                } else {
                    RpcError::fault(format!("MCP server `{}` did not list its tools: {error}", self.name))
                }
            })?;
            let specs = self.specs(&tools);
            let mut current = self.tools.lock();
            if **current != *specs {
                *current = specs.into();
            }
        }
        Ok(())
    }

    fn specs(&self, tools: &[Value]) -> Vec<ToolSpec> {
        let mut seen = HashSet::new();
        let mut specs = Vec::new();
        for tool in tools {
            let name = name_of(tool);
            if name.is_empty() || !seen.insert(name) {
                self.notices.warn(format!(
                    "MCP server `{}` lists a tool with the empty or repeated name {name:?}, which is left out",
                    self.name
                ));
            } else {
                let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
                let schema = tool.get("inputSchema").filter(|schema| schema.is_object()).cloned();
                specs.push(ToolSpec::new(name, description, schema.unwrap_or_else(|| json!({"type": "object"}))));
            }
        }
        specs
    }

    pub(super) fn warn_of_missing_tools(&self) {
        if !self.lists.contains(&List::Tools) {
            return;
        }
        let tools = self.tools.lock().clone();
        for name in self.allowed.iter().flatten().filter(|name| !tools.iter().any(|tool| tool.name == **name)) {
            self.notices.warn(format!(
                "MCP server `{}` has no tool `{name}`, which its `config.allowed_tools` names",
                self.name
            ));
        }
        if tools.is_empty() && self.allowed.is_none() {
            self.notices
                .warn(format!("MCP server `{}` offers no tools. If that is right, set `load_tools: false`", self.name));
        }
    }
}
