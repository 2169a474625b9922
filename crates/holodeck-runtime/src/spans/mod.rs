//! The trace of a running agent: a session or a case, its turns, and their model and tool calls.

mod content;
mod mcp;
mod turn;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use holodeck_core::Project;
use holodeck_core::agent::ModelConfig;
use holodeck_telemetry::{Count, KeyValue, Measure, Span, SpanKind, Telemetry, names};

pub use mcp::McpSpans;
pub(crate) use turn::TurnTrace;

/// The root of one chat or one case. It may outlast several [`Session`](crate::Session)s,
/// and ends when its last clone is dropped. The default records nothing.
#[derive(Clone, Default)]
pub struct SessionTrace(Option<Arc<Root>>);

struct Root {
    telemetry: Telemetry,
    span: Span,
    id: String,
    /// The agent's name and the kind of session.
    labels: [KeyValue; 2],
    started: Instant,
    messages: AtomicI64,
    tool_calls: AtomicI64,
}

impl SessionTrace {
    /// The trace of a conversation with a person.
    pub fn chat(telemetry: &Telemetry, agent_name: &str) -> Self {
        Self::start(telemetry, agent_name, "session", agent_name)
    }

    /// The trace of the test case `id`.
    pub fn case(telemetry: &Telemetry, agent_name: &str, id: &str) -> Self {
        let trace = Self::start(telemetry, agent_name, "case", id);
        trace.0.iter().for_each(|root| root.span.set([KeyValue::new(names::CASE_NAME, id.to_owned())]));
        trace
    }

    /// The trace of one turn of the served conversation `id`, under the `traceparent` and
    /// `tracestate` of its `caller`.
    pub fn request(telemetry: &Telemetry, agent_name: &str, id: &str, caller: Option<(&str, &str)>) -> Self {
        if !telemetry.is_enabled() {
            return Self(None);
        }
        let span = telemetry.start(format_args!("request {agent_name}"), SpanKind::Server, caller);
        Self::under(span, telemetry, agent_name, "request", id.to_owned())
    }

    fn start(telemetry: &Telemetry, agent_name: &str, kind: &'static str, name: &str) -> Self {
        if !telemetry.is_enabled() {
            return Self(None);
        }
        let span = telemetry.start(format_args!("{kind} {name}"), SpanKind::Internal, None);
        // Without randomness the id is only less telling.
        let id = format!("{:016x}", getrandom::u64().unwrap_or_default());
        Self::under(span, telemetry, agent_name, kind, id)
    }

    fn under(span: Span, telemetry: &Telemetry, agent_name: &str, kind: &'static str, id: String) -> Self {
        let labels =
            [KeyValue::new(names::AGENT_NAME, agent_name.to_owned()), KeyValue::new(names::SESSION_KIND, kind)];
        span.set(labels.iter().cloned().chain([KeyValue::new(names::CONVERSATION_ID, id.clone())]));
        let (messages, tool_calls) = Default::default();
        Self(Some(Arc::new(Root {
            telemetry: telemetry.clone(),
            span,
            id,
            labels,
            started: Instant::now(),
            messages,
            tool_calls,
        })))
    }

    /// The span that everything else hangs under.
    pub fn span(&self) -> Span {
        self.0.as_ref().map(|root| root.span.clone()).unwrap_or_default()
    }

    fn telemetry(&self) -> Telemetry {
        self.0.as_ref().map(|root| root.telemetry.clone()).unwrap_or_default()
    }

    fn conversation_id(&self) -> Option<KeyValue> {
        self.0.as_ref().map(|root| KeyValue::new(names::CONVERSATION_ID, root.id.clone()))
    }

    fn count_message(&self, role: &'static str) {
        if let Some(root) = &self.0 {
            root.messages.fetch_add(1, Ordering::Relaxed);
            root.telemetry
                .count(Count::Messages, root.labels.iter().cloned().chain([KeyValue::new(names::MESSAGE_ROLE, role)]));
        }
    }

    fn count_tool_call(&self, labels: &[KeyValue]) {
        if let Some(root) = &self.0 {
            root.tool_calls.fetch_add(1, Ordering::Relaxed);
            root.telemetry.count(Count::ToolCalls, root.labels.iter().chain(labels).cloned());
        }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.span.set([
            KeyValue::new(names::MESSAGE_COUNT, *self.messages.get_mut()),
            KeyValue::new(names::TOOL_COUNT, *self.tool_calls.get_mut()),
        ]);
        self.span.end();
        self.telemetry.measure(Measure::Session, self.started.elapsed().as_secs_f64(), self.labels.clone());
    }
}

/// What spans say about the agent.
pub(crate) struct Subject {
    name: String,
    instructions: String,
    model: ModelConfig,
}

impl Subject {
    pub(crate) fn of(project: &Project) -> Self {
        Self {
            name: project.agent.name.clone(),
            instructions: project.prompt.text.clone(),
            model: project.agent.model.clone(),
        }
    }

    /// The attributes that an operation's span and its metrics share.
    fn labels(&self, operation: &'static str, model: &str) -> Vec<KeyValue> {
        let provider = names::provider(&self.model.provider);
        let texts = [
            (names::PROVIDER, provider),
            (names::SYSTEM, provider),
            (names::REQUEST_MODEL, model),
            (names::AGENT_NAME, &self.name),
        ];
        let texts = texts.map(|(key, text)| KeyValue::new(key, text.to_owned()));
        [KeyValue::new(names::OPERATION, operation)].into_iter().chain(texts).collect()
    }

    /// Only what the file states: a backend may leave a default unsent.
    fn request_settings(&self) -> impl Iterator<Item = KeyValue> {
        let ModelConfig { temperature, top_p, max_tokens, .. } = self.model;
        let settings = [
            temperature.map(|value| KeyValue::new(names::REQUEST_TEMPERATURE, value)),
            top_p.map(|value| KeyValue::new(names::REQUEST_TOP_P, value)),
            max_tokens.map(|value| KeyValue::new(names::REQUEST_MAX_TOKENS, i64::from(value))),
        ];
        settings.into_iter().flatten()
    }
}
