use std::path::{Path, PathBuf};

use holodeck_core::{BackendSelector, Environment, Project};
use holodeck_eval::{Budget, RunError, RunOptions, Selection, Suite, SuiteOptions, Unfinished};

use crate::args::TestFlags;
use crate::exit::{Exit, Failure};
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

pub(crate) fn run(
    (files, flags): (Vec<PathBuf>, TestFlags),
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let project = match &*files {
        [] => load(Path::new("agent.yaml"), &flags, terminal)?,
        [file] => load(file, &flags, terminal)?,
        _ => return Err(Failure::new(Exit::Usage, "`holodeck test` takes one agent file")),
    };

    let notices = terminal.notices();
    let selection = Selection { shard: flags.shard, repeats: flags.repeat, ..flags.cases.selection() };
    let resumed = flags.resume.then(|| Unfinished::latest(&project, flags.shard)).transpose()?;
    let selection = resumed.iter().fold(selection, |given, earlier| given.or(earlier.selection()));
    let options = SuiteOptions {
        selection,
        strict: flags.cases.strict,
        ingest: flags.ingest.options(),
        recording: flags.recording.mode(),
        only_checks: false,
    };
    let suite = Suite::new(project, selector, options, &notices)?;
    let exporting = crate::observe::for_agent(suite.project(), terminal)?;
    let telemetry = exporting.telemetry().clone();
    let inputs = input_files(suite.project());
    let inputs: Vec<_> = inputs.iter().map(PathBuf::as_path).chain(flags.baseline.path()).collect();
    let mut listeners = flags.reports.listeners(&inputs, terminal)?;
    let baseline = flags.baseline.follow(&mut listeners, terminal)?;
    let cli_args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();

    let summary = run_interruptible(|interrupt| async move {
        let budget = Budget { max_cost_usd: flags.max_cost, max_tokens: flags.max_tokens };
        let options = RunOptions { fail_fast: flags.fail_fast, budget, cli_args, interrupt, notices, telemetry };
        Ok(suite.run(selector, &options, resumed, listeners).await?)
    })?;
    Ok(baseline.outcome(&summary).into())
}

/// The files that no report may overwrite.
pub(super) fn input_files(project: &Project) -> Vec<PathBuf> {
    let cases_file = project.agent.test_cases_file.as_ref().map(|file| project.base_dir.join(file));
    [Some(project.path.clone()), project.prompt.file.clone(), cases_file].into_iter().flatten().collect()
}

/// The agent, with the flags laid over its settings.
fn load(path: &Path, flags: &TestFlags, terminal: &Terminal) -> Result<Project, Failure> {
    let env = Environment::from_process();
    let mut project = match &flags.model {
        Some((provider, name)) => Project::load_with_model(path, env, provider, name)?,
        None => Project::load(path, env)?,
    };
    terminal.redact_with(project.redactor());
    let execution = &mut project.agent.execution;
    execution.llm_timeout = flags.timeout.unwrap_or(execution.llm_timeout);
    execution.parallel_test_cases = flags.parallel_test_cases.unwrap_or(execution.parallel_test_cases);
    terminal.default_verbosity(execution.verbose, execution.quiet);

    flags.observe.apply(&mut project, &terminal.notices());
    Ok(project)
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        let exit = match error {
            RunError::Load(error) => return error.into(),
            RunError::NoCases(_) | RunError::Unusable(_) | RunError::Stored(_) => Exit::Usage,
            RunError::Start(ref error) if error.is_config() => Exit::Usage,
            RunError::Start(_) | RunError::Write(_) => Exit::Aborted,
            RunError::Interrupted => Exit::Interrupted,
        };
        Self::new(exit, error)
    }
}
