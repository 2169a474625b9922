use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct DoctorArgs {}

pub(crate) fn run(_: &DoctorArgs, _: &holodeck_core::BackendSelector, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("doctor")
}
