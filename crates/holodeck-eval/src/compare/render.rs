//! A comparison as text, Markdown and JSON.

use std::io;
use std::path::Path;

use serde_json::json;

use super::gate::Kind;
use super::notes::p_text;
use super::snapshot::Source;
use super::{Change, ChangedCase, Comparison, LoneCase, Rate, Verdict};
use crate::report::{Output, cell, table};
use crate::result::Status;
use crate::stats::{Passes, percent};
use crate::summary::Outcome;
use crate::text::{counted, printable, shortened};

const FORMAT_VERSION: u32 = 2;
/// These keep the Markdown within the 65,536 characters of a comment on GitHub.
pub(super) const MAX_ROWS: usize = 20;
pub(super) const MAX_TEXT_CHARS: usize = 90;
const MAX_CASES_NAMED: usize = 3;

/// How to write a comparison down.
#[derive(Debug, Clone, Copy)]
pub enum ComparisonFormat {
    /// Every case, for programs.
    Json,
    /// Short enough for a pull request.
    Markdown,
}

/// The colour of a comparison's headline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// Green.
    Good,
    /// Yellow.
    Doubtful,
    /// Red.
    Bad,
}

/// A file that will hold a comparison.
pub struct ComparisonFile(Output);

impl ComparisonFile {
    /// Removes an older file, which could be taken for this comparison if that is never made.
    pub fn create(path: &Path) -> io::Result<Self> {
        let output = Output::create(path)?;
        output.remove_old().map(|()| Self(output))
    }

    /// Writes all of `text`, or none of it.
    pub fn write(mut self, text: &str) -> io::Result<()> {
        self.0.finish(text)
    }
}

/// One of the lists of cases.
struct List<'a> {
    title: &'static str,
    length: usize,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    label: &'a str,
    passes: String,
    problem: Option<String>,
}

impl Comparison {
    /// Each reason why it does not pass, the gravest first, or else the verdict. Each is a title,
    /// and sentences that are safe to print.
    pub fn headlines(&self) -> Vec<(&'static str, String)> {
        self.headlines_with(|label| {
            printable(&shortened(label, MAX_TEXT_CHARS), false).into_owned()
        })
    }

    pub(crate) fn headlines_with(
        &self,
        quote: impl Fn(&str) -> String,
    ) -> Vec<(&'static str, String)> {
        if self.findings.is_empty() {
            let title = match self.verdict {
                Verdict::Regression => Kind::Regression.title(),
                Verdict::Improvement => "Improvement",
                Verdict::NoSignificantChange => "No significant change",
                Verdict::TooFewRuns => Kind::TooFewRuns.title(),
                Verdict::NotComparable => Kind::NotComparable.title(),
            };
            return vec![(title, self.reason.clone())];
        }
        let headlines = self.findings.iter().map(|finding| {
            let mut named: Vec<_> = finding
                .cases
                .iter()
                .take(MAX_CASES_NAMED)
                .map(|label| quote(label))
                .collect();
            let more = finding.cases.len() - named.len();
            named.extend((more > 0).then(|| format!("and {more} more")));
            let cases = if named.is_empty() {
                String::new()
            } else {
                format!(" ({})", named.join(", "))
            };
            (finding.kind.title(), format!("{}{cases}", finding.reason))
        });
        headlines.collect()
    }

    /// How to colour it. It is never good unless it exits 0.
    pub fn tone(&self) -> Tone {
        match self.outcome() {
            Outcome::Failed => Tone::Bad,
            Outcome::Passed if self.verdict != Verdict::TooFewRuns => Tone::Good,
            _ => Tone::Doubtful,
        }
    }

    /// All but the headlines, in lines that are safe to print. Lists are cut unless `is_full`.
    pub fn lines(&self, is_full: bool) -> Vec<String> {
        let mut lines = vec![format!("Base: {}", describe(&self.base, str::to_owned))];
        lines.push(format!("New:  {}", describe(&self.new, str::to_owned)));
        lines.push(format!("{} paired", counted(self.paired, "case")));
        lines.extend(
            self.measures()
                .map(|[name, base, new, change]| format!("  {name}: {base} -> {new}, {change}")),
        );
        for List {
            title,
            length,
            rows,
        } in self.lists(if is_full { usize::MAX } else { MAX_ROWS })
        {
            lines.push(format!("{title} ({length})"));
            for Row {
                label,
                passes,
                problem,
            } in &rows
            {
                lines.push(format!("  - {label}: {passes}"));
                lines.extend(
                    problem
                        .as_ref()
                        .map(|problem| format!("      why: {problem}")),
                );
            }
            lines.extend(
                (length > rows.len())
                    .then(|| format!("  and {} more; --verbose shows them", length - rows.len())),
            );
        }
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        lines
            .iter()
            .map(|line| printable(line, false).into_owned())
            .collect()
    }

    /// The whole comparison as a document.
    pub fn render(&self, format: ComparisonFormat) -> String {
        match format {
            ComparisonFormat::Markdown => self.markdown(),
            ComparisonFormat::Json => {
                let mut document = json!(self);
                document["passed"] = self.findings.is_empty().into();
                document["format_version"] = FORMAT_VERSION.into();
                format!("{document:#}\n")
            }
        }
    }

