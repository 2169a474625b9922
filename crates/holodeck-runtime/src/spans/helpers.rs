//! The spans of the models that work for an agent or its tests, such as judges and embedders.
//!
//! They hold no content. A judge's prompt quotes tool calls as text, where a credential among their
//! arguments could not be found to be masked.

use std::sync::Arc;
use std::time::Duration;

use holodeck_core::{
    AgentBackend, AroundTurn, BackendConfig, BackendError, BackendSelector, Conversation, Embedder,
    EmbedderConfig, Event, FinishReason, HelperObserver, Project, TurnContext, TurnOutcome,
    UserMessage, async_trait,
};
use holodeck_telemetry::{Span, Telemetry, names};
use parking_lot::Mutex;

use super::Subject;
use super::model::{EMBEDDINGS, ModelSpan};

/// `selector`, with a span for each call of a helper model that it builds for `project`, under the span in scope.
pub fn traced(
    selector: &BackendSelector,
    telemetry: &Telemetry,
    project: &Project,
) -> BackendSelector {
    if !telemetry.is_enabled() {
        return selector.clone();
    }
    selector.observed_by(Arc::new(Tracer {
        telemetry: telemetry.of_variant(project.variant.as_deref()),
        agent: project.agent.name.clone(),
    }))
}

struct Tracer {
    telemetry: Telemetry,
    agent: String,
}

impl Tracer {
    fn of(&self, role: &'static str, config: &BackendConfig) -> Traced {
        Traced {
            telemetry: self.telemetry.clone(),
            subject: Arc::new(Subject::helper(&self.agent, role, &config.model)),
        }
    }
}

impl HelperObserver for Tracer {
    fn backend(
        &self,
        inner: Arc<dyn AgentBackend>,
        config: &BackendConfig,
    ) -> Arc<dyn AgentBackend> {
        let role = config.role.unwrap_or_default();
        self.of(role, config).around(inner)
    }

    fn embedder(&self, inner: Arc<dyn Embedder>, config: &EmbedderConfig) -> Arc<dyn Embedder> {
        let traced = self.of("embedder", &config.connection);
        Arc::new(TracedEmbedder { inner, traced })
    }
}

struct Traced {
    telemetry: Telemetry,
    subject: Arc<Subject>,
}

impl Traced {
    /// A copy of `context` whose model calls are traced.
    fn listen(&self, operation: &'static str, context: &TurnContext) -> (Arc<Calls>, TurnContext) {
        let calls = Arc::new(Calls {
            telemetry: self.telemetry.clone(),
            subject: self.subject.clone(),
            parent: self.telemetry.current(),
            operation,
            running: Mutex::default(),
        });
        // A backend may keep the context for longer than the call.
        let listener = Arc::downgrade(&calls);
        let context = context.clone().with_listener(move |event| {
            if let Some(calls) = listener.upgrade() {
                calls.on(event);
            }
        });
        (calls, context)
    }
}

impl AroundTurn for Traced {
    async fn turn(
        &self,
        inner: &mut dyn Conversation,
        input: UserMessage,
        context: &TurnContext,
    ) -> Result<TurnOutcome, BackendError> {
        let (calls, context) = self.listen("chat", context);
        let outcome = inner.turn(input, &context).await;
        outcome.inspect_err(|error| calls.fail(error))
    }
}

struct TracedEmbedder {
    inner: Arc<dyn Embedder>,
    traced: Traced,
}

#[async_trait]
impl Embedder for TracedEmbedder {
    fn identity(&self) -> &str {
        self.inner.identity()
    }

    fn max_tokens(&self) -> Option<u32> {
        self.inner.max_tokens()
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        let (_calls, context) = self.traced.listen(EMBEDDINGS, &TurnContext::default());
        self.inner.embed_in(texts, &context).await
    }
}

/// The model calls that answer one question.
struct Calls {
    telemetry: Telemetry,
    subject: Arc<Subject>,
    parent: Span,
    operation: &'static str,
    running: Mutex<Option<ModelSpan>>,
}

impl Calls {
    fn on(&self, event: Event<'_>) {
        match event {
            Event::ModelCallStarted(model) => {
                *self.running.lock() = Some(self.start(model, Duration::ZERO));
            }
            Event::Text(_) | Event::Reasoning(_) => {
                self.running
                    .lock()
                    .iter_mut()
                    .for_each(ModelSpan::note_chunk);
            }
            Event::ModelCallFinished(answer) => {
                let call = self.running.lock().take();
                let mut call = call.unwrap_or_else(|| self.start(&answer.model, answer.duration));
                call.answered(answer);
                if self.operation != EMBEDDINGS {
                    let is_cut = answer.finish_reason == FinishReason::Length;
                    let reason = if is_cut { "length" } else { "stop" };
                    call.span.set_list(names::FINISH_REASONS, reason);
                }
                call.span.end();
            }
            Event::ModelCallFailed(error) => self.fail(error),
            _ => {}
        }
    }

    fn start(&self, model: &str, age: Duration) -> ModelSpan {
        let name = (self.operation, model);
        let call = ModelSpan::start(&self.telemetry, &self.parent, &self.subject, name, age);
        if self.operation != EMBEDDINGS {
            call.span.set(self.subject.request_settings());
        }
        call
    }

    fn fail(&self, error: &BackendError) {
        let running = self.running.lock().take();
        if let Some(mut call) = running {
            call.failed(error);
            call.span.end();
        }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.fail(&BackendError::cancelled());
    }
}
