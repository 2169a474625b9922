//! Makes a model's or a tool's text safe to show, however it is cut into chunks.

use holodeck_core::{RedactedStream, Redactor};

const ESCAPE: char = '\u{1b}';

/// Removes escape sequences and control characters, and then masks secrets, so that a
/// sequence inside a secret does not hide it.
pub(super) struct SafeStream {
    state: State,
    redacted: RedactedStream,
}

#[derive(Clone, Copy)]
enum State {
    Text,
    /// After ESC.
    Escape,
    /// After ESC and a byte such as `(`.
    Intermediate,
    /// In `ESC [ … m` and its kin.
    Control,
    /// In a window title, a link or the like.
    String,
}

impl SafeStream {
    pub(super) fn new(redactor: &Redactor) -> Self {
        Self {
            state: State::Text,
            redacted: RedactedStream::new(redactor),
        }
    }

    /// What can be shown now.
    pub(super) fn push(&mut self, chunk: &str) -> String {
        let shown: String = chunk.chars().filter(|c| self.is_shown(*c)).collect();
        self.redacted.push(&shown)
    }

    /// What was held back, now that no more will come.
    pub(super) fn finish(&mut self) -> String {
        self.state = State::Text;
        self.redacted.finish()
    }

    fn is_shown(&mut self, c: char) -> bool {
        let (state, is_text) = match (self.state, c) {
            (_, ESCAPE) => (State::Escape, false),
            // A sequence that is never closed takes no more than its line.
            (_, '\n') => (State::Text, true),
            (State::String, '\u{7}' | '\u{9c}') => (State::Text, false),
            (State::String, _) => (State::String, false),
            (_, '\u{9b}') | (State::Escape, '[') | (State::Control, ' '..='?') => {
                (State::Control, false)
            }
            (_, '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}')
            | (State::Escape, ']' | 'P' | 'X' | '^' | '_') => (State::String, false),
            (State::Escape | State::Intermediate, ' '..='/') => (State::Intermediate, false),
            (State::Escape | State::Intermediate | State::Control, '0'..='~') => {
                (State::Text, false)
            }
            // These reorder the rest of the line.
            (_, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => (State::Text, false),
            _ => (State::Text, c == '\t' || !c.is_control()),
        };
        self.state = state;
        is_text
    }
}

/// All of `text` at once.
pub(super) fn safe(text: &str, redactor: &Redactor) -> String {
    let mut stream = SafeStream::new(redactor);
    [stream.push(text), stream.finish()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_and_text_stays() {
        for (text, expected) in [
            ("\x1b[1;31mred\x1b[0m", "red"),
            ("a\x1b]0;title\x07b\x1b]8;;http://x\x1b\\link", "ablink"),
            ("a\u{9b}2Jb\u{9d}0;t\u{9c}c\x1b(Bd\x1bce", "abcde"),
            ("a\x1bPnever closed\nb", "a\nb"),
            ("a\rb\x08\x07\0\u{202e}c\r\n\td", "abc\n\td"),
            (
                "<b>12°C</b> & 👩\u{200d}🚀 \x1bé",
                "<b>12°C</b> & 👩\u{200d}🚀 é",
            ),
        ] {
            assert_eq!(safe(text, &Redactor::default()), expected);
        }
    }

    #[test]
    fn only_a_possible_secret_is_held_back() {
        let mut stream = SafeStream::new(&Redactor::new(["fake-key-4417"]));
        assert_eq!(
            ["a fake-", "key\x1b[0m-4417 fake", "r"].map(|chunk| stream.push(chunk)),
            ["a ", "*** ", "faker"]
        );
    }

    #[test]
    fn the_chunks_make_no_difference() {
        let redactor = Redactor::new(["fake-key", "fake-key-4417", "4417-éxtra"]);
        let pieces = [
            "\x1b", "[", "]", "31", "m", "\x07", "\\", "\n", "\u{9b}", "é", "fake-", "key",
            "-4417", "-éxtra", " ",
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..3000 {
            let text: String = (0..12).filter_map(|_| random.choice(pieces)).collect();
            let mut stream = SafeStream::new(&redactor);
            let chunks = text.split_inclusive(|_| random.bool());
            let shown = chunks.map(|chunk| stream.push(chunk)).collect::<String>()
                + stream.finish().as_str();
            assert_eq!(
                shown,
                redactor.text(&safe(&text, &Redactor::default())),
                "{text:?}"
            );
            assert!(
                !shown.contains("fake-key")
                    && !shown.contains(|c: char| c.is_control() && c != '\n'),
                "{text:?}"
            );
        }
    }
}
