//! The one run loop, and the sources of results that it drives.

mod backlog;
mod case;
mod dispatch;
mod journal;
mod live;
mod meter;
mod metered;
mod offered;
mod rescore;
mod resume;
mod source;
mod start;
mod sweep;
mod trace;
mod trial;
mod update;
mod width;
mod world;

use std::sync::Arc;

use holodeck_core::{BackendSelector, CancellationToken, Notices};
use holodeck_telemetry::Telemetry;

use self::dispatch::Dispatcher;
pub(crate) use self::journal::Journal;
pub use self::meter::{Budget, Spending};
pub(crate) use self::meter::{Meter, Spent};
pub(crate) use self::metered::metered;
pub use self::resume::{ResumeError, Unfinished};
pub(crate) use self::resume::{damaged, last_unfinished, warn_of_lost_flags};
pub(crate) use self::source::Source;
pub use self::sweep::SweepOptions;
pub(crate) use self::width::{WIDEST, any_is_serial};
use crate::error::RunError;
use crate::report::{Listener, Listeners};
use crate::stored::{Shards, StoredRun};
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

/// Gets a result for each case, and tells its listeners of them in file order. It never prints.
///
/// ```
/// use holodeck_core::{Environment, Notices, Project};
/// use holodeck_eval::{Outcome, RunEvent, RunOptions, Runner, Suite, SuiteOptions};
/// # use holodeck_core::*;
/// # struct Echo;
/// # #[async_trait]
/// # impl ChatModel for Echo {
/// #     fn capabilities(&self) -> Capabilities { Capabilities::default() }
/// #     async fn complete(&self, request: ModelRequest<'_>, _: &TurnContext) -> Result<ModelReply, BackendError> {
/// #         Ok(ModelReply::new(format!("{:?}", request.messages), Vec::new()))
/// #     }
/// # }
/// # #[async_trait]
/// # impl BackendFactory for Echo {
/// #     async fn create(&self, config: &BackendConfig) -> Result<std::sync::Arc<dyn AgentBackend>, BackendError> {
/// #         Ok(std::sync::Arc::new(ToolLoop::new(Echo, config)))
/// #     }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("agent.yaml");
/// # let cases = "test_cases: [{input: Hello, assert: [contains: Hello]}]";
/// # std::fs::write(&path, format!("name: a\nmodel: {{provider: echo, name: a}}\ninstructions: {{inline: Echo.}}\n{cases}"))?;
/// let selector = BackendSelector::new().with("echo", Echo);
/// let project = Project::load(&path, Environment::default())?;
/// let suite = Suite::new(project, &selector, SuiteOptions::default(), &Notices::default())?;
///
/// let show = |event: &RunEvent<'_>| {
///     if let RunEvent::Case { result, .. } = event {
///         println!("{}: {:?}", result.label(), result.status);
///     }
///     Ok(())
/// };
/// let summary = Runner::new(RunOptions::default()).with_listener(show).run(suite, &selector).await?;
/// assert_eq!(summary.outcome(), Outcome::Passed);
/// # Ok(())
/// # }
/// ```
pub struct Runner {
    options: RunOptions,
    listeners: Listeners,
    spending: Spending,
}

impl Runner {
    /// A runner with no listeners.
    pub fn new(options: RunOptions) -> Self {
        Self {
            options,
            listeners: Listeners::default(),
            spending: Spending::default(),
        }
    }

    /// Keeps count in `spending` of what a live run spends.
    #[doc(hidden)]
    #[must_use]
    pub fn counting_in(mut self, spending: &Spending) -> Self {
        self.spending = spending.clone();
        self
    }

    /// Tells `listener` of each event, after those that were added before it.
    #[must_use]
    pub fn with_listener(self, listener: impl Listener + 'static) -> Self {
        self.with_listeners(vec![Box::new(listener)])
    }

    /// [`with_listener`](Self::with_listener), for several.
    #[must_use]
    pub fn with_listeners(mut self, listeners: Vec<Box<dyn Listener>>) -> Self {
        self.listeners.all.extend(listeners);
        self
    }

    /// Starts the agent, runs the suite's cases, and stops the agent again. The run is saved
    /// under `results/` beside the agent file.
    pub async fn run(self, suite: Suite, selector: &BackendSelector) -> Result<Summary, RunError> {
        let summaries = self.run_variants(vec![suite], selector, None).await?;
        Ok(summaries.into_iter().next().unwrap_or_default())
    }

    /// [`run`](Self::run), for the variants of one agent, interleaved and under one budget.
    /// With a run to resume, only the cases that it lacks are run.
    #[doc(hidden)]
    pub async fn run_variants(
        self,
        suites: Vec<Suite>,
        selector: &BackendSelector,
        resumed: Option<Unfinished>,
    ) -> Result<Vec<Summary>, RunError> {
        // Unboxed, the future is nested too deeply for a caller's default recursion limit.
        Box::pin(start::run(self, suites, selector, resumed)).await
    }

    /// Puts the transcripts of each run to its suite's checks. Only judges and graders are started,
    /// and nothing is saved.
    #[doc(hidden)]
    pub async fn rescore(
        self,
        runs: Vec<(Suite, StoredRun)>,
        selector: &BackendSelector,
    ) -> Result<Vec<Summary>, RunError> {
        rescore::run(self, runs, selector).await
    }

    /// Reports the shards of each variant as the one run that they make.
    #[doc(hidden)]
    pub async fn merge(self, variants: Vec<Shards>) -> Result<Vec<Summary>, RunError> {
        let sources = variants.into_iter().map(|shards| {
            let info = shards.info();
            (Arc::new(shards) as Arc<dyn Source>, info)
        });
        Dispatcher::of_variants(self, sources.collect(), None)
            .run_all()
            .await
    }
}
