//! Reads and writes whole messages.

use holodeck_core::MAX_MESSAGE_BYTES;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::long_integers::{self, Exact};
use super::protocol::{CALL_TOOL, CANCELLED};
use super::skim::Outline;
use super::{Notification, Object, Request, RpcError};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Message {
    Request(Value, Request),
    Notification(Notification),
    Response(Response),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Response {
    pub(crate) id: Value,
    pub(crate) outcome: Result<Value, RpcError>,
    /// Members of the message that JSON-RPC does not define.
    pub(crate) extra: Object,
}

/// Something that is not a message, and what could still be told about it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Malformed {
    pub(crate) outline: Outline,
    pub(crate) error: RpcError,
}

pub(crate) type Parsed = Result<Message, Malformed>;

/// What one line, body or event holds. Revision 2025-03-26 allows batches.
pub(crate) enum Payload {
    One(Parsed),
    Batch(Vec<Parsed>),
}

impl Response {
    pub(crate) fn new(id: Value, outcome: Result<Value, RpcError>) -> Self {
        let extra = Object::new();
        Self { id, outcome, extra }
    }
}

impl Malformed {
    pub(crate) fn oversized(outline: Outline) -> Self {
        let limit = MAX_MESSAGE_BYTES >> 20;
        let message = format!("the message is larger than the limit of {limit} MiB");
        let error = RpcError::invalid_request(message);
        Self { outline, error }
    }
}

impl Payload {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let value = serde_json::from_slice(bytes)
            .or_else(|error| serde_json::from_slice(&mend_surrogates(bytes)).map_err(|_| error));
        match value.map(|value| long_integers::note(value, bytes)) {
            Ok(Value::Array(items)) if !items.is_empty() && items.len() <= MAX_BATCH => {
                Self::Batch(items.into_iter().map(Message::from_value).collect())
            }
            Ok(value) => Self::One(Message::from_value(value)),
            Err(error) => {
                let message = format!("the message is not valid JSON: {error}");
                let error = RpcError::new(RpcError::PARSE_ERROR, message);
                let outline = Outline::of(bytes);
                Self::One(Err(Malformed { outline, error }))
            }
        }
    }

    pub(crate) fn into_messages(self) -> impl Iterator<Item = Parsed> {
        let (one, batch) = match self {
            Self::One(one) => (Some(one), Vec::new()),
            Self::Batch(batch) => (None, batch),
        };
        one.into_iter().chain(batch)
    }
}

const MAX_BATCH: usize = 100;

