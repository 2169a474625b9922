//! JUnit XML. It is written by hand, since the crates for it hold every case in memory.

use std::io;
use std::path::Path;

use super::explain::{explain, headline, wrong_runs};
use super::output::Output;
use super::{Listener, RunEvent, RunInfo};
use crate::result::Status;
use crate::summary::Summary;
use crate::text::printable;

/// Writes one `testcase` for each chosen case.
pub struct JunitReport {
    output: Output,
    info: RunInfo,
    /// Cases that did not finish because of a signal, a budget or a fault.
    cut_short: usize,
}

impl JunitReport {
    /// A report that will be written to `path`.
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            output: Output::create(path)?,
            info: RunInfo::default(),
            cut_short: 0,
        })
    }

    fn properties(&self, summary: &Summary) -> String {
        let shard = self.info.shard.iter().map(|shard| {
            (
                "Shard".to_owned(),
                format!("{}/{}", shard.index, shard.count),
            )
        });
        let budget = summary
            .over_budget
            .iter()
            .map(|reason| ("Over budget".to_owned(), reason.clone()));
        let lines: Vec<_> = (shard.chain(budget).chain(summary.repeat_facts()))
            .map(|(name, value)| {
                format!(
                    "      <property name=\"{name}\" value=\"{}\"/>\n",
                    escape(&value)
                )
            })
            .collect();
        if lines.is_empty() {
            String::new()
        } else {
            format!("    <properties>\n{}    </properties>\n", lines.concat())
        }
    }

    fn case(&mut self, label: &str, milliseconds: u64, content: &str) -> io::Result<()> {
        let (name, class) = (escape(label), escape(&self.info.agent_name));
        let seconds = milliseconds as f64 / 1e3;
        self.output.push(&format!(
            "    <testcase name=\"{name}\" classname=\"{class}\" time=\"{seconds:.3}\">{content}</testcase>\n"
        ))
    }
}

impl Listener for JunitReport {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        match event {
            RunEvent::Started(info) => self.info = (*info).clone(),
            RunEvent::Progress(_) => {}
            RunEvent::Case { result, .. } => {
                let repeats = result.repeats_text();
                let message = repeats
                    .iter()
                    .cloned()
                    .chain([headline(result)])
                    .collect::<Vec<_>>()
                    .join("; ");
                let explained = |tag| element(tag, &message, &explain(result, false));
                let mut content = match result.status {
                    Status::Passed => String::new(),
                    Status::Failed => explained("failure"),
                    Status::Errored => explained("error"),
                    Status::Unchecked => element(
                        "skipped",
                        "unchecked: the case has no check that can fail",
                        &[],
                    ),
                    Status::Skipped => element(
                        "skipped",
                        result.skip_reason.as_deref().unwrap_or_default(),
                        &[],
                    ),
                };
                let runs = repeats.into_iter().chain(wrong_runs(result));
                let warnings = result
                    .warnings
                    .iter()
                    .map(|warning| format!("warning: {warning}"));
                let lines: Vec<_> = runs.chain(warnings).map(|line| escape(&line)).collect();
                if !lines.is_empty() {
                    content += &format!("<system-out>{}</system-out>", lines.join("\n"));
                }
                self.case(&result.label(), result.execution_time_ms, &content)?;
            }
            RunEvent::NotRun {
                label,
                by_choice: true,
            } => {
                self.case(
                    label,
                    0,
                    &element(
                        "skipped",
                        "not run: --fail-fast stopped at an earlier case",
                        &[],
                    ),
                )?;
            }
            // An error, or the half of a run that passed would read as a green build.
            RunEvent::NotRun {
                label,
                by_choice: false,
            } => {
                self.cut_short += 1;
                self.case(
                    label,
                    0,
                    &element("error", "not run: the run was stopped", &[]),
                )?;
            }
            RunEvent::Finished(summary) => {
                let totals = format!(
                    "name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\"",
                    escape(&self.info.agent_name),
                    self.info.total,
                    summary.failed,
                    summary.errored + self.cut_short,
                    (summary.unchecked + summary.skipped + summary.not_run)
                        .saturating_sub(self.cut_short),
                    summary.elapsed.as_secs_f64(),
                );
                let (timestamp, properties) =
                    (escape(&self.info.timestamp), self.properties(summary));
                self.output.push("  </testsuite>\n</testsuites>\n")?;
                self.output.finish(&format!(
                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals} timestamp=\"{timestamp}\">\n{properties}"
                ))?;
            }
        }
        Ok(())
    }
}

fn element(tag: &str, message: &str, lines: &[String]) -> String {
    let text: Vec<_> = lines.iter().map(|line| escape(line)).collect();
    format!(
        "<{tag} message=\"{}\">{}</{tag}>",
        escape(message),
        text.join("\n")
    )
}

/// One line of text for an attribute or an element. XML cannot hold control characters.
fn escape(text: &str) -> String {
    printable(text, false)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
