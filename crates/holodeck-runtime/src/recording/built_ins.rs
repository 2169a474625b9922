use holodeck_core::Checker;
use holodeck_core::agent::{ClaudeSettings, PermissionMode};

/// They read the working folder, or hand work to a subagent, and change nothing.
const HARMLESS: [&str; 5] = ["Read", "Glob", "Grep", "Agent", "Task"];

/// Refuses what Claude Code would run by itself, where no recording can answer in its place.
/// Quietly taking those tools away would pass any check that forbids them.
pub(crate) fn refuse_built_ins(settings: &ClaudeSettings, check: &mut Checker) {
    let acts = |rules: &[String]| {
        let mut tools = rules.iter().map(|rule| rule.split('(').next().unwrap_or_default().trim());
        tools.any(|tool| !tool.starts_with("mcp__") && !HARMLESS.contains(&tool))
    };
    let approves_all = settings.permission_mode == PermissionMode::AcceptAll && settings.i_understand_this_is_unsafe;
    let keys = [
        ("bash.enabled", settings.bash.enabled),
        ("file_system.write", settings.file_system.write),
        ("file_system.edit", settings.file_system.edit),
        ("web_search", settings.web_search),
        ("permission_mode", approves_all),
        ("allowed_tools", acts(&settings.allowed_tools)),
        ("agents", settings.agents.values().any(|agent| agent.tools.as_deref().is_some_and(acts))),
        ("setting_sources", !settings.setting_sources.is_empty()),
    ];
    for (key, _) in keys.into_iter().filter(|(_, is_on)| *is_on) {
        let fix = "turn it off for this run, or leave out --live";
        check.error(key, format!("lets Claude Code run tools or hooks of its own, which --live model forbids; {fix}"));
    }
}
