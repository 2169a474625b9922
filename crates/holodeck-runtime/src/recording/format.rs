//! The files of a recording. What is in them has been through the [`RecordingRedactor`].

use std::collections::BTreeSet;
use std::time::Duration;

use holodeck_core::notation::as_text;
use holodeck_core::{
    BackendError, CallStatus, ErrorKind, Image, Observed, Responder, ToolCall, ToolOrigin,
    ToolOutput, ToolRecord, ToolSpec, Turn, TurnOutcome, Usage, UserMessage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::document::StoredDocument;
use super::download::StoredDownload;
use super::exchange::Exchange;
use super::question::StoredQuestion;
use super::reading::StoredReading;
use super::redact::{RecordingRedactor, secret_mark};
use super::timing::Time;
use crate::digest::short_hex;
use crate::identity::WorldDigests;
use crate::stored_image::StoredImage;
use crate::text::{cut, millis};

pub(super) const FORMAT_VERSION: u64 = 2;
/// That of a case with `attachments`, and of those.
pub(super) const NEWEST_VERSION: u64 = 3;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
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
        if text.contains('\n') {
            Self::Several(text.split('\n').map(str::to_owned).collect())
        } else {
            Self::One(text)
        }
    }
}

/// A tool as the model saw it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offered {
    name: String,
    #[serde(flatten)]
    origin: Option<ToolOrigin>,
    description: Text,
    parameters: Value,
}

impl Offered {
    pub(super) fn of(spec: &ToolSpec, redactor: &RecordingRedactor) -> Self {
        Self {
            name: spec.name.clone(),
            origin: spec.origin.clone(),
            description: redactor.lines(&spec.description),
            parameters: redactor.json(&spec.parameters),
        }
    }

    pub(super) fn spec(&self, redactor: &RecordingRedactor) -> ToolSpec {
        let description = redactor.restore(&self.description.0);
        let parameters = redactor.restore_json(&self.parameters);
        let mut spec = ToolSpec::new(&self.name, description, parameters);
        spec.origin = self.origin.clone();
        spec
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
    /// The names of its files under `attachments/`, while their marks stand in for their texts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) attachments: Vec<String>,
    /// Of its inputs, if a mark in them stands for a variable that is no credential.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) digest: Option<String>,
    /// A digest of the `history` that it was given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) history: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) world: WorldDigests,
    pub(super) turns: Vec<StoredTurn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) questions: Vec<StoredQuestion>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) downloads: Vec<StoredDownload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) readings: Vec<StoredReading>,
    /// When a target's case began, which tells today's date in a prompt from any other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) recorded_at: Option<String>,
    /// The target's tools that were seen to be hand-offs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) passthrough: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) exchanges: Vec<Exchange>,
    /// In the order that they were attached. Version 1 lists none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) documents: Vec<StoredDocument>,
}

impl CaseFile {
    pub(super) fn new(case: String, repeat: u32, digest: Option<String>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            case,
            repeat,
            digest,
            ..Self::default()
        }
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
    pub(super) fn new(turn: &Turn, input: &UserMessage, redactor: &RecordingRedactor) -> Self {
        let is_answered = turn.error.is_none();
        let mut outcome = TurnOutcome::new(turn.text());
        outcome.usage = turn.usage.complete().copied();
        outcome.cost_usd = turn.cost_usd.complete().copied();
        outcome.truncated = turn.truncated;
        let commentary = turn.commentary.seen().into_iter().flatten();
        let calls = turn.calls().iter().map(|it| StoredCall::new(it, redactor));
        Self {
            input: redactor.lines(&input.text),
            images: image_digests(input),
            asides: commentary.map(|text| redactor.lines(text)).collect(),
            calls: calls.collect(),
            answer: Answer::new(turn.error.as_ref().map_or(Ok(&outcome), Err), redactor),
            models: turn
                .models
                .iter()
                .map(|model| redactor.text(model))
                .collect(),
            has_unseen_calls: is_answered && !turn.tool_calls.is_complete(),
            has_unseen_asides: is_answered && !turn.commentary.is_complete(),
            leaked: false,
            time: Time::TookMs(turn.duration.seen().copied().map_or(0, millis)),
        }
    }

    /// The turn as the checks see it. Its calls are numbered from `first_id`.
    pub(super) fn turn(&self, input: &str, first_id: usize, redactor: &RecordingRedactor) -> Turn {
        let mut turn = Turn::new(input);
        match self.answer.outcome(redactor) {
            Ok(outcome) => {
                let commentary = self.asides.iter().map(|text| redactor.restore(&text.0));
                let is_complete = !self.has_unseen_asides && !self.leaked;
                turn.commentary = Observed::new(commentary.collect(), is_complete);
                turn.reply = Observed::new(outcome.text, !outcome.truncated && !self.leaked);
                turn.truncated = outcome.truncated;
                turn.usage = outcome.usage.into();
                turn.cost_usd = outcome.cost_usd.into();
            }
            Err(error) => turn.error = Some(error),
        }
        let calls = (first_id..)
            .zip(&self.calls)
            .map(|(id, call)| call.record(id, redactor))
            .collect();
        turn.tool_calls = Observed::new(calls, turn.error.is_none() && !self.has_unseen_calls);
        turn.models = self.models.iter().map(|it| redactor.restore(it)).collect();
        match self.time {
            Time::TookMs(ms) => turn.duration = Observed::Complete(Duration::from_millis(ms)),
            Time::WithinMs(ms) => turn.duration_bound = Some(Duration::from_millis(ms)),
        }
        turn.note_masks(|text| secret_mark(text).is_some());
        turn
    }

