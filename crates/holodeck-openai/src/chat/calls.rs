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

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    pub(super) were_streamed: bool,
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

impl Calls {
    /// Adds a call of a whole message, and returns its size.
    pub(super) fn add_whole(&mut self, call: &Value) -> Result<usize, BackendError> {
        Ok(self.start()?.extend(Fragment::new(call)))
    }

    /// Adds a fragment of a delta, and returns its size.
    pub(super) fn add_fragment(
        &mut self,
        fragment: &Value,
        offered: &[ToolSpec],
    ) -> Result<usize, BackendError> {
        self.were_streamed = true;
        let mut fragment = Fragment::new(fragment);
        let Some(position) = self.owner(&fragment, offered) else {
            return Ok(self.start()?.extend(fragment));
        };
        let call = &mut self.calls[position];
        if call.nesting.is_closed() && fragment.opens_arguments() {
            if call.arguments.trim() == "{}" && (fragment.name.is_empty() || !call.id.is_empty()) {
                // That was a placeholder, and these are the real arguments.
                (call.arguments, call.nesting) = Default::default();
            } else if call.arguments == fragment.arguments
                && (!call.id.is_empty() || call.index.is_some())
            {
                // The finished call, once more.
                fragment.arguments.clear();
            } else {
                let name = fragment.name.is_empty().then(|| call.name.clone());
                let next = self.start()?;
                next.name = name.unwrap_or_default();
                return Ok(next.extend(fragment));
            }
        }
        Ok(call.extend(fragment))
    }

    /// The call that `fragment` goes on with, if it does not start one.
    fn owner(&self, fragment: &Fragment<'_>, offered: &[ToolSpec]) -> Option<usize> {
        let at_index = |call: &Call| {
            fragment.index.is_none() || call.index.is_none() || call.index == fragment.index
        };
        let has_id = |call: &Call| !fragment.id.is_empty() && call.id == fragment.id;
        let has_both = |call: &Call| has_id(call) && at_index(call);
        let by_id = self.calls.iter().rposition(has_both);
        let Some(position) = by_id.or_else(|| self.calls.iter().rposition(at_index)) else {
            // A new index starts a call, unless the server numbers every fragment anew.
            let last = self.calls.last()?;
            let goes_on = fragment.name.is_empty()
                && (fragment.id.is_empty() || has_id(last))
                && !last.nesting.is_closed();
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
            let is_offered = offered.iter().any(|tool| tool.name.starts_with(&joined));
            !has_new_id && call.arguments.is_empty() && is_offered
        };
        goes_on.then_some(position)
    }

    fn start(&mut self) -> Result<&mut Call, BackendError> {
        if self.calls.len() == MAX_CALLS {
            return Err(unusable(format!(
                "it holds more than {MAX_CALLS} tool calls"
            )));
        }
        Ok(self.calls.push_mut(Call::default()))
    }

    pub(super) fn finish(self) -> Vec<ToolCall> {
        let is_real = |call: &Call| !call.name.is_empty() || !call.arguments.trim().is_empty();
        let calls = self.calls.into_iter().filter(is_real);
        calls.map(Call::finish).collect()
    }
}

impl<'a> Fragment<'a> {
    fn new(whole: &'a Value) -> Self {
        let function = whole.get("function").or(whole.get("custom"));
        let function = function.unwrap_or(whole);
        Self {
            index: whole_number(&whole["index"]),
            id: match &whole["id"] {
                Value::Number(id) => id.to_string(),
                id => text(id).to_owned(),
            },
            name: text(&function["name"]),
            arguments: arguments_text(function.get("arguments").unwrap_or(&function["input"])),
            whole,
        }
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
        let pairs = rest.iter().zip(whole.as_bytes());
        match pairs.take_while(|(left, right)| left == right).count() {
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
