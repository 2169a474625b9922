//! What the runtime needs to know of Claude Code's settings and built-in tools.

use holodeck_core::Declaration;
use holodeck_core::agent::ClaudeSettings;

use crate::launch::{Permissions, built_in_of};

/// The tools that an agent file can switch on, beside any that it names.
const BUILT_INS: [&str; 12] = [
    "Bash",
    "Read",
    "Glob",
    "Grep",
    "Write",
    "Edit",
    "NotebookEdit",
    "WebSearch",
    "WebFetch",
    "Agent",
    "Skill",
    "Task",
];
/// They read the working folder, or hand work to a subagent, and change nothing.
const READ_ONLY: [&str; 4] = ["Read", "Glob", "Grep", "Agent"];

pub(crate) fn declare(settings: &ClaudeSettings) -> Declaration {
    let permissions = Permissions::new(settings);
    let acts = |rule: &String| built_in_of(rule).is_some_and(|tool| !READ_ONLY.contains(&tool));
    let mut of_subagents = settings.agents.values().flat_map(|it| it.tools.as_deref());
    let side_effects = [
        ("bash.enabled", settings.bash.enabled),
        ("file_system.write", settings.file_system.write),
        ("file_system.edit", settings.file_system.edit),
        ("web_search", settings.web_search),
        ("permission_mode", permissions.approves_all()),
        ("allowed_tools", settings.allowed_tools.iter().any(acts)),
        ("agents", of_subagents.any(|rules| rules.iter().any(acts))),
        ("setting_sources", !settings.setting_sources.is_empty()),
    ];
    let mut declared = Declaration::default();
    declared.settings_block = Some("claude");
    declared.connection_keys = &[
        "working_directory",
        "max_concurrent_sessions",
        "session_memory_estimate_mib",
    ];
    let on = side_effects.into_iter().filter(|(_, is_on)| *is_on);
    declared.side_effect_keys = on.map(|(key, _)| key).collect();
    let switchable = BUILT_INS.into_iter().map(str::to_owned);
    declared.built_in_tools = switchable.chain(permissions.offered.clone()).collect();
    declared.runs_built_in_tools = permissions.offers_any();
    declared.has_unlisted_tools =
        permissions.approves_all() || !settings.setting_sources.is_empty();
    declared.budget_usd = settings.max_budget_usd;
    declared.has_own_traces = true;
    declared
}
