//! A client's copy of a conversation, beside the stored one.

use holodeck_core::{CallStatus, Message, Redactor, ToolMessage, ToolOutput, UserMessage};
use holodeck_knowledge::attach::Attachment;
use holodeck_runtime::{AgentRuntime, History};

use super::Client;
use crate::problem::{Kind, Problem};

/// A turn cannot go on from a result, since its call is not known.
pub(crate) const UNKNOWN_CALL: Kind = Kind::Invalid("call_id");

/// The most calls that are taken from a client's own account.
pub(super) const MAX_CALLS: usize = 1000;

type Exchange = Vec<Message>;

/// What is known of a conversation as a turn begins.
pub(super) struct Past {
    pub(super) stored: History,
    /// The client's exchanges before the latest.
    pub(super) given: History,
    /// `given` is the client's copy of `stored`. Otherwise it follows that.
    pub(super) is_copy: bool,
    /// The client and the store may each have had secrets masked.
    pub(super) redactor: Redactor,
}

impl Past {
    /// The history to go on from, with the client's results in it. `input` is the latest
    /// message, if the client sent it: its own text, and the whole.
    pub(super) fn history(
        mut self,
        client: &Client,
        input: Option<(&str, &UserMessage)>,
        runtime: &AgentRuntime,
    ) -> Result<History, Problem> {
        let mut history = History::new(self.stored.max_messages());
        let mut stored = std::mem::replace(&mut self.stored, History::new(0)).into_exchanges();
        let mut resumed = None;
        if client.resumes {
            let found = self.take_resumed(&mut stored, client, input.map(|it| it.0));
            let exchange = found.or_else(|| rebuilt(client, input?.1));
            let message = "the last result answers no call that is known here; send a new message";
            resumed = Some(exchange.ok_or_else(|| Problem::new(UNKNOWN_CALL, message))?);
        }
        if self.is_copy {
            stored = self.reconciled(stored);
        } else {
            stored.extend_from_slice(self.given.exchanges());
        }
        stored.extend(resumed);
        self.add_results(&mut stored, client, runtime);
        stored.into_iter().for_each(|it| history.push(it));
        Ok(history)
    }

    fn shown(&self, text: &str) -> String {
        self.redactor.text(text.trim()).into_owned()
    }

    /// The client's exchanges. Each that the server has too is taken from there, with its files and tool calls.
    /// One that got no answer is left out, as a turn that fails is.
    fn reconciled(&self, mut stored: Vec<Exchange>) -> Vec<Exchange> {
        let shown = |exchange: &Exchange| ends(exchange).map(|text| self.shown(text));
        let known = |exchange: &Exchange| (shown(exchange), exchange.len() > 2);
        let (mut history, mut texts) = (Vec::new(), Vec::from_iter(stored.iter().map(known)));
        for exchange in self.given.exchanges() {
            let [input, reply] = shown(exchange);
            // Some front ends join the words around tool calls into one message.
            let is_same = |([said, answered], has_calls): &([String; 2], bool)| {
                let is_no_edit = |before: &str| {
                    *has_calls || before.is_empty() || before.trim_end().ends_with("</think>")
                };
                reply
                    .strip_suffix(answered.as_str())
                    .is_some_and(is_no_edit)
                    && reply.is_empty() == answered.is_empty()
                    && is_with_files(said, &input)
            };
            match texts.iter().position(is_same) {
                Some(at) => {
                    texts.remove(at);
                    history.push(stored.remove(at));
                }
                None if input.is_empty() || reply.is_empty() => {}
                None => history.push(exchange.clone()),
            }
        }
        history
    }

