use std::collections::HashSet;

use holodeck_core::{
    BackendError, Event, FinishReason, MAX_MESSAGE_BYTES, Message, ModelReply, ModelRequest, ToolCall, TurnContext,
    Usage,
};
use serde_json::Value;

use crate::agent_calls::AgentCalls;
use crate::failure::{rejected, too_large, unusable};
use crate::json::{non_empty, whole_number};
use crate::think::ThinkFilter;

/// An answer as it arrives, in the parts that both APIs share.
pub(crate) struct ReplyBuilder<'a> {
    pub(crate) request: ModelRequest<'a>,
    /// Where the text is streamed to, if anywhere.
    context: Option<&'a TurnContext>,
    pub(crate) reply: ModelReply,
    pub(crate) agent_calls: AgentCalls<'a>,
    think: ThinkFilter,
    refused: bool,
    bytes: usize,
}

impl<'a> ReplyBuilder<'a> {
    pub(crate) fn new(request: ModelRequest<'a>, context: &'a TurnContext) -> Self {
        Self {
            request,
            context: Some(context),
            reply: ModelReply::default(),
            agent_calls: AgentCalls::new(request, context),
            think: ThinkFilter::default(),
            refused: false,
            bytes: 0,
        }
    }

    /// Counts `bytes` more of the answer against the limit.
    pub(crate) fn grow(&mut self, bytes: usize) -> Result<(), BackendError> {
        self.bytes += bytes;
        if self.bytes > MAX_MESSAGE_BYTES { Err(too_large()) } else { Ok(()) }
    }

    pub(crate) fn text(&mut self, piece: &str) -> Result<(), BackendError> {
        self.grow(piece.len())?;
        self.think.push(piece, &mut keep_and_emit(&mut self.reply, self.context));
        Ok(())
    }

    /// A refusal is what the model said, so it is graded like any other text.
    pub(crate) fn refusal(&mut self, piece: &str) -> Result<(), BackendError> {
        self.refused |= !piece.is_empty();
        self.text(piece)
    }

    pub(crate) fn reasoning(&mut self, piece: &str) -> Result<(), BackendError> {
        if let Some(context) = self.context
            && !piece.is_empty()
        {
            context.emit(Event::Reasoning(piece));
        }
        self.grow(piece.len())
    }

    /// Forgets the text and stops streaming, so that it can be given again without being sent twice.
    pub(crate) fn restart_silently(&mut self) {
        std::mem::take(&mut self.think).flush(&mut keep_and_emit(&mut self.reply, self.context.take()));
        self.reply.message.text.clear();
        self.bytes = 0;
    }

    /// Notes the id, model and usage of a completion, a chunk or a response.
    pub(crate) fn describe(&mut self, answer: &Value) {
        for (known, key) in [(&mut self.reply.response_id, "id"), (&mut self.reply.response_model, "model")] {
            if known.is_none() {
                *known = non_empty(&answer[key]).map(str::to_owned);
            }
        }
        self.reply.usage = usage(&answer["usage"]).or(self.reply.usage);
    }

    /// The finished answer, with an id for each call that is unique in the conversation.
    pub(crate) fn finish(mut self, mut calls: Vec<ToolCall>) -> Result<ModelReply, BackendError> {
        if self.think.is_thinking() && calls.is_empty() && self.reply.finish_reason != FinishReason::Length {
            return Err(unusable("it ends within its `<think>` block, before any reply"));
        }
        self.think.flush(&mut keep_and_emit(&mut self.reply, self.context));
        if self.refused && self.request.response_format.is_some() {
            return Err(rejected(format!("the model refused to answer: {}", self.reply.message.text)));
        }
        if self.reply.finish_reason != FinishReason::Length && calls.iter().any(|call| call.name.is_empty()) {
            return Err(unusable("a tool call has no name"));
        }
        if !calls.is_empty() {
            make_ids_unique(&mut calls, self.request.messages);
        }
        // Output of no tokens was not counted, and would meet any limit.
        let has_output = !calls.is_empty() || !self.reply.message.text.is_empty();
        self.reply.usage.take_if(|usage| has_output && usage.completion_tokens == 0);
        self.reply.message.tool_calls = calls;
        Ok(self.reply)
    }
}

fn keep_and_emit<'a>(reply: &'a mut ModelReply, context: Option<&'a TurnContext>) -> impl FnMut(Event<'_>) + 'a {
    move |event| {
        if let Event::Text(text) = event {
            reply.message.text.push_str(text);
        }
        if let Some(context) = context {
            context.emit(event);
        }
    }
}

fn make_ids_unique(calls: &mut [ToolCall], history: &[Message]) {
    let earlier = history.iter().flat_map(|message| match message {
        Message::Assistant(said) => said.tool_calls.as_slice(),
        _ => &[],
    });
    let mut taken: HashSet<_> = earlier.map(|call| call.id.clone()).collect();
    let mut number = taken.len();
    for call in calls {
        while call.id.is_empty() || !taken.insert(call.id.clone()) {
            number += 1;
            // Nine letters and digits: the one form that every server takes.
            call.id = format!("call{number:05}");
        }
    }
}

/// Every request has input, so zero input tokens means that the server does not count.
fn usage(reported: &Value) -> Option<Usage> {
    let count = |paths: &[&str]| paths.iter().find_map(|path| whole_number(reported.pointer(path)?));
    reported.as_object()?;
    let input = count(&["/prompt_tokens", "/input_tokens"]).filter(|tokens| *tokens > 0)?;
    // Some servers count reasoning in the total alone.
    let rest_of_total = count(&["/total_tokens"]).and_then(|total| total.checked_sub(input));
    let mut usage = Usage::new(input, count(&["/completion_tokens", "/output_tokens"]).max(rest_of_total)?);
    let read =
        ["/prompt_tokens_details/cached_tokens", "/input_tokens_details/cached_tokens", "/prompt_cache_hit_tokens"];
    let written = ["/prompt_tokens_details/cache_write_tokens", "/input_tokens_details/cache_write_tokens"];
    usage.cache_read_tokens = count(&read).unwrap_or(0).min(input);
    usage.cache_creation_tokens = count(&written).unwrap_or(0).min(input - usage.cache_read_tokens);
    Some(usage)
}
