use std::sync::Arc;
use std::time::Instant;

use holodeck_telemetry::{KeyValue, SpanKind, Telemetry, names};

use super::{Root, SessionTrace};

impl SessionTrace {
    /// The trace of one turn of the served conversation `id`, under the `traceparent` and
    /// `tracestate` of its `caller`.
    pub fn request(telemetry: &Telemetry, agent_name: &str, id: &str, caller: Option<(&str, &str)>) -> Self {
        if !telemetry.is_enabled() {
            return Self(None);
        }
        let span = telemetry.start(format_args!("request {agent_name}"), SpanKind::Server, caller);
        let labels =
            [KeyValue::new(names::AGENT_NAME, agent_name.to_owned()), KeyValue::new(names::SESSION_KIND, "request")];
        span.set(labels.iter().cloned().chain([KeyValue::new(names::CONVERSATION_ID, id.to_owned())]));
        let (telemetry, id, started) = (telemetry.clone(), id.to_owned(), Instant::now());
        Self(Some(Arc::new(Root { telemetry, span, id, labels, started, messages: 0.into(), tool_calls: 0.into() })))
    }
}
