use std::path::{Path, PathBuf};

use clap::Args;
use holodeck_core::BackendSelector;
use holodeck_eval::stored::StoredRun;
use holodeck_eval::{
    Outcome, RunError, RunOptions, Runner, Selection, Suite, SuiteOptions, Summary,
};

use super::old_reports::OldReports;
use super::reports::ReportFlags;
use crate::exit::{Exit, Failure};
use crate::flags::CaseFlags;
use crate::signals::run_interruptible;
use crate::terminal::Terminal;
use crate::variants::Choice;

const EXIT_CODES: &str = "\
Exit codes:
    0  every chosen case had a check, and passed
    1  a case failed, or the agent errored in one
    2  bad configuration or usage, or the file is not a run
    3  it could not start or finish, or a provider or remote server was out of reach
    4  nothing failed, but evidence is lacking: a check could not be made, a case has none,
       or the run has no answer for a case
  130  interrupted";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct RescoreArgs {
    /// A saved run, or a JSON report
    run: PathBuf,
    /// The agent file with today's checks [default: the one that the run names, else agent.yaml]
    agent: Option<PathBuf>,
    #[command(flatten)]
    cases: CaseFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

pub(crate) fn run(
    args: &RescoreArgs,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let old_reports = OldReports::of_this_command();
    let notices = terminal.notices();
    let runs = StoredRun::open_all(&args.run).map_err(RunError::Stored)?;
    let named = Some(runs[0].agent_path())
        .filter(|path| path.is_file())
        .unwrap_or(Path::new("agent.yaml"));
    let mut projects = Vec::new();
    for run in &runs {
        let variant = run.info.variant.as_ref();
        let choice = variant.map_or_else(Choice::default, |it| Choice::named(&it.name));
        let project = choice.load(args.agent.as_deref().unwrap_or(named))?;
        terminal.redact_with(project.redactor());
        projects.push(project);
    }

    let selection = Selection {
        repeats: Some(runs[0].info.repeats),
        ..args.cases.selection()
    };
    let options = SuiteOptions {
        selection,
        strict: args.cases.strict,
        only_checks: true,
        ..SuiteOptions::default()
    };
    let suites = Suite::of_variants(projects, selector, &options, &notices)?;
    let exporting = crate::observe::for_checks(suites[0].project(), selector, terminal)?;
    let inputs = Vec::from_iter(suites.iter().flat_map(Suite::input_files));
    let inputs = inputs.iter().map(PathBuf::as_path);
    let inputs: Vec<_> = inputs.chain([&*args.run]).collect();
    let listeners = args.reports.listeners(old_reports, &inputs, terminal)?;
    let summaries = run_interruptible(async |interrupt| {
        let options = RunOptions {
            allow_unchecked: args.cases.allow_unchecked,
            interrupt,
            notices,
            telemetry: exporting.telemetry.clone(),
            ..RunOptions::default()
        };
        let runner = Runner::new(options).with_listeners(listeners);
        let runs = suites.into_iter().zip(runs).collect();
        Ok(runner.rescore(runs, selector).await?)
    })?;
    Ok(Outcome::gravest(summaries.iter().map(Summary::outcome)).into())
}
