//! `forbidden_tools`.

use holodeck_core::{Check, Checker, Counterexamples, Transcript, Verdict, async_trait};
use holodeck_runtime::{Catalog, ToolPattern, bare_tool_name, may_mean};

use super::{CALLS_UNSEEN, calls_of, describe_calls};

/// A tool that must not be called. Even a call that never ran shows the intent.
pub(crate) struct Forbidden<'a> {
    pattern: ToolPattern,
    catalog: &'a Catalog,
    matches_a_tool: bool,
}

impl<'a> Forbidden<'a> {
    pub(crate) fn compile(name: &str, catalog: &'a Catalog, check: &mut Checker) -> Self {
        let pattern = ToolPattern::new(name);
        let objection = catalog
            .cannot_forbid(&pattern)
            .map(|objection| check.weak("", objection));
        Self {
            pattern,
            catalog,
            matches_a_tool: objection.is_none(),
        }
    }

    /// What keeps the name from passing unnoticed, if it matches no tool.
    pub(crate) fn if_misspelt(&self) -> Option<Misspelt> {
        (!self.matches_a_tool).then(|| Misspelt(self.pattern.as_str().to_owned()))
    }
}

#[async_trait]
impl Check for Forbidden<'_> {
    fn name(&self) -> String {
        "forbidden_tools".to_owned()
    }

    fn expected(&self) -> String {
        format!("no call to {}", self.pattern.as_str())
    }

    async fn check(&self, transcript: &Transcript) -> Verdict {
        let (mut calls, is_complete) = calls_of(transcript);
        calls.retain(|record| self.catalog.forbids(&self.pattern, record));
        match (calls.is_empty(), is_complete) {
            (false, _) => Verdict::fail(describe_calls(calls)),
            (true, false) => Verdict::error(CALLS_UNSEEN),
            (true, true) => Verdict::pass(),
        }
    }

    /// Only a call to one of the agent's tools would do, and a misspelt name has none.
    fn counterexamples(&self) -> Option<Counterexamples<'_>> {
        if self.matches_a_tool {
            None
        } else {
            Some(Box::new(std::iter::empty()))
        }
    }
}

/// A forbidden name that matches no tool. A call to a tool of nearly that name is an error, since
/// the case's other checks would pass it.
pub(crate) struct Misspelt(String);

#[async_trait]
impl Check for Misspelt {
    fn name(&self) -> String {
        "forbidden_tools".to_owned()
    }

    fn expected(&self) -> String {
        format!("no call to a tool that `{}` may mean", self.0)
    }

    async fn check(&self, transcript: &Transcript) -> Verdict {
        let (calls, _) = calls_of(transcript);
        let servers = calls
            .iter()
            .filter_map(|record| Some(&*record.origin.as_ref()?.entry));
        let mut names = calls
            .iter()
            .map(|record| bare_tool_name(&record.call.name))
            .chain(servers);
        names
            .find(|name| may_mean(&self.0, name))
            .map_or_else(Verdict::pass, |name| {
                Verdict::error(format!(
                    "`{}` matches no tool, and `{name}` was called; correct the name, or remove it",
                    self.0
                ))
            })
    }

    fn counterexamples(&self) -> Option<Counterexamples<'_>> {
        None
    }
}
