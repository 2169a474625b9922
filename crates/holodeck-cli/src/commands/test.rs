mod watch;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use holodeck_core::{BackendSelector, Project};
use holodeck_eval::{
    Budget, RunError, RunOptions, Runner, Selection, Spending, Suite, SuiteOptions, Unfinished,
};
use holodeck_runtime::RecordingMode;

use super::old_reports::OldReports;
use crate::exit::{Exit, Failure};
use crate::flags::{AgentFlags, CaseFlags};
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

const MAX_REPEATS: i64 = 1000;

#[derive(Args)]
pub(crate) struct TestFlags {
    /// The agent file [default: agent.yaml]
    #[arg(value_name = "AGENT")]
    first_word: Option<PathBuf>,
    /// `test run AGENT` is another way to write `test AGENT`.
    #[arg(value_name = "AGENT", hide = true)]
    second_word: Option<PathBuf>,
    #[command(flatten)]
    cases: CaseFlags,
    /// Run these `variants` of the agent, and compare them with the first; `base` is the file as it stands, and `all` is each
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    variant: Vec<String>,
    /// Run each case N times, to tell flaky cases from sound ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_REPEATS))]
    repeat: Option<u32>,
    #[command(flatten)]
    share: ShardFlag,
    #[command(flatten)]
    run: RunFlags,
    /// Stop at the first case that fails or errors
    #[arg(long)]
    fail_fast: bool,
    /// Run again whenever a file that the run depends on changes, until Ctrl-C; a budget is for all the runs together
    #[arg(long, conflicts_with_all = ["resume", "shard", "force_ingest"])]
    watch: bool,

    #[command(flatten)]
    reports: super::reports::ReportFlags,
    #[command(flatten)]
    baseline: super::compare::BaselineFlags,
    #[command(flatten)]
    recording: RecordingFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

#[derive(Args)]
pub(super) struct ShardFlag {
    /// Run only share I of N of those cases; `holodeck merge` joins the shares
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub(super) shard: Option<(usize, usize)>,
}

/// What `test`, `test optimize` and `sweep` share.
#[derive(Args)]
pub(super) struct RunFlags {
    /// Go on with the agent's latest unfinished run
    #[arg(long)]
    pub(super) resume: bool,
    #[command(flatten)]
    pub(super) limits: LimitFlags,
}

/// What a command may spend, how much it does at once, and how long it waits.
#[derive(Args)]
pub(super) struct LimitFlags {
    /// Stop once the run's models have cost this much
    #[arg(long, value_name = "USD", value_parser = above_zero)]
    max_cost: Option<f64>,
    /// Stop once the run's models have used this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// How many cases run at once [default: up to 16, or 1 where they could disturb each other]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    parallel_test_cases: Option<u32>,
    /// The time limit of one turn
    #[arg(long, value_name = "SECONDS", value_parser = above_zero)]
    timeout: Option<f64>,
}

impl LimitFlags {
    pub(super) fn apply(&self, project: &mut Project, terminal: &Terminal) {
        let execution = &mut project.agent.execution;
        execution.llm_timeout = self.timeout.unwrap_or(execution.llm_timeout);
        execution.parallel_test_cases = self.parallel_test_cases.or(execution.parallel_test_cases);
        terminal.default_verbosity(execution.verbose, execution.quiet);
    }

    fn budget(&self) -> Budget {
        Budget {
            max_cost_usd: self.max_cost,
            max_tokens: self.max_tokens,
        }
    }

