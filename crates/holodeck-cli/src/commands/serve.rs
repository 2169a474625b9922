use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct ServeArgs {}

pub(crate) fn run(_: &ServeArgs, _: &holodeck_core::BackendSelector, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("serve")
}
