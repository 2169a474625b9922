//! Ranges of cells, as a spreadsheet writes them.

use std::ops::RangeInclusive;
use std::str::FromStr;

use holodeck_core::office::MAX_COLUMNS;

use super::ConvertError;

const LAST_ROW: u32 = 1_048_576;

/// Rows and columns, from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CellRange {
    rows: RangeInclusive<u32>,
    columns: RangeInclusive<u32>,
}

impl CellRange {
    /// `row` and `column` count from 0.
    #[cfg(feature = "documents")]
    pub(super) fn contains(&self, (row, column): (u32, u32)) -> bool {
        self.rows.contains(&row.saturating_add(1))
            && self.columns.contains(&column.saturating_add(1))
    }

    /// Its first row and column, from 0.
    #[cfg(feature = "documents")]
    pub(super) fn first(&self) -> (u32, u32) {
        (self.rows.start() - 1, self.columns.start() - 1)
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, last) = match text.split_once(':') {
            Some((first, last)) => (corner(first)?, corner(last)?),
            None => corner(text)
                .filter(|(column, row)| column.is_some() && row.is_some())
                .map(|cell| (cell, cell))?,
        };
        Some(Self {
            columns: span(first.0, last.0, MAX_COLUMNS)?,
            rows: span(first.1, last.1, LAST_ROW)?,
        })
    }
}

impl FromStr for CellRange {
    type Err = ConvertError;

    fn from_str(text: &str) -> Result<Self, ConvertError> {
        Self::parse(text).ok_or_else(|| ConvertError::BadRange(text.to_owned()))
    }
}

/// A column, a row, or both.
fn corner(text: &str) -> Option<(Option<u32>, Option<u32>)> {
    let text = text.trim().replace('$', "").to_ascii_uppercase();
    let (letters, digits) = text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
    if text.is_empty() || letters.len() > 3 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let column = letters
        .bytes()
        .map(|letter| u32::from(letter - b'A') + 1)
        .reduce(|high, low| high * 26 + low);
    Some((
        column,
        if digits.is_empty() {
            None
        } else {
            Some(digits.parse().ok()?)
        },
    ))
}

fn span(first: Option<u32>, last: Option<u32>, most: u32) -> Option<RangeInclusive<u32>> {
    match (first, last) {
        (None, None) => Some(1..=most),
        (Some(a), Some(b)) if a.min(b) >= 1 && a.max(b) <= most => Some(a.min(b)..=a.max(b)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_a_spreadsheet_reads_them() {
        for (text, columns, rows) in [
            ("A1:C10", 1..=3, 1..=10),
            (" $c$10 : a1 ", 1..=3, 1..=10),
            ("AA7", 27..=27, 7..=7),
            ("B:XFD", 2..=MAX_COLUMNS, 1..=LAST_ROW),
            ("2:20", 1..=MAX_COLUMNS, 2..=20),
        ] {
            assert_eq!(text.parse(), Ok(CellRange { rows, columns }), "{text}");
        }
        for text in [
            "", ":", "A", "7", "A0", "A1:", "A1:C", "A1-C3", "XFE1", "A1048577", "Sheet!A1",
            "A1:B2:C3", "é1",
        ] {
            assert_eq!(
                text.parse::<CellRange>(),
                Err(ConvertError::BadRange(text.into()))
            );
        }
    }

    #[test]
    fn whatever_is_accepted_holds_its_first_cell() {
        let mut random = fastrand::Rng::with_seed(1);
        let texts = (0..20_000).map(|_| {
            (0..random.usize(..9))
                .filter_map(|_| random.choice(['A', 'z', '0', '9', ':', '$', 'é']))
                .collect::<String>()
        });
        let accepted: Vec<CellRange> = texts.filter_map(|text| text.parse().ok()).collect();
        assert!(accepted.len() > 100);
        assert!(accepted.iter().all(|range| range.contains(range.first())));
    }
}
