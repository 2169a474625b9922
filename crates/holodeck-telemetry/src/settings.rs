//! The `observability` block and the standard `OTEL_*` variables, as one set of settings.

use std::str::FromStr;

use holodeck_core::agent::{ConsoleExporter, MetricSettings, Observability, OtlpExporter, OtlpProtocol, TraceSettings};
use holodeck_core::{Checker, Environment, Notices, Secret};

use crate::export::{azure, otlp};
use crate::variables::{chooses, pairs, protocol, value};

const SIGNALS: [&str; 3] = ["TRACES", "METRICS", "LOGS"];

/// Checks what can be checked with no network. Keys are relative to the block.
pub fn check(settings: &Observability, check: &mut Checker) {
    check.at("exporters.otlp", |check| {
        let Some(exporter) = settings.exporters.otlp.as_ref().filter(|otlp| settings.enabled && otlp.enabled) else {
            return;
        };
        if let Err(cause) = otlp::address(&exporter.endpoint, exporter.insecure) {
            check.error("endpoint", cause);
        }
        for (name, value) in &exporter.headers {
            if let Err(cause) = otlp::header(name, value) {
                check.error(&format!("headers.{name}"), cause);
            }
        }
        if exporter.compression.as_deref().is_some_and(|name| !["gzip", "none", ""].contains(&&*name.to_lowercase())) {
            check.warn("compression", "has no effect: only `gzip` and `none` are known");
        }
    });
    let azure = settings.exporters.azure_monitor.as_ref().filter(|azure| settings.enabled && azure.enabled);
    if let Some(Err(cause)) = azure.and_then(|azure| azure.connection_string.as_ref()).map(azure::check) {
        check.error("exporters.azure_monitor.connection_string", cause);
    }
}

/// Whether the variables ask for an export, for a command that has no `observability` block.
pub fn names_a_collector(env: &Environment) -> bool {
    let is_named = |signal: &&str| {
        value(env, &format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")).is_some() || chooses(env, signal, "otlp")
    };
    value(env, "OTEL_EXPORTER_OTLP_ENDPOINT").is_some() || SIGNALS.iter().any(is_named)
}

/// Fills in each setting that is at its default from the standard variable for it. The
/// result is what a backend's subprocess is set up from too.
pub fn apply_variables(settings: &mut Observability, agent_name: &str, env: &Environment, notices: &Notices) {
    settings.enabled &= !value(env, "OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    if !settings.enabled {
        return;
    }
    let variables = Variables { env, notices };
    for (key, text) in pairs(env, "OTEL_RESOURCE_ATTRIBUTES") {
        settings.resource_attributes.entry(key).or_insert(text);
    }
    let named =
        [value(env, "OTEL_SERVICE_NAME").map(str::to_owned), settings.resource_attributes.shift_remove("service.name")];
    settings.service_name.get_or_insert(named.into_iter().flatten().next().unwrap_or(format!("holodeck-{agent_name}")));

    let (traces, default) = (&mut settings.traces, TraceSettings::default());
    variables.number("OTEL_BSP_MAX_QUEUE_SIZE", &mut traces.max_queue_size, default.max_queue_size);
    variables.number(
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
        &mut traces.max_export_batch_size,
        default.max_export_batch_size,
    );
    variables.number("OTEL_BSP_SCHEDULE_DELAY", &mut traces.schedule_delay_millis, default.schedule_delay_millis);
    let interval = MetricSettings::default().export_interval_ms;
    variables.number("OTEL_METRIC_EXPORT_INTERVAL", &mut settings.metrics.export_interval_ms, interval);
    let switches = [&mut settings.traces.enabled, &mut settings.metrics.enabled, &mut settings.logs.enabled];
    SIGNALS.iter().zip(switches).for_each(|(signal, enabled)| *enabled &= !chooses(env, signal, "none"));

    let exporters = &mut settings.exporters;
    if exporters.otlp.is_some() || names_a_collector(env) {
        variables.otlp(exporters.otlp.get_or_insert_default());
    }
    let has_exporter = exporters.otlp.as_ref().is_some_and(|otlp| otlp.enabled)
        || exporters.prometheus.as_ref().is_some_and(|prometheus| prometheus.enabled)
        || exporters.azure_monitor.as_ref().is_some_and(|azure| azure.enabled);
    if !has_exporter || SIGNALS.iter().any(|signal| chooses(env, signal, "console")) {
        exporters.console.get_or_insert_with(ConsoleExporter::default).enabled = true;
    }
}

struct Variables<'a> {
    env: &'a Environment,
    notices: &'a Notices,
}

