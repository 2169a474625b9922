//! The conversations in OpenTelemetry traces.
//!
//! Each model call repeats the conversation so far, so a call whose input starts with all of an
//! earlier one goes on with it. That needs no id, and holds across traces.

mod span;

use std::collections::{HashMap, HashSet};

use holodeck_core::api_items::{self, Item};
use holodeck_core::notation::as_text;
use holodeck_core::{CallStatus, Notices, Observed, ToolOutput, Transcript, Turn};
use holodeck_runtime::bare_tool_name;
use holodeck_telemetry::names;
use serde_json::{Value, json};

use self::span::{Span, Step};
use super::Conversation;
use super::turns::Turns;

const SIGNALS: [&str; 3] = ["resourceSpans", "resourceLogs", "resourceMetrics"];
/// How HoloDeck ends a text that is too long for a span.
const CUT: &str = "… [cut]";
/// Parents that name each other must not be followed for ever.
const MAX_DEPTH: usize = 256;

/// A span's trace, and its conversation's id if it has one.
type Scope<'a> = (&'a str, &'a str);

struct Thread<'a> {
    case: &'a str,
    steps: Vec<Step>,
    scopes: Vec<Scope<'a>>,
}

struct Spans<'a>(HashMap<(&'a str, &'a str), &'a Span<'a>>);

/// Whether `document` is an export of OTLP. A collector may write all three signals to one file.
pub(super) fn is_export(document: &Value) -> bool {
    SIGNALS.iter().any(|key| document.get(key).is_some())
}

pub(super) fn conversations(exports: &[Value], name: &str, notices: &Notices) -> Vec<Conversation> {
    let mut all = Vec::from_iter(exports.iter().flat_map(Span::all_in));
    // An exporter that is retried sends a span twice.
    let mut seen = HashSet::new();
    all.retain(|span| span.id.is_empty() || seen.insert((span.trace, span.id)));
    all.sort_by_key(|span| span.started);
    let spans = Spans(all.iter().map(|it| ((it.trace, it.id), it)).collect());
    // What a tool asks a model is no part of the conversation.
    let own = all
        .iter()
        .filter(|it| !spans.above(it).any(|it| it.is("execute_tool")));
    let (tools, others): (Vec<_>, Vec<_>) = own.partition(|it| it.is("execute_tool"));
    let mut tools_of: HashMap<Scope<'_>, Vec<&Span<'_>>> = HashMap::new();
    for tool in tools {
        tools_of.entry(spans.scope(tool)).or_default().push(tool);
    }

    let mut with_messages = Vec::new();
    for span in others {
        match (span.input(), span.output()) {
            (Ok(input), _) if input.is_empty() => {}
            (Ok(input), Ok(output)) => with_messages.push((span, input, output)),
            _ => notices.warn(format!(
                "the messages of the span `{}` in trace {} are not whole JSON, and are left out; raise the limit on an attribute's length",
                span.name, span.trace
            )),
        }
    }
    // A model call shows more than the agent's span around it.
    let above = with_messages
        .iter()
        .flat_map(|(span, ..)| spans.above(span));
    let outer: HashSet<_> = above.map(|it| (it.trace, it.id)).collect();
    let mut threads = Threads::default();
    for (span, input, output) in with_messages {
        if outer.contains(&(span.trace, span.id)) {
            continue;
        }
        let (scope, mut steps) = (spans.scope(span), input);
        let is_agent = span.is("invoke_agent");
        let thread = threads.continued_by(&mut steps, scope, is_agent);
        if is_agent
            && !output
                .iter()
                .any(|it| matches!(it, Step::Said(Item::Call(_))))
        {
            let is_below = |tool: &&&Span<'_>| spans.above(tool).any(|it| it.id == span.id);
            let called = tools_of.get(&scope).into_iter().flatten().filter(is_below);
            steps.extend(called.map(|tool| call_of(tool)));
        }
        steps.extend(output);
        thread.case = spans.nearest(span, names::CASE_NAME);
        thread.steps = steps;
    }

    let called: HashSet<_> = threads.all.iter().flat_map(Thread::tools).collect();
    let has_unread_calls = |scope: &Scope<'_>| {
        let mut tools = tools_of.get(scope).into_iter().flatten();
        tools.any(|it| !called.contains(&(*scope, bare_tool_name(it.text(names::TOOL_NAME)))))
    };
    let are_several = threads.all.len() > 1;
    let conversation = |(index, thread): (usize, &Thread<'_>)| {
        let name = match thread.case {
            "" if are_several => format!("{name} {}", index + 1),
            "" => name.to_owned(),
            case => case.to_owned(),
        };
        let tools = thread.scopes.iter().filter_map(|it| tools_of.get(it));
        let mut transcript = thread.transcript(tools.flatten().copied().collect());
        if thread.scopes.iter().any(has_unread_calls) {
            transcript
                .turns
                .iter_mut()
                .for_each(|it| it.tool_calls.make_partial());
        }
        let doubt = transcript.turns.iter().any(has_cut_text);
        let doubt =
            doubt.then_some("the trace has only the start of a long text; fill in the rest");
        Conversation {
            doubt,
            ..Conversation::new(&name, transcript)
        }
    };
    let all = threads.all.iter().enumerate().map(conversation);
    all.filter(Conversation::has_user).collect()
}

impl<'a> Spans<'a> {
    fn above(&self, span: &'a Span<'a>) -> impl Iterator<Item = &'a Span<'a>> {
        let parent = |span: &&'a Span<'a>| {
            let found = self.0.get(&(span.trace, span.parent));
            found.filter(|_| !span.parent.is_empty()).copied()
        };
        std::iter::successors(Some(span), parent)
            .skip(1)
            .take(MAX_DEPTH)
    }

