use std::sync::Arc;

use holodeck_core::{
    AgentBackend, BackendError, Capabilities, Conversation, ConversationOptions, ErrorKind, TurnContext, TurnOutcome,
    UserMessage, async_trait,
};
use tokio_util::task::TaskTracker;

use crate::capacity::{memory_limit, sessions_at_once};
use crate::launch::{Launch, SessionOptions};
use crate::session::Session;
use crate::tools::Tools;
use crate::turn::{Turn, failure};

pub(crate) struct ClaudeBackend {
    launch: Arc<Launch>,
    /// The subprocesses of all conversations, those that are stopping included.
    running: TaskTracker,
}

impl ClaudeBackend {
    pub(crate) fn new(launch: Launch) -> Self {
        let running = TaskTracker::new();
        // Closed, it still takes tasks, and waiting ends whenever none is left.
        running.close();
        Self { launch: Arc::new(launch), running }
    }
}

#[async_trait]
impl AgentBackend for ClaudeBackend {
    fn capabilities(&self) -> Capabilities {
        let mut can = Capabilities::tools_and_structured_output();
        can.starts_stdio_servers = true;
        can.images = true;
        can.max_concurrent_turns = Some(sessions_at_once(&self.launch.settings, memory_limit()));
        can
    }

    async fn open(&self, options: ConversationOptions) -> Result<Box<dyn Conversation>, BackendError> {
        let (launch, running) = (self.launch.clone(), self.running.clone());
        Ok(Box::new(ClaudeConversation { launch, running, options, session: None, spent_usd: 0.0 }))
    }

    async fn shutdown(&self) {
        self.running.wait().await;
    }
}

struct ClaudeConversation {
    launch: Arc<Launch>,
    running: TaskTracker,
    /// Its `history` grows with each turn that succeeds.
    options: ConversationOptions,
    /// The subprocess. The first turn starts it, since only a turn knows the tools.
    session: Option<Session>,
    spent_usd: f64,
}

#[async_trait]
impl Conversation for ClaudeConversation {
    async fn turn(&mut self, input: UserMessage, context: &TurnContext) -> Result<TurnOutcome, BackendError> {
        let answered = context.cancellation().run_until_cancelled(self.answer(&input, context)).await;
        let outcome =
            answered.ok_or_else(BackendError::cancelled)?.map_err(|error| failure::redacted(&error, &self.launch))?;
        self.options.history.extend_from_slice(&outcome.messages);
        Ok(outcome)
    }

    async fn close(self: Box<Self>) {
        if let Some(session) = self.session {
            session.close().await;
        }
    }
}

impl ClaudeConversation {
    async fn answer(&mut self, input: &UserMessage, context: &TurnContext) -> Result<TurnOutcome, BackendError> {
        let sent_sampling = !self.launch.sampling().is_empty();
        match self.attempt(input, context).await {
            // Which models take sampling settings cannot be told from their names.
            Err(error) if sent_sampling && blames_sampling(&error) && context.tool_calls().is_empty() => {
                self.launch.stop_sending_sampling();
                self.attempt(input, context).await
            }
            result => result,
        }
    }

    /// The subprocess is kept only by a turn that succeeds: after any other it would send the
    /// failed input again with the next one. A new one resumes from the history.
    async fn attempt(&mut self, input: &UserMessage, context: &TurnContext) -> Result<TurnOutcome, BackendError> {
        let budget_left_usd = self.launch.settings.max_budget_usd.map(|budget| budget - self.spent_usd);
        if budget_left_usd.is_some_and(|left| left <= 0.0) {
            return Err(failure::over_budget(&self.launch));
        }
        let specs = context.tools();
        let mut session = match self.session.take().filter(|session| session.tools.has_specs(&specs)) {
            Some(session) => session,
            None => {
                let ConversationOptions { history, trace_parent, stdio_servers: servers, .. } = &self.options;
                let tools = Tools::new(specs, servers);
                let start =
                    SessionOptions { history, trace_parent: trace_parent.as_deref(), servers, tools, budget_left_usd };
                Session::start(self.launch.clone(), start, &self.running).await?
            }
        };
        let outcome = Turn::new(&mut session, context, &mut self.spent_usd).run(input).await?;
        self.session = Some(session);
        Ok(outcome)
    }
}

fn blames_sampling(error: &BackendError) -> bool {
    let message = error.to_string();
    let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
    error.kind() == ErrorKind::Rejected
        && mentions(&["temperature", "top_p"])
        && !mentions(&["range", "less than", "greater than"])
}
