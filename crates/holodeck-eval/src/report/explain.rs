//! Why a case got its verdict, in plain lines.

use holodeck_core::quoted;
use holodeck_runtime::cut;
use indexmap::IndexMap;

use crate::result::{CaseResult, CheckResult, Gap, Invocation, MetricResult, Status};
use crate::text::{EXCERPT_CHARS, cut_pair, printable};

const MAX_VALUE_CHARS: usize = 600;
/// The diff of a stale recording is shortened already, and a cut would lose what it adds.
const MAX_DIFF_CHARS: usize = 20_000;
const MAX_CALLS_SHOWN: usize = 30;
const MAX_WAYS_SHOWN: usize = 5;

/// The exchange, the tool calls, and expected beside actual for each check that did not
/// pass. With `show_passed`, the other checks too. The lines are safe to print.
///
/// Of a repeated case they show the run that stands for it, and in a line each what went
/// wrong in the others.
pub fn explain(result: &CaseResult, show_passed: bool) -> Vec<String> {
    let mut lines = explain_run(result, show_passed);
    lines.extend(wrong_runs(result));
    lines
}

/// A line for each different way in which the repeats of a case went wrong.
pub fn wrong_runs(result: &CaseResult) -> Vec<String> {
    let mut ways = IndexMap::<_, Vec<_>>::new();
    for (index, run) in result
        .repeats
        .iter()
        .flat_map(|repeats| &repeats.runs)
        .enumerate()
    {
        let verb = match run.status {
            Status::Failed => "failed",
            Status::Errored => "errored",
            Status::Passed | Status::Unchecked | Status::Skipped => continue,
        };
        ways.entry(format!("{verb}: {}", headline(run)))
            .or_default()
            .push((index + 1).to_string());
    }
    let describe = |(way, runs): (&String, &Vec<String>)| {
        let noun = if runs.len() == 1 { "run" } else { "runs" };
        format!(
            "{noun} {} {}",
            cut(&runs.join(", "), MAX_VALUE_CHARS),
            printable(way, false)
        )
    };
    let mut lines: Vec<_> = ways.iter().take(MAX_WAYS_SHOWN).map(describe).collect();
    let more: usize = ways.values().skip(MAX_WAYS_SHOWN).map(Vec::len).sum();
    lines.extend((more > 0).then(|| format!("and {more} more; the saved run has them all")));
    lines
}

fn explain_run(result: &CaseResult, show_passed: bool) -> Vec<String> {
    let mut page = Page {
        lines: Vec::new(),
        indent: 0,
        show_passed,
        is_stale: result.gaps.contains(&Gap::Unreplayable),
    };
    let Some(turns) = &result.turns else {
        page.exchange(
            &result.test_input,
            result.agent_response.as_deref(),
            &result.tool_invocations,
        );
        page.verdicts(&result.checks, &result.metric_results, &result.errors);
        return page.lines;
    };
    for turn in turns {
        page.line(&format!("turn {} of {}", turn.turn_index + 1, turns.len()));
        page.indent = 2;
        page.exchange(
            &turn.input,
            turn.response.as_deref(),
            &turn.tool_invocations,
        );
        page.verdicts(&turn.checks, &turn.metric_results, &turn.errors);
        page.indent = 0;
    }
    let of_turns = turns.iter().map(|turn| turn.errors.len()).sum();
    let errors = result.errors.get(of_turns..).unwrap_or_default();
    page.verdicts(&result.checks, result.own_metrics(), errors);
    page.lines
}

/// The first thing that went wrong, in one line.
pub(crate) fn headline(result: &CaseResult) -> String {
    let turns = || result.turns().iter();
    let mut checks = turns().flat_map(|turn| &turn.checks).chain(&result.checks);
    let check = checks
        .find(|check| check.status == Status::Failed)
        .map(|check| {
            let actual = check.actual.as_deref().unwrap_or_default();
            let [expected, actual] = cut_pair([&check.expected, actual], MAX_VALUE_CHARS / 3);
            format!("{}: expected {expected}, got {actual}", check.name)
        });
    let metric = result
        .metric_results
        .iter()
        .find(|metric| metric.status == Status::Failed);
    let metric = metric.map(|metric| {
        format!(
            "{}: {}",
            metric.metric_name,
            metric.reasoning.as_deref().unwrap_or_default()
        )
    });
    let text = match result.status {
        Status::Failed => check.or(metric),
        _ => result.shown_errors().next(),
    };
    cut(&text.unwrap_or_default(), MAX_VALUE_CHARS).into_owned()
}

