//! `record` and `replay`: a folder with a file for each request and its answer.

mod entry;
mod record;
mod replay;

pub(super) use record::Record;
pub(super) use replay::Replay;