    /// Cuts `stored` before the exchange that has the call of the client's last result, and gives
    /// that exchange as far as that call and the others of the same answer.
    fn take_resumed(
        &self,
        stored: &mut Vec<Exchange>,
        client: &Client,
        input: Option<&str>,
    ) -> Option<Exchange> {
        let id = self.shown(&client.results.last()?.0);
        let input = input.map(|text| self.shown(text));
        let is_it = |it: &Message| matches!(it, Message::Tool(it) if self.shown(&it.call_id) == id);
        let at = stored.iter().rposition(|exchange| {
            let is_asked = |input: &String| is_with_files(&self.shown(ends(exchange)[0]), input);
            exchange.iter().any(is_it) && input.as_ref().is_none_or(is_asked)
        })?;
        let mut exchange = stored.drain(at..).next()?;
        let call = exchange.iter().rposition(is_it)?;
        let results = exchange[call..].iter();
        let results = results.take_while(|it| matches!(it, Message::Tool(_)));
        let end = call + results.count();
        exchange.truncate(end);
        // The client may have changed a result since it first sent it.
        for message in exchange.iter_mut().rev() {
            let Message::Tool(call) = message else { break };
            let id = self.shown(&call.call_id);
            let mut results = client.results.iter().rev().take(MAX_CALLS);
            if client.runs(&call.name) && results.any(|it| self.shown(&it.0) == id) {
                call.output = ToolOutput::pending();
            }
        }
        Some(exchange)
    }

    /// A client answers only the calls that were left to it. Some models use one id again and
    /// again, so calls and results are paired from the last.
    fn add_results(&self, history: &mut [Exchange], client: &Client, runtime: &AgentRuntime) {
        // No more can be of use, and a request may have thousands.
        let latest = client
            .results
            .iter()
            .rev()
            .take(history.iter().map(Vec::len).sum());
        let mut results = Vec::from_iter(latest.map(|(id, output)| (self.shown(id), output)));
        for message in history.iter_mut().flatten().rev() {
            let Message::Tool(call) = message else {
                continue;
            };
            let id = self.shown(&call.call_id);
            if let Some(at) = results.iter().position(|result| result.0 == id) {
                let (_, output) = results.remove(at);
                if call.output.status == CallStatus::Unknown {
                    call.output = runtime.within_limit(output.clone());
                }
            }
        }
    }
}

/// The latest exchange from the client's own account, unless that has a call of one of the
/// agent's tools: the client is not believed on what those gave.
fn rebuilt(client: &Client, input: &UserMessage) -> Option<Exchange> {
    let calls = client.steps.iter().map(|it| it.tool_calls.len());
    if calls.sum::<usize>() > MAX_CALLS {
        return None;
    }
    let mut exchange = vec![Message::User(input.clone())];
    for said in client.steps.iter().filter(|it| !it.tool_calls.is_empty()) {
        exchange.push(Message::Assistant(said.clone()));
        for call in &said.tool_calls {
            client.tools.iter().find(|tool| tool.name == call.name)?;
            exchange.push(Message::Tool(ToolMessage::new(call, ToolOutput::pending())));
        }
    }
    let (id, _) = client.results.last()?;
    let is_it = |it: &Message| matches!(it, Message::Tool(it) if it.call_id == *id);
    exchange.iter().any(is_it).then_some(exchange)
}

/// Puts `context` ahead of the user's latest message.
pub(super) fn with_context(history: &mut [Message], context: &str) {
    let latest = history
        .iter_mut()
        .rfind(|it| matches!(it, Message::User(_)));
    if let Some(Message::User(said)) = latest {
        said.text.insert_str(0, context);
    }
}

/// Whether the last of the `stored` exchanges answers `input`.
pub(crate) fn has_answered(stored: &History, input: &str, redactor: &Redactor) -> bool {
    stored.exchanges().last().is_some_and(|last| {
        let [said, input] = [ends(last)[0], input].map(|text| redactor.text(text.trim()));
        is_with_files(&said, &input)
    })
}

/// Whether `said` is `input`, after the text of any files.
fn is_with_files(said: &str, input: &str) -> bool {
    let before = said.strip_suffix(input);
    let heading = Attachment::heading("");
    before.is_some_and(|files| files.is_empty() || files.starts_with(heading.trim_end()))
}

/// The user's words, and the agent's last.
fn ends(exchange: &[Message]) -> [&str; 2] {
    let input = match exchange.first() {
        Some(Message::User(said)) => said.text.as_str(),
        _ => "",
    };
    let reply = exchange.iter().rev().find_map(|message| match message {
        Message::Assistant(said) if !said.text.trim().is_empty() => Some(said.text.as_str()),
        _ => None,
    });
    [input, reply.unwrap_or_default()]
}
