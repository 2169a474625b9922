use holodeck_core::agent::{Agent, McpTool, Middleware, Tool};
use holodeck_core::{
    BackendSelector, CallStatus, Declaration, Redactor, ToolHost, ToolOrigin, ToolRecord, ToolSpec, nearest,
};
use holodeck_mcp::mocking::ToolPattern;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Toolbox;
use super::attempt::{Attempt, HiddenTools};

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
    hidden: Vec<HiddenTools>,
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
        let backend = selector.declaration(agent);
        let servers =
            agent.tools.iter().filter_map(|tool| if let Tool::Mcp(server) = tool { Some(server) } else { None });
        Self {
            tools: agent.tools.iter().map(|tool| (seen_as(tool), Some(ToolOrigin::entry(tool.name())))).collect(),
            is_partial: servers.clone().next().is_some(),
            stays_partial: false,
            renames: servers.clone().flat_map(renames).collect(),
            hidden: servers.map(|server| HiddenTools::of(server, &backend.withheld_tools)).collect(),
            backend,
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

    /// Whether `pattern` matches a tool by its name, or by one that it had before a `rewrite`.
    fn covers(&self, pattern: &ToolPattern, name: &str, origin: Option<&ToolOrigin>) -> bool {
        let mut earlier = self.renames.iter().filter(|(_, offered)| Some(offered) == origin).map(|(old, _)| old);
        pattern.matches(name, origin)
            || earlier.any(|old| pattern.matches(old.server_tool.as_deref().unwrap_or_default(), Some(old)))
    }

    /// Whether `record` is an attempt at a tool that `pattern` forbids. One that misspells the tool,
    /// or whose tool is hidden from the model, shows the same intent.
    pub fn forbids(&self, pattern: &ToolPattern, ToolRecord { call, origin, output, .. }: &ToolRecord) -> bool {
        if origin.is_some() || self.backend.built_in_tools.contains(&call.name) {
            return self.covers(pattern, &call.name, origin.as_ref());
        }
        let attempt = Attempt::new(&call.name);
        let known = self.tools.iter().map(|(name, origin)| (name.as_str(), origin.as_ref()));
        let renamed =
            self.renames.iter().filter_map(|(old, offered)| Some((old.server_tool.as_deref()?, Some(offered))));
        let is_spelt = |(name, origin): &(&str, Option<&ToolOrigin>)| {
            attempt.spells(name) || origin.and_then(|it| it.server_tool.as_ref()).is_some_and(|it| attempt.spells(it))
        };
        let mut meant: Vec<_> =
            known.chain(renamed).filter(is_spelt).map(|(name, origin)| (name, origin.cloned())).collect();
        let may_be_hidden = meant.is_empty() && output.status == CallStatus::Rejected;
        let servers =
            self.hidden.iter().filter(|it| attempt.names_server(&it.server) || may_be_hidden && it.include(&attempt));
        meant.extend(servers.map(|it| (&*call.name, Some(ToolOrigin::server(&it.server, &call.name)))));
        attempt.matches(pattern.as_str())
            || meant.iter().any(|(name, origin)| self.covers(pattern, name, origin.as_ref()))
    }

    /// Why it proves nothing that no call matches `pattern`, as the end of a sentence.
    pub fn cannot_forbid(&self, pattern: &ToolPattern) -> Option<String> {
        // A name that is also denied is no slip, and the model may still try it.
        let is_denied =
            |name: &String| pattern.matches(name, None) || ToolPattern::new(name).matches(pattern.as_str(), None);
        if self.tools.iter().any(|(name, origin)| self.covers(pattern, name, origin.as_ref()))
            || self.hidden.iter().flat_map(|hidden| &hidden.denied).any(is_denied)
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

fn renames(server: &McpTool) -> Vec<(ToolOrigin, ToolOrigin)> {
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
