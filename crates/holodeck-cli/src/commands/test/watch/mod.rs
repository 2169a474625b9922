//! `holodeck test --watch`. Each run is a process of its own, so that it has nothing left over
//! from the last one, and gives the result that `holodeck test` would.

mod inputs;
mod ledger;
mod own_output;
mod search;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use holodeck_core::process::Group;
use holodeck_core::{BackendSelector, CancellationToken};
use holodeck_eval::{Spending, counted};
use holodeck_runtime::RecordingMode;
use tokio::process::Command;
use tokio::time::sleep;

use self::inputs::{Changes, Inputs, Role};
use self::ledger::Ledger;
use self::search::Search;
use super::{TestFlags, run_once};
use crate::exit::{Exit, Failure};
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

/// Tells a process that it is one run of a watch, and where the ledger is.
const LEDGER: &str = "HOLODECK_WATCH_LEDGER";

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A pause is this many times as long as the look before it, so that many files cost little CPU.
const PAUSE_PER_LOOK: u32 = 50;
/// Files must stand still for this long, as a save or a checkout takes several steps.
const SETTLING: Duration = Duration::from_millis(100);
const MAX_SETTLINGS: usize = 30;
const MAX_NAMES_SHOWN: usize = 3;

pub(super) fn run(
    flags: &TestFlags,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    if let Some(path) = std::env::var_os(LEDGER) {
        return run_for_watch(path.as_ref(), flags, selector, terminal);
    }
    let (path, variants) = flags.agent_and_variants()?;
    if !path.is_file() {
        return Err(Failure::usage(format!(
            "{}: no such file to watch; check the path",
            path.display()
        )));
    }
    let cannot_start = |error| Failure::aborted(format!("cannot start watching: {error}"));
    let folder = tempfile::Builder::new().prefix("holodeck-watch-").tempdir();
    let folder = folder.map_err(cannot_start)?;
    let watch = Watch {
        flags,
        terminal,
        search: Search::new(flags, path, variants, terminal),
        program: std::env::current_exe().map_err(cannot_start)?,
        ledger: folder.path().join("ledger.json"),
    };
    watch.speak_of_cost();
    run_interruptible(async |interrupt| watch.until(&interrupt).await)
}

/// One run, within what the earlier ones have left of the budget.
fn run_for_watch(
    path: &Path,
    flags: &TestFlags,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let (mut ledger, spending) = (Ledger::begin_run(path)?, Spending::default());
    let budget = ledger.rest_of(flags.run.limits.budget());
    let result = run_once(flags, budget, &spending, selector, terminal);
    if !flags.recording.mode().replays_models() {
        ledger.add(&spending);
    }
    ledger.write(path)?;
    result
}

struct Watch<'a> {
    flags: &'a TestFlags,
    terminal: &'a Terminal,
    search: Search<'a>,
    program: PathBuf,
    ledger: PathBuf,
}

