use holodeck_core::agent::ApiStyle::Chat;
use holodeck_core::{ErrorKind, MAX_MESSAGE_BYTES};
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::*;

async fn streamed<const N: usize>(chunks: [String; N]) -> Turn {
    answered(Chat, Reply::raw(chunks)).await.0
}

#[tokio::test]
async fn empty_choices_and_a_choice_with_no_delta_are_no_error() {
    let turn = streamed([
        event(json!({"id": "", "choices": [], "prompt_filter_results": []})),
        says("High "),
        event(json!({"choices": null, "error": null})),
        says("water"),
        event(
            json!({"choices": [{"index": 0, "content_filter_results": {}, "finish_reason": ""}]}),
        ),
        finish("stop"),
        DONE.into(),
    ])
    .await;
    assert_eq!(
        (turn.text(), turn.streamed.as_str()),
        ("High water", "High water")
    );
}

#[tokio::test]
async fn a_finish_reason_or_done_is_enough_however_the_stream_ends() {
    let finished = || Reply::raw([says("Hi"), finish("stop")]);
    let done = |ending: &str| Reply::raw([says("Hi"), ending.into()]);
    for reply in [
        finished(),
        finished().then_drop(),
        finished().then_hang(),
        done(DONE),
        done("data:[DONE]"),
    ] {
        let (turn, server) = answered(Chat, reply).await;
        assert_eq!((turn.text(), server.request_count()), ("Hi", 1));
    }
}

#[tokio::test]
async fn done_ends_the_answer_while_the_socket_stays_open() {
    // With no finish reason there is no grace period, so waiting would never end.
    for ending in [DONE, "data: [DONE]"] {
        assert_eq!(
            answered(Chat, Reply::raw([says("Hi"), ending.into()]).then_hang())
                .await
                .0
                .text(),
            "Hi"
        );
    }
}

#[tokio::test]
async fn a_stream_cut_inside_a_call_runs_no_tool_and_is_retried() {
    let half = delta(
        json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "tide", "arguments": "{\"port\":\"Br"}}]}),
    );
    for cut in [
        Reply::raw([half.clone()]),
        Reply::raw([half]).then_drop(),
        Reply::raw([says("High wa")]),
        Reply::raw([""]),
    ] {
        let (turn, server) = answered(Chat, cut.clone()).await;
        turn.assert_fails(ErrorKind::Transient, "before the answer was complete");
        assert_eq!((turn.records.len(), server.request_count()), (0, 4));

        let server = ModelServer::replying([cut, Reply::text("Rising")]);
        assert_eq!(ask(&config(&server, Chat)).await.text(), "Rising");
    }
}

#[tokio::test]
async fn text_after_a_finish_reason_needs_its_own_ending() {
    streamed([says("High"), finish("stop"), says(" wa")])
        .await
        .assert_fails(ErrorKind::Transient, "ended before");
}

