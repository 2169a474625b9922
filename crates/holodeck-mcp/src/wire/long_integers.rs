//! Integers beyond 64 bits, which a `Value` can hold only as the nearest double.
//!
//! Their digits travel beside the message, in a map that has its shape but only those leaves.
//! They are written back wherever the double is still in its place.

use holodeck_core::exact_json::{has_long_number, is_long_integer};
use serde::ser::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value, json};

use super::{Object, items_of};
use crate::Request;

/// The member of a message that holds the digits. It is never read from a peer or sent to one.
pub(crate) const MEMBER: &str = "$holodeck/long_integers";

/// Adds [`MEMBER`] to each message of `payload` that needs it. `text` is what it was parsed from.
pub(super) fn note(mut payload: Value, text: &[u8]) -> Value {
    let mut found = Value::Null;
    if has_long_number(&payload) {
        found = digits_of(&payload, &mut numbers(text)).unwrap_or_default();
    }
    let note = |message: &mut Value, digits: Option<&mut Value>| {
        let Some(members) = message.as_object_mut() else {
            return;
        };
        members.shift_remove(MEMBER);
        if let Some(Value::Object(mut digits)) = digits.map(Value::take) {
            // An id belongs to one hop only.
            digits.shift_remove("id");
            members.insert(MEMBER.to_owned(), digits.into());
        }
    };
    match &mut payload {
        Value::Array(batch) => {
            for (index, message) in batch.iter_mut().enumerate() {
                note(message, found.get_mut(index.to_string()));
            }
        }
        message => note(message, Some(&mut found)),
    }
    payload
}

/// Makes numbers again of the long integers that are text in a call's arguments, where `schema` wants numbers.
pub(crate) fn restore(call: &mut Request, schema: &Value) {
    let arguments = call.params.get_mut("arguments");
    if let Some(digits) = arguments.and_then(|arguments| as_numbers(arguments, schema)) {
        let digits = json!({"params": {"arguments": digits}});
        call.extra.insert(MEMBER.to_owned(), digits);
    }
}

fn as_numbers(value: &mut Value, schema: &Value) -> Option<Value> {
    let found: Object = match value {
        Value::String(digits) if is_long_integer(digits) && wants_a_number(schema) => {
            let nearest = Number::from_f64(digits.parse().ok()?)?;
            return Some(std::mem::replace(value, nearest.into()));
        }
        Value::Array(items) => {
            let item = |(at, item): (usize, _)| {
                Some((at.to_string(), as_numbers(item, &schema["items"])?))
            };
            items.iter_mut().enumerate().filter_map(item).collect()
        }
        Value::Object(members) => members
            .iter_mut()
            .filter_map(|(key, item)| {
                Some((key.clone(), as_numbers(item, &schema["properties"][key])?))
            })
            .collect(),
        _ => return None,
    };
    (!found.is_empty()).then(|| found.into())
}

fn wants_a_number(schema: &Value) -> bool {
    let is_number = |kind: &Value| kind == "integer" || kind == "number";
    is_number(&schema["type"])
        || items_of(&schema["type"]).iter().any(is_number)
        || items_of(&schema["anyOf"]).iter().any(wants_a_number)
}

/// The numbers of valid JSON as they are written, in order.
fn numbers(mut text: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut in_string, mut escaped) = (false, false);
        let start = text.iter().position(|&byte| {
            in_string ^= byte == b'"' && !escaped;
            escaped = in_string && !escaped && byte == b'\\';
            !in_string && (byte == b'-' || byte.is_ascii_digit())
        })?;
        let length = text[start..]
            .iter()
            .take_while(|byte| b"+-.eE0123456789".contains(byte))
            .count();
        let (number, rest) = text[start..].split_at(length);
        text = rest;
        str::from_utf8(number).ok()
    })
}

