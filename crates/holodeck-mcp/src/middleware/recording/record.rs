//! `record`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::{Checker, Notices, Redactor};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::entry::{Asked, Entry, Greeting, redacted};
use crate::metadata::List;
use crate::middleware::{Findings, Setup, with_token};
use crate::wire::protocol::INITIALIZE;
use crate::wire::{Object, long_integers};
use crate::{Context, McpError, Metadata, Middleware, Next, Request, RpcError, Server};

pub(in crate::middleware) struct Record {
    folder: PathBuf,
    secrets: Redactor,
    /// By key, how often each request has been answered.
    counts: Mutex<HashMap<String, usize>>,
    described: OnceCell<()>,
    notices: Notices,
    findings: Arc<Findings>,
}

impl Record {
    pub(in crate::middleware) fn new(folder: &Path, setup: &Setup<'_>, check: &mut Checker) -> Self {
        let folder = setup.base_dir.join(folder);
        if folder.is_file() {
            check.error("record", "names a file; name a folder");
        } else if let Some(Err(error)) = (!setup.dry_run).then(|| std::fs::create_dir_all(&folder)) {
            check.error("record", format!("cannot be created: {error}; name another folder"));
        }
        Self {
            folder,
            secrets: setup.secrets.clone(),
            counts: Mutex::default(),
            described: OnceCell::new(),
            notices: setup.notices.clone(),
            findings: setup.findings.clone(),
        }
    }

    /// Keeps the greeting and every list, since a later client may ask for more than this one.
    async fn describe(&self, next: &Next, cx: &Context) -> Result<(), RpcError> {
        let describe = || async {
            let redactor = with_token(&self.secrets, cx);
            let mut metadata = next.get_metadata(&cx.with_lists(&List::ALL)).await?;
            metadata.declare_lists();
            for list in List::ALL {
                if metadata.capabilities.contains_key(list.capability()) {
                    let outcome = metadata.take(list).map(|(items, rest)| {
                        Value::from(Object::from_iter([(list.key().to_owned(), items.into())].into_iter().chain(rest)))
                    });
                    self.keep(Asked::plain(list.method()), &outcome, None, &redactor);
                }
            }
            let Metadata { info, capabilities, instructions, other_names, .. } = metadata;
            let greeting =
                Greeting { info, capabilities, instructions, other_names: other_names.into_iter().collect() };
            self.keep(Asked::plain(INITIALIZE), &Ok(json!(greeting)), None, &redactor);
            Ok::<_, RpcError>(())
        };
        self.described.get_or_try_init(describe).await.copied()
    }

    fn keep(&self, request: Asked, outcome: &Result<Value, RpcError>, digits: Option<Value>, redactor: &Redactor) {
        let clean = |value| redacted(value, redactor);
        let outcome = outcome.clone().map(clean).map_err(|error| clean(json!(error)));
        let mut counts = self.counts.lock();
        let count = counts.entry(request.key()).or_default();
        *count += 1;
        if *count == 1 {
            // An earlier recording's later answers would be taken for this one's.
            let mut stale = (2..).map(|occurrence| self.folder.join(request.file_name(occurrence)));
            let _ = stale.try_for_each(std::fs::remove_file);
        }
        let mut entry = Entry::new(request, *count, outcome);
        drop(counts);
        entry.long_integers = digits.map(clean);
        if let Err(error) = entry.write(&self.folder) {
            let message = format!("the recording in {} is incomplete: {error}", self.folder.display());
            self.notices.warn(self.findings.fail(McpError::Unavailable, message).message);
        }
    }
}

#[async_trait]
impl Middleware for Record {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        self.describe(next, cx).await?;
        next.get_metadata(cx).await
    }

    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        self.describe(next, cx).await?;
        let redactor = with_token(&self.secrets, cx).with_arguments([request.arguments().clone()]);
        let asked = Asked::of(&request, &redactor);
        let outcome = next.handle_request(request, cx).await;
        let digits = cx.response_extra.lock().get(long_integers::MEMBER).cloned();
        self.keep(asked, &outcome, digits, &redactor);
        outcome
    }
}
