//! The event stream of a run, and the listeners that write it down.

mod explain;
mod json;
mod junit;
mod listeners;
mod markdown;
mod output;
mod saved;
mod shown_diffs;

use std::io;
use std::path::PathBuf;

use holodeck_runtime::identity::Identity;
use holodeck_runtime::{KnownTool, python_repr};

pub(crate) use explain::headline;
pub use explain::{explain, wrong_runs};
pub use json::JsonReport;
pub use junit::JunitReport;
pub(crate) use listeners::Listeners;
pub use markdown::MarkdownReport;
pub(crate) use markdown::{cell, plain, table};
pub use output::is_device;
pub(crate) use output::{Output, naming};
pub(crate) use saved::{SavedRun, results_folder};
pub use shown_diffs::ShownDiffs;

use crate::compare::Table;
use crate::result::CaseResult;
use crate::selection::Selection;
use crate::suite::Suite;
use crate::summary::Summary;
use crate::text::counted;
use crate::variant::Variant;

/// The version of reports, saved runs and journals.
pub(crate) const FORMAT_VERSION: u32 = 2;
/// That of a report or a saved run in which an attachment refers to an earlier one.
pub(crate) const NEWEST_VERSION: u32 = 3;
const HOLODECK_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Something that follows a run.
pub trait Listener {
    /// Hears one event. After an error it hears no more, and the run stops.
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()>;
}

impl<F: FnMut(&RunEvent<'_>) -> io::Result<()>> Listener for F {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        self(event)
    }
}

/// What happens in a run. No event holds a secret. A run of several variants tells of each in
/// turn, from `Started` to `Finished`.
#[derive(Debug)]
pub enum RunEvent<'a> {
    /// The agent is ready.
    Started(&'a RunInfo),
    /// Some case has finished; these are the totals so far, of all variants.
    Progress(&'a Summary),
    /// The next result in file order.
    Case {
        /// Its place among the chosen cases, from 0.
        position: usize,
        /// What became of it.
        result: &'a CaseResult,
    },
    /// The next case in file order did not finish.
    NotRun {
        /// Its name in reports.
        label: &'a str,
        /// `--fail-fast` stopped the run, rather than a signal or a fault.
        by_choice: bool,
    },
    /// Every case has been reported.
    Finished(&'a Summary),
    /// Every variant has been reported, and there were several.
    Compared(&'a Table),
}

/// What is known when a run starts.
#[derive(Debug, Clone, Default)]
pub struct RunInfo {
    /// The agent's name.
    pub agent_name: String,
    /// The model, as `provider/name`, or the target.
    pub model: String,
    /// The number of chosen cases.
    pub total: usize,
    /// Where the run will be saved.
    pub saved_as: Option<PathBuf>,
    /// How often each case runs.
    pub repeats: u32,
    /// Which variant of the agent it is, if one was asked for.
    pub variant: Option<Variant>,
    /// In a live sweep, how many of the `total` are first runs.
    #[doc(hidden)]
    pub first_runs: usize,
    /// Where a sweep's findings will be written.
    #[doc(hidden)]
    pub findings: Option<PathBuf>,
    /// The filters, tags and limit that chose the cases.
    pub(crate) selection: Selection,
    pub(crate) shard: Option<crate::shard::Shard>,
    /// Those that the agent had, if all were known.
    pub(crate) tools: Option<Vec<KnownTool>>,
    /// Whether calls were live, recorded or replayed.
    pub(crate) calls: String,
    /// `None` in a run of format 1.
    pub(crate) identity: Option<Identity>,
    pub(crate) agent_path: String,
    pub(crate) timestamp: String,
    pub(crate) execution: String,
}

impl RunInfo {
    pub(crate) fn of(suite: &Suite) -> Self {
        let Suite {
            project, options, ..
        } = suite;
        let agent = &project.agent;
        let redacted = |text: &str| project.redactor().text(text).into_owned();
        Self {
            variant: Variant::of(project, &saved::prompt_version(&project.prompt)),
            agent_name: redacted(&agent.name),
            model: redacted(&agent.label()),
            total: suite.chosen.len(),
            repeats: options.selection.repeats(),
            selection: options.selection.redacted(project.redactor()),
            shard: suite.shard.clone(),
            identity: Some(suite.identity.clone()),
            calls: options.recording.name().to_owned(),
            agent_path: project.path.display().to_string(),
            timestamp: now(),
            execution: redacted(&python_repr(&serde_json::json!(agent.execution))),
            ..Self::default()
        }
    }

    /// Whether other variants ran with it, so that [`RunEvent::Compared`] ends the run.
    pub fn is_one_of_several(&self) -> bool {
        self.variant.as_ref().is_some_and(|it| it.count > 1)
    }

    /// The agent's name, and that of its variant.
    pub fn title(&self) -> String {
        match &self.variant {
            Some(variant) => format!("{} ({})", self.agent_name, variant.name),
            None => self.agent_name.clone(),
        }
    }

    /// Whether the run is a sweep.
    #[doc(hidden)]
    pub fn is_sweep(&self) -> bool {
        self.selection.sweep.is_some()
    }

    /// Such as `replayed`, if some answers were not live.
    pub(crate) fn replay_note(&self) -> Option<&str> {
        self.calls.ends_with("replayed").then_some(&*self.calls)
    }

    /// How much is run, such as `4 cases, 5 runs each (shard 2/3 of 12 cases)`.
    pub fn extent(&self) -> String {
        let mut text = counted(self.total, "case");
        text.extend((self.repeats > 1).then(|| format!(", {} runs each", self.repeats)));
        text.extend(self.replay_note().map(|note| format!(", {note}")));
        if let Some(shard) = &self.shard {
            text += &format!(
                " (shard {}/{} of {})",
                shard.index,
                shard.count,
                counted(shard.total_cases, "case")
            );
        }
        text
    }
}

pub(crate) fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, false)
}