    fn markdown(&self) -> String {
        // As code, where no link or mention is live.
        let code = |text: &str| cell(&shortened(&printable(text, false), MAX_TEXT_CHARS));
        let mark = match self.tone() {
            Tone::Good => "✅",
            Tone::Doubtful => "⚠️",
            Tone::Bad => "❌",
        };
        let headlines =
            self.headlines_with(code)
                .into_iter()
                .enumerate()
                .map(|(index, (title, reason))| match index {
                    0 => format!("## {mark} HoloDeck: {title}\n\n{reason}"),
                    _ => format!("**{title}.** {reason}"),
                });
        let mut blocks: Vec<_> = headlines.collect();
        blocks.extend(self.notes.iter().map(|note| format!("> {note}")));
        let paired = format!("{} paired", counted(self.paired, "case"));
        blocks.extend(table(
            &[&paired, "Base", "New", "Change"],
            self.measures().map(|cells| cells.join(" | ")),
        ));
        for List {
            title,
            length,
            rows,
        } in self.lists(MAX_ROWS)
        {
            blocks.push(format!("### {title} ({length})"));
            let has_problems = rows.iter().any(|row| row.problem.is_some());
            let columns = 2 + usize::from(has_problems);
            let cells = rows.iter().map(
                |Row {
                     label,
                     passes,
                     problem,
                 }| {
                    [
                        code(label),
                        passes.replace("->", "→"),
                        problem.as_deref().map(code).unwrap_or_default(),
                    ][..columns]
                        .join(" | ")
                },
            );
            blocks.extend(table(&["Case", "Result", "Why"][..columns], cells));
            blocks.extend(
                (length > rows.len()).then(|| format!("And {} more.", length - rows.len())),
            );
        }
        blocks.push(format!(
            "- **Base:** {}\n- **New:** {}",
            describe(&self.base, code),
            describe(&self.new, code)
        ));
        blocks.join("\n\n") + "\n"
    }

    /// Each measure's name, base, new value and change.
    pub(crate) fn measures(&self) -> impl Iterator<Item = [String; 4]> {
        let rate =
            |Rate {
                 rate,
                 interval: [low, high],
             }| format!("{} ({} to {})", percent(rate), percent(low), percent(high));
        let pass_rate = self.pass_rate.map(|Change { base, new }| {
            let change = format!("{:+.1} points", tenths(100.0 * (new.rate - base.rate)));
            ["Pass rate".to_owned(), rate(base), rate(new), change]
        });
        let amounts = [
            amount("Tokens per run", self.tokens, |tokens| {
                format!("{tokens:.0}")
            }),
            amount("Cost per run", self.cost_usd, |cost| format!("${cost:.6}")),
            amount("Time per run", self.time_ms, |time| {
                format!("{:.2}s", time / 1e3)
            }),
        ];
        [pass_rate].into_iter().chain(amounts).flatten()
    }

    fn lists(&self, limit: usize) -> impl Iterator<Item = List<'_>> {
        let changed = [
            ("Worse", &self.worse, true),
            ("Better", &self.better, false),
        ]
        .map(|(title, cases, says_why)| {
            let rows = cases
                .iter()
                .take(limit)
                .map(|case| changed_row(case, says_why));
            List {
                title,
                length: cases.len(),
                rows: rows.collect(),
            }
        });
        let lone = [
            ("Added", &self.added),
            ("Dropped", &self.dropped),
            ("Unchecked in either run", &self.unchecked),
            ("Skipped in either run", &self.skipped),
            ("Not judged in either run", &self.unjudged),
        ];
        let lone = lone.map(|(title, cases)| List {
            title,
            length: cases.len(),
            rows: cases.iter().take(limit).map(lone_row).collect(),
        });
        let rows = self.dropped_checks.iter().take(limit).map(|case| Row {
            label: &case.label,
            passes: counted(case.checks.len(), "check"),
            problem: Some(format!("it lacks {}", case.checks.join(", "))),
        });
        let checks = List {
            title: "Dropped checks",
            length: self.dropped_checks.len(),
            rows: rows.collect(),
        };
        changed
            .into_iter()
            .chain(lone)
            .chain([checks])
            .filter(|list| list.length > 0)
    }
}

fn changed_row(case: &ChangedCase, says_why: bool) -> Row<'_> {
    let mut passes = format!(
        "{} -> {}",
        fraction(case.pair.base),
        fraction(case.pair.new)
    );
    passes.extend(
        case.significant
            .then(|| format!(", significant ({})", p_text(case.p_value))),
    );
    Row {
        label: &case.label,
        passes,
        problem: case.problem.clone().filter(|_| says_why),
    }
}

fn lone_row(case: &LoneCase) -> Row<'_> {
    let passes = match case.status {
        Status::Passed => fraction(case.passes),
        Status::Failed => format!("{}, failed", fraction(case.passes)),
        Status::Errored => format!("{}, errored", fraction(case.passes)),
        Status::Unchecked => "unchecked".to_owned(),
        Status::Skipped => "skipped".to_owned(),
    };
    Row {
        label: &case.label,
        passes,
        problem: None,
    }
}

fn fraction(Passes { passed, runs }: Passes) -> String {
    format!("{passed}/{runs}")
}

fn amount(name: &str, change: Option<Change<f64>>, text: fn(f64) -> String) -> Option<[String; 4]> {
    let Change { base, new } = change?;
    let change = match base > 0.0 {
        true => format!("{:+.1}%", tenths(100.0 * (new - base) / base)),
        false => format!("+{}", text(new)),
    };
    Some([name.to_owned(), text(base), text(new), change])
}

/// Rounded, and never minus zero.
pub(super) fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0 + 0.0
}

fn describe(source: &Source, quote: impl Fn(&str) -> String) -> String {
    let model = if source.model.is_empty() {
        String::new()
    } else {
        format!(" on {}", quote(&source.model))
    };
    let extent = format!(
        "{}, {} each",
        counted(source.cases, "case"),
        counted(source.repeats as usize, "run")
    );
    format!(
        "{}{model}, {extent}, at {}",
        quote(&source.agent_name),
        quote(&source.timestamp)
    )
}
