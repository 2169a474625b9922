use holodeck_core::agent::{Agent, McpTool, Middleware, Tool};
use holodeck_core::{BackendSelector, Declaration, Redactor, ToolOrigin, ToolRecord, ToolSpec, nearest};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Toolbox;
use holodeck_mcp::mocking::ToolPattern;

/// The tools that an agent is known to have, so that a misspelt name in a check or a mock
/// is noticed.
#[derive(Debug, Clone)]
pub struct Catalog {
    tools: Vec<(String, Option<ToolOrigin>)>,
    /// Some server has yet to list its tools.
    is_partial: bool,
    /// It never will, as the tools are those of a saved run that does not list them.
    stays_partial: bool,
    /// Each name that a `rewrite` took from a server's tool, and the one that is on offer in the end.
    renames: Vec<(ToolOrigin, ToolOrigin)>,
    backend: Declaration,
}

/// A tool as a saved run names it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KnownTool {
    name: String,
    entry: Option<String>,
    server_tool: Option<String>,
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
            stays_partial: false,
            renames: agent.tools.iter().flat_map(renames).collect(),
            backend: selector.declaration(agent),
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

    /// All the tools, if they are known, to be saved with a run.
    pub fn known(&self, redactor: &Redactor) -> Option<Vec<KnownTool>> {
        let redacted = |text: &String| redactor.text(text).into_owned();
        let describe = |(name, origin): &(String, Option<ToolOrigin>)| KnownTool {
            name: redacted(name),
            entry: origin.as_ref().map(|origin| redacted(&origin.entry)),
            server_tool: origin.as_ref().and_then(|origin| origin.server_tool.as_ref().map(redacted)),
        };
        let distinct: IndexSet<_> = self.tools.iter().collect();
        (!self.is_partial).then(|| distinct.into_iter().map(describe).collect())
    }

    /// With the tools that a saved run lists, if it does.
    #[must_use]
    pub fn with_known(mut self, known: Option<&[KnownTool]>) -> Self {
        self.is_partial &= known.is_none();
        self.stays_partial = self.is_partial;
        self.tools.extend(known.into_iter().flatten().map(|KnownTool { name, entry, server_tool }| {
            let origin = entry.as_ref().map(|entry| match server_tool {
                Some(tool) => ToolOrigin::server(entry, tool),
                None => ToolOrigin::entry(entry),
            });
            (name.clone(), origin)
        }));
        self
    }

    /// Whether starting the servers could show more tools.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// False only if `pattern` is known to match no tool.
    pub fn may_have(&self, pattern: &ToolPattern) -> bool {
        self.is_partial || self.has(pattern)
    }

    /// Whether `pattern` matches a tool, whatever the servers have yet to list.
    pub fn has(&self, pattern: &ToolPattern) -> bool {
        self.hosts(pattern)
            || self.backend.built_in_tools.iter().any(|name| pattern.matches(name, None))
            || self.backend.has_unlisted_tools
                && pattern.as_str().starts_with(|c: char| c.is_ascii_uppercase() || c == '*')
    }

    fn hosts(&self, pattern: &ToolPattern) -> bool {
        self.tools.iter().any(|(name, origin)| pattern.matches(name, origin.as_ref()))
    }

    /// The tools on offer that `pattern` matches by a name that they had before a `rewrite`.
    fn renamed(&self, pattern: &ToolPattern) -> Vec<ToolOrigin> {
        let was_matched =
            |(old, _): &&(ToolOrigin, _)| pattern.matches(old.server_tool.as_deref().unwrap_or_default(), Some(old));
        self.renames.iter().filter(was_matched).map(|(_, offered)| offered.clone()).collect()
    }

    /// Whether `record` is an attempt at a tool that `pattern` forbids.
    pub fn forbids(&self, pattern: &ToolPattern, ToolRecord { call, origin, .. }: &ToolRecord) -> bool {
        pattern.matches(&call.name, origin.as_ref())
            || origin.as_ref().is_some_and(|origin| self.renamed(pattern).contains(origin))
    }

    /// Why it proves nothing that no call matches `pattern`, as the end of a sentence.
    pub fn cannot_forbid(&self, pattern: &ToolPattern) -> Option<String> {
        if self
            .renamed(pattern)
            .iter()
            .any(|offered| self.tools.iter().any(|(_, origin)| origin.as_ref() == Some(offered)))
        {
            return None;
        }
        if self.stays_partial && !self.has(pattern) {
            let cause = "the run does not list the tools of its servers; run the case again";
            return Some(format!("is `{}`, which may match no tool: {cause}", pattern.as_str()));
        }
        (!self.may_have(pattern)).then(|| self.no_such_tool(pattern))
    }

    /// Why a mock of `pattern` would not answer all that it seems to, as the end of a sentence.
    pub(super) fn cannot_mock(&self, pattern: &ToolPattern) -> Option<String> {
        match self
            .backend
            .built_in_tools
            .iter()
            .find(|name| self.backend.runs_built_in_tools && pattern.matches(name, None))
        {
            Some(name) => Some(format!(
                "matches `{name}`, which the backend runs itself, so no mock can answer it; name only the agent's own tools"
            )),
            None => (!self.is_partial && !self.hosts(pattern)).then(|| self.no_such_tool(pattern)),
        }
    }

    /// The end of a sentence about a pattern that matches nothing.
    pub fn no_such_tool(&self, pattern: &ToolPattern) -> String {
        let names: Vec<_> = self.tools.iter().map(|(name, _)| name.as_str()).collect();
        let hint = nearest(pattern.as_str(), &names).map(|name| format!("; did you mean `{name}`?"));
        format!("is `{}`, which matches none of the agent's tools{}", pattern.as_str(), hint.unwrap_or_default())
    }
}

fn renames(tool: &Tool) -> Vec<(ToolOrigin, ToolOrigin)> {
    let Tool::Mcp(server) = tool else { return Vec::new() };
    let mut names: Vec<(&String, &String)> = Vec::new();
    // The last step is nearest the server.
    for step in server.middleware.iter().rev() {
        let Middleware::Rewrite(rewrite) = step else { continue };
        let new_name = |old: &String| rewrite.tools.get(old)?.name.as_ref();
        names.iter_mut().for_each(|(_, offered)| *offered = new_name(offered).unwrap_or(offered));
        names.extend(rewrite.tools.keys().filter_map(|old| Some((old, new_name(old)?))));
    }
    let origin = |name| ToolOrigin::server(&server.name, name);
    names.into_iter().map(|(old, offered)| (origin(old), origin(offered))).collect()
}
