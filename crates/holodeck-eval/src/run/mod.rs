//! Runs a suite.

mod backlog;
mod case;
mod dispatch;
mod journal;
mod meter;
mod metered;
mod rescore;
mod resume;
mod trace;
mod trial;
mod verdict;

use std::io;
use std::sync::Arc;

use holodeck_core::{BackendSelector, CancellationToken, Notices};
use holodeck_runtime::Catalog;
use holodeck_telemetry::Telemetry;

use self::dispatch::Dispatcher;
use self::journal::{Header, Journal};
pub use self::meter::Budget;
pub use self::resume::{ResumeError, Unfinished};
use self::trial::Stage;
use crate::error::RunError;
use crate::report::{Audience, Listener, RunEvent, RunInfo, SavedRun};
use crate::result::label;
use crate::selection::inputs;
use crate::suite::Suite;
use crate::summary::Summary;

/// How to run a suite.
#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// Stop at the first case that fails or errors.
    pub fail_fast: bool,
    /// A case with no check does not make the run inconclusive.
    pub allow_unchecked: bool,
    /// Stop once this much is spent.
    pub budget: Budget,
    /// The command line, for the saved run.
    pub cli_args: Vec<String>,
    /// Stops the run. Finished cases are kept.
    pub interrupt: CancellationToken,
    /// Where warnings and progress go.
    pub notices: Notices,
    /// Where spans, measurements and scores go.
    pub telemetry: Telemetry,
}

impl Suite {
    /// Starts the agent, runs the chosen cases that `resumed` lacks, and stops the agent
    /// again. The run is saved under `results/` beside the agent file.
    pub async fn run(
        self,
        selector: &BackendSelector,
        options: &RunOptions,
        resumed: Option<Unfinished>,
        listeners: Vec<Box<dyn Listener>>,
    ) -> Result<Summary, RunError> {
        let mut info = RunInfo::new(&self.project, self.chosen.len());
        (info.repeats, info.shard) = (self.scope.repeats(), self.shard.clone());
        info.selection = self.scope.redacted(self.project.redactor());
        self.recording.name().clone_into(&mut info.calls);
        info.identity = Some(self.identity.clone());
        let header = Header::of(&self, &info, &options.cli_args);
        if let Some(earlier) = &resumed {
            earlier.continue_as(&self, &header, &mut info)?;
            let warn = |flag| {
                options.notices.warn(format!("the run began with {flag}, which holds only if it is given again"))
            };
            earlier.lost_flags(&header).into_iter().for_each(warn);
        }

        let stage = Arc::new(Stage::start(self, selector, options).await?);
        let running = async {
            let Stage { suite, runtime, .. } = &*stage;
            if Catalog::declared(&suite.project.agent, selector).is_partial() {
                suite.review_again(runtime.catalog(), &options.notices)?;
            }
            info.tools = runtime.catalog().known(suite.project.redactor());
            let is_resumed = resumed.is_some();
            let (journal, saved) = open_files(suite, &mut info, &header, resumed, &options.notices)?;
            // First, so that it is on disk by the time that the terminal says so.
            let saved = saved.map(|saved| Box::new(saved) as Box<dyn Listener>);
            let mut audience = Audience::new(saved.into_iter().chain(listeners).collect());
            audience.tell(&RunEvent::Started(&info));
            let mut dispatcher = Dispatcher::new(&stage, options, journal, audience);
            if is_resumed {
                let (kept, all) = (dispatcher.restore()?, info.total * info.repeats as usize);
                options
                    .notices
                    .warn(format!("resuming the run of {}, which has {kept} of {all} results", info.timestamp));
            }
            let summary = dispatcher.run().await?;
            // What the earlier part of a resumed run called is not known.
            if !is_resumed && summary.not_run == 0 && !summary.is_empty_shard {
                for (index, tool) in runtime.idle_mocks() {
                    options.notices.warn(format!("`mocks[{index}]`, a mock of `{tool}`, answered no call in this run"));
                }
            }
            Ok(summary)
        };
        let result = running.await;
        stage.shutdown().await;
        result
    }

    fn label_at(&self, position: usize) -> String {
        let index = self.chosen[position];
        let case = &self.cases[index];
        let redacted = |text| self.project.redactor().text(text);
        label(&redacted(&self.ids[index]), case.name.is_some(), &redacted(inputs(case).next().unwrap_or_default()))
    }
}

/// A folder that cannot be written to does not stop a new run, which is then not saved.
fn open_files(
    suite: &Suite,
    info: &mut RunInfo,
    header: &Header,
    resumed: Option<Unfinished>,
    notices: &Notices,
) -> io::Result<(Journal, Option<SavedRun>)> {
    let (journal, cli_args) = match resumed {
        Some(Unfinished { journal, header, .. }) => {
            info.timestamp = header.timestamp;
            (journal, header.cli_args)
        }
        None => match SavedRun::reserve(&suite.project, info) {
            Ok(reserved) => (Journal::start(reserved, header)?, header.cli_args.clone()),
            Err(error) => {
                notices.warn(format!("this run is not saved: {error}"));
                (Journal::temporary()?, Vec::new())
            }
        },
    };
    let saved =
        journal.path().map(|path| SavedRun::beside(path, &suite.project, &suite.cases, &cli_args)).transpose()?;
    info.saved_as = saved.as_ref().map(|saved| saved.path().to_owned());
    Ok((journal, saved))
}
