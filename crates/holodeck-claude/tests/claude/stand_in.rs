//! What needs no real CLI, or one that misbehaves.

use holodeck_claude::ClaudeFactory;
use holodeck_core::{BackendFactory, Checker, ErrorKind};
use holodeck_mcp_fixtures::{is_running, wait_until};
use serde_json::json;

use crate::support::*;

const CURRENT: &str = "2.1.358 (Claude Code)";
const ANSWER: &str = r#"read initialize; read input
echo '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"Hi"}]}}'"#;
const RESULT: &str = r#"echo '{"type":"result","subtype":"success","is_error":false}'"#;

#[tokio::test]
async fn a_missing_old_or_foreign_program_gets_the_install_command() {
    let mut missing = Rig::stand_in(CURRENT, "");
    missing.config.model.options.clear();
    missing.set("PATH", &missing.path("home").to_string_lossy());
    for (rig, cause) in [
        (missing, "`claude` is not on PATH"),
        (
            Rig::stand_in("2.1.99 (Claude Code)", ""),
            "is version 2.1.99, and 2.1.248 or later is needed",
        ),
        (
            Rig::stand_in("claude 3.0.0, a painter", ""),
            "gave no version",
        ),
    ] {
        let error = rig.create().await.err();
        assert_error(error.as_ref(), ErrorKind::Unreachable, cause);
        assert_error(
            error.as_ref(),
            ErrorKind::Unreachable,
            "npm install -g @anthropic-ai/claude-code",
        );
    }
}

#[tokio::test]
async fn the_program_is_found_on_path_and_noise_is_skipped() {
    let mut rig = Rig::stand_in(
        "10.0.0-beta (Claude Code)",
        &format!("echo warming up; echo '{{\"type\":\"new\"}}'; {ANSWER}; {RESULT}"),
    );
    rig.config.model.options.clear();
    rig.set(
        "PATH",
        &format!("{}:/usr/bin:/bin", rig.path("agent").display()),
    );
    let turn = rig.ask().await;
    assert_eq!(
        (turn.text(), turn.outcome().usage, turn.outcome().cost_usd),
        ("Hi", None, None)
    );
}

