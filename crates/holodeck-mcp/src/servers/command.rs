use std::fmt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::Environment;
use holodeck_core::process::{Finished, Program, ProgramError};
use serde_json::Value;
use tokio::sync::Semaphore;

/// Escaped as JSON, this much still fits in one message.
const MAX_OUTPUT_BYTES: usize = 2 << 20;
const MAX_RUNNING: usize = 16;

/// A program and its arguments, for [`Tools::command`](crate::Tools::command). No shell is
/// involved.
///
/// `{name}` in an argument stands for the tool's argument of that name. Alone, it becomes one
/// argument for each item of a list. An argument whose placeholder has no value is left out.
#[derive(Clone)]
#[must_use]
pub struct CommandLine {
    /// Its arguments are the templates.
    program: Program,
    stdin: Option<String>,
    timeout: Duration,
}

pub(super) struct Runner {
    command: CommandLine,
    names: Vec<String>,
    running: Semaphore,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CommandError {
    #[error("`{0}` must not start with `-`, since the program would take it for an option")]
    LooksLikeOption(String),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error("the program failed ({0})\n{1}")]
    Failed(ExitStatus, String),
}

impl CommandLine {
    /// Of this process's variables, `program` gets only those that any program needs.
    pub fn new(program: impl Into<PathBuf>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Program::new(program, args.into_iter().map(Into::<String>::into), &Environment::from_process()))
    }

    pub(crate) fn of(program: Program) -> Self {
        Self { program, stdin: None, timeout: Duration::from_secs(60) }
    }

    /// Sets its input, which may have placeholders too.
    pub fn stdin(mut self, template: impl Into<String>) -> Self {
        self.stdin = Some(template.into());
        self
    }

    /// Gives it a variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.program.env.insert(name.into(), value.into());
        self
    }

    /// Sets when it is killed. The default is a minute.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    pub(super) fn into_runner(self, schema: &Value) -> Arc<Runner> {
        let names =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()).collect();
        Arc::new(Runner { command: self, names, running: Semaphore::new(MAX_RUNNING) })
    }
}

impl Runner {
    /// The parameter whose placeholder `text` starts with, and the text after it.
    fn placeholder<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        text.strip_prefix('{')?.split_once('}').filter(|(name, _)| self.names.iter().any(|known| known == name))
    }

    /// `None` if a placeholder has no value. Values are not searched for more placeholders.
    fn fill(&self, mut template: &str, arguments: &Value) -> Option<String> {
        let mut filled = String::new();
        while let Some(first) = template.chars().next() {
            template = if let Some((name, rest)) = self.placeholder(template) {
                filled.push_str(&as_text(arguments.get(name).filter(|value| !value.is_null())?));
                rest
            } else {
                filled.push(first);
                &template[first.len_utf8()..]
            };
        }
        Some(filled)
    }

    fn args(&self, arguments: &Value) -> Result<Vec<String>, CommandError> {
        let mut args = Vec::new();
        let mut options_ended = false;
        for template in self.command.program.args.iter().filter_map(|arg| arg.to_str()) {
            let leading = self.placeholder(template);
            let filled =
                match leading.filter(|(_, rest)| rest.is_empty()).and_then(|(name, _)| arguments[name].as_array()) {
                    Some(items) => items.iter().map(as_text).collect(),
                    None => Vec::from_iter(self.fill(template, arguments)),
                };
            if let Some((name, _)) = leading.filter(|_| !options_ended && filled.iter().any(|arg| arg.starts_with('-')))
            {
                return Err(CommandError::LooksLikeOption(name.to_owned()));
            }
            options_ended |= template == "--";
            args.extend(filled);
        }
        Ok(args)
    }

    pub(super) async fn run(self: Arc<Self>, arguments: Value) -> Result<String, CommandError> {
        let mut program = self.command.program.clone();
        program.args = self.args(&arguments)?.into_iter().map(Into::into).collect();
        let input =
            self.command.stdin.as_ref().and_then(|template| self.fill(template, &arguments)).unwrap_or_default();
        let _slot = self.running.acquire().await;
        let Finished { status, stdout, stderr } = program.run(input, self.command.timeout, MAX_OUTPUT_BYTES).await?;
        if status.success() {
            return Ok(stdout);
        }
        Err(CommandError::Failed(status, stdout + stderr.last_lines(usize::MAX).await.as_str()))
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl fmt::Debug for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandLine").field("program", &self.program.command).finish_non_exhaustive()
    }
}
