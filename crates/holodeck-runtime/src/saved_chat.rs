//! Chats on disk and in a database. These types are the saved format, so keys are only ever added.

use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use holodeck_core::{
    AssistantMessage, CallStatus, Image, LoadError, Message, Project, ToolCall, ToolMessage, ToolOutput, UserMessage,
    read_text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::credentials::Credentials;
use crate::files::replace_file;
use crate::history::{History, calls_in};

const FORMAT_VERSION: u64 = 1;
const MAX_ID_CHARS: usize = 64;
/// What [`read_text`] reads back.
const MAX_BYTES: usize = 64 * 1024 * 1024;

/// Why a chat could not be saved or resumed.
#[derive(Debug, thiserror::Error)]
pub enum SavedChatError {
    /// The id cannot be a file's name.
    #[error("a chat's id is 1 to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or digit")]
    BadId,
    /// No chat has the id.
    #[error("there is no saved chat `{id}` in {}; {hint}", folder.display())]
    Missing {
        /// The id.
        id: String,
        /// Where it was looked for.
        folder: PathBuf,
        /// What is there instead.
        hint: String,
    },
    /// The file could not be read.
    #[error(transparent)]
    Read(#[from] LoadError),
    /// The file is not a chat that this version can use.
    #[error("{}: {}", .0.display(), .1)]
    Unusable(PathBuf, String),
    /// The file could not be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
}

/// The place of one saved chat: `.holodeck/chats/ID.json` beside the agent file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SavedChat {
    id: String,
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u64,
    agent_name: String,
    /// `PROVIDER/NAME`.
    model: String,
    messages: Vec<StoredMessage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spent_usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct StoredImage {
    media_type: String,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    data: Vec<u8>,
}

fn to_base64<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum StoredMessage {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<StoredImage>,
    },
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<StoredCall>,
        #[serde(skip_serializing_if = "Option::is_none")]
        provider_data: Option<Value>,
    },
    Tool {
        call_id: String,
        name: String,
        text: String,
        status: StoredStatus,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredCall {
    id: String,
    name: String,
    /// JSON text.
    arguments: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider_data: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredStatus {
    Ok,
    Error,
    Fault,
    Rejected,
}

impl SavedChat {
    /// The chat `id` of the agent in `project`, whether or not it exists.
    pub fn new(project: &Project, id: &str) -> Result<Self, SavedChatError> {
        let is_plain =
            id.starts_with(char::is_alphanumeric) && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !is_plain || id.chars().count() > MAX_ID_CHARS {
            return Err(SavedChatError::BadId);
        }
        let path = project.base_dir.join(".holodeck").join("chats").join(format!("{id}.json"));
        Ok(Self { id: id.to_owned(), path })
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn folder(&self) -> PathBuf {
        self.path.with_file_name("")
    }

    /// Replaces the file with all of `history`, less its secrets.
    pub fn save(&self, project: &Project, history: &History) -> Result<(), SavedChatError> {
        let stored = Stored::new(project, history);
        let write = || {
            let mut text = serde_json::to_vec_pretty(&stored)?;
            text.push(b'\n');
            if text.len() > MAX_BYTES {
                return Err(io::Error::other("the chat is larger than the limit of 64 MiB"));
            }
            std::fs::create_dir_all(self.folder())?;
            replace_file(&self.path, &text)
        };
        write().map_err(|error| SavedChatError::Write(self.path.clone(), error))
    }

    /// Reads the chat, for the agent and model that `project` has now.
    pub fn load(&self, project: &Project, max_messages: usize) -> Result<History, SavedChatError> {
        if !self.path.exists() {
            return Err(self.missing());
        }
        let chat = KeptChat::from_json(&read_text(&self.path)?, project, max_messages);
        Ok(chat.map_err(|cause| SavedChatError::Unusable(self.path.clone(), cause))?.history)
    }

    fn missing(&self) -> SavedChatError {
        let names = self.folder().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut ids: Vec<_> = names.filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned())).collect();
        ids.sort();
        ids.truncate(20);
        let hint = if ids.is_empty() {
            "`/save ID` in a chat makes one".to_owned()
        } else {
            format!("it has {}", ids.join(", "))
        };
        SavedChatError::Missing { id: self.id.clone(), folder: self.folder(), hint }
    }
}

/// All that a conversation carries from one turn to the next.
#[derive(Debug, Clone)]
pub struct KeptChat {
    /// What was said.
    pub history: History,
    /// What it has cost.
    pub spent_usd: f64,
}

impl KeptChat {
    /// A chat in which nothing has been said.
    pub fn new(max_messages: usize) -> Self {
        Self { history: History::new(max_messages), spent_usd: 0.0 }
    }

    /// The chat in the saved format, less its secrets.
    pub fn to_json(&self, project: &Project) -> Result<String, serde_json::Error> {
        serde_json::to_string(&Stored { spent_usd: Some(self.spent_usd), ..Stored::new(project, &self.history) })
    }

    /// Reads the saved format, for the agent and model that `project` has now.
    pub fn from_json(text: &str, project: &Project, max_messages: usize) -> Result<Self, String> {
        let damaged = |error| format!("this is not a saved chat: {error}");
        let json: Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(version) = json["format_version"].as_u64().filter(|version| *version > FORMAT_VERSION) {
            return Err(format!(
                "this chat has format {version}, and this HoloDeck reads up to {FORMAT_VERSION}; upgrade it"
            ));
        }
        let stored = Stored::deserialize(json).map_err(damaged)?;
        let messages: Vec<_> = stored.messages.into_iter().map(Message::from).collect();
        let mut history = History::new(max_messages);
        for (index, exchange) in messages.chunk_by(|_, next| !matches!(next, Message::User(_))).enumerate() {
            if !is_whole(exchange) {
                let rule = "a user's message comes first, and every tool call has its result";
                return Err(format!("exchange {} is not whole: {rule}", index + 1));
            }
            history.push(exchange.to_vec());
        }
        if stored.model != model_of(project) {
            history.forget_provider_data();
        }
        Ok(Self { history, spent_usd: stored.spent_usd.unwrap_or_default() })
    }
}

impl Stored {
    fn new(project: &Project, history: &History) -> Self {
        let messages = || history.exchanges().iter().flatten();
        let credentials = Credentials::of(messages());
        Self {
            format_version: FORMAT_VERSION,
            agent_name: project.agent.name.clone(),
            model: model_of(project),
            messages: messages().filter_map(|message| StoredMessage::new(message, project, &credentials)).collect(),
            spent_usd: None,
        }
    }
}

fn model_of(project: &Project) -> String {
    project.redactor().text(&format!("{}/{}", project.agent.model.provider, project.agent.model.name)).into_owned()
}

fn is_whole(exchange: &[Message]) -> bool {
    let mut asked: Vec<_> = calls_in(exchange).map(|call| &call.id).collect();
    let mut answered: Vec<_> = exchange
        .iter()
        .filter_map(|said| if let Message::Tool(result) = said { Some(&result.call_id) } else { None })
        .collect();
    asked.sort();
    answered.sort();
    matches!(exchange.first(), Some(Message::User(_))) && asked == answered
}

impl StoredMessage {
    fn new(message: &Message, project: &Project, credentials: &Credentials) -> Option<Self> {
        let clean = |text: &str| credentials.text(&project.redactor().text(text));
        let is_clean = |text: &str| clean(text) == text;
        // It is signed or encrypted, so a masked copy would be refused.
        let opaque = |data: &Option<Value>| data.clone().filter(|data| is_clean(&data.to_string()));
        let call = |call: &ToolCall| {
            let mut arguments =
                Some(credentials.arguments(call)).filter(Value::is_object).unwrap_or_else(|| serde_json::json!({}));
            project.redactor().json(&mut arguments);
            StoredCall {
                id: clean(&call.id),
                name: clean(&call.name),
                arguments: arguments.to_string(),
                provider_data: opaque(&call.provider_data),
            }
        };
        let image = |image: &Image| StoredImage { media_type: image.media_type.clone(), data: image.bytes.to_vec() };
        Some(match message {
            Message::User(said) => {
                Self::User { text: clean(&said.text), images: said.images.iter().map(image).collect() }
            }
            Message::Assistant(said) => Self::Assistant {
                text: clean(&said.text),
                tool_calls: said.tool_calls.iter().map(call).collect(),
                provider_data: opaque(&said.provider_data),
            },
            Message::Tool(result) => Self::Tool {
                call_id: clean(&result.call_id),
                name: clean(&result.name),
                text: clean(&result.output.text),
                status: match result.output.status {
                    CallStatus::Ok => StoredStatus::Ok,
                    CallStatus::Fault => StoredStatus::Fault,
                    CallStatus::Rejected => StoredStatus::Rejected,
                    _ => StoredStatus::Error,
                },
            },
            _ => return None,
        })
    }
}

impl From<StoredMessage> for Message {
    fn from(stored: StoredMessage) -> Self {
        match stored {
            StoredMessage::User { text, images } => {
                let mut said = UserMessage::from(text);
                said.images = images.into_iter().map(|image| Image::new(image.media_type, image.data)).collect();
                Self::User(said)
            }
            StoredMessage::Assistant { text, tool_calls, provider_data } => {
                let calls = tool_calls.into_iter().map(|stored| {
                    let mut call = ToolCall::new(stored.id, stored.name, stored.arguments);
                    call.provider_data = stored.provider_data;
                    call
                });
                let mut said = AssistantMessage::new(text, calls.collect());
                said.provider_data = provider_data;
                Self::Assistant(said)
            }
            StoredMessage::Tool { call_id, name, text, status } => {
                let output = match status {
                    StoredStatus::Ok => ToolOutput::ok(text),
                    StoredStatus::Error => ToolOutput::error(text),
                    StoredStatus::Fault => ToolOutput::fault(text),
                    StoredStatus::Rejected => ToolOutput::rejected(text),
                };
                Self::Tool(ToolMessage::new(&ToolCall::new(call_id, name, ""), output))
            }
        }
    }
}
