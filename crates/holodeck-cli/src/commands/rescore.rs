use std::path::{Path, PathBuf};

use clap::Args;
use holodeck_core::BackendSelector;
use holodeck_eval::stored::StoredRun;
use holodeck_eval::{RunError, RunOptions, Runner, Selection, Suite, SuiteOptions};

use super::old_reports::OldReports;
use super::reports::ReportFlags;
use crate::exit::{Exit, Failure};
use crate::flags::CaseFlags;
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

#[derive(Args)]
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
    let run = StoredRun::open(&args.run).map_err(RunError::Stored)?;
    let named = Some(run.agent_path())
        .filter(|path| path.is_file())
        .unwrap_or(Path::new("agent.yaml"));
    let project = super::load(args.agent.as_deref().unwrap_or(named), terminal)?;

    let notices = terminal.notices();
    let selection = Selection {
        repeats: Some(run.info.repeats),
        ..args.cases.selection()
    };
    let options = SuiteOptions {
        selection,
        strict: args.cases.strict,
        only_checks: true,
        ..SuiteOptions::default()
    };
    let suite = Suite::new(project, selector, options, &notices)?;
    let inputs = suite.input_files();
    let inputs = inputs.iter().map(PathBuf::as_path);
    let inputs: Vec<_> = inputs.chain([&*args.run]).collect();
    let listeners = args.reports.listeners(old_reports, &inputs, terminal)?;
    let summary = run_interruptible(async |interrupt| {
        let options = RunOptions {
            allow_unchecked: args.cases.allow_unchecked,
            interrupt,
            notices,
            ..RunOptions::default()
        };
        let runner = Runner::new(options).with_listeners(listeners);
        Ok(runner.rescore(suite, selector, run).await?)
    })?;
    Ok(summary.outcome().into())
}
