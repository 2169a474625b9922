//! Which of Claude Code's built-in tools the model is offered, and which calls are approved.

use std::collections::BTreeSet;

use holodeck_core::agent::{ClaudeSettings, PermissionMode};

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];
/// Offered only when the agent file enables or allows them by name.
const RISKY: [&str; 5] = ["Bash", "Write", "Edit", "NotebookEdit", "WebFetch"];
/// All that `--bare` has.
const BARE: [&str; 3] = ["Bash", "Edit", "Read"];
/// Approves writing and editing in the working folder. Reading there needs no approval.
const EDITS_IN_FOLDER: &str = "Edit(./**)";

pub(crate) struct Permissions {
    pub(crate) offered: BTreeSet<String>,
    allowed: Vec<String>,
    denied: Vec<String>,
    mode: PermissionMode,
}

impl Permissions {
    pub(crate) fn new(settings: &ClaudeSettings) -> Self {
        let mode = match settings.permission_mode {
            PermissionMode::AcceptAll if !settings.i_understand_this_is_unsafe => PermissionMode::Manual,
            mode => mode,
        };
        let (files, approves_all) = (&settings.file_system, mode == PermissionMode::AcceptAll);
        let switches: [(bool, &[&str], Option<&str>); 7] = [
            (settings.bash.enabled, &["Bash"], Some("Bash")),
            (settings.web_search || approves_all, &["WebSearch"], Some("WebSearch")),
            (files.read || approves_all, &READERS, None),
            (files.write, &["Write"], Some(EDITS_IN_FOLDER)),
            // The CLI edits only a file that the model has read.
            (files.edit, &["Edit", "Read"], Some(EDITS_IN_FOLDER)),
            (!settings.agents.is_empty(), &["Agent"], Some("Agent")),
            (!settings.setting_sources.is_empty(), &["Skill"], None),
        ];
        let on = switches.into_iter().filter(|(is_on, ..)| *is_on);
        let of_subagents = settings.agents.values().flat_map(|agent| agent.tools.iter().flatten());
        let named = of_subagents.filter_map(|rule| built_in_of(rule)).filter(|tool| !RISKY.contains(tool));
        let named = named.chain(settings.allowed_tools.iter().filter_map(|rule| built_in_of(rule)));
        let excluded = settings.bash.excluded_commands.iter().map(|command| format!("Bash({}:*)", command.trim()));
        Self {
            offered: on
                .clone()
                .flat_map(|(_, tools, _)| tools.iter().copied())
                .chain(named)
                .map(str::to_owned)
                .collect(),
            allowed: on
                .filter_map(|(.., rule)| rule.map(str::to_owned))
                .chain(settings.allowed_tools.clone())
                .collect(),
            denied: excluded.chain(settings.disallowed_tools.clone()).collect(),
            mode,
        }
    }

    /// Whether the CLI asks us about calls that no rule covers, and we say yes. Its own
    /// `bypassPermissions` would not start as root.
    pub(crate) fn approves_all(&self) -> bool {
        self.mode == PermissionMode::AcceptAll
    }

    pub(crate) fn offers_any(&self) -> bool {
        !self.offered.is_empty()
    }

    pub(super) fn uses_files(&self) -> bool {
        self.offered.iter().any(|tool| !["Agent", "WebSearch", "WebFetch"].contains(&tool.as_str()))
    }

    pub(super) fn fit_bare_mode(&self) -> bool {
        self.offered.iter().all(|tool| BARE.contains(&tool.as_str()))
    }

    /// The arguments that say all this, and approve every tool of `servers`.
    pub(super) fn arguments<'a>(&self, servers: impl Iterator<Item = &'a str>) -> Vec<String> {
        let mode: &[_] = match self.mode {
            PermissionMode::AcceptAll => &["--permission-mode=acceptEdits", "--permission-prompt-tool=stdio"],
            PermissionMode::AcceptEdits => &["--permission-mode=acceptEdits"],
            _ => &["--permission-mode=dontAsk"],
        };
        let mut arguments: Vec<_> = mode.iter().copied().map(str::to_owned).collect();
        arguments.push(format!("--tools={}", Vec::from_iter(self.offered.iter().map(String::as_str)).join(",")));
        let allowed = self.allowed.iter().cloned().chain(servers.map(|server| format!("mcp__{server}__*")));
        arguments.extend(allowed.map(|rule| format!("--allowedTools={rule}")));
        arguments.extend(self.denied.iter().map(|rule| format!("--disallowedTools={rule}")));
        arguments
    }
}

/// The built-in tool that a rule such as `Bash(git *)` is about.
pub(crate) fn built_in_of(rule: &str) -> Option<&str> {
    match rule.split('(').next()?.trim() {
        "Task" => Some("Agent"),
        tool => Some(tool).filter(|tool| !tool.starts_with("mcp__")),
    }
}
