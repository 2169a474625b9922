//! What the model reads before it answers.

use std::collections::HashMap;

use holodeck_core::{Message, ModelRequest, ToolCall, ToolMessage};
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub(crate) enum Prompt {
    /// Text to continue.
    Plain(String),
    /// Messages, each with its role, for the model's chat template.
    Chat {
        instructions: String,
        messages: Vec<(&'static str, String)>,
    },
}

impl Prompt {
    /// The prompt for the reply. Results are told in prose, as part of the user's message: shown
    /// call syntax, a small model copies it, and unless asked for the result it says it has no tools.
    pub(crate) fn for_reply(request: &ModelRequest<'_>) -> Self {
        let mut instructions = request.instructions.trim().to_owned();
        let mut closing = "\nTell me what it returned, in plain words.";
        if let Some(schema) = request.response_format {
            instructions += &format!("\n\nReply with JSON that follows this schema: {schema}");
            closing = "\nTell me what it returned, as JSON.";
        }
        let mut messages: Vec<(_, String)> = Vec::new();
        let mut calls = HashMap::new();
        for message in request.messages {
            match message {
                Message::User(user) => messages.push(("user", user.text.clone())),
                Message::Assistant(said) if said.tool_calls.is_empty() => {
                    messages.push(("assistant", said.text.clone()));
                }
                Message::Assistant(said) => {
                    calls.extend(said.tool_calls.iter().map(|call| (&call.id, call)))
                }
                Message::Tool(result) => {
                    let last = messages.pop_if(|(role, _)| *role == "user");
                    let (_, asked) = last.unwrap_or_default();
                    let asked = asked.strip_suffix(closing).unwrap_or(&asked);
                    let call = calls.get(&result.call_id).copied();
                    let arguments = call.and_then(plain_arguments).unwrap_or_default();
                    let (name, result) = (&result.name, result_text(result));
                    let told =
                        format!("You ran {name}{arguments} for this, and it returned: {result}");
                    messages.push(("user", format!("{asked}\n\n{told}{closing}")));
                }
                _ => {}
            }
        }
        Self::Chat {
            instructions,
            messages,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Chat {
                instructions,
                messages,
            } => instructions.len() + messages.iter().map(|(_, text)| text.len()).sum::<usize>(),
        }
    }
}

pub(crate) fn result_text(result: &ToolMessage) -> String {
    if result.output.is_error() {
        return format!("Error: {}", result.output.text);
    }
    result.output.text.clone()
}

fn plain_arguments(call: &ToolCall) -> Option<String> {
    let show = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    };
    let arguments = call.parsed_arguments().ok()?;
    let arguments: Vec<_> = arguments.as_object()?.iter().map(show).collect();
    (!arguments.is_empty()).then(|| format!(" ({})", arguments.join(", ")))
}

#[cfg(test)]
mod tests {
    use holodeck_core::{AssistantMessage, ToolOutput};

    use super::*;

    #[test]
    fn results_and_errors_join_the_request_that_they_answer() {
        let calls = [
            ToolCall::new("1", "tide", r#"{"port": "Brest", "day": 2}"#),
            ToolCall::new("2", "wind", "{}"),
        ];
        let history = [
            Message::User("Can I sail?".into()),
            Message::Assistant(AssistantMessage::new("", calls.to_vec())),
            Message::Tool(ToolMessage::new(&calls[0], ToolOutput::ok("4 m"))),
            Message::Tool(ToolMessage::new(&calls[1], ToolOutput::error("no mast"))),
            Message::Assistant(AssistantMessage::new("Perhaps.", Vec::new())),
            Message::User("Sure?".into()),
        ];
        let first = "Can I sail?\n\nYou ran tide (port: Brest, day: 2) for this, and it returned: 4 m\n\n\
            You ran wind for this, and it returned: Error: no mast\nTell me what it returned, in plain words.";
        let messages = vec![
            ("user", first.into()),
            ("assistant", "Perhaps.".into()),
            ("user", "Sure?".into()),
        ];
        let expected = Prompt::Chat {
            instructions: "Be brief.".into(),
            messages,
        };
        assert_eq!(
            Prompt::for_reply(&ModelRequest::new("Be brief.\n", &history)),
            expected
        );
    }
}
