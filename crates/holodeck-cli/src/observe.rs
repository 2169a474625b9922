//! Starts telemetry and the log for a command.

use std::path::Path;
use std::sync::Arc;

use holodeck_core::agent::Observability;
use holodeck_core::{BackendSelector, Environment, Project};
use holodeck_runtime::{IngestOptions, is_needed_to_run};
use holodeck_telemetry::{Exporting, Setup, apply_variables, names_a_collector};

use crate::exit::Failure;
use crate::terminal::Terminal;

/// Dropping the result flushes it.
pub(crate) fn for_agent(project: &Project, terminal: &Terminal) -> Result<Exporting, Failure> {
    start(project.agent.observability.as_ref(), project, terminal)
}

/// For a command that runs checks but no agent, and so may lack the variables that running it needs.
pub(crate) fn for_checks(
    project: &Project,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exporting, Failure> {
    let (agent, ingest) = (&project.agent, IngestOptions::default());
    let is_needed = |path: &str| {
        path.starts_with("observability") && is_needed_to_run(agent, selector, &ingest, path)
    };
    let mut settings = agent.observability.clone();
    if project.require_variables(is_needed).is_err() {
        terminal.warn("telemetry is off, since `observability` names a variable that is not set");
        settings = None;
    }
    if let Some(settings) = &mut settings {
        apply_variables(settings, &agent.name, &project.env, &terminal.notices());
    }
    start(settings.as_ref(), project, terminal)
}

fn start(
    settings: Option<&Observability>,
    project: &Project,
    terminal: &Terminal,
) -> Result<Exporting, Failure> {
    let shown = terminal.clone();
    let setup = Setup {
        settings,
        env: &project.env,
        base_dir: &project.base_dir,
        redactor: project.redactor(),
        notices: &terminal.notices(),
        stderr: Arc::new(move |entry| shown.log(entry)),
    };
    Exporting::start(&setup).map_err(Failure::usage)
}

/// A chain file has no `observability` block, so the standard variables decide.
pub(crate) fn for_proxy(env: &Environment, terminal: &Terminal) -> Result<Exporting, Failure> {
    let (notices, shown) = (terminal.notices(), terminal.clone());
    let mut settings = Observability::default();
    settings.enabled = names_a_collector(env);
    apply_variables(&mut settings, "proxy", env, &notices);
    let base_dir = Path::new(".");
    let setup = Setup {
        settings: Some(&settings),
        env,
        base_dir,
        redactor: &env.redactor(),
        notices: &notices,
        stderr: Arc::new(move |entry| shown.log(entry)),
    };
    Exporting::start(&setup).map_err(Failure::usage)
}
