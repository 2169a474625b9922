//! The jobs that bring a search tool's index up to date while the agent is served.

use std::collections::HashMap;
use std::sync::Mutex;

use chrono::{SecondsFormat, Utc};
use holodeck_core::BackendSelector;
use holodeck_core::agent::Tool;
use holodeck_runtime::{AgentRuntime, StartOptions};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::lock;
use crate::problem::{Kind, Problem};
use crate::service::Service;

const MAX_JOBS: usize = 4;

/// The latest job of each tool, as clients see it.
pub(crate) struct Indexes {
    jobs: Mutex<HashMap<String, Value>>,
    queue: mpsc::UnboundedSender<Job>,
}

pub(crate) struct Job {
    tool: String,
    is_forced: bool,
}

pub(crate) fn has_index(tool: &Tool) -> bool {
    matches!(tool, Tool::Vectorstore(_) | Tool::HierarchicalDocument(_))
}

impl Indexes {
    /// The agent's start has built every index, which counts as each tool's first job.
    pub(crate) fn new(tools: &[Tool], was_forced: bool) -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (queue, jobs) = mpsc::unbounded_channel();
        let built = tools.iter().filter(|tool| has_index(tool)).map(|tool| {
            let mut job = pending(tool.name(), was_forced);
            (job["state"], job["completed_at"]) = ("completed".into(), now());
            (tool.name().to_owned(), job)
        });
        (Self { jobs: Mutex::new(built.collect()), queue }, jobs)
    }

    pub(crate) fn job(&self, tool: &str) -> Option<Value> {
        lock(&self.jobs).get(tool).cloned()
    }

    pub(crate) fn add(&self, tool: &str, is_forced: bool) -> Result<Value, Problem> {
        let is_open = |job: &Value| job["state"] == "pending" || job["state"] == "in_progress";
        let mut jobs = lock(&self.jobs);
        if jobs.get(tool).is_some_and(is_open) {
            return Err(Problem::new(Kind::Conflict, format!("`{tool}` is being indexed already")));
        }
        if jobs.values().filter(|job| is_open(job)).count() >= MAX_JOBS {
            return Err(Problem::new(
                Kind::Capacity(MAX_JOBS),
                format!("{MAX_JOBS} tools are being indexed; try again later"),
            ));
        }
        self.queue.send(Job { tool: tool.to_owned(), is_forced }).map_err(|_| Problem::stopping())?;
        let job = pending(tool, is_forced);
        jobs.insert(tool.to_owned(), job.clone());
        Ok(job)
    }

    /// Runs the jobs. Each starts the agent anew beside the one that is serving, which stays if that fails.
    pub(crate) async fn work(
        &self,
        mut jobs: mpsc::UnboundedReceiver<Job>,
        service: &Service,
        selector: &BackendSelector,
        mut options: StartOptions,
    ) {
        while let Some(Job { tool, is_forced }) = jobs.recv().await {
            self.update(&tool, [("state", "in_progress".into()), ("started_at", now())]);
            (options.ingest.force, options.ingest.forced_tool) = (false, is_forced.then(|| tool.clone()));
            match AgentRuntime::start(&service.project, selector, &service.notices, &options).await {
                Ok(runtime) => {
                    service.replace_runtime(runtime);
                    self.update(&tool, [("state", "completed".into()), ("completed_at", now())]);
                }
                Err(error) => {
                    let cause = service.redactor.text(&error.to_string()).into_owned();
                    service.notices.warn(format!("`{tool}` was not indexed again: {cause}"));
                    self.update(
                        &tool,
                        [("state", "failed".into()), ("completed_at", now()), ("error_detail", cause.into())],
                    );
                }
            }
        }
    }

    fn update(&self, tool: &str, changes: impl IntoIterator<Item = (&'static str, Value)>) {
        if let Some(job) = lock(&self.jobs).get_mut(tool) {
            changes.into_iter().for_each(|(key, value)| job[key] = value);
        }
    }
}

fn pending(tool: &str, is_forced: bool) -> Value {
    let href = format!("/tools/{}/init", crate::path_segment(tool));
    json!({"tool_name": tool, "state": "pending", "href": href, "created_at": now(), "force": is_forced})
}

fn now() -> Value {
    Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true).into()
}
