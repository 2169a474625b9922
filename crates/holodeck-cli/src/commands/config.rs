use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct ConfigArgs {}

pub(crate) fn run(_: &ConfigArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("config")
}
