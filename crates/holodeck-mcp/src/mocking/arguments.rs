//! The matcher language of `args` and `when`.

use std::cmp::Ordering;

use fancy_regex::Regex;
use holodeck_core::agent::{ArgMatcher, MapKind};
use holodeck_core::exact_json::is_long_integer;
use holodeck_core::python_text::python_str;
use holodeck_core::{Checker, compile_regex};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Amount;
use super::fuzzy::is_fuzzy_match;

const AS_DATA: &str = "to match the map itself, put it under `equals`";

/// What a call's arguments must be. Arguments that it does not list are ignored.
#[derive(Debug, Clone, Default)]
pub struct ArgsMatcher(Vec<(String, ArgMatcher, Matcher)>);

#[derive(Debug, Clone)]
enum Matcher {
    Equals(Value),
    Fuzzy(String),
    Regex(Box<Regex>),
    Contains(Box<Self>),
    /// A limit, and the test that a number's order against it must pass.
    Bound(Amount, fn(Ordering) -> bool),
    Absent(bool),
    Not(Box<Self>),
    AnyOf(Vec<Self>),
    AllOf(Vec<Self>),
    List(Vec<Self>),
    Map(IndexMap<String, Self>),
    /// Stands in after a compile error, which has been reported.
    Invalid,
}

/// `Unknown` is for a matcher that cannot be applied, such as `gt` to a word. It is no match,
/// and `not` does not make it one. In this order, "and" is the least and "or" the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    Unknown,
    Yes,
}

impl ArgsMatcher {
    /// Compiles the matchers at `key`.
    pub fn compile(args: &IndexMap<String, ArgMatcher>, key: &str, check: &mut Checker) -> Self {
        let compile = |(name, written): (&String, &ArgMatcher)| {
            let matcher = check.at(&format!("{key}.{name}"), |check| {
                Matcher::compile(written.as_json(), check)
            });
            (name.clone(), written.clone(), matcher)
        };
        Self(args.iter().map(compile).collect())
    }

    /// Why `arguments` do not match, if they do not.
    pub fn mismatch(&self, arguments: &Value) -> Option<String> {
        self.0.iter().find_map(|(name, written, matcher)| {
            let (actual, written) = (arguments.get(name), written.as_json());
            Some(match (matcher.apply(actual), actual) {
                (Match::Yes, _) => return None,
                (_, None) => format!("`{name}` was not passed"),
                (Match::No, Some(actual)) => format!("`{name}` was {actual}, not {written}"),
                (Match::Unknown, Some(actual)) => {
                    format!("`{name}` was {actual}, and {written} cannot be applied to that")
                }
            })
        })
    }
}

impl Matcher {
    fn compile(written: &Value, check: &mut Checker) -> Self {
        let map = match written {
            Value::Object(map) => map,
            Value::Array(items) => return Self::List(Self::compile_each(items, check)),
            value => return Self::Equals(value.clone()),
        };
        match MapKind::of(map) {
            MapKind::Matcher => return Self::compile_matchers(map, check),
            MapKind::Misspelt(key, meant) => check.error(
                key,
                format!("is not a matcher; use `{meant}`, or {AS_DATA}"),
            ),
            MapKind::Range => check.warn(
                "",
                format!("is matched as data; for a range use `gte` and `lte`, or {AS_DATA}"),
            ),
            MapKind::Plain => {}
        }
        let field = |(key, item): (&String, _)| {
            (
                key.clone(),
                check.at(key, |check| Self::compile(item, check)),
            )
        };
        Self::Map(map.iter().map(field).collect())
    }

    fn compile_each(items: &[Value], check: &mut Checker) -> Vec<Self> {
        let mut matchers = Vec::new();
        check.each("", items, |item, check| {
            matchers.push(Self::compile(item, check))
        });
        matchers
    }

    fn compile_matchers(map: &Map<String, Value>, check: &mut Checker) -> Self {
        let loner = ["fuzzy", "regex", "absent", "optional", "equals"]
            .into_iter()
            .find(|key| map.contains_key(*key));
        if let Some(key) = loner.filter(|_| map.len() > 1) {
            let problem = format!("has another key beside `{key}`, which stands alone; {AS_DATA}");
            check.error("", problem);
            return Self::Invalid;
        }
        let part =
            |(key, operand): (&String, _)| check.at(key, |check| Self::named(key, operand, check));
        Self::AllOf(map.iter().map(part).collect())
    }

