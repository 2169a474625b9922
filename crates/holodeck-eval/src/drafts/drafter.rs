//! From a conversation to a case that does the same again, with no real tool.

use holodeck_core::agent::{Agent, HistoryMessage, Mock, TestCase};
use holodeck_core::{BackendSelector, CallStatus, Project, Redactor, ToolRecord, Turn};
use holodeck_runtime::{Catalog, ToolPattern, bare_tool_name};
use serde_json::{Value, json};

use super::calls::{has_run, mocks_of, pinned_arguments};
use super::source::Conversation;
use super::write::written_case;
use crate::metrics::needs_ground_truth;

const NO_EXPECTATION: &str = "it expects nothing yet; add an `assert`";
const OTHER_CALL: &str = "the conversation has no answer to this call";

/// Makes drafts, for an agent if one is known.
pub struct Drafter<'a> {
    redactor: Redactor,
    agent: Option<(&'a Agent, Catalog)>,
}

impl<'a> Drafter<'a> {
    /// For no agent in particular.
    pub fn new(redactor: Redactor) -> Self {
        let agent = None;
        Self { redactor, agent }
    }

    /// Its drafts fit the agent of `project`, and hold none of its secrets.
    pub fn for_project(project: &'a Project, selector: &BackendSelector) -> Self {
        Self {
            redactor: project.redactor().clone(),
            agent: Some((&project.agent, Catalog::declared(&project.agent, selector))),
        }
    }

    /// The [`written_case`] of the last turn, named after the conversation. There is none if no user spoke.
    pub fn last_turn(&self, conversation: &Conversation) -> Option<Value> {
        let last = spoken_turns(conversation).next_back()?;
        let redactor = self.redactor_for(conversation);
        Some(self.draft(conversation, last, conversation.name.clone(), &redactor))
    }

    /// One for each turn.
    pub fn every_turn(&self, conversation: &Conversation) -> Vec<Value> {
        let redactor = self.redactor_for(conversation);
        let draft = |(number, index)| {
            let name = format!("{}, turn {number}", conversation.name);
            self.draft(conversation, index, name, &redactor)
        };
        (1..).zip(spoken_turns(conversation)).map(draft).collect()
    }

    /// A later call may show that an earlier word was a credential.
    fn redactor_for(&self, conversation: &Conversation) -> Redactor {
        let calls = conversation.transcript.turns.iter().flat_map(Turn::calls);
        let arguments = calls.filter_map(|record| record.call.parsed_arguments().ok());
        self.redactor.with_arguments(arguments)
    }

    fn draft(
        &self,
        conversation: &Conversation,
        index: usize,
        name: String,
        redactor: &Redactor,
    ) -> Value {
        let turns = &conversation.transcript.turns[..=index];
        let target = self.agent().and_then(|agent| agent.target.as_ref());
        let takes_history = target.is_none_or(|target| target.takes_history());
        let (given, asked) = turns.split_at(if takes_history { index } else { 0 });
        let asked = Vec::from_iter(asked.iter().filter(|turn| is_said(&turn.input)));

        let exchange = |turn: &&Turn| {
            let calls = Vec::from_iter(turn.calls().iter().filter(|it| self.can_mock(it)));
            let expected = Some(expected_tools(turn, redactor)).filter(|it| !it.is_empty());
            json!({"input": turn.input, "expected_tools": expected, "mocks": mocks_of(calls, redactor)})
        };
        let keys = match &asked[..] {
            [only] => exchange(only),
            several => json!({"turns": Value::from_iter(several.iter().map(exchange))}),
        };
        // Were this to fail, the case would have no input, and would not load.
        let mut case: TestCase = serde_json::from_value(keys).unwrap_or_default();
        case.name = Some(name);
        case.history.clone_from(&conversation.history);
        case.history.extend(given.iter().flat_map(history_of));
        self.add_spare_mocks(&mut case, turns, given, redactor);
        let doubt = conversation.doubt.map(str::to_owned);
        case.skip = self.obstacle(turns, &asked).or(doubt);
        written_case(&case, redactor)
    }

    /// Keeps every tool that `turns` called from running. The history has no results, so the model may ask for them again.
    fn add_spare_mocks(
        &self,
        case: &mut TestCase,
        turns: &[Turn],
        given: &[Turn],
        redactor: &Redactor,
    ) {
        let earlier = given.iter().flat_map(Turn::calls);
        for mut mock in mocks_of(earlier.filter(|it| self.can_mock(it)), redactor) {
            let is_same = |own: &Mock| own.tool == mock.tool && own.when == mock.when;
            if mock.times.is_none() && !case.mocks.iter().any(is_same) {
                mock.optional = true;
                case.mocks.push(mock);
            }
        }
        for record in turns.iter().flat_map(Turn::calls) {
            let tool = bare_tool_name(&record.call.name);
            let may_exist = self
                .catalog()
                .is_none_or(|it| it.may_have(&ToolPattern::new(tool)));
            let of_turns = case.turns.iter().flatten().flat_map(|turn| &turn.mocks);
            let is_kept_back = if self.lets_tools_run() {
                let takes_any_call = |it: &Mock| it.when.is_empty() && it.times.is_none();
                case.mocks
                    .iter()
                    .any(|it| it.tool == tool && takes_any_call(it))
            } else {
                case.mocks.iter().chain(of_turns).any(|it| it.tool == tool)
            };
            if !is_kept_back && may_exist && self.can_mock(record) {
                let mut mock = Mock::error(tool, OTHER_CALL);
                mock.optional = true;
                case.mocks.push(mock);
            }
        }
    }

