//! What the fields of a form hold, whether or not the file draws it.

use std::iter::successors;

use hayro_interpret::hayro_syntax::object::{Array, Dict, Object};
use holodeck_core::notation::one_line;

use super::annotations::{Side, decoded, text_of};
use crate::convert::styled::check_box;
use crate::convert::unread::mark;

const PASSWORD: u32 = 1 << 13;
const RADIO: u32 = 1 << 15;
const PUSH_BUTTON: u32 = 1 << 16;
/// Parents may form a cycle.
const MAX_DEPTH: usize = 32;

/// Such as `[Total: 108.8]`. `shown` is the text that is drawn in the field.
pub(super) fn describe(widget: &Dict<'_>, shown: &str) -> Option<(String, Side)> {
    let family = successors(Some(widget.clone()), |it| it.get::<Dict<'_>>("Parent"));
    let family = Vec::from_iter(family.take(MAX_DEPTH));
    let inherited = |key: &str| family.iter().find_map(|it| it.get::<Object<'_>>(key));
    let text = |key: &str| family.iter().find_map(|it| text_of(it, key));
    let flags = family
        .iter()
        .find_map(|it| it.get::<u32>("Ff"))
        .unwrap_or(0);
    let options = inherited("Opt").and_then(Object::into_array);
    let options = options.unwrap_or_default();
    let (value, side) = match text("FT").unwrap_or_default().as_str() {
        "Btn" if flags & PUSH_BUTTON != 0 => {
            let caption = Some(shown.to_owned()).filter(|it| !it.is_empty());
            let caption = caption.or_else(|| text_of(&widget.get("MK")?, "CA"))?;
            return Some((caption, Side::Before));
        }
        "Btn" => (button(widget, text("V"), flags, &options), Side::Beside),
        "Sig" => {
            let signature = inherited("V").and_then(Object::into_dict);
            let signed = signature.map(|it| match text_of(&it, "Name") {
                Some(name) => format!("signed by {name}"),
                None => "signed".to_owned(),
            });
            (with_shown(signed.unwrap_or_default(), shown), Side::Before)
        }
        _ if flags & PASSWORD != 0 => (mark("password", ""), Side::Before),
        _ => {
            let values = match inherited("V") {
                Some(Object::Array(values)) => values.iter::<Object<'_>>().collect(),
                value => Vec::from_iter(value),
            };
            let values = values.iter().filter_map(decoded);
            let values = values.map(|value| label_of(&value, &options).unwrap_or(value));
            (
                with_shown(Vec::from_iter(values).join(", "), shown),
                Side::Before,
            )
        }
    };
    let name = text("TU").or_else(|| text("T")).unwrap_or("Field".into());
    let (name, value) = (one_line(&name), one_line(&value));
    let name = name.trim_end_matches(':');
    (!value.is_empty()).then(|| (format!("[{name}: {value}]"), side))
}

/// A field may format its value, or still show an older one.
fn with_shown(value: String, shown: &str) -> String {
    let squeezed = |text: &str| String::from_iter(text.split_whitespace());
    match squeezed(&value) {
        same if shown.is_empty() || same == squeezed(shown) => value,
        none if none.is_empty() => shown.to_owned(),
        _ => format!("{value} (shown as {shown})"),
    }
}

/// A list stores a code for each of its choices.
fn label_of(code: &str, options: &Array<'_>) -> Option<String> {
    let mut pairs = options.iter::<Object<'_>>().filter_map(Object::into_array);
    pairs.find_map(|pair| {
        let mut texts = pair.iter::<Object<'_>>().map(|it| decoded(&it));
        (texts.next()?? == code).then(|| texts.next()?)?
    })
}

/// A check box, or a radio button with the name of its choice.
fn button(widget: &Dict<'_>, value: Option<String>, flags: u32, options: &Array<'_>) -> String {
    let looks = widget.get::<Dict<'_>>("AP");
    let looks = looks.and_then(|it| it.get::<Object<'_>>("N")?.into_dict());
    let mut states = looks.iter().flat_map(Dict::keys);
    let on = states.find(|state| &**state != b"Off");
    let on = on.map(|state| String::from_utf8_lossy(&state).into_owned());
    let drawn = text_of(widget, "AS");
    // Programs that fill forms often set the value and leave the drawn state alone.
    let is_checked = match (&value, &on) {
        (Some(value), Some(on)) if value == on => true,
        (Some(value), None) if flags & RADIO == 0 => value != "Off",
        (Some(value), _) if value == "Off" => false,
        _ => drawn.is_some_and(|state| state != "Off"),
    };
    let choice = on.filter(|_| flags & RADIO != 0).map(|state| {
        let listed = state.parse().ok();
        let listed = listed.and_then(|index| options.iter::<Object<'_>>().nth(index));
        listed.as_ref().and_then(decoded).unwrap_or(state)
    });
    format!("{} {}", check_box(is_checked), choice.unwrap_or_default())
}
