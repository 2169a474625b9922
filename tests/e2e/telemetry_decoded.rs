//! What an OTLP receiver got, decoded.

use std::collections::BTreeMap;
use std::io::Read;

use holodeck_testkit::{OtlpReceiver, Signal};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct Received {
    pub(crate) spans: Vec<Span>,
    pub(crate) logs: Vec<LogRecord>,
    /// The latest of each.
    pub(crate) metrics: BTreeMap<String, Metric>,
    pub(crate) resource: Value,
    /// Every export, as text.
    pub(crate) raw: String,
}

impl Received {
    pub(crate) fn by(receiver: &OtlpReceiver) -> Self {
        let mut all = Self::default();
        for export in receiver.exports() {
            let is_packed = ["content-encoding", "grpc-encoding"]
                .iter()
                .any(|name| export.headers.get(*name).is_some_and(|name| name == "gzip"));
            let body = if is_packed {
                gunzip(&export.body)
            } else {
                export.body
            };
            all.raw.push_str(&String::from_utf8_lossy(&body));
            match export.signal {
                Signal::Traces => {
                    for group in ExportTraceServiceRequest::decode(&*body)
                        .unwrap()
                        .resource_spans
                    {
                        all.resource = attributes(&group.resource.unwrap().attributes);
                        all.spans
                            .extend(group.scope_spans.into_iter().flat_map(|scope| scope.spans));
                    }
                }
                Signal::Logs => {
                    let groups = ExportLogsServiceRequest::decode(&*body)
                        .unwrap()
                        .resource_logs;
                    all.logs.extend(
                        groups
                            .into_iter()
                            .flat_map(|group| group.scope_logs)
                            .flat_map(|scope| scope.log_records),
                    );
                }
                Signal::Metrics => {
                    let groups = ExportMetricsServiceRequest::decode(&*body)
                        .unwrap()
                        .resource_metrics;
                    let metrics = groups
                        .into_iter()
                        .flat_map(|group| group.scope_metrics)
                        .flat_map(|scope| scope.metrics);
                    all.metrics
                        .extend(metrics.map(|metric| (metric.name.clone(), metric)));
                }
            }
        }
        all.spans.sort_by_key(|span| span.start_time_unix_nano);
        all
    }

    /// The first span of that name.
    pub(crate) fn span(&self, name: &str) -> &Span {
        self.spans
            .iter()
            .find(|span| span.name == name)
            .unwrap_or_else(|| panic!("no span `{name}`"))
    }

    pub(crate) fn attributes(&self, span: &str) -> Value {
        attributes(&self.span(span).attributes)
    }

    /// The spans from `root` down, such as `a[b c[d]]`, less those of Claude Code.
    pub(crate) fn tree(&self, root: &str) -> String {
        self.below(self.span(root))
    }

    fn below(&self, span: &Span) -> String {
        let children = self.spans.iter().filter(|child| {
            child.parent_span_id == span.span_id && child.trace_id == span.trace_id
        });
        let ours: Vec<_> = children
            .filter(|child| !child.name.starts_with("claude_code."))
            .map(|child| self.below(child))
            .collect();
        if ours.is_empty() {
            span.name.clone()
        } else {
            format!("{}[{}]", span.name, ours.join(", "))
        }
    }

    /// A counter's value or a histogram's sum, over the points that have the attribute `value`.
    pub(crate) fn total(&self, metric: &str, value: &str) -> f64 {
        let has = |list: &[KeyValue]| {
            attributes(list)
                .as_object()
                .unwrap()
                .values()
                .any(|own| own == value)
        };
        match self
            .metrics
            .get(metric)
            .unwrap_or_else(|| panic!("no metric `{metric}`"))
            .data
            .as_ref()
            .unwrap()
        {
            metric::Data::Histogram(data) => data
                .data_points
                .iter()
                .filter(|point| has(&point.attributes))
                .filter_map(|point| point.sum)
                .sum(),
            metric::Data::Sum(data) => {
                let values = data
                    .data_points
                    .iter()
                    .filter(|point| has(&point.attributes))
                    .map(|point| point.value);
                values
                    .map(|value| {
                        if let Some(number_data_point::Value::AsInt(count)) = value {
                            count as f64
                        } else {
                            f64::NAN
                        }
                    })
                    .sum()
            }
            _ => f64::NAN,
        }
    }

    pub(crate) fn log(&self, body: &str) -> Option<&LogRecord> {
        self.logs
            .iter()
            .find(|record| plain(record.body.as_ref()) == body)
    }
}

pub(crate) fn attributes(list: &[KeyValue]) -> Value {
    list.iter()
        .map(|entry| (entry.key.clone(), plain(entry.value.as_ref())))
        .collect()
}

fn plain(value: Option<&AnyValue>) -> Value {
    match value.and_then(|value| value.value.as_ref()) {
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::BoolValue(flag)) => json!(flag),
        Some(any_value::Value::IntValue(number)) => json!(number),
        Some(any_value::Value::DoubleValue(number)) => json!(number),
        Some(any_value::Value::ArrayValue(list)) => {
            list.values.iter().map(|item| plain(Some(item))).collect()
        }
        _ => Value::Null,
    }
}

pub(crate) fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut plain)
        .unwrap();
    plain
}
