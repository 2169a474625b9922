//! Several runs of one case, as one result.

use serde::{Deserialize, Serialize};

use crate::result::CaseResult;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Repeats {
    pub(crate) min_pass_rate: f64,
    pub(crate) runs: Vec<CaseResult>,
}

/// The result of a case from its runs, in order. A single run is its own result.
pub(crate) fn fold(runs: Vec<CaseResult>, min_pass_rate: f64) -> Option<CaseResult> {
    let first = runs.first()?.clone();
    let repeats = (runs.len() > 1).then(|| Box::new(Repeats { min_pass_rate, runs }));
    Some(CaseResult { repeats, ..first })
}
