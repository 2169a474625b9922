//! Joins streamed fragments into tool calls.
//!
//! By the specification, `index` says which call a fragment belongs to, and `id` and `name`
//! come once. Servers leave out, repeat and reuse each of the three, so each is a hint.

use holodeck_core::{BackendError, ToolCall, ToolSpec};
use serde_json::{Map, Value};

use super::echo_data;
use crate::failure::unusable;
use crate::json::{arguments_text, text, whole_number};

const MAX_CALLS: usize = 1000;

pub(super) struct Calls<'a> {
    offered: &'a [ToolSpec],
    calls: Vec<Call>,
    were_streamed: bool,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    nesting: Nesting,
    /// Where in `arguments` the latest piece starts.
    last_piece: usize,
    echo: Map<String, Value>,
}

struct Fragment<'a> {
    index: Option<u64>,
    id: String,
    name: &'a str,
    arguments: String,
    whole: &'a Value,
}

impl<'a> Calls<'a> {
    pub(super) fn new(offered: &'a [ToolSpec]) -> Self {
        Self { offered, calls: Vec::new(), were_streamed: false }
    }

    pub(super) fn were_streamed(&self) -> bool {
        self.were_streamed
    }

    /// Adds a call of a whole message, and returns its size.
    pub(super) fn add_whole(&mut self, call: &Value) -> Result<usize, BackendError> {
        Ok(self.start(Call::default())?.extend(Fragment::new(call)))
    }

    /// Adds a fragment of a delta, and returns its size.
    pub(super) fn add_fragment(&mut self, fragment: &Value) -> Result<usize, BackendError> {
        self.were_streamed = true;
        let fragment = Fragment::new(fragment);
        let Some(position) = self.owner(&fragment) else {
            return Ok(self.start(Call::default())?.extend(fragment));
        };
        let call = &mut self.calls[position];
        if call.nesting.is_closed() && fragment.opens_arguments() {
            if call.arguments.trim() == "{}" && (fragment.name.is_empty() || !call.id.is_empty()) {
                // That was a placeholder, and these are the real arguments.
                (call.arguments, call.nesting) = Default::default();
            } else if call.arguments == fragment.arguments && (!call.id.is_empty() || call.index.is_some()) {
                // The finished call, once more.
                return Ok(call.extend(Fragment { arguments: String::new(), ..fragment }));
            } else {
                let name = if fragment.name.is_empty() { call.name.clone() } else { String::new() };
                return Ok(self.start(Call { name, ..Call::default() })?.extend(fragment));
            }
        }
        Ok(call.extend(fragment))
    }

    /// The call that `fragment` goes on with, if it does not start one.
    fn owner(&self, fragment: &Fragment<'_>) -> Option<usize> {
        let at_index = |call: &Call| fragment.index.is_none() || call.index.is_none() || call.index == fragment.index;
        let has_id = |call: &Call| !fragment.id.is_empty() && call.id == fragment.id;
        let by_id = self.calls.iter().rposition(|call| has_id(call) && at_index(call));
        let Some(position) = by_id.or_else(|| self.calls.iter().rposition(at_index)) else {
            // A new index starts a call, unless the server numbers every fragment anew.
            let last = self.calls.last()?;
            let goes_on =
                fragment.name.is_empty() && (fragment.id.is_empty() || has_id(last)) && !last.nesting.is_closed();
            return goes_on.then(|| self.calls.len() - 1);
        };
        let call = &self.calls[position];
        let has_new_id = by_id.is_none() && !fragment.id.is_empty() && !call.id.is_empty();
        let goes_on = if fragment.name.is_empty() || call.name.is_empty() {
            !(has_new_id && call.nesting.is_closed())
        } else if fragment.name == call.name {
            !(has_new_id && (fragment.arguments.is_empty() || fragment.opens_arguments()))
        } else {
            let joined = format!("{}{}", call.name, fragment.name);
            !has_new_id && call.arguments.is_empty() && self.offered.iter().any(|tool| tool.name.starts_with(&joined))
        };
        goes_on.then_some(position)
    }

    fn start(&mut self, call: Call) -> Result<&mut Call, BackendError> {
        if self.calls.len() == MAX_CALLS {
            return Err(unusable(format!("it holds more than {MAX_CALLS} tool calls")));
        }
        Ok(self.calls.push_mut(call))
    }

    pub(super) fn finish(self) -> Vec<ToolCall> {
        let calls = self.calls.into_iter().filter(|call| !call.name.is_empty() || !call.arguments.trim().is_empty());
        calls.map(Call::finish).collect()
    }
}

impl<'a> Fragment<'a> {
    fn new(whole: &'a Value) -> Self {
        let function = whole.get("function").or(whole.get("custom")).unwrap_or(whole);
        let id = whole["id"].as_number().map_or_else(|| text(&whole["id"]).to_owned(), ToString::to_string);
        let arguments = arguments_text(function.get("arguments").unwrap_or(&function["input"]));
        Self { index: whole_number(&whole["index"]), id, name: text(&function["name"]), arguments, whole }
    }

    fn opens_arguments(&self) -> bool {
        self.arguments.trim_start().starts_with('{')
    }
}

impl Call {
    /// Takes what `fragment` adds, and returns its size.
    fn extend(&mut self, fragment: Fragment<'_>) -> usize {
        let mut size = fragment.arguments.len();
        self.index = self.index.or(fragment.index);
        if self.id.is_empty() {
            size += fragment.id.len();
            self.id = fragment.id;
        }
        if self.name != fragment.name {
            size += fragment.name.len();
            self.name.push_str(fragment.name);
        }
        if !fragment.arguments.is_empty() {
            self.last_piece = self.arguments.len();
            self.nesting.scan(&fragment.arguments);
            self.arguments.push_str(&fragment.arguments);
        }
        for key in ["extra_content", "provider_specific_fields"] {
            if let Some(value) = fragment.whole.get(key).filter(|value| !value.is_null()) {
                size += value.to_string().len();
                self.echo.insert(key.into(), value.clone());
            }
        }
        size
    }

    fn finish(self) -> ToolCall {
        let is_object = |text: &str| matches!(serde_json::from_str(text), Ok(Value::Object(_)));
        let (earlier, last) = self.arguments.split_at(self.last_piece);
        let arguments = match serde_json::from_str(&self.arguments) {
            // Encoded twice.
            Ok(Value::String(inner)) if is_object(&inner) => inner,
            // Each piece held all the arguments so far.
            Err(_) if is_object(last) && restates(earlier, last) => last.to_owned(),
            _ => self.arguments,
        };
        let mut call = ToolCall::new(self.id, self.name, arguments);
        call.provider_data = echo_data(self.echo);
        call
    }
}

/// Whether `earlier` is nothing but beginnings of `whole`, one after another.
fn restates(earlier: &str, whole: &str) -> bool {
    let mut rest = earlier.as_bytes();
    loop {
        match rest.iter().zip(whole.as_bytes()).take_while(|(left, right)| left == right).count() {
            0 => return rest.is_empty(),
            shared => rest = &rest[shared..],
        }
    }
}

/// Follows the braces of JSON text as it comes, without parsing it again for each piece.
#[derive(Default)]
struct Nesting {
    depth: usize,
    has_opened: bool,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    fn scan(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match byte {
                _ if std::mem::take(&mut self.after_backslash) => {}
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.depth, self.has_opened) = (self.depth + 1, true),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.has_opened && self.depth == 0
    }
}
