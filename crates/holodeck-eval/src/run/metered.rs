//! The backends of a run, which report to the meter.

use std::sync::Arc;

use holodeck_core::{
    AroundTurn, BackendError, BackendSelector, Conversation, ErrorKind, Event, TurnContext,
    TurnOutcome, Usage, UserMessage,
};
use parking_lot::Mutex;

use super::meter::{Meter, Spent};

pub(crate) fn metered(selector: &BackendSelector, meter: &Arc<Meter>) -> BackendSelector {
    let meter = meter.clone();
    selector.for_run(Arc::new(move |inner, model| {
        let metered = Metered {
            meter: meter.clone(),
            model: match &*model.name {
                "" => "the target's model".into(),
                name => format!("the model `{name}`").into(),
            },
        };
        metered.around(inner)
    }))
}

struct Metered {
    meter: Arc<Meter>,
    model: Arc<str>,
}

impl AroundTurn for Metered {
    async fn turn(
        &self,
        inner: &mut dyn Conversation,
        input: UserMessage,
        context: &TurnContext,
    ) -> Result<TurnOutcome, BackendError> {
        if let Some(reason) = self.meter.refusal() {
            return Err(refused(reason));
        }
        let counted = Arc::new(Mutex::new(Spent::default()));
        let outcome = inner
            .turn(input, &self.watch(context, counted.clone()))
            .await;
        let outcome = outcome.map_err(|error| match self.meter.exhausted() {
            Some(reason) if error.kind() == ErrorKind::Cancelled => refused(reason),
            _ => error,
        })?;
        // Some backends know the price only now.
        let (counted, all) = (*counted.lock(), spent(outcome.usage, outcome.cost_usd));
        let (tokens, cost_usd) = (
            all.tokens.saturating_sub(counted.tokens),
            (all.cost_usd - counted.cost_usd).max(0.0),
        );
        self.meter.add(Spent { tokens, cost_usd });
        self.meter.note_unknown(
            &self.model,
            outcome.usage.is_some(),
            outcome.cost_usd.is_some(),
        );
        Ok(outcome)
    }
}

impl Metered {
    /// Counts each model call as it ends, and ends a turn that would go on past the budget.
    fn watch(&self, context: &TurnContext, counted: Arc<Mutex<Spent>>) -> TurnContext {
        let (meter, cancel) = (self.meter.clone(), context.cancellation().child_token());
        let mut context = context.clone();
        if meter.has_budget() {
            let meter = meter.clone();
            context = context.with_budget(move || meter.refusal().map(refused));
        }
        context
            .with_cancellation(cancel.clone())
            .with_listener(move |event| match event {
                Event::ModelCallFinished(call) => {
                    let more = spent(call.usage, call.cost_usd);
                    meter.add(more);
                    counted.lock().add(more);
                }
                Event::ToolCallStarted(_) | Event::ToolCallFinished(_) => {
                    // The tool may have written a file, which the journal has to know of.
                    meter.add(Spent::default());
                    if meter.refusal().is_some() {
                        cancel.cancel();
                    }
                }
                _ => {}
            })
    }
}

fn refused(reason: String) -> BackendError {
    BackendError::new(ErrorKind::LimitReached, reason)
}

fn spent(usage: Option<Usage>, cost_usd: Option<f64>) -> Spent {
    Spent {
        tokens: usage.map_or(0, |usage| usage.total_tokens()),
        cost_usd: cost_usd.unwrap_or_default(),
    }
}
