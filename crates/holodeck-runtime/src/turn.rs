//! What a turn came to.

use std::time::Duration;

use holodeck_core::{BackendError, CallStatus, Message, ToolRecord, TurnOutcome};

/// The result of a tool call whose turn was cancelled.
pub(crate) const CANCELLED: &str = "the call was cancelled";

/// A turn as its backend or its recording gave it.
pub(crate) struct Played {
    pub(crate) outcome: Result<TurnOutcome, BackendError>,
    pub(crate) asides: Vec<String>,
    pub(crate) calls: Vec<ToolRecord>,
    pub(crate) duration: Duration,
}

/// All that one turn did, whether or not it got an answer.
#[derive(Debug)]
pub struct TurnReport {
    /// The answer, or why there is none.
    pub outcome: Result<TurnOutcome, BackendError>,
    /// A reply that was refused for not meeting the response format.
    pub refused_reply: Option<String>,
    /// Its words as it called tools, which a user sees too, and a JSON reply as the model spelt it.
    pub also_said: Vec<String>,
    /// What is known of its cost, even if it failed. That takes a listener.
    pub spent_usd: f64,
    /// The tool calls, in order.
    pub calls: Vec<ToolRecord>,
    /// The time from the input to the outcome.
    pub duration: Duration,
    /// The tools of the turn's own mocks that answered no call.
    pub idle_mocks: Vec<String>,
}

impl TurnReport {
    /// The calls whose tool could not answer.
    pub fn faults(&self) -> impl Iterator<Item = &ToolRecord> {
        self.calls.iter().filter(|record| record.output.status == CallStatus::Fault)
    }
}

pub(crate) fn asides_of(outcome: &TurnOutcome) -> Vec<String> {
    let said = outcome
        .messages
        .iter()
        .filter_map(|message| if let Message::Assistant(said) = message { Some(said) } else { None });
    let texts =
        said.flat_map(|said| [Some(&said.commentary), Some(&said.text).filter(|_| !said.tool_calls.is_empty())]);
    texts.flatten().filter(|text| !text.trim().is_empty()).cloned().collect()
}

/// Rounded down.
pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
