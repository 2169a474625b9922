//! The numbering that a `document_domain` reads as headings.

use holodeck_core::agent::DocumentDomain;
use regex::Regex;

use super::outline::Heading;
use crate::error::{KnowledgeError, Result};

/// Ranks below this are divisions of a document; from it on they are subsections.
const SUBSECTION: usize = 10;

/// What follows a heading's number: nothing, or a title. A sentence such as "Section 4 of
/// the Act applies" has a small letter there.
const THEN_TITLE: &str = r"(?:\.?\s*$|\s*[:—–]|\s+-|\.?\s+[^\p{Ll}\s])";
const LABEL: &str = r"\d+[A-Z]*(?:[.-]\d+[A-Z]*)*|[IVXLCDM]+|[A-Z]";

pub(super) struct Numbering {
    rules: Vec<(Regex, Rank)>,
    max_depth: usize,
    any_number: Regex,
}

#[derive(Clone, Copy)]
enum Rank {
    Fixed(usize),
    /// `1`, `1.2`, `1.2.3`.
    Decimal,
}

impl Numbering {
    pub(super) fn new(domain: DocumentDomain, max_depth: Option<u32>) -> Result<Self> {
        let word = |words: &str, rank| {
            let pattern = format!(r"^(?i:{words})\s*\b({LABEL}){THEN_TITLE}");
            (pattern, Rank::Fixed(rank))
        };
        let item = |label: &str, depth| {
            let pattern = format!(r"^(\({label}\))(?:\s|$)");
            (pattern, Rank::Fixed(SUBSECTION + depth))
        };
        let decimal = |fewest_dots: u8| {
            let pattern = format!(r"^(\d{{1,3}}(?:\.\d{{1,3}}){{{fewest_dots},7}})\.?\s+\p{{Lu}}");
            (pattern, Rank::Decimal)
        };
        let (letter, digit, capital) = (r"(?:[a-z]|aa|bb|cc|dd)", r"\d{1,3}[A-Z]?", "[A-Z]");
        let roman = "[ivx]{1,5}";
        let rules = match domain {
            DocumentDomain::UsLegislative => vec![
                word("division", 0),
                word("title", 1),
                word("subtitle", 2),
                word("chapter", 3),
                word("subchapter", 4),
                word("part", 5),
                word(r"section|sec\.|§", 7),
                item(letter, 0),
                item(digit, 1),
                item(capital, 2),
                item(roman, 3),
            ],
            DocumentDomain::AuLegislative => vec![
                word("chapter|schedule", 0),
                word("part", 1),
                word("division", 2),
                word("subdivision", 3),
                word("section", 7),
                (r"^(\d{1,3}[A-Z]{0,3})\s+\p{Lu}".to_owned(), Rank::Fixed(7)),
                item(digit, 0),
                item(letter, 1),
                item(roman, 2),
                item(capital, 3),
            ],
            DocumentDomain::Academic => vec![word("chapter|appendix", 0), decimal(0)],
            DocumentDomain::Technical => {
                vec![
                    word("chapter|appendix", 0),
                    word("section", SUBSECTION - 1),
                    word("step", 2 * SUBSECTION),
                    decimal(1),
                ]
            }
            DocumentDomain::LegalContract => vec![
                word("article|schedule|exhibit", 0),
                word("section|clause", SUBSECTION - 1),
                decimal(0),
                item(letter, 5),
                item(roman, 6),
            ],
            _ => Vec::new(),
        };
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| KnowledgeError::failed(error.to_string()))
        };
        let rule = |(pattern, rank): (String, Rank)| Ok((compile(&pattern)?, rank));
        let words =
            r"article|appendix|chapter|clause|division|part|schedule|section|sec\.|step|title|§";
        Ok(Self {
            rules: rules.into_iter().map(rule).collect::<Result<_>>()?,
            max_depth: max_depth.map_or(usize::MAX, |depth| depth as usize),
            any_number: compile(&format!(
                r"^(?:(?i:{words})\s*\b({LABEL})\b|([0-9]{{1,3}}(?:\.[0-9]+)*)\.?\s)"
            ))?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Reads `line` below the `open` headings. The title is the line up to the end of its number.
    pub(super) fn read(&self, line: &str, open: &[Heading]) -> Option<Heading> {
        let mut readings = self.rules.iter().filter_map(|(pattern, rank)| {
            let number = pattern.captures(line)?.get(1)?;
            let rank = match rank {
                Rank::Fixed(rank) => *rank,
                Rank::Decimal => SUBSECTION - 1 + number.as_str().matches('.').count(),
            };
            Some((rank, number))
        });
        let (mut rank, mut number) = readings.next()?;
        // `(i)` is a letter after `(h)`, and otherwise a numeral.
        let letter = |number: &str| number.chars().nth(1).map(u32::from);
        let follows = |open: &Heading| {
            let before = open.number.as_deref().and_then(letter);
            open.rank == Some(rank) && before.map(|letter| letter + 1) == letter(number.as_str())
        };
        if !open.iter().any(follows) {
            (rank, number) = readings.next().unwrap_or((rank, number));
        }
        let above = open.iter().filter_map(|open| open.rank);
        let depth = above.filter(|it| (SUBSECTION..rank).contains(it)).count();
        (rank < SUBSECTION || depth < self.max_depth).then(|| Heading {
            title: line[..number.end()].to_owned(),
            level: None,
            rank: Some(rank),
            number: Some(number.as_str().to_owned()),
        })
    }

    /// The number in a Markdown heading, whatever the domain.
    pub(super) fn number_in(&self, heading: &str) -> Option<String> {
        let found = self.any_number.captures(heading)?;
        Some(found.get(1).or(found.get(2))?.as_str().to_owned())
    }
}
