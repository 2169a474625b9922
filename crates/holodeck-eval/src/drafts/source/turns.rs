//! Puts what was said, one message after another, into turns.

use holodeck_core::api_items::Item;
use holodeck_core::notation::as_text;
use holodeck_core::{
    CallStatus, Message, Observed, ToolCall, ToolOutput, ToolRecord, Transcript, Turn,
};

/// How HoloDeck starts the text of an attached file.
const ATTACHED: &str = "File: ";

#[derive(Default)]
pub(super) struct Turns(Vec<Exchange>);

#[derive(Default)]
struct Exchange {
    input: Vec<String>,
    commentary: Vec<String>,
    /// What the agent has said since its last call.
    reply: Vec<String>,
    calls: Vec<ToolRecord>,
    has_files: bool,
    has_unread_calls: bool,
}

impl Turns {
    pub(super) fn add_message(&mut self, message: &Message) {
        match message {
            Message::User(said) => {
                self.add_input(&said.text);
                if !said.images.is_empty() || said.text.starts_with(ATTACHED) {
                    self.note_files();
                }
            }
            Message::Assistant(said) => {
                self.add_reply(&said.text);
                said.tool_calls
                    .iter()
                    .for_each(|it| self.add_call(it.clone()));
            }
            Message::Tool(result) => self.add_result(&result.call_id, result.output.clone()),
            _ => {}
        }
    }

    pub(super) fn add_item(&mut self, item: &Item) {
        match item {
            Item::User(text) => self.add_input(text),
            Item::Assistant(text) => self.add_reply(text),
            Item::Call(call) => {
                self.add_call(ToolCall::new(
                    &call.id,
                    &call.name,
                    as_text(&call.arguments),
                ));
            }
            Item::Result(result) if result.is_error => {
                self.add_result(&result.id, ToolOutput::error(&result.text));
            }
            Item::Result(result) => self.add_result(&result.id, ToolOutput::ok(&result.text)),
            Item::Reference(_) => self.note_unread_calls(),
            Item::System(_) | Item::Reminder(_) => {}
        }
    }

    /// The user's latest message came with files.
    pub(super) fn note_files(&mut self) {
        self.latest().has_files = true;
    }

    /// The latest turn has calls that are not known, or that a provider ran itself.
    pub(super) fn note_unread_calls(&mut self) {
        self.latest().has_unread_calls = true;
    }

    pub(super) fn finish(self) -> Transcript {
        let mut transcript = Transcript::default();
        transcript.turns = self.0.into_iter().map(Turn::from).collect();
        transcript
    }

    fn latest(&mut self) -> &mut Exchange {
        if self.0.is_empty() {
            self.0.push(Exchange::default());
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }

    /// Messages with no answer between them are one input.
    fn add_input(&mut self, text: &str) {
        let latest = self.latest();
        if !latest.reply.is_empty() || !latest.calls.is_empty() {
            self.0.push(Exchange::default());
        }
        self.latest().input.push(text.to_owned());
    }

    fn add_reply(&mut self, text: &str) {
        self.latest().reply.push(text.to_owned());
    }

    fn add_call(&mut self, call: ToolCall) {
        let latest = self.latest();
        latest.commentary.append(&mut latest.reply);
        let open = ToolOutput::new(CallStatus::Unknown, "");
        latest.calls.push(ToolRecord::new(call, None, open));
    }

    /// Ids may repeat, so it answers the first open call of its id in the latest turn that has one.
    fn add_result(&mut self, id: &str, output: ToolOutput) {
        let is_open = |it: &&mut ToolRecord| {
            it.output.status == CallStatus::Unknown && (it.call.id == id || id.is_empty())
        };
        let mut turns = self.0.iter_mut().rev();
        match turns.find_map(|turn| turn.calls.iter_mut().find(is_open)) {
            Some(record) => record.output = output,
            None => self.note_unread_calls(),
        }
    }
}

impl From<Exchange> for Turn {
    fn from(exchange: Exchange) -> Self {
        let mut turn = Self::new(exchange.input.join("\n\n"));
        turn.attachments = Observed::new(Vec::new(), !exchange.has_files);
        turn.reply = (!exchange.reply.is_empty())
            .then(|| exchange.reply.join("\n\n"))
            .into();
        turn.commentary = Observed::Complete(exchange.commentary);
        turn.tool_calls = Observed::new(exchange.calls, !exchange.has_unread_calls);
        turn
    }
}
