use holodeck_core::CallStatus::{self, Ok as Ran, Rejected};
use holodeck_core::Usage;
use holodeck_testkit::Reply;
use serde_json::{Value, json};

use crate::support::*;

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

fn write(path: &str) -> (&'static str, Value) {
    ("Write", json!({"file_path": path, "content": "new"}))
}

fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

/// The model makes these calls one after another.
fn calling<const N: usize>(settings: Value, calls: [(&str, Value); N]) -> Rig {
    let rig = Rig::replying(
        calls
            .map(|(name, input)| Reply::call(name, input))
            .into_iter()
            .chain([Reply::text("Done")]),
    )
    .with(settings);
    rig.write("agent/notes.txt", "old");
    rig.write("home/diary.txt", "private");
    rig
}

async fn statuses(rig: &Rig) -> Vec<CallStatus> {
    let turn = rig.ask().await;
    assert_eq!(turn.text(), "Done");
    turn.statuses()
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn only_the_built_in_tools_that_the_file_asks_for_are_offered() {
    let helper = json!({"helper": {"description": "d", "prompt": "p", "tools": ["Grep", "Bash"]}});
    for (settings, expected) in [
        (json!({}), ""),
        (json!({"permission_mode": "acceptAll"}), ""),
        (
            json!({"web_search": true, "bash": {"enabled": true}}),
            "Bash WebSearch",
        ),
        (
            json!({"file_system": {"read": true, "write": true}, "disallowed_tools": ["Glob"]}),
            "Grep Read Write",
        ),
        (
            json!({"allowed_tools": ["WebFetch", "Bash(git *)"], "disable_default_hooks": true}),
            "Bash WebFetch",
        ),
        (json!({"agents": helper}), "Agent Grep"),
    ] {
        let rig = calling(settings, []);
        rig.ask().await.outcome();
        assert_eq!(
            rig.last().tool_names().join(" "),
            format!("{expected} mcp__holodeck_tools__say").trim_start()
        );
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn file_tools_keep_to_the_working_directory() {
    let edit = (
        "Edit",
        json!({"file_path": "notes.txt", "old_string": "old", "new_string": "edited"}),
    );
    let calls = [
        read("notes.txt"),
        edit,
        write("made.txt"),
        read("../home/diary.txt"),
        write("../home/made.txt"),
    ];
    let rig = calling(json!({"file_system": {"write": true, "edit": true}}), calls);
    assert_eq!(statuses(&rig).await, [Ran, Ran, Ran, Rejected, Rejected]);
    assert_eq!(
        std::fs::read_to_string(rig.path("agent/notes.txt")).unwrap(),
        "edited"
    );
    assert!(rig.path("agent/made.txt").exists() && !rig.path("home/made.txt").exists());
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn the_shell_runs_in_the_working_directory_without_keys_or_excluded_commands() {
    let settings = json!({"bash": {"enabled": true, "excluded_commands": ["rm"]}, "working_directory": "../home"});
    let rig = calling(
        settings,
        [
            bash("cat diary.txt; env"),
            bash("true && rm diary.txt"),
            bash("exit 3"),
        ],
    );
    assert_eq!(statuses(&rig).await, [Ran, Rejected, CallStatus::Error]);
    let seen = rig.last().tool_results().remove(0);
    assert!(
        seen.starts_with("private") && seen.contains("PATH=") && !seen.contains(KEY),
        "{seen}"
    );
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn each_permission_mode_approves_more() {
    for (mode, opted_in, expected) in [
        ("manual", true, [Rejected, Rejected]),
        ("acceptAll", false, [Rejected, Rejected]),
        ("acceptEdits", false, [Ran, Rejected]),
        ("acceptAll", true, [Ran, Ran]),
    ] {
        let settings = json!({"permission_mode": mode, "i_understand_this_is_unsafe": opted_in, "allowed_tools": ["Bash(git status)"]});
        let rig = calling(
            settings,
            [bash("touch made.txt"), bash("touch ../home/made.txt")],
        );
        assert_eq!(statuses(&rig).await, expected, "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs the Claude Code CLI; .ci/run runs it"]
async fn a_subagents_calls_and_tokens_count_but_its_text_is_not_the_reply() {
    let delegate = Reply::call(
        "Agent",
        json!({"description": "Check", "prompt": "Check the tide", "subagent_type": "helper"}),
    );
    let helper =
        json!({"description": "Checks tides", "prompt_file": "helper.md", "model": "haiku"});
    let rig = Rig::replying([
        delegate,
        say("4 m"),
        Reply::text("Report"),
        Reply::text("Rising"),
    ])
    .with(json!({"agents": {"helper": helper}}));
    rig.write("agent/helper.md", "You are the tide clerk.");
    let turn = rig.ask().await;
    assert_eq!(
        (turn.text(), turn.statuses(), turn.outcome().usage),
        ("Rising", vec![Ran, Ran], Some(Usage::new(40, 20)))
    );
    let asked = &rig.model.requests()[1].body;
    assert!(
        asked["system"].to_string().contains("tide clerk")
            && asked["model"].to_string().contains("haiku")
    );
    assert!(!turn.events.contains("Report") && turn.outcome().messages.len() == 4);
}
