//! Runs an agent's test cases, judges them and writes the reports.
//!
//! This crate serves the `holodeck` binary and has no stable API of its own.

mod checks;
#[doc(hidden)]
pub mod compare;
mod error;
mod input_files;
mod metrics;
mod models;
mod plan;
mod repeats;
mod report;
mod result;
mod run;
#[cfg(test)]
mod sample;
mod selection;
mod shard;
mod stats;
#[doc(hidden)]
pub mod stored;
mod suite;
mod summary;
mod text;
#[doc(hidden)]
pub mod viewer;

#[doc(hidden)]
pub use {
    error::RunError,
    metrics::{is_similarity, reads_ground_truth},
    models::{judge_for, user_model},
    report::{JsonReport, JunitReport, Listener, MarkdownReport, RunEvent, RunInfo, explain, is_device, wrong_runs},
    result::{CaseResult, Status},
    run::{Budget, ResumeError, RunOptions, Unfinished},
    selection::Selection,
    suite::{Suite, SuiteOptions, validate},
    summary::{Outcome, Summary},
    text::{counted, printable},
};