    fn named(name: &str, operand: &Value, check: &mut Checker) -> Self {
        let problem = match (name, operand, number(operand)) {
            ("equals", ..) => return Self::Equals(operand.clone()),
            ("fuzzy", Value::String(text), _) => return Self::Fuzzy(text.clone()),
            ("regex", Value::String(pattern), _) => {
                // Alone first: `a)|(b` would be valid inside the anchors, and escape them.
                let alone = compile_regex(pattern, "", check);
                let whole =
                    alone.and_then(|_| compile_regex(&format!(r"\A(?:{pattern})\z"), "", check));
                return whole.map_or(Self::Invalid, |regex| Self::Regex(regex.into()));
            }
            ("fuzzy" | "regex", ..) => "must be text",
            ("contains", ..) if operand == "" || operand.as_object().is_some_and(Map::is_empty) => {
                "must not be empty"
            }
            ("contains", ..) => return Self::Contains(Self::compile(operand, check).into()),
            ("one_of", Value::Array(choices), _) if !choices.is_empty() => {
                return Self::AnyOf(Self::compile_each(choices, check));
            }
            ("one_of", ..) => "must be a list with at least one item",
            ("gt", _, Some(limit)) => return Self::Bound(limit, Ordering::is_gt),
            ("gte", _, Some(limit)) => return Self::Bound(limit, Ordering::is_ge),
            ("lt", _, Some(limit)) => return Self::Bound(limit, Ordering::is_lt),
            ("lte", _, Some(limit)) => return Self::Bound(limit, Ordering::is_le),
            ("gt" | "gte" | "lt" | "lte", ..) => "must be a number",
            ("absent", Value::Bool(is_absent), _) => return Self::Absent(*is_absent),
            ("absent", ..) => "must be `true` or `false`",
            ("optional", ..) => {
                return Self::AnyOf(vec![Self::Absent(true), Self::compile(operand, check)]);
            }
            ("not", ..) => return Self::Not(Self::compile(operand, check).into()),
            _ => &format!("stands beside a matcher, and is not one; {AS_DATA}"),
        };
        check.error("", problem);
        Self::Invalid
    }

    /// `actual` is `None` for a key that is not there.
    fn apply(&self, actual: Option<&Value>) -> Match {
        match (self, actual) {
            // Providers with a strict mode send `null` for an argument that the model leaves out.
            (Self::Absent(is_absent), _) => {
                (actual.is_none_or(Value::is_null) == *is_absent).into()
            }
            (Self::Not(inner), _) => match inner.apply(actual) {
                Match::No => Match::Yes,
                Match::Unknown => Match::Unknown,
                Match::Yes => Match::No,
            },
            (Self::AnyOf(choices), _) => any(choices.iter().map(|choice| choice.apply(actual))),
            (Self::AllOf(parts), _) => all(parts.iter().map(|part| part.apply(actual))),
            (Self::Invalid, _) | (_, None) => Match::Unknown,
            (Self::Equals(expected), Some(actual)) => same_value(expected, actual).into(),
            (Self::Fuzzy(expected), Some(actual)) => {
                is_fuzzy_match(expected, &python_str(actual)).into()
            }
            // As text it is `None`, which `.+` is not meant to accept.
            (Self::Regex(regex), Some(Value::Null)) if !regex.as_str().contains("None") => {
                Match::No
            }
            (Self::Regex(regex), Some(actual)) => regex
                .is_match(&*python_str(actual))
                .map_or(Match::Unknown, Match::from),
            (Self::Bound(limit, holds), Some(actual)) => number(actual)
                .and_then(|actual| actual.compare(*limit))
                .map_or(Match::Unknown, |order| holds(order).into()),
            (Self::Contains(part), Some(actual)) => part.is_within(actual),
            (Self::List(expected), Some(Value::Array(items))) if expected.len() == items.len() => {
                let pairs = expected.iter().zip(items);
                all(pairs.map(|(expected, item)| expected.apply(Some(item))))
            }
            (Self::Map(fields), Some(actual @ Value::Object(map)))
                if map.keys().all(|key| fields.contains_key(key)) =>
            {
                self.is_within(actual)
            }
            (Self::List(_) | Self::Map(_), _) => Match::No,
        }
    }

    /// Whether it matches an item of a list, a part of a text, or some of the keys of a map.
    fn is_within(&self, whole: &Value) -> Match {
        match (self, whole) {
            (_, Value::Array(items)) => any(items.iter().map(|item| self.apply(Some(item)))),
            (Self::Equals(part), Value::String(text)) if part.is_string() || part.is_i64() => {
                text.contains(&*python_str(part)).into()
            }
            (Self::Map(fields), Value::Object(map)) => {
                all(fields.iter().map(|(key, field)| match map.get(key) {
                    None => (field.apply(None) == Match::Yes).into(),
                    given => field.apply(given),
                }))
            }
            _ => Match::Unknown,
        }
    }
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

fn any(matches: impl Iterator<Item = Match>) -> Match {
    matches.max().unwrap_or(Match::No)
}

fn all(matches: impl Iterator<Item = Match>) -> Match {
    matches.min().unwrap_or(Match::Yes)
}

/// Text counts too, since an integer past 64 bits travels as text.
fn number(value: &Value) -> Option<Amount> {
    Amount::parse(&python_str(value), false)
}

/// Deep equality in which 3 is 3.0.
fn same_value(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Number(_), Value::Number(_)) => number(expected)
            .zip(number(actual))
            .is_some_and(|(a, b)| a.distance(b) == 0.0),
        (Value::Number(a), Value::String(b)) if is_long_integer(b) => {
            a.is_f64() && a.as_f64() == b.parse().ok()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
        }
        _ => expected == actual,
    }
}

#[cfg(test)]
mod tests;
