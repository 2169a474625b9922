use std::io;
use std::path::{Path, PathBuf};

use holodeck_core::{BackendSelector, Environment, Project};
use holodeck_eval::{
    JsonReport, JunitReport, Listener, MarkdownReport, Outcome, RunError, RunOptions, Selection, Suite, SuiteOptions,
};

use crate::args::{Format, TestFlags};
use crate::exit::{Exit, Failure};
use crate::progress::Progress;
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

pub(crate) fn run(
    (files, flags): (Vec<PathBuf>, TestFlags),
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let project = match &*files {
        [] => load(Path::new("agent.yaml"), &flags, terminal)?,
        [word, ..] if ["view", "optimize"].iter().any(|name| word.as_os_str() == *name) => {
            return Err(Failure::new(
                Exit::Usage,
                format!("`holodeck test {}` is not available in this version", word.display()),
            ));
        }
        [file] => load(file, &flags, terminal)?,
        _ => return Err(Failure::new(Exit::Usage, "`holodeck test` takes one agent file")),
    };
    refuse_overwriting(&project, &flags)?;
    let notices = terminal.notices();
    let selection = Selection { filters: flags.filter.clone(), tags: flags.tag.clone(), limit: flags.limit };
    let options = SuiteOptions { selection, strict: flags.strict, ingest: flags.ingest.options() };
    let suite = Suite::new(project, selector, options, &notices)?;
    let exporting = crate::observe::for_agent(suite.project(), terminal)?;
    let telemetry = exporting.telemetry().clone();
    let listeners = listeners(&flags, terminal).map_err(RunError::Write)?;
    let cli_args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();

    let summary = run_interruptible(|interrupt| async move {
        let options = RunOptions { fail_fast: flags.fail_fast, cli_args, interrupt, notices, telemetry };
        Ok(suite.run(selector, &options, listeners).await?)
    })?;
    Ok(match summary.outcome() {
        Outcome::Passed => Exit::Success,
        Outcome::Failed => Exit::Failed,
        Outcome::Inconclusive => Exit::Inconclusive,
        Outcome::Interrupted => Exit::Interrupted,
    })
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

fn refuse_overwriting(project: &Project, flags: &TestFlags) -> Result<(), Failure> {
    let identity = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let cases_file = project.agent.test_cases_file.as_ref().map(|file| project.base_dir.join(file));
    let inputs = [Some(&project.path), project.prompt.file.as_ref(), cases_file.as_ref()];
    let mut taken: Vec<_> = inputs.into_iter().flatten().map(identity).collect();
    for (flag, path) in [("--output", &flags.output), ("--junit", &flags.junit)] {
        let Some(path) = path.as_ref().filter(|path| path.is_file() || !path.exists()) else { continue };
        let is_settings = path.ends_with(".env") || path.extension().is_some_and(|end| end == "yaml" || end == "yml");
        if taken.contains(&identity(path)) || is_settings && path.exists() {
            let message = format!(
                "{flag} would overwrite {}, which is an input or the other report; name another file",
                path.display()
            );
            return Err(Failure::new(Exit::Usage, message));
        }
        taken.push(identity(path));
    }
    Ok(())
}

fn listeners(flags: &TestFlags, terminal: &Terminal) -> io::Result<Vec<Box<dyn Listener>>> {
    let mut listeners: Vec<Box<dyn Listener>> = vec![Box::new(Progress::new(terminal))];
    if let Some(path) = &flags.output {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let by_name = if extension == "md" || extension == "markdown" { Format::Markdown } else { Format::Json };
        listeners.push(match flags.format.unwrap_or(by_name) {
            Format::Json => Box::new(JsonReport::create(path)?),
            Format::Markdown => Box::new(MarkdownReport::create(path)?),
        });
    }
    if let Some(path) = &flags.junit {
        listeners.push(Box::new(JunitReport::create(path)?));
    }
    Ok(listeners)
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        let exit = match error {
            RunError::Load(error) => return error.into(),
            RunError::NoCases(_) => Exit::Usage,
            RunError::Start(ref error) if error.is_config() => Exit::Usage,
            RunError::Start(_) | RunError::Write(_) => Exit::Aborted,
            RunError::Interrupted => Exit::Interrupted,
        };
        Self::new(exit, error)
    }
}
