use clap::Args;
use clap_complete::Shell;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct CompletionsArgs {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(args: &CompletionsArgs, mut command: clap::Command, terminal: &Terminal) -> Result<Exit, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "holodeck", &mut script);
    super::print(terminal, &String::from_utf8_lossy(&script))
}
