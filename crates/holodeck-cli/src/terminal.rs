//! Everything that reaches the screen. Results go to stdout; warnings, errors and
//! progress go to stderr.

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use console::Style;
use holodeck_core::{Notice, Notices, Redactor};
use holodeck_eval::printable;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

/// More warnings or errors than this are only counted, unless `--verbose` is given.
const MAX_MESSAGES: usize = 20;

/// The process's output. Clones share it.
#[derive(Clone)]
pub(crate) struct Terminal {
    bars: MultiProgress,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    verbose: bool,
    quiet: bool,
    redactor: Redactor,
    warnings: HashSet<String>,
    steps: HashMap<String, ProgressBar>,
}

impl Terminal {
    pub(crate) fn new(verbose: bool, quiet: bool) -> Self {
        Self { bars: MultiProgress::new(), state: Arc::new(Mutex::new(State { verbose, quiet, ..State::default() })) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps these secrets out of warnings and errors from now on.
    pub(crate) fn redact_with(&self, redactor: &Redactor) {
        self.state().redactor = redactor.clone();
    }

    /// Takes the file's `verbose` and `quiet`, unless a flag has chosen.
    pub(crate) fn default_verbosity(&self, verbose: bool, quiet: bool) {
        let mut state = self.state();
        if !state.verbose && !state.quiet {
            (state.verbose, state.quiet) = (verbose, quiet);
        }
    }

    pub(crate) fn is_verbose(&self) -> bool {
        self.state().verbose
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.state().quiet
    }

    /// Writes to stdout. A reader that has gone away is not an error: the reports and the
    /// exit code still count.
    pub(crate) fn print(&self, text: &str) -> io::Result<()> {
        match self.bars.suspend(|| io::stdout().lock().write_all(text.as_bytes())) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(io::Error::new(error.kind(), format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Shows each distinct warning once.
    pub(crate) fn warn(&self, message: &str) {
        let mut state = self.state();
        let is_shown =
            state.warnings.insert(message.to_owned()) && (state.verbose || state.warnings.len() <= MAX_MESSAGES);
        drop(state);
        if is_shown {
            self.message("warning", Style::new().yellow(), message);
        }
    }

    pub(crate) fn note_hidden_warnings(&self) {
        let hidden = self.state().warnings.len().saturating_sub(MAX_MESSAGES);
        if hidden > 0 && !self.is_verbose() {
            self.message("warning", Style::new().yellow(), &format!("{hidden} more warnings; --verbose shows them"));
        }
    }

    pub(crate) fn errors(&self, messages: &[String]) {
        let shown = if self.is_verbose() { messages.len() } else { messages.len().min(MAX_MESSAGES) };
        let more =
            (shown < messages.len()).then(|| format!("{} more errors; --verbose shows them", messages.len() - shown));
        messages[..shown].iter().chain(&more).for_each(|message| self.message("error", Style::new().red(), message));
    }

    fn message(&self, kind: &str, style: Style, message: &str) {
        let message = self.state().redactor.text(message).into_owned();
        let kind = style.bold().force_styling(has_colour(&io::stderr())).apply_to(kind);
        let line = format!("{kind}: {}\n", printable(message.trim_end(), true).replace('\n', "\n  "));
        // There is nowhere left to report a failure to write to stderr.
        let _ = self.bars.suspend(|| io::stderr().lock().write_all(line.as_bytes()));
    }

    /// Writes an entry of the log or of the console exporter, which has been scrubbed.
    pub(crate) fn log(&self, entry: &str) {
        // There is nowhere left to report a failure to write to stderr.
        let _ = self.bars.suspend(|| io::stderr().lock().write_all(format!("{}\n", printable(entry, true)).as_bytes()));
    }

    /// A progress bar, which is drawn only on a terminal.
    pub(crate) fn bar(&self, length: u64, template: &str) -> ProgressBar {
        if self.is_quiet() || self.bars.is_hidden() {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = self.bars.add(ProgressBar::new(length).with_style(style.progress_chars("=> ")));
        bar.enable_steady_tick(Duration::from_millis(120));
        bar
    }

    /// Where libraries send their warnings and progress.
    pub(crate) fn notices(&self) -> Notices {
        let terminal = self.clone();
        Notices::new(move |notice| match notice {
            Notice::Warning(message) => terminal.warn(&message),
            Notice::Progress { label, done, total, .. } => terminal.step(label, done, total),
            _ => {}
        })
    }

    fn step(&self, label: String, done: u64, total: u64) {
        let known = self.state().steps.get(&label).cloned();
        let bar = known.unwrap_or_else(|| {
            let bar = self.bar(total, "{msg} [{bar:24}] {bytes}/{total_bytes} {eta}");
            bar.set_message(printable(&label, false).into_owned());
            if bar.is_hidden() && !self.is_quiet() {
                self.message("note", Style::new(), &format!("{label} ({})", HumanBytes(total)));
            }
            self.state().steps.insert(label, bar.clone());
            bar
        });
        bar.set_length(total);
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
        }
    }
}

pub(crate) fn has_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}
