//! The tools of a running agent, and the mocks in front of them.

mod alias;
mod catalog;
mod mocks;
mod own;
mod prompt;
mod toolbox;

use std::sync::Arc;

use holodeck_core::{CancellationToken, ToolHost, ToolOutput, ToolSpec, async_trait};
use holodeck_telemetry::{KeyValue, names};
use serde_json::Value;

pub use catalog::Catalog;
pub(crate) use mocks::ActiveMocks;
pub use mocks::MockSet;
pub(crate) use prompt::Prompt;
pub(crate) use toolbox::{Services, Toolbox};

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
            (None, None) => {
                match cancel.run_until_cancelled(span.around(self.toolbox.call_own(tool, &arguments))).await {
                    Some(output) => output.unwrap_or_else(|| self.unanswered(tool, &arguments)),
                    None => ToolOutput::fault("the call was cancelled"),
                }
            }
        };
        if let Some((end, _)) = output.text.char_indices().nth(self.toolbox.max_result_chars) {
            // Half a secret would not be recognised in a report.
            let kept = output.text[..self.toolbox.redactor.settled(&output.text[..end])].chars().count();
            output.text = cut(&output.text, kept).into_owned();
        }
        output
    }
}
