use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct InitArgs {}

pub(crate) fn run(_: &InitArgs, _: &holodeck_core::BackendSelector, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("init")
}
