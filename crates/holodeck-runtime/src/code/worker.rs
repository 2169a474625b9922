//! One Python process, and the JSON lines that `worker.py` exchanges with it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use holodeck_core::process::{Group, Program, ProgramError, StderrTail};
use holodeck_core::{Environment, MAX_MESSAGE_BYTES};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::{CodeError, with_stderr};

const SCRIPT: &str = include_str!("worker.py");
/// How long its `atexit` handlers get.
const GRACE: Duration = Duration::from_secs(2);

type Answer = Result<Value, CodeError>;

/// The calls that wait for an answer, or why none will come.
type Waiting = Result<HashMap<u64, oneshot::Sender<Answer>>, CodeError>;

pub(super) struct Worker {
    requests: mpsc::UnboundedSender<String>,
    waiting: Arc<Mutex<Waiting>>,
    next_id: AtomicU64,
    has_stuck_call: AtomicBool,
    listener: JoinHandle<()>,
    _group: Group,
}

#[derive(Deserialize)]
struct Reply {
    id: u64,
    #[serde(default)]
    result: Value,
    error: Option<CodeError>,
}

impl Worker {
    /// The code sees all of `env`, as it would in a program of the user's own.
    pub(super) fn start(
        python: &Path,
        folder: &Path,
        env: &Environment,
    ) -> Result<Self, CodeError> {
        let mut program = Program::new(python, ["-u", "-c", SCRIPT], env);
        for (name, value) in env.iter().chain([("PYTHONIOENCODING", "utf-8:replace")]) {
            program.env.insert(name.into(), value.into());
        }
        program.folder = folder.to_owned();
        let mut python = program.spawn().map_err(|mut error| {
            if let ProgramError::Start(_, _, fix) = &mut error {
                *fix = "Install Python 3.9 or later, or set HOLODECK_PYTHON";
            }
            error
        })?;
        // One task writes, so that a call which is dropped cannot leave half a line.
        let (requests, mut lines) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && python.stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let waiting = Arc::new(Mutex::new(Ok(HashMap::new())));
        let stderr = StderrTail::follow(python.stderr);
        let listener = tokio::spawn(listen(python.child, python.stdout, stderr, waiting.clone()));
        Ok(Self {
            requests,
            waiting,
            next_id: 0.into(),
            has_stuck_call: false.into(),
            listener,
            _group: python.group,
        })
    }

    pub(super) async fn ask(&self, mut request: Value) -> Answer {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Ok(calls) => calls.insert(id, sender),
            Err(cause) => return Err(cause.clone()),
        };
        request["id"] = id.into();
        // If the process has gone, the listener answers.
        let _ = self.requests.send(format!("{request}\n"));
        // Python cannot stop a thread, so a call that is given up on spoils the process.
        let if_dropped =
            scopeguard::guard((), |()| self.has_stuck_call.store(true, Ordering::Relaxed));
        let answer = receiver.await;
        scopeguard::ScopeGuard::into_inner(if_dropped);
        answer.unwrap_or_else(|_| Err(CodeError::Broken("Python was stopped".to_owned())))
    }

    pub(super) fn needs_restart(&self) -> bool {
        self.has_stuck_call.load(Ordering::Relaxed) || self.waiting.lock().is_err()
    }

    /// Closes its input, and kills it if that does not end it.
    pub(super) async fn stop(self) {
        let grace = if self.needs_restart() {
            Duration::ZERO
        } else {
            GRACE
        };
        drop(self.requests);
        let _ = tokio::time::timeout(grace, self.listener).await;
    }
}

async fn listen(
    mut child: Child,
    stdout: ChildStdout,
    stderr: StderrTail,
    waiting: Arc<Mutex<Waiting>>,
) {
    let mut stdout = BufReader::new(stdout);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stdout)
        .take(MAX_MESSAGE_BYTES as u64)
        .read_until(b'\n', &mut line)
        .await
    {
        // Start-up hooks of the interpreter can print before the script takes over its output.
        if let Ok(Reply { id, result, error }) = serde_json::from_slice(&line)
            && let Ok(calls) = &mut *waiting.lock()
            && let Some(caller) = calls.remove(&id)
        {
            let _ = caller.send(error.map_or(Ok(result), Err));
        }
        line.clear();
    }
    let status = match tokio::time::timeout(GRACE, child.wait()).await {
        Ok(Ok(status)) => status.to_string(),
        _ => "it closed its output".to_owned(),
    };
    let cause = CodeError::Broken(with_stderr(format!("Python crashed ({status})"), stderr).await);
    let calls = std::mem::replace(&mut *waiting.lock(), Err(cause.clone()));
    for caller in calls.into_iter().flat_map(HashMap::into_values) {
        let _ = caller.send(Err(cause.clone()));
    }
}
