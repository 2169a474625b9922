//! OpenTelemetry for HoloDeck: the SDK's set-up, the exporters and the log.
//!
//! This crate serves the other HoloDeck crates and has no stable API of its own. A command
//! starts one `Exporting`, hands its `Telemetry` to whatever records, and drops it to flush.

mod export;
mod exporting;
mod instruments;
mod logs;
#[doc(hidden)]
pub mod names;
mod recorder;
mod scrub;
mod settings;
mod setup;
mod span;
mod telemetry;
mod variables;

#[doc(hidden)]
pub use {
    exporting::Exporting,
    instruments::{Count, Measure},
    opentelemetry::{KeyValue, trace::SpanKind},
    settings::{apply_variables, check, names_a_collector},
    setup::{Setup, SetupError},
    span::Span,
    telemetry::Telemetry,
};

/// The instrumentation scope of everything recorded.
const SCOPE: &str = "holodeck";

fn to_json(attribute: &opentelemetry::Value) -> serde_json::Value {
    use opentelemetry::{Array, Value};
    match attribute {
        Value::Bool(flag) => (*flag).into(),
        Value::I64(number) => (*number).into(),
        Value::F64(number) => (*number).into(),
        Value::Array(Array::String(texts)) => texts.iter().map(|text| text.as_str()).collect(),
        other => other.as_str().into(),
    }
}

fn timestamp(time: std::time::SystemTime) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
