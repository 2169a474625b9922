use holodeck_claude::{observability_warning, translate_observability};
use serde_json::{Value, json};

use crate::support::parse;

fn enabled(mut config: Value) -> Value {
    config["enabled"] = true.into();
    config
}

fn variables(config: Value) -> Value {
    json!(translate_observability(&parse(enabled(config))))
}

#[test]
fn disabled_observability_gives_nothing() {
    let config = parse(
        json!({"traces": {"capture_content": true, "sample_rate": 0.5}, "exporters": {"otlp": {}}}),
    );
    assert_eq!(
        (
            translate_observability(&config).len(),
            observability_warning(&config)
        ),
        (0, None)
    );
}

#[test]
fn the_defaults_give_exactly_these_variables() {
    let expected = json!({
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_METRICS_EXPORTER": "otlp",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4317",
        "OTEL_METRIC_EXPORT_INTERVAL": "5000",
        "OTEL_LOGS_EXPORT_INTERVAL": "5000",
    });
    assert_eq!(
        variables(json!({"exporters": {"otlp": {"headers": {"a": "b"}}}, "service_name": "shop"})),
        expected
    );
}

#[test]
fn each_setting_reaches_its_variables() {
    let otlp = json!({"protocol": "http", "endpoint": "https://otel.example"});
    let given = variables(
        json!({"exporters": {"otlp": otlp}, "metrics": {"export_interval_ms": 1500}, "traces": {"capture_content": true}}),
    );
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://otel.example"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "1500"),
        ("OTEL_LOGS_EXPORT_INTERVAL", "1500"),
    ] {
        assert_eq!(given[name], value);
    }
}

#[test]
fn content_is_never_asked_for_since_it_would_go_out_unmasked() {
    let with_content =
        |is_on| variables(json!({"exporters": {"otlp": {}}, "traces": {"capture_content": is_on}}));
    assert_eq!(with_content(true), with_content(false));
}

#[test]
fn a_signal_is_exported_only_if_it_and_the_exporter_are_on() {
    let off = json!({"enabled": false});
    for (config, expected) in [
        (json!({}), ["none", "none"]),
        (json!({"exporters": {"otlp": off}}), ["none", "none"]),
        (
            json!({"exporters": {"otlp": {}}, "metrics": off}),
            ["none", "otlp"],
        ),
        (
            json!({"exporters": {"otlp": {}}, "logs": off}),
            ["otlp", "none"],
        ),
    ] {
        let given = variables(config);
        assert_eq!(
            [
                &given["OTEL_METRICS_EXPORTER"],
                &given["OTEL_LOGS_EXPORTER"]
            ],
            expected
        );
        assert_eq!(given["CLAUDE_CODE_ENABLE_TELEMETRY"], "1");
    }
}

#[test]
fn one_warning_lists_just_the_settings_that_cannot_be_honoured() {
    let listed = |config| {
        observability_warning(&parse(enabled(config)))
            .map(|warning| warning.split_once(": ").unwrap().1.to_owned())
    };
    let quiet = json!({"exporters": {"prometheus": {}, "azure_monitor": {}}, "logs": {"filter_namespaces": ["semantic_kernel"]}});
    assert_eq!(listed(quiet), None);
    assert_eq!(
        listed(json!({"logs": {"filter_namespaces": []}})).unwrap(),
        "`logs.filter_namespaces`"
    );
    let all = json!({
        "exporters": {"prometheus": {"enabled": true}, "azure_monitor": {"enabled": true}},
        "traces": {"redaction_patterns": ["a"], "sample_rate": 0.5},
        "logs": {"filter_namespaces": ["mine"]},
    });
    let expected = "`exporters.azure_monitor`, `exporters.prometheus`, `traces.redaction_patterns`, `traces.sample_rate`, `logs.filter_namespaces`";
    assert_eq!(listed(all).unwrap(), expected);
}