#[tokio::test]
async fn text_without_a_good_result_is_never_a_reply() {
    for (ending, kind, words) in [
        (
            "echo \"bad key $ANTHROPIC_API_KEY\" >&2; exit 3",
            ErrorKind::Unreachable,
            "(exit status: 3): bad key ***",
        ),
        (
            "exit 0",
            ErrorKind::Unreachable,
            "ended before it had answered",
        ),
        (
            r#"printf '{"type":"result","subtype":"succ'"#,
            ErrorKind::InvalidReply,
            "not valid JSON",
        ),
        (
            r#"echo '{"type":"result","subtype":"success"}'"#,
            ErrorKind::Rejected,
            "stopped early",
        ),
        (
            &RESULT.replace("false", r#"false,"terminal_reason":"hook_stopped""#),
            ErrorKind::Rejected,
            "hook_stopped",
        ),
        (
            &RESULT.replace("false", r#"false,"num_turns":0"#),
            ErrorKind::InvalidReply,
            "never asked",
        ),
        (
            r#"echo '{"type":"system","subtype":"init","mcp_server_errors":[{"name":"shop"}]}'"#,
            ErrorKind::Unreachable,
            "`shop` did not connect",
        ),
    ] {
        Rig::stand_in(CURRENT, &format!("{ANSWER}\n{ending}"))
            .ask()
            .await
            .assert_fails(kind, words);
    }
}

#[tokio::test]
async fn a_program_that_ignores_every_request_to_stop_is_killed_with_its_children() {
    let rig = Rig::stand_in(
        CURRENT,
        &format!("trap '' TERM; sleep 100 & echo $$ $! > pids; {ANSWER}; {RESULT}; wait"),
    );
    assert_eq!(rig.ask().await.text(), "Hi");
    for pid in std::fs::read_to_string(rig.path("agent/pids"))
        .unwrap()
        .split_whitespace()
    {
        wait_until("it has gone", || !is_running(pid.parse().unwrap()));
    }
}

#[tokio::test]
async fn no_secret_is_on_argv_or_on_disk_and_no_other_key_is_passed_on() {
    let mut rig = Rig::stand_in(
        CURRENT,
        r#"echo "$@" > argv; cat "$TMPDIR"/* > files; env > env"#,
    );
    rig.set("OPENAI_API_KEY", "dummy-other");
    rig.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy-other");
    rig.shop(&["--token", "dummy-arg"]).env = parse(json!({"TOKEN": "dummy-env"}));
    rig.config.observability =
        parse(json!({"enabled": true, "exporters": {"otlp": {"headers": {"key": "dummy-otlp"}}}}));
    rig.ask()
        .await
        .assert_fails(ErrorKind::Unreachable, "ended");
    let [argv, files, env] = ["argv", "files", "env"]
        .map(|name| std::fs::read_to_string(rig.path("agent").join(name)).unwrap());
    assert!(
        argv.contains("--mcp-config=")
            && files.contains("mcpServers")
            && !(argv + &files).contains("dummy")
    );
    assert!(
        [KEY, "dummy-arg", "dummy-env", "dummy-otlp"]
            .iter()
            .all(|secret| env.contains(secret))
            && !env.contains("dummy-other")
    );
}

#[tokio::test]
async fn each_auth_provider_names_what_it_lacks() {
    for (provider, set, lacking) in [
        (
            "api_key",
            "ANTHROPIC_AUTH_TOKEN",
            "needs ANTHROPIC_API_KEY or `model.api_key`",
        ),
        (
            "oauth_token",
            "ANTHROPIC_API_KEY",
            "needs CLAUDE_CODE_OAUTH_TOKEN",
        ),
        ("custom", "ANTHROPIC_API_KEY", "needs ANTHROPIC_AUTH_TOKEN"),
        (
            "bedrock",
            "AWS_PROFILE",
            "needs AWS_REGION or AWS_DEFAULT_REGION",
        ),
        ("vertex", "GCLOUD_PROJECT", "needs CLOUD_ML_REGION"),
        (
            "vertex",
            "CLOUD_ML_REGION",
            "needs ANTHROPIC_VERTEX_PROJECT_ID or GCLOUD_PROJECT or",
        ),
        (
            "foundry",
            "ANTHROPIC_FOUNDRY_API_KEY",
            "needs ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL",
        ),
    ] {
        let mut rig = Rig::stand_in(CURRENT, "");
        (rig.config.model.auth_provider, rig.config.model.endpoint) =
            (parse(json!(provider)), None);
        rig.set("ANTHROPIC_API_KEY", " ");
        rig.set(set, "x");
        assert_error(
            rig.create().await.err().as_ref(),
            ErrorKind::Config,
            lacking,
        );
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_before_any_call() {
    for (settings, words) in [
        (
            json!({"working_directory": "gone"}),
            "agent/gone, which is not a folder",
        ),
        (
            json!({"agents": {"helper": {"description": "d", "prompt_file": "gone.md"}}}),
            "`claude.agents.helper.prompt_file`",
        ),
        (
            json!({"extended_thinking": {"enabled": true}}),
            "`model.max_tokens` must be above",
        ),
    ] {
        let mut rig = Rig::stand_in(CURRENT, "").with(settings);
        rig.config.model.max_tokens = Some(4000);
        assert_error(rig.create().await.err().as_ref(), ErrorKind::Config, words);
    }
}

#[tokio::test]
async fn a_run_warns_once_however_many_backends_it_builds() {
    let mut rig = Rig::stand_in(CURRENT, "")
        .with(json!({"bash": {"allow_unsafe": true}, "max_concurrent_sessions": 3}));
    rig.config.observability = parse(json!({"enabled": true, "traces": {"sample_rate": 0.5}}));
    let factory = ClaudeFactory::default();
    for _ in 0..2 {
        assert_eq!(
            factory
                .create(&rig.config)
                .await
                .unwrap()
                .capabilities()
                .max_concurrent_turns,
            Some(3)
        );
    }
    let warnings = rig.warnings.lock().unwrap();
    assert!(
        matches!(&warnings[..], [bash, otel] if bash.contains("allow_unsafe") && otel.contains("sample_rate")),
        "{warnings:?}"
    );
}

#[tokio::test]
async fn a_setting_that_another_makes_idle_draws_a_warning() {
    for (settings, key) in [
        (
            json!({"extended_thinking": {"budget_tokens": 2000}}),
            "budget_tokens` has no effect",
        ),
        (
            json!({"session_memory_estimate_mib": 100, "max_concurrent_sessions": 3}),
            "estimate_mib` has no effect",
        ),
    ] {
        let rig = Rig::stand_in(CURRENT, "").with(settings);
        ClaudeFactory::default().create(&rig.config).await.unwrap();
        let warnings = rig.warnings.lock().unwrap();
        assert!(
            matches!(&warnings[..], [warning] if warning.contains(key)),
            "{warnings:?}"
        );
    }
}

#[test]
fn the_model_block_is_checked() {
    let options = json!({"path": "x", "env": {"A B": "x", "OK": 1}});
    let model = json!({"provider": "anthropic", "name": MODEL, "endpoint": "localhost:1", "api": "chat", "options": options});
    let mut check = Checker::default();
    ClaudeFactory::default().validate(&parse(model), &mut check);
    let keys = |findings: Vec<String>| {
        Vec::from_iter(
            findings
                .iter()
                .map(|finding| finding.split('`').nth(1).unwrap().to_owned()),
        )
    };
    assert_eq!(
        keys(check.errors()),
        ["options.path", "options.env.A B", "endpoint"]
    );
    assert_eq!(keys(check.warnings()), ["api"]);
}
