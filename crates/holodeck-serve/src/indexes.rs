//! The jobs that bring a search tool's index up to date while the agent is served.

use chrono::{SecondsFormat, Utc};
use holodeck_core::agent::Tool;
use holodeck_core::{BackendSelector, IndexMap};
use holodeck_runtime::{AgentRuntime, StartOptions};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::problem::{Kind, Problem};
use crate::service::Service;

const MAX_JOBS: usize = 4;

pub(crate) struct Indexes {
    /// The latest job of each tool, as clients see it, in the order that they came.
    jobs: Mutex<IndexMap<String, Value>>,
    added: Notify,
}

pub(crate) fn has_index(tool: &Tool) -> bool {
    matches!(tool, Tool::Vectorstore(_) | Tool::HierarchicalDocument(_))
}

impl Indexes {
    /// The agent's start has built every index, which counts as each tool's first job.
    pub(crate) fn new(tools: &[Tool], was_forced: bool) -> Self {
        let built = tools.iter().filter(|tool| has_index(tool)).map(|tool| {
            let mut job = pending(tool.name(), was_forced);
            (job["state"], job["completed_at"]) = ("completed".into(), now());
            (tool.name().to_owned(), job)
        });
        Self {
            jobs: Mutex::new(built.collect()),
            added: Notify::new(),
        }
    }

    pub(crate) fn job(&self, tool: &str) -> Option<Value> {
        self.jobs.lock().get(tool).cloned()
    }

    pub(crate) fn add(&self, tool: &str, is_forced: bool) -> Result<Value, Problem> {
        let is_open = |job: &Value| job["state"] == "pending" || job["state"] == "in_progress";
        let mut jobs = self.jobs.lock();
        if jobs.get(tool).is_some_and(is_open) {
            let message = format!("`{tool}` is being indexed already");
            return Err(Problem::new(Kind::Conflict, message));
        }
        if jobs.values().filter(|job| is_open(job)).count() >= MAX_JOBS {
            let message = format!("{MAX_JOBS} tools are being indexed; try again later");
            return Err(Problem::new(Kind::Capacity(MAX_JOBS), message));
        }
        let job = pending(tool, is_forced);
        jobs.shift_remove(tool);
        jobs.insert(tool.to_owned(), job.clone());
        self.added.notify_one();
        Ok(job)
    }

    /// Runs the jobs. Each starts the agent anew beside the one that is serving, which stays if that fails.
    pub(crate) async fn work(
        &self,
        service: &Service,
        selector: &BackendSelector,
        mut options: StartOptions,
    ) {
        loop {
            let Some((tool, is_forced)) = self.start_next() else {
                self.added.notified().await;
                continue;
            };
            options.ingest.force = false;
            options.ingest.forced_tool = is_forced.then(|| tool.clone());
            let started =
                AgentRuntime::start(&service.project, selector, &service.notices, &options).await;
            let job = &mut self.jobs.lock()[&tool];
            (job["state"], job["completed_at"]) = ("completed".into(), now());
            if let Err(error) = started.map(|runtime| service.replace_runtime(runtime)) {
                let cause = service.redactor.text(&error.to_string()).into_owned();
                service
                    .notices
                    .warn(format!("`{tool}` was not indexed again: {cause}"));
                (job["state"], job["error_detail"]) = ("failed".into(), cause.into());
            }
        }
    }

    /// The tool that has waited longest, and whether its job is forced.
    fn start_next(&self) -> Option<(String, bool)> {
        let mut jobs = self.jobs.lock();
        let (tool, job) = jobs.iter_mut().find(|(_, job)| job["state"] == "pending")?;
        (job["state"], job["started_at"]) = ("in_progress".into(), now());
        Some((tool.clone(), job["force"] == true))
    }
}

fn pending(tool: &str, is_forced: bool) -> Value {
    let href = format!("/tools/{}/init", crate::path_segment(tool));
    json!({"tool_name": tool, "state": "pending", "href": href, "created_at": now(), "force": is_forced})
}

fn now() -> Value {
    json!(Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true))
}
