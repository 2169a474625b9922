//! Tool calls: kept with their turn, replayed with it, or looked up for a live model.

use std::time::Duration;

use holodeck_core::{CallStatus, ToolCall, ToolOrigin, ToolOutput, ToolRecord, ToolSpec, TurnContext};
use serde_json::Value;

use super::format::{Answerer, Call, Origin};
use super::hide::Hider;
use super::take::{Step, Tape};
use super::timing::{UNTIMED, millis_up};
use super::{Mode, RECORD_AGAIN, Take, diff};
use crate::text::cut;
use crate::turn::CANCELLED;

/// Gives the answer and the delay of the mock that takes a call, if one does.
pub(crate) type StandIn<'a> = &'a dyn Fn(&ToolSpec, &Value) -> Option<(ToolOutput, Duration)>;

/// A call that reached the runtime's tools, which are not told its id.
pub(crate) struct HostedCall {
    pub(crate) origin: Option<ToolOrigin>,
    pub(crate) arguments: Value,
    /// The delay of the mock that answered, if one did.
    pub(crate) mock_delay: Option<Duration>,
}

pub(super) fn describe(records: &[ToolRecord], mut hosted: Vec<HostedCall>, hider: &Hider) -> Vec<Call> {
    let describe = |record: &ToolRecord| {
        let arguments = record.call.parsed_arguments().unwrap_or_else(|_| record.call.arguments.clone().into());
        let found = hosted.iter().position(|call| call.origin == record.origin && call.arguments == arguments);
        let (answered_by, delay) = match found.map(|index| hosted.remove(index).mock_delay) {
            Some(Some(delay)) => (Answerer::Mock, delay),
            Some(None) => (Answerer::Tool, Duration::ZERO),
            None => (Answerer::Backend, Duration::ZERO),
        };
        let (output, name) = (&record.output, &record.call.name);
        let status = output.status;
        let was_answered = record.duration.is_some() && *output != ToolOutput::fault(CANCELLED);
        Call {
            tool: if record.origin.is_some() { name.clone() } else { hider.text(name) },
            origin: Origin::of(record.origin.as_ref()),
            arguments: hider.json(&arguments),
            answered_by,
            delay_ms: millis_up(delay),
            status: was_answered.then_some(status),
            result: match status {
                CallStatus::Fault if answered_by != Answerer::Mock => hider.lines(&hider.error(&output.text)),
                _ => hider.lines(&output.text),
            },
            started_ms: Some(millis_up(record.started)),
            took_ms: record.duration.map(millis_up),
        }
    };
    records.iter().map(describe).collect()
}

impl Tape {
    /// Makes `calls` again, with their recorded results. Today's mocks must give those too.
    pub(super) fn replay_calls(
        &self,
        calls: &[Call],
        first_id: usize,
        context: &TurnContext,
        mocks: StandIn<'_>,
    ) -> Result<Vec<ToolRecord>, String> {
        let hider = &self.shelf.hider;
        for (id, recorded) in (first_id..).zip(calls) {
            let (arguments, origin) = (hider.restore_json(&recorded.arguments), recorded.origin.get());
            let mut output = recorded.output(hider);
            if recorded.answered_by != Answerer::Backend {
                let spec = self.offered.iter().find(|spec| spec.origin == origin);
                let spec = spec.ok_or_else(|| format!("it calls `{}`, which its agent lacks", recorded.tool))?;
                let mock = mocks(spec, &arguments);
                if let Some(difference) = mock_difference(recorded, mock.as_ref(), hider) {
                    return Err(difference);
                }
                output = mock.filter(|_| recorded.status.is_some()).map_or(output, |(output, _)| output);
            }
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
            let call = ToolCall::new(format!("call_{id}"), &recorded.tool, arguments);
            context.tool_started(&call, origin);
            context.tool_finished(&call.id, output);
        }
        let mut records = context.tool_calls();
        for (record, recorded) in records.iter_mut().zip(calls) {
            record.started = Duration::from_millis(recorded.started_ms.unwrap_or(0));
            record.duration = recorded.status.map(|_| Duration::from_millis(recorded.took_ms.unwrap_or(0)));
        }
        Ok(records)
    }
}

fn mock_difference(recorded: &Call, mock: Option<&(ToolOutput, Duration)>, hider: &Hider) -> Option<String> {
    let call = shown(&recorded.tool, &recorded.arguments);
    let Some((output, delay)) = mock else {
        return (recorded.answered_by == Answerer::Mock).then(|| format!("a mock answered {call}, and none does now"));
    };
    if millis_up(*delay) != recorded.delay_ms {
        let (old, new) = (recorded.delay_ms, millis_up(*delay));
        return Some(format!("the `delay_ms` of the answer to {call} changed from {old} to {new}"));
    }
    let labelled = |status: CallStatus, text: &str| {
        if status == CallStatus::Ok { text.to_owned() } else { format!("{status:?}: {text}") }
    };
    let (old_status, new_status) = (recorded.status?, output.status);
    (old_status != new_status || !hider.same(&recorded.result.0, &output.text)).then(|| {
        let (old, new) = (labelled(old_status, &recorded.result.0), labelled(new_status, &hider.text(&output.text)));
        diff::changed(&format!("the answer to {call}"), &old, &new)
    })
}

fn shown(tool: &str, arguments: &Value) -> String {
    format!("`{tool} {}`", cut(&arguments.to_string(), 300))
}

impl Take {
    /// The recorded answer to a live model's call, if tools are replayed. Each is given once,
    /// since a tool need not say the same a second time.
    pub(crate) fn recorded_answer(&self, tool: &ToolSpec, arguments: &Value) -> Option<ToolOutput> {
        let tape = self.tape_in(Mode::ReplayTools)?;
        let (hider, state) = (&tape.shelf.hider, &mut *tape.state());
        let origin = Origin::of(tool.origin.as_ref());
        let all = tape.recorded.turns.iter().flat_map(|turn| &turn.calls).enumerate();
        let real = all.filter(|(_, call)| call.answered_by == Answerer::Tool);
        let equal =
            real.clone().filter(|(_, call)| call.origin == origin && hider.same_json(&call.arguments, arguments));
        if let Some((_, call)) = equal.clone().find(|(index, _)| state.used.insert(Step::Call(*index))) {
            if call.took_ms.is_none() && call.status.is_some() && state.checks_time() {
                state.spoil(UNTIMED.to_owned());
            }
            let took = call.took_ms.filter(|_| state.checks_time()).unwrap_or(0);
            state.tool_time = state.tool_time.saturating_add(Duration::from_millis(took));
            return Some(call.output(hider));
        }
        let wanted = hider.json(arguments);
        let likeness = |call: &Call| {
            let (old, new) = (call.arguments.to_string(), wanted.to_string());
            let same_values =
                wanted.as_object().into_iter().flatten().filter(|(key, new)| call.arguments[key] == **new);
            (call.origin == origin, same_values.count(), diff::shared_start(&old, &new))
        };
        let hint = match (equal.count(), real.map(|(_, call)| call).max_by_key(|call| likeness(call))) {
            (0, None) => "it has no call to a real tool".to_owned(),
            (0, Some(nearest)) => format!("the nearest is {}", shown(&nearest.tool, &nearest.arguments)),
            (times, _) => format!("it was made {times} time(s) there, and each answer has been given"),
        };
        let (path, call) = (tape.path.display(), shown(&tool.name, &wanted));
        Some(ToolOutput::fault(format!("{path} has no answer to {call}; {hint}. Mock the call, or {RECORD_AGAIN}")))
    }
}
