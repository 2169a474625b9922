//! The subprocess as lines of JSON in and out.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use holodeck_core::process::{Group, StderrTail};
use holodeck_core::{BackendError, CancellationToken, MAX_MESSAGE_BYTES};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::DropGuard;

use crate::error::{STDERR_LINES, invalid_reply, unreachable};

/// How long the CLI has to flush its telemetry after its input ends, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);

type Output = Result<Value, BackendError>;

/// Dropping this stops the subprocess in good order, in the future that came with it.
pub(crate) struct Process {
    input: UnboundedSender<Value>,
    output: UnboundedReceiver<Output>,
    _stop: DropGuard,
}

impl Process {
    /// Starts `command`. The future must be spawned: it ends once no process and no file is
    /// left, and if it is dropped it kills and removes them at once.
    pub(crate) fn start(
        mut command: Command,
        scratch: Arc<TempDir>,
    ) -> Result<(Self, impl Future<Output = ()>), BackendError> {
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot_start = |cause| unreachable(format!("cannot start Claude Code: {cause}"));
        let spawned = Group::spawn(&mut command, Some(scratch.path()));
        let (mut child, group) = spawned.map_err(|error| cannot_start(error.to_string()))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(cannot_start("it has no pipes".into()));
        };
        let (input, to_write) = unbounded_channel();
        let (was_read, output) = unbounded_channel();
        let stop = CancellationToken::new();
        let process = Self {
            input,
            output,
            _stop: stop.clone().drop_guard(),
        };
        // In this order, so that a drop kills before it removes.
        let owned = (group, scratch);
        let supervise = async move {
            let (group, _scratch) = owned;
            let writer = tokio::spawn(write(stdin, to_write));
            let reader = tokio::spawn(read(stdout, was_read.clone()));
            let stderr = StderrTail::follow(stderr);
            let status = wait(&mut child, group, &stop).await;
            writer.abort();
            // A process that left the group may still hold the pipes.
            let (_, stderr) = tokio::join!(timeout(GRACE, reader), stderr.last_lines(STDERR_LINES));
            let _ = was_read.send(Err(ended(status, &stderr)));
        };
        Ok((process, supervise))
    }

    /// If the subprocess has gone, [`next`](Self::next) says so.
    pub(crate) fn send(&self, message: Value) {
        let _ = self.input.send(message);
    }

    pub(crate) async fn next(&mut self) -> Output {
        let output = self.output.recv().await;
        output.unwrap_or_else(|| Err(ended(None, "")))
    }
}

fn ended(status: Option<ExitStatus>, stderr: &str) -> BackendError {
    let mut message = "Claude Code ended before it had answered".to_owned();
    message.extend(status.map(|status| format!(" ({status})")));
    if !stderr.trim().is_empty() {
        message += &format!(": {stderr}");
    }
    unreachable(message)
}

async fn wait(child: &mut Child, group: Group, stop: &CancellationToken) -> Option<ExitStatus> {
    if stop.run_until_cancelled(child.wait()).await.is_none()
        && timeout(GRACE, child.wait()).await.is_err()
    {
        group.terminate();
        let _ = timeout(GRACE, child.wait()).await;
    }
    drop(group);
    let _ = child.start_kill();
    child.wait().await.ok()
}

async fn write(mut stdin: ChildStdin, mut messages: UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await {
        let line = format!("{message}\n");
        if stdin.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}

/// Reads to the end even when nobody listens, so that the CLI can finish.
async fn read(stdout: ChildStdout, output: UnboundedSender<Output>) {
    let mut lines = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES));
    while let Some(line) = lines.next().await {
        let message = match line {
            // A launcher's banner, for instance.
            Ok(line) if !line.starts_with('{') => continue,
            Ok(line) => serde_json::from_str(&line)
                .map_err(|error| invalid_reply(format!("a message is not valid JSON: {error}"))),
            Err(error) => Err(invalid_reply(format!(
                "a message is unreadable or over {} MiB: {error}",
                MAX_MESSAGE_BYTES >> 20
            ))),
        };
        let _ = output.send(message);
    }
}
