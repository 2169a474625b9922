//! `holodeck serve`.

use std::cell::Cell;
use std::path::PathBuf;

use clap::{ArgAction, Args};
use holodeck_core::{BackendSelector, Notice, Notices, Project};
use holodeck_runtime::{InputPipeline, StartError};
use holodeck_serve::{ServeError, Server, Settings};

use crate::exit::{Exit, Failure};
use crate::flags::AgentFlags;
use crate::observe;
use crate::signals::{Signal, run_interruptible_on};
use crate::terminal::Terminal;

const AFTER_HELP: &str = "\
Variables:
  HOLODECK_SERVE_TOKEN  bearer tokens that clients must send: TOKEN or NAME:TOKEN, with commas between
  HOLODECK_SERVE_STORE  the value of --store
  PGPASSWORD            the password of a store whose URL has none

Exit codes:
    0  stopped by SIGTERM, after the turns in flight
    1  the port, the store or a tool could not be had
    2  bad configuration or usage
  130  interrupted";

#[derive(Args)]
#[command(disable_help_flag = true, after_help = AFTER_HELP)]
pub(crate) struct ServeArgs {
    /// The agent file
    #[arg(default_value = "agent.yaml")]
    agent: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    flags: AgentFlags,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

pub(crate) fn run(
    args: &ServeArgs,
    selector: &BackendSelector,
    rules: InputPipeline,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let project = args.flags.load_live(&args.agent, selector, terminal)?;
    let execution = &project.agent.execution;
    terminal.default_verbosity(execution.verbose, execution.quiet);
    let exporting = observe::for_agent(&project, terminal)?;
    let options = args.flags.live_options(&exporting);
    let notices = notices(&project, terminal);
    let exit = Cell::new(Exit::Success);
    let on_signal = |signal| {
        if matches!(signal, Signal::Interrupt) {
            exit.set(Exit::Interrupted);
        }
        terminal.status("stopping after the turns in flight; a second signal stops at once");
    };
    holodeck_mcp::allow_many_connections();
    let runtime = tokio::runtime::Builder::new_multi_thread();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let runtime = crate::heap::tuned_for_serving(runtime);
    run_interruptible_on(runtime, on_signal, async |stop| {
        let starting = Server::start(&args.settings, project, selector, rules, options, notices);
        if let Some(started) = stop.run_until_cancelled(starting).await {
            let server = started.map_err(failure)?;
            for (url, lead) in server
                .urls()
                .zip(["listening on", "and on", "and on", "and on"])
            {
                terminal.status(&format!("{lead} {url}"));
            }
            server.run(&stop).await;
        }
        Ok(exit.get())
    })
}

/// The terminal shows a warning once and only the first few, which suits a run that ends.
fn notices(project: &Project, terminal: &Terminal) -> Notices {
    let redactor = project.redactor().clone();
    let (progress, terminal) = (terminal.notices(), terminal.clone());
    Notices::new(move |notice| match notice {
        Notice::Warning(text) => terminal.log(&format!(
            "warning: {}",
            redactor.text(&text).replace('\n', "\n  ")
        )),
        Notice::Progress {
            label, done, total, ..
        } => progress.progress(label, done, total),
        _ => {}
    })
}

fn failure(error: ServeError) -> Failure {
    match error {
        ServeError::Agent(StartError::Load(error)) => error.into(),
        error if error.is_config() => Failure::usage(error),
        error => Failure::failed(error),
    }
}
