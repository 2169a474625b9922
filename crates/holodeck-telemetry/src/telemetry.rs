use std::fmt;
use std::sync::Arc;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::instruments::{Count, Measure};
use crate::recorder::Recorder;
use crate::span::Span;

/// Where spans and measurements go. The default is off, and does nothing.
#[derive(Clone, Default)]
pub struct Telemetry(pub(crate) Option<Arc<Recorder>>);

impl Telemetry {
    /// Whether anything is recorded.
    pub fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    /// Whether spans are recorded.
    pub fn has_traces(&self) -> bool {
        self.0.as_ref().is_some_and(|recorder| recorder.tracer.is_some())
    }

    /// Whether messages, tool arguments and results may be recorded.
    pub fn captures_content(&self) -> bool {
        self.0.as_ref().is_some_and(|recorder| recorder.captures_content)
    }

    /// Whether the reasons for scores may be recorded.
    pub fn captures_evaluations(&self) -> bool {
        self.0.as_ref().is_some_and(|recorder| recorder.captures_evaluations)
    }

    /// Starts a span under the one that is [in scope](Span::in_scope), or else under `caller`:
    /// the `traceparent` and the `tracestate` that a request came with.
    pub fn start(&self, name: fmt::Arguments<'_>, kind: SpanKind, caller: Option<(&str, &str)>) -> Span {
        let Some(recorder) = &self.0 else { return Span::default() };
        let parents = [Some(Context::current()), caller.map(|(parent, state)| remote(parent, state))];
        let parent = parents.iter().flatten().find(|parent| parent.span().span_context().is_valid());
        Span::start(recorder, name, kind, parent.unwrap_or(&recorder.process_parent))
    }

    /// Adds `value` to a histogram.
    pub fn measure(&self, measure: Measure, value: f64, attributes: impl IntoIterator<Item = KeyValue>) {
        if let Some(Recorder { instruments: Some(instruments), scrubber, .. }) = self.0.as_deref() {
            instruments.histograms[measure as usize].record(value, &scrubber.attributes(attributes));
        }
    }

    /// Adds one to a counter.
    pub fn count(&self, count: Count, attributes: impl IntoIterator<Item = KeyValue>) {
        if let Some(Recorder { instruments: Some(instruments), scrubber, .. }) = self.0.as_deref() {
            instruments.counters[count as usize].add(1, &scrubber.attributes(attributes));
        }
    }
}

/// The span that W3C headers name; an empty context if they are malformed.
pub(crate) fn remote(parent: &str, state: &str) -> Context {
    let headers =
        [("traceparent", parent), ("tracestate", state)].map(|(name, value)| (name.to_owned(), value.to_owned()));
    TraceContextPropagator::new().extract_with_context(&Context::new(), &std::collections::HashMap::from(headers))
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("is_enabled", &self.is_enabled()).finish()
    }
}
