//! Which tool calls a check or a mock speaks of.

use fancy_regex::Regex;
use globset::{Glob, GlobMatcher};
use holodeck_core::agent::ArgMatcher;
use holodeck_core::exact_json::is_long_integer;
use holodeck_core::python_text::python_str;
use holodeck_core::{Checker, ToolOrigin, compile_regex};
use indexmap::IndexMap;
use serde_json::Value;

use super::Amount;

/// What Claude puts before the name of a server's tool.
const SERVER_PREFIX: &str = "mcp__";
/// What it puts before the name of any other tool of ours.
const HOSTED_PREFIX: &str = "mcp__holodeck_tools__";

/// A tool's name without Claude's `mcp__SERVER__` in front, which is the same on every backend.
pub fn bare_tool_name(name: &str) -> &str {
    name.strip_prefix(SERVER_PREFIX).and_then(|rest| rest.split_once("__")).map_or(name, |(_, tool)| tool)
}

/// A name or a glob. It matches whole names, never a part of one.
#[derive(Debug, Clone)]
pub struct NamePattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl NamePattern {
    /// Text that is not a valid glob matches only itself.
    pub fn new(text: &str) -> Self {
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(text).ok()).flatten();
        Self { text: text.to_owned(), glob: glob.map(|glob| glob.compile_matcher()) }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

/// A pattern for tools, which holds whatever a backend calls them.
#[derive(Debug, Clone)]
pub struct ToolPattern(NamePattern);

impl ToolPattern {
    /// A tool's name, its server's name, or a glob for either.
    pub fn new(text: &str) -> Self {
        Self(NamePattern::new(text.trim()))
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Whether it matches the tool that the model saw as `name`.
    pub fn matches(&self, name: &str, origin: Option<&ToolOrigin>) -> bool {
        let Self(pattern) = self;
        let bare = name.strip_prefix(HOSTED_PREFIX).unwrap_or(name);
        let server_tool = origin.and_then(|origin| Some((&origin.entry, origin.server_tool.as_ref()?)));
        // Claude's decoration is matched only on request, or `*tools*` would match everything.
        if pattern.text.starts_with(SERVER_PREFIX) {
            return pattern.matches(name)
                || match server_tool {
                    Some((server, tool)) => pattern.matches(&format!("{SERVER_PREFIX}{server}__{tool}")),
                    None => origin.is_some() && pattern.matches(&format!("{HOSTED_PREFIX}{bare}")),
                };
        }
        pattern.matches(bare)
            || origin.is_some_and(|origin| pattern.matches(&origin.entry))
            || server_tool
                .is_some_and(|(server, tool)| pattern.matches(tool) || pattern.text == format!("{server}__{tool}"))
    }
}

/// What a call's arguments must be. Arguments that it does not list are ignored.
#[derive(Debug, Clone, Default)]
pub struct ArgsMatcher(Vec<(String, Expected)>);

#[derive(Debug, Clone)]
enum Expected {
    Literal(Value),
    Fuzzy(String),
    /// `None` after a compile error, which has been reported.
    Regex(String, Option<Box<Regex>>),
}

impl ArgsMatcher {
    /// Compiles the matchers at `key`.
    pub fn compile(args: &IndexMap<String, ArgMatcher>, key: &str, check: &mut Checker) -> Self {
        let compile = |(name, matcher): (&String, &ArgMatcher)| {
            let key = format!("{key}.{name}");
            let expected = match matcher {
                ArgMatcher::Literal(value) => Expected::Literal(value.clone()),
                ArgMatcher::Fuzzy(text) => Expected::Fuzzy(text.clone()),
                ArgMatcher::Regex(pattern) => {
                    // Alone first: `a)|(b` would be valid inside the anchors, and escape them.
                    let whole = compile_regex(pattern, &key, check)
                        .and_then(|_| compile_regex(&format!(r"\A(?:{pattern})\z"), &key, check));
                    Expected::Regex(pattern.clone(), whole.map(Box::new))
                }
                _ => {
                    check.error(&key, "is a matcher that this version cannot apply");
                    Expected::Regex(String::new(), None)
                }
            };
            (name.clone(), expected)
        };
        Self(args.iter().map(compile).collect())
    }

    /// Why `arguments` do not match, if they do not.
    pub fn mismatch(&self, arguments: &Value) -> Option<String> {
        self.0.iter().find_map(|(name, expected)| match arguments.get(name) {
            None => Some(format!("`{name}` was not passed")),
            Some(actual) if expected.matches(actual) => None,
            Some(actual) => Some(format!("`{name}` was {actual}, not {expected}")),
        })
    }
}

impl Expected {
    fn matches(&self, actual: &Value) -> bool {
        match self {
            Self::Literal(expected) => same_value(expected, actual),
            Self::Fuzzy(expected) => same_loosely(expected, &python_str(actual)),
            // As text it is `None`, which `.+` is not meant to accept.
            Self::Regex(pattern, _) if actual.is_null() && !pattern.contains("None") => false,
            Self::Regex(_, regex) => {
                regex.as_ref().is_some_and(|regex| regex.is_match(&*python_str(actual)).unwrap_or(false))
            }
        }
    }
}

impl std::fmt::Display for Expected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Literal(value) => write!(f, "{value}"),
            Self::Fuzzy(text) => write!(f, "roughly {}", Value::from(text.as_str())),
            Self::Regex(pattern, _) => write!(f, "a match for /{pattern}/"),
        }
    }
}

