//! Runs an agent's test cases, judges them and writes the reports.
//!
//! [`Runner`] is the way in. What is not shown here serves the `holodeck` binary, and may change.

mod attached;
#[doc(hidden)]
pub mod calibrate;
mod checks;
#[doc(hidden)]
pub mod compare;
#[doc(hidden)]
pub mod drafts;
mod error;
mod input_files;
mod latencies;
mod metrics;
mod models;
#[doc(hidden)]
pub mod optimize;
mod plan;
mod redact;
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
#[doc(hidden)]
pub mod sweep;
mod swept;
mod text;
mod variant;
#[doc(hidden)]
pub mod viewer;
mod world;

pub use compare::Table;
pub use error::RunError;
pub use report::{JsonReport, JunitReport, Listener, MarkdownReport, RunEvent, RunInfo};
pub use result::{CaseResult, Status};
pub use run::{Budget, RunOptions, Runner};
pub use selection::Selection;
pub use suite::{Suite, SuiteOptions};
pub use summary::{Outcome, Summary};
pub use variant::Variant;
#[doc(hidden)]
pub use {
    metrics::is_similarity,
    models::{judge_for, user_model},
    report::{ShownDiffs, explain, is_device, wrong_runs},
    run::{ResumeError, Spending, SweepOptions, Unfinished},
    suite::validate,
    text::{aligned, ascii_words, counted, printable},
};
