//! What every backend must do.

use std::error::Error;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{Answer, Script};
use crate::{
    AgentBackend, AssistantMessage, CallStatus, CancellationToken, Capabilities, Conversation, ConversationOptions,
    ErrorKind, Event, Message, ToolHost, ToolOrigin, ToolOutput, ToolSpec, TurnContext,
};

pub(super) const INSTRUCTIONS: &str = "You are the harbour master of Lorient.";

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Scenario {
    pub(super) name: &'static str,
    pub(super) needs: fn(&Capabilities) -> bool,
    pub(super) response_format: Option<Value>,
    pub(super) run: fn(Bench) -> BoxFuture<'static, Outcome>,
}

pub(super) fn all() -> Vec<Scenario> {
    macro_rules! scenario {
        ($run:ident $(, $needs:ident)?) => {
            Scenario {
                name: stringify!($run),
                needs: |_can| true $(&& _can.$needs)?,
                response_format: None,
                run: |bench| Box::pin($run(bench)),
            }
        };
    }
    let schema = json!({"type": "object", "properties": {"berth": {"type": "integer"}}, "required": ["berth"]});
    vec![
        scenario!(answers_and_streams_the_same_text),
        scenario!(an_empty_reply_is_a_reply),
        scenario!(remembers_earlier_turns),
        scenario!(keeps_conversations_apart),
        scenario!(opens_with_history),
        scenario!(a_failed_turn_is_an_error_and_is_forgotten),
        scenario!(stops_when_cancelled),
        scenario!(runs_and_records_a_tool_call, tools),
        scenario!(runs_several_calls_of_one_answer, tools),
        scenario!(shows_a_tool_error_to_the_model, tools),
        scenario!(keeps_the_calls_of_a_failed_turn, tools),
        scenario!(ends_an_endless_tool_loop, tools),
        Scenario { response_format: Some(schema), ..scenario!(returns_structured_output, structured_output) },
    ]
}

async fn answers_and_streams_the_same_text(bench: Bench) -> Outcome {
    let reply = "High water at \"noon\",\nsaid the café ⚓";
    bench.say([text(reply)]);
    let outcome = bench.open().await?.turn("When is high water".into(), &bench.context()).await?;
    same("the reply", outcome.text.as_str(), reply)?;
    same("the streamed text", bench.streamed().as_str(), reply)?;
    same("the first new message", outcome.messages.first(), Some(&Message::User("When is high water".into())))?;
    bench.last_request_has(&[INSTRUCTIONS, "When is high water"], &[])
}

async fn an_empty_reply_is_a_reply(bench: Bench) -> Outcome {
    // A backend may ask again before it accepts silence.
    bench.say([text(""), text(""), text("")]);
    let outcome = bench.open().await?.turn("Anything".into(), &bench.context()).await?;
    same("the reply", outcome.text.as_str(), "")
}

async fn remembers_earlier_turns(bench: Bench) -> Outcome {
    bench.say([text("Welcome aboard"), text("Pelican")]);
    let mut conversation = bench.open().await?;
    let first = conversation.turn("My boat is the Pelican".into(), &bench.context()).await?;
    let second = conversation.turn("Which boat is mine".into(), &bench.context()).await?;
    conversation.close().await;
    same("the second reply", second.text.as_str(), "Pelican")?;
    same("the messages of the second turn", second.messages.len(), first.messages.len())?;
    bench.last_request_has(&["My boat is the Pelican", "Welcome aboard", "Which boat is mine"], &[])
}

async fn keeps_conversations_apart(bench: Bench) -> Outcome {
    bench.say([text("Noted the first"), text("Noted the second")]);
    let (mut first, mut second) = (bench.open().await?, bench.open().await?);
    first.turn("My boat is the Pelican".into(), &bench.context()).await?;
    second.turn("My boat is the Heron".into(), &bench.context()).await?;
    bench.last_request_has(&["Heron"], &["Pelican", "Noted the first"])
}

