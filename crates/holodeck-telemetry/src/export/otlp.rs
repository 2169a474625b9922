//! OTLP, over gRPC and HTTP.

use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::{OtlpExporter, OtlpProtocol};
use holodeck_core::{Redactor, Secret, is_secret_name};
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::logs::tonic::group_logs_by_resource_and_scope;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter};
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use url::Url;

use super::Pipelines;
use super::network::{Link, Network, Undelivered, client_for};
use super::otlp_wire::Wire;
use crate::scrub::Scrubber;
use crate::variables::{pairs, protocol, value};
use crate::{Setup, SetupError};

pub(crate) const LOCAL_HTTP: &str = "http://localhost:4318";
/// Collectors refuse a gRPC message of more than 4 MiB.
const MAX_REQUEST_BYTES: usize = 3 * 1024 * 1024;

/// Each signal's name in variables, its HTTP path and its gRPC method.
const SIGNALS: [(&str, &str, &str); 3] = [
    ("TRACES", "/v1/traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"),
    ("METRICS", "/v1/metrics", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"),
    ("LOGS", "/v1/logs", "/opentelemetry.proto.collector.logs.v1.LogsService/Export"),
];

/// `https://` always means TLS, and so does `insecure: false`.
pub(crate) fn address(endpoint: &str, insecure: bool) -> Result<Url, &'static str> {
    let (scheme, rest) = endpoint.trim().split_once("://").unwrap_or(("http", endpoint.trim()));
    let scheme = match &*scheme.to_lowercase() {
        "http" | "grpc" if insecure => Some("http"),
        "http" | "grpc" | "https" => Some("https"),
        _ => None,
    };
    let url = scheme.and_then(|scheme| Url::parse(&format!("{scheme}://{rest}")).ok());
    url.ok_or("is not an address; write one such as http://localhost:4317")
}

pub(crate) fn header(name: &str, value: &Secret) -> Result<(HeaderName, HeaderValue), &'static str> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| "is not a valid header name")?;
    let mut value =
        HeaderValue::try_from(value.expose().trim()).map_err(|_| "has a character that no header may hold")?;
    value.set_sensitive(true);
    Ok((name, value))
}

pub(crate) fn add<'a>(
    pipelines: Pipelines<'a>,
    settings: &OtlpExporter,
    setup: &Setup<'_>,
    network: &Network,
    scrubber: &Scrubber,
) -> Result<Pipelines<'a>, SetupError> {
    let link = network.link();
    let preference = value(setup.env, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE").map(str::to_lowercase);
    let temporality = match preference.as_deref() {
        Some("delta") => Temporality::Delta,
        Some("lowmemory") => Temporality::LowMemory,
        _ => Temporality::Cumulative,
    };
    let [traces, metrics, logs] = SIGNALS.map(|signal| {
        let wire = Arc::new(wire(signal, settings, setup, scrubber)?);
        Ok(Exporter {
            signal: signal.0.to_lowercase(),
            link: link.clone(),
            wire,
            resource: Default::default(),
            temporality,
        })
    });
    Ok(pipelines.with_spans(traces?).with_metrics(metrics?).with_logs(logs?))
}

