use std::borrow::Cow;
use std::sync::Arc;

use caseless::default_case_fold_str;
use fancy_regex::Regex;
use holodeck_core::agent::Assertion;
use holodeck_core::{Checker, Project, Schema, compile_regex};
use unicode_normalization::UnicodeNormalization;

use super::{Compiled, Evidence};
use crate::result::{CheckResult, Status, quoted};

/// Sums of prices are not exact, and a cost that equals its limit is within it.
const COST_ROUNDING: f64 = 1e-12;

/// One compiled `assert` entry.
pub(crate) struct AssertionCheck<'a> {
    assertion: &'a Assertion,
    regex: Option<Arc<Regex>>,
    schema: Option<Arc<Schema>>,
}

impl<'a> AssertionCheck<'a> {
    pub(crate) fn compile(
        assertion: &'a Assertion,
        project: &Project,
        (regexes, schemas): &(Compiled<Regex>, Compiled<Schema>),
        check: &mut Checker,
    ) -> Self {
        let key = assertion.key();
        let mut compiled = Self { assertion, regex: None, schema: None };
        match assertion {
            Assertion::Regex(pattern) => compiled.regex = regexes.get(pattern, || compile_regex(pattern, key, check)),
            Assertion::JsonSchema(source) => {
                compiled.schema = schemas.get(&format!("{source:?}"), || {
                    let json = project.read_schema(source).map_err(|error| check.error(key, format!("names {error}")));
                    Schema::checked(&json.ok()?, key, check)
                });
            }
            _ => {}
        }
        if !compiled.can_fail() {
            check.weak(key, "matches every reply, so it checks nothing");
        }
        compiled
    }

    /// A pattern that is content with nothing at all, and looks in at most one direction,
    /// matches at the start or the end of any text.
    pub(crate) fn can_fail(&self) -> bool {
        const ANY_TEXT: [&str; 7] =
            ["(?s)^.*$", "(?m)^.*$", "(?ms)^.*$", "(?sm)^.*$", r"^[\s\S]*$", r"^[\S\s]*$", r"^(.|\n)*$"];
        self.regex.as_ref().is_none_or(|regex| {
            let pattern = regex.as_str();
            // These look like anchors, and are not.
            let bare = [r"\\", r"\^", r"\$", r"\|", r"\[", "[^"]
                .iter()
                .fold(pattern.to_owned(), |bare, text| bare.replace(text, "."));
            let has = |marks: &[&str]| marks.iter().any(|mark| bare.contains(mark));
            let looks_back = has(&["^", r"\A", "(?<=", "(?<!", r"\b", r"\B"]);
            let looks_ahead = has(&["$", r"\z", "(?=", "(?!", r"\b", r"\B"]);
            let matches_all = ANY_TEXT.contains(&pattern) || bare.starts_with('|') || bare.ends_with('|');
            looks_back && looks_ahead && !matches_all || !regex.is_match("").unwrap_or(false)
        })
    }

    /// Text checks read the last reply, except `not_contains`, which reads all that was said. In an
    /// open-ended conversation only `equals` is left with the last.
    pub(crate) fn judge(&self, evidence: &Evidence<'_>) -> CheckResult {
        let last = evidence.replies.last().copied().unwrap_or_default();
        let reply: &str = &match self.assertion {
            Assertion::Contains(_) | Assertion::Icontains(_) | Assertion::Regex(_) if evidence.is_open_ended => {
                Cow::from(evidence.replies.join("\n"))
            }
            _ => Cow::from(last),
        };
        let expecting = |expected: String| CheckResult::passed(self.assertion.key(), expected);
        let on_reply =
            |result: CheckResult, holds: bool| if holds { result } else { result.failed(quoted(reply), None) };
        let mut result = match (self.assertion, &self.regex, &self.schema) {
            (Assertion::Contains(text), ..) => {
                on_reply(expecting(format!("a reply with {}", quoted(text))), has(reply, text))
            }
            (Assertion::Icontains(text), ..) => on_reply(
                expecting(format!("a reply with {}, in any letter case", quoted(text))),
                has(&default_case_fold_str(reply), &default_case_fold_str(text)),
            ),
            (Assertion::NotContains(text), ..) => {
                let result = expecting(format!("a reply without {}", quoted(text)));
                let mut said = evidence.replies.iter().copied().chain(evidence.also_said.iter().map(String::as_str));
                match said.find(|said| has(said, text)) {
                    Some(reply) => result.failed(quoted(reply), None),
                    None => result,
                }
            }
            (Assertion::Equals(text), ..) => on_reply(expecting(quoted(text)), composed(reply) == composed(text)),
            (Assertion::Regex(pattern), Some(regex), _) => {
                let result = expecting(format!("a reply that matches /{pattern}/"));
                match regex.is_match(reply) {
                    Ok(holds) => on_reply(result, holds),
                    Err(error) => result.errored(format!("the pattern could not be run: {error}; simplify it")),
                }
            }
            (Assertion::JsonSchema(_), _, Some(schema)) => {
                let result = expecting("JSON that meets the schema".to_owned());
                let replies = if evidence.is_open_ended { evidence.replies } else { &[last] };
                match replies.iter().find_map(|reply| Some((reply, schema.parse(reply).err()?))) {
                    None => result,
                    Some((reply, cause)) => result.failed(quoted(reply), Some(cause)),
                }
            }
            _ => self.judge_limit(evidence),
        };
        if result.status == Status::Passed && !self.can_fail() {
            result.status = Status::Unchecked;
        }
        result
    }

    fn judge_limit(&self, evidence: &Evidence<'_>) -> CheckResult {
        const NO_USAGE: &str = "the provider reported no token usage";
        let amount = |value: f64, unit: &str| format!("{} {unit}", (value * 1e9).round() / 1e9);
        let (limit, unit, actual) = match *self.assertion {
            Assertion::MaxTokens(limit) => {
                (limit as f64, "tokens", evidence.usage.map(|usage| usage.total_tokens() as f64).ok_or(NO_USAGE))
            }
            Assertion::MaxLatencyMs(limit) => (limit as f64, "ms", Ok((evidence.duration.as_secs_f64() * 1e3).ceil())),
            Assertion::MaxToolCalls(limit) => (limit as f64, "tool calls", Ok(evidence.calls.len() as f64)),
            Assertion::MaxCostUsd(limit) => {
                let no_price = "the model has no known price; state it as \
                                `model.pricing: {input_per_million: …, output_per_million: …}`";
                (limit, "USD", evidence.cost_usd.ok_or(if evidence.usage.is_some() { no_price } else { NO_USAGE }))
            }
            _ => return CheckResult::passed(self.assertion.key(), String::new()).errored("it could not be compiled"),
        };
        let result = CheckResult::passed(self.assertion.key(), format!("at most {}", amount(limit, unit)));
        match actual {
            Ok(actual) if actual <= limit + COST_ROUNDING => {
                CheckResult { actual: Some(amount(actual, unit)), ..result }
            }
            Ok(actual) => result.failed(amount(actual, unit), None),
            Err(cause) => result.errored(cause),
        }
    }
}

fn has(reply: &str, text: &str) -> bool {
    composed(reply).contains(&*composed(text))
}

/// An accent may be one character or two, depending on where the file was typed.
fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}