/// JavaScript writes half an emoji as a lone `\ud83d` when it cuts a string. That is JSON but
/// not Unicode, so it becomes U+FFFD rather than costing the whole message.
fn mend_surrogates(bytes: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = bytes.to_vec();
    let mut at = 0;
    while at < bytes.len() {
        at += match unit(at) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ if bytes[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

impl Message {
    pub(crate) fn response(id: Value, outcome: Result<Value, RpcError>) -> Self {
        Self::Response(Response::new(id, outcome))
    }

    pub(crate) fn cancellation(id: u64) -> Self {
        Self::Notification(Notification::new(CANCELLED, json!({"requestId": id})))
    }

    fn from_value(value: Value) -> Parsed {
        let invalid = |id: Option<Value>, reason: &str| {
            let (id, is_response) = (id.filter(is_id).unwrap_or_default(), false);
            let outline = Outline { id, is_response };
            let error = RpcError::invalid_request(reason);
            Err(Malformed { outline, error })
        };
        let Value::Object(mut extra) = value else {
            let reason =
                format!("a message must be a JSON object, or a batch of 1 to {MAX_BATCH} of them");
            return invalid(None, &reason);
        };
        let version = extra.shift_remove("jsonrpc");
        let id = extra.shift_remove("id");
        let Some(method) = extra.shift_remove("method") else {
            let error = extra.shift_remove("error").filter(|error| !error.is_null());
            let outcome = match (extra.shift_remove("result"), error) {
                (_, Some(error)) if id.is_some() || version.is_some() => {
                    Err(RpcError::from_value(error))
                }
                (Some(result), None) if id.is_some() => Ok(result),
                _ => return invalid(id, "the message has no `method`, `result` or `error`"),
            };
            let id = id.unwrap_or_default();
            return Ok(Self::Response(Response { id, outcome, extra }));
        };
        let params = extra.shift_remove("params").unwrap_or_default();
        let Value::String(method) = method else {
            return invalid(id, "`method` must be a string");
        };
        if version.is_none_or(|version| version != "2.0") {
            return invalid(id, "`jsonrpc` must be \"2.0\"");
        }
        if !matches!(params, Value::Null | Value::Object(_) | Value::Array(_)) {
            return invalid(id, "`params` must be an object");
        }
        let mut request = Request::new(method, params);
        request.extra = extra;
        if let Some(name) = doubled_member(&request) {
            return invalid(id, &format!("`{name}` must be written in lower case only"));
        }
        match id {
            None => Ok(Self::Notification(request)),
            Some(id) if is_id(&id) => Ok(Self::Request(id, request)),
            Some(_) => invalid(None, "`id` must be a string or a number"),
        }
    }

    /// One line of JSON, without its newline.
    pub(crate) fn to_json(&self) -> String {
        let (Self::Request(_, Request { extra, .. })
        | Self::Notification(Request { extra, .. })
        | Self::Response(Response { extra, .. })) = self;
        let text = match extra.get(long_integers::MEMBER) {
            Some(digits) => serde_json::to_value(self)
                .and_then(|whole| serde_json::to_string(&Exact(&whole, digits))),
            None => serde_json::to_string(self),
        };
        // Serialising fails only on map keys that are not strings, which `Value` cannot hold.
        text.unwrap_or_default()
    }
}

/// A member that policy goes by, if a server could read another in its place.
fn doubled_member(request: &Request) -> Option<&'static str> {
    let among = |members: &Object, names: &[&'static str]| {
        let is_doubled = |name: &&str| members.keys().any(|given| is_other_case(given, name));
        names.iter().copied().find(is_doubled)
    };
    let doubled = among(&request.extra, &["id", "method", "params"]);
    if doubled.is_some() || request.method != CALL_TOOL {
        return doubled;
    }
    among(request.params.as_object()?, &["name", "arguments"])
}

/// Whether `given` is not `name`, but passes for it with a parser that ignores case, as Go's does.
pub(crate) fn is_other_case(given: &str, name: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
    }
    given != name && folded(given).eq(folded(name))
}

pub(crate) fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("jsonrpc", "2.0")?;
        if let Self::Request(id, _) | Self::Response(Response { id, .. }) = self {
            map.serialize_entry("id", id)?;
        }
        let extra = match self {
            Self::Request(_, request) | Self::Notification(request) => {
                map.serialize_entry("method", &request.method)?;
                if !request.params.is_null() {
                    map.serialize_entry("params", &request.params)?;
                }
                &request.extra
            }
            Self::Response(response) => {
                match &response.outcome {
                    Ok(result) => map.serialize_entry("result", result)?,
                    Err(error) => map.serialize_entry("error", error)?,
                }
                &response.extra
            }
        };
        for (key, value) in extra {
            if key != long_integers::MEMBER {
                map.serialize_entry(key, value)?;
            }
        }
        map.end()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Parsed {
        Payload::parse(text.as_bytes())
            .into_messages()
            .next()
            .unwrap()
    }

    pub(in crate::wire) fn any_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
        const TEXTS: [&str; 9] = [
            "id",
            "method",
            "result",
            "\"",
            "\\",
            "}{",
            "é😀",
            "\n",
            "\"id\":7,",
        ];
        match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => Value::Null,
            1 => rng.i64(..).into(),
            2 => rng.f64().into(),
            3 => rng.choice(TEXTS).into(),
            4 => (0..rng.u8(..4))
                .map(|_| any_value(rng, depth - 1))
                .collect(),
            _ => (0..rng.u8(..4))
                .map(|_| (rng.choice(TEXTS).unwrap(), any_value(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn every_kind_of_message_is_written_as_it_was_read() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (a, b) = (any_value(&mut rng, 3), any_value(&mut rng, 3));
            for message in [
                json!({"jsonrpc": "2.0", "id": "a", "method": "x/y", "params": {"k": a}, "x-top": b}),
                json!({"jsonrpc": "2.0", "method": "x/y", "x-top": b}),
                json!({"jsonrpc": "2.0", "id": 4, "result": a, "x-top": b}),
                json!({"jsonrpc": "2.0", "id": 4, "error": {"code": 7, "message": "m", "data": a, "x": b}}),
            ] {
                let text = message.to_string();
                assert_eq!(parse(&text).unwrap().to_json(), text);
            }
        }
    }

    #[test]
    fn half_an_emoji_does_not_cost_the_message() {
        let message = parse(r#"{"id":1,"result":"\ud83d\ude00 \\ud83d \ud83d"}"#).unwrap();
        assert_eq!(
            message,
            Message::response(json!(1), Ok(json!("😀 \\ud83d \u{fffd}")))
        );
    }

    #[test]
    fn a_malformed_message_keeps_its_id() {
        for (text, code, id) in [
            (
                r#"{"jsonrpc":"2.0","id":3,"method":"a","params":{"#,
                RpcError::PARSE_ERROR,
                json!(3),
            ),
            (
                r#"{"jsonrpc":"2.0","id":3,"method":7}"#,
                RpcError::INVALID_REQUEST,
                json!(3),
            ),
            (
                r#"{"id":"k","method":"a"}"#,
                RpcError::INVALID_REQUEST,
                json!("k"),
            ),
            (
                r#"{"jsonrpc":"2.0","id":{},"method":"a"}"#,
                RpcError::INVALID_REQUEST,
                Value::Null,
            ),
            ("[]", RpcError::INVALID_REQUEST, Value::Null),
            (&"[".repeat(100_000), RpcError::PARSE_ERROR, Value::Null),
        ] {
            let malformed = parse(text).unwrap_err();
            assert_eq!((malformed.error.code, malformed.outline.id), (code, id));
        }
    }
}
