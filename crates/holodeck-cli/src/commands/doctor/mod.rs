//! `holodeck doctor`: tries each thing that an agent and its tests depend on.

mod models;
mod report;
mod tools;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use holodeck_core::agent::ModelConfig;
use holodeck_core::{BackendSelector, Notices, Project};
use holodeck_eval::{RunError, Suite, SuiteOptions};
use holodeck_runtime::Python;
use tokio::time::timeout;

use self::report::{Finding, Report};
use crate::exit::{Exit, Failure};
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

const AFTER_HELP: &str = "\
Each model is asked one short question, and the embedder embeds one word; a provider may charge for those tokens.
MCP servers are started and Python code is imported, but no tool is called.

Exit codes:
    0  all is well
    1  something is not, or could not be checked
    2  the agent's files are not valid";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct DoctorArgs {
    /// The agent file
    #[arg(default_value = "agent.yaml")]
    agent: PathBuf,
    /// The time limit of one check
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

struct Doctor<'a> {
    project: &'a Project,
    selector: &'a BackendSelector,
    notices: Notices,
    python: Python,
    limit: Duration,
    report: Report<'a>,
}

pub(crate) fn run(
    args: &DoctorArgs,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let mut project = super::load(&args.agent, terminal)?;
    let report = Report::new(terminal, project.redactor().clone());
    check_files(&project, selector, &report, terminal)?;
    // What a retry would hide is worth knowing here.
    project.agent.execution.max_retries = 0;

    let (project, notices) = (&project, terminal.notices());
    run_interruptible(async |interrupt| {
        let doctor = Doctor {
            project,
            selector,
            python: Python::new(project, &notices),
            notices,
            limit: Duration::from_secs(args.timeout.into()),
            report,
        };
        let finished = interrupt.run_until_cancelled(doctor.examine()).await;
        doctor.python.shutdown().await;
        finished.ok_or_else(Failure::interrupted)?;
        doctor.report.finish()
    })
}

fn check_files(
    project: &Project,
    selector: &BackendSelector,
    report: &Report<'_>,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let warnings = holodeck_eval::validate(project.clone(), selector)?;
    // What is valid may still stop a run: an unset variable, or a store that this version lacks.
    let obstacles = match Suite::new(
        project.clone(),
        selector,
        SuiteOptions::default(),
        &Notices::default(),
    ) {
        Err(RunError::Load(error)) => error
            .diagnostics()
            .iter()
            .map(ToString::to_string)
            .collect(),
        _ => Vec::new(),
    };
    for warning in warnings.iter().map(ToString::to_string) {
        if !obstacles.contains(&warning) {
            terminal.warn(&warning);
        }
    }
    let finding = match obstacles.is_empty() {
        true => Finding::Ok(format!("{} is valid", project.path.display())),
        false => Finding::Failed(obstacles.join("\n")),
    };
    report.add("files", &finding);
    Ok(())
}

impl Doctor<'_> {
    async fn examine(&self) {
        let metrics = self.project.agent.enabled_metrics();
        let mut asked: Vec<ModelConfig> = Vec::new();
        self.agent_model(&mut asked).await;
        self.helper_models(&metrics, &mut asked).await;
        let embedder = self.embedder(&metrics).await;
        self.tools(embedder).await;
        self.graders(&metrics).await;
        let observability = self.project.agent.observability.as_ref();
        if observability.is_some_and(|block| block.enabled) {
            let aside = Finding::Aside("its exporters are not checked".to_owned());
            self.report.add("telemetry", &aside);
        }
    }

    /// Runs `check` within the time limit and reports it, unless a key below `key` has an unset variable.
    async fn check(&self, subject: &str, key: &str, check: impl Future<Output = Finding>) {
        let is_below = |path: &str| {
            path.strip_prefix(key)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let unset = self.project.document().unset_variables();
        let finding = match unset.iter().find(|unset| is_below(&unset.path)) {
            Some(unset) => Finding::Skipped(format!("not checked until {} is set", unset.name)),
            None => timeout(self.limit, check).await.unwrap_or_else(|_| {
                let seconds = self.limit.as_secs();
                Finding::Failed(format!(
                    "no answer came in {seconds} s; see that it is running, or raise --timeout"
                ))
            }),
        };
        self.report.add(subject, &finding);
    }
}
