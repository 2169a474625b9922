//! What a target asked its model, and the answer.

use holodeck_core::api_items::list;
use holodeck_core::notation::as_text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::format::is_default;

const MESSAGES: &str = "messages";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Exchange {
    /// Counted from 1.
    pub(super) turn: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) within_tool: bool,
    /// An earlier exchange, and how many messages this one starts with too. It also has each key
    /// of the request that is left out here. A file would otherwise grow with the square of a conversation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) continues: Option<(usize, usize)>,
    pub(super) request: Value,
    pub(super) status: u16,
    pub(super) answer: Value,
}

/// Leaves out of each request what the most alike of the earlier ones has.
pub(super) fn pack(exchanges: &mut [Exchange]) {
    for index in (0..exchanges.len()).rev() {
        let ([earlier @ .., own], _) = exchanges.split_at_mut(index + 1) else {
            continue;
        };
        let is_alike = |it: &Exchange| {
            ["route", "instructions"]
                .iter()
                .all(|key| it.request[key] == own.request[key])
        };
        let (Some(base), Value::Object(keys)) =
            (earlier.iter().rposition(is_alike), &mut own.request)
        else {
            continue;
        };
        let (old, mut shared) = (&earlier[base].request, 0);
        if let Some(Value::Array(new)) = keys.get_mut(MESSAGES) {
            shared = messages(old)
                .iter()
                .zip(&*new)
                .take_while(|(old, new)| old == new)
                .count();
            new.drain(..shared);
        }
        keys.retain(|key, value| key == MESSAGES || old[key] != *value);
        own.continues = Some((base, shared));
    }
}

pub(super) fn unpack(exchanges: &mut [Exchange]) {
    for index in 0..exchanges.len() {
        let ([earlier @ .., own], _) = exchanges.split_at_mut(index + 1) else {
            continue;
        };
        let base = own
            .continues
            .take()
            .and_then(|(base, shared)| Some((earlier.get(base)?, shared)));
        let Some((base, shared)) = base else { continue };
        let mut keys: Map<_, _> = base.request.as_object().cloned().unwrap_or_default();
        keys.extend(own.request.as_object().cloned().unwrap_or_default());
        if let Some(Value::Array(new)) = keys.get_mut(MESSAGES) {
            new.splice(..0, messages(&base.request).iter().take(shared).cloned());
        }
        own.request = keys.into();
    }
}

fn messages(request: &Value) -> &[Value] {
    list(&request[MESSAGES])
}

/// What can be compared of a request while tools are replayed. The gateway then puts back the calls
/// of earlier replies, which the program may have dropped when it saw them.
pub(super) fn without_earlier_calls(request: &Value) -> Value {
    let mut kept = request.clone();
    if let Some(Value::Array(messages)) = kept.get_mut(MESSAGES) {
        messages.retain(|it| it["earlier"] != true);
    }
    kept
}

/// What can be compared of a request that the gateway made. The program, which has not seen the
/// calls, had no chance to add a note or to change a setting as it did then.
pub(super) fn essentials(request: &Value) -> Value {
    let calls = messages(request)
        .iter()
        .filter(|it| it["call"].is_string() && it["earlier"] != true);
    let mut kept = request.clone();
    if let Some(keys) = kept.as_object_mut() {
        keys.shift_remove("settings");
        keys.insert(MESSAGES.into(), calls.cloned().collect());
    }
    kept
}

/// Whether a model that is sent `request` can call tools.
pub(super) fn offers_tools(request: &Value) -> bool {
    !request["tools"][0].is_null()
}

/// `request` as lines that diff well.
pub(super) fn readable(request: &Value) -> String {
    let mut lines = Vec::new();
    for (key, value) in request.as_object().into_iter().flatten() {
        match (&**key, value) {
            (MESSAGES, Value::Array(all)) => {
                let parts = all.iter().filter_map(Value::as_object).flatten();
                lines.extend(parts.map(|(role, said)| format!("{role}: {}", as_text(said))));
            }
            (_, Value::Array(all)) => lines.extend(all.iter().map(|it| format!("{key}: {it:#}"))),
            (_, Value::Object(all)) => {
                lines.extend(all.iter().map(|(key, it)| format!("{key}: {it}")))
            }
            _ => lines.push(format!("{key}: {}", as_text(value))),
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn packing_loses_nothing_and_keeps_a_long_conversation_small() {
        let mut random = fastrand::Rng::with_seed(16);
        let mut histories = [Vec::new(), Vec::new()];
        let exchange = |_| {
            let agent = random.usize(..2);
            let history: &mut Vec<_> = &mut histories[agent];
            history.truncate(history.len().saturating_sub(random.usize(..8) / 7));
            history.push(json!({"user": random.u64(..).to_string()}));
            let request = json!({"route": "r", "instructions": agent, "settings": {"n": random.u8(..2)}, "messages": history});
            Exchange {
                turn: 1,
                within_tool: false,
                continues: None,
                request,
                status: 200,
                answer: Value::Null,
            }
        };
        let whole: Vec<_> = (0..200).map(exchange).collect();
        let mut stored = whole.clone();
        pack(&mut stored);
        assert!(json!(stored).to_string().len() < 200 * 200);
        unpack(&mut stored);
        assert!(stored == whole);
    }
}