impl Variables<'_> {
    fn number(&self, name: &str, setting: &mut u32, default: u32) {
        match value(self.env, name).filter(|_| *setting == default).map(std::num::NonZeroU32::from_str) {
            Some(Ok(number)) => *setting = number.get(),
            Some(Err(_)) => self.notices.warn(format!("{name} has no effect: it must be a whole number above 0")),
            None => {}
        }
    }

    fn otlp(&self, exporter: &mut OtlpExporter) {
        let (env, default) = (self.env, OtlpExporter::default());
        // A protocol belongs to an address, so the file's address keeps the file's protocol.
        if exporter.endpoint == default.endpoint {
            let endpoint = value(env, "OTEL_EXPORTER_OTLP_ENDPOINT");
            if exporter.protocol == default.protocol {
                let any_endpoint = endpoint.or_else(|| {
                    SIGNALS.iter().find_map(|signal| value(env, &format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")))
                });
                let is_http = any_endpoint.is_some_and(|endpoint| !endpoint.trim_end_matches('/').ends_with(":4317"));
                let usual = if is_http { OtlpProtocol::Http } else { OtlpProtocol::Grpc };
                exporter.protocol = protocol(env, "OTEL_EXPORTER_OTLP_PROTOCOL", self.notices).unwrap_or(usual);
            }
            match endpoint {
                Some(endpoint) => endpoint.clone_into(&mut exporter.endpoint),
                None if exporter.protocol == OtlpProtocol::Http => exporter.endpoint = otlp::LOCAL_HTTP.to_owned(),
                None => {}
            }
        }
        for (name, text) in pairs(env, "OTEL_EXPORTER_OTLP_HEADERS") {
            if !exporter.headers.keys().any(|own| own.eq_ignore_ascii_case(&name)) {
                exporter.headers.insert(name, Secret::new(text));
            }
        }
        self.number("OTEL_EXPORTER_OTLP_TIMEOUT", &mut exporter.timeout_ms, default.timeout_ms);
        if exporter.compression.is_none() {
            exporter.compression = value(env, "OTEL_EXPORTER_OTLP_COMPRESSION").map(str::to_owned);
        }
        let wants_tls =
            value(env, "OTEL_EXPORTER_OTLP_INSECURE").is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
        exporter.insecure &= !wants_tls || exporter.endpoint.contains("://");
        // A subprocess goes by the address alone, and must not send the headers in clear.
        if let Some(rest) = exporter.endpoint.strip_prefix("http://").filter(|_| !exporter.insecure) {
            exporter.endpoint = format!("https://{rest}");
        }
    }
}

#[cfg(test)]
mod tests {
    use holodeck_core::from_yaml;

    use super::*;

    fn applied(block: &str, variables: &[(&str, &str)]) -> Observability {
        let mut settings = from_yaml(&format!("{{enabled: true, {block}}}"), &Environment::default()).unwrap();
        apply_variables(&mut settings, "shop", &variables.iter().copied().collect(), &Notices::default());
        settings
    }

    fn collector(block: &str, variables: &[(&str, &str)]) -> (String, OtlpProtocol) {
        let otlp = applied(block, variables).exporters.otlp.unwrap();
        (otlp.endpoint, otlp.protocol)
    }

    #[test]
    fn the_file_wins_and_variables_fill_in_the_rest() {
        let variables = [
            ("OTEL_SERVICE_NAME", "from-env"),
            ("OTEL_RESOURCE_ATTRIBUTES", "team=a%20b, tier = free"),
            ("OTEL_BSP_SCHEDULE_DELAY", "150"),
            ("OTEL_LOGS_EXPORTER", "none"),
        ];
        let settings = applied("resource_attributes: {tier: paid}", &variables);
        assert_eq!(settings.service_name.as_deref(), Some("from-env"));
        assert_eq!([&settings.resource_attributes["team"], &settings.resource_attributes["tier"]], ["a b", "paid"]);
        assert_eq!((settings.traces.schedule_delay_millis, settings.logs.enabled), (150, false));
        assert_eq!(applied("service_name: mine", &variables).service_name.as_deref(), Some("mine"));
        assert_eq!(applied("", &[]).service_name.as_deref(), Some("holodeck-shop"));
        assert!(!applied("", &[("OTEL_SDK_DISABLED", "TRUE")]).enabled);
    }

    #[test]
    fn an_address_keeps_its_own_protocol() {
        let variables =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c:4318"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")];
        assert_eq!(collector("", &variables), ("http://c:4318".into(), OtlpProtocol::Http));
        assert_eq!(collector("", &variables[..1]).1, OtlpProtocol::Http);
        assert_eq!(collector("", &[("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c:4317/")]).1, OtlpProtocol::Grpc);
        assert_eq!(
            collector("exporters: {otlp: {endpoint: 'http://d:1'}}", &variables),
            ("http://d:1".into(), OtlpProtocol::Grpc)
        );
        assert_eq!(collector("exporters: {otlp: {endpoint: 'http://d:1', insecure: false}}", &[]).0, "https://d:1");
        assert_eq!(collector("exporters: {otlp: {protocol: http}}", &[]).0, "http://localhost:4318");
    }

    #[test]
    fn the_console_stands_in_only_when_nothing_else_exports() {
        assert!(applied("exporters: {otlp: {enabled: false}}", &[]).exporters.console.unwrap().enabled);
        assert_eq!(applied("exporters: {prometheus: {enabled: true}}", &[]).exporters.console, None);
    }
}
