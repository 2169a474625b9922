use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use holodeck_core::launch_path::program_path;
use holodeck_core::process::{Group, inherited_variables};
use holodeck_core::{MAX_MESSAGE_BYTES, Project, Secret};
use indexmap::IndexMap;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{CodeError, Tail};

/// A program that is started for each call, with JSON on its input. No shell is involved.
pub struct Program {
    name: String,
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    folder: PathBuf,
    limit: Duration,
}

impl Program {
    /// Like an MCP server, it gets a minimal environment plus its own `env`.
    pub fn new(
        command: &str,
        args: &[String],
        env: &IndexMap<String, Secret>,
        timeout: Option<f64>,
        project: &Project,
    ) -> Self {
        let mut variables = inherited_variables(&project.env);
        variables.extend(env.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())));
        let limit = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self {
            name: command.to_owned(),
            command: program_path(&project.base_dir, command),
            args: args.to_vec(),
            env: variables,
            folder: project.base_dir.clone(),
            limit: limit.unwrap_or(project.agent.execution.turn_limit()),
        }
    }

    /// What the program prints when given `input`. Dropping the future kills it.
    pub async fn run(&self, input: &Value) -> Result<String, CodeError> {
        let name = &self.name;
        tokio::time::timeout(self.limit, self.run_unbounded(input)).await.unwrap_or_else(|_| {
            let seconds = self.limit.as_secs_f64();
            Err(CodeError::Broken(format!("`{name}` did not finish in {seconds} s; raise its `timeout`")))
        })
    }

    async fn run_unbounded(&self, input: &Value) -> Result<String, CodeError> {
        let name = &self.name;
        let broken = |error| CodeError::Broken(format!("`{name}` could not be run: {error}; check its `command`"));
        let mut command = Command::new(&self.command);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = Group::spawn(&mut command, None).map_err(broken)?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(broken(std::io::ErrorKind::BrokenPipe.into()));
        };
        let tail = Tail::follow(stderr);
        let line = format!("{input}\n");
        // A program need not read its input.
        tokio::spawn(async move { stdin.write_all(line.as_bytes()).await });

        let read = async {
            let mut output = Vec::new();
            match stdout.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut output).await.map_err(broken)? {
                length if length > MAX_MESSAGE_BYTES => {
                    Err(CodeError::Broken(format!("`{name}` printed more than 32 MiB")))
                }
                _ => Ok(output),
            }
        };
        let end = async {
            let status = child.wait().await.map_err(broken);
            // Whatever it left running would hold its output open.
            drop(group);
            status
        };
        let (output, status) = tokio::try_join!(read, end)?;
        match status.code() {
            Some(0) => Ok(String::from_utf8_lossy(&output).trim_end_matches(['\r', '\n']).to_owned()),
            Some(code) => Err(CodeError::Raised(tail.after(format!("`{name}` exited with code {code}")).await)),
            None => Err(CodeError::Broken(tail.after(format!("`{name}` crashed ({status})")).await)),
        }
    }
}