/// Deep equality in which 3 is 3.0.
fn same_value(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => a == b,
            None => a.as_f64() == b.as_f64(),
        },
        (Value::Number(a), Value::String(b)) if is_long_integer(b) => a.is_f64() && a.as_f64() == b.parse().ok(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
        }
        _ => expected == actual,
    }
}

fn same_loosely(expected: &str, actual: &str) -> bool {
    let [expected, actual] = [expected, actual].map(|text| {
        text.to_lowercase().replace([',', '_', '\u{202f}'], "").split_whitespace().collect::<Vec<_>>().join(" ")
    });
    let amount = |text: &str| Amount::parse(&text.replace(' ', ""), true);
    match amount(&expected).zip(amount(&actual)) {
        Some((expected, actual)) => {
            expected.distance(actual) <= 1e-9 * expected.value.abs().max(actual.value.abs()).min(1.0)
        }
        None => expected == actual,
    }
}

#[cfg(test)]
mod tests {
    use holodeck_core::{Environment, from_yaml};
    use serde_json::json;

    use super::*;

    fn matches(matcher: &str, actual: Value) -> bool {
        let args = from_yaml(&format!("x: {matcher}"), &Environment::default()).unwrap();
        let mut check = Checker::default();
        let compiled = ArgsMatcher::compile(&args, "args", &mut check);
        assert_eq!(check.errors(), [""; 0]);
        compiled.mismatch(&json!({"x": actual, "other": 1})).is_none()
    }

    #[test]
    fn arguments_match_by_the_rules_of_the_format() {
        for (matcher, actual, expected) in [
            ("3", json!(3.0), true),
            ("'3'", json!(3), false),
            ("true", json!(1), false),
            ("007", json!("007"), true),
            ("9007199254740993", json!(9_007_199_254_740_992_u64), false),
            ("1.0e+20", json!("100000000000000000000"), true),
            ("[1, 2]", json!([2, 1]), false),
            ("{a: 1}", json!({"a": 1.0}), true),
            ("{a: 1}", json!({"a": 1, "b": 2}), false),
            ("{a: {fuzzy: x}}", json!({"a": "x"}), false),
            ("null", json!(null), true),
            ("{fuzzy: '1,200'}", json!(1200), true),
            ("{fuzzy: '1 200'}", json!("1200.0"), true),
            ("{fuzzy: '50%'}", json!(0.5), true),
            ("{fuzzy: ' New  York'}", json!("new york"), true),
            ("{fuzzy: York}", json!("new york"), false),
            ("{fuzzy: 'true'}", json!(true), true),
            ("{fuzzy: '1200'}", json!(1201), false),
            ("{fuzzy: '0.0000000005'}", json!(0), false),
            ("{regex: '.+'}", json!(null), false),
            ("{regex: 'a|None'}", json!(null), true),
            (r"{regex: 'A\d+'}", json!("A12"), true),
            (r"{regex: 'A\d+'}", json!("xA12"), false),
            (r"{regex: 'A\d+'}", json!("A12\n"), false),
            (r"{regex: '\<b\>'}", json!("<b>"), true),
            ("{regex: 'a|b'}", json!("ab"), false),
            ("{regex: '(?i)(?!b)a'}", json!("A"), true),
        ] {
            assert_eq!(matches(matcher, actual.clone()), expected, "{matcher} against {actual}");
        }
    }

    #[test]
    fn a_listed_argument_must_be_present() {
        let args = from_yaml("x: null", &Environment::default()).unwrap();
        let matcher = ArgsMatcher::compile(&args, "args", &mut Checker::default());
        assert_eq!(matcher.mismatch(&json!({})).as_deref(), Some("`x` was not passed"));
    }

    #[test]
    fn a_pattern_cannot_escape_its_anchors() {
        let mut check = Checker::default();
        ArgsMatcher::compile(&from_yaml("x: {regex: 'a)|(b'}", &Environment::default()).unwrap(), "args", &mut check);
        assert_eq!(check.errors().len(), 1);
    }

    #[test]
    fn a_pattern_gives_the_same_answer_on_every_backend() {
        let search = (["faq_search", "mcp__holodeck_tools__faq_search"], ToolOrigin::entry("faq"));
        let served = (["delete_order", "mcp__shop__delete_order"], ToolOrigin::server("shop", "delete_order"));
        for (pattern, (names, origin), expected) in [
            ("faq", &search, true),
            ("faq_search", &search, true),
            ("mcp__holodeck_tools__faq_search", &search, true),
            ("search", &search, false),
            ("tools", &search, false),
            ("*tools*", &search, false),
            ("shop", &served, true),
            ("delete_order", &served, true),
            ("delete_*", &served, true),
            ("mcp__shop__delete_order", &served, true),
            ("mcp__shop__*", &served, true),
            ("order", &served, false),
            ("Delete_order", &served, false),
            ("mcp__other__delete_order", &served, false),
        ] {
            for name in names {
                assert_eq!(ToolPattern::new(pattern).matches(name, Some(origin)), expected, "{pattern} against {name}");
            }
        }
    }
}
