//! One file of a recording.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use holodeck_core::{AtomicFile, LoadError, Redactor, read_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::metadata::OtherName;
use crate::wire::{Object, long_integers};
use crate::{Request, RpcError};

const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    format_version: u64,
    pub(super) request: Asked,
    /// Which time that request was made, from 1.
    pub(super) occurrence: usize,
    #[serde(flatten)]
    answer: Answer,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) long_integers: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Result(Value),
    Error(Value),
}

/// What a request is recognised by.
#[derive(Serialize, Deserialize)]
pub(super) struct Asked {
    pub(super) method: String,
    #[serde(default)]
    params: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    long_integers: Option<Value>,
}

/// The result under `initialize`, whichever revision the client or the server spoke.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) info: Object,
    pub(super) capabilities: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) instructions: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) other_names: BTreeMap<String, OtherName>,
}

pub(super) fn redacted(mut value: Value, redactor: &Redactor) -> Value {
    redactor.json(&mut value);
    value
}

/// Why a recording cannot be replayed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("{} cannot be read: {}; make a recording with `record` first", .0.display(), .1)]
    Folder(PathBuf, io::Error),
    #[error(transparent)]
    File(#[from] LoadError),
    #[error("{} is not a recording of the proxy: {}; mend or remove it", .0.display(), .1)]
    Damaged(PathBuf, serde_json::Error),
    #[error("{} has the newer format {}; upgrade HoloDeck", .0.display(), .1)]
    Newer(PathBuf, u64),
    #[error("{request} has occurrence {found} where {due} is due; record it again")]
    Gap { request: String, found: usize, due: usize },
    #[error("{} has no answer to `initialize`; make a recording with `record` first", .0.display())]
    NoGreeting(PathBuf),
}

impl Asked {
    pub(super) fn plain(method: &str) -> Self {
        Self { method: method.to_owned(), params: Object::new(), long_integers: None }
    }

    /// `request` without its secrets, and without what differs between requests for the same thing.
    pub(super) fn of(request: &Request, redactor: &Redactor) -> Self {
        let mut params = match redacted(request.params.clone(), redactor) {
            Value::Object(params) => params,
            Value::Null => Object::new(),
            other => Object::from_iter([("params".to_owned(), other)]),
        };
        params.retain(|key, value| key != "_meta" && !(key == "arguments" && (value.is_null() || *value == json!({}))));
        let long_integers = request.extra.get(long_integers::MEMBER).map(|digits| redacted(digits.clone(), redactor));
        let mut asked = Self { method: request.method.clone(), params, long_integers };
        asked.params.sort_keys();
        asked.params.values_mut().chain(&mut asked.long_integers).for_each(Value::sort_all_objects);
        asked
    }

    /// The same for the same request, in whatever order its keys come.
    pub(super) fn key(&self) -> String {
        let mut whole = json!([self.method, self.params, self.long_integers]);
        whole.sort_all_objects();
        Sha256::digest(whole.to_string()).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }

    /// The tool, prompt or resource, if there is one.
    pub(super) fn target(&self) -> Option<&str> {
        self.params.get("name").or(self.params.get("uri"))?.as_str()
    }

    pub(super) fn file_name(&self, occurrence: usize) -> String {
        let title = [Some(self.method.as_str()), self.target()].into_iter().flatten().collect::<Vec<_>>().join("-");
        let safe = title.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
        format!("{}.{}.{occurrence}.json", String::from_iter(safe), self.key())
    }

    /// Its start, on one line.
    pub(super) fn excerpt(&self) -> String {
        const MAX_CHARS: usize = 600;
        let digits = self.long_integers.as_ref().map(|digits| format!(" with the integers {digits}"));
        let text = format!("{} {}{}", json!(self.method), json!(self.params), digits.unwrap_or_default());
        text.char_indices().nth(MAX_CHARS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
    }
}

impl Entry {
    pub(super) fn new(request: Asked, occurrence: usize, outcome: Result<Value, Value>) -> Self {
        let answer = outcome.map_or_else(Answer::Error, Answer::Result);
        Self { format_version: FORMAT_VERSION, request, occurrence, answer, long_integers: None }
    }

    pub(super) fn outcome(&self) -> Result<Value, RpcError> {
        match &self.answer {
            Answer::Result(result) => Ok(result.clone()),
            Answer::Error(error) => Err(RpcError::from_value(error.clone())),
        }
    }

    pub(super) fn read(path: &Path) -> Result<Self, Unusable> {
        let (text, damaged) = (read_text(path)?, |error| Unusable::Damaged(path.to_owned(), error));
        let version = serde_json::from_str::<Value>(&text).map_err(damaged)?["format_version"].as_u64();
        match version.filter(|version| *version > FORMAT_VERSION) {
            Some(version) => Err(Unusable::Newer(path.to_owned(), version)),
            None => serde_json::from_str(&text).map_err(damaged),
        }
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        let mut new = AtomicFile::create(&folder.join(self.request.file_name(self.occurrence)))?;
        writeln!(new.file(), "{}", serde_json::to_string_pretty(self)?)?;
        new.commit()
    }
}
