//! `holodeck compare`, and `holodeck test --baseline`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::{Args, ValueEnum};
use console::Style;
use holodeck_eval::compare::{Comparison, ComparisonFile, ComparisonFormat, Snapshot, Verdict};
use holodeck_eval::stored::StoredRun;
use holodeck_eval::{Listener, Outcome, RunEvent, Summary};

use super::reports::{is_markdown, refuse_overwriting};
use crate::exit::{Exit, Failure};
use crate::terminal::{Terminal, has_colour};

const EXIT_CODES: &str = "\
Exit codes:
  0  no significant regression, or too few runs to tell
  1  a significant regression
  2  bad usage, or a file is not a run
  3  the comparison could not be written
  4  the new run is not whole, or the runs share no case that both judged";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct CompareArgs {
    /// The earlier run: a JSON report or a saved run
    base: PathBuf,
    /// The run to judge
    new: PathBuf,
    /// Write the comparison to this file as well
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The format of that file, or else of standard output [default: markdown for .md, else json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
}

pub(crate) fn run(args: &CompareArgs, terminal: &Terminal) -> Result<Exit, Failure> {
    let aborted = |error| Failure::new(Exit::Aborted, error);
    let output = args.output.as_deref();
    refuse_overwriting(&[("--output", output)], &[&args.base, &args.new])?;
    if args.format.is_none() && output.is_some_and(|path| path.extension().is_some_and(|end| end == "html")) {
        let fix = "write .md or .json, or see the runs side by side with `holodeck test view`";
        return Err(Failure::new(Exit::Usage, format!("a comparison is not written as HTML; {fix}")));
    }
    let file = output.map(ComparisonFile::create).transpose().map_err(aborted)?;
    let comparison = Comparison::new(&read(&args.base)?, &read(&args.new)?);

    let format = match args.format {
        Some(Format::Markdown) => ComparisonFormat::Markdown,
        None if output.is_some_and(is_markdown) => ComparisonFormat::Markdown,
        Some(Format::Json) | None => ComparisonFormat::Json,
    };
    let written = match file {
        Some(file) => file.write(&comparison.render(format)).and_then(|()| show(&comparison, terminal)),
        None if args.format.is_some() => terminal.print(&comparison.render(format)),
        None => show(&comparison, terminal),
    };
    written.map_err(aborted)?;
    Ok(match comparison.verdict {
        Verdict::Regression => Exit::Failed,
        Verdict::NotComparable => Exit::Inconclusive,
        Verdict::Improvement | Verdict::NoSignificantChange | Verdict::TooFewRuns => Exit::Success,
    })
}

fn read(path: &Path) -> Result<Snapshot, Failure> {
    StoredRun::open(path).and_then(|run| Snapshot::of(&run)).map_err(|error| Failure::new(Exit::Usage, error))
}

fn show(comparison: &Comparison, terminal: &Terminal) -> io::Result<()> {
    let style = match comparison.verdict {
        Verdict::Regression => Style::new().red(),
        Verdict::Improvement | Verdict::NoSignificantChange => Style::new().green(),
        Verdict::TooFewRuns | Verdict::NotComparable => Style::new().yellow(),
    };
    let (words, reason) = comparison.headline();
    let words = style.bold().force_styling(has_colour(&io::stdout())).apply_to(words);
    terminal.print(&format!("{}\n{words}. {reason}\n", comparison.lines(terminal.is_verbose()).join("\n")))
}

#[derive(Args)]
pub(crate) struct BaselineFlags {
    /// Compare with this earlier run, whose cases then fail the run only by a significant regression
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
}

/// The run that a new one is held against, if there is one.
#[derive(Default)]
pub(crate) struct Baseline {
    outcome: Arc<OnceLock<Outcome>>,
}

impl BaselineFlags {
    /// The file, which no report may overwrite unread.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.baseline.as_deref()
    }

    /// Reads the baseline, and has it follow the run.
    pub(crate) fn follow(
        &self,
        listeners: &mut Vec<Box<dyn Listener>>,
        is_strict: bool,
        terminal: &Terminal,
    ) -> Result<Baseline, Failure> {
        let baseline = Baseline::default();
        if let Some(path) = self.path() {
            let (outcome, terminal) = (baseline.outcome.clone(), terminal.clone());
            listeners.push(Box::new(Follower {
                base: read(path)?,
                new: Snapshot::default(),
                is_strict,
                outcome,
                terminal,
            }));
        }
        Ok(baseline)
    }
}

impl Baseline {
    /// What the finished run comes to.
    pub(crate) fn outcome(&self, summary: &Summary) -> Outcome {
        self.outcome.get().copied().unwrap_or_else(|| summary.outcome())
    }
}

struct Follower {
    base: Snapshot,
    new: Snapshot,
    is_strict: bool,
    outcome: Arc<OnceLock<Outcome>>,
    terminal: Terminal,
}

impl Listener for Follower {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        self.new.hear(event);
        let RunEvent::Finished(summary) = event else { return Ok(()) };
        let (comparison, outcome) = Comparison::against_baseline(&self.base, &self.new, summary, self.is_strict);
        self.outcome.get_or_init(|| outcome);
        show(&comparison, &self.terminal)
    }
}
