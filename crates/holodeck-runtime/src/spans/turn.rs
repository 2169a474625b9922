//! The spans of one turn, made from its events, so that they are the same on every backend.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use holodeck_core::{
    AssistantMessage, BackendError, CallStatus, Event, FinishReason, Message, ModelCall, Redactor, ToolCall,
    ToolMessage, ToolRecord, ToolSpec, Turn, Usage,
};
use holodeck_telemetry::{KeyValue, Measure, Span, SpanKind, Telemetry, names};
use serde_json::{Value, json};

use super::{SessionTrace, Subject, content};
use crate::error::without_content;
use crate::history::arguments_in;
use crate::text::millis;
use holodeck_mcp::mocking::bare_tool_name;

pub(crate) struct TurnTrace {
    session: SessionTrace,
    telemetry: Telemetry,
    subject: Arc<Subject>,
    pub(crate) span: Span,
    input: Message,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the next model call is sent. Empty unless content is recorded.
    messages: Vec<Message>,
    /// Knows the credentials among the arguments of the calls so far.
    credentials: Redactor,
    /// The latest. It stays open after its answer, since its tool calls are announced later.
    model_call: Option<ModelSpan>,
    tools: Vec<ToolSpan>,
    results: Vec<Message>,
}

struct ModelSpan {
    span: Span,
    labels: Vec<KeyValue>,
    started: Instant,
    has_chunk: bool,
    /// Its text is gathered before it is masked, so a secret split across chunks is found.
    said: AssistantMessage,
    ended: Option<SystemTime>,
    /// `None` unless it was answered.
    finish_reason: Option<FinishReason>,
}

struct ToolSpan {
    span: Span,
    call: ToolCall,
    started: Instant,
    is_claimed: bool,
}

