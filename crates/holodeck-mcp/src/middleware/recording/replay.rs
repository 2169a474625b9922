//! `replay`. Nothing here calls the next server.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use hashlink::LruCache;
use holodeck_core::{Checker, Masking, Notices, Redactor};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::entry::{Asked, Entry, Greeting, Unusable};
use crate::caller::{ClientKey, MAX_CLIENTS};
use crate::metadata::List;
use crate::middleware::{Findings, Setup, with_token};
use crate::wire::long_integers;
use crate::wire::protocol::{CALL_TOOL, INITIALIZE, SET_LOG_LEVEL};
use crate::{Context, McpError, Metadata, Middleware, Next, Notification, Request, RpcError};

/// By key, the answers to each request in their order. No list is empty.
type Entries = BTreeMap<String, Vec<Entry>>;

pub(in crate::middleware) struct Replay {
    greeting: Metadata,
    entries: Entries,
    secrets: Redactor,
    /// How often each client has made each request.
    counts: Mutex<LruCache<ClientKey, HashMap<String, usize>>>,
    notices: Notices,
    findings: Arc<Findings>,
}

impl Replay {
    pub(in crate::middleware) fn new(folder: &Path, setup: &Setup<'_>, check: &mut Checker) -> Option<Self> {
        let loaded = load(&setup.base_dir.join(folder));
        let (greeting, entries) =
            loaded.map_err(|cause| check.error("replay", format!("cannot be used: {cause}"))).ok()?;
        let Greeting { info, capabilities, instructions, other_names } = greeting;
        let other_names = other_names.into_iter().collect();
        Some(Self {
            greeting: Metadata { info, capabilities, instructions, other_names, ..Metadata::default() },
            entries,
            secrets: setup.secrets.clone(),
            counts: Mutex::new(LruCache::new(MAX_CLIENTS)),
            notices: setup.notices.clone(),
            findings: setup.findings.clone(),
        })
    }

    fn answers(&self, asked: &Asked) -> Result<&[Entry], RpcError> {
        self.entries.get(&asked.key()).map(Vec::as_slice).ok_or_else(|| {
            let hint = self.nearest(asked).map(|near| format!("; the nearest is {}", near.excerpt()));
            self.miss(format!("there is no recording of {}{}", asked.excerpt(), hint.unwrap_or_default()))
        })
    }

    fn nearest(&self, asked: &Asked) -> Option<&Asked> {
        let text = asked.excerpt();
        let recorded = self.entries.values().map(|answers| &answers[0].request);
        recorded.filter(|other| other.method == asked.method).max_by_key(|other| {
            (other.target() == asked.target(), (strsim::sorensen_dice(&text, &other.excerpt()) * 1e6) as u32)
        })
    }

    fn miss(&self, problem: String) -> RpcError {
        let error = self.findings.fail(McpError::Unavailable, format!("{problem}. Record it again with `record`"));
        self.notices.warn(&error.message);
        error
    }

    fn count(&self, asked: &Asked, cx: &Context) -> usize {
        let (mut clients, client) = (self.counts.lock(), cx.caller.client_key());
        let mut counts = clients.remove(&client).unwrap_or_default();
        let count = *counts.entry(asked.key()).and_modify(|count| *count += 1).or_insert(1);
        clients.insert(client, counts);
        count
    }
}

fn load(folder: &Path) -> Result<(Greeting, Entries), Unusable> {
    let files = folder.read_dir().and_then(|files| files.map(|file| Ok(file?.path())).collect::<Result<Vec<_>, _>>());
    let mut entries = Entries::new();
    for path in files.map_err(|error| Unusable::Folder(folder.to_owned(), error))? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".json") && !name.starts_with('.') {
            let entry = Entry::read(&path)?;
            entries.entry(entry.request.key()).or_default().push(entry);
        }
    }
    for answers in entries.values_mut() {
        answers.sort_by_key(|entry| entry.occurrence);
        if let Some((entry, due)) = answers.iter().zip(1..).find(|(entry, due)| entry.occurrence != *due) {
            return Err(Unusable::Gap { request: entry.request.excerpt(), found: entry.occurrence, due });
        }
    }
    let greeting = entries.get(&Asked::plain(INITIALIZE).key()).and_then(|answers| answers[0].outcome().ok());
    let greeting = greeting.and_then(|greeting| serde_json::from_value(greeting).ok());
    Ok((greeting.ok_or_else(|| Unusable::NoGreeting(folder.to_owned()))?, entries))
}

#[async_trait]
impl Middleware for Replay {
    async fn get_metadata(&self, _: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = self.greeting.clone();
        let is_declared = |list: &&List| self.greeting.capabilities.contains_key(list.capability());
        for &list in cx.scope.lists.iter().filter(is_declared) {
            let outcome = self.answers(&Asked::plain(list.method())).and_then(|answers| answers[0].outcome());
            let listing = outcome.map(|result| {
                let mut rest = if let Value::Object(members) = result { members } else { Default::default() };
                if let Some(Value::Array(items)) = rest.shift_remove(list.key()) {
                    *metadata.items(list) = items;
                }
                rest
            });
            metadata.listings.insert(list, listing);
        }
        Ok(metadata)
    }

    async fn handle_request(&self, request: Request, _: &Next, cx: &Context) -> Result<Value, RpcError> {
        // Some clients set a level as part of their handshake, and a replay logs nothing.
        if request.method == SET_LOG_LEVEL {
            return Ok(json!({}));
        }
        let redactor = with_token(&self.secrets, cx);
        let masked = Asked::of(&request, &redactor.with_arguments([request.arguments().clone()]));
        // An older recording masks only the secrets that were known.
        let older = || Asked::of(&request, &redactor.masking(Masking::Known));
        let is_recorded = |asked: &Asked| self.entries.contains_key(&asked.key());
        let asked = (!is_recorded(&masked)).then(older).filter(is_recorded).unwrap_or(masked);
        let answers = self.answers(&asked)?;
        let (count, recorded) = (self.count(&asked, cx), answers.len());
        // Reading again is harmless, but a second payment must not pass for the first.
        if count > recorded && request.method == CALL_TOOL {
            let request = asked.excerpt();
            return Err(self.miss(format!("this is call {count} of {request}, and the recording has only {recorded}")));
        }
        let entry = &answers[count.min(recorded) - 1];
        let digits = entry.long_integers.clone().map(|digits| (long_integers::MEMBER.to_owned(), digits));
        cx.response_extra.lock().extend(digits);
        entry.outcome()
    }

    async fn handle_notification(&self, _: Notification, _: &Next, _: &Context) {}

    fn attach(&self, _: &Next, _: Context) {}
}
