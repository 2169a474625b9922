pub(crate) mod compare;
pub(crate) mod completions;
pub(crate) mod config;
pub(crate) mod doctor;
pub(crate) mod init;
pub(crate) mod mcp;
pub(crate) mod merge;
pub(crate) mod proxy;
pub(crate) mod recording;
pub(crate) mod reports;
pub(crate) mod rescore;
pub(crate) mod serve;
pub(crate) mod test;
pub(crate) mod validate;
pub(crate) mod view;

use clap::CommandFactory;

use crate::args::Cli;
use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

pub(crate) fn help(terminal: &Terminal) -> Result<Exit, Failure> {
    print(terminal, &Cli::command().render_help().to_string())
}

pub(crate) fn schema(terminal: &Terminal) -> Result<Exit, Failure> {
    print(terminal, &format!("{:#}\n", holodeck_core::agent_schema()))
}

pub(crate) fn unavailable(command: &str) -> Result<Exit, Failure> {
    Err(Failure::new(Exit::Usage, format!("`holodeck {command}` is not available in this version")))
}

fn print(terminal: &Terminal, text: &str) -> Result<Exit, Failure> {
    terminal.print(text).map(|()| Exit::Success).map_err(|error| Failure::new(Exit::Aborted, error))
}
