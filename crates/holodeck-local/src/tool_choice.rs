//! Asking the model which tool to call, if any.
//!
//! A small model that is offered tools in a chat calls them almost at random. It does far better
//! at continuing a list of requests and the tools they needed, so the choice is a step of its own.
//! The model writes one line: ` none`, or ` name {arguments}` for each call, joined by `;`.

use holodeck_core::notation::one_line;
use holodeck_core::{Message, ModelRequest, ToolCall, ToolSpec};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::prompt::{Prompt, result_text};

/// The line that calls no tool.
pub(crate) const NONE: &str = " none\n";

/// Tools that exist only in [`EXAMPLES`]. The grammar keeps the model from calling them.
const EXAMPLE_TOOLS: &str = "\
- find_book(title: string): Find a book on the shelves
- flight_status(flight: string): Get the status of a flight
- set_timer(minutes: integer): Start a timer
";

const EXAMPLES: &str = r#"
Request: How many books may I borrow?
Tool: none

Request: Do you have Dune?
Tool: find_book {"title": "Dune"}
Result: shelf F4
Tool: none

Request: Hi there
Tool: none

Request: Which language is spoken in Peru?
Tool: none

Request: Is KL602 on time?
Tool: flight_status {"flight": "KL602"}
Result: delayed
Tool: none

Request: When do you close?
Tool: none

Request: Who painted the Mona Lisa?
Tool: none

Request: Please start a timer for 20 minutes.
Tool: set_timer {"minutes": 20}
Result: started
Tool: none
"#;

pub(crate) fn prompt(request: &ModelRequest<'_>) -> Prompt {
    let instructions = request.instructions.trim();
    let mut text = format!(
        "Pick the tool that each request needs, or none.\n{instructions}\nTools:\n{EXAMPLE_TOOLS}"
    );
    text.extend(request.tools.iter().map(signature));
    text += EXAMPLES;
    text.extend(request.messages.iter().map(transcribe));
    Prompt::Plain(text + "Tool:")
}

/// The names and arguments in a line that the grammar allowed.
pub(crate) fn parse(line: &str) -> Option<Vec<(&str, &str)>> {
    if line == NONE {
        return Some(Vec::new());
    }
    let (mut calls, mut rest) = (Vec::new(), line);
    loop {
        let (name, _) = rest.strip_prefix(' ')?.split_once(" {")?;
        rest = &rest[name.len() + 2..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let arguments: &RawValue = values.next()?.ok()?;
        calls.push((name, arguments.get()));
        match &rest[arguments.get().len()..] {
            "\n" => return Some(calls),
            more => rest = more.strip_prefix(';')?,
        }
    }
}

fn signature(tool: &ToolSpec) -> String {
    let describe = |(name, schema): (&String, &Value)| {
        let kind = match (&schema["enum"], &schema["type"]) {
            (choices @ Value::Array(_), _) => choices.to_string(),
            (_, Value::String(kind)) => kind.clone(),
            _ => "any".to_owned(),
        };
        match schema["description"].as_str() {
            Some(note) => format!("{name}: {kind} ({})", one_line(note)),
            None => format!("{name}: {kind}"),
        }
    };
    let properties = tool.parameters["properties"].as_object();
    let parameters = Vec::from_iter(properties.into_iter().flatten().map(describe)).join(", ");
    let description = one_line(&tool.description);
    format!("- {}({parameters}): {description}\n", tool.name)
}

fn transcribe(message: &Message) -> String {
    match message {
        Message::User(user) => format!("\nRequest: {}\n", one_line(&user.text)),
        Message::Assistant(said) if said.tool_calls.is_empty() => {
            format!("Tool:{NONE}Reply: {}\n", one_line(&said.text))
        }
        Message::Assistant(said) => {
            let call = |call: &ToolCall| format!(" {} {}", call.name, call.arguments);
            let calls: Vec<_> = said.tool_calls.iter().map(call).collect();
            format!("Tool:{}\n", calls.join(";"))
        }
        Message::Tool(result) => format!("Result: {}\n", one_line(&result_text(result))),
        _ => String::new(),
    }
}
