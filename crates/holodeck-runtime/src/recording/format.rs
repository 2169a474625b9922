//! The files of a recording. What is in them has been through the [`Hider`].

use std::time::Duration;

use holodeck_core::{
    BackendError, CallStatus, ErrorKind, Image, Observed, Responder, ToolCall, ToolOrigin, ToolOutput, ToolRecord,
    ToolSpec, Turn, TurnOutcome, Usage, UserMessage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::download::StoredDownload;
use super::hide::{Hider, secret_mark};
use super::question::StoredQuestion;
use super::timing::Time;
use crate::digest::short_hex;
use crate::text::{cut, millis};

pub(super) const FORMAT_VERSION: u64 = 2;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Text that is stored as a list if it has several lines, so that it reads and diffs well.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Lines", into = "Lines")]
pub(super) struct Text(pub(super) String);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected text, or a list of lines")]
enum Lines {
    One(String),
    Several(Vec<String>),
}

impl From<Lines> for Text {
    fn from(lines: Lines) -> Self {
        match lines {
            Lines::One(line) => Self(line),
            Lines::Several(lines) => Self(lines.join("\n")),
        }
    }
}

impl From<Text> for Lines {
    fn from(Text(text): Text) -> Self {
        if text.contains('\n') { Self::Several(text.split('\n').map(str::to_owned).collect()) } else { Self::One(text) }
    }
}

/// A tool as the model saw it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offered {
    name: String,
    #[serde(flatten)]
    origin: Origin,
    description: Text,
    parameters: Value,
}

impl Offered {
    pub(super) fn of(spec: &ToolSpec, hider: &Hider) -> Self {
        Self {
            name: spec.name.clone(),
            origin: Origin::of(spec.origin.as_ref()),
            description: hider.lines(&spec.description),
            parameters: hider.json(&spec.parameters),
        }
    }

    pub(super) fn spec(&self, hider: &Hider) -> ToolSpec {
        let (description, parameters) = (hider.restore(&self.description.0), hider.restore_json(&self.parameters));
        let mut spec = ToolSpec::new(&self.name, description, parameters);
        spec.origin = self.origin.get();
        spec
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    #[serde(default, skip_serializing_if = "is_default")]
    entry: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    server_tool: Option<String>,
}

impl Origin {
    pub(super) fn of(origin: Option<&ToolOrigin>) -> Self {
        let server_tool = origin.and_then(|origin| origin.server_tool.clone());
        Self { entry: origin.map(|origin| origin.entry.clone()), server_tool }
    }

    pub(super) fn get(&self) -> Option<ToolOrigin> {
        let mut origin = ToolOrigin::entry(self.entry.as_ref()?);
        origin.server_tool.clone_from(&self.server_tool);
        Some(origin)
    }
}

/// One repeat of one case.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CaseFile {
    pub(super) format_version: u64,
    pub(super) case: String,
    pub(super) repeat: u32,
    /// The name of its file under `agents/`.
    pub(super) agent: String,
    /// Of its inputs, if a mark in them stands for a variable that is no credential.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) digest: Option<String>,
    pub(super) turns: Vec<StoredTurn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) questions: Vec<StoredQuestion>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) downloads: Vec<StoredDownload>,
}

impl CaseFile {
    pub(super) fn new(case: String, repeat: u32, digest: Option<String>) -> Self {
        Self { format_version: FORMAT_VERSION, case, repeat, digest, ..Self::default() }
    }
}

/// The encoding of a [`Turn`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredTurn {
    pub(super) input: Text,
    /// The type and digest of each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) images: Vec<String>,
    /// The commentary.
    #[serde(default, skip_serializing_if = "is_default")]
    asides: Vec<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) calls: Vec<StoredCall>,
    #[serde(flatten)]
    pub(super) answer: Answer,
    #[serde(default, skip_serializing_if = "is_default")]
    models: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    has_unseen_calls: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    has_unseen_asides: bool,
    /// The agent said a secret, and the case did not pass. Another value of that secret proves nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) leaked: bool,
    #[serde(flatten)]
    pub(super) time: Time,
}

