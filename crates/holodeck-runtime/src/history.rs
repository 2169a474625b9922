//! A conversation's past, and how much of it the model still sees.

use holodeck_core::{Image, Message, ToolCall};

/// Whole exchanges, oldest first. An exchange is a user's message and all that answered it,
/// so a tool call is never parted from its result.
#[derive(Debug, Clone)]
pub struct History {
    exchanges: Vec<Vec<Message>>,
    /// How many of the oldest exchanges have left the context.
    dropped: usize,
    max_messages: usize,
    has_warned: bool,
}

impl History {
    /// An empty history whose context holds `max_messages`. Tool calls and results count.
    pub fn new(max_messages: usize) -> Self {
        Self {
            exchanges: Vec::new(),
            dropped: 0,
            max_messages,
            has_warned: false,
        }
    }

    pub fn max_messages(&self) -> usize {
        self.max_messages
    }

    /// Every exchange, those that have left the context included.
    pub fn exchanges(&self) -> &[Vec<Message>] {
        &self.exchanges
    }

    pub fn into_exchanges(self) -> Vec<Vec<Message>> {
        self.exchanges
    }

    pub fn dropped(&self) -> usize {
        self.dropped
    }

    /// What the model sees.
    pub fn context(&self) -> impl Iterator<Item = &Message> {
        self.exchanges[self.dropped..].iter().flatten()
    }

    pub fn push(&mut self, exchange: Vec<Message>) {
        self.exchanges.push(exchange);
    }

    /// Adds to the latest exchange.
    pub fn extend_latest(&mut self, messages: Vec<Message>) {
        if let Some(latest) = self.exchanges.last_mut() {
            latest.extend(messages);
        }
    }

    /// The size of the context, the first time that it is asked for at 80% of the limit or more.
    pub fn take_warning(&mut self) -> Option<usize> {
        let count = self.context().count();
        let is_due =
            !self.has_warned && count.saturating_mul(5) >= self.max_messages.saturating_mul(4);
        self.has_warned |= is_due;
        is_due.then_some(count)
    }

    /// Drops the oldest exchanges until one more message fits, and returns how many that
    /// took. The latest always stays, since the next message usually refers to it.
    pub fn make_room(&mut self) -> usize {
        let (before, mut count) = (self.dropped, self.context().count());
        while count >= self.max_messages && self.dropped + 1 < self.exchanges.len() {
            count -= self.exchanges[self.dropped].len();
            self.dropped += 1;
        }
        self.dropped - before
    }

    /// Makes room, also within `max_bytes`, and forgets what has left the context.
    pub fn shrink(&mut self, max_bytes: usize) {
        self.make_room();
        let mut bytes = self.bytes();
        while bytes > max_bytes && self.dropped + 1 < self.exchanges.len() {
            let oldest = &self.exchanges[self.dropped];
            bytes -= oldest.iter().map(size_of_message).sum::<usize>();
            self.dropped += 1;
        }
        self.exchanges.drain(..std::mem::take(&mut self.dropped));
    }

    /// About how much memory the context takes.
    pub fn bytes(&self) -> usize {
        self.context().map(size_of_message).sum()
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.max_messages);
    }

    /// Removes what only the model that wrote it can read, before a change of model.
    pub fn forget_provider_data(&mut self) {
        for message in self.exchanges.iter_mut().flatten() {
            if let Message::Assistant(said) = message {
                said.provider_data = None;
                for call in &mut said.tool_calls {
                    call.provider_data = None;
                }
            }
        }
    }
}

fn size_of_message(message: &Message) -> usize {
    let size_of_images = |images: &[Image]| images.iter().map(|it| it.bytes.len()).sum::<usize>();
    let content = match message {
        Message::User(said) => said.text.len() + size_of_images(&said.images),
        Message::Assistant(said) => {
            let opaque = said.provider_data.iter().map(|data| data.to_string().len());
            let calls = said.tool_calls.iter().map(|call| call.arguments.len());
            said.text.len() + opaque.chain(calls).sum::<usize>()
        }
        Message::Tool(result) => result.output.text.len() + size_of_images(&result.output.images),
        _ => 0,
    };
    size_of::<Message>() + content
}

pub(crate) fn calls_in<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
) -> impl Iterator<Item = &'a ToolCall> {
    messages.into_iter().flat_map(|message| match message {
        Message::Assistant(said) => said.tool_calls.as_slice(),
        _ => &[],
    })
}

/// The arguments of those calls, where they are JSON.
pub(crate) fn arguments_in<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
) -> impl Iterator<Item = serde_json::Value> {
    calls_in(messages).filter_map(|call| call.parsed_arguments().ok())
}

#[cfg(test)]
mod tests {
    use holodeck_core::{AssistantMessage, ToolMessage, ToolOutput};

    use super::*;

    fn exchange(calls: usize) -> Vec<Message> {
        let rounds = (0..calls).flat_map(|index| {
            let call = ToolCall::new(index.to_string(), "tide", "{}");
            [
                Message::Assistant(AssistantMessage::new("", vec![call.clone()])),
                Message::Tool(ToolMessage::new(&call, ToolOutput::ok("4"))),
            ]
        });
        [Message::User("hi".into())]
            .into_iter()
            .chain(rounds)
            .chain([Message::Assistant(AssistantMessage::default())])
            .collect()
    }

    #[test]
    fn the_warning_comes_once_at_four_fifths() {
        let mut history = History::new(50);
        let turn = |_| {
            history.push(exchange(0));
            history.take_warning()
        };
        assert_eq!((0..30).filter_map(turn).collect::<Vec<_>>(), [40]);
    }

    #[test]
    fn shrinking_forgets_the_oldest_and_keeps_the_latest_at_any_size() {
        let mut history = History::new(50);
        (0..3).for_each(|_| history.push(vec![Message::User("x".repeat(10_000).into())]));
        history.shrink(25_000);
        assert_eq!((history.exchanges().len(), history.dropped()), (2, 0));
        history.shrink(1);
        assert_eq!(history.exchanges().len(), 1);
    }

    #[test]
    fn only_whole_exchanges_leave_and_no_more_than_must() {
        let mut random = fastrand::Rng::with_seed(5);
        for limit in 1..40 {
            let mut history = History::new(limit);
            for turns in 1..30 {
                history.push(exchange(random.usize(..4)));
                let dropped = history.make_room();
                let count = history.context().count();
                assert!(matches!(history.context().next(), Some(Message::User(_))));
                assert_eq!(
                    calls_in(history.context()).count(),
                    history
                        .context()
                        .filter(|said| matches!(said, Message::Tool(_)))
                        .count()
                );
                assert!(count < limit || history.dropped() + 1 == turns);
                assert!(
                    dropped == 0
                        || count + history.exchanges()[history.dropped() - 1].len() >= limit
                );
                assert_eq!(history.exchanges().len(), turns);
            }
        }
    }
}
