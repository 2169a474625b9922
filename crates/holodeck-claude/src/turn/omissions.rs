//! What the CLI keeps from the model, and has no setting for.

use holodeck_core::api_items::{list, text};
use holodeck_core::{BackendError, ErrorKind, TurnContext};
use serde_json::Value;

use crate::error::config;
use crate::error_log::ErrorLog;
use crate::session::Session;
use crate::tools::MAX_RESULT_CHARS;

const HOST_IT: &str =
    "list the server's tools in its `config.allowed_tools`, so that HoloDeck runs it";

/// Fails if one of the agent's tools is not among those `offered` to the model. A test would
/// otherwise pass for never calling it.
pub(super) async fn check_tools(session: &Session, offered: &[Value]) -> Result<(), BackendError> {
    let launch = &session.launch;
    // Claude's own settings may deny tools too.
    let knows_all_rules = launch.settings.setting_sources.is_empty();
    let names = Vec::from_iter(session.tools.seen_names());
    for name in names.iter().filter(|name| !launch.permissions.denies(name)) {
        if knows_all_rules && !offered.iter().any(|it| it == name) {
            let cause = ErrorLog::wait_for(session.folder(), |log| {
                Some(log.skipped_tools().find(|(it, _)| it == name)?.1)
            });
            let cause = cause.await;
            return Err(not_offered(
                name,
                cause.as_deref().unwrap_or("it gave no reason"),
            ));
        }
    }
    check_skipped_tools(session)
}

/// The same for a server that the CLI runs, of whose other tools only the log tells.
pub(super) fn check_skipped_tools(session: &Session) -> Result<(), BackendError> {
    let log = ErrorLog::read(session.folder());
    let mut skipped = log.skipped_tools();
    let found = skipped.find(|(name, _)| !session.launch.permissions.denies(name));
    found.map_or(Ok(()), |(name, cause)| Err(not_offered(&name, cause)))
}

fn not_offered(name: &str, cause: &str) -> BackendError {
    config(format!(
        "Claude Code does not offer `{name}` to the model: {cause}; change the tool, or list it in `claude.disallowed_tools`"
    ))
}

/// Looks at the results of the agent's tools in a `user` message, which are as the model gets them.
pub(super) fn check_results(
    session: &Session,
    context: &TurnContext,
    line: &Value,
) -> Result<(), BackendError> {
    let (tools, notices) = (&session.tools, &session.launch.notices);
    for result in list(&line["message"]["content"]) {
        let said = text(&result["content"]);
        let is_preview = said.starts_with("<persisted-output>");
        let is_cut = result["is_error"] == true && said.contains(" characters truncated] ");
        let is_structured = !line["tool_use_result"]["structuredContent"].is_null();
        if !(is_preview || is_cut || is_structured) {
            continue;
        }
        let mut calls = context.tool_calls().into_iter().map(|it| it.call);
        let call = calls.rfind(|call| result["tool_use_id"] == call.id);
        let Some(name) = call.map(|it| it.name).filter(|it| it.starts_with("mcp__")) else {
            continue;
        };
        if is_preview {
            let (limit, fix) = match tools.hosted(&name) {
                Some(_) => (MAX_RESULT_CHARS, "lower `execution.max_tool_result_chars`"),
                None => (50_000, HOST_IT),
            };
            let cause = format!(
                "Claude Code gave the model only a preview of the result of `{name}`, which is over {limit} characters; {fix}"
            );
            return Err(BackendError::new(ErrorKind::LimitReached, cause));
        } else if is_cut {
            notices.warn(format!(
                "Claude Code gave the model only the start and the end of a long error of `{name}`"
            ));
        } else if let Some(origin) = tools.origin(&name) {
            notices.warn(format!(
                "Claude Code gives the model the `structuredContent` of the MCP server `{}` in place of its text; to send both, {HOST_IT}",
                origin.entry
            ));
        }
    }
    Ok(())
}
