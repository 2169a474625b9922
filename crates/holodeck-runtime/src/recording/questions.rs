//! What a case asks of other models: judges, a simulated user, the embedder.

use holodeck_core::agent::ModelConfig;
use holodeck_core::{BackendError, EmbedderConfig, ErrorKind, TurnOutcome};
use serde_json::{Value, json};

use super::agent::describe_model;
use super::format::{Answer, Question};
use super::take::{Step, Tape, left_the_recording};
use super::{Mode, Take, diff};
use crate::text::cut;

/// A model and its instructions, as a recording knows them.
pub(crate) struct Asked {
    model: Value,
    instructions: String,
}

impl Asked {
    pub(crate) fn new(model: &ModelConfig, instructions: &str) -> Self {
        Self { model: describe_model(model), instructions: instructions.to_owned() }
    }
}

impl Take {
    /// The answer to `question`: the recorded one under replay, and else that of `live`.
    pub(crate) async fn ask(
        &self,
        asked: &Asked,
        question: &str,
        live: impl Future<Output = Result<TurnOutcome, BackendError>>,
    ) -> Result<TurnOutcome, BackendError> {
        if let Some(tape) = self.tape_in(Mode::Replay) {
            return tape.recorded_reply(asked, question);
        }
        let Some(tape) = self.tape_in(Mode::Record) else { return live.await };
        // Equal questions are replayed in the order that they were asked in, not answered in.
        let (place, turns) = {
            let mut state = tape.state();
            state.questions.push(None);
            (state.questions.len() - 1, state.new.turns.len())
        };
        let outcome = live.await;
        let hider = &tape.shelf.hider;
        let kept = Question {
            model: hider.json(&asked.model),
            instructions: hider.lines(&asked.instructions),
            question: hider.lines(question),
            answer: Answer::of(&outcome, hider),
        };
        tape.state().questions[place] = Some((turns, kept));
        outcome
    }

    /// The cosine of the embeddings of `texts`, which `live` works out. Only that number is
    /// kept, since vectors are long and nobody can read them.
    pub async fn cosine(
        &self,
        embedder: &EmbedderConfig,
        texts: [&str; 2],
        live: impl Future<Output = Result<f64, String>>,
    ) -> Result<f64, String> {
        let mut model =
            ModelConfig::new(&embedder.connection.model.provider, embedder.model.as_deref().unwrap_or("default"));
        model.options.extend(embedder.dimensions.map(|length| ("dimensions".to_owned(), length.into())));
        let mut asked = Asked::new(&model, "Give the cosine of the embeddings of the two texts.");
        asked
            .model
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| key != "temperature" && key != "max_tokens"));
        let live = async {
            let cosine = live.await.map_err(|cause| BackendError::new(ErrorKind::InvalidReply, cause))?;
            Ok(TurnOutcome::new(cosine.to_string()))
        };
        let answer = self.ask(&asked, &format!("{:#}", json!(texts)), live).await.map_err(|error| error.to_string())?;
        let cosine = answer.text.parse().ok().filter(|cosine: &f64| cosine.is_finite());
        cosine.ok_or_else(|| format!("the recorded cosine {:?} is not a number", answer.text))
    }
}

impl Tape {
    fn recorded_reply(&self, asked: &Asked, question: &str) -> Result<TurnOutcome, BackendError> {
        let (hider, state) = (&self.shelf.hider, &mut *self.state());
        if state.is_spoilt() {
            return Err(left_the_recording());
        }
        let all = self.recorded.questions.iter().enumerate();
        let unused: Vec<_> = all.filter(|(index, _)| !state.used.contains(&Step::Question(*index))).collect();
        let likeness = |old: &Question| {
            [
                hider.same(&old.question.0, question),
                hider.same(&old.instructions.0, &asked.instructions),
                hider.same_json(&old.model, &asked.model),
            ]
        };
        if let Some((index, found)) = unused.iter().find(|(_, old)| likeness(old) == [true; 3]) {
            state.used.insert(Step::Question(*index));
            return found.answer.outcome(hider);
        }
        let name = &asked.model["name"];
        let nearest =
            unused.iter().rev().max_by_key(|(_, old)| (likeness(old), diff::shared_start(&old.question.0, question)));
        let difference = nearest.and_then(|(_, old)| {
            diff::of_text(&format!("the question to {name}"), &old.question.0, question, hider)
                .or_else(|| {
                    diff::of_text(
                        &format!("the instructions of {name}"),
                        &old.instructions.0,
                        &asked.instructions,
                        hider,
                    )
                })
                .or_else(|| diff::of_json("the model that is asked", &old.model, &asked.model, hider))
        });
        let missing = || format!("it has no answer of the model {name} to {:?}", cut(&hider.text(question), 200));
        Err(state.spoil(difference.unwrap_or_else(missing)))
    }
}
