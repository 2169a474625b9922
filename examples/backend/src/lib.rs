//! An example backend, `provider: program`, in which any program is the model. It knows
//! HoloDeck only through `holodeck-core`.
//!
//! The program runs once for each model call. It reads one line of JSON and prints one JSON
//! object; [`wire`] has both forms.

pub mod wire;

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use holodeck_core::agent::ModelConfig;
use holodeck_core::{
    AgentBackend, BackendConfig, BackendError, BackendFactory, Capabilities, ChatModel, Checker,
    ErrorKind, Event, MAX_MESSAGE_BYTES, ModelReply, ModelRequest, ToolLoop, TurnContext,
    async_trait,
};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// `EX_TEMPFAIL`: the status with which the program asks to be tried again.
const TRY_AGAIN: i32 = 75;
const COMMAND_FORM: &str = "must list the program and its arguments, such as [python3, model.py]";

/// Builds the backend of `provider: program`.
#[derive(Debug)]
pub struct ProgramFactory;

#[async_trait]
impl BackendFactory for ProgramFactory {
    fn validate(&self, model: &ModelConfig, check: &mut Checker) {
        if command(model).is_none() {
            check.error("options.command", COMMAND_FORM);
        }
        for key in model.options.keys().filter(|key| *key != "command") {
            check.error(
                &format!("options.{key}"),
                "is not an option of `program`, which has only `command`",
            );
        }
    }

    async fn create(&self, config: &BackendConfig) -> Result<Arc<dyn AgentBackend>, BackendError> {
        let missing = || {
            BackendError::new(
                ErrorKind::Config,
                format!("`model.options.command` {COMMAND_FORM}"),
            )
        };
        let (program, arguments) = command(&config.model).ok_or_else(missing)?;
        let model = ProgramModel {
            program,
            arguments,
            folder: config.base_dir.clone(),
            model: config.model.clone(),
        };
        Ok(Arc::new(ToolLoop::new(model, config)))
    }
}

fn command(model: &ModelConfig) -> Option<(String, Vec<String>)> {
    let words: Vec<String> = serde_json::from_value(model.options.get("command")?.clone()).ok()?;
    words
        .split_first()
        .map(|(program, arguments)| (program.clone(), arguments.to_vec()))
}

struct ProgramModel {
    program: String,
    arguments: Vec<String>,
    folder: PathBuf,
    model: ModelConfig,
}

#[async_trait]
impl ChatModel for ProgramModel {
    fn capabilities(&self) -> Capabilities {
        Capabilities::tools_and_structured_output()
    }

    async fn complete(
        &self,
        request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        let error =
            |kind, cause: String| BackendError::new(kind, format!("`{}` {cause}", self.program));
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Cancelling a turn drops this future.
            .kill_on_drop(true)
            .spawn()
            .map_err(|cause| error(ErrorKind::Unreachable, format!("cannot start: {cause}")))?;

        let broken =
            |cause: io::Error| error(ErrorKind::InvalidReply, format!("gave no answer: {cause}"));
        let output = exchange(
            &mut child,
            format!("{}\n", wire::request(&self.model, request)),
        )
        .await
        .map_err(broken)?;
        let status = child.wait().await.map_err(broken)?;
        if !status.success() {
            let kind = if status.code() == Some(TRY_AGAIN) {
                ErrorKind::Transient
            } else {
                ErrorKind::Rejected
            };
            return Err(error(kind, format!("ended with {status}")));
        }
        let reply =
            wire::reply(&output, request.messages.len()).map_err(|cause| broken(cause.into()))?;
        context.emit(Event::Text(&reply.message.text));
        Ok(reply)
    }
}

/// Writes and reads side by side, so that neither end waits on a full pipe.
async fn exchange(child: &mut Child, input: String) -> io::Result<Vec<u8>> {
    let (mut stdin, stdout) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .ok_or(io::ErrorKind::BrokenPipe)?;
    let write = async move {
        // A program may answer without reading; its status and output say how it went.
        let _ = stdin.write_all(input.as_bytes()).await;
        Ok(())
    };
    let read = async {
        let mut output = Vec::new();
        let length = stdout
            .take(MAX_MESSAGE_BYTES as u64 + 1)
            .read_to_end(&mut output)
            .await?;
        if length > MAX_MESSAGE_BYTES {
            Err(io::Error::other("its output is too large"))
        } else {
            Ok(output)
        }
    };
    Ok(tokio::try_join!(write, read)?.1)
}
