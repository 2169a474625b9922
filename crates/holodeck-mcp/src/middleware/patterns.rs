//! Tool names and globs.

use std::collections::HashMap;

use globset::{Glob, GlobMatcher};

use crate::metadata::List;
use crate::servers::CLASH_SEPARATOR;
use crate::wire::protocol::CALL_TOOL;
use crate::{Context, Next, Request, RpcError, Server};

/// Matches a tool by the name it has here or, if that was changed to settle a clash, by its
/// own. Otherwise adding a second server could slip a tool past `deny`.
pub(super) struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    /// Text that is not a valid glob matches only itself.
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), glob: Glob::new(text).ok().map(|glob| glob.compile_matcher()) }
    }

    fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

impl Patterns {
    pub(super) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| Pattern::new(pattern.as_ref().trim())).collect())
    }

    pub(super) fn matches(&self, name: &str, own_names: &HashMap<String, String>) -> bool {
        self.0.iter().any(|pattern| matches(pattern, name, own_names))
    }

    /// The patterns that match none of `names`.
    pub(super) fn unused(&self, names: &[&str], own_names: &HashMap<String, String>) -> Vec<String> {
        let unused = self.0.iter().filter(|pattern| !names.iter().any(|name| matches(pattern, name, own_names)));
        unused.map(|pattern| pattern.text.clone()).collect()
    }

    /// Whether `request` calls a matching tool.
    pub(super) async fn match_call(&self, request: &Request, next: &Next, cx: &Context) -> Result<bool, RpcError> {
        let Some(name) = called_tool(request)? else { return Ok(false) };
        if self.matches(name, &HashMap::new()) {
            return Ok(true);
        }
        if !name.contains(CLASH_SEPARATOR) {
            return Ok(false);
        }
        let mut metadata = next.get_metadata(&cx.with_lists(List::Tools.alone())).await?;
        metadata.take(List::Tools)?;
        Ok(self.matches(name, &metadata.own_names))
    }
}

fn matches(pattern: &Pattern, name: &str, own_names: &HashMap<String, String>) -> bool {
    pattern.matches(name) || own_names.get(name).is_some_and(|own| pattern.matches(own))
}

/// A call whose name is not text is refused, since a lenient server might still find a tool in it.
pub(super) fn called_tool(request: &Request) -> Result<Option<&str>, RpcError> {
    match request.tool() {
        None if request.method == CALL_TOOL => Err(RpcError::invalid_params("`name` must be a string")),
        name => Ok(name),
    }
}
