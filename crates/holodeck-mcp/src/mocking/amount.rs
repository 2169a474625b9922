//! Text as a number.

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
        let amount = match text.strip_suffix('%').filter(|_| accept_percent) {
            Some(percent) => Self { value: percent.trim_end().parse::<f64>().ok()? / 100.0, whole: None },
            None => Self { value: text.parse().ok()?, whole: text.parse().ok() },
        };
        amount.value.is_finite().then_some(amount)
    }

    /// How far it is from `other`.
    pub fn distance(self, other: Self) -> f64 {
        match self.whole.zip(other.whole) {
            Some((own, other)) => own.abs_diff(other) as f64,
            None => (self.value - other.value).abs(),
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn long_whole_numbers_stay_apart() {
        let amount = |text| Amount::parse(text, false).unwrap();
        assert_eq!(amount("9007199254740993").distance(amount("9007199254740992")), 1.0);
    }

    #[test]
    fn only_finite_numbers_are_amounts() {
        for text in ["inf", "NaN", "1e999", "", "$5", "5%", "5 apples"] {
            assert_eq!(Amount::parse(text, false), None, "{text}");
        }
        assert_eq!(Amount::parse(" 50 % ", true).map(|amount| amount.value), Some(0.5));
    }
}