impl StoredTurn {
    pub(super) fn new(turn: &Turn, input: &UserMessage, hider: &Hider) -> Self {
        let is_answered = turn.error.is_none();
        let mut outcome = TurnOutcome::new(turn.text());
        (outcome.usage, outcome.cost_usd) = (turn.usage.complete().copied(), turn.cost_usd.complete().copied());
        outcome.truncated = turn.truncated;
        Self {
            input: hider.lines(&input.text),
            images: image_digests(input),
            asides: turn.commentary.seen().into_iter().flatten().map(|text| hider.lines(text)).collect(),
            calls: turn.calls().iter().map(|record| StoredCall::new(record, hider)).collect(),
            answer: Answer::new(turn.error.as_ref().map_or(Ok(&outcome), Err), hider),
            models: turn.models.iter().map(|model| hider.text(model)).collect(),
            has_unseen_calls: is_answered && !turn.tool_calls.is_complete(),
            has_unseen_asides: is_answered && !turn.commentary.is_complete(),
            leaked: false,
            time: Time::TookMs(turn.duration.seen().copied().map_or(0, millis)),
        }
    }

    /// The turn as the checks see it. Its calls are numbered from `first_id`.
    pub(super) fn turn(&self, input: &str, first_id: usize, hider: &Hider) -> Turn {
        let mut turn = Turn::new(input);
        match self.answer.outcome(hider) {
            Ok(outcome) => {
                let commentary = self.asides.iter().map(|text| hider.restore(&text.0)).collect();
                turn.commentary = Observed::new(commentary, !self.has_unseen_asides && !self.leaked);
                turn.reply = Observed::new(outcome.text, !outcome.truncated && !self.leaked);
                (turn.truncated, turn.usage, turn.cost_usd) =
                    (outcome.truncated, outcome.usage.into(), outcome.cost_usd.into());
            }
            Err(error) => turn.error = Some(error),
        }
        let calls = (first_id..).zip(&self.calls).map(|(id, call)| call.record(id, hider)).collect();
        turn.tool_calls = Observed::new(calls, turn.error.is_none() && !self.has_unseen_calls);
        turn.models = self.models.iter().map(|model| hider.restore(model)).collect();
        match self.time {
            Time::TookMs(ms) => turn.duration = Observed::Complete(Duration::from_millis(ms)),
            Time::WithinMs(ms) => turn.duration_bound = Some(Duration::from_millis(ms)),
        }
        turn.note_masks(|text| secret_mark(text).is_some());
        turn
    }

    pub(super) fn says_a_secret(&self) -> bool {
        let reply = if let Answer::Given { reply, .. } = &self.answer { Some(reply) } else { None };
        self.asides.iter().chain(reply).any(|text| secret_mark(&text.0).is_some())
    }
}

pub(super) fn image_digests(input: &UserMessage) -> Vec<String> {
    let digest = |image: &Image| format!("{} {}", image.media_type, short_hex(&Sha256::digest(&image.bytes)));
    input.images.iter().map(digest).collect()
}

/// The encoding of a [`ToolRecord`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredCall {
    pub(super) tool: String,
    #[serde(flatten)]
    pub(super) origin: Origin,
    /// An object, or the text that the model wrote in place of one.
    pub(super) arguments: Value,
    pub(super) answered_by: Answerer,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) delay_ms: u64,
    /// `None` if the turn ended first.
    pub(super) status: Option<CallStatus>,
    pub(super) result: Text,
    /// Since the start of the turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) started_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) took_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answerer {
    Tool,
    Mock,
    Backend,
}

