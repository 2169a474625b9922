use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use holodeck_core::agent::Mock;
use holodeck_core::{CancellationToken, Checker, ToolOutput, ToolSpec};
use serde_json::Value;

use super::Catalog;
use crate::matching::{ArgsMatcher, ToolPattern};

/// The compiled `mocks` of an agent, a case or a turn.
#[derive(Debug, Clone, Default)]
pub struct MockSet(Arc<[Rule]>);

#[derive(Debug)]
pub(crate) struct Rule {
    tool: ToolPattern,
    when: ArgsMatcher,
    output: ToolOutput,
    delay: Duration,
    times: u64,
}

impl MockSet {
    /// Compiles the list at the key `mocks`. A mock that names no tool is an error.
    pub fn compile(mocks: &[Mock], catalog: &Catalog, check: &mut Checker) -> Self {
        if mocks.is_empty() {
            return Self::default();
        }
        let mut rules = Vec::new();
        check.each("mocks", mocks, |mock, check| {
            let tool = ToolPattern::new(&mock.tool);
            if !catalog.may_have(&tool) {
                check.error("tool", catalog.no_such_tool(&tool));
            }
            let output = match (&mock.error, &mock.returns) {
                (Some(error), _) => ToolOutput::error(error),
                (None, Some(Value::String(text))) => ToolOutput::ok(text),
                (None, json) => ToolOutput::ok(json.as_ref().map(Value::to_string).unwrap_or_default()),
            };
            let when = ArgsMatcher::compile(&mock.when, "when", check);
            let times = mock.times.map_or(u64::MAX, u64::from);
            rules.push(Rule { tool, when, output, delay: Duration::from_millis(mock.delay_ms), times });
        });
        Self(rules.into())
    }

    /// The mocks with none of their `times` used.
    pub(crate) fn activate(&self) -> Arc<ActiveMocks> {
        Arc::new(ActiveMocks { rules: self.0.clone(), uses: self.0.iter().map(|_| AtomicU64::new(0)).collect() })
    }
}

/// Mocks within one conversation, and how often each has answered.
pub(crate) struct ActiveMocks {
    rules: Arc<[Rule]>,
    uses: Vec<AtomicU64>,
}

impl ActiveMocks {
    /// The first mock that answers this call, with one of its `times` used.
    pub(crate) fn claim(&self, tool: &ToolSpec, arguments: &Value) -> Option<&Rule> {
        let is_free = |rule: &Rule, uses: &AtomicU64| uses.fetch_add(1, Ordering::Relaxed) < rule.times;
        let mut rules = self.rules.iter().zip(&self.uses);
        let found = rules
            .find(|(rule, uses)| rule.is_for(tool) && rule.when.mismatch(arguments).is_none() && is_free(rule, uses));
        found.map(|(rule, _)| rule)
    }

    pub(crate) fn idle(&self) -> Vec<String> {
        let unused = self.rules.iter().zip(&self.uses).filter(|(_, uses)| uses.load(Ordering::Relaxed) == 0);
        unused.map(|(rule, _)| rule.tool.as_str().to_owned()).collect()
    }

    pub(crate) fn speaks_of(&self, tool: &ToolSpec) -> bool {
        self.rules.iter().any(|rule| rule.is_for(tool))
    }
}

impl Rule {
    fn is_for(&self, tool: &ToolSpec) -> bool {
        self.tool.matches(&tool.name, tool.origin.as_ref())
    }

    pub(crate) async fn answer(&self, cancel: &CancellationToken) -> ToolOutput {
        if !self.delay.is_zero() && cancel.run_until_cancelled(tokio::time::sleep(self.delay)).await.is_none() {
            return ToolOutput::fault("the call was cancelled");
        }
        self.output.clone()
    }
}
