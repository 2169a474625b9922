//! Words for people.

use std::borrow::Cow;

pub use holodeck_core::notation::counted;
use holodeck_runtime::cut;

/// How much of a check's texts is shown where they cannot be unfolded.
pub(crate) const EXCERPT_CHARS: usize = 1000;

/// `text`, or its first `limit` characters and an ellipsis.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    text.char_indices()
        .nth(limit)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// What was expected and what came, each cut to `limit` so that their first difference stays in.
pub(crate) fn cut_pair<'a>(texts: [&'a str; 2], limit: usize) -> [Cow<'a, str>; 2] {
    let same = || {
        let pairs = texts[0].char_indices().zip(texts[1].chars());
        pairs
            .take_while(|((_, a), b)| a == b)
            .map(|((at, _), _)| at)
    };
    let is_long = texts.iter().any(|text| text.chars().nth(limit).is_some());
    let count = same().count();
    if !is_long || count <= limit / 2 {
        return texts.map(|text| cut(text, limit));
    }
    let skipped = count - limit / 10;
    let start = same().nth(skipped).unwrap_or_default();
    texts.map(|text| {
        let rest = cut(&text[start..], limit);
        format!("[cut: {skipped} equal characters] …{rest}").into()
    })
}

/// `text` with every character that could steer a terminal or break a document spelt out,
/// such as `\u{1b}`. Line breaks and tabs are kept only if `is_block`.
pub fn printable(text: &str, is_block: bool) -> Cow<'_, str> {
    let is_unsafe = |c: char| match c {
        '\n' | '\t' => !is_block,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => true,
        _ => c.is_control(),
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| {
        if is_unsafe(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    });
    safe.into()
}

/// The runs of ASCII letters and digits in `text`, with `separator` between them.
pub fn ascii_words(text: &str, separator: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(separator)
}

/// A line for each row, with the cells in columns.
pub fn aligned(grid: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| grid.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..grid[0].len()).filter_map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let padded = cells.map(|(cell, width)| format!("{cell:width$}  "));
        padded.collect::<String>().trim_end().to_owned()
    };
    grid.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::cut_pair;

    #[test]
    fn texts_that_differ_still_differ_once_cut() {
        for same in 0..100 {
            for ends in [["a", "b"], ["", "ü"], ["ab", "a"]] {
                let [one, other] = ends.map(|end| "é".repeat(same) + end);
                let [shown, other_shown] = cut_pair([&one, &other], 20);
                assert_ne!(shown, other_shown);
                assert!(shown.ends_with(ends[0]) && shown.chars().count() < 60);
            }
        }
        let [one, other] = ["a", "b"].map(|end| "x".repeat(30) + end);
        assert_eq!(
            cut_pair([&one, &other], 20)[0],
            "[cut: 28 equal characters] …xxa"
        );
    }
}
