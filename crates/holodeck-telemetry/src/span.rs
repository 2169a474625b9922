use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use holodeck_core::Redactor;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value};

use crate::names;
use crate::recorder::Recorder;

/// A span, or nothing while telemetry is off. Every text that it is given is scrubbed.
/// It ends at [`end_at`](Self::end_at), or when its last clone is dropped.
#[derive(Clone, Default)]
pub struct Span(Option<(Arc<Recorder>, Context)>);

impl Span {
    pub(crate) fn start(recorder: &Arc<Recorder>, name: fmt::Arguments<'_>, kind: SpanKind, parent: &Context) -> Self {
        let context = recorder.tracer.as_ref().map(|tracer| {
            let builder = tracer.span_builder(recorder.scrubber.text(name.to_string())).with_kind(kind);
            Context::new().with_span(tracer.build_with_context(builder, parent))
        });
        Self(Some((recorder.clone(), context.unwrap_or_default())))
    }

    /// Starts a span inside this one.
    #[must_use]
    pub fn child(&self, name: fmt::Arguments<'_>, kind: SpanKind) -> Self {
        self.0.as_ref().map_or_else(Self::default, |(recorder, context)| Self::start(recorder, name, kind, context))
    }

    /// This span, unless sampling left it out or it has ended.
    fn recording(&self) -> Option<&(Arc<Recorder>, Context)> {
        self.0.as_ref().filter(|(_, context)| context.span().is_recording())
    }

    /// Sets attributes, which must hold no content.
    pub fn set(&self, attributes: impl IntoIterator<Item = KeyValue>) {
        if let Some((recorder, context)) = self.recording() {
            context.span().set_attributes(recorder.scrubber.attributes(attributes));
        }
    }

    /// Sets an attribute that is a list of one fixed word.
    pub fn set_list(&self, key: &'static str, word: &'static str) {
        self.set([KeyValue::new(key, Value::Array(Array::String(vec![word.into()])))]);
    }

    /// Whether [`set_content`](Self::set_content) does anything.
    pub fn takes_content(&self) -> bool {
        self.recording().is_some_and(|(recorder, _)| recorder.captures_content)
    }

    /// Sets an attribute to text or JSON, only if the user has asked for content. The secrets of
    /// `also` are masked along with the agent's.
    pub fn set_content(&self, key: &'static str, also: &Redactor, content: impl FnOnce() -> serde_json::Value) {
        if let Some((recorder, context)) = self.recording().filter(|_| self.takes_content()) {
            let mut content = content();
            recorder.scrubber.json(&mut content, also);
            let text = if let serde_json::Value::String(text) = content { text } else { content.to_string() };
            context.span().set_attribute(KeyValue::new(key, text));
        }
    }

    /// Marks the span as failed.
    pub fn fail(&self, error_type: &str, description: &str) {
        if let Some((recorder, context)) = self.recording() {
            self.set([KeyValue::new(names::ERROR_TYPE, error_type.to_owned())]);
            context.span().set_status(Status::error(recorder.scrubber.text(description)));
        }
    }

    /// Records an event on the span, where trace viewers show it, and as a log record,
    /// where the conventions put it.
    pub fn event(&self, name: &'static str, attributes: impl IntoIterator<Item = KeyValue>) {
        let Some((recorder, context)) = &self.0 else { return };
        let attributes: Vec<_> = recorder.scrubber.attributes(attributes);
        recorder.log.iter().for_each(|log| log.event(name, &attributes, context));
        context.span().add_event(name, attributes);
    }

    /// The W3C `traceparent` of whatever runs inside this span.
    pub fn traceparent(&self) -> Option<String> {
        let span = self.0.as_ref()?.1.span();
        let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
        Some(format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), u8::from(ids.is_sampled())))
    }

    /// Runs `work` so that what it logs belongs to this span.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.0.as_ref().map(|(_, context)| context.clone().attach());
        work()
    }

    /// [`in_scope`](Self::in_scope) for a future.
    pub fn around<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        match &self.0 {
            Some((_, context)) => futures::future::Either::Left(work.with_context(context.clone())),
            None => futures::future::Either::Right(work),
        }
    }

    /// Ends the span as of `time`.
    pub fn end_at(&self, time: SystemTime) {
        self.0.iter().for_each(|(_, context)| context.span().end_with_timestamp(time));
    }

    /// Ends the span now.
    pub fn end(&self) {
        self.0.iter().for_each(|(_, context)| context.span().end());
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Span").field(&self.traceparent()).finish()
    }
}
