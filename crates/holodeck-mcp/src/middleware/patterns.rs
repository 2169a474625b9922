//! Tool names and globs.

use crate::metadata::{OtherName, OtherNames, name_of};
use crate::mocking::NamePattern;
use crate::servers::CLASH_SEPARATOR;
use crate::wire::protocol::CALL_TOOL;
use crate::{Context, Metadata, Next, Request, RpcError};

/// Trying every ending of a longer name would cost more than listing the tools.
const LONGEST_SEARCHED_NAME: usize = 256;

/// Matches a tool of merged servers both as `NAME` and as `SERVER__NAME`. Otherwise a second
/// server that comes or goes could slip a tool past `deny`.
pub(super) struct Patterns(Vec<Pattern>);

struct Pattern {
    whole: NamePattern,
    /// What it would ask of a tool's own name, if its start is a server's.
    endings: Vec<NamePattern>,
}

impl Pattern {
    fn new(text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim();
        Self {
            whole: NamePattern::new(text),
            endings: endings(text).map(NamePattern::new).collect(),
        }
    }

    fn matches(&self, name: &str, other_names: &OtherNames) -> bool {
        self.whole.matches(name)
            || other_names.get(name).is_some_and(|other| match other {
                OtherName::Own(own) => self.whole.matches(own),
                // `shop*` is not meant for every tool of a server called `shop`.
                OtherName::Qualified(qualified) => {
                    self.may_qualify(name) && self.whole.matches(qualified)
                }
            })
    }

    fn may_qualify(&self, name: &str) -> bool {
        self.endings.iter().any(|ending| ending.matches(name))
    }

    /// Whether only the list of tools can tell that `name` does not match.
    fn may_match_other_name(&self, name: &str) -> bool {
        // A new name that is itself taken has been given more underscores.
        let is_obscure = || name.len() > LONGEST_SEARCHED_NAME || name.ends_with('_');
        self.may_qualify(name)
            || name.contains(CLASH_SEPARATOR)
                && (is_obscure() || endings(name).any(|own| self.whole.matches(own)))
    }
}

/// What follows each separator, overlapping ones included.
fn endings(name: &str) -> impl Iterator<Item = &str> {
    (0..name.len()).filter_map(|at| name.get(at..)?.strip_prefix(CLASH_SEPARATOR))
}

impl Patterns {
    pub(super) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(Pattern::new).collect())
    }

    pub(super) fn matches(&self, name: &str, other_names: &OtherNames) -> bool {
        self.0.iter().any(|one| one.matches(name, other_names))
    }

    /// The patterns that match none of the tools.
    pub(super) fn unused(&self, metadata: &Metadata) -> Vec<&str> {
        let names = || metadata.tools.iter().map(name_of);
        let is_used = |one: &Pattern| names().any(|name| one.matches(name, &metadata.other_names));
        let unused = self.0.iter().filter(|one| !is_used(one));
        unused.map(|one| one.whole.as_str()).collect()
    }

    /// Whether `request` calls a matching tool.
    pub(super) async fn match_call(
        &self,
        request: &Request,
        next: &Next,
        cx: &Context,
    ) -> Result<bool, RpcError> {
        let Some(name) = called_tool(request)? else {
            return Ok(false);
        };
        if self.matches(name, &OtherNames::new()) {
            return Ok(true);
        }
        if !self.0.iter().any(|one| one.may_match_other_name(name)) {
            return Ok(false);
        }
        let metadata = next.tools(cx).await?;
        let is_listed = metadata.tools.iter().any(|tool| name_of(tool) == name);
        if !is_listed && !metadata.other_names.contains_key(name) {
            // Its server may have missed this listing only, and would then get the call unchecked.
            return Err(RpcError::unknown_tool(name));
        }
        Ok(self.matches(name, &metadata.other_names))
    }
}

/// A call whose name is not text is refused, since a lenient server might still find a tool in it.
pub(super) fn called_tool(request: &Request) -> Result<Option<&str>, RpcError> {
    match request.tool() {
        None if request.method == CALL_TOOL => {
            Err(RpcError::invalid_params("`name` must be a string"))
        }
        name => Ok(name),
    }
}
