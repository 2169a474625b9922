use std::io;
use std::path::Path;

use super::output::Output;
use super::{HOLODECK_VERSION, Listener, RunEvent, RunInfo, wrong_runs};
use crate::compare::ComparisonFormat;
use crate::result::{CaseResult, CheckResult, Invocation, MetricResult, Status};
use crate::summary::Summary;
use crate::swept::Grid;
use crate::text::{EXCERPT_CHARS, cut_pair, printable};

/// Writes the report as Markdown. Inputs and replies are only ever code, never markup.
pub struct MarkdownReport {
    output: Output,
    info: RunInfo,
    /// The summary of each variant so far.
    heads: Vec<String>,
    diffs: super::ShownDiffs,
}

impl MarkdownReport {
    /// A report that will be written to `path`.
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            output: Output::create(path)?,
            info: RunInfo::default(),
            heads: Vec::new(),
            diffs: Default::default(),
        })
    }
}

impl Listener for MarkdownReport {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        let mut page = Page::default();
        match event {
            RunEvent::Started(info) => self.info = (*info).clone(),
            RunEvent::Progress(_) => {}
            RunEvent::Case { result, .. } => page.case(&self.diffs.once(result)),
            RunEvent::NotRun { label, .. } => {
                page.block(&format!("### Test: {} ⏹️ NOT RUN", plain(label)))
            }
            RunEvent::Finished(summary) => {
                let total = summary.total() + summary.not_run;
                self.output.push(&format!(
                    "## Report Summary\n\n{} of {total} tests passed.\n",
                    summary.passed
                ))?;
                page.summary(&self.info, summary);
                if !self.info.is_one_of_several() {
                    return self.output.finish(&page.0);
                }
                self.heads.push(format!("\n{}", page.0));
                return self.output.end_section();
            }
            RunEvent::Compared(table) => {
                let (name, table) = (
                    plain(&self.info.agent_name),
                    table.render(ComparisonFormat::Markdown),
                );
                let version = format!("- **HoloDeck version:** {HOLODECK_VERSION}");
                if let Some(first) = self.heads.first_mut() {
                    first.insert_str(0, &format!("# Test Report: {name}\n\n{version}\n\n{table}"));
                }
                return self.output.finish_sections(&self.heads);
            }
        }
        self.output.push(&page.0)
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn block(&mut self, markdown: &str) {
        self.0.extend([markdown, "\n\n"]);
    }

    /// The fence is longer than any run of backticks in the text, so nothing closes it.
    fn fenced(&mut self, heading: &str, text: &str) {
        let fence = "`".repeat(longest_backticks(text).max(2) + 1);
        self.block(heading);
        self.block(&format!(
            "{fence}text\n{}\n{fence}",
            printable(&text.replace("\r\n", "\n"), true)
        ));
    }

    fn table<const N: usize>(
        &mut self,
        heading: &str,
        titles: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) {
        if let Some(table) = table(&titles, rows.map(|cells| cells.join(" | "))) {
            self.block(heading);
            self.block(&table);
        }
    }

    fn summary(&mut self, info: &RunInfo, summary: &Summary) {
        self.block(&format!("# Test Report: {}", plain(&info.title())));
        self.block(&format!(
            "- **Configuration:** {}\n- **Model:** {}\n- **Cases:** {}\n- **Generated:** {}\n- **HoloDeck version:** {HOLODECK_VERSION}",
            plain(&info.agent_path),
            plain(&info.model),
            info.extent(),
            plain(&info.timestamp),
        ));
        if let Some(reason) = &summary.over_budget {
            self.block(&format!("**Over budget:** {}", plain(reason)));
        }
        if let Some(grid) = &summary.sweep {
            self.sweep(grid);
        }
        let counts = [
            ("Total Tests", summary.total()),
            ("Passed", summary.passed),
            ("Failed", summary.failed),
            ("Errored", summary.errored),
            ("Unchecked", summary.unchecked),
            ("Skipped", summary.skipped),
            ("Not Run", summary.not_run),
        ];
        let rest = [
            ("Pass Rate", summary.pass_rate_text()),
            (
                "Total Duration",
                format!("{} ms", summary.total_duration_ms),
            ),
        ];
        let rows = counts
            .map(|(name, count)| (name, count.to_string()))
            .into_iter()
            .chain(rest);
        self.table(
            "## Summary",
            ["Metric", "Value"],
            rows.map(|(name, value)| [name.to_owned(), value]),
        );
        let facts = summary
            .repeat_facts()
            .into_iter()
            .map(|(name, value)| [format!("`{name}`"), plain(&value)]);
        self.table("### Repeats", ["Measure", "Value"], facts);
        let scores = summary
            .average_scores()
            .map(|(name, score)| [plain(name), format!("{score:.2}")]);
        self.table(
            "### Average Metric Scores",
            ["Metric", "Average Score"],
            scores,
        );
        self.block("## Test Results");
    }

    fn sweep(&mut self, grid: &Grid) {
        self.block(&format!("## Sweep: {}", grid.headline()));
        for note in grid.notes() {
            self.block(&format!("**Incomplete:** {note}"));
        }
        for table in grid.tables() {
            let line = |row: &Vec<(String, _)>| {
                format!(
                    "| {} |",
                    Vec::from_iter(row.iter().map(|(text, _)| plain(text))).join(" | ")
                )
            };
            let mut lines = Vec::from_iter(table.iter().map(line));
            lines.insert(1, "|---".repeat(table[0].len()) + "|");
            self.block(&lines.join("\n"));
        }
    }

