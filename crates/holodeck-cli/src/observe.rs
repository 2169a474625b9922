//! Starts telemetry and the log for a command.

use std::path::Path;
use std::sync::Arc;

use holodeck_core::agent::Observability;
use holodeck_core::{Document, Environment, Project};
use holodeck_telemetry::{Exporting, Setup, apply_variables, names_a_collector};

use crate::exit::Failure;
use crate::terminal::Terminal;

/// Dropping the result flushes it.
pub(crate) fn for_agent(project: &Project, terminal: &Terminal) -> Result<Exporting, Failure> {
    let shown = terminal.clone();
    let setup = Setup {
        settings: project.agent.observability.as_ref(),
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
    let variables = Document::from_text("", base_dir, env)?;
    let setup = Setup {
        settings: Some(&settings),
        env,
        base_dir,
        redactor: variables.redactor(),
        notices: &notices,
        stderr: Arc::new(move |entry| shown.log(entry)),
    };
    Exporting::start(&setup).map_err(Failure::usage)
}
