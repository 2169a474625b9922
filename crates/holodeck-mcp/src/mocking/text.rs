//! Values as text and text as numbers, in the forms that existing agent files expect.

use std::borrow::Cow;

use serde_json::Value;

/// `value` as Python's `str` writes it.
pub fn python_str(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| python_repr(value).into(), Cow::from)
}

/// `value` as Python's `repr` writes it.
pub fn python_repr(value: &Value) -> String {
    spaced(value, &|scalar| match scalar {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::String(text) if text.contains('\'') && !text.contains('"') => scalar.to_string(),
        Value::String(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n")),
        Value::Number(number) if number.is_f64() => python_float(number.as_f64().unwrap_or_default()),
        number => number.to_string(),
    })
}

fn python_float(value: f64) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..16).contains(&power) => format!("{digits}e{power:+03}"),
        _ => format!("{value:?}"),
    }
}

/// JSON on one line, with a space after each `,` and `:`.
pub fn spaced_json(value: &Value) -> String {
    spaced(value, &Value::to_string)
}

fn spaced(value: &Value, scalar: &dyn Fn(&Value) -> String) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| spaced(item, scalar)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let entry =
                |(key, item): (&String, _)| format!("{}: {}", scalar(&key.as_str().into()), spaced(item, scalar));
            format!("{{{}}}", map.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        _ => scalar(value),
    }
}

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
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_written_as_python_writes_them() {
        assert_eq!(python_str(&json!("a'b")), "a'b");
        assert_eq!(python_str(&json!([0.0001, 0.00001, 1e15, 1.5e16])), "[0.0001, 1e-05, 1000000000000000.0, 1.5e+16]");
        assert_eq!(
            python_str(&json!({"a": [true, null, 1.0, "it's", "x"]})),
            r#"{'a': [True, None, 1.0, "it's", 'x']}"#
        );
        assert_eq!(spaced_json(&json!({"a": 1, "b": ["é, :"]})), r#"{"a": 1, "b": ["é, :"]}"#);
    }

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
