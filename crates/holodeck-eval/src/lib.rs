//! Runs an agent's test cases, judges them and writes the reports.
//!
//! This crate serves the `holodeck` binary and has no stable API of its own.

mod checks;
#[doc(hidden)]
pub mod compare;
mod fingerprint;
mod metrics;
mod models;
mod plan;
mod repeats;
mod report;
mod result;
mod run;
mod selection;
mod shard;
mod stats;
#[doc(hidden)]
pub mod stored;
mod suite;
mod summary;
#[doc(hidden)]
pub mod viewer;

#[doc(hidden)]
pub use {
    models::judge_for,
    report::{JsonReport, JunitReport, Listener, MarkdownReport, RunEvent, RunInfo, explain, printable, wrong_runs},
    result::{CaseResult, Status},
    run::{Budget, RunError, RunOptions, Unfinished},
    selection::Selection,
    suite::{Suite, SuiteOptions, validate},
    summary::{Outcome, Summary},
};
