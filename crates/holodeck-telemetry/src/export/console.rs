//! JSON on standard error.

use std::time::{Duration, SystemTime};

use holodeck_core::agent::ConsoleExporter;
use opentelemetry::KeyValue;
use opentelemetry::logs::AnyValue;
use opentelemetry::trace::{SpanId, Status};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter};
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::{
    AggregatedMetrics, MetricData, ResourceMetrics, ScopeMetrics,
};
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::{Value, json};

use super::Pipelines;
use crate::{Stderr, timestamp, to_json};

impl Pipelines<'_> {
    /// Spans and logs are shown as they end, in step with the rest of the output.
    pub(super) fn with_console(mut self, settings: &ConsoleExporter) -> Self {
        let (settings, stderr) = (settings.clone(), self.setup.stderr.clone());
        let console = Console { settings, stderr };
        self.traces = self.traces.with_simple_exporter(console.clone());
        self.logs = self.logs.with_simple_exporter(console.clone());
        self.with_metrics(console)
    }
}

#[derive(Clone)]
struct Console {
    settings: ConsoleExporter,
    stderr: Stderr,
}

impl Console {
    fn show(&self, mut entry: Value, time: Option<SystemTime>) {
        let time = time.filter(|_| self.settings.include_timestamps);
        entry["time"] = time.map(timestamp).into();
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
        }
        match self.settings.pretty_print {
            true => (self.stderr)(&format!("{entry:#}")),
            false => (self.stderr)(&entry.to_string()),
        }
    }
}

fn attributes<'a>(attributes: impl IntoIterator<Item = &'a KeyValue>) -> Value {
    let field = |entry: &'a KeyValue| (entry.key.as_str(), to_json(&entry.value));
    attributes.into_iter().map(field).collect()
}

fn field(value: &AnyValue) -> Value {
    match value {
        AnyValue::Boolean(flag) => json!(flag),
        AnyValue::Int(number) => json!(number),
        AnyValue::Double(number) => json!(number),
        AnyValue::String(text) => json!(text.as_str()),
        other => json!(format!("{other:?}")),
    }
}

impl SpanExporter for Console {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        for span in batch {
            let events = span.events.iter().map(
                |event| json!({"name": event.name, "attributes": attributes(&event.attributes)}),
            );
            let entry = json!({
                "span": span.name,
                "trace_id": span.span_context.trace_id().to_string(),
                "span_id": span.span_context.span_id().to_string(),
                "parent_id": (span.parent_span_id != SpanId::INVALID).then(|| span.parent_span_id.to_string()),
                "duration_ms": span.end_time.duration_since(span.start_time).unwrap_or_default().as_micros() as f64 / 1e3,
                "error": if let Status::Error { description } = &span.status { Some(description) } else { None },
                "attributes": attributes(&span.attributes),
                "events": (!span.events.is_empty()).then(|| events.collect::<Value>()),
            });
            self.show(entry, Some(span.start_time));
        }
        Ok(())
    }
}

impl LogExporter for Console {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        for (record, _) in batch.iter() {
            let entry = json!({
                "log": record.body().map_or_else(|| record.event_name().into(), field),
                "level": record.severity_text(),
                "trace_id": record.trace_context().map(|ids| ids.trace_id.to_string()),
                "span_id": record.trace_context().map(|ids| ids.span_id.to_string()),
                "attributes": record.attributes_iter().map(|(key, value)| (key.as_str(), field(value))).collect::<Value>(),
            });
            self.show(entry, record.timestamp());
        }
        Ok(())
    }
}

impl PushMetricExporter for Console {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        for metric in metrics.scope_metrics().flat_map(ScopeMetrics::metrics) {
            let points: Vec<_> = match metric.data() {
                AggregatedMetrics::F64(MetricData::Histogram(histogram)) => histogram
                    .data_points()
                    .map(|point| json!({"count": point.count(), "sum": point.sum(), "attributes": attributes(point.attributes())}))
                    .collect(),
                AggregatedMetrics::U64(MetricData::Sum(sum)) => {
                    sum.data_points().map(|point| json!({"sum": point.value(), "attributes": attributes(point.attributes())})).collect()
                }
                _ => continue,
            };
            let entry = json!({"metric": metric.name(), "unit": metric.unit(), "points": points});
            self.show(entry, Some(SystemTime::now()));
        }
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    /// An idle program then prints nothing.
    fn temporality(&self) -> Temporality {
        Temporality::Delta
    }
}

impl std::fmt::Debug for Console {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.settings.fmt(f)
    }
}
