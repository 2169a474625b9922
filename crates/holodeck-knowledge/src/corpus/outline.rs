//! Divides a document at its headings.

use std::ops::Range;
use std::sync::Arc;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Place;
use super::numbering::Numbering;

/// A numbered line that is longer than this is a paragraph, and only its number is a heading.
const MAX_TITLE_BYTES: usize = 100;
/// Every chunk carries its headings, so they must not grow with the document.
const MAX_HEADING_BYTES: usize = 300;

pub(super) struct Section {
    pub(super) place: Arc<Place>,
    pub(super) body: Range<usize>,
}

#[derive(Default)]
pub(super) struct Heading {
    pub(super) title: String,
    /// The level of a Markdown heading.
    pub(super) level: Option<usize>,
    /// The rank of its numbering in the domain. Lower is nearer the top.
    pub(super) rank: Option<usize>,
    pub(super) number: Option<String>,
}

impl Heading {
    fn is_closed_by(&self, next: &Self) -> bool {
        match (self.rank.zip(next.rank), self.level, next.level) {
            (Some((own, other)), ..) => own >= other,
            (None, Some(own), Some(other)) => own >= other,
            (None, own, _) => own.is_none(),
        }
    }
}

/// The sections of `text` in order. One with nothing but a heading has a blank body.
pub(super) fn sections(text: &str, numbering: &Numbering) -> Vec<Section> {
    let mut outline = Outline {
        text,
        ..Outline::default()
    };
    let mut scanned = 0;
    for (range, heading) in markdown_blocks(text) {
        outline.scan(scanned..range.start.max(scanned), numbering);
        scanned = range.end.max(scanned);
        if let Some((level, title)) = heading {
            let mut heading = numbering.read(&title, &outline.open).unwrap_or_default();
            heading.number = heading.number.or_else(|| numbering.number_in(&title));
            (heading.title, heading.level) = (title, Some(level));
            outline.begin(heading, range);
        }
    }
    outline.scan(scanned..text.len(), numbering);
    outline.end(text.len(), false);
    outline.sections
}

/// A heading with its level and title, or else fenced code, where nothing is a heading.
type Block = (Range<usize>, Option<(usize, String)>);

fn markdown_blocks(text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut title = None::<String>;
    for (event, range) in
        Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match event {
            Event::Start(Tag::Heading { .. }) => title = Some(String::new()),
            Event::Text(part) | Event::Code(part) => {
                title.iter_mut().for_each(|title| title.push_str(&part))
            }
            Event::End(TagEnd::Heading(level)) => {
                // A paragraph above a rule of dashes is an underlined heading only to Markdown.
                let is_heading = text[range.clone()].trim().lines().count() <= 2
                    && range.len() <= MAX_HEADING_BYTES;
                if let Some(title) = title.take().filter(|_| is_heading) {
                    blocks.push((range, Some((level as usize, title))));
                }
            }
            Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced() => blocks.push((range, None)),
            _ => {}
        }
    }
    blocks
}

#[derive(Default)]
struct Outline<'a> {
    text: &'a str,
    open: Vec<Heading>,
    sections: Vec<Section>,
    /// Where the body of the innermost open heading starts.
    start: usize,
    /// Where that heading's own line starts, if only its numbering made it a heading.
    bare_title: Option<usize>,
}

impl Outline<'_> {
    /// Looks for numbered lines in `range`.
    fn scan(&mut self, range: Range<usize>, numbering: &Numbering) {
        if numbering.is_empty() {
            return;
        }
        let mut at = range.start;
        for whole in self.text[range].split_inclusive('\n') {
            let line = whole.trim().trim_matches('*');
            if let Some(mut heading) = numbering.read(line, &self.open) {
                let (title, mut end) = (&mut heading.title, at);
                if line.len() <= MAX_TITLE_BYTES && !line.starts_with('(') {
                    (*title, end) = (line.to_owned(), at + whole.len());
                }
                title.truncate(title.floor_char_boundary(MAX_HEADING_BYTES));
                self.begin(heading, at..end);
                self.bare_title = Some(at);
            }
            at += whole.len();
        }
    }

    fn begin(&mut self, heading: Heading, line: Range<usize>) {
        let stays_open = |open: &&Heading| !open.is_closed_by(&heading);
        let kept = self.open.iter().take_while(stays_open).count();
        self.end(line.start, kept == self.open.len());
        self.open.truncate(kept);
        self.open.push(heading);
        self.start = line.end;
    }

    fn end(&mut self, at: usize, has_subsections: bool) {
        let mut body = self.start.min(at)..at;
        // A short numbered line with nothing under it is a clause, whose text must not be lost.
        if let Some(title) = self.bare_title.take()
            && !has_subsections
            && self.text[body.clone()].trim().is_empty()
        {
            body.start = title;
        }
        let mut titles: Vec<_> = self.open.iter().map(|open| open.title.trim()).collect();
        titles.retain(|title| !title.is_empty());
        let mut number = None::<String>;
        for own in self.open.iter().filter_map(|open| open.number.as_deref()) {
            let outer = number.filter(|_| own.starts_with('(')).unwrap_or_default();
            number = Some(outer + own);
        }
        let path = titles.join(" > ");
        let place = Arc::new(Place { path, number });
        self.sections.push(Section { place, body });
    }
}