    /// Why the draft must not run as it stands.
    fn obstacle(&self, turns: &[Turn], asked: &[&Turn]) -> Option<String> {
        let ran = || {
            asked
                .iter()
                .flat_map(|it| it.calls())
                .filter(|it| has_run(it))
        };
        let name = |record: &ToolRecord| bare_tool_name(&record.call.name).to_owned();
        let mut all_calls = turns.iter().flat_map(Turn::calls);
        let metrics = self.agent().into_iter().flat_map(|it| &it.evaluations);
        let mut metrics = metrics.flat_map(|block| &block.metrics);
        Some(
            if let Some(tool) = all_calls.find(|it| !self.can_mock(it)).map(name) {
                format!("`{tool}` cannot be mocked for this agent, and would run for real")
            } else if turns.iter().any(|turn| !turn.tool_calls.is_complete()) {
                "the conversation may have calls that have no mock here, and would run for real"
                    .into()
            } else if let Some(tool) = ran()
                .find(|it| it.output.status == CallStatus::Unknown)
                .map(name)
            {
                format!("the conversation does not show what `{tool}` returned; fill in its mock")
            } else if turns
                .iter()
                .any(|turn| turn.attachments.complete().is_none_or(|it| !it.is_empty()))
            {
                "the conversation had attachments; list them under `files`".into()
            } else if ran().next().is_none() {
                NO_EXPECTATION.into()
            } else if metrics.any(|metric| metric.is_enabled() && needs_ground_truth(metric)) {
                "a metric of the agent needs a `ground_truth`; add one".into()
            } else {
                return None;
            },
        )
    }

    fn agent(&self) -> Option<&Agent> {
        self.agent.as_ref().map(|(agent, _)| *agent)
    }

    fn catalog(&self) -> Option<&Catalog> {
        self.agent.as_ref().map(|(_, catalog)| catalog)
    }

    /// A tool that the agent lacks keeps its mock, and loading the draft then names it.
    fn can_mock(&self, record: &ToolRecord) -> bool {
        let tool = ToolPattern::new(bare_tool_name(&record.call.name));
        self.catalog()
            .is_none_or(|it| !it.may_have(&tool) || it.cannot_mock(&tool).is_none())
    }

    /// Whether the agent's own mocks leave some calls to real tools, which a draft's must then all catch.
    fn lets_tools_run(&self) -> bool {
        self.agent().is_some_and(|agent| {
            let of_defaults = agent.defaults.iter().flat_map(|it| &it.mocks);
            agent.mocks.iter().chain(of_defaults).any(|mock| mock.real)
        })
    }
}

fn is_said(text: &str) -> bool {
    !text.trim().is_empty()
}

fn spoken_turns(conversation: &Conversation) -> impl DoubleEndedIterator<Item = usize> {
    let turns = &conversation.transcript.turns;
    (0..turns.len()).filter(|index| is_said(&turns[*index].input))
}

/// A turn in which the agent said nothing is left out, as a history must end with its words.
fn history_of(turn: &Turn) -> Vec<HistoryMessage> {
    let commentary = turn.commentary.seen().into_iter().flatten();
    let mut said = commentary.map(String::as_str).chain([turn.text()]);
    let Some(reply) = said.rfind(|text| is_said(text)) else {
        return Vec::new();
    };
    let input = is_said(&turn.input).then(|| HistoryMessage::User(turn.input.clone()));
    let reply = HistoryMessage::Assistant(reply.to_owned());
    input.into_iter().chain([reply]).collect()
}

fn expected_tools(turn: &Turn, redactor: &Redactor) -> Vec<Value> {
    let mut expected: Vec<(Value, u32)> = Vec::new();
    for record in turn.calls().iter().filter(|it| has_run(it)) {
        let name = bare_tool_name(&record.call.name);
        let entry = json!({"name": name, "args": pinned_arguments(record, redactor)});
        match expected.iter_mut().find(|(earlier, _)| *earlier == entry) {
            Some((_, count)) => *count += 1,
            None => expected.push((entry, 1)),
        }
    }
    let counted = expected.into_iter().map(|(mut entry, count)| {
        entry["count"] = count.into();
        entry
    });
    counted.collect()
}