#[tokio::test]
async fn odd_framing_gives_the_same_text() {
    let (first, last) = (
        r#"{"choices":[{"delta":{"content":"é⚓"}}]}"#,
        r#"{"choices":[{"delta":{"content":"!"},"finish_reason":"stop"}]}"#,
    );
    let (start, end) = first.split_at(12);
    for body in [
        format!("data: {first}\r\n\r\ndata: {last}\r\n\r\n"),
        format!("\u{feff}data:{first}\ndata:{last}"),
        format!(
            ": wait\n\nretry: 5\nid: 1\nevent: message\ndata: {first}\n\ndata:\n\nevent: ping\ndata: 12:00\n\ndata: {last}\n"
        ),
        format!("data: {start}\ndata: {end}\n\ndata: {last}\n\n"),
        format!("{first}\n{last}\n"),
    ] {
        assert_eq!(
            answered(Chat, Reply::raw(body.as_bytes().chunks(1)))
                .await
                .0
                .text(),
            "é⚓!",
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_plain_answer_to_a_stream_request_is_read() {
    let answer = json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": null}], "usage": {"prompt_tokens": 3, "completion_tokens": 1}});
    for reply in [
        Reply::status(200, &answer),
        Reply::raw([format!("\n \n{answer:#}\n")]),
        Reply::raw([event(answer), DONE.into()]),
    ] {
        let (turn, _) = answered(Chat, reply).await;
        assert_eq!(
            (
                turn.text(),
                turn.streamed.as_str(),
                turn.outcome().usage.unwrap().total_tokens()
            ),
            ("Hi", "Hi", 4)
        );
    }
}

#[tokio::test]
async fn a_last_message_that_repeats_the_deltas_and_other_choices_add_nothing() {
    let other = event(json!({"choices": [{"index": 1, "delta": {"content": "No"}}]}));
    let repeat =
        event(json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}));
    assert_eq!(streamed([says("Hi"), other, repeat]).await.text(), "Hi");
}

#[tokio::test]
async fn an_error_inside_a_200_is_never_an_answer() {
    for (report, kind) in [
        (
            event(json!({"error": {"message": "it broke", "type": "server_error"}})),
            ErrorKind::Transient,
        ),
        (event(json!({"error": "it broke"})), ErrorKind::Transient),
        (
            event(json!({"error": {"message": "it broke", "code": 429}})),
            ErrorKind::RateLimited,
        ),
        (
            event(json!({"object": "error", "message": "it broke", "code": "400"})),
            ErrorKind::Rejected,
        ),
        (
            event(json!({"error": {"message": "it broke", "code": "context_length_exceeded"}})),
            ErrorKind::Rejected,
        ),
        (
            event(
                json!({"choices": [{"error": {"message": "it broke"}, "finish_reason": "stop"}]}),
            ),
            ErrorKind::Transient,
        ),
        (
            format!(
                "{:#}\n\n",
                json!([{"error": {"message": "it broke", "code": 503}}])
            ),
            ErrorKind::Transient,
        ),
        (
            "{\"error\":{\"message\":\"it broke\"}}\n".into(),
            ErrorKind::Transient,
        ),
        (
            "event: error\ndata: it broke\n\n".into(),
            ErrorKind::Transient,
        ),
        (
            "event: error\ndata: {\"message\":\"it broke\"}\n\n".into(),
            ErrorKind::Transient,
        ),
        (
            event(json!({"error": true, "message": "it broke"})),
            ErrorKind::Transient,
        ),
        (event(json!({"detail": "it broke"})), ErrorKind::Transient),
        (
            "error: {\"code\":400,\"message\":\"it broke\"}\n\n".into(),
            ErrorKind::Rejected,
        ),
    ] {
        streamed([report.clone()])
            .await
            .assert_fails(kind, "it broke");
        streamed([says("Hi"), report.clone(), DONE.into()])
            .await
            .assert_fails(kind, "it broke");
        streamed([says("Hi"), finish("stop"), report, DONE.into()])
            .await
            .assert_fails(kind, "it broke");
    }
}

#[tokio::test]
async fn a_body_with_no_answer_in_it_is_not_an_empty_reply() {
    for (body, words) in [
        (DONE.to_owned(), "holds no message"),
        (event(json!({"choices": []})) + DONE, "holds no message"),
        (finish("tool_calls"), "announces tool calls"),
        (
            says("Deleting it") + &finish("tool_calls"),
            "announces tool calls",
        ),
        (
            says("<think>Hmm") + &finish("stop"),
            "within its `<think>` block",
        ),
        (
            "<html>\n<b>Sign in</b>".into(),
            "check `model.endpoint`: <html> <b>Sign in",
        ),
        (r#"{"status":"ok"}"#.into(), "not a chat completion"),
        (says("Hi") + "data: {oops}\n\n" + DONE, "not valid JSON"),
        (
            says("Hi") + "data: {\"choices\":[\n\n" + DONE,
            "middle of its JSON",
        ),
    ] {
        streamed([body])
            .await
            .assert_fails(ErrorKind::InvalidReply, words);
    }
}

#[tokio::test]
async fn only_a_good_finish_reason_gives_a_reply() {
    let ending = async |reason| streamed([says("Hi"), finish(reason), DONE.into()]).await;
    ending("content_filter")
        .await
        .assert_fails(ErrorKind::Rejected, "content filter");
    ending("error")
        .await
        .assert_fails(ErrorKind::Transient, "gave up");
    ending("RECITATION")
        .await
        .assert_fails(ErrorKind::InvalidReply, "`RECITATION`");
    assert!(ending("length").await.outcome().truncated);
    assert!(!ending("EOS").await.outcome().truncated);
}

#[tokio::test]
async fn a_refusal_is_the_reply_unless_a_format_was_asked_for() {
    let (turn, server) = answered(
        Chat,
        Reply::raw([
            delta(json!({"content": null, "refusal": "I can't."})),
            finish("stop"),
        ]),
    )
    .await;
    assert_eq!(turn.text(), "I can't.");
    let mut config = config(&server, Chat);
    config.response_format = Some(json!({"type": "object"}));
    ask(&config)
        .await
        .assert_fails(ErrorKind::Rejected, "refused to answer: I can't.");
}

#[tokio::test]
async fn reasoning_is_no_part_of_the_reply() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}, {"type": "text", "text": "Hi"}]);
    for body in [
        delta(json!({"reasoning_content": "Hmm", "reasoning": "Hmm"})) + &says("Hi"),
        delta(json!({"reasoning": "Hmm", "content": ""})) + &says("Hi"),
        says("\n<thi") + &says("nk>Hmm</th") + &says("ink>\n\nHi"),
        delta(json!({"content": parts})),
    ] {
        let turn = streamed([body, finish("stop")]).await;
        assert_eq!(
            (turn.text(), turn.streamed.as_str(), turn.reasoning.as_str()),
            ("Hi", "Hi", "Hmm")
        );
    }
    let only_thought = streamed([says("<think>Hmm"), finish("length")]).await;
    only_thought.assert_fails(ErrorKind::LimitReached, "max_tokens");
}