fn digits_of<'a>(value: &Value, numbers: &mut impl Iterator<Item = &'a str>) -> Option<Value> {
    let found: Object = match value {
        Value::Number(_) => {
            let digits = numbers.next()?;
            return stands_for(digits, value).then(|| digits.into());
        }
        Value::Array(items) => (0_usize..)
            .zip(items)
            .filter_map(|(at, item)| digits_of(item, numbers).map(|found| (at.to_string(), found)))
            .collect(),
        Value::Object(members) => members
            .iter()
            .filter_map(|(key, item)| digits_of(item, numbers).map(|found| (key.clone(), found)))
            .collect(),
        _ => return None,
    };
    (!found.is_empty()).then(|| found.into())
}

/// Whether `digits` is a long integer that rounds to `value`.
fn stands_for(digits: &str, value: &Value) -> bool {
    let magnitude = digits.trim_start_matches('-');
    value.is_number()
        && has_long_number(value)
        && magnitude.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse::<f64>().ok() == value.as_f64()
}

/// A value, written with the digits that were noted for it.
pub(super) struct Exact<'a>(pub(super) &'a Value, pub(super) &'a Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(Value::Array(items), digits @ Value::Object(_)) => {
                let exact = |(at, item): (usize, _)| Exact(item, &digits[at.to_string()]);
                serializer.collect_seq(items.iter().enumerate().map(exact))
            }
            Self(Value::Object(members), digits @ Value::Object(_)) => serializer.collect_map(
                members
                    .iter()
                    .map(|(key, item)| (key, Exact(item, &digits[key]))),
            ),
            Self(value, Value::String(digits)) if stands_for(digits, value) => {
                match serde_json::from_str::<&RawValue>(digits) {
                    Ok(raw) => raw.serialize(serializer),
                    Err(_) => value.serialize(serializer),
                }
            }
            Self(value, _) => value.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::message::tests::any_value;
    use crate::wire::message::{Message, Payload};

    fn parse(text: &str) -> Vec<Message> {
        Payload::parse(text.as_bytes())
            .into_messages()
            .map(Result::unwrap)
            .collect()
    }

    #[test]
    fn they_are_written_as_they_were_read_whatever_surrounds_them() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let (a, b, long) = (any_value(&mut rng, 3), any_value(&mut rng, 3), rng.i128(..));
            let body = format!(
                r#"{{"a":{a},"1\"2\\":[true,{long},{},1e+300,{b},-9223372036854775809]}}"#,
                long ^ 1
            );
            let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"m","params":{body}}}"#);
            let response = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{body}}}"#);
            assert_eq!(parse(&request)[0].to_json(), request);
            assert_eq!(
                parse(&format!("[{request},{response}]"))[1].to_json(),
                response
            );
        }
    }

    #[test]
    fn a_number_that_a_step_has_changed_stays_changed() {
        let mut messages =
            parse(r#"{"jsonrpc":"2.0","method":"m","params":[18446744073709551617]}"#);
        if let Message::Notification(notification) = &mut messages[0] {
            notification.params[0] = 5.into();
        }
        assert_eq!(
            messages[0].to_json(),
            r#"{"jsonrpc":"2.0","method":"m","params":[5]}"#
        );
    }

    #[test]
    fn text_becomes_a_number_again_only_where_the_tool_wants_one() {
        let long = "89014103211118510999";
        let mut request = Request::call_tool("t", json!({"id": long, "amounts": [long]}));
        let optional = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
        restore(
            &mut request,
            &json!({"properties": {"id": {"type": "string"}, "amounts": {"items": optional}}}),
        );
        let written = Message::Notification(request).to_json();
        assert!(
            written.contains(&format!(r#"{{"id":"{long}","amounts":[{long}]}}"#)),
            "{written}"
        );
    }

    #[test]
    fn a_peer_cannot_supply_the_digits() {
        let messages = parse(&format!(
            r#"{{"jsonrpc":"2.0","method":"m","{MEMBER}":{{"params":"1"}}}}"#
        ));
        assert!(
            matches!(&messages[0], Message::Notification(notification) if notification.extra.is_empty())
        );
    }
}
