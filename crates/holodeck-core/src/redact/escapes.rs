//! Reads text through the escapes of JSON, Python and URLs, nested in any order.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

/// The most escapes that spell one character. Each layer of JSON doubles a backslash.
const MAX_ESCAPES: usize = 64;
/// What follows the backslash in `\U0001f600`.
const LONGEST_ESCAPE: usize = 9;

/// Whether `needle` is in `text`, as it is or behind escapes: `\u00e4`, `\xe4`, `\/`, `\'`, `%20`
/// or `+`, in any mixture and nesting.
///
/// ```
/// assert!(holodeck_core::contains_unescaped(r#"{"url": "\/login?as=J\u00f6rg+M%C3%BCller"}"#, "Jörg Müller"));
/// ```
pub fn contains_unescaped(text: &str, needle: &str) -> bool {
    text.contains(needle)
        || text.contains(['\\', '%', '+'])
            && Needles::new(vec![needle.to_owned()])
                .escaped_in(text)
                .next()
                .is_some()
}

/// Texts to look for behind escapes.
pub(super) struct Needles {
    texts: Vec<String>,
    /// For each code, the needles and offsets of the characters whose spelling can start with it.
    places: HashMap<u32, Vec<(usize, usize)>>,
}

impl Needles {
    pub(super) fn new(texts: Vec<String>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (index, text) in texts.iter().enumerate() {
            for (offset, c) in text.char_indices() {
                encodings(c)
                    .for_each(|codes| places.entry(codes[0]).or_default().push((index, offset)));
            }
        }
        Self { texts, places }
    }

    /// Where a needle is spelt with at least one escape, and its index.
    pub(super) fn escaped_in<'a>(
        &'a self,
        text: &'a str,
    ) -> impl Iterator<Item = (Range<usize>, usize)> + 'a {
        // Within a run of backslashes nothing starts that its first or last one does not also lead to.
        let is_within_run = |at: usize| at > 0 && text.as_bytes()[at - 1..].starts_with(br"\\\");
        let starts = memchr::memchr3_iter(b'\\', b'%', b'+', text.as_bytes())
            .filter(move |at| !is_within_run(*at));
        starts.flat_map(move |at| {
            let places = readings(text, at)
                .skip(1)
                .filter_map(|(code, _)| self.places.get(&code))
                .flatten();
            places.filter_map(move |&(index, offset)| {
                let (before, rest) = self.texts[index].split_at(offset);
                let start = text[..at].strip_suffix(before)?.len();
                Some((start..follow(text, at, rest, &mut false)?, index))
            })
        })
    }

    /// The earliest place from which more text could complete a needle.
    pub(super) fn unfinished_in(&self, text: &str) -> Option<usize> {
        let starts = self.texts.iter().filter_map(|needle| {
            let earliest = text.len().saturating_sub(needle.len() * MAX_ESCAPES);
            (earliest..text.len()).find(|&at| {
                let (first, mut is_cut) = (text.as_bytes()[at], false);
                if needle.as_bytes().first() == Some(&first) || b"\\%+".contains(&first) {
                    follow(text, at, needle, &mut is_cut);
                }
                is_cut
            })
        });
        starts.min()
    }
}

/// Where the longest spelling of `needle` from `start` ends. Sets `is_cut` if one runs into the end of `text`.
fn follow(text: &str, start: usize, needle: &str, is_cut: &mut bool) -> Option<usize> {
    let mut step = |starts: Vec<usize>, wanted: &u32| {
        *is_cut |= starts.contains(&text.len());
        let all = starts.into_iter().flat_map(|at| readings(text, at));
        let all = all.inspect(|&(code, end)| *is_cut |= may_be_cut_escape(code, &text[end..]));
        all.filter(|(code, _)| code == wanted)
            .map(|(_, end)| end)
            .collect::<Vec<_>>()
    };
    let ends = needle.chars().try_fold(vec![start], |starts, c| {
        let mut ends: Vec<_> = encodings(c)
            .flat_map(|codes| codes.iter().fold(starts.clone(), &mut step))
            .collect();
        ends.sort_unstable();
        ends.dedup();
        Some(ends).filter(|ends| !ends.is_empty())
    });
    ends?.pop()
}

