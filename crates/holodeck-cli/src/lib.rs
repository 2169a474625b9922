//! The `holodeck` command line, as a library, so that a program can add its own backends:
//!
//! ```no_run
//! # use holodeck_core::*;
//! # struct MyFactory;
//! # #[async_trait]
//! # impl BackendFactory for MyFactory {
//! #     async fn create(&self, _: &BackendConfig) -> Result<std::sync::Arc<dyn AgentBackend>, BackendError> {
//! #         Err(BackendError::cancelled())
//! #     }
//! # }
//! fn main() -> std::process::ExitCode {
//!     holodeck_cli::run(holodeck_cli::default_selector().with("mine", MyFactory))
//! }
//! ```

mod args;
mod backends;
mod chat;
mod commands;
mod exit;
mod flags;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod imports;
mod list_text;
mod new_file;
mod observe;
mod output;
mod progress;
mod questions;
mod signals;
mod terminal;
mod variants;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use holodeck_core::BackendSelector;

pub use backends::default_selector;
pub use holodeck_runtime::{InputPipeline, Refusal, Validator};

use crate::args::{Cli, Command, TestSubcommand};
use crate::exit::Exit;
use crate::terminal::Terminal;

/// Runs the command that the process's arguments name, with the backends of `selector`.
pub fn run(selector: BackendSelector) -> ExitCode {
    run_with(selector, InputPipeline::new())
}

/// [`run`], where each message to `chat` and `serve` must pass `rules`.
///
/// ```no_run
/// use holodeck_cli::{InputPipeline, Refusal};
///
/// fn main() -> std::process::ExitCode {
///     let rules = InputPipeline::new().with(|message: &str| match message.contains("4111") {
///         true => Err(Refusal::new("it holds a card number; leave that out")),
///         false => Ok(()),
///     });
///     holodeck_cli::run_with(holodeck_cli::default_selector(), rules)
/// }
/// ```
pub fn run_with(selector: BackendSelector, rules: InputPipeline) -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(early) => return end_early(&early),
    };
    let terminal = Terminal::new(cli.verbose, cli.quiet);
    let result = match cli.command {
        None => commands::help(Cli::command(), &terminal),
        Some(Command::Init(args)) => commands::init::run(&args, &selector, &terminal),
        Some(Command::Import(args)) => commands::import::run(&args, &selector, &terminal),
        Some(Command::Test(args)) => match &args.subcommand {
            None => commands::test::run(&args.flags, &selector, &terminal),
            Some(TestSubcommand::View(args)) => commands::view::run(args, &terminal),
            Some(TestSubcommand::Optimize(args)) => {
                commands::optimize::run(args, &selector, &terminal)
            }
        },
        Some(Command::Sweep(args)) => commands::sweep::run(&args, &selector, &terminal),
        Some(Command::Serve(args)) => commands::serve::run(&args, &selector, rules, &terminal),
        Some(Command::Compare(args)) => commands::compare::run(&args, &terminal),
        Some(Command::Rescore(args)) => commands::rescore::run(&args, &selector, &terminal),
        Some(Command::Calibrate(args)) => commands::calibrate::run(&args, &selector, &terminal),
        Some(Command::Merge(args)) => commands::merge::run(&args, &terminal),
        Some(Command::Cases(args)) => commands::cases::run(&args, &selector, &terminal),
        Some(Command::Doctor(args)) => commands::doctor::run(&args, &selector, &terminal),
        Some(Command::Mcp(args)) => commands::mcp::run(&args, &terminal),
        Some(Command::Config(args)) => commands::config::run(&args, &terminal),
        Some(Command::Completions { shell }) => {
            commands::completions(shell, Cli::command(), &terminal)
        }
        Some(Command::Deploy(args)) => commands::deploy::run(&args, &selector, &terminal),
        Some(Command::Chat(args)) => chat::run(&args, &selector, &rules, &terminal),
        Some(Command::Validate { agent }) => commands::validate(&agent, &selector, &terminal),
        Some(Command::Proxy(args)) => commands::proxy::run(args, &terminal),
        Some(Command::Schema) => commands::schema(&terminal),
    };
    terminal.note_hidden_warnings();
    let exit = result.unwrap_or_else(|failure| {
        terminal.errors(&failure.messages);
        failure.exit
    });
    ExitCode::from(exit as u8)
}

/// The commands and their flags, from which the manual's reference is written.
#[doc(hidden)]
pub fn command() -> clap::Command {
    Cli::command()
}

/// Shows the help, the version or a mistake in the arguments. Clap's own exit ignores a full disk.
fn end_early(early: &clap::Error) -> ExitCode {
    let exit = match early.print() {
        _ if early.use_stderr() => {
            drop(commands::old_reports::OldReports::of_this_command());
            Exit::Usage
        }
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Terminal::new(false, false).error(&format!("cannot write to standard output: {error}"));
            Exit::Aborted
        }
        _ => Exit::Success,
    };
    ExitCode::from(exit as u8)
}
