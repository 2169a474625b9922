use holodeck_core::agent::{Agent, McpTool, Tool};
use holodeck_core::{BackendSelector, ToolOrigin, nearest};

use super::Toolbox;
use crate::matching::ToolPattern;
use crate::validate::settings_block;

/// The tools that an agent is known to have, so that a misspelt name in a check or a mock
/// is noticed.
#[derive(Debug, Clone)]
pub struct Catalog {
    tools: Vec<(String, Option<ToolOrigin>)>,
    /// Some server has yet to list its tools.
    is_partial: bool,
    /// The backend has tools of its own, which are capitalised: `Bash`, `WebSearch`.
    has_built_ins: bool,
}

impl Catalog {
    /// What the agent file shows.
    pub fn declared(agent: &Agent, selector: &BackendSelector) -> Self {
        let seen_as = |tool: &Tool| match tool {
            Tool::Vectorstore(_) | Tool::HierarchicalDocument(_) => format!("{}_search", tool.name()),
            _ => tool.name().to_owned(),
        };
        Self {
            tools: agent.tools.iter().map(|tool| (seen_as(tool), Some(ToolOrigin::entry(tool.name())))).collect(),
            is_partial: agent.tools.iter().any(|tool| matches!(tool, Tool::Mcp(_))),
            has_built_ins: settings_block(agent, selector) == Some("claude")
                || agent.claude.is_some() && selector.factory(&agent.model.provider).is_err(),
        }
    }

    pub(crate) fn with_started(mut self, toolbox: &Toolbox, left_to_backend: &[McpTool]) -> Self {
        self.tools.extend(toolbox.specs().iter().map(|spec| (spec.name.clone(), spec.origin.clone())));
        self.is_partial = !left_to_backend.is_empty();
        self
    }

    /// Whether starting the servers could show more tools.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// False only if `pattern` is known to match no tool.
    pub fn may_have(&self, pattern: &ToolPattern) -> bool {
        self.is_partial
            || self.has_built_ins && pattern.as_str().starts_with(|c: char| c.is_ascii_uppercase() || c == '*')
            || self.tools.iter().any(|(name, origin)| pattern.matches(name, origin.as_ref()))
    }

    /// The end of a sentence about a pattern that matches nothing.
    pub fn no_such_tool(&self, pattern: &ToolPattern) -> String {
        let names: Vec<_> = self.tools.iter().map(|(name, _)| name.as_str()).collect();
        let hint = nearest(pattern.as_str(), &names).map(|name| format!("; did you mean `{name}`?"));
        format!("is `{}`, which matches none of the agent's tools{}", pattern.as_str(), hint.unwrap_or_default())
    }
}
