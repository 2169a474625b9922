//! Which tool a model meant by a name that none of those on offer has.

use holodeck_core::agent::{McpTool, Middleware};
use holodeck_core::{is_slip_for, nearest};
use holodeck_mcp::mocking::ToolPattern;

/// Every ending of a name is tried, and no provider takes one nearly so long.
const MAX_NAME_CHARS: usize = 256;

/// Such as `functions.Delete_All`, `mcp__shop__delete_all` or `delete_all<|channel|>commentary`.
pub(super) struct Attempt {
    /// In lower case, without what follows the name.
    name: String,
}

impl Attempt {
    pub(super) fn new(name: &str) -> Self {
        let name = name.split(['<', '(']).next().unwrap_or_default().trim();
        let start = name.chars().take(MAX_NAME_CHARS);
        let name = start.flat_map(char::to_lowercase).collect();
        Self { name }
    }

    /// The name, and what is left of it after each prefix.
    fn endings(&self) -> impl Iterator<Item = &str> {
        let after_prefix = |(at, _)| {
            [".", ":", "/", "__"]
                .iter()
                .find_map(|end| self.name[at..].strip_prefix(end))
        };
        [&*self.name]
            .into_iter()
            .chain(self.name.char_indices().filter_map(after_prefix))
    }

    /// Whether it spells `tool`, in any letter case and with any punctuation.
    pub(super) fn spells(&self, tool: &str) -> bool {
        self.endings().any(|name| letters(name).eq(letters(tool)))
    }

    /// Whether `server` is one of its prefixes.
    pub(super) fn names_server(&self, server: &str) -> bool {
        let server = server.to_lowercase();
        let mut after_server = self.endings().filter_map(|name| name.strip_prefix(&server));
        after_server.any(|rest| rest.starts_with(['.', ':', '/']) || rest.starts_with("__"))
    }

    pub(super) fn matches(&self, pattern: &str) -> bool {
        let lower = ToolPattern::new(&pattern.to_lowercase());
        self.spells(pattern) || self.endings().any(|name| lower.matches(name, None))
    }
}

/// Whether `pattern`, which matches no tool, looks like a slip for the tool or server `name`.
pub fn may_mean(pattern: &str, name: &str) -> bool {
    let (stem, start) = match pattern.split_once('*') {
        Some((stem, _)) => (stem, name.get(..stem.len()).unwrap_or(name)),
        None => (pattern, name),
    };
    let is_slip = !stem.is_empty() && is_slip_for(stem, start) && nearest(stem, &[start]).is_some();
    is_slip || Attempt::new(name).matches(pattern) || Attempt::new(pattern).spells(name)
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
}

/// The settings that keep some tools of a server from the model. Its full list is not known to a
/// replay or a rescore, so a name counts as hidden if these would hide it.
#[derive(Debug, Clone)]
pub(super) struct HiddenTools {
    pub(super) server: String,
    pub(super) denied: Vec<String>,
    /// A tool is offered only if it is on each of these lists.
    allowed: Vec<Vec<String>>,
}

impl HiddenTools {
    pub(super) fn of(server: &McpTool, withheld: &[String]) -> Self {
        let mut hidden = Self {
            server: server.name.clone(),
            denied: withheld.to_vec(),
            allowed: Vec::new(),
        };
        for step in &server.middleware {
            match step {
                Middleware::Allow(names) => hidden.allowed.push(names.clone()),
                Middleware::Deny(names) => hidden.denied.extend_from_slice(names),
                _ => {}
            }
        }
        let listed = server
            .config
            .as_ref()
            .and_then(|config| config.get("allowed_tools"));
        hidden
            .allowed
            .extend(listed.and_then(|names| serde_json::from_value(names.clone()).ok()));
        hidden.allowed.extend((!server.load_tools).then(Vec::new));
        hidden
    }

    pub(super) fn include(&self, attempt: &Attempt) -> bool {
        let tool = attempt.endings().last().unwrap_or_default();
        let qualified = Attempt::new(&format!("mcp__{}__{tool}", self.server));
        // `shop__*` names the server, whereas `shop*` names some of its tools.
        let is_on = |list: &Vec<String>| {
            list.iter()
                .any(|name| attempt.matches(name) || name.contains("__") && qualified.matches(name))
        };
        is_on(&self.denied) || !self.allowed.iter().all(is_on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_letter_case_or_punctuation_hides_a_name_and_another_word_changes_it() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let prefixes = ["functions.", "mcp__shop__", "default_api:", "é/", "İ."];
            let prefix: String = (0..random.usize(..3))
                .filter_map(|_| random.choice(prefixes))
                .collect();
            let name = ["delete", "all"].join(random.choice(["_", "-", " ", "", "__"]).unwrap());
            let name: String = name
                .chars()
                .map(|c| {
                    if random.bool() {
                        c.to_ascii_uppercase()
                    } else {
                        c
                    }
                })
                .collect();
            let ending = random.choice(["", "()", "<|channel|>commentary"]).unwrap();
            let attempt = Attempt::new(&format!("{prefix}{name}{ending}"));
            assert!(attempt.matches("delete_all"), "{prefix}{name}{ending}");
            assert_eq!(
                attempt.names_server("shop"),
                prefix.contains("shop"),
                "{prefix}{name}"
            );
            assert!(
                !Attempt::new(&format!("{prefix}un{name}{ending}")).matches("delete_all"),
                "{prefix}{name}"
            );
        }
    }
}
