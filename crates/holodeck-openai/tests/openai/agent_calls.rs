//! Endpoints that run tools themselves, and list them under `agent_tool_calls`.

use holodeck_core::agent::ApiStyle;
use holodeck_core::{CallStatus, ErrorKind};
use holodeck_testkit::Reply;
use serde_json::{Value, json};

use crate::support::{DONE, Turn, answered, event, finish, says};

fn pay(status: &str) -> Value {
    json!({"name": "pay", "arguments": {"amount": 5}, "status": status})
}

async fn reporting(lists: &[Value]) -> Turn {
    let reports = lists
        .iter()
        .map(|calls| event(json!({"choices": [], "agent_tool_calls": calls})));
    let chunks = [says("Paid.")]
        .into_iter()
        .chain(reports)
        .chain([finish("stop"), DONE.into()]);
    answered(ApiStyle::Chat, Reply::raw(chunks)).await.0
}

#[tokio::test]
async fn each_call_is_recorded_once_with_its_outcome() {
    let both = json!([pay("error"), pay("success")]);
    let turn = reporting(&[json!(null), json!([pay("error")]), both.clone(), both]).await;
    assert_eq!(turn.text(), "Paid.");
    let calls: Vec<_> = turn
        .records
        .iter()
        .map(|record| (&*record.call.arguments, record.output.status))
        .collect();
    assert_eq!(
        calls,
        [
            (r#"{"amount":5}"#, CallStatus::Error),
            (r#"{"amount":5}"#, CallStatus::Ok)
        ]
    );
    assert_ne!(turn.records[0].call.id, turn.records[1].call.id);
}

#[tokio::test]
async fn a_response_may_list_calls_too() {
    let output = json!([{"type": "message", "content": "Paid."}]);
    let response = json!({"output": output, "agent_tool_calls": [pay("success")]});
    let (turn, _) = answered(ApiStyle::Responses, Reply::raw([response.to_string()])).await;
    assert_eq!((turn.text(), &*turn.records[0].call.name), ("Paid.", "pay"));
}

#[tokio::test]
async fn a_list_that_cannot_be_read_is_an_error() {
    for calls in [
        json!("pay"),
        pay("success"),
        json!(["pay"]),
        json!([pay("pending")]),
        json!([{"name": "pay", "arguments": {}}]),
        json!([{"name": "pay", "arguments": "{", "status": "success"}]),
        json!([{"name": "", "arguments": {}, "status": "success"}]),
    ] {
        reporting(&[calls])
            .await
            .assert_fails(ErrorKind::InvalidReply, "`agent_tool_calls` cannot be read");
    }
}
