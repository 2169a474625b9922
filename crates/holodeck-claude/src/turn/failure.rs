//! Classifies what the CLI reports, and words it with its cause and fix.

use holodeck_core::error_text::one_short_line;
use holodeck_core::{BackendError, ErrorKind};
use serde_json::Value;

use crate::error::invalid_reply;
use crate::json::{items, text};
use crate::launch::Launch;

pub(crate) fn over_budget(launch: &Launch) -> BackendError {
    let budget = launch.settings.max_budget_usd.unwrap_or_default();
    BackendError::new(
        ErrorKind::LimitReached,
        format!("the conversation has used up `claude.max_budget_usd` of ${budget}"),
    )
}

/// The error that a `result` message stands for, if it is not a success.
pub(super) fn from_result(result: &Value, launch: &Launch) -> Option<BackendError> {
    let reason = text(&result["terminal_reason"]);
    // An API error has the subtype `success`, so all three must agree.
    if result["is_error"] == false && result["subtype"] == "success" && ["", "completed"].contains(&reason) {
        return None;
    }
    let errors: Vec<_> = items(&result["errors"]).iter().map(text).collect();
    let said = if errors.is_empty() { text(&result["result"]).to_owned() } else { errors.join("; ") };
    let limit = |cause| BackendError::new(ErrorKind::LimitReached, cause);
    Some(match (text(&result["subtype"]), reason) {
        ("error_max_turns", _) => {
            limit(format!("the model was still calling tools after {} calls (`claude.max_turns`)", launch.max_turns()))
        }
        ("error_max_budget_usd", _) => over_budget(launch),
        ("error_max_structured_output_retries", _) => {
            invalid_reply(format!("it does not meet `response_format`: {said}"))
        }
        _ if said.contains("output token maximum") => {
            limit("the model kept reaching its token limit; raise `model.max_tokens`".into())
        }
        _ if result["stop_reason"] == "refusal" => {
            BackendError::new(ErrorKind::Rejected, format!("the model refused to answer: {said}"))
        }
        (_, "api_error") => from_api_error(result["api_error_status"].as_u64(), &said, launch),
        (subtype, _) => {
            BackendError::new(ErrorKind::Rejected, format!("Claude Code stopped early ({subtype}, {reason}): {said}"))
        }
    })
}

pub(super) fn from_api_error(status: Option<u64>, said: &str, launch: &Launch) -> BackendError {
    let mentions = |words: &[&str]| words.iter().any(|words| said.contains(words));
    let (kind, fix) = match status {
        Some(401 | 403) => (ErrorKind::Auth, launch.auth.sources()),
        Some(404) => (ErrorKind::Rejected, "`model.name` and `model.endpoint`".into()),
        Some(429) => (ErrorKind::RateLimited, String::new()),
        Some(408 | 409 | 500..) => (ErrorKind::Transient, String::new()),
        Some(_) => (ErrorKind::Rejected, String::new()),
        None if mentions(&["Connection refused", "Unable to connect", "ECONNREFUSED", "ENOTFOUND"]) => {
            (ErrorKind::Unreachable, "the network and `model.endpoint`".into())
        }
        None => (ErrorKind::Transient, String::new()),
    };
    let message = if fix.is_empty() { said.to_owned() } else { format!("{}; check {fix}", said.trim_end_matches('.')) };
    BackendError::new(kind, message)
}

/// `error` as the user reads it. Secrets go first, as a cut could leave half of one.
pub(crate) fn redacted(error: &BackendError, launch: &Launch) -> BackendError {
    BackendError::new(error.kind(), one_short_line(&launch.redactor.text(&error.to_string())))
}
