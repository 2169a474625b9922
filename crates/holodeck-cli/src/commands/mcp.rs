use clap::Args;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct McpArgs {}

pub(crate) fn run(_: &McpArgs, _: &Terminal) -> Result<Exit, Failure> {
    super::unavailable("mcp")
}
