//! Results for tests to start from.

use crate::repeats::fold;
use crate::result::{CaseResult, ErrorSource, Status, TokenUsage};

/// A case with one run for each letter: Passed, Failed, failed a Guard, Unchecked, Skipped, an
/// error of the Agent or of a Judge, or an Outage. A run takes 100 ms, 10 tokens and $0.25.
pub(crate) fn sample(id: &str, runs: &str, min_pass_rate: f64) -> CaseResult {
    let run = |letter| {
        let (status, source) = match letter {
            'P' => (Status::Passed, None),
            'F' | 'G' => (Status::Failed, None),
            'A' => (Status::Errored, Some(ErrorSource::Agent)),
            'J' => (Status::Errored, Some(ErrorSource::Check)),
            'O' => (Status::Errored, Some(ErrorSource::Unreachable)),
            'S' => (Status::Skipped, None),
            _ => (Status::Unchecked, None),
        };
        let guard = if letter == 'G' {
            Status::Failed
        } else {
            Status::Passed
        };
        let checks =
            serde_json::json!([{"name": "not_contains", "status": guard, "expected": "no secret"}]);
        let run = serde_json::json!({
            "id": id, "test_name": id, "test_input": "", "status": status, "error_source": source,
            "passed": letter == 'P', "execution_time_ms": 100, "cost_usd": 0.25, "timestamp": "",
            "token_usage": TokenUsage { prompt_tokens: 10, total_tokens: 10, ..TokenUsage::default() },
            "processed_files": [], "tool_calls": [], "tool_invocations": [], "metric_results": [],
            "errors": [], "checks": if "PFG".contains(letter) { checks } else { serde_json::json!([]) }, "warnings": [], "tags": [],
        });
        serde_json::from_value(run).unwrap()
    };
    fold(
        runs.chars().map(run).collect(),
        Some(min_pass_rate).filter(|rate| *rate < 1.0),
    )
    .unwrap()
}