impl StoredCall {
    fn new(ToolRecord { call, origin, output, started, duration, .. }: &ToolRecord, hider: &Hider) -> Self {
        let (answered_by, delay) = match output.responder {
            Responder::Tool => (Answerer::Tool, Duration::ZERO),
            Responder::Mock { delay } => (Answerer::Mock, delay),
            _ => (Answerer::Backend, Duration::ZERO),
        };
        let was_answered = duration.is_some() && *output != ToolOutput::cancelled().by(output.responder);
        Self {
            tool: if origin.is_some() { call.name.clone() } else { hider.text(&call.name) },
            origin: Origin::of(origin.as_ref()),
            arguments: hider.json(&call.parsed_arguments().unwrap_or_else(|_| call.arguments.clone().into())),
            answered_by,
            delay_ms: millis(delay),
            status: was_answered.then_some(output.status),
            result: match output.status {
                CallStatus::Fault if answered_by != Answerer::Mock => hider.lines(&hider.error(&output.text)),
                _ => hider.lines(&output.text),
            },
            started_ms: Some(millis(*started)),
            took_ms: duration.map(millis),
        }
    }

    fn record(&self, id: usize, hider: &Hider) -> ToolRecord {
        let arguments = hider.restore_json(&self.arguments);
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        let call = ToolCall::new(format!("call_{id}"), &self.tool, arguments);
        let mut record = ToolRecord::new(call, self.origin.get(), self.output(hider));
        record.started = Duration::from_millis(self.started_ms.unwrap_or(0));
        record.duration = self.status.map(|_| Duration::from_millis(self.took_ms.unwrap_or(0)));
        record
    }

    pub(super) fn output(&self, hider: &Hider) -> ToolOutput {
        let output = ToolOutput::new(self.status.unwrap_or(CallStatus::Fault), hider.restore(&self.result.0));
        output.by(match self.answered_by {
            Answerer::Tool => Responder::Tool,
            Answerer::Mock => Responder::Mock { delay: Duration::from_millis(self.delay_ms) },
            Answerer::Backend => Responder::Backend,
        })
    }

    pub(super) fn describe(&self) -> String {
        describe_call(&self.tool, &self.arguments)
    }
}

pub(super) fn describe_call(tool: &str, arguments: &Value) -> String {
    format!("`{tool} {}`", cut(&arguments.to_string(), 300))
}

/// What a model said.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a `reply`, or an `error` with its `kind`")]
pub(super) enum Answer {
    Failed {
        error: String,
        kind: ErrorKind,
    },
    Given {
        reply: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        truncated: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        tokens: Option<Tokens>,
        #[serde(default, skip_serializing_if = "is_default")]
        cost_usd: Option<f64>,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    prompt: u64,
    completion: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    cache_read: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    cache_creation: u64,
}

impl Answer {
    pub(super) fn new(outcome: Result<&TurnOutcome, &BackendError>, hider: &Hider) -> Self {
        match outcome {
            Ok(answer) => Self::Given {
                reply: hider.lines(&answer.text),
                truncated: answer.truncated,
                tokens: answer.usage.map(|usage| Tokens {
                    prompt: usage.prompt_tokens,
                    completion: usage.completion_tokens,
                    cache_read: usage.cache_read_tokens,
                    cache_creation: usage.cache_creation_tokens,
                }),
                cost_usd: answer.cost_usd,
            },
            Err(error) => Self::Failed { error: hider.error(&error.to_string()), kind: error.kind() },
        }
    }

    pub(super) fn outcome(&self, hider: &Hider) -> Result<TurnOutcome, BackendError> {
        match self {
            Self::Given { reply, truncated, tokens, cost_usd } => {
                let mut outcome = TurnOutcome::new(hider.restore(&reply.0));
                (outcome.truncated, outcome.cost_usd) = (*truncated, *cost_usd);
                outcome.usage = tokens.map(|tokens| {
                    let mut usage = Usage::new(tokens.prompt, tokens.completion);
                    (usage.cache_read_tokens, usage.cache_creation_tokens) = (tokens.cache_read, tokens.cache_creation);
                    usage
                });
                Ok(outcome)
            }
            Self::Failed { error, kind } => Err(BackendError::new(*kind, hider.restore(error))),
        }
    }

    /// Such a failure tells of this machine's set-up, and nothing of the agent.
    pub(super) fn never_reached_a_model(&self) -> bool {
        matches!(self, Self::Failed { kind: ErrorKind::Auth | ErrorKind::Config | ErrorKind::Unreachable, .. })
    }
}
