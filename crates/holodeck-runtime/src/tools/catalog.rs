use holodeck_core::agent::{Agent, ClaudeSettings, McpTool, PermissionMode, Tool};
use holodeck_core::{BackendSelector, ToolOrigin, ToolSpec, nearest};

use super::Toolbox;
use crate::matching::ToolPattern;
use crate::validate::settings_block;

/// The tools of Claude's own that an agent file can switch on, beside any that it names.
const BUILT_INS: [&str; 11] =
    ["Bash", "Read", "Glob", "Grep", "Write", "Edit", "NotebookEdit", "WebSearch", "WebFetch", "Agent", "Skill"];

/// The tools that an agent is known to have, so that a misspelt name in a check or a mock
/// is noticed.
#[derive(Debug, Clone)]
pub struct Catalog {
    tools: Vec<(String, Option<ToolOrigin>)>,
    /// Some server has yet to list its tools.
    is_partial: bool,
    /// The backend has tools of its own, which are capitalised: `Bash`, `WebSearch`.
    has_built_ins: bool,
    /// The agent file switches some of those on.
    offers_built_ins: bool,
}

impl Catalog {
    /// What the agent file shows.
    pub fn declared(agent: &Agent, selector: &BackendSelector) -> Self {
        let seen_as = |tool: &Tool| match tool {
            Tool::Vectorstore(_) | Tool::HierarchicalDocument(_) => format!("{}_search", tool.name()),
            _ => tool.name().to_owned(),
        };
        let has_built_ins = settings_block(agent, selector) == Some("claude")
            || agent.claude.is_some() && selector.factory(&agent.model.provider).is_err();
        Self {
            tools: agent.tools.iter().map(|tool| (seen_as(tool), Some(ToolOrigin::entry(tool.name())))).collect(),
            is_partial: agent.tools.iter().any(|tool| matches!(tool, Tool::Mcp(_))),
            has_built_ins,
            offers_built_ins: has_built_ins && agent.claude.as_ref().is_some_and(offers_built_ins),
        }
    }

    pub(crate) fn with_started(mut self, toolbox: &Toolbox, left_to_backend: &[McpTool]) -> Self {
        self.tools.extend(toolbox.specs().iter().map(|spec| (spec.name.clone(), spec.origin.clone())));
        self.is_partial = !left_to_backend.is_empty();
        self
    }

    /// With the tools that a recording lists, if there is one of this agent.
    pub(crate) fn with_recorded(mut self, specs: Option<Vec<ToolSpec>>) -> Self {
        self.is_partial &= specs.is_none();
        self.tools.extend(specs.into_iter().flatten().map(|spec| (spec.name, spec.origin)));
        self
    }

    /// Whether starting the servers could show more tools.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// False only if `pattern` is known to match no tool.
    pub fn may_have(&self, pattern: &ToolPattern) -> bool {
        self.may_host(pattern)
            || self.has_built_ins && pattern.as_str().starts_with(|c: char| c.is_ascii_uppercase() || c == '*')
    }

    fn may_host(&self, pattern: &ToolPattern) -> bool {
        self.is_partial || self.tools.iter().any(|(name, origin)| pattern.matches(name, origin.as_ref()))
    }

    /// Why a mock of `pattern` would not answer all that it seems to, as the end of a sentence.
    pub(super) fn cannot_mock(&self, pattern: &ToolPattern) -> Option<String> {
        match BUILT_INS.iter().find(|name| self.offers_built_ins && pattern.matches(name, None)) {
            Some(name) => Some(format!(
                "matches `{name}`, which Claude runs itself, so no mock can answer it; name only the agent's own tools"
            )),
            None => (!self.may_host(pattern)).then(|| self.no_such_tool(pattern)),
        }
    }

    /// The end of a sentence about a pattern that matches nothing.
    pub fn no_such_tool(&self, pattern: &ToolPattern) -> String {
        let names: Vec<_> = self.tools.iter().map(|(name, _)| name.as_str()).collect();
        let hint = nearest(pattern.as_str(), &names).map(|name| format!("; did you mean `{name}`?"));
        format!("is `{}`, which matches none of the agent's tools{}", pattern.as_str(), hint.unwrap_or_default())
    }
}

fn offers_built_ins(claude: &ClaudeSettings) -> bool {
    let files = &claude.file_system;
    [claude.bash.enabled, claude.web_search, files.read, files.write, files.edit].contains(&true)
        || claude.permission_mode == PermissionMode::AcceptAll && claude.i_understand_this_is_unsafe
        || claude.allowed_tools.iter().any(|rule| !rule.starts_with("mcp__"))
        || !claude.agents.is_empty()
        || !claude.setting_sources.is_empty()
}
