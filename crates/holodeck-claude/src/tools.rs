//! The agent's tools under the names that Claude gives them: `mcp__SERVER__TOOL`.

use std::collections::BTreeSet;
use std::sync::Arc;

use holodeck_core::agent::McpTool;
use holodeck_core::api_items::{list, text};
use holodeck_core::mcp_error::is_for_models;
use holodeck_core::{ToolOrigin, ToolSpec};
use serde_json::{Value, json};

/// The server of the hosted tools that come from no MCP server.
const OWN_SERVER: &str = "holodeck_tools";
/// The most that the CLI allows. Without it, a long result becomes a pointer to a file.
pub(crate) const MAX_RESULT_CHARS: usize = 500_000;

#[derive(Default)]
pub(crate) struct Tools {
    specs: Arc<[ToolSpec]>,
    /// The server and the name of each spec.
    hosted: Vec<(String, String)>,
    /// The tools of the servers that the CLI started.
    bridged: Vec<(String, ToolOrigin)>,
}

impl Tools {
    /// A hosted MCP server keeps its name, so its tools are called the same as if it were bridged.
    pub(crate) fn new(specs: Arc<[ToolSpec]>, bridged: &[McpTool]) -> Self {
        let mut taken = BTreeSet::new();
        let mut place = |spec: &ToolSpec| {
            let origin = spec.origin.as_ref();
            let of_server = origin.and_then(|it| Some((&*it.entry, it.server_tool.as_deref()?)));
            let (server, name) = of_server.unwrap_or((OWN_SERVER, &spec.name));
            let mut server = normalise(server);
            while bridged.iter().any(|tool| tool.name == server) {
                server.push('0');
            }
            // The spec's own name is short, plain and unique.
            let is_usable = normalise(name) == name && name.len() <= spec.name.len();
            let mut name = if is_usable { name } else { &spec.name }.to_owned();
            while !taken.insert(full_name(&server, &name)) {
                name.push('0');
            }
            (server, name)
        };
        Self {
            hosted: specs.iter().map(&mut place).collect(),
            specs,
            bridged: Vec::new(),
        }
    }

    pub(crate) fn has_specs(&self, specs: &Arc<[ToolSpec]>) -> bool {
        Arc::ptr_eq(&self.specs, specs) || self.specs == *specs
    }

    pub(crate) fn hosted_servers(&self) -> impl Iterator<Item = &str> {
        BTreeSet::from_iter(self.placed().map(|(server, ..)| server)).into_iter()
    }

    fn placed(&self) -> impl Iterator<Item = (&str, &str, &ToolSpec)> {
        let pairs = self.hosted.iter().zip(self.specs.iter());
        pairs.map(|((server, name), spec)| (server.as_str(), name.as_str(), spec))
    }

    pub(crate) fn instructions(&self, server: &str) -> Option<&str> {
        let mut of_server = self.placed().filter(|(at, ..)| *at == server);
        of_server.find_map(|(.., spec)| spec.server_instructions.as_deref())
    }

    pub(crate) fn have_instructions(&self) -> bool {
        self.specs.iter().any(|it| it.server_instructions.is_some())
    }

    /// The result of `tools/list`.
    pub(crate) fn list(&self, server: &str) -> Value {
        let tools = self.placed().filter(|(at, ..)| *at == server).map(|(_, name, spec)| {
            let mut schema = spec.parameters.as_object().cloned().unwrap_or_default();
            // One schema without it would cost the server all its tools.
            schema.insert("type".into(), "object".into());
            let meta = json!({"anthropic/maxResultSizeChars": MAX_RESULT_CHARS});
            json!({"name": name, "description": spec.description, "inputSchema": schema, "_meta": meta})
        });
        json!({"tools": tools.collect::<Value>()})
    }

    pub(crate) fn hosted(&self, seen_name: &str) -> Option<&ToolSpec> {
        let mut placed = self.placed();
        Some(
            placed
                .find(|(server, name, _)| full_name(server, name) == seen_name)?
                .2,
        )
    }

    /// Claude's name for a tool that another backend knew as `name`.
    pub(crate) fn seen_name(&self, name: &str) -> String {
        match self.placed().find(|(.., spec)| spec.name == name) {
            Some((server, name, _)) => full_name(server, name),
            None => normalise(name),
        }
    }

    /// Learns a bridged server's tools from its entry in `mcp_status`.
    pub(crate) fn add_bridged(&mut self, status: &Value) {
        let server = text(&status["name"]);
        for tool in list(&status["tools"]).iter().filter(|it| is_for_models(it)) {
            let name = text(&tool["name"]);
            let origin = ToolOrigin::server(server, name);
            self.bridged.push((full_name(server, name), origin));
        }
    }

    /// The name of every tool that the model should be offered.
    pub(crate) fn seen_names(&self) -> impl Iterator<Item = String> {
        let hosted = self
            .placed()
            .map(|(server, name, _)| full_name(server, name));
        hosted.chain(self.bridged.iter().map(|(name, _)| name.clone()))
    }

    pub(crate) fn origin(&self, seen_name: &str) -> Option<ToolOrigin> {
        if let Some(spec) = self.hosted(seen_name) {
            return spec.origin.clone();
        }
        // A server may have added the tool since it was listed.
        let added = |origin: &ToolOrigin| {
            let name = seen_name.strip_prefix(&full_name(&origin.entry, ""))?;
            Some(ToolOrigin::server(&origin.entry, name))
        };
        let listed = self.bridged.iter().find(|(name, _)| name == seen_name);
        let listed = listed.map(|(_, origin)| origin.clone());
        listed.or_else(|| self.bridged.iter().find_map(|(_, origin)| added(origin)))
    }
}

pub(crate) fn full_name(server: &str, tool: &str) -> String {
    format!("mcp__{}__{}", normalise(server), normalise(tool))
}

pub(crate) fn normalise(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.replace(|c| !is_allowed(c), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(name: &str, origin: ToolOrigin) -> ToolSpec {
        let mut spec = ToolSpec::new(name, "", Value::Null);
        spec.origin = Some(origin);
        spec
    }

    #[test]
    fn every_hosted_tool_has_its_own_name_and_leads_back_to_its_origin() {
        let specs = [
            spec("faq_search", ToolOrigin::entry("faq")),
            spec("shop__find", ToolOrigin::server("shop", "find")),
            spec("a_b", ToolOrigin::server("shop", "a_b")),
            spec("a_b_7f3a", ToolOrigin::server("shop", "a.b")),
        ];
        let tools = Tools::new(specs.clone().into(), &[]);
        let seen = specs.each_ref().map(|spec| tools.seen_name(&spec.name));
        assert_eq!(
            seen,
            [
                "mcp__holodeck_tools__faq_search",
                "mcp__shop__find",
                "mcp__shop__a_b",
                "mcp__shop__a_b_7f3a"
            ]
        );
        assert_eq!(
            seen.map(|name| tools.origin(&name)),
            specs.map(|spec| spec.origin)
        );
    }

    #[test]
    fn a_bridged_server_may_have_the_name_of_ours() {
        let tools = Tools::new(
            [spec("tide", ToolOrigin::entry("tide"))].into(),
            &[McpTool::new(OWN_SERVER)],
        );
        assert_eq!(tools.seen_name("tide"), "mcp__holodeck_tools0__tide");
    }
}
