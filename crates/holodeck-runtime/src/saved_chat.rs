use std::io;
use std::path::{Path, PathBuf};

use holodeck_core::{LoadError, Project, read_text, replace_file};

use crate::history::History;
use crate::kept_chat::{ChatFormatError, KeptChat, Stored};

const MAX_ID_CHARS: usize = 64;
/// What [`read_text`] reads back.
const MAX_BYTES: usize = 64 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum SavedChatError {
    #[error(
        "a chat's id is 1 to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or digit"
    )]
    BadId,
    #[error("there is no saved chat `{id}` in {}; {hint}", folder.display())]
    Missing {
        id: String,
        folder: PathBuf,
        hint: String,
    },
    #[error(transparent)]
    Read(#[from] LoadError),
    #[error("{}: {}", .0.display(), .1)]
    Unusable(PathBuf, ChatFormatError),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
}

/// The place of one saved chat: `.holodeck/chats/ID.json` beside the agent file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SavedChat {
    id: String,
    path: PathBuf,
}

impl SavedChat {
    /// The chat `id` of the agent in `project`, whether or not it exists.
    pub fn new(project: &Project, id: &str) -> Result<Self, SavedChatError> {
        let is_plain = id.starts_with(char::is_alphanumeric)
            && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !is_plain || id.chars().count() > MAX_ID_CHARS {
            return Err(SavedChatError::BadId);
        }
        let folder = project.base_dir.join(".holodeck").join("chats");
        let (id, path) = (id.to_owned(), folder.join(format!("{id}.json")));
        Ok(Self { id, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file with all of `history`, less its secrets.
    pub fn save(
        &self,
        project: &Project,
        history: &History,
        spent_usd: f64,
    ) -> Result<(), SavedChatError> {
        let stored = Stored::new(project, history, spent_usd);
        let write = || {
            let mut text = serde_json::to_vec_pretty(&stored)?;
            text.push(b'\n');
            if text.len() > MAX_BYTES {
                return Err(io::Error::other(
                    "the chat is larger than the limit of 64 MiB",
                ));
            }
            replace_file(&self.path, &text)
        };
        write().map_err(|error| SavedChatError::Write(self.path.clone(), error))
    }

    /// Reads the chat, for the agent and model that `project` has now.
    pub fn load(&self, project: &Project, max_messages: usize) -> Result<KeptChat, SavedChatError> {
        if !self.path.exists() {
            return Err(self.missing());
        }
        let chat = KeptChat::from_json(&read_text(&self.path)?, project, max_messages);
        chat.map_err(|cause| SavedChatError::Unusable(self.path.clone(), cause))
    }

    fn missing(&self) -> SavedChatError {
        let (id, folder) = (self.id.clone(), self.path.with_file_name(""));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name());
        let mut ids: Vec<_> = names
            .filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned()))
            .collect();
        ids.sort();
        ids.truncate(20);
        let hint = if ids.is_empty() {
            "`/save ID` in a chat makes one".to_owned()
        } else {
            format!("it has {}", ids.join(", "))
        };
        SavedChatError::Missing { id, folder, hint }
    }
}
