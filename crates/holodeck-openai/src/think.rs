//! Takes a leading `<think>` block, where open models reason, out of streamed text.

use holodeck_core::Event;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(crate) struct ThinkFilter {
    state: State,
    /// White space before the text, which is part of the reply unless a block follows.
    leading_space: String,
    /// What may be the start of a tag.
    held: String,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Start,
    Thinking,
    AfterBlock,
    Replying,
}

impl ThinkFilter {
    /// Passes on as much of the text so far as is known to be reply or reasoning.
    pub(crate) fn push(&mut self, piece: &str, emit: &mut impl FnMut(Event<'_>)) {
        match self.state {
            State::Start => self.look_for_block(piece, emit),
            State::Thinking => self.look_for_end(piece, emit),
            State::AfterBlock if piece.trim_start().is_empty() => {}
            State::AfterBlock => {
                self.state = State::Replying;
                emit(Event::Text(piece.trim_start()));
            }
            State::Replying if piece.is_empty() => {}
            State::Replying => emit(Event::Text(piece)),
        }
    }

    /// Whether a block has opened and not closed.
    pub(crate) fn is_thinking(&self) -> bool {
        matches!(self.state, State::Thinking)
    }

    /// Passes on what was held back.
    pub(crate) fn flush(&mut self, emit: &mut impl FnMut(Event<'_>)) {
        let held = std::mem::take(&mut self.leading_space) + &std::mem::take(&mut self.held);
        match std::mem::replace(&mut self.state, State::Replying) {
            _ if held.is_empty() => {}
            State::Thinking => emit(Event::Reasoning(&held)),
            _ => emit(Event::Text(&held)),
        }
    }

    fn look_for_block(&mut self, piece: &str, emit: &mut impl FnMut(Event<'_>)) {
        let text = match self.held.as_str() {
            "" => piece.trim_start(),
            _ => piece,
        };
        self.leading_space
            .push_str(&piece[..piece.len() - text.len()]);
        self.held.push_str(text);
        if self.held.starts_with(OPEN) {
            self.leading_space.clear();
            self.state = State::Thinking;
            let held = std::mem::take(&mut self.held);
            self.push(&held[OPEN.len()..], emit);
        } else if !OPEN.starts_with(&self.held) {
            self.flush(emit);
        }
    }

    fn look_for_end(&mut self, piece: &str, emit: &mut impl FnMut(Event<'_>)) {
        let text = std::mem::take(&mut self.held) + piece;
        let may_close = |start: &usize| CLOSE.starts_with(&text[*start..]);
        let tag_start = || text.rfind('<').filter(may_close);
        let (reasoning, rest) =
            text.split_at(text.find(CLOSE).or_else(tag_start).unwrap_or(text.len()));
        if !reasoning.is_empty() {
            emit(Event::Reasoning(reasoning));
        }
        match rest.strip_prefix(CLOSE) {
            Some(reply) => {
                self.state = State::AfterBlock;
                self.push(reply, emit);
            }
            None => self.held.push_str(rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split<'a>(pieces: impl IntoIterator<Item = &'a str>) -> (String, String) {
        let (mut reasoning, mut reply) = (String::new(), String::new());
        let mut emit = |event: Event<'_>| match event {
            Event::Reasoning(text) => reasoning.push_str(text),
            Event::Text(text) => reply.push_str(text),
            other => panic!("{other:?}"),
        };
        let mut filter = ThinkFilter::default();
        pieces
            .into_iter()
            .for_each(|piece| filter.push(piece, &mut emit));
        filter.flush(&mut emit);
        (reasoning, reply)
    }

    #[test]
    fn only_a_leading_block_is_reasoning_however_the_text_is_cut() {
        for (text, reasoning, reply) in [
            (
                "\n<think>2 < 3 é</think>\n\nYes </think>",
                "2 < 3 é",
                "Yes </think>",
            ),
            ("<think></think>", "", ""),
            ("<think>never closed </thi", "never closed </thi", ""),
            ("  Use <think>tags</think>", "", "  Use <think>tags</think>"),
            (" <thinker>", "", " <thinker>"),
            ("<thi", "", "<thi"),
            (" \n", "", " \n"),
        ] {
            let expected = (reasoning.to_owned(), reply.to_owned());
            assert_eq!(split(text.split_inclusive(|_| true)), expected);
            for (cut, _) in text.char_indices() {
                assert_eq!(
                    split([&text[..cut], &text[cut..]]),
                    expected,
                    "cut at {cut}"
                );
            }
        }
    }
}
