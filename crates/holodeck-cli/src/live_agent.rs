//! Loads an agent for people to talk to, which needs none of its test cases.

use std::path::Path;

use holodeck_core::{BackendSelector, Environment, LoadError, Project};
use holodeck_runtime::is_needed_to_run;

use crate::exit::Failure;
use crate::flags::IngestFlags;
use crate::observe::ObserveFlags;
use crate::terminal::Terminal;

/// `model` is a provider and a name to use in place of the agent's.
pub(crate) fn load_project(path: &Path, model: Option<&(String, String)>) -> Result<Project, LoadError> {
    let env = Environment::from_process();
    match model {
        Some((provider, name)) => Project::load_with_model(path, env, provider, name),
        None => Project::load(path, env),
    }
}

pub(crate) fn load(
    path: &Path,
    model: Option<&(String, String)>,
    observe: ObserveFlags,
    ingest: &IngestFlags,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Project, Failure> {
    let mut project = load_project(path, model)?;
    observe.apply(&mut project, &terminal.notices());
    ingest.warn_if_idle(&project.agent.tools, terminal);
    let ingest = ingest.options();
    project.require_variables(|path| is_needed_to_run(&project.agent, selector, &ingest, path))?;
    let warnings = project.document().check(|check| {
        holodeck_runtime::validate(&project, selector, check);
        holodeck_runtime::unsupported(&project.agent, &ingest, check, |check, key, cause| check.error(key, cause));
    })?;
    project.warnings().iter().chain(&warnings).for_each(|warning| terminal.warn(&warning.to_string()));
    Ok(project)
}
