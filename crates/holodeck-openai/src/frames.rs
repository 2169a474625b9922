//! Splits a response body into JSON values.
//!
//! This is more lenient than an SSE parser, which would drop what compatible servers
//! really send: events with no blank line between them or after the last, a bare error
//! object in mid-stream, or one plain JSON document in place of the stream.

use holodeck_core::{BackendError, MAX_MESSAGE_BYTES};
use serde_json::{Value, json};

use crate::failure::{too_large, unusable};

/// At one keep-alive a second, this is half a day without a word.
const MAX_IDLE_LINES: usize = 100_000;
const TOO_DEEP: &str = "its JSON is nested more than 128 levels deep";

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    /// The data of an event.
    Event(Value),
    /// A JSON value outside any event, such as a whole plain answer.
    Bare(Value),
    /// `[DONE]`.
    Done,
}

#[derive(Default)]
pub(crate) struct Frames {
    /// The line whose end has not come.
    line: Vec<u8>,
    after_carriage_return: bool,
    event: EventName,
    /// A value that goes on in the next line.
    unfinished: Option<Unfinished>,
    /// Lines since the last that added to a value.
    idle_lines: usize,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum EventName {
    #[default]
    Other,
    Error,
    Heartbeat,
}

struct Unfinished {
    text: String,
    is_bare: bool,
}

type Next = Result<Option<Frame>, BackendError>;

impl Frames {
    /// Consumes `bytes` up to the end of the next frame, or all of them if none ends there.
    pub(crate) fn next(&mut self, bytes: &mut &[u8]) -> Next {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                *bytes = &bytes[1..];
                continue;
            }
            let (line, rest) =
                bytes.split_at(memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()));
            self.line.extend_from_slice(line);
            *bytes = rest.get(1..).unwrap_or_default();
            if self.line.len() + self.unfinished_bytes() > MAX_MESSAGE_BYTES {
                return Err(too_large());
            }
            self.after_carriage_return = rest.first() == Some(&b'\r');
            let is_whole = !rest.is_empty() || self.line == b"data: [DONE]";
            if is_whole && let Some(frame) = self.end_line()? {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }

    /// The frame that the end of the body completes. A value that was cut short gives none.
    pub(crate) fn finish(&mut self) -> Next {
        // An unended line that does not parse is a cut, and the caller knows if that matters.
        if !self.line.is_empty() {
            match self.end_line() {
                Ok(Some(frame)) => return Ok(Some(frame)),
                Err(error) if error == unusable(TOO_DEEP) => return Err(error),
                _ => {}
            }
        }
        self.unfinished
            .take()
            .map_or(Ok(None), |value| self.parse(&value.text, value.is_bare))
    }

    fn end_line(&mut self) -> Next {
        let (mut line, held) = (std::mem::take(&mut self.line), self.unfinished_bytes());
        let text = String::from_utf8_lossy(&line);
        let frame = self.read_line(text.trim_start_matches('\u{feff}').trim_ascii());
        line.clear();
        self.line = line;
        let is_idle = matches!(frame, Ok(None)) && self.unfinished_bytes() <= held;
        self.idle_lines = if is_idle { self.idle_lines + 1 } else { 0 };
        if self.idle_lines > MAX_IDLE_LINES {
            return Err(unusable(
                "the stream has over 100,000 lines in a row with nothing in them",
            ));
        }
        frame
    }

    fn unfinished_bytes(&self) -> usize {
        self.unfinished.as_ref().map_or(0, |value| value.text.len())
    }

    fn read_line(&mut self, line: &str) -> Next {
        let (field, data) = line
            .split_once(':')
            .map_or((line, ""), |(field, data)| (field, data.trim_ascii()));
        match (&mut self.unfinished, field) {
            (Some(value), _) if value.is_bare && field != "data" => value.text.push_str(line),
            // A document between events can only be an error report.
            (Some(value), "data") if value.is_bare => return Ok(Some(error_frame(&value.text))),
            (_, "") if line.is_empty() => return self.end_event(),
            (Some(_), "data") if data == "[DONE]" => {
                return Err(unusable("an event stops in the middle of its JSON"));
            }
            (Some(value), "data") => value.text.push_str(data),
            (None, "data") if data == "[DONE]" => return Ok(Some(Frame::Done)),
            (None, "data") if !data.is_empty() => return self.parse(data, false),
            (None, _) if line.starts_with(['{', '[']) => return self.parse(line, true),
            (_, "error") => return Ok(Some(error_frame(data))),
            (_, "event") if data == "error" => self.event = EventName::Error,
            (_, "event") if ["ping", "keepalive", "keep-alive", "heartbeat"].contains(&data) => {
                self.event = EventName::Heartbeat;
            }
            _ => {}
        }
        Ok(None)
    }

    fn end_event(&mut self) -> Next {
        let unfinished = self.unfinished.take();
        let frame = unfinished.map_or(Ok(None), |value| self.parse(&value.text, false));
        self.event = EventName::Other;
        match self.unfinished {
            Some(_) => Err(unusable("an event stops in the middle of its JSON")),
            None => frame,
        }
    }

    fn parse(&mut self, text: &str, is_bare: bool) -> Next {
        match (serde_json::from_str(text), std::mem::take(&mut self.event)) {
            (Err(error), event) if error.is_eof() && text.starts_with(['{', '[']) => {
                self.event = event;
                let text = text.to_owned();
                self.unfinished = Some(Unfinished { text, is_bare });
                Ok(None)
            }
            (_, EventName::Error) => Ok(Some(error_frame(text))),
            (_, EventName::Heartbeat) => Ok(None),
            (Ok(value), _) if is_bare => Ok(Some(Frame::Bare(value))),
            (Ok(value), _) => Ok(Some(Frame::Event(value))),
            (Err(_), _) if text == "[DONE]" => Ok(Some(Frame::Done)),
            (Err(error), _) if error.to_string().starts_with("recursion limit") => {
                Err(unusable(TOO_DEEP))
            }
            (Err(error), _) => Err(unusable(format!("it is not valid JSON ({error}): {text}"))),
        }
    }
}

fn error_frame(data: &str) -> Frame {
    match serde_json::from_str::<Value>(data) {
        Ok(value) if value.get(0).unwrap_or(&value)["error"].is_object() => Frame::Event(value),
        parsed => {
            Frame::Event(json!({"type": "error", "error": parsed.unwrap_or_else(|_| data.into())}))
        }
    }
}
