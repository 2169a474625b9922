//! `log`: one line of JSON for each request.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::Once;

use async_trait::async_trait;
use chrono::{SecondsFormat, Utc};
use holodeck_core::agent::LogMiddleware;
use holodeck_core::{Checker, Redactor};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Setup;
use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

pub(super) struct Log {
    config: LogMiddleware,
    output: Mutex<Box<dyn Write + Send>>,
    setup: Setup,
    failed: Once,
}

/// A line that is written when its request ends, even by being cancelled.
struct Line<'a> {
    log: &'a Log,
    fields: Value,
    redactor: Redactor,
    started: Instant,
}

impl Log {
    pub(super) fn new(config: &LogMiddleware, setup: &Setup, check: &mut Checker) -> Option<Self> {
        let fix = "name a file in a folder that exists";
        let path = config.file.as_ref().map(|file| setup.base_dir.join(file));
        let output: Box<dyn Write + Send> = match path {
            Some(path) if !setup.dry_run => {
                let mut options = OpenOptions::new();
                #[cfg(unix)]
                std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
                let opened = options.create(true).append(true).open(path);
                let refuse =
                    |error| check.error("log.file", format!("cannot be written: {error}; {fix}"));
                Box::new(opened.map_err(refuse).ok()?)
            }
            Some(path) if path.is_dir() || !path.with_file_name(".").is_dir() => {
                check.error("log.file", format!("cannot be written; {fix}"));
                return None;
            }
            _ => Box::new(io::stderr()),
        };
        Some(Self {
            config: config.clone(),
            output: Mutex::new(output),
            setup: setup.clone(),
            failed: Once::new(),
        })
    }

    fn begin(&self, request: &Request, cx: &Context) -> Line<'_> {
        let mut fields = json!({
            "time": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
            "caller": cx.caller.name,
            "address": cx.caller.address,
            "client": cx.caller.info["name"],
            "method": request.method,
            "name": request.target(),
            "arguments": self.config.arguments.then(|| request.arguments()),
            "status": "cancelled",
        });
        if let Value::Object(fields) = &mut fields {
            fields.retain(|_, value| !value.is_null());
        }
        let quoted = self.config.results.then(|| request.arguments().clone());
        Line {
            log: self,
            fields,
            redactor: self.setup.redactor(cx).with_arguments(quoted),
            started: Instant::now(),
        }
    }
}

impl Line<'_> {
    fn end(&mut self, error: Option<&RpcError>) {
        self.fields["status"] = if error.is_some() { "error" } else { "ok" }.into();
        if let Some(error) = error {
            self.fields["code"] = error.code.into();
            // An error's text often repeats the arguments.
            if self.log.config.results {
                self.fields["error"] = error.message.clone().into();
            }
        }
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        self.fields["ms"] = (self.started.elapsed().as_micros() as f64 / 1000.0).into();
        self.redactor.json(&mut self.fields);
        let line = format!("{}\n", self.fields);
        if let Err(error) = self.log.output.lock().write_all(line.as_bytes()) {
            let Log { setup, failed, .. } = self.log;
            let warning = format!("the `log` middleware cannot write: {error}");
            failed.call_once(|| setup.notices.warn(warning));
        }
    }
}

#[async_trait]
impl Middleware for Log {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let Some(asked) = &cx.asked else {
            return next.get_metadata(cx).await;
        };
        let mut line = self.begin(asked, cx);
        let outcome = next.get_metadata(cx).await;
        let list = crate::metadata::List::of_method(&asked.method);
        line.end(match &outcome {
            Ok(metadata) => list.and_then(|list| metadata.listings.get(&list)?.as_ref().err()),
            Err(error) => Some(error),
        });
        outcome
    }

    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let mut line = self.begin(&request, cx);
        let outcome = next.handle_request(request, cx).await;
        line.end(outcome.as_ref().err());
        if let Ok(result) = &outcome {
            if result["isError"] == true {
                line.fields["status"] = "tool_error".into();
            }
            if self.config.results {
                line.fields["result"] = result.clone();
            }
        }
        outcome
    }
}
