//! A run as the page reads it: a line of JSON for each case, and last one for the whole.

use serde::Serialize;
use serde_json::{Value, json};

use crate::report::RunInfo;
use crate::result::{CaseResult, Gap};
use crate::summary::Summary;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Line<'a> {
    Case {
        label: String,
        result: &'a CaseResult,
    },
    NotRun {
        label: &'a str,
    },
    End {
        overview: Value,
    },
    Error {
        error: String,
    },
}

impl<'a> Line<'a> {
    pub(super) fn case(result: &'a CaseResult) -> Self {
        Self::Case {
            label: result.label(),
            result,
        }
    }

    /// It holds no `<`, so nothing in it can end a script element or open a comment there.
    pub(super) fn text(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string(self)?.replace('<', "\\u003c") + "\n")
    }
}

/// How long each answered run of each case took. One that got no answer, or was
/// replayed without times, would pass for a quick one.
#[derive(Default)]
pub(super) struct Latencies(Vec<u64>);

impl Latencies {
    pub(super) fn add(&mut self, result: &CaseResult) {
        let answered = result
            .runs()
            .iter()
            .filter(|run| run.agent_response.is_some() && !run.gaps.contains(&Gap::Untimed));
        self.0.extend(answered.map(|run| run.execution_time_ms));
    }

    /// By nearest rank.
    fn percentile(&mut self, percent: usize) -> Option<u64> {
        let rank = (self.0.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(*self.0.select_nth_unstable(rank).1)
    }
}

/// What is shown of a run as a whole. Only a saved run has `metadata`.
pub(super) fn overview(
    info: &RunInfo,
    summary: &Summary,
    metadata: Option<&Value>,
    mut times: Latencies,
) -> Value {
    let noted = |pointer| metadata?.pointer(pointer)?.as_str();
    json!({
        "agent_name": info.agent_name,
        "model": info.replay_note().map_or_else(|| info.model.clone(), |note| format!("{} ({note})", info.model)),
        "timestamp": info.timestamp,
        "prompt_version": noted("/prompt_version/version"),
        "git_commit": noted("/git_commit"),
        "outcome": summary.outcome(),
        "median_ms": times.percentile(50),
        "p95_ms": times.percentile(95),
        "summary": summary,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_leave_its_script_element() {
        let label = "</script><!--\n\\<SCRIPT>";
        let text = Line::NotRun { label }.text().unwrap();
        assert!(!text.contains('<') && text.lines().count() == 1, "{text}");
        assert_eq!(
            serde_json::from_str::<Value>(&text).unwrap(),
            json!({"label": label})
        );
    }

    #[test]
    fn a_percentile_is_a_time_that_was_measured() {
        let of =
            |times: Vec<u64>| [50, 95].map(|percent| Latencies(times.clone()).percentile(percent));
        assert_eq!(of(vec![]), [None, None]);
        assert_eq!(of(vec![7]), [Some(7), Some(7)]);
        assert_eq!(of(vec![30, 10, 20]), [Some(20), Some(30)]);
        assert_eq!(of((1..=100).rev().collect()), [Some(50), Some(95)]);
    }
}
