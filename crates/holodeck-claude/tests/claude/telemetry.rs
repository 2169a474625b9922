use holodeck_testkit::Signal::{Logs, Metrics, Traces};
use holodeck_testkit::{OtlpReceiver, Reply};
use serde_json::{Value, json};

use crate::support::*;

const TRACE_ID: u128 = 0x4bf9_2f35_77b3_4da6_a3ce_929d_0e0e_4736;
const PARENT_ID: u64 = 0x00f0_67aa_0ba9_02b7;

/// What a collector has once a conversation is closed. The interval is too long to matter.
async fn collected(protocol: &str, mut config: Value, last: Reply) -> OtlpReceiver {
    let receiver = OtlpReceiver::start();
    let mut rig = Rig::replying([say("private argument"), last]);
    config["enabled"] = true.into();
    config["metrics"]["export_interval_ms"] = 600_000.into();
    config["exporters"] = json!({"otlp": {"endpoint": receiver.url(), "protocol": protocol, "headers": {"Authorization": "Basic YQ==, b%20"}}});
    rig.config.observability = parse(config);
    rig.options.trace_parent = Some(format!("00-{TRACE_ID:032x}-{PARENT_ID:016x}-01"));
    rig.talk(&["private question"]).await;
    receiver
}

fn has_anywhere(receiver: &OtlpReceiver, text: &str) -> bool {
    [Logs, Metrics, Traces]
        .into_iter()
        .any(|signal| receiver.has(signal, text))
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn metrics_logs_and_traces_arrive_over_both_protocols_without_content() {
    for protocol in ["grpc", "http"] {
        let config = json!({"service_name": "holodeck-harbour", "resource_attributes": {"team": "tides, north"}});
        let receiver = collected(protocol, config, Reply::text("private answer")).await;
        assert!(
            receiver.has(Metrics, "claude_code.token.usage")
                && receiver.has(Logs, "claude_code.user_prompt"),
            "{protocol}"
        );
        assert!(
            receiver.has(Traces, TRACE_ID.to_be_bytes())
                && receiver.has(Traces, PARENT_ID.to_be_bytes()),
            "{protocol}"
        );
        assert!(
            receiver.has(Metrics, "holodeck-harbour") && receiver.has(Metrics, "tides, north"),
            "{protocol}"
        );
        assert!(
            !has_anywhere(&receiver, "private") && !has_anywhere(&receiver, KEY),
            "{protocol}"
        );
        for export in receiver.exports() {
            assert_eq!(
                (export.is_grpc, export.headers["authorization"].as_str()),
                (protocol == "grpc", "Basic YQ==, b%20")
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn capture_content_adds_nothing_to_an_export_that_cannot_be_masked() {
    for protocol in ["grpc", "http"] {
        let receiver = collected(
            protocol,
            json!({"traces": {"capture_content": true}}),
            Reply::text("Hi"),
        )
        .await;
        assert!(
            receiver.has(Logs, "claude_code.api_request") && !has_anywhere(&receiver, "private"),
            "{protocol}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_failed_turn_is_flushed_too_and_signals_that_are_off_stay_off() {
    let config = json!({"disable_provider_tracing": true, "metrics": {"enabled": false}});
    let receiver = collected("grpc", config, Reply::error(500, "down")).await;
    assert!(
        receiver.has(Logs, "claude_code.api_error")
            && receiver
                .exports()
                .iter()
                .all(|export| export.signal == Logs)
    );
}
