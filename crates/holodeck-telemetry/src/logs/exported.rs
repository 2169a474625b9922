//! The log that goes to the exporters.

use std::time::SystemTime;

use holodeck_core::agent::{LogLevel, LogSettings};
use opentelemetry::logs::{AnyValue, LogRecord, Logger, Severity};
use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::logs::{SdkLogRecord, SdkLogger};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};

use super::Entry;
use crate::SCOPE;

#[derive(Clone)]
pub(crate) struct ExportedLog {
    logger: SdkLogger,
    level: LevelFilter,
    namespaces: Vec<String>,
    has_trace_context: bool,
}

impl ExportedLog {
    pub(crate) fn new(logger: SdkLogger, settings: &LogSettings) -> Self {
        let level = match settings.level {
            LogLevel::Debug => LevelFilter::DEBUG,
            LogLevel::Info => LevelFilter::INFO,
            LogLevel::Warning => LevelFilter::WARN,
            LogLevel::Error => LevelFilter::ERROR,
            _ => LevelFilter::OFF,
        };
        // Existing files name the framework that ran their agent, which is now HoloDeck itself.
        let ours = |name: &String| match name.as_str() {
            "semantic_kernel" => SCOPE.to_owned(),
            name => words(name),
        };
        let mut namespaces: Vec<_> = settings.filter_namespaces.iter().map(ours).collect();
        if namespaces.is_empty() {
            namespaces.push(SCOPE.to_owned());
        }
        Self {
            logger,
            level,
            namespaces,
            has_trace_context: settings.include_trace_context,
        }
    }

    pub(super) fn wants(&self, about: &Metadata<'_>) -> bool {
        let holds = |namespace: &String| is_within(about.target(), namespace);
        *about.level() <= self.level && self.namespaces.iter().any(holds)
    }

    pub(super) fn write(&self, about: &Metadata<'static>, entry: &Entry, context: &Context) {
        let severity = match *about.level() {
            Level::ERROR => Severity::Error,
            Level::WARN => Severity::Warn,
            Level::INFO => Severity::Info,
            _ => Severity::Debug,
        };
        let context = self.has_trace_context.then_some(context);
        let mut record = self.record(severity, &entry.fields, context);
        record.set_target(about.target());
        record.set_body(entry.message.clone().into());
        self.emit(record);
    }

    /// An event is data rather than a diagnostic, so no level or namespace holds it back.
    pub(crate) fn event(&self, name: &'static str, attributes: &[KeyValue], context: &Context) {
        let mut record = self.record(Severity::Info, attributes, Some(context));
        record.set_event_name(name);
        self.emit(record);
    }

    fn record(
        &self,
        severity: Severity,
        attributes: &[KeyValue],
        context: Option<&Context>,
    ) -> SdkLogRecord {
        let mut record = self.logger.create_log_record();
        record.set_timestamp(SystemTime::now());
        record.set_severity_number(severity);
        record.set_severity_text(severity.name());
        record.add_attributes(attributes.iter().map(|attribute| {
            let value = match &attribute.value {
                Value::Bool(flag) => AnyValue::from(*flag),
                Value::I64(number) => AnyValue::from(*number),
                Value::F64(number) => AnyValue::from(*number),
                other => AnyValue::from(other.to_string()),
            };
            (attribute.key.clone(), value)
        }));
        let ids = context.map(|context| context.span().span_context().clone());
        if let Some(ids) = ids.filter(|ids| ids.is_valid()) {
            record.set_trace_context(ids.trace_id(), ids.span_id(), Some(ids.trace_flags()));
        }
        record
    }

    fn emit(&self, record: SdkLogRecord) {
        // The SDK would otherwise fill in the current span.
        let _outside_any_span = Context::new().attach();
        self.logger.emit(record);
    }
}

/// `holodeck.mcp`, `holodeck-mcp` and `holodeck_mcp` are one namespace.
fn words(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.replace("::", "_").replace(['.', '-'], "_")
}

fn is_within(target: &str, namespace: &str) -> bool {
    words(target)
        .strip_prefix(namespace)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_matches_whole_words() {
        assert!(is_within("holodeck_mcp::client", &words("holodeck.mcp")));
        assert!(is_within("holodeck_runtime::spans", "holodeck"));
        assert!(!is_within("holodeck_runtime", "holodeck_mcp"));
        assert!(!is_within("hyper", "h"));
    }
}