    fn case(&mut self, result: &CaseResult) {
        let name = if result.test_name.is_some() {
            plain(&result.id)
        } else {
            "Unnamed Test".to_owned()
        };
        self.block(&format!("### Test: {name} {}", mark(result.status)));
        self.fenced("**Input:**", &result.test_input);
        result
            .skip_reason
            .iter()
            .for_each(|reason| self.fenced("**Skipped:**", reason));
        self.block(&format!(
            "**Execution Time:** {} ms",
            result.execution_time_ms
        ));
        if result.replayed {
            self.block("**Replayed** from its recording");
        }
        if let Some(repeats) = result.repeats_text() {
            self.block(&format!("**Repeats:** {repeats}"));
        }
        if !result.processed_files.is_empty() {
            let name = |file: &serde_json::Value| {
                ["path", "url"]
                    .iter()
                    .find_map(|key| Some(file["original"][key].as_str()?.to_owned()))
            };
            self.fenced(
                "#### Processed Files",
                &result
                    .processed_files
                    .iter()
                    .filter_map(name)
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
        if let Some(reply) = &result.agent_response {
            self.fenced("#### Agent Response", reply);
        }
        self.details(
            "####",
            &result.tool_invocations,
            &result.checks,
            &result.metric_results,
        );
        if let Some(truth) = &result.ground_truth {
            self.fenced("#### Ground Truth Comparison\n\n**Expected:**", truth);
        }
        for (heading, lines) in [
            ("#### Errors", &Vec::from_iter(result.shown_errors())),
            ("#### Warnings", &result.warnings),
            ("#### Runs That Did Not Pass", &wrong_runs(result)),
        ] {
            if !lines.is_empty() {
                self.fenced(heading, &lines.join("\n"));
            }
        }
        if let Some(turns) = &result.turns {
            self.block("#### Turns");
            for turn in turns {
                let mark = mark(if turn.skipped {
                    Status::Skipped
                } else {
                    turn.status
                });
                self.block(&format!("##### Turn {} {mark}", turn.turn_index + 1));
                self.fenced("**Input:**", &turn.input);
                turn.response
                    .iter()
                    .for_each(|reply| self.fenced("**Response:**", reply));
                turn.ground_truth
                    .iter()
                    .for_each(|truth| self.fenced("**Ground Truth:**", truth));
                self.details(
                    "######",
                    &turn.tool_invocations,
                    &turn.checks,
                    &turn.metric_results,
                );
            }
        }
    }

    fn details(
        &mut self,
        level: &str,
        calls: &[Invocation],
        checks: &[CheckResult],
        metrics: &[MetricResult],
    ) {
        if !calls.is_empty() {
            let describe = |call: &Invocation| {
                let arguments = call.arguments();
                let answer = call.result.clone().unwrap_or_else(|| {
                    format!("error: {}", call.error.as_deref().unwrap_or_default())
                });
                format!("{}({arguments})\n-> {answer}", call.name)
            };
            self.fenced(
                &format!("{level} Tool Usage"),
                &calls.iter().map(describe).collect::<Vec<_>>().join("\n"),
            );
        }
        let optional = |text: &Option<String>| text.as_deref().map(cell).unwrap_or_default();
        let rows = checks.iter().map(|check| {
            let actual = check.actual.as_deref().unwrap_or_default();
            let [expected, actual] = cut_pair([&check.expected, actual], EXCERPT_CHARS);
            [
                cell(&check.name),
                mark(check.status).into(),
                cell(&expected),
                check
                    .actual
                    .as_ref()
                    .map_or_else(String::new, |_| cell(&actual)),
                optional(&check.reason),
            ]
        });
        self.table(
            &format!("{level} Checks"),
            ["Check", "Status", "Expected", "Actual", "Reason"],
            rows,
        );
        let number =
            |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.2}"));
        let rows = metrics.iter().map(|metric| {
            [
                plain(&metric.metric_name),
                number(metric.score),
                number(metric.threshold),
                mark(metric.status).into(),
                optional(&metric.model_used),
                format!("{} ms", metric.evaluation_time_ms),
                optional(&metric.error.clone().or_else(|| metric.reasoning.clone())),
            ]
        });
        let titles = [
            "Metric",
            "Score",
            "Threshold",
            "Status",
            "Model",
            "Eval Time",
            "Reason",
        ];
        self.table(&format!("{level} Evaluation Metrics"), titles, rows);
    }
}

fn mark(status: Status) -> &'static str {
    match status {
        Status::Passed => "✅ PASSED",
        Status::Failed => "❌ FAILED",
        Status::Errored => "⚠️ ERRORED",
        Status::Unchecked => "❔ UNCHECKED",
        Status::Skipped => "⏹️ SKIPPED",
    }
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default()
}

/// A table, unless there is no row. Each row has ` | ` between its cells.
pub(crate) fn table(titles: &[&str], rows: impl Iterator<Item = String>) -> Option<String> {
    let rows: Vec<_> = rows.map(|row| format!("| {row} |")).collect();
    (!rows.is_empty()).then(|| {
        format!(
            "| {} |\n|{}\n{}",
            titles.join(" | "),
            "---|".repeat(titles.len()),
            rows.join("\n")
        )
    })
}

/// A table cell that shows `text` as code, where no link, mention or tag is live.
pub(crate) fn cell(text: &str) -> String {
    let fence = "`".repeat(longest_backticks(text) + 1);
    // A backslash right before the pipe would undo its escape in some renderers.
    format!(
        "{fence} {} {fence}",
        printable(text, false)
            .replace("\\|", "\\\u{200b}|")
            .replace('|', "\\|")
    )
}

/// A name within a line, with every character that Markdown acts on escaped.
pub(crate) fn plain(text: &str) -> String {
    let text = printable(text, false);
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        let within_word = text[..index].ends_with(char::is_alphanumeric)
            && text[index + c.len_utf8()..].starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if within_word => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
