use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::Environment;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use crate::process::Program;

/// Escaped as JSON, this much still fits in one message.
const MAX_OUTPUT_BYTES: u64 = 2 << 20;
const MAX_RUNNING: usize = 16;

/// A program and its arguments, for [`Tools::command`](crate::Tools::command). No shell is
/// involved.
///
/// `{name}` in an argument stands for the tool's argument of that name. Alone, it becomes one
/// argument for each item of a list. An argument whose placeholder has no value is left out.
#[derive(Clone)]
#[must_use]
pub struct CommandLine {
    pub(crate) program: Program,
    args: Vec<String>,
    stdin: Option<String>,
    timeout: Duration,
}

pub(super) struct Runner {
    command: CommandLine,
    names: Vec<String>,
    running: Semaphore,
}

impl CommandLine {
    /// Of this process's variables, `program` gets only those that any program needs.
    pub fn new(program: impl Into<PathBuf>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            program: Program::new(program, &Environment::from_process()),
            args: args.into_iter().map(Into::into).collect(),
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

    fn args(&self, arguments: &Value) -> Result<Vec<String>, String> {
        let mut args = Vec::new();
        let mut options_ended = false;
        for template in &self.command.args {
            let leading = self.placeholder(template);
            let filled =
                match leading.filter(|(_, rest)| rest.is_empty()).and_then(|(name, _)| arguments[name].as_array()) {
                    Some(items) => items.iter().map(as_text).collect(),
                    None => Vec::from_iter(self.fill(template, arguments)),
                };
            if let Some((name, _)) = leading.filter(|_| !options_ended && filled.iter().any(|arg| arg.starts_with('-')))
            {
                return Err(format!("`{name}` must not start with `-`, since the program would take it for an option"));
            }
            options_ended |= template == "--";
            args.extend(filled);
        }
        Ok(args)
    }

    pub(super) async fn run(self: Arc<Self>, arguments: Value) -> Result<String, String> {
        let mut program = self.command.program.clone();
        program.args = self.args(&arguments)?.into_iter().map(Into::into).collect();
        let input =
            self.command.stdin.as_ref().and_then(|template| self.fill(template, &arguments)).unwrap_or_default();
        let _slot = self.running.acquire().await;
        let limit = self.command.timeout;
        let late = |_| Err(format!("the program did not finish within {} s, and was killed", limit.as_secs_f64()));
        tokio::time::timeout(limit, execute(&program, &input)).await.unwrap_or_else(late)
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

async fn execute(program: &Program, input: &str) -> Result<String, String> {
    let (mut child, group) = program.spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        Ok(())
    };
    let exit = async {
        let status = child.wait().await.map_err(|error| error.to_string());
        // What it left running would keep the pipes open.
        drop(group);
        status
    };
    let ((), status, stdout, stderr) = tokio::try_join!(feed, exit, capture(stdout), capture(stderr))?;
    if status.success() {
        Ok(stdout)
    } else {
        Err(format!("the program failed ({status})\n{stdout}{stderr}").trim_end().to_owned())
    }
}

async fn capture(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
    }
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(format!("the program wrote more than {} MiB, and was killed", MAX_OUTPUT_BYTES >> 20));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl fmt::Debug for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandLine").field("program", &self.program.command).finish_non_exhaustive()
    }
}