struct Page {
    lines: Vec<String>,
    indent: usize,
    show_passed: bool,
    is_stale: bool,
}

impl Page {
    fn line(&mut self, text: &str) {
        self.lines.push(format!(
            "{:indent$}{}",
            "",
            printable(text, false),
            indent = self.indent
        ));
    }

    /// Whole texts come with the checks that passed.
    fn limit(&self) -> usize {
        if self.show_passed {
            usize::MAX
        } else {
            EXCERPT_CHARS
        }
    }

    fn field(&mut self, label: &str, value: &str) {
        let width = if label.starts_with(' ') { 11 } else { 6 };
        self.line(&format!("{label:width$} {value}"));
    }

    fn exchange(&mut self, input: &str, reply: Option<&str>, calls: &[Invocation]) {
        let excerpt = |text: &str| quoted(&cut(text, MAX_VALUE_CHARS));
        self.field("input:", &excerpt(input));
        for call in calls.iter().take(MAX_CALLS_SHOWN) {
            let arguments = call.arguments();
            let answer = match (&call.result, &call.error) {
                (Some(result), _) => excerpt(result),
                (None, error) => format!("error {}", excerpt(error.as_deref().unwrap_or_default())),
            };
            self.field(
                "tool:",
                &format!(
                    "{}({}) -> {answer}",
                    call.name,
                    cut(&arguments, MAX_VALUE_CHARS)
                ),
            );
        }
        if calls.len() > MAX_CALLS_SHOWN {
            self.field(
                "tool:",
                &format!("and {} more calls", calls.len() - MAX_CALLS_SHOWN),
            );
        }
        if let Some(reply) = reply {
            self.field("reply:", &excerpt(reply));
        }
    }

    fn verdicts(&mut self, checks: &[CheckResult], metrics: &[MetricResult], errors: &[String]) {
        for check in checks {
            self.verdict(
                &check.name,
                check.status,
                &check.expected,
                check.actual.as_deref(),
                check.reason.as_deref(),
            );
        }
        for metric in metrics {
            let (name, reason) = (&metric.metric_name, metric.reasoning.as_deref());
            match (&metric.expected, metric.score) {
                (Some(expected), _) => self.verdict(
                    name,
                    metric.status,
                    expected,
                    metric.actual.as_deref(),
                    reason,
                ),
                (None, score) => {
                    let scored = format!(
                        "{:.2}, {}",
                        score.unwrap_or_default(),
                        reason.unwrap_or_default()
                    );
                    self.verdict(name, metric.status, &scored, None, None);
                }
            }
        }
        let least = if self.is_stale { MAX_DIFF_CHARS } else { 0 };
        for error in errors {
            cut(error, self.limit().max(least))
                .lines()
                .enumerate()
                .for_each(|(index, line)| self.field(if index == 0 { "error:" } else { "" }, line));
        }
    }

    fn verdict(
        &mut self,
        name: &str,
        status: Status,
        expected: &str,
        actual: Option<&str>,
        reason: Option<&str>,
    ) {
        match status {
            Status::Failed => {
                self.line(&format!("{name} failed"));
                let [wanted, got] = cut_pair([expected, actual.unwrap_or_default()], EXCERPT_CHARS);
                for (label, value) in [
                    ("  expected:", Some(wanted)),
                    ("  actual:", actual.and(Some(got))),
                    ("  because:", reason.map(|text| cut(text, self.limit()))),
                ] {
                    value.iter().for_each(|value| self.field(label, value));
                }
            }
            Status::Passed if self.show_passed => self.line(&format!("{name} passed: {expected}")),
            Status::Unchecked if self.show_passed => {
                self.line(&format!("{name} cannot fail: {expected}"))
            }
            // One that could not be made is among the errors.
            _ => {}
        }
    }
}