#[cfg(test)]
mod tests {
    use holodeck_core::agent::DocumentDomain as Domain;

    use super::*;

    fn outline(text: &str, domain: Domain, depth: Option<u32>) -> Vec<String> {
        let shown = |section: &Section| {
            let (Place { path, number }, body) =
                (&*section.place, text[section.body.clone()].trim());
            (!body.is_empty())
                .then(|| format!("{path}|{}|{body}", number.as_deref().unwrap_or_default()))
        };
        sections(text, &Numbering::new(domain, depth).unwrap())
            .iter()
            .filter_map(shown)
            .collect()
    }

    #[test]
    fn follows_markdown_headings_but_not_code() {
        let text = "intro\n# A\n## 1.2 *B*\nb\n```\n# no\n```\n\nC\n-\nc\n# D\n1. Item\n";
        let expected = [
            "||intro",
            "A > 1.2 B|1.2|b\n```\n# no\n```",
            "A > C||c",
            "D||1. Item",
        ];
        assert_eq!(outline(text, Domain::None, None), expected);
    }

    #[test]
    fn reads_legislation_to_the_given_depth() {
        let text = "TITLE I—TAX\nSEC. 101. RATES.\n(h) Scope\nSection 4 of the Act applies.\n(i) Rates\n(1) One\n(i) low";
        let top = "TITLE I—TAX > SEC. 101. RATES.";
        let scope = format!("{top} > (h)|101(h)|(h) Scope\nSection 4 of the Act applies.");
        let expected = [
            scope.clone(),
            format!("{top} > (i)|101(i)|(i) Rates"),
            format!("{top} > (i) > (1)|101(i)(1)|(1) One"),
            format!("{top} > (i) > (1) > (i)|101(i)(1)(i)|(i) low"),
        ];
        assert_eq!(outline(text, Domain::UsLegislative, None), expected);
        let shallow = [
            scope,
            format!("{top} > (i)|101(i)|(i) Rates\n(1) One\n(i) low"),
        ];
        assert_eq!(outline(text, Domain::UsLegislative, Some(1)), shallow);
    }

    #[test]
    fn reads_the_other_domains() {
        let cases = [
            (
                Domain::AuLegislative,
                "Part 2—Fees\n14A Late fees\n(1) Pay.",
                "Part 2—Fees > 14A Late fees > (1)|14A(1)|(1) Pay.",
            ),
            (
                Domain::Academic,
                "2 Method\n2.1 Data\nWe count.",
                "2 Method > 2.1 Data|2.1|We count.",
            ),
            (
                Domain::Technical,
                "1.2 Set-up\nStep 3: Wire\nRed first.",
                "1.2 Set-up > Step 3: Wire|3|Red first.",
            ),
            (
                Domain::LegalContract,
                "ARTICLE IV\n4.1 Rent is due.",
                "ARTICLE IV > 4.1 Rent is due.|4.1|4.1 Rent is due.",
            ),
        ];
        for (domain, text, expected) in cases {
            assert_eq!(outline(text, domain, None), [expected]);
        }
    }

    #[test]
    fn any_text_gives_ordered_sections_that_keep_its_body() {
        let mut random = fastrand::Rng::with_seed(2);
        let lines = [
            "# A",
            "## é",
            "> # Q",
            "- # L",
            "```",
            "---",
            "",
            "(a) body",
            "1.2 B",
            "ARTICLE I",
            "  (i)",
            "x",
        ];
        let numbering = Numbering::new(Domain::LegalContract, None).unwrap();
        for _ in 0..500 {
            let text: Vec<_> = (0..random.usize(..12))
                .map(|_| lines[random.usize(..lines.len())])
                .collect();
            let text = text.join("\n");
            let found = sections(&text, &numbering);
            assert!(
                found.is_sorted_by(|a, b| a.body.end <= b.body.start),
                "{text:?}"
            );
            let count = |section: &Section| text[section.body.clone()].matches("body").count();
            let is_underlined = text.contains("body\n---");
            assert!(
                is_underlined
                    || found.iter().map(count).sum::<usize>() == text.matches("body").count(),
                "{text:?}"
            );
        }
    }
}