impl TurnTrace {
    /// There is none while neither telemetry nor a log is on.
    pub(crate) fn start(
        session: &SessionTrace,
        subject: &Arc<Subject>,
        history: &[Message],
        input: &str,
    ) -> Option<Arc<Self>> {
        if session.0.is_none() && !tracing::enabled!(tracing::Level::ERROR) {
            return None;
        }
        let span = session.span().child(format_args!("invoke_agent {}", subject.name), SpanKind::Internal);
        span.set(subject.labels("invoke_agent", &subject.model.name).into_iter().chain(session.conversation_id()));
        span.in_scope(|| tracing::debug!(agent = subject.name, characters = input.chars().count(), "turn started"));
        session.count_message("user");
        let (input, mut state) = (Message::User(input.into()), State::default());
        if span.takes_content() {
            state.credentials = Redactor::default().with_arguments(arguments_in(history));
            state.messages = history.iter().chain([&input]).cloned().collect();
        }
        Some(Arc::new(Self {
            session: session.clone(),
            telemetry: session.telemetry(),
            subject: subject.clone(),
            span,
            input,
            state: state.into(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn on(&self, event: Event<'_>) {
        let state = &mut *self.state();
        match (event, state.model_call.as_mut().filter(|call| call.ended.is_none())) {
            (Event::ModelCallStarted(model), _) => self.start_model_call(model, state),
            (Event::Text(text), Some(call)) => {
                self.note_chunk(call);
                if call.span.takes_content() {
                    call.said.text.push_str(text);
                }
            }
            (Event::Reasoning(_), Some(call)) => self.note_chunk(call),
            (Event::ModelCallFinished(answer), Some(call)) => self.model_answered(call, answer),
            (Event::ModelCallFailed(error), Some(call)) => self.model_failed(call, error),
            (Event::ToolCallStarted(call), _) => self.start_tool(call, state),
            (Event::ToolCallFinished(record), _) => self.tool_answered(record, state),
            _ => {}
        }
    }

    fn start_model_call(&self, model: &str, state: &mut State) {
        self.close_model_call(state);
        let span = self.span.child(format_args!("chat {model}"), SpanKind::Client);
        let labels = self.subject.labels("chat", model);
        span.set(labels.iter().cloned().chain(self.subject.request_settings()).chain(self.session.conversation_id()));
        let (started, said) = (Instant::now(), AssistantMessage::default());
        state.model_call =
            Some(ModelSpan { span, labels, started, has_chunk: false, said, ended: None, finish_reason: None });
    }

    fn note_chunk(&self, call: &mut ModelSpan) {
        if !std::mem::replace(&mut call.has_chunk, true) {
            let seconds = call.started.elapsed().as_secs_f64();
            call.span.set([KeyValue::new(names::TIME_TO_FIRST_CHUNK, seconds)]);
            self.telemetry.measure(Measure::FirstChunk, seconds, call.labels.clone());
        }
    }

    fn model_answered(&self, call: &mut ModelSpan, answer: &ModelCall) {
        (call.ended, call.finish_reason) = (Some(SystemTime::now()), Some(answer.finish_reason));
        let model = answer.response_model.clone().map(|model| KeyValue::new(names::RESPONSE_MODEL, model));
        let id = answer.response_id.clone().map(|id| KeyValue::new(names::RESPONSE_ID, id));
        call.span.set(model.iter().cloned().chain(id).chain(token_counts(answer.usage)));
        call.labels.extend(model);
        self.telemetry.measure(Measure::ModelCall, answer.duration.as_secs_f64(), call.labels.clone());
        for (kind, tokens) in
            answer.usage.iter().flat_map(|usage| [("input", usage.prompt_tokens), ("output", usage.completion_tokens)])
        {
            let labels = call.labels.iter().cloned().chain([KeyValue::new(names::TOKEN_TYPE, kind)]);
            self.telemetry.measure(Measure::Tokens, tokens as f64, labels);
        }
        call.span.in_scope(|| {
            tracing::debug!(model = answer.model, duration_ms = millis(answer.duration), "model answered")
        });
    }

    fn model_failed(&self, call: &mut ModelSpan, error: &BackendError) {
        call.ended = Some(SystemTime::now());
        let (kind, cause) = self.describe(error);
        call.span.fail(kind, &cause);
        let labels = call.labels.iter().cloned().chain([KeyValue::new(names::ERROR_TYPE, kind)]);
        self.telemetry.measure(Measure::ModelCall, call.started.elapsed().as_secs_f64(), labels);
        call.span.in_scope(|| tracing::warn!(error = kind, "model call failed: {cause}"));
    }

    fn close_model_call(&self, state: &mut State) {
        let State { messages, credentials, model_call, results, .. } = state;
        let Some(ModelSpan { span, said, ended, finish_reason, .. }) = model_call.take() else { return };
        span.set_content(names::SYSTEM_INSTRUCTIONS, credentials, || {
            json!([content::text_part(&self.subject.instructions)])
        });
        span.set_content(names::INPUT_MESSAGES, credentials, || content::input(messages));
        if let Some(reason) = finish_reason {
            let reason = match reason {
                FinishReason::Length => "length",
                _ if said.tool_calls.is_empty() => "stop",
                _ => "tool_call",
            };
            let said = Message::Assistant(said);
            span.set_list(names::FINISH_REASONS, reason);
            span.set_content(names::OUTPUT_MESSAGES, credentials, || content::output(&said, reason));
            messages.extend(span.takes_content().then_some(said));
        }
        messages.append(results);
        span.end_at(ended.unwrap_or_else(SystemTime::now));
    }

    fn start_tool(&self, call: &ToolCall, state: &mut State) {
        let name = bare_tool_name(&call.name);
        let span = self.span.child(format_args!("execute_tool {name}"), SpanKind::Internal);
        let texts = [
            (names::OPERATION, "execute_tool"),
            (names::TOOL_NAME, name),
            (names::TOOL_TYPE, "function"),
            (names::TOOL_CALL_ID, &call.id),
        ];
        span.set(
            texts
                .map(|(key, text)| KeyValue::new(key, text.to_owned()))
                .into_iter()
                .chain(self.session.conversation_id()),
        );
        if span.takes_content() {
            state.credentials = state.credentials.with_arguments(call.parsed_arguments());
        }
        span.set_content(names::TOOL_ARGUMENTS, &state.credentials, || content::arguments(call));
        state.model_call.iter_mut().for_each(|asking| asking.said.tool_calls.push(call.clone()));
        state.tools.push(ToolSpan { span, call: call.clone(), started: Instant::now(), is_claimed: false });
    }

    /// The span of the call that is about to run. A tool host is not told the call's id.
    pub(crate) fn claim(&self, tool: &ToolSpec, arguments: &Value) -> Option<Span> {
        let mut state = self.state();
        let own_name = tool.origin.as_ref().and_then(|origin| origin.server_tool.as_deref());
        let mut fitting: Vec<_> = state
            .tools
            .iter_mut()
            .filter(|open| !open.is_claimed && open.call.parsed_arguments().is_ok_and(|it| it == *arguments))
            .collect();
        fitting.sort_by_key(|open| open.call.name != tool.name && Some(bare_tool_name(&open.call.name)) != own_name);
        let open = fitting.into_iter().next()?;
        open.is_claimed = true;
        Some(open.span.clone())
    }

    fn tool_answered(&self, record: &ToolRecord, state: &mut State) {
        let Some(index) = state.tools.iter().position(|open| open.call.id == record.call.id) else { return };
        let open = state.tools.remove(index);
        open.span.set_content(names::TOOL_RESULT, &state.credentials, || record.output.text.as_str().into());
        if open.span.takes_content() {
            state.results.push(Message::Tool(ToolMessage::new(&record.call, record.output.clone())));
        }
        let failure = match record.output.status {
            CallStatus::Ok => None,
            CallStatus::Fault => Some(("tool_fault", "the tool could not answer")),
            CallStatus::Rejected => Some(("rejected", "the call never ran")),
            _ => Some(("tool_error", "the tool answered with an error")),
        };
        self.close_tool(&open, failure);
    }

    fn close_tool(&self, open: &ToolSpan, failure: Option<(&'static str, &str)>) {
        let (tool, duration) = (bare_tool_name(&open.call.name), open.started.elapsed());
        // A model can invent any number of names, and each would be a time series.
        let label = if matches!(failure, Some(("rejected", _))) { "_OTHER" } else { tool };
        let mut labels = vec![KeyValue::new(names::TOOL_NAME, label.to_owned())];
        open.span.in_scope(|| match failure {
            None => tracing::info!(tool, duration_ms = millis(duration), "tool answered"),
            Some((kind, cause)) => {
                tracing::warn!(tool, error = kind, "{cause}");
                open.span.fail(kind, cause);
                labels.push(KeyValue::new(names::ERROR_TYPE, kind));
            }
        });
        self.session.count_tool_call(&labels);
        self.telemetry.measure(Measure::Tool, duration.as_secs_f64(), labels);
        open.span.end();
    }

    pub(crate) fn finish(&self, turn: &Turn) {
        let state = &mut *self.state();
        if let (Some(call), Some(error)) = (state.model_call.as_mut().filter(|call| call.ended.is_none()), &turn.error)
        {
            self.model_failed(call, error);
        }
        self.close_model_call(state);
        state
            .tools
            .drain(..)
            .for_each(|open| self.close_tool(&open, Some(("cancelled", "the turn ended before the tool answered"))));

        let (span, credentials) = (&self.span, &state.credentials);
        let mut labels = self.subject.labels("invoke_agent", &self.subject.model.name);
        span.set_content(names::INPUT_MESSAGES, credentials, || content::input(std::slice::from_ref(&self.input)));
        let duration = turn.duration.seen().copied().unwrap_or_default();
        let (agent, duration_ms, tool_calls) = (&*self.subject.name, millis(duration), turn.calls().len());
        match &turn.error {
            None => {
                self.session.count_message("assistant");
                span.set(
                    token_counts(turn.usage.complete().copied())
                        .chain(turn.cost_usd.complete().map(|cost| KeyValue::new(names::COST_USD, *cost))),
                );
                span.set_content(names::OUTPUT_MESSAGES, credentials, || {
                    let reply = Message::Assistant(AssistantMessage::new(turn.text(), Vec::new()));
                    content::output(&reply, if turn.truncated { "length" } else { "stop" })
                });
                span.in_scope(|| tracing::info!(agent, duration_ms, tool_calls, "turn finished"));
            }
            Some(error) => {
                let (kind, cause) = self.describe(error);
                span.fail(kind, &cause);
                labels.push(KeyValue::new(names::ERROR_TYPE, kind));
                span.in_scope(|| tracing::error!(agent, duration_ms, error = kind, "turn failed: {cause}"));
            }
        }
        self.telemetry.measure(Measure::Turn, duration.as_secs_f64(), labels);
        span.end();
    }

    /// The `error.type`, and the message unless it may quote the conversation.
    fn describe(&self, error: &BackendError) -> (&'static str, String) {
        let safe = without_content(error).filter(|_| !self.telemetry.captures_content());
        (error.kind().as_str(), safe.map_or_else(|| error.to_string(), str::to_owned))
    }
}

fn token_counts(usage: Option<Usage>) -> impl Iterator<Item = KeyValue> {
    let counts = usage.into_iter().flat_map(|usage| {
        let cached = [
            (names::CACHE_READ_TOKENS, usage.cache_read_tokens),
            (names::CACHE_CREATION_TOKENS, usage.cache_creation_tokens),
        ];
        let all = [(names::INPUT_TOKENS, usage.prompt_tokens), (names::OUTPUT_TOKENS, usage.completion_tokens)];
        all.into_iter().chain(cached.into_iter().filter(|(_, tokens)| *tokens > 0))
    });
    counts.map(|(key, tokens)| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX)))
}
