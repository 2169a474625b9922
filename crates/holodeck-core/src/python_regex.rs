use fancy_regex::Regex;

use crate::Checker;

/// Compiles a regular expression, or reports at `key` why it is not one.
pub fn compile_regex(pattern: &str, key: &str, check: &mut Checker) -> Option<Regex> {
    Regex::new(&as_in_python(pattern))
        .map_err(|error| check.error(key, format!("is not a valid regular expression: {error}")))
        .ok()
}

/// Patterns are written for Python, where `\<` is a plain `<` and `\Z` is the very end.
fn as_in_python(pattern: &str) -> String {
    let mut translated = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(angle @ ('<' | '>')) => translated.push(angle),
            Some('Z') => translated.push_str(r"\z"),
            escaped => translated.extend([c].into_iter().chain(escaped)),
        }
    }
    translated
}
