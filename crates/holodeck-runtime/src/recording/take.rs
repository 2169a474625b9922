use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use holodeck_core::agent::{Assertion, TestCase};
use holodeck_core::{BackendError, ErrorKind, ToolSpec};

use super::format::{CaseFile, Offered, Question, Time};
use super::{Mode, RECORD_AGAIN, Shelf, diff, folder, timing};
use crate::text::cut;

/// The recording of one repeat of one case. The default neither records nor replays.
#[derive(Clone, Default)]
pub struct Take(pub(super) Option<Arc<Tape>>);

/// Why a case could not be recorded or replayed.
#[derive(Debug, thiserror::Error)]
pub enum TakeError {
    /// The recording is missing or differs. It errors the case.
    #[error("{0}")]
    Unusable(String),
    /// The recording could not be written. It stops the run.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

impl TakeError {
    pub(super) fn about(path: &Path, cause: &str) -> Self {
        Self::Unusable(format!("{} cannot be replayed: {cause}\n{RECORD_AGAIN}", path.display()))
    }
}

pub(super) struct Tape {
    pub(super) shelf: Arc<Shelf>,
    pub(super) path: PathBuf,
    /// What is replayed. Under `--record` it only names the case.
    pub(super) recorded: CaseFile,
    pub(super) offered: Arc<[ToolSpec]>,
    is_missing: bool,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// What has been recorded, less the questions.
    pub(super) new: CaseFile,
    /// In the order that they were asked, each with the number of turns before it.
    pub(super) questions: Vec<Option<(usize, Question)>>,
    /// Every tool that was on offer at some time.
    pub(super) seen_tools: Vec<ToolSpec>,
    pub(super) takes_images: bool,
    pub(super) played_turns: usize,
    pub(super) first_input: Option<String>,
    pub(super) used: HashSet<Step>,
    /// The case's `max_latency_ms` checks, if they are known.
    pub(super) limits: Option<Vec<u64>>,
    /// The texts of its `not_contains` checks.
    pub(super) banned: Vec<String>,
    /// What the recorded answers that a live model was given took, since the turn began.
    pub(super) tool_time: Duration,
    /// The first way in which the replay left the recording.
    fault: Option<String>,
}

/// A recorded step, by its position among those of its kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Call(usize),
    Download(usize),
    Question(usize),
}

impl State {
    /// Errors the case for `cause`, and gives the error of the step that met it.
    pub(super) fn spoil(&mut self, cause: String) -> BackendError {
        self.fault.get_or_insert(cause);
        left_the_recording()
    }

    pub(super) fn is_spoilt(&self) -> bool {
        self.fault.is_some()
    }
}

pub(super) fn left_the_recording() -> BackendError {
    BackendError::new(ErrorKind::Rejected, "the recording has no answer to this")
}

impl From<Tape> for Take {
    fn from(tape: Tape) -> Self {
        Self(Some(Arc::new(tape)))
    }
}

impl Take {
    /// Writes it, or under replay says where the case left it.
    pub fn finish(&self) -> Result<(), TakeError> {
        let Some(tape) = &self.0 else { return Ok(()) };
        let state = tape.state();
        let fault = match tape.shelf.mode {
            _ if tape.is_missing => return Err(TakeError::Unusable(tape.say_missing(state.first_input.as_deref()))),
            Mode::Record => return Ok(tape.write(&state)?),
            Mode::Replay => state.fault.clone().or_else(|| tape.unused(&state)),
            Mode::ReplayTools => state.fault.clone(),
        };
        fault.map_or(Ok(()), |cause| Err(TakeError::about(&tape.path, &cause)))
    }

    /// Tells it of the checks of `case` that turn on what a recording would leave out: times
    /// and secrets. Without this, every time is kept exactly.
    pub fn mind_checks_of(&self, case: &TestCase) {
        let Some(tape) = &self.0 else { return };
        let state = &mut *tape.state();
        let limits = state.limits.insert(Vec::new());
        for check in case.assertions.iter().chain(case.turns.iter().flatten().flat_map(|turn| &turn.assertions)) {
            match check {
                Assertion::MaxLatencyMs(ms) => limits.push(*ms),
                Assertion::NotContains(text) => state.banned.push(text.clone()),
                _ => {}
            }
        }
    }

    /// Whether the times of the case are not what it took, as the recording holds none.
    pub fn is_untimed(&self) -> bool {
        let Some(tape) = &self.0 else { return false };
        let mut turns = tape.recorded.turns.iter();
        match tape.shelf.mode {
            Mode::Record => false,
            Mode::Replay => turns.any(|turn| matches!(turn.time, Time::WithinMs(_))),
            Mode::ReplayTools => {
                let state = tape.state();
                !state.checks_time() && state.used.iter().any(|step| matches!(step, Step::Call(_)))
            }
        }
    }

    pub(super) fn tape_in(&self, mode: Mode) -> Option<&Tape> {
        self.0.as_deref().filter(|tape| tape.shelf.mode == mode)
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.tape_in(Mode::Record).is_some()
    }

