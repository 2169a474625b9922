//! The files of a recording. What is in them has been through the [`Hider`].

use holodeck_core::{BackendError, CallStatus, ErrorKind, ToolOrigin, ToolOutput, ToolSpec, TurnOutcome, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hide::Hider;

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
    pub(super) turns: Vec<Turn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) questions: Vec<Question>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) downloads: Vec<Download>,
}

impl CaseFile {
    pub(super) fn new(case: String, repeat: u32) -> Self {
        Self { format_version: FORMAT_VERSION, case, repeat, ..Self::default() }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) input: Text,
    /// The type and digest of each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) images: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) asides: Vec<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) calls: Vec<Call>,
    #[serde(flatten)]
    pub(super) answer: Answer,
    /// A `not_contains` check found its text only in a secret of the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) leaked: bool,
    #[serde(flatten)]
    pub(super) time: Time,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Time {
    TookMs(u64),
    /// A coarse bound, which stays the same from one recording to the next.
    WithinMs(u64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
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

impl Call {
    pub(super) fn output(&self, hider: &Hider) -> ToolOutput {
        ToolOutput::new(self.status.unwrap_or(CallStatus::Fault), hider.restore(&self.result.0))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answerer {
    Tool,
    Mock,
    /// A built-in tool, or a call that the backend refused.
    Backend,
}

/// What a judge, a simulated user or the embedder was asked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) model: Value,
    pub(super) instructions: Text,
    pub(super) question: Text,
    #[serde(flatten)]
    pub(super) answer: Answer,
}

/// A file that was attached by its URL.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Download {
    pub(super) file: Value,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected `text`, `base64` or `error`")]
pub(super) enum Content {
    Failed { error: String },
    Image { label: String, media_type: String, base64: String },
    Text { label: String, text: Text },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a `reply`, or an `error` with its `kind`")]
pub(super) enum Answer {
    Failed {
        error: String,
        kind: String,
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

const KINDS: [ErrorKind; 10] = [
    ErrorKind::Config,
    ErrorKind::Auth,
    ErrorKind::Unreachable,
    ErrorKind::Rejected,
    ErrorKind::RateLimited,
    ErrorKind::Transient,
    ErrorKind::InvalidReply,
    ErrorKind::Timeout,
    ErrorKind::LimitReached,
    ErrorKind::Cancelled,
];

impl Answer {
    /// Such a failure tells of this machine's set-up, and nothing of the agent.
    pub(super) fn never_reached_a_model(&self) -> bool {
        let kinds = [ErrorKind::Auth, ErrorKind::Config, ErrorKind::Unreachable];
        matches!(self, Self::Failed { kind, .. } if kinds.iter().any(|known| known.as_str() == kind))
    }

    pub(super) fn of(outcome: &Result<TurnOutcome, BackendError>, hider: &Hider) -> Self {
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
            Err(error) => {
                Self::Failed { error: hider.error(&error.to_string()), kind: error.kind().as_str().to_owned() }
            }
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
            Self::Failed { error, kind } => {
                let kind = KINDS.into_iter().find(|known| known.as_str() == kind).unwrap_or(ErrorKind::Rejected);
                Err(BackendError::new(kind, hider.restore(error)))
            }
        }
    }
}
