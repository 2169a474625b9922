//! Patterns for the names of tools.

use globset::{Glob, GlobMatcher};
use holodeck_core::ToolOrigin;

/// What Claude puts before the name of a server's tool.
const SERVER_PREFIX: &str = "mcp__";
/// What it puts before the name of any other tool of ours.
const HOSTED_PREFIX: &str = "mcp__holodeck_tools__";

/// A tool's name without Claude's `mcp__SERVER__` in front, which is the same on every backend.
pub fn bare_tool_name(name: &str) -> &str {
    name.strip_prefix(SERVER_PREFIX)
        .and_then(|rest| rest.split_once("__"))
        .map_or(name, |(_, tool)| tool)
}

/// A name or a glob. It matches whole names, never a part of one.
#[derive(Debug, Clone)]
pub struct NamePattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl NamePattern {
    /// Text that is not a valid glob matches only itself.
    pub fn new(text: &str) -> Self {
        let is_glob = text.contains(['*', '?', '[', '{']);
        let glob = is_glob.then(|| Glob::new(text).ok()).flatten();
        Self {
            text: text.to_owned(),
            glob: glob.map(|glob| glob.compile_matcher()),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

/// A pattern for tools, which holds whatever a backend calls them.
#[derive(Debug, Clone)]
pub struct ToolPattern(NamePattern);

impl ToolPattern {
    /// A tool's name, its server's name, or a glob for either.
    pub fn new(text: &str) -> Self {
        Self(NamePattern::new(text.trim()))
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Whether it matches the tool that the model saw as `name`.
    pub fn matches(&self, name: &str, origin: Option<&ToolOrigin>) -> bool {
        let Self(pattern) = self;
        let bare = name.strip_prefix(HOSTED_PREFIX).unwrap_or(name);
        let server_tool =
            origin.and_then(|origin| Some((&origin.entry, origin.server_tool.as_ref()?)));
        // Claude's decoration is matched only on request, or `*tools*` would match everything.
        if pattern.text.starts_with(SERVER_PREFIX) {
            return pattern.matches(name)
                || match server_tool {
                    Some((server, tool)) => {
                        pattern.matches(&format!("{SERVER_PREFIX}{server}__{tool}"))
                    }
                    None => origin.is_some() && pattern.matches(&format!("{HOSTED_PREFIX}{bare}")),
                };
        }
        pattern.matches(bare)
            || origin.is_some_and(|origin| pattern.matches(&origin.entry))
            || server_tool.is_some_and(|(server, tool)| {
                pattern.matches(tool) || pattern.text == format!("{server}__{tool}")
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gives_the_same_answer_on_every_backend() {
        let search = (
            ["faq_search", "mcp__holodeck_tools__faq_search"],
            ToolOrigin::entry("faq"),
        );
        let served = (
            ["delete_order", "mcp__shop__delete_order"],
            ToolOrigin::server("shop", "delete_order"),
        );
        for (pattern, (names, origin), expected) in [
            ("faq", &search, true),
            ("faq_search", &search, true),
            ("mcp__holodeck_tools__faq_search", &search, true),
            ("search", &search, false),
            ("tools", &search, false),
            ("*tools*", &search, false),
            ("shop", &served, true),
            ("delete_order", &served, true),
            ("delete_*", &served, true),
            ("mcp__shop__delete_order", &served, true),
            ("mcp__shop__*", &served, true),
            ("order", &served, false),
            ("Delete_order", &served, false),
            ("mcp__other__delete_order", &served, false),
        ] {
            for name in names {
                assert_eq!(
                    ToolPattern::new(pattern).matches(name, Some(origin)),
                    expected,
                    "{pattern} against {name}"
                );
            }
        }
    }
}
