use holodeck_core::{CallStatus, ToolOutput};
use serde::{Deserialize, Serialize};

/// How a tool call ended, as runs, recordings and chats store it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is the `CallStatus` of that name")]
pub enum StoredStatus {
    Ok,
    Error,
    Fault,
    Rejected,
}

impl StoredStatus {
    /// The answer that ended this way with `text`.
    pub fn output(self, text: String) -> ToolOutput {
        match self {
            Self::Ok => ToolOutput::ok(text),
            Self::Error => ToolOutput::error(text),
            Self::Fault => ToolOutput::fault(text),
            Self::Rejected => ToolOutput::rejected(text),
        }
    }
}

impl From<CallStatus> for StoredStatus {
    fn from(status: CallStatus) -> Self {
        match status {
            CallStatus::Ok => Self::Ok,
            CallStatus::Error => Self::Error,
            CallStatus::Rejected => Self::Rejected,
            _ => Self::Fault,
        }
    }
}
