//! Shows how a recording differs from today.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::redact::{RecordingRedactor, unix_lines};

const MAX_LINES: usize = 30;
/// Stands for lines that are left out.
const GAP: &str = "  …";
/// The characters of a line that are shown, and how many of them come before its first change.
const WIDTH: usize = 200;
const LEAD: usize = 60;

/// How `what` has changed, if it has.
pub(super) fn of_text(
    what: &str,
    recorded: &str,
    now: &str,
    redactor: &RecordingRedactor,
) -> Option<String> {
    (!redactor.same(recorded, now)).then(|| changed(what, recorded, &redactor.text(now)))
}

pub(super) fn of_json(
    what: &str,
    recorded: &Value,
    now: &Value,
    redactor: &RecordingRedactor,
) -> Option<String> {
    if redactor.same_json(recorded, now) {
        return None;
    }
    let (recorded, now) = (format!("{recorded:#}"), format!("{:#}", redactor.json(now)));
    Some(changed(what, &recorded, &now))
}

pub(super) fn changed(what: &str, recorded: &str, now: &str) -> String {
    let (old, new) = (unix_lines(recorded) + "\n", unix_lines(now) + "\n");
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old.as_str(), new.as_str());
    let mut lines = Vec::new();
    for group in diff.grouped_ops(1) {
        lines.extend((!lines.is_empty()).then(|| GAP.to_owned()));
        for step in &group {
            let first = |tag| {
                let found = diff.iter_changes(step).find(|change| change.tag() == tag);
                found.map_or("", |change| change.value())
            };
            let shared = shared_start(first(ChangeTag::Delete), first(ChangeTag::Insert));
            for change in diff.iter_changes(step) {
                let line = window(change.value(), shared);
                lines.push(format!("{} {line}", change.tag()));
            }
        }
    }
    if lines.len() > MAX_LINES {
        lines = shortened(lines);
    }
    format!("{what} changed (- recorded, + now):\n{}", lines.join("\n"))
}

/// The first removed, added and unchanged lines. Each kind has its own share, so none crowds out another.
fn shortened(lines: Vec<String>) -> Vec<String> {
    const SHARE: usize = MAX_LINES / 3;
    let (mut kept, mut follows_a_gap) = (Vec::new(), false);
    let (mut removed, mut added, mut unchanged) = (0, 0, 0);
    for line in lines {
        let count = match line.chars().next() {
            Some('-') => &mut removed,
            Some('+') => &mut added,
            _ => &mut unchanged,
        };
        *count += 1;
        if *count > SHARE || line == GAP {
            follows_a_gap = true;
        } else {
            kept.extend(std::mem::take(&mut follows_a_gap).then(|| GAP.to_owned()));
            kept.push(line);
        }
    }
    kept.push(format!("{GAP} in all, {removed} removed and {added} added"));
    kept
}

/// How many characters both start with.
pub(super) fn shared_start(one: &str, other: &str) -> usize {
    let pairs = one.chars().zip(other.chars());
    pairs.take_while(|(one, other)| one == other).count()
}

/// The part of a long line around the character `at`.
fn window(line: &str, at: usize) -> String {
    let line = line.trim_end_matches('\n');
    let length = line.chars().count();
    let start = at.saturating_sub(LEAD).min(length.saturating_sub(WIDTH));
    let dots = |is_cut| if is_cut { "…" } else { "" };
    let shown: String = line.chars().skip(start).take(WIDTH).collect();
    format!("{}{shown}{}", dots(start > 0), dots(start + WIDTH < length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_around_a_change_are_shown() {
        assert_eq!(
            changed("it", "a\nb\nc\nd", "a\r\nb\r\nc\r\ne"),
            "it changed (- recorded, + now):\n  c\n- d\n+ e"
        );
    }

    #[test]
    fn a_change_deep_in_a_long_line_is_shown_and_a_long_diff_is_cut() {
        let line = |word| format!("{0}{word}{0}", "é".repeat(5000));
        let shown = changed("it", &line("old"), &line("new"));
        assert!(
            shown.contains("éoldé") && shown.contains("énewé") && shown.len() < 1000,
            "{shown}"
        );
        assert!(changed("it", &"a\n".repeat(100), "").ends_with("100 removed and 0 added"));
    }

    #[test]
    fn a_long_diff_shows_both_sides_wherever_they_are() {
        let text = |line: fn(usize) -> String| String::from_iter((0..100).map(line));
        let old = text(|at| format!("old {at}\n"));
        let rewritten = text(|at| format!("new {at}\n"));
        let thinned = text(|at| format!("old {at}\n").repeat(at % 2)) + "new 0\n";
        for new in [rewritten, thinned] {
            for (shown, [gone, come]) in [
                (changed("it", &old, &new), ["- old 0", "+ new 0"]),
                (changed("it", &new, &old), ["- new 0", "+ old 0"]),
            ] {
                let lines = Vec::from_iter(shown.lines());
                assert!(lines.contains(&gone) && lines.contains(&come), "{shown}");
                assert!(lines.len() <= MAX_LINES + 5, "{shown}");
            }
        }
    }
}
