//! The conversations of a saved run.

use holodeck_core::{CallStatus, Observed, ToolCall, ToolOutput, ToolRecord, Transcript, Turn};

use super::Conversation;
use crate::result::{CaseResult, Gap, Invocation, Status};
use crate::stored::{StoredError, StoredRun};

/// One for each case that ran. Of its repeats, that is the one that the run reports.
pub(super) fn conversations(run: &StoredRun) -> Result<Vec<Conversation>, StoredError> {
    let mut found = Vec::new();
    for result in run.results() {
        let result = result?;
        if result.status != Status::Skipped {
            let history = serde_json::from_value(result.history.clone().into());
            let history: Vec<_> = history.unwrap_or_default();
            found.push(Conversation {
                name: result.label(),
                transcript: transcript(&result),
                doubt: doubt(&result, !history.is_empty()),
                history,
            });
        }
    }
    Ok(found)
}

fn doubt(result: &CaseResult, has_history: bool) -> Option<&'static str> {
    if matches!(result.status, Status::Failed | Status::Errored) {
        Some("its case did not pass, so these calls may be the wrong ones to expect")
    } else if result.history_hash.is_some() && !has_history {
        Some("its case has a `history`, which this run did not store; copy that here")
    } else {
        None
    }
}

fn transcript(result: &CaseResult) -> Transcript {
    // A case with one input has the same keys as a turn, but for these two.
    macro_rules! turn {
        ($stored:expr, $input:expr, $reply:expr) => {{
            let mut turn = Turn::new($input);
            turn.reply = $reply.clone().into();
            turn.commentary = Observed::Complete($stored.also_said.clone());
            let calls = records(&$stored.tool_calls, &$stored.tool_invocations);
            turn.tool_calls = Observed::new(calls, !$stored.gaps.contains(&Gap::CallsUnseen));
            turn.attachments = Observed::new(Vec::new(), result.processed_files.is_empty());
            turn
        }};
    }
    if result.turns().is_empty() {
        return turn!(result, &result.test_input, result.agent_response).into();
    }
    let ran = result.turns().iter().filter(|turn| !turn.skipped);
    let mut transcript = Transcript::default();
    transcript.turns = ran.map(|it| turn!(it, &it.input, it.response)).collect();
    transcript
}

/// Of some calls the Python product saved only the name.
fn records(names: &[String], calls: &[Invocation]) -> Vec<ToolRecord> {
    let unknown = || ToolOutput::new(CallStatus::Unknown, "");
    let whole = calls.iter().map(|call| {
        let mut record = call.record();
        record.origin = None;
        if call.result.is_none() && call.error.is_none() {
            record.output = unknown();
        }
        record
    });
    let named = names
        .iter()
        .filter(|name| !calls.iter().any(|call| call.name == **name))
        .map(|name| ToolRecord::new(ToolCall::new("", name, ""), None, unknown()));
    whole.chain(named).collect()
}
