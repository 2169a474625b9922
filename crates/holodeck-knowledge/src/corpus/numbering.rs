//! The numbering that a `document_domain` reads as headings.

use holodeck_core::agent::DocumentDomain;
use regex::Regex;

use crate::error::{KnowledgeError, Result};

/// Ranks below this are divisions of a document; from it on they are subsections.
const SUBSECTION: usize = 10;

/// What follows a heading's number: nothing, or a title. A sentence such as "Section 4 of
/// the Act applies" has a small letter there.
const THEN_TITLE: &str = r"(?:\.?\s*$|\s*[:—–]|\s+-|\.?\s+[^\p{Ll}\s])";
const LABEL: &str = r"\d+[A-Z]*(?:[.-]\d+[A-Z]*)*|[IVXLCDM]+|[A-Z]";

pub(super) struct Numbering {
    rules: Vec<Rule>,
    max_depth: usize,
    any_number: Regex,
}

struct Rule {
    pattern: Regex,
    rank: Rank,
}

#[derive(Clone, Copy)]
enum Rank {
    Fixed(usize),
    /// `1`, `1.2`, `1.2.3`.
    Decimal,
}

/// A line that starts with a number.
pub(super) struct Numbered {
    /// Lower is nearer the top.
    pub(super) rank: usize,
    pub(super) number: String,
    /// The bytes of the line up to the end of the number.
    pub(super) length: usize,
}

impl Numbering {
    pub(super) fn new(domain: DocumentDomain, max_depth: Option<u32>) -> Result<Self> {
        let word = |words: &str, rank| (format!(r"^(?i:{words})\s*\b({LABEL}){THEN_TITLE}"), Rank::Fixed(rank));
        let item = |label: &str, depth| (format!(r"^(\({label}\))(?:\s|$)"), Rank::Fixed(SUBSECTION + depth));
        let decimal = (r"^(\d{1,3}(?:\.\d{1,3}){0,7})\.?\s+\p{Lu}".to_owned(), Rank::Decimal);
        let dotted = (r"^(\d{1,3}(?:\.\d{1,3}){1,7})\.?\s+\p{Lu}".to_owned(), Rank::Decimal);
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
            DocumentDomain::Academic => vec![word("chapter|appendix", 0), decimal],
            DocumentDomain::Technical => {
                vec![word("chapter|appendix", 0), word("section", SUBSECTION - 1), word("step", 2 * SUBSECTION), dotted]
            }
            DocumentDomain::LegalContract => vec![
                word("article|schedule|exhibit", 0),
                word("section|clause", SUBSECTION - 1),
                decimal,
                item(letter, 5),
                item(roman, 6),
            ],
            _ => Vec::new(),
        };
        let compile = |pattern: &str| Regex::new(pattern).map_err(|error| KnowledgeError::failed(error.to_string()));
        let rules = rules.iter().map(|(pattern, rank)| Ok(Rule { pattern: compile(pattern)?, rank: *rank }));
        let words = r"article|appendix|chapter|clause|division|part|schedule|section|sec\.|step|title|§";
        Ok(Self {
            rules: rules.collect::<Result<_>>()?,
            max_depth: max_depth.map_or(usize::MAX, |depth| depth as usize),
            any_number: compile(&format!(r"^(?:(?i:{words})\s*\b({LABEL})\b|([0-9]{{1,3}}(?:\.[0-9]+)*)\.?\s)"))?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Reads `line` below the open headings, given by rank and number, outermost first.
    pub(super) fn read(&self, line: &str, open: &[(usize, &str)]) -> Option<Numbered> {
        let mut readings = self.rules.iter().filter_map(|rule| {
            let number = rule.pattern.captures(line)?.get(1)?;
            let rank = match rule.rank {
                Rank::Fixed(rank) => rank,
                Rank::Decimal => SUBSECTION - 1 + number.as_str().matches('.').count(),
            };
            Some(Numbered { rank, number: number.as_str().to_owned(), length: number.end() })
        });
        let first = readings.next()?;
        // `(i)` is a letter after `(h)`, and otherwise a numeral.
        let letter = |number: &str| number.chars().nth(1).map(u32::from);
        let follows = |(rank, before): &(usize, &str)| {
            *rank == first.rank && letter(before).map(|letter| letter + 1) == letter(&first.number)
        };
        let found = if open.iter().any(follows) { first } else { readings.next().unwrap_or(first) };
        let depth = open.iter().filter(|(rank, _)| (SUBSECTION..found.rank).contains(rank)).count();
        (found.rank < SUBSECTION || depth < self.max_depth).then_some(found)
    }

    /// The number in a Markdown heading, whatever the domain.
    pub(super) fn number_in(&self, heading: &str) -> Option<String> {
        let found = self.any_number.captures(heading)?;
        Some(found.get(1).or(found.get(2))?.as_str().to_owned())
    }
}
