//! The tools of a running agent, and the mocks in front of them.

mod alias;
mod arguments;
mod attempt;
mod catalog;
mod mocks;
mod own;
mod prompt;
mod toolbox;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use holodeck_core::{CancellationToken, ToolHost, ToolOutput, ToolSpec, async_trait};
use holodeck_telemetry::{KeyValue, names};
use serde_json::Value;

pub use catalog::{Catalog, KnownTool};
pub(crate) use mocks::ActiveMocks;
pub use mocks::MockSet;
pub(crate) use prompt::Prompt;
pub use prompt::prompt_model;
pub(crate) use toolbox::{Services, Toolbox};

use crate::recording::{HostedCall, Take};
use crate::spans::TurnTrace;
use crate::text::cut;
use crate::turn::CANCELLED;

/// The tools as one turn sees them.
pub(crate) struct TurnTools {
    toolbox: Arc<Toolbox>,
    /// Nearest first.
    mocks: Vec<Arc<ActiveMocks>>,
    trace: Option<Arc<TurnTrace>>,
    take: Take,
    /// What is on offer in place of the toolbox's tools, under replay.
    replayed: Option<Arc<[ToolSpec]>>,
    /// The calls so far, if they are being recorded.
    hosted: Mutex<Vec<HostedCall>>,
}

impl TurnTools {
    pub(crate) fn new(
        toolbox: Arc<Toolbox>,
        mocks: Vec<Arc<ActiveMocks>>,
        trace: Option<Arc<TurnTrace>>,
        take: Take,
    ) -> Self {
        let replayed = take.offered().map(|specs| specs.iter().filter(|spec| toolbox.allows(spec)).cloned().collect());
        Self { toolbox, mocks, trace, take, replayed, hosted: Mutex::default() }
    }

    pub(crate) fn hosted_calls(&self) -> Vec<HostedCall> {
        std::mem::take(&mut self.hosted.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The answer and the delay of the mock that takes this call, if one does.
    pub(crate) fn stand_in(&self, tool: &ToolSpec, arguments: &Value) -> Option<(ToolOutput, Duration)> {
        let is_mocked = self.toolbox.is_mock(tool) || self.mocks.iter().any(|layer| layer.speaks_of(tool));
        if let Some(cause) = is_mocked.then(|| arguments::refusal(tool, arguments)).flatten() {
            return Some((ToolOutput::rejected(cause), Duration::ZERO));
        }
        let (output, delay) = match self.mocks.iter().find_map(|layer| layer.claim(tool, arguments)) {
            Some(mock) => mock.planned(),
            None if self.toolbox.is_mock(tool) => (self.unanswered(tool, arguments), Duration::ZERO),
            None => return None,
        };
        Some((self.within_limit(output), delay))
    }

    async fn call_real(&self, tool: &ToolSpec, arguments: Value, cancel: &CancellationToken) -> ToolOutput {
        let output = match self.toolbox.server_of(tool) {
            Some((server, name)) => {
                arguments::mark_refusal(server.call(name, arguments.clone(), cancel).await, tool, &arguments)
            }
            None => match cancel.run_until_cancelled(self.toolbox.call_own(tool, &arguments)).await {
                Some(output) => output.unwrap_or_else(|| self.unanswered(tool, &arguments)),
                None => ToolOutput::fault(CANCELLED),
            },
        };
        self.within_limit(output)
    }

    fn within_limit(&self, mut output: ToolOutput) -> ToolOutput {
        if let Some((end, _)) = output.text.char_indices().nth(self.toolbox.max_result_chars) {
            // Half a secret would not be recognised in a report.
            let kept = output.text[..self.toolbox.redactor.settled(&output.text[..end])].chars().count();
            output.text = cut(&output.text, kept).into_owned();
        }
        output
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
        let specs = self.replayed.clone().unwrap_or_else(|| self.toolbox.specs());
        self.take.note_tools(&specs);
        specs
    }

    async fn call(&self, tool: &ToolSpec, arguments: Value, cancel: &CancellationToken) -> ToolOutput {
        let mocked = self.stand_in(tool, &arguments);
        let span = self.trace.as_ref().and_then(|trace| trace.claim(tool, &arguments)).unwrap_or_default();
        span.set(mocked.is_some().then(|| KeyValue::new(names::TOOL_MOCKED, true)));
        if self.take.is_recording() {
            let mock_delay = mocked.as_ref().map(|(_, delay)| *delay);
            let call = HostedCall { origin: tool.origin.clone(), arguments: arguments.clone(), mock_delay };
            self.hosted.lock().unwrap_or_else(PoisonError::into_inner).push(call);
        }
        match mocked {
            Some((output, delay)) if delay.is_zero() => output,
            Some((output, delay)) => {
                let waited = cancel.run_until_cancelled(tokio::time::sleep(delay)).await;
                waited.map_or_else(|| ToolOutput::fault(CANCELLED), |()| output)
            }
            None => match self.take.recorded_answer(tool, &arguments) {
                Some(output) => output,
                None => span.around(self.call_real(tool, arguments, cancel)).await,
            },
        }
    }
}
