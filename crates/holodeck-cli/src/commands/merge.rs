use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct MergeArgs {}

pub(crate) fn run(_: &MergeArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("merge")
}
