use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct CompletionsArgs {}

pub(crate) fn run(_: &CompletionsArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("completions")
}