impl Watch<'_> {
    fn speak_of_cost(&self) {
        let (mode, limits) = (self.flags.recording.mode(), &self.flags.run.limits);
        let calls = match mode {
            _ if mode.replays_models() => return,
            RecordingMode::Update(_) => "each run calls the model for the cases that have changed",
            _ => "each run calls the model for every chosen case",
        };
        let limit = match limits.max_cost.is_some() || limits.max_tokens.is_some() {
            true => "The budget is for all the runs together",
            false => "--max-cost limits what all the runs spend together",
        };
        let note = format!("note: {calls}, which may cost money. {limit}");
        self.terminal.log(&note);
    }

    /// It never ends with success: only the files as they stand now could have earned that.
    async fn until(&self, interrupt: &CancellationToken) -> Result<Exit, Failure> {
        Ledger::default().write(&self.ledger)?;
        let (mut inputs, mut streaks) = (self.search.inputs(), Streaks::default());
        // Should a file have changed while they were being listed, the run sees the change.
        self.changes(&mut inputs).await;
        while !interrupt.is_cancelled() {
            let status = self.start_run(interrupt).await;
            let status =
                status.map_err(|error| Failure::aborted(format!("cannot start a run: {error}")))?;
            if interrupt.is_cancelled() {
                break;
            }
            let next = self.next_changes(status, &mut inputs, &mut streaks);
            if let Some(changes) = interrupt.run_until_cancelled(next).await {
                let line = format!("\n{} changed. Running again.\n", names(&changes?));
                self.terminal.log(&line);
            }
        }
        Ok(Exit::Interrupted)
    }

    async fn start_run(&self, interrupt: &CancellationToken) -> io::Result<ExitStatus> {
        let mut command = Command::new(&self.program);
        command.args(std::env::args_os().skip(1));
        command.env(LEDGER, &self.ledger).stdin(Stdio::null());
        // In a group of its own it hears of Ctrl-C once, from here, and so keeps its finished cases.
        let (mut child, group) = Group::spawn_unmarked(&mut command)?;
        if let Some(status) = interrupt.run_until_cancelled(child.wait()).await {
            return status;
        }
        group.terminate();
        child.wait().await
    }

    /// Sums up the run that has ended, and waits for a reason to start another.
    async fn next_changes(
        &self,
        status: ExitStatus,
        inputs: &mut Inputs,
        streaks: &mut Streaks,
    ) -> Result<Changes, Failure> {
        let ledger = Ledger::read(&self.ledger)?;
        let ending = match status.code() {
            Some(code) => format!("exit code {code}"),
            None => status.to_string(),
        };
        let line = format!("The run ended with {ending}.{}", ledger.totals());
        self.terminal.log(&line);
        if !self.flags.recording.mode().replays_models() {
            ledger.require_room_in(self.flags.run.limits.budget())?;
        }

        let during_the_run = self.changes(inputs).await;
        if streaks.allow_a_run(&during_the_run) {
            return Ok(during_the_run);
        }
        if !during_the_run.is_empty() {
            self.terminal.log(&format!(
                "note: {} changed during the run, which may be the run's own doing. If the change is yours, save again",
                names(&during_the_run)
            ));
        }
        let files = counted(inputs.count(), "file");
        self.terminal
            .log(&format!("Watching {files}. Press Ctrl-C to stop."));
        let (mut pause, mut suspects) = (SHORTEST_PAUSE, during_the_run);
        loop {
            sleep(pause).await;
            let start = Instant::now();
            let changes = self.changes(inputs).await;
            // The lines above may have reached a watched file in a way that cannot be traced.
            // Once, it may be a save.
            let is_echo = changes.keys().all(|path| suspects.contains_key(path));
            let is_loop = is_echo && streaks.follows_an_echo;
            if !changes.is_empty() && !is_loop {
                streaks.follows_an_echo = is_echo;
                return Ok(changes);
            }
            suspects.clear();
            pause = (start.elapsed() * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// What has changed since `inputs` were listed. They are then up to date.
    async fn changes(&self, inputs: &mut Inputs) -> Changes {
        if inputs.are_current() {
            return Changes::new();
        }
        let mut before = inputs.stamps_now();
        for _ in 0..MAX_SETTLINGS {
            sleep(SETTLING).await;
            let now = inputs.stamps_now();
            if now == before {
                break;
            }
            before = now;
        }
        let mut changes = inputs.replace_with(self.search.inputs());
        if changes.values().any(|role| *role != Role::Source) {
            let own = own_output::files();
            let is_own = |path: &Path| path.canonicalize().is_ok_and(|it| own.contains(&it));
            changes.retain(|path, role| *role == Role::Source || !is_own(path));
        }
        changes
    }
}

/// For each role, how many runs in a row such a file has changed in. Nothing tells a person's edit
/// from a tool's write, and a run that started itself for ever would be paid for.
#[derive(Default)]
struct Streaks {
    counts: BTreeMap<Role, u32>,
    /// The last run followed straight on the one before.
    is_chained: bool,
    /// The last run was for a file that changed during the one before, and again right after it.
    follows_an_echo: bool,
}

impl Streaks {
    /// Whether what changed during a run should start another.
    fn allow_a_run(&mut self, changes: &Changes) -> bool {
        let has_changed = |role: &Role| changes.values().any(|it| it == role);
        // Within a chain no count goes down, so every chain ends.
        if !self.is_chained {
            self.counts.retain(|role, _| has_changed(role));
        }
        self.is_chained = false;
        for (role, most) in [(Role::Source, 5), (Role::Document, 2)] {
            if has_changed(&role) {
                let count = self.counts.entry(role).or_default();
                *count = count.saturating_add(1);
                self.is_chained |= *count <= most;
            }
        }
        self.is_chained
    }
}

fn names(changes: &Changes) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = |path: &PathBuf| {
        path.strip_prefix(&here)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    let shown = Vec::from_iter(changes.keys().take(MAX_NAMES_SHOWN).map(short)).join(", ");
    match changes.len().saturating_sub(MAX_NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(roles: &[Role]) -> Changes {
        let change = |(index, role): (usize, &Role)| (index.to_string().into(), *role);
        roles.iter().enumerate().map(change).collect()
    }

    #[test]
    fn runs_that_write_their_own_inputs_come_to_an_end() {
        let mut random = fastrand::Rng::with_seed(21);
        let roles = [Role::Data, Role::Document, Role::Source];
        let mut streaks = Streaks::default();
        for _ in 0..500 {
            let mut written = || of(&[roles[random.usize(..3)], roles[random.usize(..3)]]);
            let chain = (0..20).take_while(|_| streaks.allow_a_run(&written()));
            assert!(chain.count() <= 7);
        }
    }

    #[test]
    fn what_every_run_writes_is_remembered_until_one_does_not() {
        let (mut streaks, document) = (Streaks::default(), of(&[Role::Document]));
        let allowed = [(); 4].map(|()| streaks.allow_a_run(&document));
        assert_eq!(allowed, [true, true, false, false]);
        assert!(!streaks.allow_a_run(&of(&[Role::Data])));
        assert!(streaks.allow_a_run(&document));
    }
}
