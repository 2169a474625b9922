use holodeck_core::agent::ApiStyle::Chat;
use holodeck_core::{CallStatus, ErrorKind};
use holodeck_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::*;

const BREST: &str = r#"tide{"port":"Brest"}"#;
const YS: &str = r#"tide{"port":"Ys"}"#;
const PORTS: &str = "list_ports{}";

/// `index|id|name|arguments`, where an empty index, id or name is left out.
fn fragment(written: &str) -> String {
    let fields: Vec<_> = written.splitn(4, '|').collect();
    let given = |place: usize| Some(fields[place]).filter(|field| !field.is_empty());
    let function = json!({"name": given(2), "arguments": fields[3]});
    delta(
        json!({"tool_calls": [{"index": fields[0].parse::<u8>().ok(), "id": given(1), "function": function}]}),
    )
}

async fn called(fragments: &[&str], reason: &str) -> (Turn, ModelServer) {
    answered(
        Chat,
        Reply::raw(
            fragments
                .iter()
                .map(|written| fragment(written))
                .chain([finish(reason), DONE.into()]),
        ),
    )
    .await
}

fn calls_sent_back(server: &ModelServer) -> Vec<Value> {
    server.requests()[1].body["messages"][2]["tool_calls"]
        .as_array()
        .unwrap()
        .clone()
}

