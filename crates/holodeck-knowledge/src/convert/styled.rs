//! How every format writes what plain text cannot show: raised, lowered and struck-out text,
//! check boxes, comments and links.

use holodeck_core::notation::one_line;

/// These mean the same on the baseline.
const HARMLESS_WHEN_RAISED: [&str; 8] = ["st", "nd", "rd", "th", "®", "™", "©", "°"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Position {
    #[default]
    Baseline,
    Raised,
    Lowered,
}

impl Position {
    pub(super) fn of_rise(rise: f64) -> Self {
        match rise {
            _ if rise > 0.0 => Self::Raised,
            _ if rise < 0.0 => Self::Lowered,
            _ => Self::Baseline,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Style {
    pub(super) position: Position,
    pub(super) is_struck: bool,
}

/// Gives `10^(6)`, `H_(2)O` and `~~100~~80`.
#[derive(Default)]
pub(super) struct StyledText(Vec<(Style, String)>);

impl StyledText {
    pub(super) fn push(&mut self, text: &str, style: Style) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, run)) if *last == style => run.push_str(text),
            _ => self.0.push((style, text.to_owned())),
        }
    }

    pub(super) fn push_plain(&mut self, text: &str) {
        self.push(text, Style::default());
    }

    /// Adds something that is not part of the sentence, with a space before it.
    pub(super) fn push_aside(&mut self, text: &str) {
        if !self.last_run().ends_with(char::is_whitespace) {
            self.push_plain(" ");
        }
        self.push_plain(text);
    }

    pub(super) fn last_run(&self) -> &str {
        self.0.last().map_or("", |(_, run)| run)
    }

    pub(super) fn finish(&self) -> String {
        let mut text = String::new();
        for runs in self.0.chunk_by(|(a, _), (b, _)| a.is_struck == b.is_struck) {
            let placed = runs.iter().map(|(style, run)| match style.position {
                Position::Raised if !HARMLESS_WHEN_RAISED.contains(&run.trim()) => {
                    enclose("^(", run, ")")
                }
                Position::Lowered => enclose("_(", run, ")"),
                _ => run.clone(),
            });
            match runs[0].0.is_struck {
                true => text.push_str(&enclose("~~", &String::from_iter(placed), "~~")),
                false => text.extend(placed),
            }
        }
        text.trim().to_owned()
    }
}

/// Spaces at either end stay outside.
fn enclose(open: &str, text: &str, close: &str) -> String {
    let inner = text.trim();
    match text.split_once(inner) {
        Some((before, after)) if !inner.is_empty() => [before, open, inner, close, after].concat(),
        _ => text.to_owned(),
    }
}

pub(super) fn check_box(is_checked: bool) -> &'static str {
    if is_checked { "☒" } else { "☐" }
}

/// `place` is a cell's address, or blank.
pub(super) fn comment(place: &str, author: &str, text: &str) -> String {
    let part = |word: &str, name: &str| match name.trim() {
        "" => String::new(),
        name => format!(" {word} {name}"),
    };
    let (place, author) = (part("on", place), part("by", author));
    format!("[Comment{place}{author}: {}]", one_line(text))
}

/// What follows the `text` of a link, unless that already spells out the address.
pub(super) fn link(text: &str, address: &str) -> Option<String> {
    let bare = address.split_once(':').map_or(address, |(_, rest)| rest);
    (!text.contains(bare.trim_matches('/'))).then(|| format!("<{address}>"))
}
