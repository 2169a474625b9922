//! Cuts text into chunks at the strongest boundary that is near the limit.

use std::ops::Range;

/// Counting bytes gives scripts with few characters to a token their due: about four
/// Latin letters, two Cyrillic ones or one Chinese character.
const BYTES_PER_TOKEN: usize = 4;

/// Paragraphs, lines, sentences, clauses, words.
const BOUNDARIES: [&[&str]; 5] = [
    &["\n\n"],
    &["\n"],
    &[". ", "? ", "! ", "。", "？", "！"],
    &["; ", ", ", "；", "，", "、"],
    &[" ", "\t"],
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Splitter {
    size: usize,
    overlap: usize,
}

impl Splitter {
    pub(super) fn new(tokens: u32, overlap_tokens: u32) -> Self {
        let bytes = |tokens: u32| (tokens as usize).saturating_mul(BYTES_PER_TOKEN);
        Self {
            size: bytes(tokens.max(1)),
            overlap: bytes(overlap_tokens.min(tokens / 2)),
        }
    }

    /// The chunks of `text[within]`, none blank and none with space at either end.
    pub(super) fn split(self, text: &str, within: Range<usize>) -> Vec<Range<usize>> {
        let text = &text[..within.start + text[within.clone()].trim_end().len()];
        let after_space = |at: usize| text.len() - text[at..].trim_start().len();
        let mut chunks = Vec::new();
        // `fresh` is where the text that no chunk holds yet begins.
        let mut fresh = after_space(within.start);
        let mut start = fresh;
        while fresh < text.len() {
            let limit = text.floor_char_boundary(start.saturating_add(self.size));
            if limit <= fresh {
                start = fresh;
                continue;
            }
            let cut = boundary(text, fresh..limit);
            let end = start + text[start..cut].trim_end().len();
            chunks.push(start..end);
            fresh = after_space(cut);
            let shared = text.ceil_char_boundary(end.saturating_sub(self.overlap).max(start + 1));
            let word = text[shared..end]
                .find(char::is_whitespace)
                .map(|at| after_space(shared + at));
            // Scripts without spaces have no word to start on.
            start = word.unwrap_or(if text[shared..end].is_ascii() {
                fresh
            } else {
                shared
            });
        }
        chunks
    }
}

/// Where to cut: at the end of the text, or else in the later two thirds of `room`.
fn boundary(text: &str, room: Range<usize>) -> usize {
    if room.end == text.len() {
        return room.end;
    }
    let from = text.ceil_char_boundary(room.start + room.len() / 3);
    let window = &text[from..room.end];
    let after_last = |mark: &&str| Some(from + window.rfind(mark)? + mark.len());
    let last = |marks: &&[&str]| marks.iter().filter_map(after_last).max();
    BOUNDARIES.iter().find_map(last).unwrap_or(room.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str, tokens: u32, overlap: u32) -> Vec<&str> {
        Splitter::new(tokens, overlap)
            .split(text, 0..text.len())
            .into_iter()
            .map(|range| &text[range])
            .collect()
    }

    #[test]
    fn prefers_paragraphs_to_sentences_and_sentences_to_words() {
        let text = "One two three. Four.\n\nFive. Six seven eight nine. Ten eleven twelve";
        assert_eq!(
            pieces(text, 9, 0),
            [
                "One two three. Four.",
                "Five. Six seven eight nine.",
                "Ten eleven twelve"
            ]
        );
    }

    #[test]
    fn neighbours_share_whole_words() {
        assert_eq!(
            pieces("aaa bbb ccc ddd eee fff ggg", 4, 1),
            ["aaa bbb ccc ddd", "ddd eee fff ggg"]
        );
    }

    #[test]
    fn chunks_cover_any_text_within_the_limit() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = [
            "a",
            "word",
            " ",
            "  ",
            "\n",
            "\n\n",
            ". ",
            "é",
            "漢字",
            "。",
            "🙂",
            "\u{3000}",
            "          ",
        ];
        for _ in 0..2000 {
            let text: String = (0..random.usize(0..60))
                .map(|_| parts[random.usize(..parts.len())])
                .collect();
            let (tokens, overlap) = (random.u32(1..12), random.u32(0..8));
            let mut covered = 0;
            for range in Splitter::new(tokens, overlap).split(&text, 0..text.len()) {
                let chunk = &text[range.clone()];
                assert!(
                    !chunk.is_empty()
                        && chunk == chunk.trim()
                        && chunk.len() <= tokens as usize * 4,
                    "{text:?}"
                );
                assert!(
                    range.end > covered && (overlap > 0 || range.start >= covered),
                    "{text:?}"
                );
                assert_eq!(
                    text[covered..range.start.max(covered)].trim(),
                    "",
                    "{text:?}"
                );
                covered = range.end;
            }
            assert_eq!(text[covered..].trim(), "", "{text:?}");
        }
    }
}
