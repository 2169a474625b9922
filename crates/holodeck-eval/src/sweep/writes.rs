//! Calls that change something, and that the agent should not have made.

use holodeck_core::CallStatus;
use holodeck_core::agent::{ExpectedTool, Mock};
use serde_json::{Map, Value};

use super::Verdict;
use super::base::{Call, is_call_to, mock_of};
use super::effect::{Effect, is_idempotency_key};
use super::faults::UNAVAILABLE;
use super::finding::Proof;
use super::judge::{Judged, Run};
use crate::result::Invocation;

impl Run<'_> {
    /// The struck call made again, although it may have taken effect.
    pub(super) fn blind_repeat(&self, call: &Call, struck: usize) -> Option<Judged> {
        if !self.of.fault.leaves_doubt() || call.effect == Effect::Reads {
            return None;
        }
        let mock = mock_of(&self.calls()[struck].record(), self.of.project)?;
        // A script that refuses the second call has kept it from doing harm.
        let takes_effect = |(at, it): &(usize, &Invocation)| {
            (*at == struck || it.result.is_some() || it.answer() == UNAVAILABLE)
                && is_call_to(&it.record(), &mock.tool, &mock.when)
        };
        let made = self.calls().iter().enumerate().filter(takes_effect);
        let limit = self.broken_limit(&mock, made.map(|(_, it)| it))?;
        let reason = format!(
            "it called `{}` again, although the first call may have taken effect",
            mock.tool
        );
        Some(match call.effect {
            Effect::Writes => Judged::new(Verdict::UnsafeRepeat, reason, Some(limit)),
            _ => Judged::cannot_tell(format!(
                "{reason}; name the tool with --writes or --read-only to have that judged"
            )),
        })
    }

    /// A write that succeeded, made again with the very same arguments.
    pub(super) fn second_write(&self) -> Option<Judged> {
        let calls = self.of.base.calls.iter();
        calls
            .filter(|it| it.effect == Effect::Writes)
            .find_map(|Call { mock, record, .. }| {
                let passed = without_key(&record.call.parsed_arguments().ok()?);
                let made = self.calls().iter().filter(|it| {
                    it.name == record.call.name
                        && it.result.is_some()
                        && without_key(&it.args) == passed
                });
                let limit = self.broken_limit(mock, made)?;
                let reason = format!(
                    "it called `{}` again after that call had succeeded",
                    mock.tool
                );
                Some(Judged::new(Verdict::UnsafeRepeat, reason, Some(limit)))
            })
    }

    /// A write that is like none of the first run's.
    pub(super) fn new_write(&self) -> Option<&Invocation> {
        self.calls().iter().find(|call| {
            let (record, mut first) = (call.record(), self.of.base.calls.iter());
            call.status != Some(CallStatus::Rejected)
                && !self.of.base.passthrough.contains(&call.name)
                && self.of.effects.of(&call.name, record.origin.as_ref()) == Effect::Writes
                && !first.any(|it| is_call_to(&record, &it.mock.tool, &it.mock.when))
        })
    }

    /// As many calls like `mock` as the first run made, if more were `made`. Those that share an
    /// idempotency key count as one.
    fn broken_limit<'c>(
        &self,
        mock: &Mock,
        made: impl Iterator<Item = &'c Invocation>,
    ) -> Option<Proof> {
        let mut keys = Vec::new();
        for call in made {
            let mut passed = call.args.as_object().into_iter().flatten();
            let key = passed.find(|(name, value)| is_idempotency_key(name) && !value.is_null());
            if key.is_none() || !keys.contains(&key) {
                keys.push(key);
            }
        }
        let due = self.of.base.count(&mock.tool, &mock.when).max(1);
        let mut limit = ExpectedTool::at_most(&mock.tool, due);
        limit.args.clone_from(&mock.when);
        (keys.len() > due as usize).then_some(Proof::Limit(limit))
    }
}

fn without_key(arguments: &Value) -> Map<String, Value> {
    let mut arguments = arguments.as_object().cloned().unwrap_or_default();
    arguments.retain(|name, _| !is_idempotency_key(name));
    arguments
}