    fn nearest(&self, span: &'a Span<'a>, key: &str) -> &'a str {
        let mut texts = [span]
            .into_iter()
            .chain(self.above(span))
            .map(|it| it.text(key));
        texts.find(|text| !text.is_empty()).unwrap_or_default()
    }

    fn scope(&self, span: &'a Span<'a>) -> Scope<'a> {
        (span.trace, self.nearest(span, names::CONVERSATION_ID))
    }
}

#[derive(Default)]
struct Threads<'a> {
    all: Vec<Thread<'a>>,
    /// The positions of those with each conversation id, which may be empty.
    by_id: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Threads<'a> {
    /// The thread that `input` goes on with, or a new one. An input that holds only what is new gets the rest put before it.
    fn continued_by(
        &mut self,
        input: &mut Vec<Step>,
        scope: Scope<'a>,
        is_agent: bool,
    ) -> &mut Thread<'a> {
        let positions = self.by_id.entry(scope.1).or_default();
        let latest_first = || positions.iter().rev().map(|at| (*at, &self.all[*at]));
        let is_repeated = |thread: &Thread<'_>| input.starts_with(&thread.steps);
        let is_near = |thread: &Thread<'_>| thread.scopes.contains(&scope);
        let repeated = latest_first()
            .find(|(_, it)| is_near(it) && is_repeated(it))
            .or_else(|| latest_first().find(|(_, it)| is_repeated(it)));
        // With a provider that keeps the history, or an agent whose model calls are not shown.
        let is_followed = |thread: &Thread<'_>| match input.first() {
            Some(Step::Said(Item::Result(result))) => thread
                .steps
                .iter()
                .any(|it| matches!(it, Step::Said(Item::Call(call)) if call.id == result.id)),
            _ => is_agent && !scope.1.is_empty(),
        };
        let position = match repeated {
            Some((at, _)) => Some(at),
            None => latest_first()
                .find(|(_, it)| is_followed(it))
                .map(|(at, thread)| {
                    input.splice(..0, thread.steps.iter().cloned());
                    at
                }),
        };
        let position = position.unwrap_or_else(|| {
            positions.push(self.all.len());
            let (steps, scopes) = (Vec::new(), Vec::new());
            self.all.push(Thread {
                case: "",
                steps,
                scopes,
            });
            self.all.len() - 1
        });
        let thread = &mut self.all[position];
        if !thread.scopes.contains(&scope) {
            thread.scopes.push(scope);
        }
        thread
    }
}

impl Thread<'_> {
    /// The tools that its messages call, in each of its scopes.
    fn tools(&self) -> impl Iterator<Item = (Scope<'_>, &str)> {
        let names = self.steps.iter().filter_map(|step| match step {
            Step::Said(Item::Call(call)) => Some(bare_tool_name(&call.name)),
            _ => None,
        });
        names.flat_map(|name| self.scopes.iter().map(move |scope| (*scope, name)))
    }

    /// The spans of `tools` show which calls failed, and the results that no model was sent.
    fn transcript(&self, mut tools: Vec<&Span<'_>>) -> Transcript {
        let mut turns = Turns::default();
        for step in &self.steps {
            match step {
                Step::Said(item) => turns.add_item(item),
                Step::Files => turns.note_files(),
                Step::HostedCall => turns.note_unread_calls(),
            }
        }
        let mut transcript = turns.finish();
        // From the end, as the first turns may be older than the trace, and ids may repeat.
        for turn in transcript.turns.iter_mut().rev() {
            let (Observed::Complete(calls) | Observed::Partial(calls)) = &mut turn.tool_calls
            else {
                continue;
            };
            for record in calls.iter_mut().rev() {
                let is_its_span = |span: &&Span<'_>| {
                    bare_tool_name(span.text(names::TOOL_NAME)) == bare_tool_name(&record.call.name)
                        && ["", &record.call.id].contains(&span.text(names::TOOL_CALL_ID))
                };
                if let Some(at) = tools.iter().rposition(is_its_span) {
                    add_outcome(tools.remove(at), &mut record.output);
                }
            }
        }
        transcript
    }
}

fn has_cut_text(turn: &Turn) -> bool {
    let results = turn.calls().iter().map(|it| it.output.text.as_str());
    let mut texts = results.chain([turn.input.as_str(), turn.text()]);
    texts.any(|text| text.ends_with(CUT))
}

fn call_of(tool: &Span<'_>) -> Step {
    let [id, name, arguments] = [names::TOOL_CALL_ID, names::TOOL_NAME, names::TOOL_ARGUMENTS]
        .map(|key| &tool.attributes[key]);
    let call = api_items::call(id, &json!({"name": name, "arguments": arguments}));
    Step::Said(Item::Call(call))
}

fn add_outcome(tool: &Span<'_>, output: &mut ToolOutput) {
    if output.status == CallStatus::Unknown {
        match (&tool.attributes[names::TOOL_RESULT], tool.failure) {
            (Value::Null, None) => {}
            (Value::Null, Some(message)) => *output = ToolOutput::error(message),
            (result, _) => *output = ToolOutput::ok(as_text(result)),
        }
    }
    if tool.failure.is_some() {
        output.status = match tool.text(names::ERROR_TYPE) {
            "rejected" => CallStatus::Rejected,
            _ => CallStatus::Error,
        };
    }
}
