//! What every backend must do.

use std::error::Error;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Answer, Script};
use crate::{
    AgentBackend, AssistantMessage, BackendError, CallStatus, CancellationToken, Capabilities,
    Conversation, ConversationOptions, ErrorKind, Event, Message, ToolHost, ToolOrigin, ToolOutput,
    ToolRecord, ToolSpec, TurnContext, TurnOutcome,
};

pub(super) const INSTRUCTIONS: &str = "You are the harbour master of Lorient.";

const ABOUT_THE_PELICAN: [&str; 3] = [
    "My boat is the Pelican",
    "Welcome aboard",
    "Which boat is mine",
];

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;
type Answered = Result<TurnOutcome, BackendError>;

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
        Scenario {
            response_format: Some(schema),
            ..scenario!(returns_structured_output, structured_output)
        },
    ]
}

async fn answers_and_streams_the_same_text(bench: Bench) -> Outcome {
    let reply = "High water at \"noon\",\nsaid the café ⚓";
    bench.say([text(reply)]);
    let outcome = bench.ask_once("When is high water").await?;
    same("the reply", outcome.text.as_str(), reply)?;
    same("the streamed text", bench.heard.lock().text.as_str(), reply)?;
    let input = Some(&Message::User("When is high water".into()));
    same("the first new message", outcome.messages.first(), input)?;
    bench.last_request_has(&[INSTRUCTIONS, "When is high water"], &[])
}

async fn an_empty_reply_is_a_reply(bench: Bench) -> Outcome {
    // A backend may ask again before it accepts silence.
    bench.say([text(""), text(""), text("")]);
    let outcome = bench.ask_once("Anything").await?;
    same("the reply", outcome.text.as_str(), "")
}

async fn remembers_earlier_turns(bench: Bench) -> Outcome {
    bench.say([text("Welcome aboard"), text("Pelican")]);
    let mut chat = bench.open().await?;
    let first = bench.ask(&mut *chat, "My boat is the Pelican").await?;
    let second = bench.ask(&mut *chat, "Which boat is mine").await?;
    chat.close().await;
    same("the second reply", second.text.as_str(), "Pelican")?;
    let (count, expected) = (second.messages.len(), first.messages.len());
    same("the messages of the second turn", count, expected)?;
    bench.last_request_has(&ABOUT_THE_PELICAN, &[])
}

async fn keeps_conversations_apart(bench: Bench) -> Outcome {
    bench.say([text("Noted the first"), text("Noted the second")]);
    let (mut first, mut second) = (bench.open().await?, bench.open().await?);
    bench.ask(&mut *first, "My boat is the Pelican").await?;
    bench.ask(&mut *second, "My boat is the Heron").await?;
    bench.last_request_has(&["Heron"], &["Pelican", "Noted the first"])
}

async fn opens_with_history(bench: Bench) -> Outcome {
    bench.say([text("Pelican")]);
    let options = ConversationOptions {
        history: vec![
            Message::User("My boat is the Pelican".into()),
            Message::Assistant(AssistantMessage::new("Welcome aboard", Vec::new())),
        ],
        ..Default::default()
    };
    let mut chat = bench.backend.open(options).await?;
    bench.ask(&mut *chat, "Which boat is mine").await?;
    bench.last_request_has(&ABOUT_THE_PELICAN, &[])
}

async fn a_failed_turn_is_an_error_and_is_forgotten(bench: Bench) -> Outcome {
    bench.say([text("Welcome aboard")]);
    let mut chat = bench.open().await?;
    bench.ask(&mut *chat, "My boat is the Pelican").await?;
    error_of(bench.ask(&mut *chat, "A doomed question").await)?;
    bench.say([text("Still here")]);
    bench.ask(&mut *chat, "A later question").await?;
    bench.last_request_has(&["Pelican", "A later question"], &["A doomed question"])
}

async fn stops_when_cancelled(bench: Bench) -> Outcome {
    bench.say([Answer::Hang, text("Still here")]);
    let cancel = CancellationToken::new();
    let context = bench.context().with_cancellation(cancel.clone());
    let mut chat = bench.open().await?;
    let cancel_once_asked = async {
        while bench.script.requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cancel.cancel();
    };
    let turn = chat.turn("A slow question".into(), &context);
    let (answered, ()) = tokio::join!(turn, cancel_once_asked);
    same("the error", error_of(answered)?, ErrorKind::Cancelled)?;
    let next = bench.ask(&mut *chat, "A later question").await?;
    same("the next reply", next.text.as_str(), "Still here")?;
    bench.last_request_has(&["A later question"], &["A slow question"])
}

async fn runs_and_records_a_tool_call(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest"]), text("It is rising")]);
    let (answered, mut calls) = bench.ask_with_tools().await?;
    same("the reply", answered?.text.as_str(), "It is rising")?;
    same_calls(&calls, &["Brest"], CallStatus::Ok)?;
    let origin = calls.remove(0).origin;
    same("the origin", origin, Some(ToolOrigin::entry("tide")))?;
    let events = bench.heard.lock().tool_events.clone();
    same("the tool events", events, vec!["started", "finished"])?;
    bench.last_request_has(&["The water level in a port", "level of Brest"], &[])
}

