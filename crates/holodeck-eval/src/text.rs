//! Words for people.

use std::borrow::Cow;

/// Such as `1 case` or `2 cases`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
