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

fn timestamp(time: std::time::SystemTime) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