#[tokio::test]
async fn fragments_find_their_call() {
    let cases: [(&str, &[&str], &[&str]); 20] = [
        (
            "no index",
            &[r#"|a|tide|{"port":"#, r#"|||"Brest"}"#],
            &[BREST],
        ),
        (
            "no index, two ids",
            &[
                r#"|a|tide|{"port":"#,
                r#"|b|tide|{"port":"#,
                r#"|a||"Brest"}"#,
                r#"|b||"Ys"}"#,
            ],
            &[BREST, YS],
        ),
        (
            "no index, no id",
            &[
                r#"||tide|{"port":"Brest"}"#,
                r#"||tide|{"port":"#,
                r#"|||"Ys"}"#,
            ],
            &[BREST, YS],
        ),
        (
            "no index, no id, same call",
            &[r#"||tide|{"port":"Ys"}"#, r#"||tide|{"port":"Ys"}"#],
            &[YS, YS],
        ),
        (
            "interleaved",
            &[
                "0|a|tide|",
                "1|b|tide|",
                r#"1|||{"port":"Ys"}"#,
                r#"0|||{"port":"Brest"}"#,
            ],
            &[BREST, YS],
        ),
        (
            "index from 1",
            &["1|a|tide|", r#"1|||{"port":"Brest"}"#],
            &[BREST],
        ),
        (
            "index always 0",
            &[
                "0|a|tide|",
                r#"0|||{"port":"Ys"}"#,
                "0|b|tide|",
                r#"0|||{"port":"Ys"}"#,
            ],
            &[YS, YS],
        ),
        (
            "new index each time",
            &["0|a|tide|", r#"1|||{"port":"#, r#"2|||"Brest"}"#],
            &[BREST],
        ),
        (
            "one id for all",
            &[r#"0|a|tide|{"port":"Ys"}"#, r#"1|a|tide|{"port":"Ys"}"#],
            &[YS, YS],
        ),
        (
            "one id and index for all",
            &[
                r#"0|a|tide|{"port":"Brest"}"#,
                "0|a|list_ports|",
                r#"0|a|tide|{"port":"Ys"}"#,
            ],
            &[BREST, PORTS, YS],
        ),
        (
            "new id each time",
            &["0|a|tide|", r#"0|b||{"port":"#, r#"0|c|tide|"Brest"}"#],
            &[BREST],
        ),
        (
            "name repeated",
            &[
                "0|a|tide|",
                r#"0|a|tide|{"port":"#,
                r#"0|a|tide|"Brest"}"#,
                "0|a|tide|",
            ],
            &[BREST],
        ),
        (
            "name in pieces",
            &["0|a|list_|", "0||ports|", "0|||{}"],
            &[PORTS],
        ),
        (
            "name after arguments",
            &[r#"0|||{"port":"Brest"}"#, "0|a|tide|"],
            &[BREST],
        ),
        (
            "placeholder arguments",
            &["0|a|tide|{}", r#"0|||{"port":"#, r#"0|||"Brest"}"#],
            &[BREST],
        ),
        (
            "whole call once more",
            &[
                r#"0|a|tide|{"port":"#,
                r#"0|||"Brest"}"#,
                r#"0|a|tide|{"port":"Brest"}"#,
            ],
            &[BREST],
        ),
        (
            "arguments so far",
            &[
                r#"0|a|tide|{"po"#,
                r#"0|||{"port":"Br"#,
                r#"0|||{"port":"Brest"}"#,
            ],
            &[BREST],
        ),
        (
            "encoded twice",
            &[r#"0|a|tide|"{\"port\":\"Brest\"}""#],
            &[BREST],
        ),
        ("empty arguments", &["0|a|list_ports|", "1|||"], &[PORTS]),
        (
            "free-form object",
            &[r#"0|a|tide|{"filter":"#, r#"0|||{"depth":4}"#, "0|||}"],
            &[r#"tide{"filter":{"depth":4}}"#],
        ),
    ];
    for (fault, fragments, expected) in cases {
        let (turn, server) = called(fragments, "tool_calls").await;
        assert!(
            turn.result.is_ok() && turn.records.len() == expected.len(),
            "{fault}: {turn:?}"
        );
        assert_eq!(turn.calls(), expected, "{fault}");
        let mut ids: Vec<_> = calls_sent_back(&server)
            .iter()
            .map(|call| call["id"].as_str().unwrap().to_owned())
            .collect();
        ids.dedup();
        assert!(
            ids.len() == expected.len() && !ids.contains(&String::new()),
            "{fault}: {ids:?}"
        );
    }
}

#[tokio::test]
async fn a_call_that_finishes_with_stop_runs_and_the_loop_goes_on() {
    let (turn, server) = called(&[r#"0|a|tide|{"port":"Brest"}"#], "stop").await;
    assert_eq!(
        (turn.text(), server.requests()[1].tool_results()),
        ("done", vec![BREST.to_owned()])
    );
}

#[tokio::test]
async fn calls_come_in_other_shapes_too() {
    let function = json!({"name": "tide", "arguments": {"port": "Brest"}});
    let whole = |message| json!({"choices": [{"message": message}]}).to_string();
    for body in [
        delta(json!({"tool_calls": [{"index": "0", "id": 7, "function": function}]})) + DONE,
        delta(json!({"tool_calls": {"function": function}})) + DONE,
        delta(json!({"tool_calls": [function]})) + DONE,
        delta(json!({"function_call": function, "tool_calls": []})) + &finish("function_call"),
        whole(json!({"tool_calls": [{"function": function}]})),
    ] {
        assert_eq!(
            answered(Chat, Reply::raw([body.clone()])).await.0.calls(),
            [BREST],
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_finish_reason_after_each_call_loses_none() {
    let body = [
        fragment(r#"0|a|tide|{"port":"Brest"}"#),
        finish("tool_calls"),
        fragment("1|b|list_ports|"),
        finish("tool_calls"),
    ];
    assert_eq!(
        answered(Chat, Reply::raw(body)).await.0.calls(),
        [BREST, PORTS]
    );
}

#[tokio::test]
async fn signatures_and_reasoning_go_back_unchanged() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let call = json!({"id": "a", "type": "function", "function": {"name": "list_ports", "arguments": "{}"}, "extra_content": signature});
    let thought = |text| delta(json!({"reasoning_content": text}));
    let (_, server) = answered(
        Chat,
        Reply::raw([
            thought("Ask "),
            thought("first"),
            delta(json!({"tool_calls": [call]})),
            DONE.into(),
        ]),
    )
    .await;
    let expected = json!({"role": "assistant", "content": null, "tool_calls": [call], "reasoning_content": "Ask first"});
    assert_eq!(server.requests()[1].body["messages"][2], expected);
}

#[tokio::test]
async fn broken_arguments_are_shown_to_the_model_in_a_history_that_servers_accept() {
    let (turn, server) = called(
        &[r#"0|a|tide|{"port":Brest}"#, "1|b|list_ports|"],
        "tool_calls",
    )
    .await;
    assert_eq!(turn.records[0].output.status, CallStatus::Rejected);
    assert!(
        server.requests()[1].tool_results()[0]
            .starts_with("Error: the arguments are not valid JSON")
    );
    assert!(
        calls_sent_back(&server)
            .iter()
            .all(|call| call["function"]["arguments"] == "{}")
    );
}

#[tokio::test]
async fn an_id_from_an_earlier_answer_is_not_used_again() {
    let call = || Reply::raw([fragment("0|call_0|list_ports|"), DONE.into()]);
    let server = ModelServer::replying([call(), call(), Reply::text("done")]);
    let turn = ask(&config(&server, Chat)).await;
    assert_eq!(
        turn.records
            .iter()
            .map(|record| record.call.id.as_str())
            .collect::<Vec<_>>(),
        ["call_0", "call00002"]
    );
}

#[tokio::test]
async fn a_call_with_no_name_or_cut_by_the_token_limit_does_not_run() {
    called(&[r#"0|a||{"port":"Brest"}"#], "tool_calls")
        .await
        .0
        .assert_fails(ErrorKind::InvalidReply, "has no name");
    let (turn, _) = called(&["0|a|tide|"], "length").await;
    turn.assert_fails(ErrorKind::LimitReached, "max_tokens");
    assert!(turn.records.is_empty());
}
