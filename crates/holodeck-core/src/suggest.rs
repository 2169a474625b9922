/// The candidate that `word` is most likely a slip for, if any is close. It is never one that
/// means something else, as `count` does beside `max_count`.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = lowercase_start(word).replace(['-', ' '], "_");
    let sense = qualifiers(&word);
    let scored = candidates.iter().filter_map(|candidate| {
        let lower = candidate.to_lowercase();
        let similarity = strsim::normalized_damerau_levenshtein(&word, &lower);
        let overlaps =
            word.len() >= 4 && lower.len() >= 4 && (lower.contains(&word) || word.contains(&lower));
        let score = if overlaps {
            similarity.max(0.6) + similarity / 100.0
        } else {
            similarity
        };
        // A slip may have hit the qualifier itself, as in `mx_tokens`.
        let means_the_same =
            sense == qualifiers(&lower) || !sense.contains(&true) && is_slip_for(&word, &lower);
        // A shared qualifier alone brings `max_count` to 0.6 of `max_tokens`.
        let is_close = if sense.contains(&true) {
            score > 0.6
        } else {
            score >= 0.6
        };
        (is_close && means_the_same).then_some((score, *candidate))
    });
    scored
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `name` negates, is a lower bound, is an upper bound, and ignores letter case.
fn qualifiers(name: &str) -> [bool; 4] {
    const NEGATIONS: &str = "no_ non not never doesn dont un disa without except exclude forbid";
    let has = |start| format!("_{name}").contains(&format!("_{start}"));
    let groups = [NEGATIONS, "min least", "max most", "icontain iequal iregex"];
    groups.map(|starts| starts.split(' ').any(has))
}

/// Whether `word` is at most two keystrokes from `wanted`.
pub fn is_slip_for(word: &str, wanted: &str) -> bool {
    strsim::damerau_levenshtein(&lowercase_start(word), &lowercase_start(wanted)) <= 2
}

fn lowercase_start(text: &str) -> String {
    text.chars().take(100).collect::<String>().to_lowercase()
}

/// The nearest candidate as a question, or else all of them.
pub(crate) fn did_you_mean(word: &str, candidates: &[&str]) -> String {
    match nearest(word, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None if candidates.is_empty() => "none is expected here".to_owned(),
        None => format!("use one of: {}", candidates.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_mends_a_slip_and_never_changes_the_meaning() {
        let keys = "count regex contains icontains not_contains equals max_tokens min_pass_rate expected_tools \
                    allowed_tools minimum";
        let keys: Vec<_> = keys.split(' ').collect();
        for (word, expected) in [
            ("max_count", None),
            ("min_count", None),
            ("count_max", None),
            ("maxCount", None),
            ("not_regex", None),
            ("no-regex", None),
            ("not_icontains", None),
            ("notEquals", None),
            ("iequals", None),
            ("min_tokens", None),
            ("max_pass_rate", None),
            ("maximum", None),
            ("unexpected_tools", None),
            ("disallowed_tools", None),
            ("not_contain", Some("not_contains")),
            ("nto_contains", Some("not_contains")),
            ("does_not_contain", Some("not_contains")),
            ("contians", Some("contains")),
            ("mx_tokens", Some("max_tokens")),
            ("max_token", Some("max_tokens")),
            ("minimun", Some("minimum")),
        ] {
            assert_eq!(nearest(word, &keys), expected, "{word}");
        }
    }
}
