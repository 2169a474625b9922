//! `holodeck serve`.

use std::cell::Cell;
use std::path::PathBuf;

use clap::{ArgAction, Args};
use holodeck_core::{BackendSelector, CancellationToken, Notice, Notices, Project};
use holodeck_runtime::{StartError, StartOptions, ToolSource};
use holodeck_serve::{ServeError, Server, Settings};

use crate::exit::{Exit, Failure};
use crate::flags::IngestFlags;
use crate::live_agent;
use crate::observe::{self, ObserveFlags};
use crate::signals::{Signal, with_signals};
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
    /// Use this model in place of the agent's
    #[arg(long, value_name = "PROVIDER/NAME", value_parser = crate::flags::provider_and_name)]
    model: Option<(String, String)>,
    #[command(flatten)]
    observe: ObserveFlags,
    #[command(flatten)]
    ingest: IngestFlags,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

pub(crate) fn run(args: &ServeArgs, selector: &BackendSelector, terminal: &Terminal) -> Result<Exit, Failure> {
    let project = live_agent::load(&args.agent, args.model.as_ref(), args.observe, &args.ingest, selector, terminal)?;
    terminal.default_verbosity(project.agent.execution.verbose, project.agent.execution.quiet);
    terminal.redact_with(project.redactor());
    let exporting = observe::for_agent(&project, terminal)?;
    let options = StartOptions {
        telemetry: exporting.telemetry.clone(),
        tools: ToolSource::AllHosted,
        ingest: args.ingest.options(),
        ..StartOptions::default()
    };
    let notices = notices(&project, terminal);
    let say = |line: &str| {
        if !terminal.is_quiet() {
            terminal.log(line);
        }
    };
    holodeck_mcp::allow_many_connections();
    with_signals(tokio::runtime::Builder::new_multi_thread(), async |signals| {
        let (stop, exit) = (CancellationToken::new(), Cell::new(Exit::Success));
        let twice = async {
            if matches!(signals.next().await, Signal::Interrupt) {
                exit.set(Exit::Interrupted);
            }
            stop.cancel();
            say("stopping after the turns in flight; a second signal stops at once");
            signals.next().await;
        };
        let serve = async {
            let starting = Server::start(&args.settings, project, selector, options, notices);
            if let Some(started) = stop.run_until_cancelled(starting).await {
                let server = started.map_err(failure)?;
                say(&format!("listening on {}", server.url()));
                server.run(&stop).await;
            }
            Ok(exit.get())
        };
        tokio::select! {
            result = serve => result,
            () = twice => Err(Failure::new(Exit::Interrupted, "interrupted")),
        }
    })
}

/// The terminal shows a warning once and only the first few, which suits a run that ends.
fn notices(project: &Project, terminal: &Terminal) -> Notices {
    let (redactor, progress, terminal) = (project.redactor().clone(), terminal.notices(), terminal.clone());
    Notices::new(move |notice| match notice {
        Notice::Warning(text) => terminal.log(&format!("warning: {}", redactor.text(&text).replace('\n', "\n  "))),
        Notice::Progress { label, done, total, .. } => progress.progress(label, done, total),
        _ => {}
    })
}

fn failure(error: ServeError) -> Failure {
    match error {
        ServeError::Agent(StartError::Load(error)) => error.into(),
        error => Failure::new(if error.is_config() { Exit::Usage } else { Exit::Failed }, error),
    }
}
