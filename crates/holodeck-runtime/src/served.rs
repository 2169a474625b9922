//! What a server needs to know of a running agent.

use crate::AgentRuntime;

impl AgentRuntime {
    /// How many turns the backend runs at once, if it has a limit.
    pub fn max_concurrent_turns(&self) -> Option<usize> {
        self.backend.capabilities().max_concurrent_turns.map(|turns| turns.max(1))
    }
}
