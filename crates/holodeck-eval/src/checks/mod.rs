//! The checks on tool calls. Those of `assert` are in `holodeck-core`, and metrics in `metrics`.

mod expected_tools;
mod forbidden_tools;
mod mocks;

pub(crate) use expected_tools::ExpectedCalls;
pub(crate) use forbidden_tools::{Forbidden, Misspelt};
use holodeck_core::ToolRecord;
pub(crate) use mocks::{MocksHeld, all_mocks};

const NO_CALLS: &str = "no tool calls";
const CALLS_UNSEEN: &str = "the agent's tool calls were not all seen";

fn describe_calls<'a>(calls: impl IntoIterator<Item = &'a ToolRecord>) -> String {
    let describe = |ToolRecord { call, .. }: &ToolRecord| {
        let arguments = call
            .parsed_arguments()
            .map_or_else(|_| call.arguments.clone(), |json| json.to_string());
        format!("{}({arguments})", call.name)
    };
    let calls: Vec<_> = calls.into_iter().map(describe).collect();
    if calls.is_empty() {
        NO_CALLS.to_owned()
    } else {
        calls.join(", ")
    }
}

/// The calls of `transcript` that were seen, and whether those are all.
fn calls_of(transcript: &holodeck_core::Transcript) -> (Vec<&ToolRecord>, bool) {
    let calls = transcript.tool_calls();
    (
        calls.seen().cloned().unwrap_or_default(),
        calls.is_complete(),
    )
}
