//! What the model reads before it answers.

use holodeck_core::{Message, ModelRequest, ToolMessage};

#[derive(Debug, PartialEq)]
pub(crate) enum Prompt {
    /// Text to continue.
    Plain(String),
    /// Messages, each with its role, for the model's chat template.
    Chat { instructions: String, messages: Vec<(&'static str, String)> },
}

impl Prompt {
    /// The prompt for the reply. It shows the results of calls but no call syntax, which a small
    /// model would copy in place of an answer.
    pub(crate) fn for_reply(request: &ModelRequest<'_>) -> Self {
        let mut instructions = request.instructions.trim().to_owned();
        if let Some(schema) = request.response_format {
            instructions += &format!("\n\nReply with JSON that follows this schema: {schema}");
        }
        let mut messages: Vec<(_, String)> = Vec::new();
        for message in request.messages {
            match message {
                Message::User(user) => messages.push(("user", user.text.clone())),
                Message::Assistant(said) if said.tool_calls.is_empty() => {
                    messages.push(("assistant", said.text.clone()));
                }
                Message::Tool(result) => {
                    let line = format!("Result of {}: {}", result.name, result_text(result));
                    match messages.last_mut() {
                        Some(("user", text)) => *text += &format!("\n\n{line}"),
                        _ => messages.push(("user", line)),
                    }
                }
                _ => {}
            }
        }
        Self::Chat { instructions, messages }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Chat { instructions, messages } => {
                instructions.len() + messages.iter().map(|(_, text)| text.len()).sum::<usize>()
            }
        }
    }
}

pub(crate) fn result_text(result: &ToolMessage) -> String {
    let prefix = if result.output.is_error() { "Error: " } else { "" };
    format!("{prefix}{}", result.output.text)
}