    pub(super) fn options(&self, terminal: &Terminal) -> RunOptions {
        let words = std::env::args_os().skip(1);
        RunOptions {
            budget: self.budget(),
            cli_args: words.map(|it| it.to_string_lossy().into_owned()).collect(),
            notices: terminal.notices(),
            ..RunOptions::default()
        }
    }
}

#[derive(Args)]
struct RecordingFlags {
    /// Keep the answers of models, judges and tools in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["replay", "live"])]
    record: Option<PathBuf>,
    /// Answer from this folder, with no key, network or tool server
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// Replay the cases whose recordings in this folder still fit, and record the rest
    #[arg(long, value_name = "DIR", conflicts_with_all = ["record", "replay", "live"])]
    update: Option<PathBuf>,
    /// With --replay: the part that is not replayed
    #[arg(long, value_name = "WHAT", requires = "replay")]
    live: Option<Live>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Live {
    /// Ask the real model and judges, and replay only the tools
    Model,
    /// Let a target run its real tools, and replay only the models
    Tools,
}

impl RecordingFlags {
    fn mode(&self) -> RecordingMode {
        match (self.record.clone(), self.replay.clone(), self.live) {
            (Some(folder), ..) => RecordingMode::Record(folder),
            (_, Some(folder), None) => RecordingMode::Replay(folder),
            (_, Some(folder), Some(Live::Model)) => RecordingMode::ReplayTools(folder),
            (_, Some(folder), Some(Live::Tools)) => RecordingMode::ReplayModels(folder),
            (None, None, _) => self
                .update
                .clone()
                .map_or(RecordingMode::Off, RecordingMode::Update),
        }
    }
}

fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or("write a number above 0")
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let (index, count) = text.split_once('/').unwrap_or_default();
    match (index.parse(), count.parse()) {
        (Ok(index), Ok(count)) if (1..=count).contains(&index) => Ok((index, count)),
        _ => Err("write I/N with I from 1 to N, such as 2/4"),
    }
}

pub(crate) fn run(
    flags: &TestFlags,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    if flags.watch {
        return watch::run(flags, selector, terminal);
    }
    let budget = flags.run.limits.budget();
    run_once(flags, budget, &Spending::default(), selector, terminal)
}

fn run_once(
    flags: &TestFlags,
    budget: Budget,
    spending: &Spending,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let old_reports = OldReports::of_this_command();
    let (path, variants) = flags.agent_and_variants()?;
    let mut projects = flags.agent.load_variants(path, &variants, terminal)?;
    for project in &mut projects {
        flags.run.limits.apply(project, terminal);
    }

    warn_of_idle_flags(flags, &projects, terminal);

    let notices = terminal.notices();
    let mut selection = Selection {
        shard: flags.share.shard,
        repeats: flags.repeat,
        ..flags.cases.selection()
    };
    let latest = || Unfinished::latest(&projects[0], flags.share.shard).map_err(RunError::Resume);
    let resumed = flags.run.resume.then(latest).transpose()?;
    if let Some(earlier) = &resumed {
        selection = selection.or(earlier.selection());
    }
    let options = SuiteOptions {
        selection,
        strict: flags.cases.strict,
        ingest: flags.agent.ingest(),
        recording: flags.recording.mode(),
        only_checks: false,
    };
    let names = Vec::from_iter(projects.iter().map(|project| project.variant.clone()));
    let suites = Suite::of_variants(projects, selector, &options, &notices)?;
    let exporting = crate::observe::for_agent(suites[0].project(), terminal)?;
    let telemetry = exporting.telemetry.clone();
    let inputs = Vec::from_iter(suites.iter().flat_map(Suite::input_files));
    let inputs = inputs.iter().map(PathBuf::as_path);
    let inputs: Vec<_> = inputs.chain(flags.baseline.path()).collect();
    let mut listeners = flags.reports.listeners(old_reports, &inputs, terminal)?;
    let (allow_unchecked, strict) = (flags.cases.allow_unchecked, flags.cases.strict);
    let baseline =
        flags
            .baseline
            .follow(&mut listeners, &names, allow_unchecked, strict, terminal)?;

    let summaries = run_interruptible(async |interrupt| {
        let options = RunOptions {
            fail_fast: flags.fail_fast,
            allow_unchecked,
            budget,
            interrupt,
            telemetry,
            ..flags.run.limits.options(terminal)
        };
        let runner = Runner::new(options)
            .with_listeners(listeners)
            .counting_in(spending);
        Ok(runner.run_variants(suites, selector, resumed).await?)
    })?;
    Ok(baseline.outcome(&summaries).into())
}

impl TestFlags {
    /// `--variant` takes the words after it, of which the last may be the agent file.
    fn agent_and_variants(&self) -> Result<(&Path, Vec<String>), Failure> {
        let is_file = |word: &&String| {
            let extension = Path::new(word).extension().unwrap_or_default();
            ["yaml", "yml"]
                .iter()
                .any(|it| extension.eq_ignore_ascii_case(it))
        };
        let (files, variants): (Vec<_>, Vec<_>) = self.variant.iter().partition(is_file);
        let first = self.first_word.iter().filter(|it| it.as_os_str() != "run");
        let words = first.chain(&self.second_word);
        let mut files = words
            .map(PathBuf::as_path)
            .chain(files.into_iter().map(Path::new));
        match (files.next(), files.next()) {
            (_, Some(_)) => Err(Failure::usage("`holodeck test` takes one agent file")),
            _ if variants.is_empty() && !self.variant.is_empty() => {
                Err(Failure::usage("--variant needs a name, or `all`"))
            }
            (file, None) => Ok((
                file.unwrap_or(Path::new("agent.yaml")),
                variants.into_iter().cloned().collect(),
            )),
        }
    }
}

fn warn_of_idle_flags(flags: &TestFlags, projects: &[Project], terminal: &Terminal) {
    let mode = flags.recording.mode();
    let running = projects.iter().filter(|_| !mode.replays_tools());
    let started = Vec::from_iter(running.flat_map(|project| project.agent.tools.clone()));
    flags.agent.warn_if_idle(&started, terminal);
    for (flag, is_given) in [
        ("--max-cost", flags.run.limits.max_cost.is_some()),
        ("--max-tokens", flags.run.limits.max_tokens.is_some()),
    ] {
        if is_given && mode.replays_models() {
            terminal.warn(&format!("`{flag}` has no effect: a replay calls no model"));
        }
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        let exit = match error {
            RunError::Load(error) => return error.into(),
            RunError::NoCases(_)
            | RunError::Resume(_)
            | RunError::Stored(_)
            | RunError::SameRecordings(..) => Exit::Usage,
            RunError::Start(ref error) | RunError::StartOfVariant(_, ref error)
                if error.is_config() =>
            {
                Exit::Usage
            }
            RunError::Start(_) | RunError::StartOfVariant(..) | RunError::Write(_) => Exit::Aborted,
            RunError::Interrupted => Exit::Interrupted,
        };
        Self::new(exit, error)
    }
}
