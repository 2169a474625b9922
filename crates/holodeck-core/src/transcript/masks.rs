//! The holes that masked secrets leave in stored text.

/// How each form of mask opens and closes: `***`, `${NAME}` and `<hidden:NAME>`.
const MASKS: [(&str, &str); 3] = [("***", ""), ("${", "}"), ("<hidden:", ">")];

/// Whether `text` has something in the form of a mask.
pub fn has_mask(text: &str) -> bool {
    split_at_mask(text).is_some()
}

/// The parts of `text` that lie between its masks.
pub(crate) fn unmasked_parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some((before, after)) = split_at_mask(text) {
        parts.push(before);
        text = after;
    }
    parts.push(text);
    parts
}

fn split_at_mask(text: &str) -> Option<(&str, &str)> {
    text.match_indices(['*', '$', '<']).find_map(|(at, _)| {
        let (inside, close) = MASKS
            .iter()
            .find_map(|(open, close)| Some((text[at..].strip_prefix(open)?, close)))?;
        Some((
            &text[..at],
            inside.split_once(close).map_or("", |(_, after)| after),
        ))
    })
}
