pub(crate) mod compare;
pub(crate) mod completions;
pub(crate) mod config;
pub(crate) mod doctor;
pub(crate) mod init;
pub(crate) mod mcp;
pub(crate) mod merge;
pub(crate) mod old_reports;
pub(crate) mod proxy;
pub(crate) mod recording;
pub(crate) mod reports;
pub(crate) mod rescore;
pub(crate) mod serve;
pub(crate) mod test;
pub(crate) mod validate;
pub(crate) mod view;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

pub(crate) fn help(mut command: clap::Command, terminal: &Terminal) -> Result<Exit, Failure> {
    print(terminal, &command.render_help().to_string())
}

pub(crate) fn schema(terminal: &Terminal) -> Result<Exit, Failure> {
    print(terminal, &format!("{:#}\n", holodeck_core::agent_schema()))
}

pub(crate) fn unavailable(command: &str) -> Result<Exit, Failure> {
    let fix = match command {
        "deploy" => "; build an image with HoloDeck's Dockerfile, which runs `holodeck serve` (see docs/install.md)",
        _ => "",
    };
    Err(Failure::new(Exit::Usage, format!("`holodeck {command}` is not available in this version{fix}")))
}

/// Prints what a command has done, unless `--quiet` is given.
fn report(terminal: &Terminal, text: &str) -> Result<Exit, Failure> {
    if terminal.is_quiet() { Ok(Exit::Success) } else { print(terminal, &holodeck_eval::printable(text, true)) }
}

fn print(terminal: &Terminal, text: &str) -> Result<Exit, Failure> {
    terminal.print(text).map(|()| Exit::Success).map_err(|error| Failure::new(Exit::Aborted, error))
}
