use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct ViewArgs {}

pub(crate) fn run(_: &ViewArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("view")
}
