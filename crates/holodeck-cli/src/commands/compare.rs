//! `holodeck compare`, and `--baseline` on `test` and `merge`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::{Args, ValueEnum};
use console::Style;
use holodeck_eval::compare::{Comparison, ComparisonFile, ComparisonFormat, Gate, Snapshot, Tone};
use holodeck_eval::stored::StoredRun;
use holodeck_eval::{Listener, Outcome, RunEvent, Summary};

use super::reports::{is_markdown, refuse_overwriting};
use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

const EXIT_CODES: &str = "\
Exit codes:
  0  nothing is known to be worse
  1  a regression, or a failure that the base run does not excuse
  2  bad usage, or a file is not a run
  3  an outage or a budget cut the new run short, or the comparison could not be written
  4  the runs cannot tell, or cases or checks were dropped";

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
    #[command(flatten)]
    gate: GateFlags,
    /// Let a case with no check leave the exit code at 0
    #[arg(long)]
    allow_unchecked: bool,
    /// Exit 4 if a case got worse, and had too few runs to tell that from chance
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
struct GateFlags {
    /// Exit 4 after a net drop, unless a drop of this many percentage points is ruled out [default: 15]
    #[arg(long, value_name = "POINTS", value_parser = points)]
    margin: Option<f64>,
    /// Accept a drop that there are too few runs to judge
    #[arg(long)]
    allow_inconclusive: bool,
    /// Accept that cases or checks of the earlier run are gone
    #[arg(long)]
    allow_dropped: bool,
}

impl GateFlags {
    fn gate(&self, allow_unchecked: bool, strict: bool) -> Gate {
        Gate {
            margin: self.margin.unwrap_or(Gate::default().margin),
            allow_inconclusive: self.allow_inconclusive,
            allow_dropped: self.allow_dropped,
            allow_unchecked,
            strict,
        }
    }
}

fn points(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|points| (0.0..=100.0).contains(points))
        .ok_or("write points from 0 to 100, such as 10")
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
}

pub(crate) fn run(args: &CompareArgs, terminal: &Terminal) -> Result<Exit, Failure> {
    let output = args.output.as_deref();
    refuse_overwriting(&[("--output", output)], &[&args.base, &args.new])?;
    let is_html = output.and_then(Path::extension) == Some("html".as_ref());
    if args.format.is_none() && is_html {
        let fix = "write .md or .json, or see the runs side by side with `holodeck test view`";
        return Err(Failure::usage(format!(
            "a comparison is not written as HTML; {fix}"
        )));
    }
    let file = output
        .map(ComparisonFile::create)
        .transpose()
        .map_err(Failure::aborted)?;
    let gate = args.gate.gate(args.allow_unchecked, args.strict);
    let comparison = Comparison::new(&read(&args.base)?, &read(&args.new)?, gate);

    let format = match args.format {
        Some(Format::Markdown) => ComparisonFormat::Markdown,
        None if output.is_some_and(is_markdown) => ComparisonFormat::Markdown,
        Some(Format::Json) | None => ComparisonFormat::Json,
    };
    let written = match file {
        Some(file) => file
            .write(&comparison.render(format))
            .and_then(|()| show(&comparison, terminal)),
        None if args.format.is_some() => terminal.print(&comparison.render(format)),
        None => show(&comparison, terminal),
    };
    written.map_err(Failure::aborted)?;
    Ok(comparison.outcome().into())
}

fn read(path: &Path) -> Result<Snapshot, Failure> {
    let run = StoredRun::open(path).map_err(Failure::usage)?;
    Snapshot::of(&run).map_err(Failure::usage)
}

fn show(comparison: &Comparison, terminal: &Terminal) -> io::Result<()> {
    let style = match comparison.tone() {
        Tone::Good => Style::new().green(),
        Tone::Doubtful => Style::new().yellow(),
        Tone::Bad => Style::new().red(),
    };
    let mut lines = comparison.lines(terminal.is_verbose());
    for (title, reason) in comparison.headlines() {
        lines.push(format!(
            "{}. {reason}",
            style.clone().bold().apply_to(title)
        ));
    }
    terminal.print(&(lines.join("\n") + "\n"))
}

#[derive(Args)]
pub(crate) struct BaselineFlags {
    /// Judge the run against this earlier one, as `holodeck compare` does
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    gate: GateFlags,
}

/// The outcome of the comparison with a baseline, once the run has finished.
#[derive(Clone, Default)]
pub(crate) struct Baseline(Arc<OnceLock<Outcome>>);

impl BaselineFlags {
    /// The file, which no report may overwrite unread.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.baseline.as_deref()
    }

    /// Reads the baseline, and adds the listener that compares the run with it.
    pub(crate) fn follow(
        &self,
        listeners: &mut Vec<Box<dyn Listener>>,
        allow_unchecked: bool,
        strict: bool,
        terminal: &Terminal,
    ) -> Result<Baseline, Failure> {
        let baseline = Baseline::default();
        if let Some(path) = self.path() {
            listeners.push(Box::new(Comparer {
                base: read(path)?,
                new: Snapshot::default(),
                gate: self.gate.gate(allow_unchecked, strict),
                outcome: baseline.clone(),
                terminal: terminal.clone(),
            }));
            return Ok(baseline);
        }
        for (flag, is_given) in [
            ("--margin", self.gate.margin.is_some()),
            ("--allow-inconclusive", self.gate.allow_inconclusive),
            ("--allow-dropped", self.gate.allow_dropped),
        ] {
            if is_given {
                terminal.warn(&format!("`{flag}` has no effect without --baseline"));
            }
        }
        Ok(baseline)
    }
}

impl Baseline {
    /// What the finished run comes to.
    pub(crate) fn outcome(&self, summary: &Summary) -> Outcome {
        match self.0.get() {
            Some(outcome) if !summary.interrupted => *outcome,
            _ => summary.outcome(),
        }
    }
}

struct Comparer {
    base: Snapshot,
    new: Snapshot,
    gate: Gate,
    outcome: Baseline,
    terminal: Terminal,
}

impl Listener for Comparer {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        self.new.update(event);
        let RunEvent::Finished(_) = event else {
            return Ok(());
        };
        let comparison = Comparison::new(&self.base, &self.new, self.gate);
        self.outcome.0.get_or_init(|| comparison.outcome());
        show(&comparison, &self.terminal)
    }
}
