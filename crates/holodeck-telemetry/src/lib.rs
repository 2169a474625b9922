//! OpenTelemetry for HoloDeck: the SDK's set-up, the exporters and the log.
//!
//! This crate serves the other HoloDeck crates and has no stable API of its own. A command
//! starts one `Exporting`, hands its `Telemetry` to whatever records, and drops it to flush.

#![allow(missing_docs, reason = "no stable API")]

mod export;
mod exporting;
mod instruments;
mod logs;
#[doc(hidden)]
pub mod names;
mod otlp_settings;
mod recorder;
mod scrub;
mod settings;
mod variables;

use holodeck_core::agent::Observability;
use holodeck_core::{Environment, Notices, Redactor};

#[doc(hidden)]
pub use {
    exporting::Exporting,
    instruments::{Count, Measure},
    opentelemetry::{KeyValue, trace::SpanKind},
    recorder::{Span, Telemetry},
    settings::{apply_variables, check, names_a_collector},
};

/// The instrumentation scope of everything recorded.
const SCOPE: &str = "holodeck";

#[doc(hidden)]
pub struct Setup<'a> {
    /// The block, after [`apply_variables`].
    pub settings: Option<&'a Observability>,
    pub env: &'a Environment,
    pub base_dir: &'a std::path::Path,
    pub redactor: &'a Redactor,
    pub notices: &'a Notices,
    pub stderr: Stderr,
}

/// Takes one entry for standard error, since libraries never print.
type Stderr = std::sync::Arc<dyn Fn(&str) + Send + Sync>;

#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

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
    let time = chrono::DateTime::<chrono::Utc>::from(time);
    time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
