//! Text as a number.

use std::cmp::Ordering;

/// A finite number read from text. Whole numbers stay exact, since two long ids can be
/// the same float.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Amount {
    /// The nearest float.
    pub value: f64,
    whole: Option<i128>,
}

impl Amount {
    /// Reads all of `text`. With `accept_percent`, a trailing `%` divides by 100.
    pub fn parse(text: &str, accept_percent: bool) -> Option<Self> {
        let text = text.trim();
        let (value, whole) = match text.strip_suffix('%').filter(|_| accept_percent) {
            Some(percent) => (percent.trim_end().parse::<f64>().ok()? / 100.0, None),
            None => (text.parse().ok()?, text.parse().ok()),
        };
        value.is_finite().then_some(Self { value, whole })
    }

    /// [`parse`](Self::parse), for text that may have thousands separators.
    pub fn parse_grouped(text: &str, accept_percent: bool) -> Option<Self> {
        Self::parse(&without_thousands_separators(text)?, accept_percent)
    }

    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        self.whole
            .zip(other.whole)
            .map(|(own, other)| own.cmp(&other))
            .or(self.value.partial_cmp(&other.value))
    }

    /// How far it is from `other`.
    pub fn distance(self, other: Self) -> f64 {
        match self.whole.zip(other.whole) {
            Some((own, other)) => own.abs_diff(other) as f64,
            None => (self.value - other.value).abs(),
        }
    }
}

/// `None` if `text` has separators that do not mark thousands: `18,5` is not 185.
pub(super) fn without_thousands_separators(text: &str) -> Option<String> {
    let number = text.trim().strip_suffix('%');
    let (number, percent) = number.map_or((text, ""), |number| (number, "%"));
    let groups = Vec::from_iter(number.trim().split([',', '_', '\u{a0}', '\u{202f}']));
    let [first, inner @ .., last] = &*groups else {
        return Some(text.to_owned());
    };
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    let first = first.trim_start_matches(['+', '-']);
    // In India the inner groups have two digits.
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && inner.iter().all(|group| (2..=3).contains(&group.len()))
        && inner.iter().all(|group| digits(group) == group.len())
        && digits(first) == first.len()
        && digits(last) == 3;
    is_grouped.then(|| groups.concat() + percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_whole_numbers_stay_apart() {
        let amount = |text| Amount::parse(text, false).unwrap();
        assert_eq!(
            amount("9007199254740993").distance(amount("9007199254740992")),
            1.0
        );
    }

    #[test]
    fn only_finite_numbers_are_amounts() {
        for text in ["inf", "NaN", "1e999", "", "$5", "5%", "5 apples"] {
            assert_eq!(Amount::parse(text, false), None, "{text}");
        }
        assert_eq!(
            Amount::parse(" 50 % ", true).map(|amount| amount.value),
            Some(0.5)
        );
    }
}
