//! The marks that stand in the text for what could not be read, and their count.

use std::collections::BTreeMap;

use holodeck_core::notation::counted;

const START: &str = "<!-- Not read: ";
const END: &str = " -->";
/// Stands for a glyph whose font does not say which letter it is.
pub(super) const UNKNOWN_LETTER: char = char::REPLACEMENT_CHARACTER;

/// `kind` is a noun that takes an `s` in the plural. `detail` may be blank.
#[cfg(feature = "documents")]
pub(super) fn mark(kind: &str, detail: &str) -> String {
    match holodeck_core::notation::one_line(detail)
        .replace("-->", "→")
        .as_str()
    {
        "" => format!("{START}{kind}{END}"),
        detail => format!("{START}{kind}, {detail}{END}"),
    }
}

/// Whether `text` has anything but marks and other comments.
pub(super) fn has_text(text: &str) -> bool {
    let is_text = |piece: &str| piece.contains(|it: char| !it.is_whitespace());
    let mut pieces = text.split("<!-- ");
    pieces.next().is_some_and(is_text)
        || pieces.any(|piece| is_text(piece.split_once(END).map_or(piece, |(_, rest)| rest)))
}

/// How much of a document could not be read, by kind.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct Unread(BTreeMap<String, usize>);

impl Unread {
    /// Counts the marks in the text of a converted document.
    pub fn of(text: &str) -> Self {
        let kinds = text.split(START).skip(1).filter_map(|rest| {
            let (mark, _) = rest.split_once(END)?;
            mark.split(',').next()
        });
        let letters = text.matches(UNKNOWN_LETTER).map(|_| "letter");
        let mut counts = BTreeMap::new();
        for kind in kinds.chain(letters) {
            *counts.entry(kind.to_owned()).or_default() += 1;
        }
        Self(counts)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_pictures(&self) -> bool {
        ["picture", "page", "drawing"]
            .iter()
            .any(|kind| self.0.contains_key(*kind))
    }

    pub(crate) fn add(&mut self, other: Self) {
        for (kind, count) in other.0 {
            *self.0.entry(kind).or_default() += count;
        }
    }

    pub fn warning(&self, file: &str) -> String {
        let counts = self.0.iter().map(|(kind, count)| counted(*count, kind));
        let counts = Vec::from_iter(counts).join(", ");
        format!("{file}: {counts} could not be read; the text has a mark for each")
    }
}
