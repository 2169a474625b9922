//! The tools of a running agent, and the mocks in front of them.

mod alias;
mod catalog;
mod mocks;
mod toolbox;

use std::sync::Arc;

use holodeck_core::{CancellationToken, ToolHost, ToolOutput, ToolSpec, async_trait};
use holodeck_telemetry::{KeyValue, names};
use serde_json::Value;

pub use catalog::Catalog;
pub(crate) use mocks::ActiveMocks;
pub use mocks::MockSet;
pub(crate) use toolbox::Toolbox;

use crate::spans::TurnTrace;
use crate::text::cut;

/// The tools as one turn sees them.
pub(crate) struct TurnTools {
    toolbox: Arc<Toolbox>,
    /// Nearest first.
    mocks: Vec<Arc<ActiveMocks>>,
    trace: Option<Arc<TurnTrace>>,
}

impl TurnTools {
    pub(crate) fn new(toolbox: Arc<Toolbox>, mocks: Vec<Arc<ActiveMocks>>, trace: Option<Arc<TurnTrace>>) -> Self {
        Self { toolbox, mocks, trace }
    }

    /// The answer of a `type: mock` tool when no mock gives one.
    fn unanswered(&self, tool: &ToolSpec, arguments: &Value) -> ToolOutput {
        let name = &tool.name;
        // With mocks that miss, the situation that the case describes never arose.
        if self.mocks.iter().any(|layer| layer.speaks_of(tool)) {
            ToolOutput::fault(format!(
                "no mock of `{name}` matches {arguments}; add one without `when` for other calls"
            ))
        } else {
            ToolOutput::error(format!("`{name}` is a mock tool, and no entry under `mocks` gives it an answer"))
        }
    }
}

#[async_trait]
impl ToolHost for TurnTools {
    fn specs(&self) -> Arc<[ToolSpec]> {
        self.toolbox.specs()
    }

    async fn call(&self, tool: &ToolSpec, arguments: Value, cancel: &CancellationToken) -> ToolOutput {
        let mocked = self.mocks.iter().find_map(|layer| layer.claim(tool, &arguments));
        let span = self.trace.as_ref().and_then(|trace| trace.claim(tool, &arguments)).unwrap_or_default();
        span.set(mocked.is_some().then(|| KeyValue::new(names::TOOL_MOCKED, true)));
        let mut output = match (mocked, self.toolbox.server_of(tool)) {
            (Some(mock), _) => mock.answer(cancel).await,
            (None, Some((server, name))) => span.around(server.call(name, arguments, cancel)).await,
            (None, None) => self.unanswered(tool, &arguments),
        };
        if output.text.len() > self.toolbox.max_result_chars {
            output.text = cut(&output.text, self.toolbox.max_result_chars).into_owned();
        }
        output
    }
}
