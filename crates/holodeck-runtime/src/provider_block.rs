//! The `openai` or `claude` block, which counts only for the provider that reads it.

use holodeck_core::BackendSelector;
use holodeck_core::agent::Agent;
use holodeck_mcp::mocking::ToolPattern;

pub(crate) fn settings_block(agent: &Agent, selector: &BackendSelector) -> Option<&'static str> {
    selector.factory(&agent.model.provider).ok()?.settings_block()
}

/// The tools that the `openai` block withholds from the model.
pub(crate) fn disallowed_tools(agent: &Agent, selector: &BackendSelector) -> Vec<ToolPattern> {
    let settings = agent.openai.iter().filter(|_| settings_block(agent, selector) == Some("openai"));
    settings.flat_map(|settings| settings.all_disallowed_tools()).map(ToolPattern::new).collect()
}
