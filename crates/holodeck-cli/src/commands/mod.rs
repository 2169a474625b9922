pub(crate) mod proxy;
pub(crate) mod test;
pub(crate) mod validate;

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

fn print(terminal: &Terminal, text: &str) -> Result<Exit, Failure> {
    terminal.print(text).map(|()| Exit::Success).map_err(|error| Failure::new(Exit::Aborted, error))
}
