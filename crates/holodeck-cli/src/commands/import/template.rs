//! The part of Nunjucks that only fills in values. Loops and conditions are refused.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{Mapped, unmapped};

pub(super) type Vars = Map<String, Value>;

/// Variables may name each other, and so grow without end.
const MAX_BYTES: usize = 16 << 20;

pub(super) struct Rendered {
    pub(super) text: String,
    /// The first name without a value. It stands for nothing in the text.
    pub(super) missing: Option<String>,
}

pub(super) fn render(template: &str, vars: &Vars) -> Mapped<Rendered> {
    let (mut text, mut missing, mut rest) = (String::new(), None, template);
    while let Some(at) = opening(rest) {
        text.push_str(&rest[..at]);
        let Some((kind, body, after)) = tag(&rest[at..]) else {
            return unmapped("a template has a tag that is not closed on its line");
        };
        rest = after;
        match kind {
            "{#" if !body.starts_with('-') && !body.ends_with('-') => {}
            "{%" if body.trim() == "raw" => {
                let end = rest.match_indices("{%").find_map(|(at, _)| {
                    let (_, body, after) = tag(&rest[at..])?;
                    (body.trim() == "endraw").then_some((&rest[..at], after))
                });
                let Some((raw, after)) = end else {
                    return unmapped("a template has `{% raw %}` without `{% endraw %}`");
                };
                text.push_str(raw);
                rest = after;
            }
            "{{" => match expression(body, vars)? {
                Some(value) => text.push_str(&value),
                None => missing = missing.or(Some(body.trim().to_owned())),
            },
            _ => return unmapped("a template has logic, such as `{% if %}` or `{% for %}`"),
        }
        if text.len() > MAX_BYTES {
            return unmapped("a template gives over 16 MiB");
        }
    }
    text.push_str(rest);
    Ok(Rendered { text, missing })
}

/// Whether a `{{ }}` of `text` has the word `name` in it.
pub(super) fn uses(text: &str, name: &str) -> bool {
    let bodies = text
        .split("{{")
        .skip(1)
        .filter_map(|it| it.split("}}").next());
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    bodies.flat_map(|it| it.split(is_gap)).any(|it| it == name)
}

fn opening(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    braces.find(|at| text[at + 1..].starts_with(['{', '%', '#']))
}

/// The opening, the body and what follows, of the tag that `text` starts with.
fn tag(text: &str) -> Option<(&str, &str, &str)> {
    let (kind, rest) = text.split_at(2);
    let (body, after) = rest.split_once(match kind {
        "{{" => "}}",
        "{%" => "%}",
        _ => "#}",
    })?;
    (!body.contains('\n')).then_some((kind, body, after))
}

fn expression(body: &str, vars: &Vars) -> Mapped<Option<String>> {
    let refused = || unmapped(format!("a template has the expression `{{{{{body}}}}}`"));
    let mut steps = body.split('|').map(str::trim);
    let path = Vec::from_iter(steps.next().unwrap_or_default().split('.'));
    let is_name = |name: &&str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            && !["true", "false", "none", "null"].contains(name)
    };
    if !path.iter().all(is_name) {
        return refused();
    }
    let mut value = vars.get(path[0]);
    match path[0] {
        "env" if value.is_none() => return unmapped("a template reads the environment"),
        name if value.is_none() && name.starts_with('_') => {
            return unmapped(format!(
                "a template reads `{name}`, which promptfoo sets as it runs"
            ));
        }
        _ => {}
    }
    for name in &path[1..] {
        value = match value {
            Some(Value::Object(members)) => members.get(*name),
            // Such as the `length` of a list.
            Some(_) => return refused(),
            None => None,
        };
    }
    let Some(mut value) = value.cloned() else {
        return steps.next().map_or(Ok(None), |_| refused());
    };
    for filter in steps {
        value = match (filter, value.as_str()) {
            ("dump", _) => value.to_string().into(),
            ("safe", Some(text)) => text.into(),
            ("trim", Some(text)) => text.trim().into(),
            ("upper", Some(text)) => text.to_uppercase().into(),
            ("lower", Some(text)) => text.to_lowercase().into(),
            _ => return refused(),
        };
    }
    as_text(&value).map(Some)
}

