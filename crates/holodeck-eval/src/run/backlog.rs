//! Results that finish in any order, handed out in file order.

use std::collections::HashMap;
use std::io;

use super::journal::{Journal, Span};
use crate::repeats::fold;
use crate::result::CaseResult;
use crate::suite::Suite;

/// Results that wait for an earlier case stay in memory up to this much, and beyond it
/// are read back from the journal.
const MAX_HELD_BYTES: usize = 4 * 1024 * 1024;

pub(super) struct Backlog<'a> {
    suite: &'a Suite,
    pub(super) journal: Journal,
    waiting: HashMap<usize, Waiting>,
    held_bytes: usize,
    next: usize,
}

#[derive(Default)]
struct Waiting {
    /// Each repeat that has finished, and its line.
    runs: Vec<(u32, Span)>,
    held: Option<Box<CaseResult>>,
}

impl Waiting {
    fn bytes(&self) -> usize {
        self.runs.iter().map(|(_, span)| span.length).sum()
    }
}

impl<'a> Backlog<'a> {
    pub(super) fn new(suite: &'a Suite, journal: Journal) -> Self {
        Self { suite, journal, waiting: HashMap::new(), held_bytes: 0, next: 0 }
    }

    /// Whether this repeat of a case has a result.
    pub(super) fn has(&self, position: usize, repeat: u32) -> bool {
        let is_among = |waiting: &Waiting| waiting.runs.iter().any(|(done, _)| *done == repeat);
        position < self.next || self.waiting.get(&position).is_some_and(is_among)
    }

    /// Takes in one repeat, and shows `on_case` the case's result if that was the last. One
    /// with no `line` could not be written, and counts only if it is its case's only run.
    pub(super) fn add(
        &mut self,
        (position, repeat): (usize, u32),
        line: Option<Span>,
        result: CaseResult,
        on_case: impl FnOnce(&CaseResult),
    ) -> io::Result<()> {
        let mut waiting = self.waiting.remove(&position).unwrap_or_default();
        waiting.runs.extend(line.map(|span| (repeat, span)));
        let folded =
            if self.suite.scope.repeats() == 1 { Some(result) } else { self.read_back(position, &mut waiting)? };
        if let Some(result) = folded {
            on_case(&result);
            if line.is_none() || position == self.next || self.held_bytes + waiting.bytes() <= MAX_HELD_BYTES {
                self.held_bytes += waiting.bytes();
                waiting.held = Some(Box::new(result));
            }
        }
        self.waiting.insert(position, waiting);
        Ok(())
    }

    fn read_back(&mut self, position: usize, waiting: &mut Waiting) -> io::Result<Option<CaseResult>> {
        if !self.is_whole(waiting) {
            return Ok(None);
        }
        waiting.runs.sort_by_key(|(repeat, _)| *repeat);
        let runs = waiting.runs.iter().map(|(_, span)| self.journal.result_at(*span)).collect::<io::Result<_>>()?;
        Ok(fold(runs, self.suite.cases[self.suite.chosen[position]].min_pass_rate.unwrap_or(1.0)))
    }

    fn is_whole(&self, waiting: &Waiting) -> bool {
        waiting.held.is_some() || waiting.runs.len() == self.suite.scope.repeats() as usize
    }

    /// The position of the first result that has not been handed out.
    pub(super) fn position(&self) -> usize {
        self.next
    }

    /// That result, if all repeats of its case have finished.
    pub(super) fn next_in_order(&mut self) -> io::Result<Option<(usize, CaseResult)>> {
        let position = self.next;
        let result = self.take(position)?;
        self.next += usize::from(result.is_some());
        Ok(result.map(|result| (position, result)))
    }

    pub(super) fn take(&mut self, position: usize) -> io::Result<Option<CaseResult>> {
        let is_ready = self.waiting.get(&position).is_some_and(|waiting| self.is_whole(waiting));
        let Some(mut waiting) = is_ready.then(|| self.waiting.remove(&position)).flatten() else { return Ok(None) };
        match waiting.held.take() {
            Some(result) => {
                self.held_bytes -= waiting.bytes();
                Ok(Some(*result))
            }
            None => self.read_back(position, &mut waiting),
        }
    }
}
