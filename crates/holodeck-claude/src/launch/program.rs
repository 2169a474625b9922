//! Finds the `claude` program and checks its version.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use holodeck_core::error_text::one_short_line;
use holodeck_core::{BackendConfig, BackendError, ErrorKind};
use tokio::process::Command;

/// The first version that takes a prompt as plain text, without running its slash commands
/// or reading the files that it mentions.
const OLDEST: [u32; 3] = [2, 1, 248];
const INSTALL: &str = "npm install -g @anthropic-ai/claude-code";
const VERSION_LIMIT: Duration = Duration::from_secs(30);

fn cannot_run(cause: String) -> BackendError {
    let message =
        format!("{cause}. Install Claude Code with `{INSTALL}`, or give its path in `model.options.cli_path`");
    BackendError::new(ErrorKind::Unreachable, message)
}

pub(super) fn find(written: Option<&str>, given: &BackendConfig) -> Result<PathBuf, BackendError> {
    let name = written.unwrap_or("claude");
    let found = if name.contains(std::path::is_separator) {
        Some(given.base_dir.join(name))
    } else {
        let endings: &[_] = if cfg!(windows) { &[".exe", ".cmd"] } else { &[""] };
        let path = given.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).map(|(_, path)| path);
        let folders = path.into_iter().flat_map(std::env::split_paths);
        folders
            .flat_map(|folder| endings.iter().map(move |end| folder.join(format!("{name}{end}"))))
            .find(|file| file.is_file())
    };
    // Absolute, because the program runs in another folder.
    found.and_then(|file| std::path::absolute(file).ok()).ok_or_else(|| cannot_run(format!("`{name}` is not on PATH")))
}

pub(super) async fn check_version(program: &Path, variables: &BTreeMap<String, String>) -> Result<(), BackendError> {
    let shown = program.display();
    let mut command = Command::new(program);
    command.arg("--version").env_clear().envs(variables).stdin(Stdio::null()).kill_on_drop(true);
    let output = match tokio::time::timeout(VERSION_LIMIT, command.output()).await {
        Ok(output) => output.map_err(|error| cannot_run(format!("cannot run {shown}: {error}")))?,
        Err(_) => return Err(cannot_run(format!("`{shown} --version` did not answer"))),
    };
    let dotted = |[major, minor, patch]: [u32; 3]| format!("{major}.{minor}.{patch}");
    match version(&String::from_utf8_lossy(&output.stdout)) {
        Some(found) if found >= OLDEST => Ok(()),
        Some(found) => {
            Err(cannot_run(format!("{shown} is version {}, and {} or later is needed", dotted(found), dotted(OLDEST))))
        }
        None => {
            let said = one_short_line(&String::from_utf8_lossy(&output.stderr));
            Err(cannot_run(
                format!("`{shown} --version` gave no version ({}) {said}", output.status).trim_end().to_owned(),
            ))
        }
    }
}

fn version(output: &str) -> Option<[u32; 3]> {
    let line = output.lines().find(|line| line.contains("Claude Code"))?;
    let mut numbers = line.trim().split(['.', '-', ' ']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}
