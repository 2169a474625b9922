//! Values as YAML. A `${VAR}` in them is a variable, unless they have been made [`literal`].

use serde_json::Value;

/// `text` as it must be written so that no variable is expanded in it.
pub(crate) fn literal_text(text: &str) -> String {
    text.replace("${", "$${")
}

/// The same for all the text in `value`.
pub(crate) fn literal(value: &Value) -> Value {
    map_text(value, literal_text)
}

/// What is read back from `value` when no variable is set.
pub(super) fn as_read(value: &Value) -> Value {
    map_text(value, |text| text.replace("$${", "${"))
}

fn map_text(value: &Value, change: fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_text(item, change)).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, item)| (change(key), map_text(item, change)))
            .collect(),
        _ => value.clone(),
    }
}

/// `value` as one item of a block list.
pub(crate) fn yaml_item(value: &Value, indent: usize) -> String {
    let Some(fields) = value.as_object() else {
        return format!("{:indent$}- {}\n", "", flow(value));
    };
    let lines = fields.iter().enumerate().map(|(index, (key, field))| {
        let head = format!(
            "{:indent$}{} {key}:",
            "",
            if index == 0 { '-' } else { ' ' }
        );
        match field {
            Value::Array(items) => {
                format!(
                    "{head}\n{}",
                    items
                        .iter()
                        .map(|item| yaml_item(item, indent + 4))
                        .collect::<String>()
                )
            }
            _ => format!("{head} {}\n", flow(field)),
        }
    });
    lines.collect()
}

/// `value` on one line.
pub(crate) fn flow(value: &Value) -> String {
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, item)| format!("{}: {}", flow(&key.as_str().into()), flow(item)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        _ => escaped(value.to_string()),
    }
}

/// Whether `text` needs no quotes anywhere in YAML.
fn is_plain(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " _-./?!'".contains(c))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
            .contains(&&*text.to_lowercase())
}

/// JSON text that YAML reads as JSON does.
pub(super) fn escaped(json: String) -> String {
    let is_special = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    let pieces = json.chars().map(|c| {
        if is_special(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    });
    pieces.collect()
}
