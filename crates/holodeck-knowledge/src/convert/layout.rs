//! Letters on a page to words, lines, paragraphs and headings. Distances are in ems.

use std::collections::{BTreeMap, BTreeSet};

use hayro_interpret::kurbo::{Point, Vec2};
use unicode_normalization::UnicodeNormalization;

/// Above kerning, and below the narrowest space of justified text.
const WORD_GAP: f64 = 0.15;
/// Above the lift of a superscript.
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.6;
/// How much larger than the body a heading is, in percent.
const HEADING_SIZE: u64 = 112;
const MAX_HEADING_CHARS: usize = 200;

pub(super) struct Letter<'a> {
    pub(super) text: &'a str,
    pub(super) start: Point,
    pub(super) end: Point,
    /// Along the baseline, of length 1.
    pub(super) direction: Vec2,
    pub(super) size: f64,
}

struct Line {
    text: String,
    /// In half points. A line counts as large only if most of it is.
    size: u64,
    /// How far the letters of `size` outnumber the others.
    lead: usize,
    starts_paragraph: bool,
}

/// Lines in the order that they were drawn, which keeps columns apart.
#[derive(Default)]
pub(super) struct Lines {
    lines: Vec<Line>,
    /// The start, end, size and text of the page's last letter.
    last: Option<(Point, Point, f64, Option<char>)>,
}

impl Lines {
    pub(super) fn add(&mut self, letter: &Letter<'_>) {
        let first = letter.text.chars().next();
        let (mut along, mut across) = (0.0, f64::INFINITY);
        if let Some((start, end, size, last)) = self.last {
            let em = size.max(letter.size);
            // Some programs make text bold by drawing it twice.
            if last == first && start != end && start.distance(letter.start) < 0.05 * em {
                return;
            }
            let step = (letter.start - end) / em;
            along = step.dot(letter.direction);
            across = step.cross(letter.direction).abs();
        }
        self.last = Some((letter.start, letter.end, letter.size, first));
        let size = (letter.size * 2.0).round() as u64;
        if across > LINE_GAP {
            self.lines.push(Line {
                text: String::new(),
                size,
                lead: 0,
                starts_paragraph: across > PARAGRAPH_GAP,
            });
        }
        let Some(line) = self.lines.last_mut() else {
            return;
        };
        let is_space = letter.text.trim().is_empty();
        if (is_space || !(-2.0..=WORD_GAP).contains(&along))
            && !line.text.is_empty()
            && !line.text.ends_with(' ')
        {
            line.text.push(' ');
        }
        if is_space {
            return;
        }
        match first {
            // Nobody searches for a ligature.
            Some('\u{fb00}'..='\u{fb06}') => line.text.extend(letter.text.nfkc()),
            _ => line.text.push_str(letter.text),
        }
        match line.lead {
            0 => (line.size, line.lead) = (size, 1),
            _ if line.size == size => line.lead += 1,
            _ => line.lead -= 1,
        }
    }

    pub(super) fn end_page(&mut self, note: Option<String>) {
        self.last = None;
        self.lines.extend(note.map(|text| Line {
            text,
            size: 0,
            lead: 0,
            starts_paragraph: true,
        }));
    }
}

/// Short runs of text that are larger than the body are headings, the largest at level 1.
pub(super) fn to_markdown(lines: Lines) -> String {
    let mut lines = lines.lines;
    lines.retain(|line| !line.text.is_empty());
    let mut lengths = BTreeMap::<u64, usize>::new();
    for line in lines.iter().filter(|line| line.size > 0) {
        *lengths.entry(line.size).or_default() += line.text.len();
    }
    let commonest = lengths.iter().max_by_key(|(_, length)| **length);
    let body = commonest.map_or(0, |(size, _)| *size);
    let is_large = |line: &Line| line.size.saturating_mul(100) >= body.saturating_mul(HEADING_SIZE);
    let together = |a: &Line, b: &Line| {
        !b.starts_paragraph && (a.size == b.size || !is_large(a) && !is_large(b))
    };
    let is_heading = |block: &[Line]| {
        let letters = || block.iter().flat_map(|line| line.text.chars());
        is_large(&block[0])
            && letters().count() <= MAX_HEADING_CHARS
            && letters().any(char::is_alphabetic)
    };
    let headings = lines.chunk_by(together).filter(|block| is_heading(block));
    let sizes: BTreeSet<u64> = headings.map(|block| block[0].size).collect();
    let mut text = String::new();
    for block in lines.chunk_by(together) {
        let parts: Vec<&str> = block.iter().map(|line| line.text.trim_end()).collect();
        if is_heading(block) {
            let level = sizes.range(block[0].size..).take(6).count();
            text.extend([&"#".repeat(level), " ", &parts.join(" ")]);
        } else {
            text.push_str(&parts.join("\n"));
        }
        text.push_str("\n\n");
    }
    text
}