    /// Notes what the model of a recorded case can be shown.
    pub(crate) fn note_model(&self, takes_images: bool) {
        self.tape_in(Mode::Record).into_iter().for_each(|tape| tape.state().takes_images = takes_images);
    }

    /// Notes the tools on offer now. A server may add some as the case goes on.
    pub(crate) fn note_tools(&self, specs: &[ToolSpec]) {
        let Some(tape) = self.tape_in(Mode::Record) else { return };
        let seen = &mut tape.state().seen_tools;
        let known: HashSet<_> = seen.iter().map(|spec| spec.origin.clone()).collect();
        seen.extend(specs.iter().filter(|spec| !known.contains(&spec.origin)).cloned());
    }

    /// The tools that were on offer, if they are replayed.
    pub(crate) fn offered(&self) -> Option<Arc<[ToolSpec]>> {
        self.0.as_ref().filter(|tape| tape.shelf.mode != Mode::Record).map(|tape| tape.offered.clone())
    }
}

impl Tape {
    pub(super) fn new(shelf: Arc<Shelf>, path: PathBuf, recorded: CaseFile, offered: Arc<[ToolSpec]>) -> Self {
        let state = State { new: CaseFile::new(recorded.case.clone(), recorded.repeat), ..State::default() };
        Self { shelf, path, recorded, offered, is_missing: false, state: Mutex::new(state) }
    }

    /// One that has no answer to anything.
    pub(super) fn missing(shelf: Arc<Shelf>) -> Self {
        Self { is_missing: true, ..Self::new(shelf, PathBuf::new(), CaseFile::default(), Arc::default()) }
    }

    /// A case without a name is known by its input, so after an edit its recording is another's.
    fn say_missing(&self, input: Option<&str>) -> String {
        let Shelf { folder, hider, openings, .. } = &*self.shelf;
        let (missing, now) = (folder.lacks(1), hider.text(input.unwrap_or_default()));
        let likeness = |old: &str| {
            let shared_end = old.chars().rev().zip(now.chars().rev()).take_while(|(old, new)| old == new).count();
            diff::shared_start(old, &now) + shared_end
        };
        let nearest = openings.get_or_init(|| folder.openings()).iter().max_by_key(|(_, old)| likeness(old));
        match nearest.filter(|(_, old)| likeness(old) * 2 > now.chars().count()) {
            Some((case, old)) if *old == now => {
                format!("{missing}\nthe recorded case `{case}` starts with the same input")
            }
            Some((case, old)) => {
                format!("{missing}\n{}", diff::changed(&format!("if it was `{case}`, its input"), old, &now))
            }
            None => missing,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, state: &State) -> std::io::Result<()> {
        let Shelf { folder, hider, agent, unclaimed, notices, .. } = &*self.shelf;
        let path = self.path.display();
        let of_helpers = state.questions.iter().flatten().map(|(_, asked)| &asked.answer);
        let mut answers = state.new.turns.iter().map(|turn| &turn.answer).chain(of_helpers);
        if answers.any(|answer| answer.never_reached_a_model()) && self.path.exists() {
            notices.warn(format!("{path} is left as it was, since a model could not be asked"));
            return Ok(());
        }
        let mut agent = agent.hidden(hider);
        agent.takes_images = state.takes_images;
        agent.offered = state.seen_tools.iter().map(|spec| Offered::of(spec, hider)).collect();
        let agent = folder::render(&agent)?;

        // Judges run side by side, so the order in which they were asked is chance.
        let mut questions: Vec<_> = state.questions.iter().flatten().collect();
        questions.sort_by_cached_key(|(turn, asked)| (*turn, asked.question.0.clone(), asked.model.to_string()));
        let questions = questions.into_iter().map(|(_, asked)| asked.clone()).collect();
        let mut case = CaseFile { agent: folder::short_hash(&agent), questions, ..state.new.clone() };
        timing::steady(&mut case, folder::read(&self.path).ok(), state.limits.as_deref());

        unclaimed.lock().unwrap_or_else(PoisonError::into_inner).remove(&case.agent);
        folder::write(&folder.agent_path(&case.agent), &agent)?;
        folder::write(&self.path, &folder::render(&case)?)
    }

    /// What the recording holds that the case never asked for.
    fn unused(&self, state: &State) -> Option<String> {
        if let Some(turn) = self.recorded.turns.get(state.played_turns) {
            let (number, input) = (state.played_turns + 1, cut(&turn.input.0, 200));
            return Some(format!("the case ended before the recorded turn {number}: {input:?}"));
        }
        let mut questions = self.recorded.questions.iter().enumerate();
        let (_, unused) = questions.find(|(index, _)| !state.used.contains(&Step::Question(*index)))?;
        let (model, question) = (&unused.model["name"], cut(&unused.question.0, 200));
        Some(format!("the case no longer asks the model {model} the recorded question {question:?}"))
    }
}

impl std::fmt::Debug for Take {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Take").field(&self.0.as_ref().map(|tape| &tape.path)).finish()
    }
}
