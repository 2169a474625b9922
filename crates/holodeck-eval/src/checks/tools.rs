//! `expected_tools`, `tool_order` and `forbidden_tools`.

use holodeck_core::agent::{ExpectedTool, ToolOrder};
use holodeck_core::{CallStatus, Checker, ToolRecord};
use holodeck_runtime::{ArgsMatcher, Catalog, ToolPattern};
use serde_json::{Value, json};

use crate::result::{ArgMatch, CheckResult, Status};

/// The calls that one turn must make.
pub(crate) struct ExpectedCalls<'a> {
    entries: Vec<Entry<'a>>,
    order: ToolOrder,
}

struct Entry<'a> {
    written: &'a ExpectedTool,
    name: ToolPattern,
    args: ArgsMatcher,
}

impl<'a> ExpectedCalls<'a> {
    pub(crate) fn compile(tools: &'a [ExpectedTool], order: ToolOrder, catalog: &Catalog, check: &mut Checker) -> Self {
        let compile = |(index, written): (usize, &'a ExpectedTool)| {
            check.item("expected_tools", index, |check| {
                let name = ToolPattern::new(&written.name);
                if !catalog.may_have(&name) {
                    check.warn("", catalog.no_such_tool(&name));
                }
                Entry { written, name, args: ArgsMatcher::compile(&written.args, "args", check) }
            })
        };
        Self { entries: tools.iter().enumerate().map(compile).collect(), order }
    }

    pub(crate) fn can_fail(&self) -> bool {
        !self.entries.is_empty() || self.order == ToolOrder::Exact
    }

    /// The list as the saved format has it: a name, or an object where there is more.
    pub(crate) fn to_json(&self) -> Value {
        let entry = |Entry { written, .. }: &Entry<'_>| match (written.args.is_empty(), written.count) {
            (true, 1) => json!(written.name),
            _ => json!(written),
        };
        self.entries.iter().map(entry).collect()
    }

    /// One result for each entry, then one for the order if that matters.
    pub(crate) fn judge(&self, calls: &[ToolRecord]) -> (Vec<CheckResult>, Vec<ArgMatch>) {
        let (mut results, details): (Vec<_>, _) = self.entries.iter().map(|entry| entry.judge(calls)).unzip();
        if self.order != ToolOrder::Any && self.can_fail() {
            results.push(self.judge_order(calls));
        }
        (results, details)
    }

    fn judge_order(&self, calls: &[ToolRecord]) -> CheckResult {
        let mut wanted = self.entries.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.written.count as usize));
        let mut made = calls.iter();
        let (holds, rule) = if self.order == ToolOrder::InOrder {
            (wanted.all(|entry| made.any(|call| entry.accepts(call))), "in this order")
        } else {
            let is_each = wanted.all(|entry| made.next().is_some_and(|call| entry.accepts(call)));
            (is_each && made.next().is_none(), "exactly")
        };
        let listed: Vec<_> = self.entries.iter().map(Entry::describe).collect();
        let expected = if listed.is_empty() { NO_CALLS.to_owned() } else { format!("{rule}: {}", listed.join(", ")) };
        let result = CheckResult::passed("tool_order", expected);
        if holds { result } else { result.failed(describe_calls(calls), None) }
    }
}

impl Entry<'_> {
    fn is_named_by(&self, record: &ToolRecord) -> bool {
        self.name.matches(&record.call.name, record.origin.as_ref())
    }

    /// Why a call of the right name does not count. One that never ran does not.
    fn objection(&self, record: &ToolRecord) -> Option<String> {
        match record.call.parsed_arguments() {
            Ok(arguments) if record.output.status != CallStatus::Rejected => self.args.mismatch(&arguments),
            _ => Some(format!("the call never ran: {}", record.output.text)),
        }
    }

    fn accepts(&self, record: &ToolRecord) -> bool {
        self.is_named_by(record) && self.objection(record).is_none()
    }

    fn describe(&self) -> String {
        let ExpectedTool { name, args, count, .. } = self.written;
        let args = if args.is_empty() { String::new() } else { format!("({})", json!(args)) };
        let times = if *count == 1 { String::new() } else { format!(" {count} times") };
        format!("{name}{args}{times}")
    }

    fn judge(&self, calls: &[ToolRecord]) -> (CheckResult, ArgMatch) {
        let accepted: Vec<_> = (0..calls.len()).filter(|index| self.accepts(&calls[*index])).collect();
        let wanted = self.written.count as usize;
        let reason = (accepted.len() < wanted).then(|| {
            let objection = calls.iter().filter(|call| self.is_named_by(call)).find_map(|call| self.objection(call));
            match (accepted.len(), objection) {
                (0, Some(objection)) => objection,
                (0, None) => format!("`{}` was not called", self.written.name),
                (count, _) => format!("only {count} of the {wanted} calls were made"),
            }
        });
        let detail = ArgMatch {
            expected_tool: self.written.name.clone(),
            args_asserted: json!(self.written.args),
            matched_call_index: accepted.first().filter(|_| reason.is_none()).map_or(-1, |index| *index as i64),
            unmatched_reason: reason.clone(),
        };
        let result = CheckResult::passed("expected_tools", format!("a call to {}", self.describe()));
        (if reason.is_some() { result.failed(describe_calls(calls), reason) } else { result }, detail)
    }
}

/// The tools that must not be called. Even a call that never ran shows the intent.
#[derive(Default)]
pub(crate) struct ForbiddenTools(Vec<Forbidden>);

struct Forbidden {
    pattern: ToolPattern,
    catalog: Catalog,
    is_offered: bool,
}

impl ForbiddenTools {
    pub(crate) fn compile(names: &[String], catalog: &Catalog, check: &mut Checker) -> Self {
        let mut patterns = Vec::new();
        check.each("forbidden_tools", names, |name, check| {
            let pattern = ToolPattern::new(name);
            let objection = catalog.cannot_forbid(&pattern);
            patterns.push(Forbidden { catalog: catalog.clone(), pattern, is_offered: objection.is_none() });
            objection.into_iter().for_each(|objection| check.weak("", objection));
        });
        Self(patterns)
    }

    /// A misspelt name would pass for ever, so only one that matches a tool is a check.
    pub(crate) fn can_fail(&self) -> bool {
        self.0.iter().any(|forbidden| forbidden.is_offered)
    }

    pub(crate) fn judge(&self, calls: &[ToolRecord]) -> impl Iterator<Item = CheckResult> {
        self.0.iter().map(move |Forbidden { pattern, catalog, is_offered }| {
            let result = CheckResult::passed("forbidden_tools", format!("no call to {}", pattern.as_str()));
            let mut made = calls.iter().filter(|record| catalog.forbids(pattern, record)).peekable();
            match made.peek() {
                Some(_) => result.failed(describe_calls(made), None),
                None if *is_offered => result,
                None => CheckResult { status: Status::Unchecked, ..result },
            }
        })
    }
}

const NO_CALLS: &str = "no tool calls";

fn describe_calls<'a>(calls: impl IntoIterator<Item = &'a ToolRecord>) -> String {
    let describe = |ToolRecord { call, .. }: &ToolRecord| {
        format!(
            "{}({})",
            call.name,
            call.parsed_arguments().map_or_else(|_| call.arguments.clone(), |json| json.to_string())
        )
    };
    let calls: Vec<_> = calls.into_iter().map(describe).collect();
    if calls.is_empty() { NO_CALLS.to_owned() } else { calls.join(", ") }
}
