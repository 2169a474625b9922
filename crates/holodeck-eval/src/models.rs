//! The models that help to test an agent.

use holodeck_core::Project;
use holodeck_core::agent::{Agent, Metric, ModelConfig};

use crate::metrics::{is_judged, judge_of, with_judge_defaults};

/// The model that judges `metric`, if one does.
pub fn judge_for(metric: &Metric, project: &Project) -> Option<ModelConfig> {
    is_judged(metric).then(|| with_judge_defaults(judge_of(metric, project)))
}

/// The player of simulated users: `evaluations.model`, or else the agent's own model.
pub fn user_model(agent: &Agent) -> &ModelConfig {
    agent
        .evaluations
        .as_ref()
        .and_then(|block| block.model.as_ref())
        .unwrap_or(&agent.model)
}
