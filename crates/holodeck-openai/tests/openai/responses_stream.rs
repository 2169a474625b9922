use holodeck_core::ErrorKind;
use holodeck_core::agent::ApiStyle::Responses;
use holodeck_testkit::Reply;
use serde_json::{Value, json};

use crate::support::*;

fn text_delta(text: &str) -> String {
    event(json!({"type": "response.output_text.delta", "delta": text}))
}

fn ending(kind: &str, response: Value) -> String {
    event(json!({"type": format!("response.{kind}"), "response": response}))
}

fn completed(output: Value) -> String {
    ending(
        "completed",
        json!({"status": "completed", "error": null, "output": output}),
    )
}

fn message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn call() -> Value {
    json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "list_ports", "arguments": "{}"})
}

async fn streamed(body: String) -> Turn {
    answered(Responses, Reply::raw([body]).then_hang()).await.0
}

#[tokio::test]
async fn the_text_is_found_wherever_the_server_puts_it() {
    let item_done = event(
        json!({"type": "response.output_item.done", "output_index": 0, "item": message("Hi")}),
    );
    for body in [
        text_delta("H") + &text_delta("i") + &item_done + &completed(json!([message("Hi")])),
        text_delta("Hi") + &completed(json!([])),
        item_done + &completed(Value::Null),
        event(json!({"type": "response.something_new"})) + &completed(json!([message("Hi")])),
        text_delta("<think>Hmm</think>Hi") + &completed(json!([message("<think>Hmm</think>Hi")])),
        format!(
            "{}\n",
            json!({"status": "completed", "output": [message("Hi")]})
        ),
    ] {
        let turn = streamed(body.clone()).await;
        assert_eq!(
            (turn.text(), turn.streamed.as_str()),
            ("Hi", "Hi"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn the_reply_is_the_final_message_without_commentary_or_reasoning() {
    let mut aside = message("Let me see. ");
    aside["phase"] = "commentary".into();
    let thought = event(json!({"type": "response.reasoning_summary_text.delta", "delta": "Hmm"}));
    let turn = streamed(
        thought + &text_delta("Let me see. Hi") + &completed(json!([aside, message("Hi")])),
    )
    .await;
    assert_eq!((turn.text(), turn.reasoning.as_str()), ("Hi", "Hmm"));
}

#[tokio::test]
async fn an_answer_that_did_not_complete_is_an_error() {
    let incomplete = |reason| {
        ending(
            "incomplete",
            json!({"status": "incomplete", "incomplete_details": {"reason": reason}}),
        )
    };
    for (end, kind, words) in [
        (DONE.to_owned(), ErrorKind::Transient, "ended before"),
        (
            ending(
                "failed",
                json!({"error": {"code": "server_error", "message": "it broke"}}),
            ),
            ErrorKind::Transient,
            "it broke",
        ),
        (
            ending("failed", json!({})),
            ErrorKind::Transient,
            "`failed`",
        ),
        (
            event(json!({"type": "error", "code": "rate_limit_exceeded", "message": "slow"})),
            ErrorKind::RateLimited,
            "slow",
        ),
        (
            event(
                json!({"type": "error", "error": {"code": "insufficient_quota", "message": "pay"}}),
            ),
            ErrorKind::Rejected,
            "pay",
        ),
        (
            incomplete("content_filter"),
            ErrorKind::Rejected,
            "content filter",
        ),
        (
            incomplete("max_messages"),
            ErrorKind::InvalidReply,
            "max_messages",
        ),
        (
            ending("completed", Value::Null),
            ErrorKind::InvalidReply,
            "holds no response",
        ),
        (
            format!("{}\n", json!({"status": "queued", "output": []})),
            ErrorKind::Transient,
            "`queued`",
        ),
        (says("Hi"), ErrorKind::InvalidReply, "`model.api: chat`"),
    ] {
        streamed(text_delta("Hi") + &end)
            .await
            .assert_fails(kind, words);
    }
}

#[tokio::test]
async fn a_whole_call_does_not_run_before_the_response_completes() {
    let (turn, _) = answered(
        Responses,
        Reply::raw([event(
            json!({"type": "response.output_item.done", "item": call()}),
        )]),
    )
    .await;
    turn.assert_fails(ErrorKind::Transient, "ended before");
    assert!(turn.records.is_empty());
}

#[tokio::test]
async fn the_token_limit_marks_the_reply_on_both_apis() {
    for api in BOTH_APIS {
        assert!(
            answered(api, Reply::text("High wa").truncated())
                .await
                .0
                .outcome()
                .truncated
        );
        answered(api, Reply::text("").truncated())
            .await
            .0
            .assert_fails(ErrorKind::LimitReached, "max_tokens");
    }
}

#[tokio::test]
async fn a_refusal_is_the_reply() {
    let refusal =
        json!({"type": "message", "content": [{"type": "refusal", "refusal": "I can't."}]});
    assert_eq!(
        streamed(completed(json!([refusal]))).await.text(),
        "I can't."
    );
}

#[tokio::test]
async fn cached_tokens_are_counted() {
    let usage = json!({"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 6}});
    let usage = streamed(ending(
        "completed",
        json!({"output": [message("Hi")], "usage": usage}),
    ))
    .await
    .outcome()
    .usage
    .unwrap();
    assert_eq!((usage.total_tokens(), usage.cache_read_tokens), (13, 6));
}

#[tokio::test]
async fn encrypted_reasoning_goes_back_but_a_bare_reference_does_not() {
    let sent_back = async |reasoning: &Value| {
        let (_, server) = answered(
            Responses,
            Reply::raw([completed(json!([reasoning, call()]))]),
        )
        .await;
        server.requests()[1].body["input"].as_array().unwrap()[1..].to_vec()
    };
    let result = json!({"type": "function_call_output", "call_id": "a", "output": "list_ports{}"});
    let encrypted =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"});
    assert_eq!(
        sent_back(&encrypted).await,
        [encrypted, call(), result.clone()]
    );

    let bare_call =
        json!({"type": "function_call", "call_id": "a", "name": "list_ports", "arguments": "{}"});
    assert_eq!(
        sent_back(&json!({"type": "reasoning", "id": "rs_1", "summary": []})).await,
        [bare_call, result]
    );
}
