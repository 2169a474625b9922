//! One model call: the choice of tools, then the reply if none was chosen.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::{
    BackendError, Capabilities, ChatModel, Event, FinishReason, ModelReply, ModelRequest, ToolCall,
    TurnContext,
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

#[async_trait]
impl ChatModel for LocalModel {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::tools_and_structured_output();
        // One call keeps every core busy.
        capabilities.max_concurrent_turns = Some(1);
        capabilities
    }

    async fn complete(
        &self,
        request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        let mut choice_usage = None;
        if !request.tools.is_empty() {
            let constraint = Some(Constraint::ToolChoice(request.tools.to_vec()));
            let prompt = tool_choice::prompt(&request);
            let mut choice = self.generate(prompt, constraint, |_| {}).await?;
            let line = std::mem::take(&mut choice.message.text);
            if choice.finish_reason == FinishReason::Length {
                return Ok(choice);
            }
            let unreadable = || Error::engine("its tool call is unreadable");
            let calls = tool_choice::parse(&line).ok_or_else(unreadable)?;
            for (index, (name, arguments)) in calls.into_iter().enumerate() {
                let id = format!("call_{}_{index}", request.messages.len());
                let call = ToolCall::new(id, name, arguments);
                choice.message.tool_calls.push(call);
            }
            if !choice.message.tool_calls.is_empty() {
                return Ok(choice);
            }
            choice_usage = choice.usage;
        }
        let constraint = request.response_format.cloned().map(Constraint::Json);
        let emit = |text: &str| context.emit(Event::Text(text));
        let prompt = Prompt::for_reply(&request);
        let mut reply = self.generate(prompt, constraint, emit).await?;
        reply.usage = Some(choice_usage.unwrap_or_default() + reply.usage.unwrap_or_default());
        Ok(reply)
    }
}

impl LocalModel {
    /// Dropping the future closes the channel, which stops the engine.
    async fn generate(
        &self,
        prompt: Prompt,
        constraint: Option<Constraint>,
        emit: impl Fn(&str),
    ) -> Result<ModelReply> {
        let engine = self.engine.clone();
        let job = Job {
            prompt,
            constraint,
            sampling: self.sampling,
        };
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
        let mut reply = ModelReply::new(text, Vec::new());
        (reply.finish_reason, reply.usage) = (finish, Some(usage));
        reply.response_model = Some(self.name.clone());
        Ok(reply)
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
    let last = bytes.utf8_chunks().last();
    let tail = last.map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let whole = bytes.len() - if unfinished { tail.len() } else { 0 };
    String::from_utf8_lossy(bytes.drain(..whole).as_slice()).into_owned()
}
