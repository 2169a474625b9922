use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    BackendError, Capabilities, ChatModel, ErrorKind, Event, ModelReply, ModelRequest, ToolCall,
    TurnContext, Usage,
};

/// What a scripted model does with one request.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// Says this, and ends its turn. Under a response format it is the JSON text.
    Text(String),
    /// Calls these tools, each by its [`ToolSpec`](crate::ToolSpec) name with these arguments.
    Calls(Vec<(String, Value)>),
    /// Fails in a way that trying again would not mend, such as HTTP 400.
    Fail,
    /// Never finishes.
    Hang,
}

/// The answers that a model will give, and the requests that it has seen. Clones share both.
#[derive(Debug, Clone, Default)]
pub struct Script(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    answers: VecDeque<Answer>,
    requests: Vec<String>,
}

impl Script {
    /// A script with these answers. After the last one, it fails.
    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        let script = Self::default();
        script.extend(answers);
        script
    }

    /// Adds answers after those that are left.
    pub fn extend(&self, answers: impl IntoIterator<Item = Answer>) {
        self.0.lock().answers.extend(answers);
    }

    /// The answer to one model call. `request` is all that the model was given, as text in
    /// any form: a request body, a rendered prompt.
    pub fn answer(&self, request: impl Into<String>) -> Answer {
        let mut state = self.0.lock();
        state.requests.push(request.into());
        state.answers.pop_front().unwrap_or(Answer::Fail)
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<String> {
        self.0.lock().requests.clone()
    }
}

/// A [`ChatModel`] that follows a [`Script`], for testing code that needs a backend.
/// Each call reports 10 prompt tokens and 5 completion tokens.
#[derive(Debug, Clone)]
pub struct ScriptedModel(Script);

impl ScriptedModel {
    /// A model that follows `script`.
    pub fn new(script: Script) -> Self {
        Self(script)
    }
}

#[async_trait]
impl ChatModel for ScriptedModel {
    fn capabilities(&self) -> Capabilities {
        Capabilities::tools_and_structured_output()
    }

    async fn complete(
        &self,
        request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        let mut reply = match self.0.answer(format!("{request:?}")) {
            Answer::Text(text) => {
                context.emit(Event::Text(&text));
                ModelReply::new(text, Vec::new())
            }
            Answer::Calls(calls) => {
                let call = |(index, (name, arguments)): (usize, (String, Value))| {
                    let id = format!("call_{}_{index}", request.messages.len());
                    ToolCall::new(id, name, arguments.to_string())
                };
                ModelReply::new("", calls.into_iter().enumerate().map(call).collect())
            }
            Answer::Fail => {
                return Err(BackendError::new(ErrorKind::Rejected, "the script failed"));
            }
            Answer::Hang => std::future::pending().await,
        };
        reply.usage = Some(Usage::new(10, 5));
        Ok(reply)
    }
}
