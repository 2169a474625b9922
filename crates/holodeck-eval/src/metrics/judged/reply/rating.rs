//! A rating on a scale.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use fancy_regex::Regex;
use holodeck_core::notation::as_text;

use super::objects::{OBJECT, Object, field, fields};
use super::{Reply, Unusable, agreed, reason};

/// Any score that is mentioned. Group 1 is there if it is stated as the verdict: `Score: 8`
/// or `**Final rating:** 8/10` at the start of a line or sentence, or a key of broken JSON.
static MENTION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let stated = r#"(^|[\n{,"']|[.!?] )[ *#>-]*(?:(?:final|overall) )?"#;
    let label = r#"(?:score|rating)["'*\s]*(?:[:=]|is|of)["'*\[\s]*"#;
    let number = r"(-?\d[\d.,%–-]*(?: (?:or|to) \d+)?)[*\] ]*";
    let top = r"(?:(?:\s*/|\s*\(?out of|of|(?:on a scale of |\((?=\d+ ?(?:to|[-–]) ?\d+\)))\d+ ?(?:to|[-–])|on a(?= \d+-point))\s*(\d+))?";
    Regex::new(&format!("(?i)(?:{stated})?{label}{number}{top}")).ok()
});

/// A score with no label, such as `2/10`.
static FRACTION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(\d+(?:\.\d+)?) ?(?:/|out of) ?(\d+)").ok());

const SCORE_KEYS: [&str; 6] = [
    "score",
    "rating",
    "final_score",
    "final_rating",
    "overall_score",
    "overall_rating",
];

impl Reply<'_> {
    /// The rating, which must be on `scale`, and the judge's reason.
    pub(crate) fn rating(&self, scale: &RangeInclusive<u8>) -> Result<(f64, String), Unusable> {
        self.refuse_imitation(|text| mentions(text).next().is_some())?;
        let of_objects = self
            .objects
            .iter()
            .flat_map(scores_in)
            .map(|score| (true, score));
        let is_bare = self.text.starts_with(|c: char| c.is_ascii_digit()) && self.text.len() <= 6;
        let written: Vec<_> = of_objects
            .chain(mentions(&self.prose))
            .chain(self.afterthoughts(*scale.end()).map(|score| (false, score)))
            .chain(is_bare.then(|| (true, self.text.to_owned())))
            .collect();
        if !written.iter().any(|(is_stated, _)| *is_stated) {
            return Err(Unusable::NoVerdict);
        }
        let rating = agreed(
            written
                .iter()
                .map(|(_, text)| on_scale(text, scale))
                .collect::<Result<_, _>>()?,
        )?;
        Ok((
            rating,
            self.objects
                .last()
                .map_or_else(|| self.text.to_owned(), reason),
        ))
    }

    /// Each bare score out of `top` that follows all the others.
    fn afterthoughts(&self, top: u8) -> impl Iterator<Item = String> {
        let labelled = MENTION
            .iter()
            .flat_map(|pattern| pattern.find_iter(self.prose.as_str()))
            .flatten();
        let rest = &self.prose[labelled
            .last()
            .map_or(0, |found| found.end())
            .max(self.prose.rfind(OBJECT).unwrap_or(0))..];
        let fractions = FRACTION
            .iter()
            .flat_map(move |pattern| pattern.captures_iter(rest))
            .flatten();
        fractions
            .filter(move |found| found[2].parse() == Ok(top))
            .map(|found| found[1].to_owned())
    }
}

/// The scores of an object, each with the top of its scale if that is given.
fn scores_in(object: &Object) -> Vec<String> {
    let scale = field(object, &["max_score", "max", "out_of", "scale"])
        .map(as_text)
        .unwrap_or_default();
    let numbers = scale
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter_map(|word| word.parse().ok());
    let top = numbers.reduce(f64::max);
    let mut scores: Vec<_> = fields(object, &SCORE_KEYS).map(as_text).collect();
    // Beside a number, `"rating": "good"` only puts it in words.
    let has_digit = |score: &String| score.contains(|c: char| c.is_ascii_digit());
    if scores.iter().any(has_digit) {
        scores.retain(has_digit);
    }
    let with_top = |score: String| {
        top.filter(|_| !score.contains('/'))
            .map_or(score.clone(), |top| format!("{score}/{top}"))
    };
    scores.into_iter().map(with_top).collect()
}

/// Each score in `text`, and whether it is stated as the verdict.
fn mentions(text: &str) -> impl Iterator<Item = (bool, String)> {
    MENTION
        .iter()
        .flat_map(|pattern| pattern.captures_iter(text))
        .flatten()
        .map(|found| {
            let top = found
                .get(3)
                .map(|top| format!("/{}", top.as_str()))
                .unwrap_or_default();
            (
                found.get(1).is_some(),
                format!("{}{top}", found[2].trim_end_matches(['.', ','])),
            )
        })
}

fn on_scale(text: &str, scale: &RangeInclusive<u8>) -> Result<f64, Unusable> {
    let (low, high) = (f64::from(*scale.start()), f64::from(*scale.end()));
    let (rating, out_of) = text
        .split_once('/')
        .or(text.split_once("out of"))
        .map_or((text, None), |(a, b)| (a, Some(b)));
    let rating = rating
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|_| out_of.is_none_or(|top| top.trim().parse() == Ok(high)));
    // A fraction below 1 is from a judge that has used another scale.
    let rating =
        rating.filter(|rating| (low..=high).contains(rating) && !(0.0 < *rating && *rating < 1.0));
    rating.ok_or_else(|| Unusable::OffScale(text.to_owned(), low, high))
}
