//! One line for each check, and the total.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io;

use console::Style;
use holodeck_core::Redactor;
use holodeck_eval::printable;

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

pub(super) enum Finding {
    /// Exactly what was seen to work.
    Ok(String),
    /// The cause and the fix.
    Failed(String),
    /// Another failure stood in the way.
    Skipped(String),
    /// Something that is never checked.
    Aside(String),
}

impl<E: Display> From<Result<String, E>> for Finding {
    fn from(result: Result<String, E>) -> Self {
        result.map_or_else(|error| Self::Failed(error.to_string()), Self::Ok)
    }
}

pub(super) struct Report<'a> {
    terminal: &'a Terminal,
    redactor: Redactor,
    /// How many checks passed, failed and were skipped.
    counts: [Cell<usize>; 3],
    write_error: RefCell<Option<io::Error>>,
}

impl<'a> Report<'a> {
    pub(super) fn new(terminal: &'a Terminal, redactor: Redactor) -> Self {
        Self {
            terminal,
            redactor,
            counts: Default::default(),
            write_error: RefCell::default(),
        }
    }

    pub(super) fn add(&self, subject: &str, finding: &Finding) {
        let [passed, failed, skipped] = &self.counts;
        let (mark, style, count, text) = match finding {
            Finding::Ok(text) => ("ok  ", Style::new().green(), Some(passed), text),
            Finding::Failed(text) => ("FAIL", Style::new().red(), Some(failed), text),
            Finding::Skipped(text) => ("skip", Style::new().yellow(), Some(skipped), text),
            Finding::Aside(text) => ("note", Style::new(), None, text),
        };
        if let Some(count) = count {
            count.set(count.get() + 1);
        }
        if self.terminal.is_quiet() && matches!(finding, Finding::Ok(_) | Finding::Aside(_)) {
            return;
        }
        let text = format!("{subject}: {}", text.trim_end());
        let text = printable(&self.redactor.text(&text), true).replace('\n', "\n      ");
        let mark = style.bold().apply_to(mark);
        if let Err(error) = self.terminal.print(&format!("{mark}  {text}\n")) {
            self.write_error.replace(Some(error));
        }
    }

    pub(super) fn finish(self) -> Result<Exit, Failure> {
        let [passed, failed, skipped] = self.counts.map(Cell::into_inner);
        let (total, exit) = match failed + skipped {
            0 => (format!("\nAll {passed} checks passed.\n"), Exit::Success),
            _ => (
                format!("\n{failed} failed, {skipped} not checked, {passed} passed.\n"),
                Exit::Failed,
            ),
        };
        let written = self
            .write_error
            .into_inner()
            .map_or_else(|| self.terminal.print(&total), Err);
        written.map(|()| exit).map_err(Failure::aborted)
    }
}