async fn opens_with_history(bench: Bench) -> Outcome {
    bench.say([text("Pelican")]);
    let earlier = AssistantMessage::new("Welcome aboard", Vec::new());
    let history = vec![Message::User("My boat is the Pelican".into()), Message::Assistant(earlier)];
    let mut conversation = bench.backend.open(ConversationOptions { history, ..Default::default() }).await?;
    conversation.turn("Which boat is mine".into(), &bench.context()).await?;
    bench.last_request_has(&["My boat is the Pelican", "Welcome aboard", "Which boat is mine"], &[])
}

async fn a_failed_turn_is_an_error_and_is_forgotten(bench: Bench) -> Outcome {
    bench.say([text("Welcome aboard")]);
    let mut conversation = bench.open().await?;
    conversation.turn("My boat is the Pelican".into(), &bench.context()).await?;
    let failed = conversation.turn("A doomed question".into(), &bench.context()).await;
    same("the reply of a failed turn", failed.ok().map(|outcome| outcome.text), None)?;
    bench.say([text("Still here")]);
    conversation.turn("A later question".into(), &bench.context()).await?;
    bench.last_request_has(&["Pelican", "A later question"], &["A doomed question"])
}

async fn stops_when_cancelled(bench: Bench) -> Outcome {
    bench.say([Answer::Hang, text("Still here")]);
    let cancel = CancellationToken::new();
    let context = bench.context().with_cancellation(cancel.clone());
    let mut conversation = bench.open().await?;
    let cancel_once_asked = async {
        while bench.script.requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cancel.cancel();
    };
    let (result, ()) = tokio::join!(conversation.turn("A slow question".into(), &context), cancel_once_asked);
    same("the error", result.err().map(|error| error.kind()), Some(ErrorKind::Cancelled))?;
    let next = conversation.turn("A later question".into(), &bench.context()).await?;
    same("the next reply", next.text.as_str(), "Still here")?;
    bench.last_request_has(&["A later question"], &["A slow question"])
}

async fn runs_and_records_a_tool_call(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest"]), text("It is rising")]);
    let context = bench.context_with_tools();
    let outcome = bench.open().await?.turn("How is the tide".into(), &context).await?;
    same("the reply", outcome.text.as_str(), "It is rising")?;
    same("the calls", recorded(&context), vec![(json!({"port": "Brest"}), CallStatus::Ok)])?;
    same("the origin", context.tool_calls().remove(0).origin, Some(ToolOrigin::entry("tide")))?;
    same("the tool events", bench.heard().tool_events, vec!["started", "finished"])?;
    bench.last_request_has(&["The water level in a port", "level of Brest"], &[])
}

async fn runs_several_calls_of_one_answer(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest", "Roscoff"]), text("Both are rising")]);
    let context = bench.context_with_tools();
    bench.open().await?.turn("How are the tides".into(), &context).await?;
    let expected = ["Brest", "Roscoff"].map(|port| (json!({"port": port}), CallStatus::Ok));
    same("the calls", recorded(&context), expected.to_vec())?;
    bench.last_request_has(&["level of Brest", "level of Roscoff"], &[])
}

async fn shows_a_tool_error_to_the_model(bench: Bench) -> Outcome {
    bench.say([tides(&["Ys"]), text("It is closed")]);
    let context = bench.context_with_tools();
    let outcome = bench.open().await?.turn("How is the tide".into(), &context).await?;
    same("the reply", outcome.text.as_str(), "It is closed")?;
    same("the calls", recorded(&context), vec![(json!({"port": "Ys"}), CallStatus::Error)])?;
    bench.last_request_has(&["port closed"], &[])
}

async fn keeps_the_calls_of_a_failed_turn(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest"])]);
    let context = bench.context_with_tools();
    let failed = bench.open().await?.turn("How is the tide".into(), &context).await;
    same("the reply of a failed turn", failed.ok().map(|outcome| outcome.text), None)?;
    same("the calls", recorded(&context), vec![(json!({"port": "Brest"}), CallStatus::Ok)])
}