/// An escape may name a character by its code point, its UTF-8 bytes or its UTF-16 units.
fn encodings(c: char) -> impl Iterator<Item = Vec<u32>> {
    let bytes =
        (c.len_utf8() > 1).then(|| c.encode_utf8(&mut [0; 4]).bytes().map(u32::from).collect());
    let units = (c.len_utf16() > 1).then(|| {
        c.encode_utf16(&mut [0; 2])
            .iter()
            .map(|&unit| unit.into())
            .collect()
    });
    [Some(vec![c.into()]), bytes, units].into_iter().flatten()
}

/// Each code that the text at `at` may stand for, and where that spelling ends: first the character
/// itself, then what each further unescaping gives. `%5Cn` reads as `%`, as `\` and as a line break.
fn readings(text: &str, at: usize) -> impl Iterator<Item = (u32, usize)> {
    let literal = text[at..]
        .chars()
        .next()
        .map(|c| (c.into(), at + c.len_utf8()));
    let next = |&(code, end): &(u32, usize)| {
        unescape(code, &text[end..]).map(|(code, length)| (code, end + length))
    };
    std::iter::successors(literal, next).take(MAX_ESCAPES)
}

/// The code of the escape that `first` starts, and how much of `rest` belongs to it.
fn unescape(first: u32, rest: &str) -> Option<(u32, usize)> {
    let hex = |digits: Range<usize>| {
        let code = rest
            .get(digits.clone())?
            .chars()
            .try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?));
        Some((code?, digits.end))
    };
    let single = |c: char| Some((c.into(), 1));
    match (char::from_u32(first)?, rest.chars().next()) {
        ('+', _) => Some((' '.into(), 0)),
        ('%', _) => hex(0..2),
        ('\\', Some('x')) => hex(1..3),
        ('\\', Some('u')) => hex(1..5),
        ('\\', Some('U')) => hex(1..LONGEST_ESCAPE),
        ('\\', Some('n')) => single('\n'),
        ('\\', Some('r')) => single('\r'),
        ('\\', Some('t')) => single('\t'),
        ('\\', Some('b')) => single('\u{8}'),
        ('\\', Some('f')) => single('\u{c}'),
        ('\\', Some(c)) if c.is_ascii_punctuation() => single(c),
        _ => None,
    }
}

fn may_be_cut_escape(first: u32, rest: &str) -> bool {
    matches!(char::from_u32(first), Some('\\' | '%'))
        && rest.len() < LONGEST_ESCAPE
        && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && unescape(first, rest).is_none()
}

/// A text with all its escapes undone, except `+`, which tokens contain.
pub(super) struct Unescaped {
    pub(super) text: String,
    /// Where each escape ends, here and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if `original` has no escape.
    pub(super) fn of(original: &str) -> Option<Self> {
        let (mut text, mut ends, mut done) = (String::new(), Vec::new(), 0);
        for at in memchr::memchr2_iter(b'\\', b'%', original.as_bytes()) {
            if at >= done
                && let Some((code, end)) = readings(original, at)
                    .skip(1)
                    .min_by_key(|&(_, end)| Reverse(end))
            {
                text.push_str(&original[done..at]);
                text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
                ends.push((text.len(), end));
                done = end;
            }
        }
        (done > 0).then(|| Self {
            text: text + &original[done..],
            ends,
        })
    }

    /// The part of the original that spells `range`.
    pub(super) fn original(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let before = &self.ends[..self.ends.partition_point(|&(end, _)| end <= at)];
            before
                .last()
                .map_or(at, |(end, original_end)| original_end + at - end)
        };
        place(range.start)..place(range.end)
    }
}
