/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word: String = word.chars().take(100).collect::<String>().to_lowercase().replace(['-', ' '], "_");
    let scored = candidates.iter().map(|candidate| {
        let lower = candidate.to_lowercase();
        let similarity = strsim::normalized_damerau_levenshtein(&word, &lower);
        let overlaps = word.len() >= 4 && lower.len() >= 4 && (lower.contains(&word) || word.contains(&lower));
        (if overlaps { similarity.max(0.6) + similarity / 100.0 } else { similarity }, *candidate)
    });
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Whether `word` is at most two keystrokes from `wanted`.
pub(crate) fn is_slip_for(word: &str, wanted: &str) -> bool {
    let plain = |text: &str| text.chars().take(100).collect::<String>().to_lowercase();
    strsim::damerau_levenshtein(&plain(word), &plain(wanted)) <= 2
}

/// The nearest candidate as a question, or else all of them.
pub(crate) fn did_you_mean(word: &str, candidates: &[&str]) -> String {
    match nearest(word, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None if candidates.is_empty() => "none is expected here".to_owned(),
        None => format!("use one of: {}", candidates.join(", ")),
    }
}