async fn ends_an_endless_tool_loop(bench: Bench) -> Outcome {
    bench.say((0..100).map(|number| tides(&[&format!("P{number}")])));
    let result = bench.open().await?.turn("How is the tide".into(), &bench.context_with_tools()).await;
    same("the error", result.err().map(|error| error.kind()), Some(ErrorKind::LimitReached))
}

async fn returns_structured_output(bench: Bench) -> Outcome {
    bench.say([text(r#"{"berth":12}"#)]);
    let outcome = bench.open().await?.turn("Where do I moor".into(), &bench.context()).await?;
    same("the reply", serde_json::from_str::<Value>(&outcome.text)?, json!({"berth": 12}))?;
    bench.last_request_has(&["berth"], &[])
}

fn text(text: &str) -> Answer {
    Answer::Text(text.to_owned())
}

fn tides(ports: &[&str]) -> Answer {
    Answer::Calls(ports.iter().map(|port| ("tide".to_owned(), json!({"port": port}))).collect())
}

fn recorded(context: &TurnContext) -> Vec<(Value, CallStatus)> {
    let calls = context.tool_calls().into_iter();
    calls.map(|record| (record.call.parsed_arguments().unwrap_or_default(), record.output.status)).collect()
}

fn same<T: PartialEq + Debug>(what: &str, actual: T, expected: T) -> Outcome {
    if actual == expected { Ok(()) } else { Err(format!("{what}: expected {expected:?}, got {actual:?}").into()) }
}

/// A backend, the script behind it and a listener in front of it.
pub(super) struct Bench {
    backend: Arc<dyn AgentBackend>,
    script: Script,
    heard: Arc<Mutex<Heard>>,
}

#[derive(Clone, Default)]
struct Heard {
    text: String,
    tool_events: Vec<&'static str>,
}

impl Bench {
    pub(super) fn new(backend: Arc<dyn AgentBackend>, script: Script) -> Self {
        Self { backend, script, heard: Arc::default() }
    }

    fn say(&self, answers: impl IntoIterator<Item = Answer>) {
        self.script.extend(answers);
    }

    async fn open(&self) -> Outcome<Box<dyn Conversation>> {
        Ok(self.backend.open(ConversationOptions::default()).await?)
    }

    fn context(&self) -> TurnContext {
        let heard = self.heard.clone();
        TurnContext::default().with_listener(move |event| {
            let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::Text(text) => heard.text.push_str(text),
                Event::ToolCallStarted(_) => heard.tool_events.push("started"),
                Event::ToolCallFinished(_) => heard.tool_events.push("finished"),
                _ => {}
            }
        })
    }

    fn context_with_tools(&self) -> TurnContext {
        self.context().with_tools(Arc::new(TideTable))
    }

    fn heard(&self) -> Heard {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn streamed(&self) -> String {
        self.heard().text
    }

    fn last_request_has(&self, present: &[&str], absent: &[&str]) -> Outcome {
        let request = self.script.requests().pop().ok_or("the model was never asked")?;
        if let Some(missing) = present.iter().find(|text| !request.contains(**text)) {
            return Err(format!("the model was not given {missing:?}: {request}").into());
        }
        match absent.iter().find(|text| request.contains(**text)) {
            Some(extra) => Err(format!("the model should not have been given {extra:?}: {request}").into()),
            None => Ok(()),
        }
    }
}

struct TideTable;

#[async_trait]
impl ToolHost for TideTable {
    fn specs(&self) -> Arc<[ToolSpec]> {
        let parameters = json!({"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]});
        let mut spec = ToolSpec::new("tide", "The water level in a port", parameters);
        spec.origin = Some(ToolOrigin::entry("tide"));
        [spec].into()
    }

    async fn call(&self, _: &ToolSpec, arguments: Value, _: &CancellationToken) -> ToolOutput {
        match arguments["port"].as_str() {
            Some("Ys") | None => ToolOutput::error("port closed"),
            Some(port) => ToolOutput::ok(format!("the level of {port} is 4 m")),
        }
    }
}
