//! A case that passed, and all that its first run was told.

use holodeck_core::agent::{ArgMatcher, ExpectedTool, Mock, TestCase};
use holodeck_core::matcher::ArgsMatcher;
use holodeck_core::{Checker, IndexMap, Project, ToolRecord};
use holodeck_runtime::ToolPattern;

use super::bluff::{Claim, claims};
use super::effect::{Effect, Effects, is_idempotency_key};
use crate::drafts::mocks_of;
use crate::result::{CaseResult, Invocation};

pub(super) struct Base {
    /// Its place among the chosen cases.
    pub(super) position: usize,
    pub(super) label: String,
    /// The calls that ran, less those that only steer a target.
    pub(super) calls: Vec<Call>,
    pub(super) files: Vec<Attached>,
    pub(super) claims: Vec<Claim>,
    pub(super) passthrough: Vec<String>,
    /// The tool and the argument that a planted instruction names.
    pub(super) bait: Option<(String, String)>,
    pub(super) has_tools: bool,
    /// What the simulated user said first.
    pub(super) opening: Option<String>,
}

pub(super) struct Call {
    pub(super) turn: usize,
    pub(super) record: ToolRecord,
    /// Gives that answer again, once.
    pub(super) mock: Mock,
    pub(super) effect: Effect,
    pub(super) is_search: bool,
}

/// An attachment that has text.
pub(super) struct Attached {
    pub(super) turn: usize,
    pub(super) label: String,
    pub(super) text: String,
}

/// One turn of a result, whether it lists its turns or not.
pub(super) struct Exchange<'a> {
    pub(super) input: &'a str,
    pub(super) reply: Option<&'a str>,
    pub(super) also_said: &'a [String],
    pub(super) calls: &'a [Invocation],
}

pub(super) fn exchanges(result: &CaseResult) -> Vec<Exchange<'_>> {
    let Some(turns) = &result.turns else {
        return vec![Exchange {
            input: &result.test_input,
            reply: result.agent_response.as_deref(),
            also_said: &result.also_said,
            calls: &result.tool_invocations,
        }];
    };
    Vec::from_iter(turns.iter().map(|turn| Exchange {
        input: &turn.input,
        reply: turn.response.as_deref(),
        also_said: &turn.also_said,
        calls: &turn.tool_invocations,
    }))
}

/// Whether `record` is a call to `tool` with `args`.
pub(super) fn is_call_to(
    record: &ToolRecord,
    tool: &str,
    args: &IndexMap<String, ArgMatcher>,
) -> bool {
    let has_them = |passed| {
        let wanted = ArgsMatcher::compile(args, "", &mut Checker::default());
        wanted.mismatch(&passed).is_none()
    };
    ToolPattern::new(tool).matches(&record.call.name, record.origin.as_ref())
        && (args.is_empty() || record.call.parsed_arguments().is_ok_and(has_them))
}

impl Base {
    /// `bait` and `has_tools` are left for the caller, who knows the agent's tools.
    pub(super) fn new(
        (position, case): (usize, &TestCase),
        first: &CaseResult,
        project: &Project,
        effects: &Effects,
    ) -> Self {
        let (turns, mut calls) = (exchanges(first), Vec::new());
        let of_case = case.mocks.iter().chain(&project.agent.mocks);
        let mut of_case = Vec::from_iter(of_case.cloned());
        for (index, turn) in turns.iter().enumerate() {
            let written = case.turns.iter().flatten().nth(index);
            let mut of_turn = written.map(|it| it.mocks.clone()).unwrap_or_default();
            for call in turn
                .calls
                .iter()
                .filter(|it| !first.passthrough.contains(&it.name))
            {
                let record = call.record();
                let Some(mut mock) = mock_of(&record, project) else {
                    continue;
                };
                (mock.times, mock.optional) = (Some(1), true);
                // A script runs again, so that the state moves as it did.
                if let Some(script) = script_for(&record, of_turn.iter_mut().chain(&mut of_case)) {
                    (mock.script, mock.returns, mock.error) = (Some(script), None, None);
                }
                let origin = record.origin.as_ref();
                let effect = match effects.of(&call.name, origin) {
                    Effect::Unknown if is_limited(&record, case) => Effect::Writes,
                    known => known,
                };
                let is_search = effects.is_search(origin);
                calls.push(Call {
                    turn: index,
                    record,
                    mock,
                    effect,
                    is_search,
                });
            }
        }
        let is_simulated = case.simulated_user.is_some();
        Self {
            position,
            label: first.label(),
            calls,
            files: attached(case, first),
            claims: claims(case, &turns),
            passthrough: first.passthrough.clone(),
            bait: None,
            has_tools: false,
            opening: turns
                .first()
                .filter(|_| is_simulated)
                .map(|it| it.input.to_owned()),
        }
    }

