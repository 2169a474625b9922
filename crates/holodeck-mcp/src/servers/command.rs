use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::Environment;
use holodeck_core::notation::as_text;
use holodeck_core::process::{Program, ProgramError};
use serde_json::Value;

use crate::Shares;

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
    pub(crate) stdin: Option<String>,
    pub(crate) timeout: Duration,
}

pub(super) struct Runner {
    command: CommandLine,
    /// Of the tool's schema.
    properties: Value,
    running: Shares,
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
    pub fn new(
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::<String>::into);
        Self::of(Program::new(program, args, &Environment::from_process()))
    }

    pub(crate) fn of(program: Program) -> Self {
        Self {
            program,
            stdin: None,
            timeout: Duration::from_secs(60),
        }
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
        Arc::new(Runner {
            command: self,
            properties: schema["properties"].clone(),
            running: Shares::new(MAX_RUNNING),
        })
    }
}

impl Runner {
    /// The parameter whose placeholder `text` starts with, and the text after it.
    fn placeholder<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (name, rest) = text.strip_prefix('{')?.split_once('}')?;
        self.properties.get(name).map(|_| (name, rest))
    }

    /// `None` if a placeholder has no value. Values are not searched for more placeholders.
    fn fill(&self, mut template: &str, arguments: &Value) -> Option<String> {
        let mut filled = String::new();
        while let Some(first) = template.chars().next() {
            template = if let Some((name, rest)) = self.placeholder(template) {
                let value = arguments.get(name).filter(|value| !value.is_null())?;
                filled.push_str(&as_text(value));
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
        let templates = self.command.program.args.iter();
        for template in templates.filter_map(|arg| arg.to_str()) {
            let leading = self.placeholder(template);
            let filled = match leading.map(|(name, rest)| (&arguments[name], rest)) {
                Some((Value::Array(items), "")) => items.iter().map(as_text).collect(),
                _ => Vec::from_iter(self.fill(template, arguments)),
            };
            let is_option = !options_ended && filled.iter().any(|arg| arg.starts_with('-'));
            if is_option && let Some((name, _)) = leading {
                return Err(CommandError::LooksLikeOption(name.to_owned()));
            }
            options_ended |= template == "--";
            args.extend(filled);
        }
        Ok(args)
    }

    pub(super) async fn run(
        self: Arc<Self>,
        arguments: Value,
        caller: String,
    ) -> Result<String, CommandError> {
        let mut program = self.command.program.clone();
        program.args = self.args(&arguments)?.into_iter().map(Into::into).collect();
        let template = self.command.stdin.as_deref().unwrap_or_default();
        let input = self.fill(template, &arguments).unwrap_or_default();
        let _slot = self.running.take(&caller, 1).await;
        let limit = self.command.timeout;
        let run = program.run(input, limit, MAX_OUTPUT_BYTES).await?;
        if run.status.success() {
            return Ok(run.stdout);
        }
        let output = run.stdout + run.stderr.last_lines(usize::MAX).await.as_str();
        Err(CommandError::Failed(run.status, output))
    }
}
