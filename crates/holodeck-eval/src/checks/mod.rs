//! The checks that say yes or no to a turn or a conversation, with no score.

mod assertion;
mod compiled;
mod tools;

use std::time::Duration;

use holodeck_core::{ToolRecord, Usage};

pub(crate) use assertion::AssertionCheck;
pub(crate) use compiled::Compiled;
pub(crate) use tools::{ExpectedCalls, ForbiddenTools};

/// What a check looks at: one turn, or a whole conversation.
pub(crate) struct Evidence<'a> {
    /// In order; never empty.
    pub(crate) replies: &'a [&'a str],
    /// What the agent said beside its replies.
    pub(crate) also_said: &'a [String],
    /// No reply stands out as the answer, since a model chose the inputs.
    pub(crate) is_open_ended: bool,
    pub(crate) calls: &'a [ToolRecord],
    pub(crate) usage: Option<Usage>,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) duration: Duration,
}
