//! Starts telemetry and the log for a command.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use holodeck_core::agent::Observability;
use holodeck_core::{Document, Environment, Notices, Project};
use holodeck_telemetry::{Exporting, Setup, apply_variables, names_a_collector};

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args, Clone, Copy)]
pub(crate) struct ObserveFlags {
    /// Turn telemetry on; with no exporter in the agent file it goes to stderr
    #[arg(short, long)]
    observability: bool,
    /// Turn telemetry on, with messages, tool arguments and results in it
    #[arg(long)]
    debug: bool,
}

impl ObserveFlags {
    /// Lays the flags and the `OTEL_*` variables over the agent's settings, which its backend reads too.
    pub(crate) fn apply(self, project: &mut Project, notices: &Notices) {
        if self.observability || self.debug {
            let settings = project.agent.observability.get_or_insert_default();
            settings.enabled = true;
            settings.traces.capture_content |= self.debug;
            settings.traces.capture_evaluation_content |= self.debug;
        }
        if let Some(settings) = &mut project.agent.observability {
            apply_variables(settings, &project.agent.name, &project.env, notices);
        }
    }
}

/// Dropping the result flushes it.
pub(crate) fn for_agent(project: &Project, terminal: &Terminal) -> Result<Exporting, Failure> {
    let shown = terminal.clone();
    start(&Setup {
        settings: project.agent.observability.as_ref(),
        env: &project.env,
        base_dir: &project.base_dir,
        redactor: project.redactor(),
        notices: &terminal.notices(),
        stderr: Arc::new(move |entry| shown.log(entry)),
    })
}

/// A chain file has no `observability` block, so the standard variables decide.
pub(crate) fn for_proxy(env: &Environment, terminal: &Terminal) -> Result<Exporting, Failure> {
    let (mut settings, notices, shown) = (Observability::default(), terminal.notices(), terminal.clone());
    settings.enabled = names_a_collector(env);
    apply_variables(&mut settings, "proxy", env, &notices);
    let base_dir = Path::new(".");
    let variables = Document::from_text("", base_dir, env)?;
    let stderr = Arc::new(move |entry: &str| shown.log(entry));
    start(&Setup {
        settings: Some(&settings),
        env,
        base_dir,
        redactor: variables.redactor(),
        notices: &notices,
        stderr,
    })
}

fn start(setup: &Setup<'_>) -> Result<Exporting, Failure> {
    Exporting::start(setup).map_err(|error| Failure::new(Exit::Usage, error))
}
