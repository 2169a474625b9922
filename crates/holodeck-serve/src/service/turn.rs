//! One turn: take the conversation, ask the agent, store what was said, and only then tell the client.

use std::sync::{Arc, Mutex};

use holodeck_core::agent::FileKind;
use holodeck_core::{AssistantMessage, BackendError, CancellationToken, ErrorKind, Event, Message, UserMessage};
use holodeck_knowledge::attach;
use holodeck_runtime::{AgentRuntime, Direct, KeptChat, Session, SessionTrace, without_content};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::relay::Relay;
use super::{Answer, Delivery, EarlierMessage, HistorySource, Service, TurnRequest, Update};
use crate::problem::{Kind, Problem};
use crate::store::{Claim, Key};
use crate::upload::UserInput;
use crate::{MIB, lock};

/// Past this size a conversation forgets its oldest exchanges.
const MAX_CONVERSATION_BYTES: usize = 64 * MIB;

pub(super) struct Turn {
    pub(super) service: Arc<Service>,
    pub(super) cancel: CancellationToken,
    pub(super) updates: mpsc::UnboundedSender<Update>,
}

/// What the agent is asked with.
struct Ready {
    chat: KeptChat,
    input: UserMessage,
}

impl Turn {
    pub(super) async fn run(
        self,
        turn: TurnRequest,
        permit: OwnedSemaphorePermit,
        begun: oneshot::Sender<Result<(), Problem>>,
    ) {
        let TurnRequest { caller, id, history, input, delivery } = turn;
        let service = &*self.service;
        let parent = caller.trace.as_ref().map(|(parent, state)| (parent.as_str(), state.as_str()));
        let trace = SessionTrace::request(&service.telemetry, service.name(), &id, parent);
        let runtime = service.runtime();

        let (key, mut claim) = (Key { owner: caller.owner.clone(), id }, None);
        let Ready { mut chat, input } = match self.prepare(&key, history, input, &runtime, &mut claim).await {
            Ok(ready) => ready,
            Err(problem) => {
                release(claim).await;
                drop(permit);
                return drop(begun.send(Err(self.failed(problem, &trace))));
            }
        };
        drop(begun.send(Ok(())));

        let _slot = self.cancel.run_until_cancelled(service.backend_slots.acquire()).await;
        let (mut session, spent_before) = (None, chat.spent_usd);
        let answered = self.answer(&runtime, &mut session, &mut chat, input, delivery, &trace).await;
        let outcome = match (answered, claim) {
            (Ok(answer), Some(claim)) => claim.commit(chat).await.map(|()| answer),
            // A turn that failed has still spent of the conversation's budget.
            (Err(problem), Some(claim)) if runtime.budget_usd().is_some() && chat.spent_usd > spent_before => {
                claim.commit(chat).await.and(Err(problem))
            }
            (answered, claim) => {
                release(claim).await;
                answered
            }
        };
        // A client that asks again at once must find room.
        drop((permit, caller));
        drop(self.updates.send(Update::Ended(outcome.map_err(|problem| self.failed(problem, &trace)))));
        if let Some(session) = session {
            session.close().await;
        }
    }

