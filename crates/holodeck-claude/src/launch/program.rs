//! Finds the `claude` program and checks its version.

use std::path::{Path, PathBuf};
use std::time::Duration;

use holodeck_core::error_text::one_short_line;
use holodeck_core::process::{Program, ProgramError};
use holodeck_core::{BackendConfig, BackendError, Environment, ErrorKind, IndexMap, MAX_MESSAGE_BYTES};

use crate::error::STDERR_LINES;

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
    let locate =
        |name: &str| Program::new(name, [""; 0], &given.env).in_folder(&given.base_dir, &IndexMap::new()).locate().ok();
    // On Windows, npm installs it as a batch file.
    let found = locate(name).or_else(|| locate(&format!("{name}.cmd")).filter(|_| cfg!(windows)));
    let cause = if name.contains(std::path::is_separator) { "is not a program" } else { "is not on PATH" };
    // Absolute, because the program runs in another folder.
    found.and_then(|file| std::path::absolute(file).ok()).ok_or_else(|| cannot_run(format!("`{name}` {cause}")))
}

pub(super) async fn check_version(program: &Path, env: &Environment) -> Result<(), BackendError> {
    let shown = program.display();
    let output = Program::new(program, ["--version"], env).run(String::new(), VERSION_LIMIT, MAX_MESSAGE_BYTES).await;
    let output = output.map_err(|error| match error {
        ProgramError::Start(_, cause, _) => cannot_run(format!("cannot run {shown}: {cause}")),
        _ => cannot_run(format!("`{shown} --version` did not answer")),
    })?;
    let dotted = |[major, minor, patch]: [u32; 3]| format!("{major}.{minor}.{patch}");
    match version(&output.stdout) {
        Some(found) if found >= OLDEST => Ok(()),
        Some(found) => {
            Err(cannot_run(format!("{shown} is version {}, and {} or later is needed", dotted(found), dotted(OLDEST))))
        }
        None => {
            let said = one_short_line(&output.stderr.last_lines(STDERR_LINES).await);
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