/// `value` as JavaScript writes it into a text.
pub(super) fn as_text(value: &Value) -> Mapped<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        // Beyond these, JavaScript rounds or writes an exponent.
        Value::Number(number) => match number.as_f64() {
            Some(it) if it == 0.0 || (1e-6..1e15).contains(&it.abs()) => Ok(it.to_string()),
            _ => unmapped("a very large or small number is used as text; put it in quotes"),
        },
        Value::Array(items) => {
            let items: Mapped<Vec<_>> = items.iter().map(as_text).collect();
            Ok(items?.join(","))
        }
        Value::Object(_) => unmapped("a map is used as text, which gives `[object Object]`"),
    }
}

/// Where the first `{{name}}` is in `text`, and that name.
fn placeholder(text: &str) -> Option<(Range<usize>, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let body = text[at..].strip_prefix("{{")?.trim_start();
        let after = body.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let rest = after.trim_start().strip_prefix("}}")?;
        let name = &body[..body.len() - after.len()];
        (!name.is_empty()).then_some((at..text.len() - rest.len(), name))
    })
}

/// `vars`, with those that name other variables filled in, one name in each round as promptfoo does.
pub(super) fn resolved(vars: &Vars) -> Mapped<Vars> {
    const ROUNDS: usize = 5;
    let mut filled = vars.clone();
    for name in (0..ROUNDS).flat_map(|_| vars.keys()) {
        if let Some(text) = filled[name].as_str()
            && let Some((place, other)) = placeholder(text)
            && let Some(value) = filled.get(other).filter(|it| !it.is_null())
        {
            let text = [&text[..place.start], &as_text(value)?, &text[place.end..]].concat();
            if text.len() > MAX_BYTES {
                return unmapped("a template gives over 16 MiB");
            }
            filled[name] = text.into();
        }
    }
    // promptfoo renders what is left in some places and not in others, unless it names no variable.
    for (name, value) in &filled {
        let text = value.as_str().unwrap_or_default();
        let is_text =
            placeholder(text).is_some_and(|(_, it)| it != "env" && !vars.contains_key(it));
        if opening(text).is_some() && !is_text {
            return unmapped(format!("the variable `{name}` is itself a template"));
        }
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vars(value: &Value) -> Vars {
        value.as_object().unwrap().clone()
    }

    #[test]
    fn values_are_filled_in_and_logic_is_refused() {
        let vars = vars(&json!({"a": " <b> ", "list": [1, 2.5], "map": {"k": true}}));
        let template = "{{a | trim | upper}}{# no #} {{ list }} {{map.k}} {{map|dump}}{% raw %}{{a}}{% endraw %}{{b}}";
        let rendered = render(template, &vars).unwrap();
        assert_eq!(rendered.text, r#"<B> 1,2.5 true {"k":true}{{a}}"#);
        assert_eq!(rendered.missing.as_deref(), Some("b"));
        for template in [
            "{% if a %}",
            "{{a + 1}}",
            "{{map}}",
            "{{env.KEY}}",
            "{{_conversation}}",
            "{{list.length}}",
            "{{a",
        ] {
            assert!(render(template, &vars).is_err(), "{template}");
        }
    }

    #[test]
    fn variables_name_each_other() {
        let filled = resolved(&vars(
            &json!({"a": "{{b}} {{ c }}", "b": "{{c}}", "c": 1, "d": "{{x}}"}),
        ));
        assert_eq!(
            filled,
            Ok(vars(&json!({"a": "1 1", "b": "1", "c": 1, "d": "{{x}}"})))
        );
        for text in ["{{a}}", "{{b | upper}}", "{{env.KEY}}"] {
            assert!(
                resolved(&vars(&json!({"a": text, "b": "x"}))).is_err(),
                "{text}"
            );
        }
    }

    #[test]
    fn any_text_is_rendered_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "{", "}", "{{", "}}", "{%", "%}", "{#", "#}", "raw", "endraw", "a", "|", ".", "é", "\n",
        ];
        for _ in 0..3000 {
            let text = String::from_iter(
                (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]),
            );
            let vars = vars(&json!({"a": text}));
            drop((render(&text, &vars), resolved(&vars)));
            assert_eq!(render("<{{a}}>", &vars).unwrap().text, format!("<{text}>"));
        }
    }
}
