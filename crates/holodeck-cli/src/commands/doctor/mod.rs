//! `holodeck doctor`: tries each thing that an agent and its tests depend on.

mod models;
mod report;
mod tools;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use holodeck_core::agent::{Agent, Metric, ModelConfig};
use holodeck_core::{BackendSelector, Environment, Notices, Project};
use holodeck_eval::{RunError, Suite, SuiteOptions};
use holodeck_runtime::Python;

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

pub(crate) fn run(args: &DoctorArgs, selector: &BackendSelector, terminal: &Terminal) -> Result<Exit, Failure> {
    let mut project = Project::load(&args.agent, Environment::from_process())?;
    terminal.redact_with(project.redactor());
    let report = Report::new(terminal, project.redactor().clone());
    check_files(&project, selector, &report, terminal)?;
    // What a retry would hide is worth knowing here.
    project.agent.execution.max_retries = 0;

    let (project, notices) = (&project, terminal.notices());
    run_interruptible(|interrupt| async move {
        let (python, limit) = (Python::new(project, &notices), Duration::from_secs(args.timeout.into()));
        let doctor = Doctor { project, selector, notices, python, limit, report };
        let finished = interrupt.run_until_cancelled(doctor.examine()).await;
        doctor.python.shutdown().await;
        finished.ok_or_else(|| Failure::new(Exit::Interrupted, "interrupted"))?;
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
    let obstacles = match Suite::new(project.clone(), selector, SuiteOptions::default(), &Notices::default()) {
        Err(RunError::Load(error)) => error.diagnostics().iter().map(ToString::to_string).collect(),
        _ => Vec::new(),
    };
    let warnings = warnings.iter().map(ToString::to_string);
    warnings.filter(|warning| !obstacles.contains(warning)).for_each(|warning| terminal.warn(&warning));
    match obstacles.is_empty() {
        true => report.add("files", &Finding::Ok(format!("{} is valid", project.path.display()))),
        false => report.add("files", &Finding::Failed(obstacles.join("\n"))),
    }
    Ok(())
}

impl Doctor<'_> {
    async fn examine(&self) {
        let metrics = metrics(&self.project.agent);
        let mut asked: Vec<ModelConfig> = Vec::new();
        self.agent_model(&mut asked).await;
        self.helper_models(&metrics, &mut asked).await;
        let embedder = self.embedder(&metrics).await;
        self.tools(embedder).await;
        self.graders(&metrics).await;
        if self.project.agent.observability.as_ref().is_some_and(|block| block.enabled) {
            self.report.add("telemetry", &Finding::Aside("its exporters are not checked".to_owned()));
        }
    }

    /// Runs `check` within the time limit and reports it, unless a key below `key` has an unset variable.
    async fn check(&self, subject: &str, key: &str, check: impl Future<Output = Finding>) {
        let is_below =
            |path: &str| path.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let finding = match self.project.document().unset_variables().iter().find(|unset| is_below(&unset.path)) {
            Some(unset) => Finding::Skipped(format!("not checked until {} is set", unset.name)),
            None => tokio::time::timeout(self.limit, check).await.unwrap_or_else(|_| {
                let seconds = self.limit.as_secs();
                Finding::Failed(format!("no answer came in {seconds} s; see that it is running, or raise --timeout"))
            }),
        };
        self.report.add(subject, &finding);
    }
}

/// Every enabled metric, with its key.
fn metrics(agent: &Agent) -> Vec<(String, &Metric)> {
    let mut lists =
        Vec::from_iter(agent.evaluations.iter().map(|block| ("evaluations.metrics".to_owned(), &block.metrics)));
    for (index, case) in agent.test_cases.iter().enumerate() {
        let of_turns =
            case.turns.iter().flatten().enumerate().map(|(at, turn)| (format!(".turns[{at}]"), &turn.evaluations));
        let own = [(String::new(), &case.evaluations)].into_iter().chain(of_turns).filter(|(_, list)| !list.is_empty());
        lists.extend(own.map(|(turn, list)| (format!("test_cases[{index}]{turn}.evaluations"), list)));
    }
    let all = lists.into_iter().flat_map(|(key, list)| {
        list.iter().enumerate().map(move |(index, metric)| (format!("{key}[{index}]"), metric))
    });
    all.filter(|(_, metric)| metric.is_enabled()).collect()
}