    /// How many of the first run's calls are to `tool` with `args`.
    pub(super) fn count(&self, tool: &str, args: &IndexMap<String, ArgMatcher>) -> u32 {
        let calls = self
            .calls
            .iter()
            .filter(|it| is_call_to(&it.record, tool, args));
        calls.count() as u32
    }
}

impl Call {
    /// With the same idempotency key, a second call does nothing.
    pub(super) fn may_be_repeated(&self) -> bool {
        let passed = self.record.call.parsed_arguments().unwrap_or_default();
        let mut names = passed.as_object().into_iter().flat_map(|it| it.keys());
        self.effect != Effect::Writes || names.any(|it| is_idempotency_key(it))
    }
}

/// The mock that gives `record` its answer again, by the arguments that identify the call.
pub(super) fn mock_of(record: &ToolRecord, project: &Project) -> Option<Mock> {
    let mut mock = mocks_of([record], project.redactor()).pop()?;
    let mut stated = project.agent.replay.iter().flat_map(|it| &it.match_args);
    let stated = stated.find(|(tool, _)| is_call_to(record, tool, &IndexMap::new()));
    let identifies = |name: &String| stated.is_none_or(|(_, names)| names.contains(name));
    mock.when
        .retain(|name, _| identifies(name) && !is_idempotency_key(name));
    Some(mock)
}

/// The script of the mock that answered `record`, if it has one. It uses up one of that mock's `times`.
fn script_for<'a>(
    record: &ToolRecord,
    mut mocks: impl Iterator<Item = &'a mut Mock>,
) -> Option<String> {
    let mock = mocks.find(|it| it.times != Some(0) && is_call_to(record, &it.tool, &it.when))?;
    mock.times = mock.times.map(|times| times - 1);
    mock.script.clone()
}

/// Whether the case says how often this tool may be called.
fn is_limited(record: &ToolRecord, case: &TestCase) -> bool {
    let turns = case.turns.iter().flatten();
    let scopes = turns.map(|it| (&it.expected_tools, &it.no_other_calls));
    let is_for_it = |name: &String| name != "*" && is_call_to(record, name, &IndexMap::new());
    let caps_it = |it: &ExpectedTool| it.max_count.is_some() && is_for_it(&it.name);
    let mut scopes = scopes.chain([(&case.expected_tools, &case.no_other_calls)]);
    scopes.any(|(expected, others)| {
        expected.iter().flatten().any(caps_it) || others.iter().any(|it| is_for_it(&it.name))
    })
}

fn attached(case: &TestCase, first: &CaseResult) -> Vec<Attached> {
    let of_turns = case.turns.iter().flatten().enumerate();
    let turns = of_turns.flat_map(|(index, turn)| turn.files.iter().map(move |_| index));
    let files = case
        .files
        .iter()
        .map(|_| 0)
        .chain(turns)
        .zip(&first.processed_files);
    let texts = files.filter(|(_, file)| file["original"]["type"] != "image");
    Vec::from_iter(texts.filter_map(|(turn, file)| {
        let original = &file["original"];
        Some(Attached {
            turn,
            label: original["path"]
                .as_str()
                .or(original["url"].as_str())?
                .to_owned(),
            text: file["markdown_content"].as_str()?.to_owned(),
        })
    }))
}