async fn runs_several_calls_of_one_answer(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest", "Roscoff"]), text("Both are rising")]);
    let (answered, calls) = bench.ask_with_tools().await?;
    answered?;
    same_calls(&calls, &["Brest", "Roscoff"], CallStatus::Ok)?;
    bench.last_request_has(&["level of Brest", "level of Roscoff"], &[])
}

async fn shows_a_tool_error_to_the_model(bench: Bench) -> Outcome {
    bench.say([tides(&["Ys"]), text("It is closed")]);
    let (answered, calls) = bench.ask_with_tools().await?;
    same("the reply", answered?.text.as_str(), "It is closed")?;
    same_calls(&calls, &["Ys"], CallStatus::Error)?;
    bench.last_request_has(&["port closed"], &[])
}

async fn keeps_the_calls_of_a_failed_turn(bench: Bench) -> Outcome {
    bench.say([tides(&["Brest"])]);
    let (answered, calls) = bench.ask_with_tools().await?;
    error_of(answered)?;
    same_calls(&calls, &["Brest"], CallStatus::Ok)
}

async fn ends_an_endless_tool_loop(bench: Bench) -> Outcome {
    bench.say((0..100).map(|number| tides(&[&format!("P{number}")])));
    let (answered, _) = bench.ask_with_tools().await?;
    same("the error", error_of(answered)?, ErrorKind::LimitReached)
}

async fn returns_structured_output(bench: Bench) -> Outcome {
    bench.say([text(r#"{"berth":12}"#)]);
    let reply: Value = bench.ask_once("Where do I moor").await?.text.parse()?;
    same("the reply", reply, json!({"berth": 12}))?;
    bench.last_request_has(&["berth"], &[])
}

fn text(text: &str) -> Answer {
    Answer::Text(text.to_owned())
}

fn tides(ports: &[&str]) -> Answer {
    let call = |port| ("tide".to_owned(), json!({"port": port}));
    Answer::Calls(ports.iter().map(call).collect())
}

fn error_of(answered: Answered) -> Outcome<ErrorKind> {
    match answered {
        Ok(outcome) => Err(format!("expected an error, got the reply {:?}", outcome.text).into()),
        Err(error) => Ok(error.kind()),
    }
}

/// One call for each of `ports`, in order, that ended in `status`.
fn same_calls(calls: &[ToolRecord], ports: &[&str], status: CallStatus) -> Outcome {
    let recorded = |it: &ToolRecord| (it.call.parsed_arguments().ok(), it.output.status);
    let calls: Vec<_> = calls.iter().map(recorded).collect();
    let expected = |port| (Some(json!({"port": port})), status);
    same("the calls", calls, ports.iter().map(expected).collect())
}

fn same<T: PartialEq + Debug>(what: &str, actual: T, expected: T) -> Outcome {
    if actual == expected {
        Ok(())
    } else {
        Err(format!("{what}: expected {expected:?}, got {actual:?}").into())
    }
}

/// A backend, the script behind it and a listener in front of it.
pub(super) struct Bench {
    backend: Arc<dyn AgentBackend>,
    script: Script,
    heard: Arc<Mutex<Heard>>,
}

#[derive(Default)]
struct Heard {
    text: String,
    tool_events: Vec<&'static str>,
}

impl Bench {
    pub(super) fn new(backend: Arc<dyn AgentBackend>, script: Script) -> Self {
        Self {
            backend,
            script,
            heard: Arc::default(),
        }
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
            let mut heard = heard.lock();
            match event {
                Event::Text(text) => heard.text.push_str(text),
                Event::ToolCallStarted(_) => heard.tool_events.push("started"),
                Event::ToolCallFinished(_) => heard.tool_events.push("finished"),
                _ => {}
            }
        })
    }

    async fn ask(&self, chat: &mut dyn Conversation, input: &str) -> Answered {
        chat.turn(input.into(), &self.context()).await
    }

    async fn ask_once(&self, input: &str) -> Outcome<TurnOutcome> {
        Ok(self.ask(&mut *self.open().await?, input).await?)
    }

    async fn ask_with_tools(&self) -> Outcome<(Answered, Vec<ToolRecord>)> {
        let context = self.context().with_tools(Arc::new(TideTable));
        let mut chat = self.open().await?;
        let answered = chat.turn("How is the tide".into(), &context).await;
        Ok((answered, context.tool_calls()))
    }

    fn last_request_has(&self, present: &[&str], absent: &[&str]) -> Outcome {
        let requests = self.script.requests();
        let request = requests.last().ok_or("the model was never asked")?;
        if let Some(missing) = present.iter().find(|text| !request.contains(**text)) {
            return Err(format!("the model was not given {missing:?}: {request}").into());
        }
        match absent.iter().find(|text| request.contains(**text)) {
            Some(extra) => {
                Err(format!("the model should not have been given {extra:?}: {request}").into())
            }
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
