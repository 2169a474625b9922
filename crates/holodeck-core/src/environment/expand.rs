//! `${VAR}` and `${VAR:-default}`. `$${` is a literal `${`.

use std::borrow::Cow;

/// One use of a variable.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub(crate) name: String,
    /// What it stood for; `None` if it is unset and has no default.
    pub(crate) value: Option<String>,
}

/// The longest reference that is looked for, so that scanning stays linear.
const MAX_REFERENCE_BYTES: usize = 4096;

/// The name, the default and the length of the reference that `text` starts with.
fn reference_at(text: &str) -> Option<(&str, Option<&str>, usize)> {
    let body = text.strip_prefix("${")?;
    let name_length = body.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
    let (name, rest) = body.split_at(name_length);
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if rest.starts_with('}') {
        return Some((name, None, name_length + 3));
    }
    let rest = rest.strip_prefix(":-")?;
    let end = rest
        .bytes()
        .take(MAX_REFERENCE_BYTES)
        .position(|byte| matches!(byte, b'}' | b'{' | b'\n'))?;
    rest[end..]
        .starts_with('}')
        .then(|| (name, Some(&rest[..end]), name_length + end + 5))
}

/// Expands `text` once. An unset variable stays as it was written.
pub(crate) fn expand(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> (Cow<'_, str>, Vec<Reference>) {
    let mut references = Vec::new();
    if !text.contains("${") {
        return (text.into(), references);
    }
    let mut expanded = String::new();
    let mut rest = text;
    while let Some(at) = rest.find('$') {
        expanded.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(after) = rest.strip_prefix("$${") {
            expanded.push_str("${");
            rest = after;
        } else if let Some((name, default, length)) = reference_at(rest) {
            let value = lookup(name).filter(|value| default.is_none() || !value.is_empty());
            expanded.push_str(value.as_deref().or(default).unwrap_or(&rest[..length]));
            if value.is_some() || default.is_none() {
                references.push(Reference {
                    name: name.to_owned(),
                    value,
                });
            }
            rest = &rest[length..];
        } else {
            expanded.push('$');
            rest = &rest[1..];
        }
    }
    expanded.push_str(rest);
    (expanded.into(), references)
}

/// Whether `text` has what a shell would expand and we do not, such as `${KEY:?}` or `${A:-${B}}`.
pub(crate) fn has_other_form(text: &str) -> bool {
    text.match_indices("${").any(|(at, _)| {
        let body = text[at + 2..].trim_start_matches(' ');
        let rest = body
            .trim_start_matches(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        !text[..at].ends_with('$')
            && body.starts_with(|c: char| c.is_ascii_uppercase())
            && [":", "-", "?", "=", "+", "}", " }"]
                .iter()
                .any(|start| rest.starts_with(start))
            && reference_at(&text[at..]).is_none()
    })
}

/// Expands `text` with unset variables read as empty.
pub(crate) fn or_empty(text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    expand(text, |name| lookup(name).or(Some(String::new())))
        .0
        .into_owned()
}

/// Characters that YAML would read as structure inside a reference.
const STRUCTURE: [char; 7] = ['{', '}', '[', ']', ',', ':', '#'];
/// Unicode noncharacters, which are set aside for just such internal use.
const STAND_INS: [char; 7] = [
    '\u{FDD0}', '\u{FDD1}', '\u{FDD2}', '\u{FDD3}', '\u{FDD4}', '\u{FDD5}', '\u{FDD6}',
];

fn swap(c: char, from: &[char; 7], to: &[char; 7]) -> char {
    from.iter()
        .position(|candidate| *candidate == c)
        .map_or(c, |index| to[index])
}

/// Hides references from the YAML parser, so that `[${DIR}]` parses. Columns are kept.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    let mut masked = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices("${") {
        if let Some((_, _, length)) = reference_at(&text[at..]) {
            masked.push_str(&text[copied..at]);
            masked.extend(
                text[at..at + length]
                    .chars()
                    .map(|c| swap(c, &STRUCTURE, &STAND_INS)),
            );
            copied = at + length;
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (masked + &text[copied..]).into()
    }
}

/// Undoes [`mask`] in one parsed scalar.
pub(crate) fn unmask(text: &str) -> Cow<'_, str> {
    match text.contains(STAND_INS[0]) {
        true => text
            .chars()
            .map(|c| swap(c, &STAND_INS, &STRUCTURE))
            .collect(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(name: &str) -> Option<String> {
        [("A", "1"), ("EMPTY", ""), ("NESTED", "${A}")]
            .iter()
            .find(|(n, _)| *n == name)
            .map(|(_, v)| (*v).into())
    }

    #[test]
    fn references_are_expanded_once() {
        for (text, expected) in [
            ("x${A}y${A}", "x1y1"),
            ("${B:-a, b: #c}", "a, b: #c"),
            ("${EMPTY:-d}|${EMPTY}|${A:-d}", "d||1"),
            ("$${A} $A ${1} ${A $$ ${}", "${A} $A ${1} ${A $$ ${}"),
            ("${NESTED}", "${A}"),
            ("${B}", "${B}"),
        ] {
            assert_eq!(expand(text, lookup).0, expected);
        }
    }

    #[test]
    fn only_a_variable_without_a_default_is_reported_unset() {
        let unset = Reference {
            name: "B".into(),
            value: None,
        };
        assert_eq!(expand("${B}${C:-}$${D}", lookup).1, [unset]);
    }

    #[test]
    fn masking_keeps_columns_and_can_be_undone() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["$", "${", "A", "}", ":-", ",", "é", "\n", "{", "#"];
        for _ in 0..5000 {
            let text: String = (0..random.usize(..12))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let masked = mask(&text);
            assert_eq!(masked.chars().count(), text.chars().count());
            assert_eq!(unmask(&masked), text);
            expand(&text, lookup);
        }
    }
}