fn wire(
    (signal, path, method): (&str, &str, &str),
    settings: &OtlpExporter,
    setup: &Setup<'_>,
    scrubber: &Scrubber,
) -> Result<Wire, SetupError> {
    let env = setup.env;
    let variable = |key| format!("OTEL_EXPORTER_OTLP_{signal}_{key}");
    let file_has_address =
        ![value(env, "OTEL_EXPORTER_OTLP_ENDPOINT"), Some(LOCAL_HTTP), Some(&OtlpExporter::default().endpoint)]
            .contains(&Some(&settings.endpoint));
    let own_address = value(env, &variable("ENDPOINT")).filter(|_| !file_has_address);
    let own_protocol = protocol(env, &variable("PROTOCOL"), setup.notices).filter(|_| !file_has_address);
    let protocol = own_protocol.unwrap_or(settings.protocol);
    let mut url = address(own_address.unwrap_or(&settings.endpoint), settings.insecure)
        .map_err(|cause| SetupError(format!("the OTLP endpoint {cause}")))?;
    match (protocol, own_address) {
        (OtlpProtocol::Grpc, _) => url.set_path(method),
        // A signal's own address is used as it stands.
        (_, Some(_)) => {}
        _ => {
            let base = url.path().trim_end_matches('/');
            let base = SIGNALS.iter().find_map(|(_, path, _)| base.strip_suffix(path)).unwrap_or(base);
            url.set_path(&format!("{base}{path}"));
        }
    }

    let own_headers = pairs(env, &variable("HEADERS")).into_iter().map(|(name, text)| (name, Secret::new(text)));
    let mut headers = HeaderMap::new();
    for (name, text) in settings.headers.clone().into_iter().chain(own_headers) {
        let (name, value) =
            header(&name, &text).map_err(|cause| SetupError(format!("the OTLP header `{name}` {cause}")))?;
        if is_secret_name(name.as_str()) {
            scrubber.add(&Redactor::new(text.expose().split(' ').next_back()));
        }
        headers.insert(name, value);
    }

    let mut client = client_for(&url, Duration::from_millis(settings.timeout_ms.into()));
    if protocol == OtlpProtocol::Grpc {
        client = client.http2_prior_knowledge();
        // An HTTP proxy can only tunnel it.
        client = if url.scheme() == "http" { client.no_proxy() } else { client };
    }
    let pem = |key| {
        let name = format!("OTEL_EXPORTER_OTLP_{key}");
        let read = |file| {
            std::fs::read(file)
                .map_err(|error| SetupError(format!("{name} names {file}, which cannot be read: {error}")))
        };
        value(env, &name).filter(|_| url.scheme() == "https").map(read).transpose()
    };
    let unusable =
        |error| SetupError(format!("the OTLP exporter cannot be set up: {}", Undelivered::from(error).cause));
    if let Some(roots) = pem("CERTIFICATE")? {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots).map_err(unusable)?);
    }
    if let Some((certificate, key)) = pem("CLIENT_CERTIFICATE")?.zip(pem("CLIENT_KEY")?) {
        client = client.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n')).map_err(unusable)?);
    }
    let is_compressed = settings.compression.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
    Ok(Wire { client: client.build().map_err(unusable)?, url, protocol, headers, is_compressed })
}

struct Exporter {
    signal: String,
    link: Arc<Link>,
    wire: Arc<Wire>,
    resource: ResourceAttributesWithSchema,
    temporality: Temporality,
}

impl Exporter {
    async fn send(&self, message: &impl prost::Message) {
        let (wire, body) = (self.wire.clone(), self.wire.body(message));
        let attempt = move || {
            let (wire, body) = (wire.clone(), body.clone());
            async move { wire.post(body).await }
        };
        if let Err(failure) = self.link.deliver(attempt).await {
            let protocol = if self.wire.protocol == OtlpProtocol::Grpc { "gRPC" } else { "HTTP" };
            self.link.warn(format!(
                "telemetry ({}) did not reach {} over {protocol}: {}; check the collector and `observability.exporters.otlp`",
                self.signal,
                self.wire.url.origin().ascii_serialization(),
                failure.cause
            ));
        }
    }

    async fn send_spans(&self, spans: Vec<SpanData>) {
        self.send(&ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(spans, &self.resource),
        })
        .await;
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (mut part, mut bytes) = (Vec::new(), 0);
        for span in batch {
            let attributes = span.attributes.iter().chain(span.events.iter().flat_map(|event| &event.attributes));
            let size: usize = attributes.map(|entry| entry.key.as_str().len() + entry.value.as_str().len() + 16).sum();
            if bytes + size > MAX_REQUEST_BYTES && !part.is_empty() {
                self.send_spans(std::mem::take(&mut part)).await;
                bytes = 0;
            }
            bytes += size;
            part.push(span);
        }
        self.send_spans(part).await;
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

impl LogExporter for Exporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.send(&ExportLogsServiceRequest {
            resource_logs: group_logs_by_resource_and_scope(&batch, &self.resource),
        })
        .await;
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

impl PushMetricExporter for Exporter {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.send(&ExportMetricsServiceRequest::from(metrics)).await;
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        self.temporality
    }
}

impl std::fmt::Debug for Exporter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OTLP")
    }
}

#[cfg(test)]
mod tests {
    use super::address;

    #[test]
    fn tls_is_never_dropped() {
        for (endpoint, insecure, expected) in [
            ("collector:4317", true, "http://collector:4317/"),
            ("collector:4317", false, "https://collector:4317/"),
            ("http://collector:4317", false, "https://collector:4317/"),
            (" HTTPS://collector/otel ", true, "https://collector/otel"),
        ] {
            assert_eq!(address(endpoint, insecure).unwrap().as_str(), expected);
        }
        assert!(["", "ftp://x", "http://", "two words"].iter().all(|endpoint| address(endpoint, true).is_err()));
    }
}
