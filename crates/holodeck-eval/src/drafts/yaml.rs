//! Values as YAML. A `${VAR}` in them is a variable, unless they have been made [`literal`].

use holodeck_core::map_texts;
use holodeck_core::notation::needs_yaml_escape;
use serde_json::Value;

/// `text` as it must be written so that no variable is expanded in it.
pub fn literal_text(text: &str) -> String {
    // The loader takes this noncharacter for a `{` that it has hidden from the parser.
    text.replace("${", "$${").replace('\u{fdd0}', "\u{fffd}")
}

/// The same for all the text in `value`.
pub fn literal(value: &Value) -> Value {
    map_text(value, literal_text)
}

/// What is read back from `value` when no variable is set.
pub fn as_read(value: &Value) -> Value {
    map_text(value, |text| text.replace("$${", "${"))
}

fn map_text(value: &Value, change: fn(&str) -> String) -> Value {
    let mut value = value.clone();
    map_texts(&mut value, &mut |_, text| {
        Some(change(text)).filter(|new| new != text)
    });
    value
}

/// `value` as one item of a block list.
pub fn yaml_item(value: &Value, indent: usize) -> String {
    let Some(fields) = value.as_object().filter(|fields| !fields.is_empty()) else {
        return format!("{:indent$}- {}\n", "", flow(value));
    };
    let lines = fields.iter().enumerate().map(|(index, (key, field))| {
        let head = format!(
            "{:indent$}{} {}:",
            "",
            if index == 0 { '-' } else { ' ' },
            flow(&key.as_str().into())
        );
        match field {
            Value::Array(items) if !items.is_empty() => {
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
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::String(text) if reads_better_in_single_quotes(text) => format!("'{text}'"),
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

/// As JSON does, whose own quotes would all need escapes.
fn reads_better_in_single_quotes(text: &str) -> bool {
    text.starts_with(['{', '['])
        && text.contains('"')
        && !text.contains(['\'', '$'])
        && !text.contains(needs_yaml_escape)
}

/// JSON text that YAML reads as JSON does.
pub fn escaped(json: String) -> String {
    let mut written = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_yaml_escape(c) || c == '-' && opens_a_default(&written) {
            written += &format!("\\u{:04x}", u32::from(c));
        } else {
            written.push(c);
        }
    }
    written
}

/// After `$${NAME:-` the loader would look for a `}`, past the closing quote too.
fn opens_a_default(written: &str) -> bool {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    written
        .strip_suffix(':')
        .is_some_and(|before| before.trim_end_matches(is_of_name).ends_with("$${"))
}
