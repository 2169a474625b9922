//! Results for tests to start from.

use crate::repeats::fold;
use crate::result::{CaseResult, ErrorSource, Status, TokenUsage};

/// A case with one run for each letter: Passed, Failed, Unchecked, or an error of the Agent
/// or of a Judge. A run takes 100 ms, 10 tokens and $0.25.
pub(crate) fn sample(id: &str, runs: &str, min_pass_rate: f64) -> CaseResult {
    let run = |letter| {
        let (status, source) = match letter {
            'P' => (Status::Passed, None),
            'F' => (Status::Failed, None),
            'A' => (Status::Errored, Some(ErrorSource::Agent)),
            'J' => (Status::Errored, Some(ErrorSource::Check)),
            _ => (Status::Unchecked, None),
        };
        let run = serde_json::json!({
            "id": id, "test_name": id, "test_input": "", "status": status, "error_source": source,
            "passed": letter == 'P', "execution_time_ms": 100, "cost_usd": 0.25, "timestamp": "",
            "token_usage": TokenUsage { total_tokens: 10, ..TokenUsage::default() },
            "processed_files": [], "tool_calls": [], "tool_invocations": [], "metric_results": [],
            "errors": [], "checks": [], "warnings": [], "tags": [],
        });
        serde_json::from_value(run).unwrap()
    };
    fold(runs.chars().map(run).collect(), min_pass_rate).unwrap()
}
