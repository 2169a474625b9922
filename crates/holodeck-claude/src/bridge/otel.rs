use std::collections::BTreeMap;

use holodeck_core::agent::{LogSettings, Observability, OtlpExporter, OtlpProtocol};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The variables that make Claude Code export its own metrics and logs as `config` says.
/// There are none when observability is disabled. None asks for prompts or tool arguments, even under
/// `traces.capture_content`, since Claude Code would export them unmasked.
///
/// ```
/// use holodeck_core::agent::{Observability, OtlpExporter};
///
/// let mut config = Observability::default();
/// config.enabled = true;
/// config.exporters.otlp = Some(OtlpExporter::default());
/// let variables = holodeck_claude::translate_observability(&config);
/// assert_eq!(variables["OTEL_EXPORTER_OTLP_PROTOCOL"], "grpc");
/// ```
pub fn translate_observability(config: &Observability) -> BTreeMap<String, String> {
    let otlp = config.exporters.otlp.as_ref();
    let exporter =
        |signal_is_on: bool| if signal_is_on && otlp.is_some_and(|otlp| otlp.enabled) { "otlp" } else { "none" };
    let protocol = |otlp: &OtlpExporter| if otlp.protocol == OtlpProtocol::Http { "http/protobuf" } else { "grpc" };
    let interval = config.metrics.export_interval_ms.to_string();
    let variables = [
        ("CLAUDE_CODE_ENABLE_TELEMETRY", Some("1")),
        ("OTEL_METRICS_EXPORTER", Some(exporter(config.metrics.enabled))),
        ("OTEL_LOGS_EXPORTER", Some(exporter(config.logs.enabled))),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", otlp.map(protocol)),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.map(|otlp| otlp.endpoint.as_str())),
        ("OTEL_METRIC_EXPORT_INTERVAL", Some(&interval)),
        ("OTEL_LOGS_EXPORT_INTERVAL", Some(&interval)),
    ];
    variables
        .into_iter()
        .filter(|_| config.enabled)
        .filter_map(|(name, value)| Some((name.into(), value?.into())))
        .collect()
}

/// One warning that lists the settings which Claude Code cannot honour, if there are any.
pub fn observability_warning(config: &Observability) -> Option<String> {
    let Observability { exporters, traces, logs, .. } = config;
    let settings = [
        ("`exporters.azure_monitor`", exporters.azure_monitor.as_ref().is_some_and(|azure| azure.enabled)),
        ("`exporters.prometheus`", exporters.prometheus.as_ref().is_some_and(|prometheus| prometheus.enabled)),
        ("`traces.redaction_patterns`", !traces.redaction_patterns.is_empty()),
        ("`traces.sample_rate`", traces.sample_rate != 1.0),
        ("`logs.filter_namespaces`", logs.filter_namespaces != LogSettings::default().filter_namespaces),
    ];
    let unhonoured: Vec<_> = settings.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
    (config.enabled && !unhonoured.is_empty()).then(|| {
        format!("Claude Code's own telemetry cannot honour these `observability` settings: {}", unhonoured.join(", "))
    })
}

/// The bridge's variables, and those for headers, the resource and traces.
pub(crate) fn all_variables(config: &Observability) -> BTreeMap<String, String> {
    let mut variables = translate_observability(config);
    let Some(otlp) = config.exporters.otlp.as_ref().filter(|otlp| config.enabled && otlp.enabled) else {
        return variables;
    };
    let has_traces = config.traces.enabled && !config.disable_provider_tracing;
    let scheme = if otlp.insecure { "http" } else { "https" };
    let headers = pairs(otlp.headers.iter().map(|(name, value)| (name, value.expose())));
    let more = [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            (!otlp.endpoint.contains("://")).then(|| format!("{scheme}://{}", otlp.endpoint)),
        ),
        // Over HTTP the CLI does not decode `OTEL_EXPORTER_OTLP_HEADERS`, but does decode these.
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", headers.clone()),
        ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", headers.clone()),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", headers),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", Some(otlp.timeout_ms.to_string())),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", otlp.compression.as_deref().map(str::to_lowercase)),
        ("OTEL_SERVICE_NAME", config.service_name.clone()),
        (
            "OTEL_RESOURCE_ATTRIBUTES",
            pairs(config.resource_attributes.iter().map(|(name, value)| (name, value.as_str()))),
        ),
        ("OTEL_TRACES_EXPORTER", Some(if has_traces { "otlp" } else { "none" }.into())),
        ("CLAUDE_CODE_ENHANCED_TELEMETRY_BETA", has_traces.then(|| "1".into())),
        ("OTEL_TRACES_EXPORT_INTERVAL", has_traces.then(|| config.traces.schedule_delay_millis.to_string())),
    ];
    variables.extend(more.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    variables
}

/// `a=1,b=2`, unless there are no pairs.
fn pairs<'a>(pairs: impl Iterator<Item = (&'a String, &'a str)>) -> Option<String> {
    let encoded = pairs
        .map(|(name, value)| format!("{}={}", utf8_percent_encode(name, ENCODED), utf8_percent_encode(value, ENCODED)));
    encoded.reduce(|list, pair| format!("{list},{pair}"))
}
