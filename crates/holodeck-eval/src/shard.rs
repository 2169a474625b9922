//! One machine's share of a suite.

use serde::{Deserialize, Serialize};

/// Which share of the chosen cases a run took. Shard I of N takes the cases at the
/// positions I-1, I-1+N and so on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// From 1.
    pub(crate) index: usize,
    pub(crate) count: usize,
    /// The chosen cases of all shards together.
    pub(crate) total_cases: usize,
    /// A digest of the agent and the chosen cases, the same on every machine.
    pub(crate) suite: String,
}
