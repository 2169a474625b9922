//! One model call: the choice of tools, then the reply if none was chosen.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::{
    BackendError, Capabilities, ChatModel, Event, FinishReason, ModelReply, ModelRequest, ToolCall, TurnContext, Usage,
};
use tokio::sync::mpsc::{self, UnboundedSender};

use crate::engine::{Generate, Job, Sink};
use crate::error::{Error, Result};
use crate::grammar::Constraint;
use crate::prompt::Prompt;
use crate::sampler::Sampling;
use crate::tool_choice;

pub(crate) struct LocalModel {
    pub(crate) engine: Arc<dyn Generate>,
    pub(crate) sampling: Sampling,
    /// The hub name or the folder.
    pub(crate) name: String,
}

struct Generated {
    text: String,
    finish: FinishReason,
    usage: Usage,
}

#[async_trait]
impl ChatModel for LocalModel {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::tools_and_structured_output();
        // One call keeps every core busy.
        capabilities.max_concurrent_turns = Some(1);
        capabilities
    }

    async fn complete(&self, request: ModelRequest<'_>, context: &TurnContext) -> Result<ModelReply, BackendError> {
        let mut reply = ModelReply::new("", Vec::new());
        reply.response_model = Some(self.name.clone());
        if !request.tools.is_empty() {
            let constraint = Constraint::ToolChoice(request.tools.to_vec());
            let choice = self.generate(tool_choice::prompt(&request), Some(constraint), |_| {}).await?;
            (reply.finish_reason, reply.usage) = (choice.finish, Some(choice.usage));
            if choice.finish == FinishReason::Length {
                return Ok(reply);
            }
            let calls = tool_choice::parse(&choice.text).ok_or_else(|| Error::engine("its tool call is unreadable"))?;
            for (index, (name, arguments)) in calls.into_iter().enumerate() {
                let id = format!("call_{}_{index}", request.messages.len());
                reply.message.tool_calls.push(ToolCall::new(id, name, arguments));
            }
        }
        if reply.message.tool_calls.is_empty() {
            let constraint = request.response_format.cloned().map(Constraint::Json);
            let emit = |text: &str| context.emit(Event::Text(text));
            let answer = self.generate(Prompt::for_reply(&request), constraint, emit).await?;
            reply.message.text = answer.text;
            reply.finish_reason = answer.finish;
            reply.usage = Some(reply.usage.unwrap_or_default() + answer.usage);
        }
        Ok(reply)
    }
}

impl LocalModel {
    /// Dropping the future closes the channel, which stops the engine.
    async fn generate(&self, prompt: Prompt, constraint: Option<Constraint>, emit: impl Fn(&str)) -> Result<Generated> {
        let (engine, job) = (self.engine.clone(), Job { prompt, constraint, sampling: self.sampling });
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let running = tokio::task::spawn_blocking(move || engine.generate(&job, &sender));

        let (mut text, mut pending) = (String::new(), Vec::new());
        while let Some(bytes) = receiver.recv().await {
            pending.extend(bytes);
            let piece = take_whole_characters(&mut pending);
            if !piece.is_empty() {
                emit(&piece);
                text += &piece;
            }
        }
        let (finish, usage) = running.await.map_err(Error::engine)??;
        Ok(Generated { text, finish, usage })
    }
}

impl Sink for UnboundedSender<Vec<u8>> {
    fn write(&self, bytes: &[u8]) {
        // The engine learns of a closed channel from `is_closed`.
        let _ = self.send(bytes.to_vec());
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}

/// Takes the text from `bytes`, and leaves a character that the next token may complete.
fn take_whole_characters(bytes: &mut Vec<u8>) -> String {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let whole = bytes.len() - if unfinished { tail.len() } else { 0 };
    String::from_utf8_lossy(bytes.drain(..whole).as_slice()).into_owned()
}