    pub(super) fn says_a_secret(&self) -> bool {
        let has_secret = |text: &Text| secret_mark(&text.0).is_some();
        self.asides.iter().any(has_secret)
            || matches!(&self.answer, Answer::Given { reply, .. } if has_secret(reply))
    }
}

pub(super) fn image_digests(input: &UserMessage) -> Vec<String> {
    let digest = |image: &Image| {
        let hash = short_hex(&Sha256::digest(&image.bytes));
        format!("{} {hash}", image.media_type)
    };
    input.images.iter().map(digest).collect()
}

/// The encoding of a [`ToolRecord`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredCall {
    pub(super) tool: String,
    #[serde(flatten)]
    pub(super) origin: Option<ToolOrigin>,
    /// An object, or the text that the model wrote in place of one.
    pub(super) arguments: Value,
    pub(super) answered_by: Answerer,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) delay_ms: u64,
    /// `None` if the turn ended first.
    pub(super) status: Option<CallStatus>,
    pub(super) result: Text,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) images: Vec<StoredImage>,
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
    fn new(record: &ToolRecord, redactor: &RecordingRedactor) -> Self {
        let (call, output, duration) = (&record.call, &record.output, record.duration);
        let arguments = call.parsed_arguments();
        let (answered_by, delay) = match output.responder {
            Responder::Tool => (Answerer::Tool, Duration::ZERO),
            Responder::Mock { delay } => (Answerer::Mock, delay),
            _ => (Answerer::Backend, Duration::ZERO),
        };
        let was_answered =
            duration.is_some() && *output != ToolOutput::cancelled().by(output.responder);
        Self {
            tool: match record.origin {
                Some(_) => call.name.clone(),
                None => redactor.text(&call.name),
            },
            origin: record.origin.clone(),
            arguments: redactor.json(&arguments.unwrap_or_else(|_| call.arguments.clone().into())),
            answered_by,
            delay_ms: millis(delay),
            status: was_answered.then_some(output.status),
            result: match output.status {
                CallStatus::Fault if answered_by != Answerer::Mock => {
                    redactor.lines(&redactor.error(&output.text))
                }
                _ => redactor.lines(&output.text),
            },
            images: StoredImage::encode(&output.images),
            started_ms: Some(millis(record.started)),
            took_ms: duration.map(millis),
        }
    }

    fn record(&self, id: usize, redactor: &RecordingRedactor) -> ToolRecord {
        let arguments = as_text(&redactor.restore_json(&self.arguments));
        let call = ToolCall::new(format!("call_{id}"), &self.tool, arguments);
        let mut record = ToolRecord::new(call, self.origin.clone(), self.output(redactor));
        record.started = Duration::from_millis(self.started_ms.unwrap_or(0));
        record.duration = self
            .status
            .map(|_| Duration::from_millis(self.took_ms.unwrap_or(0)));
        record
    }

    pub(super) fn output(&self, redactor: &RecordingRedactor) -> ToolOutput {
        let status = self.status.unwrap_or(CallStatus::Fault);
        let mut output = ToolOutput::new(status, redactor.restore(&self.result.0));
        output.images = StoredImage::decode(&self.images);
        output.by(match self.answered_by {
            Answerer::Tool => Responder::Tool,
            Answerer::Mock => Responder::Mock {
                delay: Duration::from_millis(self.delay_ms),
            },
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
#[serde(
    untagged,
    expecting = "expected a `reply`, or an `error` with its `kind`"
)]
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
    pub(super) fn new(
        outcome: Result<&TurnOutcome, &BackendError>,
        redactor: &RecordingRedactor,
    ) -> Self {
        match outcome {
            Ok(answer) => Self::Given {
                reply: redactor.lines(&answer.text),
                truncated: answer.truncated,
                tokens: answer.usage.map(|usage| Tokens {
                    prompt: usage.prompt_tokens,
                    completion: usage.completion_tokens,
                    cache_read: usage.cache_read_tokens,
                    cache_creation: usage.cache_creation_tokens,
                }),
                cost_usd: answer.cost_usd,
            },
            Err(error) => Self::Failed {
                error: redactor.error(&error.to_string()),
                kind: error.kind(),
            },
        }
    }

    pub(super) fn outcome(
        &self,
        redactor: &RecordingRedactor,
    ) -> Result<TurnOutcome, BackendError> {
        match self {
            Self::Given {
                reply,
                truncated,
                tokens,
                cost_usd,
            } => {
                let mut outcome = TurnOutcome::new(redactor.restore(&reply.0));
                (outcome.truncated, outcome.cost_usd) = (*truncated, *cost_usd);
                outcome.usage = tokens.map(|tokens| {
                    let mut usage = Usage::new(tokens.prompt, tokens.completion);
                    (usage.cache_read_tokens, usage.cache_creation_tokens) =
                        (tokens.cache_read, tokens.cache_creation);
                    usage
                });
                Ok(outcome)
            }
            Self::Failed { error, kind } => Err(BackendError::new(*kind, redactor.restore(error))),
        }
    }

    /// Such a failure tells of this machine's set-up, and nothing of the agent.
    pub(super) fn never_reached_a_model(&self) -> bool {
        let kinds = [ErrorKind::Auth, ErrorKind::Config, ErrorKind::Unreachable];
        matches!(self, Self::Failed { kind, .. } if kinds.contains(kind))
    }
}
