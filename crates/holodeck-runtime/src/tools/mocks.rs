use std::sync::Arc;

use holodeck_core::Checker;
use holodeck_core::agent::Mock;
pub(crate) use holodeck_mcp::mocking::ActiveMocks;
use holodeck_mcp::mocking::Rules;

use super::Catalog;
use holodeck_mcp::mocking::ToolPattern;

/// The compiled `mocks` of an agent, a case or a turn.
#[derive(Debug, Clone, Default)]
pub struct MockSet(Rules);

impl MockSet {
    /// Compiles the list at the key `mocks`. A mock that names no tool is an error.
    pub fn compile(mocks: &[Mock], catalog: &Catalog, check: &mut Checker) -> Self {
        check.each("mocks", mocks, |mock, check| {
            if let Some(problem) = catalog.cannot_mock(&ToolPattern::new(&mock.tool)) {
                check.error("tool", problem);
            }
        });
        Self(Rules::compile("mocks", mocks, check))
    }

    /// The position and the `tool` of each mock that has answered no call in any conversation.
    pub fn never_answered(&self) -> Vec<(usize, String)> {
        self.0.never_answered()
    }

    /// The mocks with none of their `times` used.
    pub(crate) fn activate(&self) -> Arc<ActiveMocks> {
        self.0.activate()
    }
}