    async fn prepare<'a>(
        &'a self,
        key: &Key,
        history: HistorySource,
        input: UserInput,
        runtime: &AgentRuntime,
        claim: &mut Option<Box<dyn Claim + 'a>>,
    ) -> Result<Ready, Problem> {
        let mut room = self.service.limits.upload_bytes;
        let mut chat = match history {
            HistorySource::Kept(copy) => {
                let (held, mut chat) = self.service.store.claim(key, &self.cancel).await?;
                *claim = Some(held);
                if chat.history.context().next().is_none() {
                    chat.history = self.given(copy, runtime, &mut room).await?.history;
                }
                chat
            }
            HistorySource::Given(earlier) => self.given(earlier, runtime, &mut room).await?,
        };
        chat.history.shrink(MAX_CONVERSATION_BYTES);
        Ok(Ready { chat, input: self.compose(input, runtime, &mut room).await? })
    }

    async fn given(
        &self,
        earlier: Vec<EarlierMessage>,
        runtime: &AgentRuntime,
        room: &mut usize,
    ) -> Result<KeptChat, Problem> {
        let max_messages = self.service.limits.messages;
        let unseen = earlier.len().saturating_sub(max_messages.max(2));
        let mut messages = Vec::new();
        // Some models refuse a history that starts with their own words, such as a front end's greeting.
        for message in
            earlier.into_iter().skip(unseen).skip_while(|input| matches!(input, EarlierMessage::Assistant(_)))
        {
            messages.push(match message {
                EarlierMessage::User(input) => Message::User(self.compose(input, runtime, room).await?),
                EarlierMessage::Assistant(text) => Message::Assistant(AssistantMessage::new(text, Vec::new())),
            });
        }
        let mut chat = KeptChat::new(max_messages);
        let exchanges = messages.chunk_by(|_, next| !matches!(next, Message::User(_)));
        exchanges.for_each(|exchange| chat.history.push(exchange.to_vec()));
        Ok(chat)
    }

    /// `room` is how many more bytes of files the request may have.
    async fn compose(
        &self,
        input: UserInput,
        runtime: &AgentRuntime,
        room: &mut usize,
    ) -> Result<UserMessage, Problem> {
        let Service { project, limits, conversions, .. } = &*self.service;
        let mut message = UserMessage::default();
        for file in input.files {
            *room = room.checked_sub(file.bytes.len()).ok_or_else(|| {
                Problem::bad_request(format!(
                    "the files are larger than the limit of {} MiB in all",
                    limits.upload_bytes / MIB
                ))
            })?;
            if file.kind == FileKind::Image && !runtime.takes_images() {
                return Err(Problem::bad_request(format!(
                    "{} is an image, and this agent's model takes none",
                    file.name
                )));
            }
            let _slot = self.cancel.run_until_cancelled(conversions.acquire()).await.ok_or_else(Problem::cancelled)?;
            let converted = attach::upload(file.name, file.bytes, file.kind, project).await;
            converted.map_err(Problem::bad_request)?.add_to(&mut message);
        }
        message.text += &input.text;
        Ok(message)
    }

    /// Asks the agent, and adds the exchange to `chat`. The caller closes `session`.
    async fn answer<'r>(
        &self,
        runtime: &'r AgentRuntime,
        session: &mut Option<Session<'r>>,
        chat: &mut KeptChat,
        input: UserMessage,
        delivery: Delivery,
        trace: &SessionTrace,
    ) -> Result<Answer, Problem> {
        if let Some(budget) = runtime.budget_usd().filter(|budget| chat.spent_usd > *budget) {
            let cause = format!("the conversation has cost more than `max_budget_usd` of ${budget}; start a new one");
            return Err(Problem::from(&BackendError::new(ErrorKind::LimitReached, cause)));
        }
        let opening = runtime.open(chat.history.context().cloned().collect(), &Direct, trace);
        let opened = self.cancel.run_until_cancelled(opening).await.ok_or_else(Problem::cancelled)?;
        let session = session.insert(opened.map_err(|error| self.unanswered(&error))?);

        let Service { project, redactor, .. } = &*self.service;
        let stop = self.cancel.child_token();
        let is_held = project.response_format.is_some();
        let relay = Arc::new(Mutex::new(Relay::new(self.updates.clone(), redactor, delivery, is_held, stop.clone())));
        let listener = relay.clone();
        let mut turn = session.streamed_turn(input, &stop, move |event: Event<'_>| lock(&listener).on(event)).await;

        let mut relay = lock(&relay);
        chat.spent_usd += turn.cost_usd.seen().unwrap_or(&0.0);
        if self.cancel.is_cancelled() {
            return Err(Problem::cancelled());
        }
        if let Some(error) = relay.take_failure().or(turn.error.take()) {
            return Err(self.unanswered(&error));
        }
        relay.finish(turn.text());
        chat.history.push(std::mem::take(&mut turn.messages));
        chat.history.shrink(MAX_CONVERSATION_BYTES);
        Ok(Answer {
            text: redactor.text(turn.text()).into_owned(),
            is_truncated: turn.truncated,
            usage: turn.usage.complete().copied(),
            calls: turn.calls().iter().map(|record| relay.describe(record)).collect(),
            duration: turn.duration.seen().copied().unwrap_or_default(),
        })
    }

    /// Tells the operator too, unless the provider's words may quote the conversation.
    fn unanswered(&self, error: &BackendError) -> Problem {
        let cause = without_content(error).map_or_else(|| error.to_string(), str::to_owned);
        self.service.notices.warn(format!("a turn failed: {cause}"));
        error.into()
    }

    fn failed(&self, problem: Problem, trace: &SessionTrace) -> Problem {
        if matches!(problem.kind, Kind::Backend { .. } | Kind::Conflict | Kind::Unavailable | Kind::Internal) {
            let code = if self.cancel.is_cancelled() { "cancelled" } else { problem.code() };
            trace.span().fail(code, "the turn was not answered");
        }
        Problem::new(problem.kind, self.service.redactor.text(&problem.message))
    }
}

async fn release(claim: Option<Box<dyn Claim + '_>>) {
    if let Some(claim) = claim {
        claim.release().await;
    }
}
