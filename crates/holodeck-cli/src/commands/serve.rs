//! `holodeck serve`.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum, value_parser};
use holodeck_core::{BackendSelector, CancellationToken, Notice, Notices, Project, Secret};
use holodeck_runtime::{StartError, StartOptions, ToolSource};
use holodeck_serve::{Limits, Protocol, ServeError, Server, Settings};

use crate::exit::{Exit, Failure};
use crate::flags::IngestFlags;
use crate::live_agent;
use crate::observe::{self, ObserveFlags};
use crate::signals::{Signal, with_signals};
use crate::terminal::Terminal;

const MIB: usize = 1024 * 1024;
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
    /// The port; 0 picks a free one
    #[arg(short, long, default_value_t = 8000)]
    port: u16,
    /// The address to listen on. Beyond loopback it needs HOLODECK_SERVE_TOKEN or --no-auth
    #[arg(short, long, default_value = "127.0.0.1")]
    host: String,
    /// Listen beyond loopback with no token
    #[arg(long)]
    no_auth: bool,
    /// What clients speak
    #[arg(long, value_enum, ignore_case = true, default_value = "ag-ui")]
    protocol: ProtocolName,
    /// The origins whose web pages may call, with commas between, or *
    #[arg(long, value_name = "ORIGINS", value_delimiter = ',', default_value = "http://localhost:3000")]
    cors_origins: Vec<String>,
    /// Where conversations are kept: `memory` (the default) or a postgres:// URL
    #[arg(long, value_name = "URL")]
    store: Option<String>,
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
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Args)]
struct LimitFlags {
    /// Turns at once, waiting ones included [default: 1024, or four times the backend's own limit]
    #[arg(long, help_heading = "Limits", value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    max_concurrent_turns: Option<u32>,
    /// Conversations that are kept
    #[arg(long, help_heading = "Limits", value_name = "N", default_value_t = Limits::CONVERSATIONS, value_parser = value_parser!(u32).range(1..))]
    max_conversations: u32,
    /// The most messages that the model sees; older exchanges are forgotten
    #[arg(short, long, help_heading = "Limits", value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
    max_messages: u32,
    /// Forget a conversation this long after its last turn
    #[arg(long, help_heading = "Limits", value_name = "SECONDS", default_value_t = Limits::IDLE_SECONDS, value_parser = value_parser!(u32).range(1..))]
    idle_timeout: u32,
    /// The files of one request together
    #[arg(long, help_heading = "Limits", value_name = "MIB", default_value_t = 100, value_parser = value_parser!(u32).range(0..=512))]
    max_upload_mib: u32,
    /// All conversations in memory together
    #[arg(long, help_heading = "Limits", value_name = "MIB", default_value_t = Limits::HISTORY_MIB, value_parser = value_parser!(u32).range(1..))]
    max_history_mib: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum ProtocolName {
    AgUi,
    Rest,
    Openai,
    Mcp,
}

impl ServeArgs {
    fn settings(&self) -> Settings {
        let limits = &self.limits;
        Settings {
            protocol: match self.protocol {
                ProtocolName::AgUi => Protocol::AgUi,
                ProtocolName::Rest => Protocol::Rest,
                ProtocolName::Openai => Protocol::OpenAi,
                ProtocolName::Mcp => Protocol::Mcp,
            },
            host: self.host.clone(),
            port: self.port,
            no_auth: self.no_auth,
            cors_origins: self.cors_origins.clone(),
            store: self.store.clone().map(Secret::new),
            limits: Limits {
                turns: limits.max_concurrent_turns.map(|turns| turns as usize),
                conversations: limits.max_conversations as usize,
                messages: limits.max_messages as usize,
                idle: Duration::from_secs(limits.idle_timeout.into()),
                upload_bytes: limits.max_upload_mib as usize * MIB,
                history_bytes: (limits.max_history_mib as usize).saturating_mul(MIB),
            },
        }
    }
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
            let starting = Server::start(args.settings(), project, selector, options, notices);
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
