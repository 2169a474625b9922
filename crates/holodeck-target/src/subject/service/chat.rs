//! OpenAI's Chat Completions, from a service that runs its own tools.

use holodeck_core::{BackendError, ToolOrigin, ToolRecord, read_agent_call};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::fetch_json;
use super::{Endpoint, items, new_id, text, words};
use crate::gateway::tokens;
use crate::subject::{Reply, Request, unusable};

pub(super) async fn ask(endpoint: &Endpoint, request: Request<'_>) -> Result<Reply, BackendError> {
    let mut messages = request.messages();
    messages.push(json!({"role": "user", "content": request.input}));
    let mut body = endpoint.body_with(json!({"messages": messages, "stream": false}), request);
    if body["model"].is_null() {
        body["model"] = "default".into();
    }
    let client = &endpoint.client;
    let path = match client.url.path().trim_end_matches('/') {
        "" => "/v1/chat/completions".to_owned(),
        base if base.ends_with("/v1") => format!("{base}/chat/completions"),
        _ => client.url.path().to_owned(),
    };
    let answer = fetch_json(client.request(Method::POST, &path).json(&body)).await?;
    let choice = &answer["choices"][0];
    let (message, ending) = (&choice["message"], text(&choice["finish_reason"]));
    if !items(&message["tool_calls"]).is_empty() {
        return Err(unusable(
            "it asks its caller to run a tool, and so gave no reply",
        ));
    }
    let content = [&message["content"], &message["refusal"]]
        .into_iter()
        .find(|it| !it.is_null());
    let has_failed = !answer["error"].is_null() || ["content_filter", "error"].contains(&ending);
    let Some(content) = content.filter(|_| !has_failed) else {
        return Err(unusable(format!("the answer has no reply: {answer}")));
    };
    Ok(Reply {
        truncated: ending == "length",
        tool_calls: agent_calls(&answer)?,
        usage: tokens(&answer["usage"], "prompt_tokens", "completion_tokens"),
        ..Reply::of(words(content))
    })
}

/// The calls that the service lists. With no list, they are unseen.
pub(super) fn agent_calls(answer: &Value) -> Result<Option<Vec<ToolRecord>>, BackendError> {
    let record = |written| {
        let (call, output) = read_agent_call(written, new_id())?;
        let origin = ToolOrigin::of_name(&call.name);
        Ok(ToolRecord::new(call, Some(origin), output))
    };
    match &answer["agent_tool_calls"] {
        Value::Null => Ok(None),
        Value::Array(calls) => calls.iter().map(record).collect::<Result<_, _>>().map(Some),
        _ => Err(unusable("its `agent_tool_calls` is not a list")),
    }
}