#[tokio::test]
async fn usage_is_what_was_reported_last_and_otherwise_unknown() {
    let cached = json!({"cached_tokens": 6, "cache_write_tokens": 2});
    for (usage, expected) in [
        (
            json!({"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": cached}),
            Some((9, 4, 6, 2)),
        ),
        (
            json!({"prompt_tokens": 9.0, "completion_tokens": "4", "prompt_cache_hit_tokens": 99}),
            Some((9, 4, 9, 0)),
        ),
        (
            json!({"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 20}),
            Some((9, 11, 0, 0)),
        ),
        (
            json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}),
            None,
        ),
        (json!({"prompt_tokens": 9}), None),
        (json!({"prompt_tokens": -1, "completion_tokens": -1}), None),
        (Value::Null, None),
    ] {
        let report = event(json!({"choices": [], "usage": usage}));
        let turn = streamed([
            says("Hi"),
            report.clone(),
            finish("stop"),
            report,
            DONE.into(),
        ])
        .await;
        let seen = turn.outcome().usage.map(|u| {
            (
                u.prompt_tokens,
                u.completion_tokens,
                u.cache_read_tokens,
                u.cache_creation_tokens,
            )
        });
        assert_eq!(seen, expected, "{usage}");
    }
}

#[tokio::test]
async fn an_answer_past_the_size_limit_is_refused_without_waiting_for_its_end() {
    let quarter = "x".repeat(MAX_MESSAGE_BYTES / 4 + 1);
    let (one_line, many_events) = (
        vec![quarter.clone(); 4],
        vec![says("@").replace('@', &quarter); 4],
    );
    for chunks in [one_line, many_events] {
        answered(Chat, Reply::raw(chunks).then_hang())
            .await
            .0
            .assert_fails(ErrorKind::InvalidReply, "larger than 32 MiB");
    }
}
