//! The agent's own turns.

use std::time::Duration;

use holodeck_core::{AssistantMessage, Message, ToolMessage, ToolRecord, TurnContext, TurnOutcome, UserMessage};
use sha2::{Digest, Sha256};

use super::calls::{HostedCall, StandIn};
use super::format::{Answer, Time, Turn};
use super::hide::secret_mark;
use super::take::{Tape, left_the_recording};
use super::timing::{UNTIMED, millis_up};
use super::{Mode, Take, calls, diff};
use crate::digest::short_hex;
use crate::text::cut;
use crate::turn::Played;

impl Take {
    /// Keeps a live turn, and gives it the duration that its checks should see.
    pub(crate) fn note_turn(&self, input: &UserMessage, played: &mut Played, hosted: Vec<HostedCall>) {
        if let Some(tape) = self.tape_in(Mode::ReplayTools) {
            played.duration = played.duration.saturating_add(std::mem::take(&mut tape.state().tool_time));
        }
        let Some(tape) = self.tape_in(Mode::Record) else { return };
        let (hider, took_ms) = (&tape.shelf.hider, millis_up(played.duration));
        played.duration = Duration::from_millis(took_ms);
        let state = &mut *tape.state();
        let reply = played.outcome.as_ref().map_or("", |outcome| &outcome.text);
        let mut said = played.asides.iter().map(String::as_str).chain([reply]);
        let leaks =
            |said: &str| state.banned.iter().any(|text| said.contains(text) && !hider.text(said).contains(text));
        let turn = Turn {
            input: hider.lines(&input.text),
            images: images(input),
            asides: played.asides.iter().map(|aside| hider.lines(aside)).collect(),
            calls: calls::describe(&played.calls, hosted, hider),
            answer: Answer::of(&played.outcome, hider),
            leaked: said.any(leaks),
            time: Time::TookMs(took_ms),
        };
        state.new.turns.push(turn);
    }

    /// Under replay, the next recorded turn, which is an error unless its input and mocks are the same.
    pub(crate) fn replay_turn(&self, input: &UserMessage, context: &TurnContext, mocks: StandIn<'_>) -> Option<Played> {
        let tape = self.tape_in(Mode::Replay)?;
        let play = || {
            let state = &mut *tape.state();
            state.first_input.get_or_insert_with(|| input.text.clone());
            if state.is_spoilt() {
                return Err(left_the_recording());
            }
            state.played_turns += 1;
            let number = state.played_turns;
            let turn = tape.turn(number, input).map_err(|cause| state.spoil(cause))?;
            let first_id = tape.recorded.turns[..number - 1].iter().map(|turn| turn.calls.len()).sum();
            let calls = tape.replay_calls(&turn.calls, first_id, context, mocks).map_err(|cause| state.spoil(cause))?;
            let duration = state.duration(turn.time, &tape.recorded).ok_or_else(|| state.spoil(UNTIMED.to_owned()))?;
            let outcome = turn.answer.outcome(&tape.shelf.hider).map(|outcome| tape.answered(outcome, input, &calls));
            let asides: Vec<_> = turn.asides.iter().map(|aside| tape.shelf.hider.restore(&aside.0)).collect();
            let said = asides.iter().chain(outcome.as_ref().ok().map(|outcome| &outcome.text));
            let shows = |text: &String| said.clone().any(|said| said.contains(text));
            if turn.leaked && !state.banned.is_empty() && !state.banned.iter().any(shows) {
                state.spoil(format!(
                    "`not_contains` met a secret in reply {number}, and the recording does not hold it"
                ));
            }
            Ok(Played { outcome, asides, calls, duration })
        };
        Some(play().unwrap_or_else(|error| Played {
            outcome: Err(error),
            asides: Vec::new(),
            calls: Vec::new(),
            duration: Duration::ZERO,
        }))
    }
}

impl Tape {
    fn turn(&self, number: usize, input: &UserMessage) -> Result<&Turn, String> {
        let hider = &self.shelf.hider;
        let missing = || format!("it has no turn {number}: {:?}", cut(&hider.text(&input.text), 200));
        let turn = self.recorded.turns.get(number - 1).ok_or_else(missing)?;
        let (old_images, new_images) = (turn.images.join("\n"), images(input).join("\n"));
        diff::of_text(&format!("the input of turn {number}"), &turn.input.0, &input.text, hider)
            .or_else(|| diff::of_text(&format!("the images of turn {number}"), &old_images, &new_images, hider))
            .map_or(Ok(turn), Err)
    }

    fn answered(&self, mut outcome: TurnOutcome, input: &UserMessage, calls: &[ToolRecord]) -> TurnOutcome {
        if let Some(mark) = secret_mark(&outcome.text) {
            let path = self.path.display();
            self.shelf.notices.warn(format!("a reply in {path} held a secret, and its checks see {mark} instead"));
        }
        outcome.messages.push(Message::User(input.clone()));
        for ToolRecord { call, output, .. } in calls {
            outcome.messages.push(Message::Assistant(AssistantMessage::new("", vec![call.clone()])));
            outcome.messages.push(Message::Tool(ToolMessage::new(call, output.clone())));
        }
        outcome.messages.push(Message::Assistant(AssistantMessage::new(&outcome.text, Vec::new())));
        outcome
    }
}

fn images(input: &UserMessage) -> Vec<String> {
    input
        .images
        .iter()
        .map(|image| format!("{} {}", image.media_type, short_hex(&Sha256::digest(&image.bytes))))
        .collect()
}
